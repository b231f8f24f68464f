"""The equation in LaTeX, with its numbers in Markdown tables.

A paper states each kind of feature and each shape of network once, however many there are. So
this takes its formulas from the program's parts, and not from its list of steps.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxnet.core.network import Network
from jaxnet.core.transfers import TRANSFERS
from jaxnet.files.exports import legend
from jaxnet.files.exports.formula import INFIX, Formula, literal, spell
from jaxnet.files.exports.program import RAW
from jaxnet.models.memory import Memory
from jaxnet.models.model import Members, Model

_TEMPLATES = {
    **INFIX,
    **{name: rf"\{name}\left({{}}\right)" for name in ("tanh", "exp", "sin")},
    "*": r"{} \cdot {}",
    "/": r"\frac{{{}}}{{{}}}",
    "==": "{} = {}",
    "<=": r"{} \le {}",
    "abs": r"\left\lvert {} \right\rvert",
    "arcsinh": r"\operatorname{{arsinh}}\left({}\right)",
    "sign": r"\operatorname{{sgn}}\left({}\right)",
    "minimum": r"\min\left({}, {}\right)",
    "maximum": r"\max\left({}, {}\right)",
    "where": r"\begin{{cases}} {1} & \text{{if }} {0} \\ {2} & \text{{otherwise}} \end{{cases}}",
}
# Equal to what `TRANSFERS` computes, in the form that readers know.
_FAMILIAR = {
    "logsig": r"\frac{1}{1 + e^{-n}}",
    "poslin": r"\max(0, n)",
    "softmax": r"\frac{e^{n}}{\sum_k e^{n_k}}",
}


def write(model: Model, name: str | None) -> bytes:
    sections = [
        ["# The model's equation", legend.title(model)],
        _inputs(model) if model.encoding.features else [],
        _networks(model),
        _outputs(model),
        _weights(model),
        _example(model),
    ]
    return ("\n\n".join(block for section in sections for block in section) + "\n").encode()


def _inputs(model: Model) -> Iterator[str]:
    described, features = model.encoding.columns, model.encoding.features
    yield "## Inputs"
    rows = ([f"$x_{{{j}}}$", _text(c.name), legend.remark(c)] for j, c in enumerate(described, 1))
    yield _table(["Symbol", "Name", "Remark"], rows)
    if any(column.kind == "date" for column in described):
        yield "A date is the number of days since 1970-01-01."
    if levels := [
        [f"$x_{{{j}}}$", index, _text(level)]
        for j, column in enumerate(described, 1)
        for index, level in enumerate(column.levels)
    ]:
        yield "A category is its number in this table."
        yield _table(["Symbol", "Number", "Category"], levels)

    kinds = [kind for kind in RAW if any(feature.kind == kind for feature in features)]
    plain = kinds == ["value"]
    yield "Each entry of the vector $z$ is made from one input $x_j$ and scaled:"
    yield _display(rf"z_i = \frac{{{'x_j' if plain else 'r_i'} - c_i}}{{s_i}}")
    if not plain:
        symbols = [Formula("vector", value=symbol) for symbol in ("x_j", "p_i", "q_i")]
        yield "where, by its kind,"
        yield _aligned(
            rf"\text{{{kind}:}} \quad r_i &= {_latex(RAW[kind](*symbols))}" for kind in kinds
        )
    gaps = [f for f in features if not math.isnan(f.fill) and described[f.column].kind != "unused"]
    if gaps:
        yield f"If $x_j$ is missing, $g_i$ takes the place of ${'x_j' if plain else 'r_i'}$."
    table = {
        "$i$": range(1, len(features) + 1),
        "$j$": [feature.column + 1 for feature in features],
        "Kind": ["" if plain else feature.kind for feature in features],
        "$p_i$": [f.origin if f.kind in ("asinh", "sine", "level") else "" for f in features],
        "$q_i$": [f.width if f.kind in ("asinh", "sine") else "" for f in features],
        "$g_i$": ["" if math.isnan(feature.fill) else feature.fill for feature in features],
        "$c_i$": [feature.centre for feature in features],
        "$s_i$": [feature.scale for feature in features],
    }
    yield _columns(table)


def _networks(model: Model) -> Iterator[str]:
    yield "## Networks" if _count(model) > 1 else "## Network"
    if model.memory:
        yield from _lags(model, model.memory)
    first, inputs = 1, "v" if model.memory else "z"
    for members in model.committee:
        last = first + len(members.shares) - 1
        which = (
            f"Network {first} computes"
            if first == last
            else f"Each of networks {first} to {last} computes"
        )
        yield f"{which if _count(model) > 1 else 'The network computes'} its output $o$ as"
        yield _aligned(_layer(members.net, layer, inputs) for layer in members.net.layers)
        first = last + 1
    used = {transfer for members in model.committee for transfer in members.net.transfers}
    if named := [name for name in TRANSFERS if name in used - {"tansig", "purelin"}]:
        yield "where, for each entry $n$ of a vector,"
        yield _aligned(rf"\operatorname{{{name}}}(n) &= {_transfer(name)}" for name in named)
    if any(members.net.skips for members in model.committee):
        yield "Square brackets stack vectors, one below another."


def _transfer(name: str) -> str:
    return _FAMILIAR.get(name) or _latex(TRANSFERS[name].apply(Formula("vector", value="n")))


def _layer(net: Network, layer: int, inputs: str) -> str:
    sources = "; ".join(_signal(net, source, inputs) for source in net.sources(layer))
    sources = f"[{sources}]" if len(net.sources(layer)) > 1 else sources
    net_input = rf"W_{{{layer}}} \, {sources} + b_{{{layer}}}"
    transfer = net.transfers[layer - 1]
    function = r"\tanh" if transfer == "tansig" else rf"\operatorname{{{transfer}}}"
    value = net_input if transfer == "purelin" else rf"{function}\left({net_input}\right)"
    return f"{_signal(net, layer, inputs)} &= {value}"


def _signal(net: Network, layer: int, inputs: str) -> str:
    return inputs if layer == 0 else "o" if layer == net.layers[-1] else f"a_{{{layer}}}"


def _lags(model: Model, memory: Memory) -> Iterator[str]:
    lags = memory.input_lags if model.encoding.features else ()
    taps = [f"z(t - {lag})" if lag else "z(t)" for lag in lags]
    taps += [f"f(t - {lag})" for lag in memory.feedback_lags]
    yield "At time step $t = 0, 1, \\dots$ a network's input is these vectors, one below another:"
    yield _display(f"v = [{'; '.join(taps)}]")
    if any(lags):
        yield "Before step 0, $z$ is $z(0)$."
    net = model.committee[0].net
    if memory.feedback_lags and memory.feedback_layer in (-1, net.layers[-1]):
        yield (
            "Each network feeds back its own output, $f(t) = o(t)$, except that a measured "
            "$y_k(t)$ gives $f_k(t) = (y_k(t) - C_k) / S_k$. Before step 0, $f_k$ is $f_k(0)$ if "
            "$y_k(0)$ was measured, and otherwise 0."
        )
    elif memory.feedback_lags:
        layer = _signal(net, memory.feedback_layer, "v")
        yield f"Each network feeds back its own $f(t) = {layer}(t)$, which is 0 before step 0."


def _outputs(model: Model) -> Iterator[str]:
    decoding, memory, several = model.decoding, model.memory, _count(model) > 1
    bounded = np.isfinite([decoding.low, decoding.high]).any()
    output = r"\bar{o}" if several else "o"
    yield "## Outputs"
    if memory and bounded:
        yield "Each $o_k$ is first kept between $(L_k - C_k) / S_k$ and $(H_k - C_k) / S_k$."
    if several:
        yield "The networks' outputs are averaged, with shares $w_m$ given under Weights:"
        yield _display(rf"\bar{{o}} = \sum_{{m = 1}}^{{{_count(model)}}} w_m \, o^{{(m)}}")
    if memory and math.isfinite(memory.limit):
        yield (
            rf"A network diverges once any $\lvert o_k \rvert$ exceeds {literal(memory.limit)}. "
            "From then on it is left out, and the others' shares are scaled to add up to 1."
        )
    value = rf"C_k + S_k \, {output}_k"
    symbol = "y" if decoding.classes is None else "P"
    yield _display(f"{symbol}_k = " + (rf"\min(\max({value}, L_k), H_k)" if bounded else value))
    names = list(decoding.names) if decoding.classes is None else legend.labels(model)
    if decoding.classes is not None:
        rest = f"; that of {_text(names.pop(0))} is $1 - P_1$" if len(decoding.scale) == 1 else ""
        yield (
            f"$P_k$ is the probability of a class{rest}. "
            f"The prediction of {_text(decoding.names[0])} is the most probable class."
        )
    table = {
        "$k$": range(1, len(names) + 1),
        "Name" if decoding.classes is None else "Class": list(map(_text, names)),
        "$C_k$": decoding.centre.tolist(),
        "$S_k$": decoding.scale.tolist(),
    }
    bounds = {"$L_k$": decoding.low.tolist(), "$H_k$": decoding.high.tolist()}
    yield _columns(table | bounds if bounded else table)


def _weights(model: Model) -> Iterator[str]:
    yield "## Weights"
    yield "A table has a row for each unit of a layer: its entry of $b$, then its row of $W$."
    each = [(members, place) for members in model.committee for place in range(len(members.shares))]
    for number, (members, place) in enumerate(each, start=1):
        if len(each) > 1:
            yield f"### Network {number}"
            yield f"Its share is $w_{{{number}}}$ = {literal(members.shares[place])}."
        yield from _tables_of(members, place, "v" if model.memory else "z")


def _tables_of(members: Members, place: int, inputs: str) -> Iterator[str]:
    net = members.net
    for layer, (weights, bias) in zip(net.layers, members.params, strict=True):
        headings = [
            f"${inputs}_{{{unit}}}$" if source == 0 else f"$a_{{{source},{unit}}}$"
            for source in net.sources(layer)
            for unit in range(1, net.sizes[source] + 1)
        ]
        rows = enumerate(np.column_stack([bias[place], weights[place]]).tolist(), start=1)
        yield f"Layer {layer}, $b_{{{layer}}}$ and $W_{{{layer}}}$:"
        yield _table(["Unit", "$b$", *headings], ([unit, *row] for unit, row in rows))


def _example(model: Model) -> Iterator[str]:
    example = legend.example(model)
    yield "## Example"
    parts = [("$x_{{{}}}$", example.x), ("measured $y_{{{}}}$", example.measured)]
    if example.probabilities is None:
        parts.append(("$y_{{{}}}$", example.y))
    else:
        parts.append(("$P_{{{}}}$", example.probabilities[:, -len(model.decoding.scale) :]))
    table: dict[str, Any] = {"$t$": range(len(example.x))} if model.memory else {}
    for heading, values in parts:
        for number, cells in enumerate([] if values is None else values.T.tolist(), start=1):
            table[heading.format(number)] = ["" if math.isnan(cell) else cell for cell in cells]
    yield _columns(table)


def _count(model: Model) -> int:
    return sum(len(members.shares) for members in model.committee)


def _latex(formula: Formula | int) -> str:
    def leaf(part: Formula) -> str:
        return f"{part.value:g}" if part.operation == "number" else part.value

    if not isinstance(formula, Formula):
        return str(formula)
    return spell(formula, _TEMPLATES, leaf, r"\left({}\right)")


def _display(latex: str) -> str:
    return f"$$\n{latex}\n$$"


def _aligned(lines: Iterable[str]) -> str:
    return _display("\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}")


def _columns(table: dict[str, Any]) -> str:
    """A table from its columns, without those that are empty."""
    filled = {heading: cells for heading, cells in table.items() if set(cells) != {""}}
    return _table(list(filled), zip(*filled.values(), strict=True))


def _table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def entry(value: Any) -> str:
        return (
            literal(value, infinity="∞").removesuffix(".0")
            if isinstance(value, float)
            else str(value)
        )

    lines = [headings, ["---"] * len(headings), *(map(entry, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(text: str) -> str:
    """The user's text, with nothing left in it that Markdown, HTML or LaTeX would act on."""
    escaped = re.sub(r"[\\`*_{}\[\]<>|$&#~^@:]|(?<=www)\.", r"\\\g<0>", text)
    return "".join(char if char.isprintable() else f"&#{ord(char)};" for char in escaped)
