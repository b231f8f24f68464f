"""A Python module that needs only NumPy."""

import builtins
import keyword
import textwrap
from typing import Any

import numpy as np

from jaxnet.files.exports import legend
from jaxnet.files.exports.formula import INFIX, Formula, literal, runs, spell
from jaxnet.files.exports.program import Program, describe
from jaxnet.models import columns
from jaxnet.models.model import Model

_UNARY = ("tanh", "exp", "sin", "arcsinh", "sign", "abs", "floor", "isnan")
_TEMPLATES = {
    **INFIX,
    **{name: f"np.{name}({{}})" for name in _UNARY},
    "minimum": "np.minimum({}, {})",
    "maximum": "np.maximum({}, {})",
    "where": "np.where({}, {}, {})",
    "affine": "{2} @ {0}.T + {1}",
    "largest": "{}.max(axis=1, keepdims=True)",
}

_READ = '''\
def _codes(x):
    """The inputs as numbers, (rows, inputs)."""
    if NAMED and hasattr(x, "keys"):  # a DataFrame or a dict, matched by name
        given = {str(name).strip(): x[name] for name in x.keys()}
        cells = [None if at in IGNORED else given[name] for at, name in enumerate(INPUTS)]
        x = np.stack(np.broadcast_arrays(*(np.array(c, object) for c in cells)), axis=-1)
    x = np.asarray(x, None if isinstance(x, np.ndarray) else object)
    if x.ndim == 1:
        x = x[:, None] if len(INPUTS) == 1 else x[None]
    if x.ndim != 2 or x.shape[1] != len(INPUTS):
        raise ValueError(f"the inputs must have shape (rows, {len(INPUTS)}), not {x.shape}")
    codes = np.full(x.shape, np.nan)
    for place, cells in enumerate(x.T):
        if place not in IGNORED:
            plain = cells.dtype.kind in "fiub" and place not in LEVELS
            codes[:, place] = cells if plain else [_code(place, cell) for cell in cells]
    return codes


def _code(place, cell):
    whole = isinstance(cell, (float, np.floating)) and float(cell).is_integer()
    text = str(int(cell) if whole else cell).strip()
    if not text or (text in ("nan", "None", "NaT", "<NA>") and not isinstance(cell, str)):
        return np.nan
    if text in LEVELS.get(place, ()):
        return LEVELS[place].index(text)
    if place in LEVELS:
        raise ValueError(f"{INPUTS[place]!r} must be one of {LEVELS[place]}, not {text!r}")
    if place in DATES and not isinstance(cell, (int, float)):
        return np.datetime64(text, "us").astype(float) / 86400e6
    return float(cell)
'''
_PREDICT = '''\
def {name}(x):
    """Return a prediction for each row of x."""
    (y,) = _compute(_codes(x))
    return y{shape}
'''
_CLASSIFY = '''\
def {name}(x, probabilities=False):
    """Return the most probable class for each row of x, or the probability of each class."""
    _, chances = _compute(_codes(x))
    return chances if probabilities else np.array(CLASSES)[chances.argmax(axis=1)[:, None]]{shape}
'''
_FORECAST = '''\
def {name}(u=None, y_start=(), ahead=0, expected=False):
    """Return a free run as long as u, beginning with the measured outputs y_start.

    NaN in y_start is filled in. `ahead` adds rows, during which the inputs hold their last values.
    With `expected`, a measured row gives what was forecast for it, one step ahead.
    """
    y_start = np.asarray(y_start, float).reshape(len(y_start), {outputs})
    x = {inputs}
    if len(y_start) > len(x):
        raise ValueError("u must cover the rows of y_start too")
    y = np.full((len(x) + ahead, {outputs}), np.nan)
    y[: len(y_start)] = y_start
    state = np.zeros((1, {state}))
    for t in range(len(y)):
        value, forecast_t, state = _compute({row}y[[t]], state)
        y[t] = (forecast_t if expected else value)[0]
    return y{shape}
'''


