"""An ONNX graph in float64, with a free batch size."""

import json
from typing import Any

import numpy as np

from jaxnet.files.exports import legend
from jaxnet.files.exports.formula import IN_SIMPLER_TERMS, Formula
from jaxnet.files.exports.program import describe
from jaxnet.models.model import Model

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise ValueError('a .onnx export needs the extra: in a clone, pip install ".[onnx]"') from None

_OPSET, _IR_VERSION = 17, 8  # of 2022, so that older runtimes read the file
# Min, Max and Sign are left out for what runtimes do to NaN, and Asinh for lacking float64.
_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    "==": "Equal",
    "isnan": "IsNaN",
    **{
        name: name.title()
        for name in ("neg", "abs", "tanh", "exp", "log", "sqrt", "sin", "floor", "where")
    },
}
_SERIES = [
    "The graph is one time step of several independent runs. Start with a state of zeros, and",
    "pass each next_state back in. measured holds the outputs where they are known, else NaN.",
    "y is the measurement where there is one, and otherwise expected, the forecast.",
]


class _Graph:
    def __init__(self) -> None:
        self.nodes: list = []
        self.constants: list = []

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, values: np.ndarray, name: str = "") -> str:
        name = name or f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values, name))
        return name

    def add(self, formula: Formula, name: str = "") -> str:
        """The nodes of a formula, and the name of the last."""
        operation = formula.operation
        if operation == "vector":
            return formula.value
        if operation == "number":
            return self.constant(np.array(formula.value))
        if operation in IN_SIMPLER_TERMS:
            stored = (Formula("vector", value=self.add(part)) for part in formula.operands)
            return self.add(IN_SIMPLER_TERMS[operation](*stored), name)
        inputs = [self.add(operand) for operand in formula.operands]
        if operation == "affine":
            weights, bias, source = inputs
            return self.node("Gemm", source, weights, bias, name=name, transB=1)
        if operation == "largest":
            return self.node("ReduceMax", *inputs, name=name, axes=[1])
        if operation == "pick":
            joined = self.node("Concat", *inputs, axis=1) if len(inputs) > 1 else inputs[0]
            entries = self.constant(formula.value.astype(np.int64))
            return self.node("Gather", joined, entries, name=name, axis=1)
        return self.node(_OPERATORS[operation], *inputs, name=name)


def write(model: Model, name: str | None) -> bytes:
    program, rows, graph = describe(model), legend.example(model), _Graph()
    for constant, values in program.constants.items():
        graph.constant(values, constant)
    for step, formula in program.steps.items():
        graph.add(formula, step)
    for result, vector in program.results.items():
        graph.node("Identity", vector.value, name=result)

    inputs, outputs = (
        [helper.make_tensor_value_info(n, TensorProto.DOUBLE, ["rows", size]) for n, size in sizes]
        for sizes in (program.arguments.items(), ((n, v.size) for n, v in program.results.items()))
    )
    about = [legend.title(model), *(_SERIES if model.memory else []), *legend.comment(model)]
    onnx_model = helper.make_model(
        helper.make_graph(graph.nodes, "jaxnet", inputs, outputs, graph.constants),
        producer_name="jaxnet",
        doc_string="\n".join([*about, *legend.example_comment(rows)]),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    tables = {
        "inputs": model.encoding.names,
        "outputs": model.decoding.names,
        "levels": {c.name: c.levels for c in model.encoding.columns if c.levels},
        "classes": legend.labels(model),
        "example": {key: part.tolist() for key, part in rows._asdict().items() if part is not None},
    }
    helper.set_model_props(onnx_model, {key: json.dumps(table) for key, table in tables.items()})
    return onnx_model.SerializeToString()
