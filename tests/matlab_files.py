"""Networks described as MATLAB does, a plain `sim` for them, and their .mat and .m files."""

from typing import NamedTuple

import numpy as np
import scipy.io
from scipy.io.matlab import MatlabObject

import jaxnet
from jaxnet.models.series import free_run

FUNCTIONS = {
    "tansig": (np.tanh, "a = 2 ./ (1 + exp(-2*n)) - 1;"),
    "logsig": (lambda n: 1 / (1 + np.exp(-n)), "a = 1 ./ (1 + exp(-n));"),
    "purelin": (lambda n: n, ""),
    "poslin": (lambda n: np.maximum(n, 0), "a = max(0,n); a(isnan(n)) = nan;"),
    "satlins": (lambda n: np.clip(n, -1, 1), "a = n; a(n < -1) = -1; a(n > 1) = 1;"),
    "softmax": (lambda n: np.exp(n) / np.exp(n).sum(), "a = exp(n) ./ sum(exp(n),1);"),
}
PROCESSING = {
    "mapminmax_apply": "b = (a - s.xoffset) .* s.gain + s.ymin;",
    "mapminmax_reverse": "b = (a - s.ymin) ./ s.gain + s.xoffset;",
    "mapstd_apply": "b = bsxfun(@times,bsxfun(@minus,a,s.xoffset),s.gain) + s.ymean;",
    "mapstd_reverse": "b = (a - s.ymean) ./ repmat(s.gain,1,size(a,2)) + s.xoffset;",
    "removeconstantrows_apply": "b = a(s.keep,:);",
    "removeconstantrows_reverse": (
        "b = zeros(s.xrows,size(a,2)); b(s.keep,:) = a; b(s.remove,:) = s.constants;"
    ),
    "removerows_apply": "b = a(s.keep_ind,:);",
    "processpca_apply": "b = s.transform * a;",
    "fixunknowns_apply": (
        "b = []; for i = 1:size(a,1), row = a(i,:); if any(s.unknown == i), known = ~isnan(row); "
        "row(~known) = s.xmeans(i); row = [row; known]; end; b = [b; row]; end"
    ),
}


class Net(NamedTuple):
    inputs: list  # of (size, steps); a step is (name, settings)
    layers: list  # of (transfer, bias or None, {("x" or "a", number from 1): (delays, weights)})
    outputs: dict  # layer: steps
    open_loop: bool = False  # the last input is the measured output

    @property
    def depth(self):
        return max(max(delays) for *_, links in self.layers for delays, _ in links.values())


def apply(steps, x):
    for name, s in steps:
        if name == "removeconstantrows":
            x = x[np.array(s["keep"]) - 1]
        elif name == "removerows":
            x = x[np.array(s["keep_ind"]) - 1]
        elif name == "processpca":
            x = s["transform"] @ x
        elif name == "fixunknowns":
            rows = [
                [s["xmeans"][i] if np.isnan(v) else v, ~np.isnan(v)]
                if i + 1 in s["unknown"]
                else [v]
                for i, v in enumerate(x)
            ]
            x = np.concatenate(rows)
        else:
            x = (x - s["xoffset"]) * s["gain"] + s.get("ymin", s.get("ymean"))
    return x


def reverse(steps, y):
    for name, s in reversed(steps):
        if name == "removeconstantrows":
            y = np.append(y, s["constants"])[np.argsort([*s["keep"], *s["remove"]])]
        else:
            y = (y - s.get("ymin", s.get("ymean"))) / s["gain"] + s["xoffset"]
    return y


def sim(net, x, y_start=None):
    """The outputs from row `depth` on; the rows before fill the delays, as `preparets` has it."""
    parts = np.split(x, np.cumsum([size for size, _ in net.inputs], dtype=int), axis=1)[:-1]
    values = {}
    for j, ((_, steps), part) in enumerate(zip(net.inputs, parts, strict=True), start=1):
        values |= {("x", j, t): apply(steps, row) for t, row in enumerate(part)}
    for layer, steps in net.outputs.items():
        for t, row in enumerate([] if y_start is None else y_start):
            values["a", layer, t] = apply(steps, row)

    def value(kind, number, t):
        if (kind, number, t) not in values:
            transfer, bias, links = net.layers[number - 1]
            n = 0 if bias is None else bias
            for source, (delays, weights) in links.items() if t >= net.depth else ():
                n = n + weights @ np.concatenate([value(*source, t - d) for d in delays])
            values[kind, number, t] = FUNCTIONS[transfer][0](n) if t >= net.depth else 0 * bias
        return values[kind, number, t]

    return np.array(
        [
            np.concatenate([reverse(steps, value("a", i, t)) for i, steps in net.outputs.items()])
            for t in range(net.depth, len(x))
        ]
    )