def write(model: Model, name: str | None) -> bytes:
    program, rows = describe(model), legend.example(model)
    name = name if name is not None else "forecast" if model.memory else "predict"
    constants = [line for constant in program.constants.items() for line in _array(*constant)]
    tables = _tables(model)
    taken = [*keyword.kwlist, *dir(builtins), "np", *program.constants, *tables]
    legend.checked_name(name, "Python", taken)

    shape = "[:, 0]" if model.decoding.vector else ""
    if model.memory is None:
        template = _PREDICT if rows.probabilities is None else _CLASSIFY
        entry = template.format(name=name, shape=shape)
    else:
        driven = "x" in program.arguments
        entry = _FORECAST.format(
            name=name,
            shape=shape,
            outputs=program.arguments["measured"],
            state=program.arguments["state"],
            inputs="_codes(u)" if driven else "y_start  # this model has no inputs",
            row="x[[min(t, len(x) - 1)]], " * driven,
        )
    about = [legend.title(model), "It needs only NumPy. Give a category as its label.", ""]
    lines = [
        *(f"# {line}".rstrip() for line in [*about, *legend.comment(model)]),
        "",
        "import numpy as np",
        "",
        *(f"{table} = {content!r}" for table, content in tables.items()),
        "",
        "",
        entry,
        "",
        *([_READ, ""] if "x" in program.arguments else []),
        *_compute(program),
        "",
        "",
        *constants,
        "",
        *_example(model, name, rows),
    ]
    return "\n".join([*lines, ""]).encode()


def _tables(model: Model) -> dict[str, Any]:
    described, classes = dict(enumerate(model.encoding.columns)), model.decoding.classes
    used = {feature.column for feature in model.encoding.features}
    tables = {
        "INPUTS": model.encoding.names,
        "OUTPUTS": list(model.decoding.names),
        "NAMED": model.encoding.named,
        "LEVELS": {place: list(c.levels) for place, c in described.items() if c.levels},
        "DATES": [place for place, column in described.items() if column.kind == "date"],
        "IGNORED": [place for place in described if place not in used],
    }
    if classes is not None:
        plain = classes.dtype.kind in "biuf"
        tables["CLASSES"] = classes.tolist() if plain else list(map(str, classes))
    return tables


def _compute(program: Program) -> list[str]:
    lines = [f"{name} = {_step(step)}" for name, step in program.steps.items()]
    lines.append(f"return [{', '.join(result.value for result in program.results.values())}]")
    header = ['@np.errstate(all="ignore")', f"def _compute({', '.join(program.arguments)}):"]
    return header + [f"    {line}" for line in lines]


def _step(step: Formula) -> str:
    if step.operation == "pick":
        parts = [
            source.value + ("" if count == source.size else f"[:, {first}:{first + count}]")
            for source, first, count in runs(step)
        ]
        return parts[0] if len(parts) == 1 else f"np.hstack([{', '.join(parts)}])"
    return spell(step, _TEMPLATES, _leaf)


def _leaf(leaf: Formula) -> str:
    return literal(leaf.value, "np.nan", "np.inf") if leaf.operation == "number" else leaf.value


def _array(name: str, values: np.ndarray) -> list[str]:
    rows = [",\n     ".join(legend.wrapped(r, "np.nan", "np.inf")) for r in np.atleast_2d(values)]
    if values.ndim == 1 and "\n" not in rows[0]:
        return [f"{name} = np.array([{rows[0]}])"]
    content = [f"    [{row}]," for row in rows] if values.ndim == 2 else [f"     {rows[0]}"]
    return [f"{name} = np.array([", *content, "])"]


def _example(model: Model, name: str, rows: legend.Example) -> list[str]:
    """A check that running the file carries out."""
    described = model.encoding.columns
    cells = [
        [columns.from_code(*pair) for pair in zip(described, row, strict=True)] for row in rows.x
    ]
    x = [[cell if isinstance(cell, float) else str(cell) for cell in row] for row in cells]
    lines, options = [f"EXAMPLE_X = {x!r}"], ""
    if rows.measured is not None:
        lines += _array("EXAMPLE_Y_START", rows.measured)
        options = ", EXAMPLE_Y_START"
    if rows.probabilities is not None:
        options = ", probabilities=True"
    lines += _array("EXAMPLE_Y", rows.y if rows.probabilities is None else rows.probabilities)
    tolerance = 1e-9 * np.abs(model.decoding.scale).max()
    check = f"""
        if __name__ == "__main__":
            _result = {name}(EXAMPLE_X{options}).reshape(EXAMPLE_Y.shape)
            np.testing.assert_allclose(_result, EXAMPLE_Y, atol={tolerance:.1g})
            print("The example gives what jaxnet gave.")"""
    return [*lines, textwrap.dedent(check)]
