"""A MATLAB function that needs no toolbox, for R2016b or later and for GNU Octave."""

import numpy as np

from jaxnet.files.exports import legend
from jaxnet.files.exports.formula import INFIX, Formula, literal, runs, spell
from jaxnet.files.exports.program import describe
from jaxnet.models.model import Model

_TEMPLATES = {
    **INFIX,
    **{name: f"{name}({{}})" for name in ("tanh", "exp", "sin", "sign", "abs", "floor", "isnan")},
    "*": "{} .* {}",
    "/": "{} ./ {}",
    "arcsinh": "asinh({})",
    "where": "choose({}, {}, {})",
    "affine": "{2} * {0}' + {1}",
    "largest": "max({}, [], 2)",
}
_KEYWORDS = """break case catch classdef continue do else elseif end for function global if
    otherwise parfor persistent return spmd switch try until while NaN Inf"""

_CHECK = """\
if size({x}, 2) ~= {size}
    error('{x} must have a row for each sample and {size} columns');
end"""
_STATIC = """\
{check}
[{results}] = compute_rows(double(x));"""
_SERIES = """\
if nargin < 2 || isempty(y_start), y_start = zeros(0, {outputs}); end
if nargin < 3, ahead = 0; end
{inputs}
{check}
if size(y_start, 1) > size(u, 1)
    error('u must cover the rows of y_start too');
end
y = NaN(size(u, 1) + ahead, {outputs});
y(1:size(y_start, 1), :) = y_start;
expected = y;
state = zeros(1, {state});
for t = 1:size(y, 1)
    [y(t, :), expected(t, :), state] = compute_rows({row}y(t, :), state);
end"""
_CHOOSE = """\
function value = choose(condition, if_true, if_false)
blank = zeros(size(condition + if_true + if_false));
value = if_false + blank;
if_true = if_true + blank;
condition = condition | blank;
value(condition) = if_true(condition);
end"""


def write(model: Model, name: str) -> bytes:
    program, rows = describe(model), legend.example(model)
    results, driven = ", ".join(program.results), "x" in program.arguments
    check = _CHECK.format(x="u" if model.memory else "x", size=len(model.encoding.columns))
    if model.memory is None:
        signature = f"[{results}] = {name}(x)"
        usage = ["x has a row for each sample: the transpose of what MATLAB's own networks take."]
        entry = _STATIC.format(check=check, results=results)
    else:
        signature = f"[y, expected] = {name}(u, y_start, ahead)"
        usage = [
            "y is a free run as long as u, beginning with the measured outputs y_start.",
            "Rows are time steps. NaN in y_start is filled in. ahead, if given, adds rows during",
            "which the inputs hold their last values. On a measured row, expected is what was",
            "forecast for it, one step ahead. In the example, x is a row of u.",
        ]
        entry = _SERIES.format(
            inputs=check if driven else "u = y_start; % this model has no inputs",
            check=_CHECK.format(x="y_start", size=program.arguments["measured"]),
            outputs=program.arguments["measured"],
            state=program.arguments["state"],
            row="double(u(min(t, end), :)), " * driven,
        )
    body = [
        f"function [{results}] = compute_rows({', '.join(program.arguments)})",
        *(_array(*constant) for constant in program.constants.items()),
        "",
        *(f"{step_name} = {_step(step)};" for step_name, step in program.steps.items()),
        *(f"{result} = {vector.value};" for result, vector in program.results.items()),
        "end",
    ]
    # A variable may share the function's name, but a function that the code calls may not.
    called = ["compute_rows size error zeros nargin isempty double min", *_TEMPLATES.values()]
    try:
        legend.checked_name(name, "MATLAB", legend.words([_KEYWORDS, *called]))
    except ValueError as error:
        raise ValueError(f"{error}; the function is named after its file") from None

    about = [legend.title(model), "", signature, *usage]
    if legend.labels(model) or any(column.levels for column in model.encoding.columns):
        about.append("A category or class is the number beside it below, which starts from 0.")
    about += ["", *legend.comment(model, first=1), "", *legend.example_comment(rows)]
    lines = [f"function {signature}", *(f"% {line}".rstrip() for line in about), "", entry, "end"]
    helpers = ["", _CHOOSE] if "choose" in legend.words(body[len(program.constants) :]) else []
    return "\n".join([*lines, "", *body, *helpers, ""]).encode()


def _step(step: Formula) -> str:
    if step.operation == "pick":
        parts = [
            source.value + ("" if count == source.size else f"(:, {first + 1}:{first + count})")
            for source, first, count in runs(step)
        ]
        return f"[{', '.join(parts)}]"
    return spell(step, _TEMPLATES, _leaf)


def _leaf(leaf: Formula) -> str:
    return literal(leaf.value) if leaf.operation == "number" else leaf.value


def _array(name: str, values: np.ndarray) -> str:
    rows = [", ...\n        ".join(legend.wrapped(r, "NaN", "Inf")) for r in np.atleast_2d(values)]
    content = ";\n    ".join(rows)
    return f"{name} = [ ...\n    {content}];" if "\n" in content else f"{name} = [{content}];"