def _networks(rng):
    def minmax(size):
        gain, offset = rng.uniform(0.1, 0.3, size), rng.uniform(-6, -3, size)
        return "mapminmax", {"xoffset": offset, "gain": gain, "ymin": -1.0}

    def std(size):
        return "mapstd", {
            "xoffset": rng.normal(size=size),
            "gain": rng.uniform(0.2, 1, size),
            "ymean": 0.5,
        }

    def constants(size, *remove):
        keep = [row for row in range(1, size + 1) if row not in remove]
        settings = {"keep": keep, "remove": list(remove), "xrows": size}
        return "removeconstantrows", settings | {"constants": 7.0 + np.array(remove)}

    def layer(transfer, units, bias=True, **sources):
        """Each source is like x1=(its size, its delays)."""
        links = {
            (name[0], int(name[1])): (delays, rng.normal(0, 0.5, (units, size * len(delays))))
            for name, (size, *delays) in sources.items()
        }
        return transfer, rng.normal(0, 0.5, units) if bias else None, links

    def output(units=1):
        return layer("purelin", units, a1=(4, 0))

    gaps = "fixunknowns", {"unknown": [2], "xmeans": np.array([0.1, 0.7, 0.3, 0.0])}
    one, two = [minmax(1)], [minmax(2)]
    hidden = layer("tansig", 4, x1=(3, 0))
    yield "fitnet", Net([(3, [minmax(3)])], [hidden, output(2)], {2: two})
    yield "bare", Net([(1, [])], [layer("logsig", 1, False, x1=(1, 0))], {1: []})
    yield "patternnet", Net([(3, [minmax(3)])], [hidden, layer("softmax", 3, a1=(4, 0))], {2: []})
    old = [hidden, layer("tansig", 2, a1=(4, 0))]
    yield "old_patternnet", Net([(4, [gaps, constants(5, 1, 5), minmax(3)])], old, {2: two})
    layers = [hidden, layer("softmax", 2, a1=(4, 0))]
    yield (
        "constants",
        Net([(5, [constants(5, 2, 5), std(3)])], layers, {2: [constants(3, 2), std(2)]}),
    )
    layers = [
        layer("poslin", 4, x1=(2, 0)),
        layer("satlins", 3, x2=(1, 0), a1=(4, 0)),
        layer("logsig", 2, x1=(2, 0)),
        layer("purelin", 1, x1=(2, 0), a1=(4, 0), a2=(3, 0), a3=(2, 0)),
    ]
    yield "cascade", Net([(2, two), (1, [std(1)])], layers, {3: [], 4: one})

    yield "timedelay", Net([(2, two)], [layer("tansig", 4, x1=(2, 0, 1, 3)), output()], {2: one})
    yield "nar", Net([(1, one)], [layer("tansig", 4, x1=(1, 1, 2)), output()], {2: one}, True)
    layers = [layer("tansig", 4, x1=(1, 0, 2), x2=(2, 1, 3)), output(2)]
    yield "narx", Net([(1, one), (2, two)], layers, {2: two}, True)
    layers = [layer("tansig", 4, x1=(1, 0, 2), a2=(2, 1, 3)), output(2)]
    yield "closed_narx", Net([(1, one)], layers, {2: two})
    yield "closed_constants", Net([(1, one)], layers, {2: [constants(3, 1), *two]})
    yield "closed_nar", Net([], [layer("tansig", 4, a2=(1, 1, 2)), output()], {2: one})

    steps = [std(2), (gaps[0], gaps[1] | {"xmeans": np.array([0.1, 0.7])}), minmax(3)]
    yield "scaled_twice", Net([(2, steps)], [hidden, output()], {2: [std(1), minmax(1)]})
    pca = "processpca", {"transform": rng.normal(0, 0.5, (3, 4))}
    steps = [("removerows", {"keep_ind": [1, 2, 4, 5]}), std(4), pca, minmax(3)]
    yield "pca", Net([(6, steps)], [hidden, output()], {2: one})
    layers = [layer("tansig", 4, x1=(2, 0, 2)), output()]
    yield "delayed_pca", Net([(4, [pca, constants(3, 2), std(2)])], layers, {2: one})


NETS = dict(_networks(np.random.default_rng(0)))


def rows_for(net):
    """Inputs, and for a closed loop its first outputs. A static network also gets gaps."""
    rng = np.random.default_rng(1)
    x = rng.normal(0, 2, (12, sum(size for size, _ in net.inputs)))
    if not net.depth:
        x[1 + np.arange(x.shape[1]), np.arange(x.shape[1])] = np.nan
    fed_back = any(
        k == "a" and any(d) for *_, links in net.layers for (k, _), (d, _) in links.items()
    )
    if not fed_back:
        return x, None
    steps, size = net.outputs[2], len(net.layers[-1][1])
    return x, np.array([reverse(steps, row) for row in rng.normal(0, 0.5, (net.depth, size))])


