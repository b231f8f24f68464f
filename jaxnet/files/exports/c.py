"""C99 that allocates nothing and needs only math.h."""

import numpy as np

from jaxnet.files.exports import legend
from jaxnet.files.exports.formula import INFIX, Formula, literal, runs, spell
from jaxnet.files.exports.program import Program, describe
from jaxnet.models.model import Model

_TEMPLATES = {
    **INFIX,
    **{name: f"{name}({{}})" for name in ("tanh", "exp", "sin", "floor", "isnan")},
    "arcsinh": "asinh({})",
    "abs": "fabs({})",
    "where": "({} ? {} : {})",
}
_RESERVED = """auto break case char const continue default do double else enum extern float for goto
    if inline int long main register restrict return short signed sizeof static struct switch
    typedef union unsigned void volatile while acos asin atan ceil cos cosh erf gamma j0 j1 jn log
    nan pow round sinh sqrt tan y0 y1 yn"""


def write(model: Model, name: str | None) -> bytes:
    program, rows = describe(model), legend.example(model)
    body = _body(program)
    name = name if name is not None else "jaxnet_step" if model.memory else "jaxnet_predict"
    legend.checked_name(name, "C", legend.words([_RESERVED, *_TEMPLATES.values(), *body]))
    usage, entry = (_series if model.memory else _static)(name, program)

    about = [legend.title(model), "", *usage, "", *legend.comment(model), ""]
    about += legend.example_comment(rows, "NAN")
    about += ["", "Link with -lm. Do not compile with -ffast-math, which ignores NaN."]
    parameters = [f"const double *{argument}" for argument in program.arguments]
    parameters += [f"double *{result}" for result in program.results]
    lines = [
        *(f"// {line}".rstrip() for line in about),
        "",
        "#include <math.h>",
        "",
        f"static void {name}_compute({', '.join(parameters)})",
        "{",
        *(f"    {line}".rstrip() for line in body),
        "}",
        "",
        *entry,
    ]
    return "\n".join([*lines, ""]).encode()


def _static(name: str, program: Program) -> tuple[list[str], list[str]]:
    """How to call a model without memory, and the functions that are called."""
    predict = f"void {name}(const double *x, double *y)"
    if "probabilities" not in program.results:
        return [f"{predict};"], _function(predict, f"{name}_compute(x, y);")
    chances = f"void {name}_probabilities(const double *x, double *probabilities)"
    count = program.results["probabilities"].size
    usage = [f"{predict};", "    y[0] is the index of the most probable class."]
    usage += [f"{chances};", f"    The probability of each of the {count} classes."]
    compute = f"{name}_compute(x, y, probabilities);"
    return usage, [
        *_function(predict, f"double probabilities[{count}];", compute),
        *_function(chances, "double y[1];", compute),
    ]


def _series(name: str, program: Program) -> tuple[list[str], list[str]]:
    """The same for a series model."""
    outputs = program.arguments["measured"]
    step = f"void {name}({name}_state *state, const double *x, const double *measured, double *y)"
    usage = [
        f"{step};",
        f"    Start with `{name}_state state = {{0}};` and call it once for each time step.",
        "    measured holds the outputs if they are known, as they should be on the first steps.",
        "    Pass NAN in an entry, or a null pointer, to let the model run on its own outputs.",
        "    y is the measurement where there is one, and otherwise the forecast.",
        "    state.expected is the forecast in either case, so one step ahead when measuring.",
    ]
    has_inputs = "x" in program.arguments
    arguments = "x, " * has_inputs + "measured ? measured : unknown, state->past"
    return usage, [
        "typedef struct {",
        f"    double past[{program.arguments['state']}];",
        f"    double expected[{outputs}];",
        f"}} {name}_state;",
        "",
        *_function(
            step,
            *_array("unknown", np.full(outputs, np.nan)),
            *([] if has_inputs else ["(void)x; // this model has no inputs"]),
            f"{name}_compute({arguments}, y, state->expected, state->past);",
        ),
    ]


def _function(signature: str, *statements: str) -> list[str]:
    return [f"{signature};", signature, "{", *(f"    {line}" for line in statements), "}", ""]


def _body(program: Program) -> list[str]:
    lines = [line for constant in program.constants.items() for line in _array(*constant)]
    for name, step in program.steps.items():
        lines += ["", f"double {name}[{step.size}];", *_step(name, step)]
    lines.append("")
    # Last of all, so that a result may share its memory with an argument.
    for name, result in program.results.items():
        lines.append(_loop(result.size, f"{name}[i] = {result.value}[i];"))
    return lines


def _array(name: str, values: np.ndarray) -> list[str]:
    rows = [
        ",\n         ".join(legend.wrapped(r, "NAN", "INFINITY")) for r in np.atleast_2d(values)
    ]
    shape = "".join(f"[{length}]" for length in values.shape)
    if values.ndim == 1 and "\n" not in rows[0]:
        return [f"static const double {name}{shape} = {{{rows[0]}}};"]
    content = [f"    {{{row}}}," for row in rows] if values.ndim == 2 else [f"     {rows[0]}"]
    return [f"static const double {name}{shape} = {{", *content, "};"]


def _step(name: str, step: Formula) -> list[str]:
    names = [operand.value for operand in step.operands]
    if step.operation == "affine":
        weights, bias, source = names
        inner = _loop(step.operands[2].size, f"{name}[i] += {weights}[i][j] * {source}[j];", "j")
        return [_loop(step.size, "{"), f"    {name}[i] = {bias}[i];", f"    {inner}", "}"]
    if step.operation == "largest":
        larger = f"if ({names[0]}[i] > {name}[0]) {name}[0] = {names[0]}[i];"
        return [f"{name}[0] = {names[0]}[0];", _loop(step.operands[0].size, larger)]
    if step.operation == "pick":
        lines, done = [], 0
        for source, first, count in runs(step):
            copy = f"{name}[{done} + i] = {source.value}[{first} + i];"
            lines.append(_loop(count, copy) if count > 1 else copy.replace(" + i]", "]"))
            done += count
        return lines
    return [_loop(step.size, f"{name}[i] = {spell(step, _TEMPLATES, _leaf)};")]


def _loop(count: int, statement: str, index: str = "i") -> str:
    return f"for (int {index} = 0; {index} < {count}; {index}++) {statement}"


def _leaf(leaf: Formula) -> str:
    if leaf.operation == "number":
        return literal(leaf.value, "NAN", "INFINITY")
    return f"{leaf.value}[{'i' if leaf.size > 1 else 0}]"