def through_jaxnet(net, path):
    """What the imported network gives, for the rows and in the way that `sim` does."""
    model, (x, y_start) = jaxnet.load(path), rows_for(net)
    if not net.depth:
        return jaxnet.predict(model, x)
    if net.open_loop:
        u, y = np.split(x, [-net.inputs[-1][0]], axis=1)
        return free_run(model, u if u.size else None, y).predicted[net.depth :]
    ahead = 0 if x.size else len(x) - net.depth
    return jaxnet.forecast(model, x if x.size else None, y_start, ahead=ahead)[net.depth :]


def assert_same(got, wanted):
    """A gap spoils its whole row, where MATLAB spares an output that does not depend on it."""
    assert got.shape == wanted.shape
    spared = np.isnan(wanted).any(axis=1, keepdims=True) & ~np.isnan(wanted) & np.isnan(got)
    np.testing.assert_allclose(got, np.where(spared, np.nan, wanted), rtol=0, atol=1e-11)


def cells(items, shape=None):
    array = np.empty(len(items), dtype=object)
    for place, item in enumerate(items):
        array[place] = np.zeros((0, 0)) if item is None else item
    return array.reshape(shape or (len(items), 1))


def fields_of(net):
    """The fields of a `network` object."""

    def processing(steps):
        names, settings = ([step[part] for step in steps] for part in (0, 1))
        return {"processFcns": cells(names).T, "processSettings": cells(settings).T}

    fields = {
        "inputs": cells([{"size": size, **processing(steps)} for size, steps in net.inputs]),
        "layers": cells([{"transferFcn": f, "netInputFcn": "netsum"} for f, *_ in net.layers]),
        "b": cells([bias for _, bias, _ in net.layers]),
        "biasConnect": np.array([[bias is not None] for _, bias, _ in net.layers]),
    }
    numbers = range(1, len(net.layers) + 1)
    loop = {"feedbackMode": "open", "feedbackInput": len(net.inputs)} if net.open_loop else {}
    ends = [processing(net.outputs[n]) | loop if n in net.outputs else None for n in numbers]
    fields |= {"outputs": cells(ends).T, "outputConnect": np.array([[bool(end) for end in ends]])}
    for kind, word, count in (("x", "input", len(net.inputs)), ("a", "layer", len(net.layers))):
        shape = len(net.layers), count
        grid = [links.get((kind, j + 1)) for *_, links in net.layers for j in range(count)]
        about = [link and {"delays": link[0], "weightFcn": "dotprod"} for link in grid]
        fields[f"{word}Connect"] = np.array([bool(link) for link in grid], bool).reshape(shape)
        fields[f"{word}Weights"] = cells(about, shape)
        fields[f"{word[0].upper()}W"] = cells([link and link[1] for link in grid], shape)
    return fields


def as_object(fields):
    record = np.empty((1, 1), dtype=[(name, object) for name in fields])
    record[0, 0] = tuple(fields.values())
    return MatlabObject(record, "network")


def save_mat(path, compress=True, **variables):
    scipy.io.savemat(path, variables, oned_as="column", do_compression=compress)
    return path


def _literal(values):
    table = np.array(values, dtype=float)
    rows = table.reshape(len(table), -1).tolist() if table.ndim else [[float(table)]]
    text = ";".join(" ".join(f"{value:.17g}" for value in row) for row in rows)
    return f"[{text}]" if table.size > 1 else text


def function_file(net, name, *, cell=False, rows=False, underscores=False):
    """The text of a genFunction file: in matrix or cell form, and with 2015's names if asked."""
    constants, used, span = [], {}, net.depth + 1
    inputs, now = range(1, len(net.inputs) + 1), "{{{}}}" if cell else "(:,{})"
    buffered = rows_for(net)[1] is not None
    x_buffer, a_buffer = ("Xd", "Ad") if cell else ("xd", "ad")

    def processed(value, target, owner, steps, direction):
        lines, numbered = [], list(enumerate(steps, start=1))
        for k, (function, settings) in numbered[:: 1 if direction == "apply" else -1]:
            body = PROCESSING[function := f"{function}_{direction}"]
            fields = [field for field in settings if f"s.{field}" in body]
            names = [f"{owner}_step{k}{'_' if underscores else '.'}{field}" for field in fields]
            constants.extend(
                f"{n} = {_literal(settings[f])};" for n, f in zip(names, fields, strict=True)
            )
            own = ",".join(f"s_{field}" for field in fields) if underscores else "s"
            body = body.replace("s.", "s_") if underscores else body
            used[function] = f"function b = {function}(a,{own})\n  {body}\nend"
            given = ",".join(names) if underscores else f"{owner}_step{k}"
            lines.append(f"temp = {function}({value},{given});")
            value = "temp"
        return [*lines, f"{target} = {value};"]

    def taps(buffer, clock, delays):
        listed = f"[{' '.join(map(str, delays))}]" if len(delays) > 1 else delays[0]
        chosen = buffer + now.format(f"mod({clock}-{listed}-1,{span})+1")
        return f"cat(1,{chosen})" if cell else f"reshape({chosen},[],1)"

    before, loop, timed = [], [], cell or net.depth
    for j, (_, steps) in zip(inputs, net.inputs, strict=True):
        source = f"X{{{j},ts}}" if cell else f"x{j}(:,ts)" if net.depth else f"x{j}"
        loop += [f"{source} = {source}';"] * rows
        target = f"{x_buffer}{j}{now.format('xdts')}" if net.depth else f"xp{j}"
        loop += processed(source, target, f"x{j}", steps, "apply")
        if net.depth:
            first = f"Xi{{{j},ts}}" if cell else f"xi{j}(:,ts)"
            filling = processed(first, f"{x_buffer}{j}{now.format('ts')}", f"x{j}", steps, "apply")
            before += [f"for ts=1:{net.depth}", *filling, "end"]

    def output_of(i):
        return f"{a_buffer}{i}{now.format('adts')}" if buffered else f"a{i}"

    for i, (transfer, bias, links) in enumerate(net.layers, start=1):
        terms = [] if bias is None else [f"repmat(b{i},1,Q)" if cell or not net.depth else f"b{i}"]
        constants += [] if bias is None else [f"b{i} = {_literal(bias)};"]
        for n, ((kind, j), (delays, weights)) in enumerate(links.items(), start=1):
            matrix, source = (f"IW{i}_{j}", f"xp{j}") if kind == "x" else (f"LW{i}_{j}", f"a{j}")
            constants.append(f"{matrix} = {_literal(weights)};")
            if net.depth and (kind == "x" or buffered):
                buffer = x_buffer if kind == "x" else a_buffer
                source = f"tapdelay{n}"
                loop.append(f"{source} = {taps(f'{buffer}{j}', f'{kind}dts', delays)};")
            terms.append(f"{matrix}*{source}")
        value = " + ".join(terms)
        if transfer != "purelin":
            used[transfer] = f"function a = {transfer}_apply(n,~)\n  {FUNCTIONS[transfer][1]}\nend"
            value = f"{transfer}_apply({value})"
        loop.append(f"{output_of(i)} = {value};")
        if buffered and i in net.outputs:
            before.append(f"{a_buffer}{i} = " + ("Ai;" if cell else "ai;"))
    for k, (i, steps) in enumerate(net.outputs.items(), start=1):
        target = f"Y{{{k},ts}}" if cell else f"y{k}(:,ts)" if net.depth else f"y{k}"
        loop += processed(output_of(i), target, f"y{k}", steps, "reverse")
        loop += [f"{target} = {target}';"] * rows

    if cell:
        header = f"[Y,Xf,Af] = {name}(X,{'Xi,Ai' if net.depth else '~,~'})"
        sizes = "if ~iscell(X), X = {X}; end\nTS = size(X,2);"
        sizes += "\nQ = 1;" if net.depth else f"\nQ = size(X{{1}},{2 - rows}); % samples"
    else:
        arguments = [f"x{j}" for j in inputs] + [f"xi{j}" for j in inputs if net.depth]
        arguments += ["ai", "TS"] * bool(net.depth)
        results = ",".join(f"y{k + 1}" for k in range(len(net.outputs)))
        header = f"[{results}] = {name}({','.join(arguments)})"
        sizes = "" if net.depth else f"Q = size(x1,{2 - rows}); % samples"
    clocks = [f"{kind}dts = mod(ts+{span - 2},{span})+1;" for kind in "xa" if net.depth]
    loop = ["for ts=1:TS", *(f"    {line}" for line in clocks + loop), "end"] if timed else loop
    shapes = [f"Qx{size}" if rows else f"{size}xQ" for size, _ in net.inputs]
    lines = [
        f"function {header}",
        *(f"%   x{j} = {shape} matrix, input #{j}" for j, shape in enumerate(shapes, start=1)),
        "% ===== NEURAL NETWORK CONSTANTS =====",
        *dict.fromkeys(constants),
        "% ===== SIMULATION ========",
        *(sizes, *before, *loop, "end"),
        "% ===== MODULE FUNCTIONS ========",
        *used.values(),
    ]
    return "\n".join(lines) + "\n"
