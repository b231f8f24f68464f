"""What a model computes for one row, as a list of steps that every format can follow.

A model without memory maps x to y, and a classifier also to `probabilities`. A series model maps
x, `measured` and `state` to y, `expected` and `next_state`; the state starts as zeros.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxnet.core.network import Network
from jaxnet.core.transfers import TRANSFERS
from jaxnet.files.exports.formula import (
    Formula,
    affine,
    call,
    constant,
    equal,
    isnan,
    pick,
    where,
)
from jaxnet.models.encoding import Encoding
from jaxnet.models.memory import Memory
from jaxnet.models.model import Decoding, Model

_ON_WHOLE_VECTORS = ("affine", "pick", "largest")

RAW = {
    "value": lambda code, origin, width: code,
    "asinh": lambda code, origin, width: call("arcsinh", (code - origin) / width),
    "sine": lambda code, origin, width: call("sin", (code - origin) / width),
    "level": lambda code, origin, width: where(equal(code, origin), 1, 0),
    "known": lambda code, origin, width: 1,
}


@dataclasses.dataclass
class Program:
    """Named vectors, each made of earlier ones.

    A step is either a formula that works entry by entry, or a single operation on whole vectors.
    """

    arguments: dict[str, int] = dataclasses.field(default_factory=dict)  # with their sizes
    constants: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    steps: dict[str, Formula] = dataclasses.field(default_factory=dict)
    results: dict[str, Formula] = dataclasses.field(default_factory=dict)  # each a "vector"
    _stored: dict[Formula, Formula] = dataclasses.field(default_factory=dict)

    def argument(self, name: str, size: int) -> Formula:
        self.arguments[name] = size
        return Formula("vector", size=size, value=name)

    def let(self, name: str, formula: Formula) -> Formula:
        """Add a step, after any that its parts need, and return the vector that it makes."""
        if formula.operation == "vector":
            return formula
        if formula not in self._stored:
            if formula.operation == "constant":
                name, values = formula.value
                if not np.array_equal(self.constants.get(name, ()), values):
                    self.constants[name := self._unused(name)] = values
            else:
                step = self._with_parts_stored(name, formula)
                self.steps[name := self._unused(name)] = step
            self._stored[formula] = Formula("vector", size=formula.size, value=name)
        return self._stored[formula]

    def result(self, name: str, formula: Formula) -> Formula:
        self.results[name] = self.let(f"{name}_out", formula)
        return self.results[name]

    def _with_parts_stored(self, name: str, formula: Formula) -> Formula:
        whole = formula.operation in _ON_WHOLE_VECTORS
        operands = []
        for part in formula.operands:
            if whole or part in self._stored or part.operation in ("constant", *_ON_WHOLE_VECTORS):
                operands.append(self.let(f"{name}_part", part))
            else:
                operands.append(self._with_parts_stored(name, part))
        return dataclasses.replace(formula, operands=tuple(operands))

    def _unused(self, name: str) -> str:
        unused, count = name, 1
        while unused in self.steps or unused in self.constants:
            unused = f"{name}{(count := count + 1)}"
        return unused


def describe(model: Model) -> Program:
    """The program of a model."""
    program, encoding, decoding = Program(), model.encoding, model.decoding
    features = []
    if encoding.features:
        features.append(_features(program, encoding, program.argument("x", len(encoding.columns))))
    if model.memory is not None:
        _series(program, model, model.memory, features)
        return program

    mean: Any = 0
    for tag, net, layers, share in _members(model):
        output = _forward(program, tag, net, layers, features[0])[-1]
        mean = program.let(f"sum{tag}", mean + share * output)
    values = _decoded(decoding, mean)
    if decoding.classes is None:
        program.result("y", values)
        return program
    if values.size == 1:
        values = pick([1 - (second := program.let("second_class", values)), second])
    chances = program.result("probabilities", values)
    # The first class that is as probable as any. Adding 0 × chance keeps a NaN.
    indices = constant("class_index", np.arange(chances.size))
    first = -where(chances < chances.max(), -chances.size, -indices).max()
    program.result("y", first + 0 * chances[0])
    program.results = dict(reversed(program.results.items()))
    return program


def _features(program: Program, encoding: Encoding, x: Formula) -> Formula:
    column, kinds, origin, width, fill, centre, scale = map(
        np.array, zip(*encoding.features, strict=True)
    )
    groups, places = [], []
    for kind, raw in RAW.items():
        if not (own := kinds == kind).any():
            continue
        code = program.let(f"x_{kind}", x[column[own]])
        value = raw(
            code, constant(f"{kind}_origin", origin[own]), constant(f"{kind}_width", width[own])
        )
        if kind == "level":  # an index that is in no table must not pass for a rare level
            counts = [len(encoding.columns[place].levels) or np.inf for place in column[own]]
            last = constant("last_level", np.subtract(counts, 1))
            listed = program.let("nearest_level", call("floor", code).clip(0, last))
            value = where(equal(code, listed), value, np.nan)
        if kind == "known" or not np.isnan(fill[own]).all():
            value = where(isnan(code), constant(f"{kind}_fill", fill[own]), value)
        groups.append(program.let(f"raw_{kind}", value))
        places += np.flatnonzero(own).tolist()
    raws = program.let("raw", pick(groups, np.argsort(places)))
    return program.let("z", (raws - constant("x_centre", centre)) / constant("x_scale", scale))


def _members(model: Model) -> Iterator[tuple[str, Network, list, float]]:
    """Each network by itself, with a tag for its names and its share."""
    each = [(m, place) for m in model.committee for place in range(len(m.shares))]
    for number, (members, place) in enumerate(each, start=1):
        layers = [(weights[place], bias[place]) for weights, bias in members.params]
        tag = f"_{number}" if len(each) > 1 else ""
        yield tag, members.net, layers, float(members.shares[place])


def _forward(
    program: Program, tag: str, net: Network, layers: Sequence, inputs: Formula
) -> list[Formula]:
    """The output of every layer, inputs first."""
    outputs = [inputs]
    for layer, (weights, bias), transfer in zip(net.layers, layers, net.transfers, strict=True):
        name = f"{layer}{tag}"
        sources = program.let(f"in{name}", pick([outputs[source] for source in net.sources(layer)]))
        summed = affine(constant(f"W{name}", weights), constant(f"b{name}", bias), sources)
        net_input = program.let(f"n{name}", summed)
        outputs.append(program.let(f"a{name}", TRANSFERS[str(transfer)].apply(net_input)))
    return outputs


def _decoded(decoding: Decoding, output: Formula) -> Formula:
    fields = ("centre", "scale", "low", "high")
    symbols: dict[str, Any] = {
        name: constant(f"y_{name}", getattr(decoding, name)) for name in fields
    }
    return decoding._replace(**symbols).apply(output)


class _State:
    """Hands out the entries of a series model's state, and collects their next values."""

    def __init__(self, program: Program, size: int) -> None:
        self._program, self._whole = program, program.argument("state", size)
        self._next: list[Formula] = []
        self._started = program.let("started", self.take(1))
        self.put(where(self._started > 0, self._started, 1))

    def take(self, size: int) -> Formula:
        start = sum(part.size for part in self._next)
        return self._whole[start : start + size]

    def put(self, values: Formula) -> None:
        self._next.append(values)

    def past(self, name: str, size: int, depth: int, before: Formula | None) -> Formula:
        """The last `depth` values of a vector, newest first; `before` stands for those before 0."""
        past = self.take(size * depth)
        if before is not None:
            past = where(self._started > 0, past, pick([before], np.tile(np.arange(size), depth)))
        return self._program.let(name, past)

    def remember(self, newest: Formula, past: Formula) -> None:
        self.put(newest)
        if past.size > newest.size:
            self.put(past[: -newest.size])

    def finish(self) -> None:
        self._program.result("next_state", pick(self._next))


def _series(program: Program, model: Model, memory: Memory, features: list[Formula]) -> None:
    """One row of the free run that `Memory` defines."""
    decoding, members = model.decoding, list(_members(model))
    measured = program.argument("measured", len(decoding.names))
    width = len(model.encoding.features)
    input_depth, depth = max(memory.input_lags, default=0), max(memory.feedback_lags, default=0)
    watched = np.isfinite(memory.limit)
    fed_back = sum(depth * net.sizes[memory.feedback_layer] + watched for _, net, *_ in members)
    state = _State(program, int(1 + width * input_depth + fed_back))

    if features and input_depth:
        features.append(state.past("z_past", width, input_depth, features[0]))
        state.remember(*features)
    taps = [program.let("z_taps", _taps(features, width, memory.input_lags))] if features else []
    centre, scale = constant("y_centre", decoding.centre), constant("y_scale", decoding.scale)
    told = (measured - centre) / scale
    bounds = np.sort(
        (np.array([decoding.low, decoding.high]) - decoding.centre) / decoding.scale, 0
    )
    low, high = constant("o_low", bounds[0]), constant("o_high", bounds[1])

    total: Any = 0
    weight: Any = 0
    for tag, net, layers, share in members:
        units, inputs = net.sizes[memory.feedback_layer], taps
        feeds_output = memory.feedback_layer in (-1, net.layers[-1])
        if depth:
            told = program.let("told", told) if feeds_output else told
            before = where(isnan(told), 0, told) if feeds_output else None
            past = state.past(f"past{tag}", units, depth, before)
            inputs = [*taps, _taps([past], units, np.subtract(memory.feedback_lags, 1))]
        outputs = _forward(program, tag, net, layers, program.let(f"taps{tag}", pick(inputs)))
        output = program.let(f"o{tag}", outputs[-1].clip(low, high))
        if depth:
            fed = (
                where(isnan(told), output, told) if feeds_output else outputs[memory.feedback_layer]
            )
            state.remember(program.let(f"fed{tag}", fed), past)
        if watched:
            beyond = where(abs(output) > memory.limit, 1, 0).max()
            lost = program.let(f"lost{tag}", where(state.take(1) > 0, 1, beyond))
            state.put(lost)
            total = program.let(f"sum{tag}", total + where(lost > 0, 0, share * output))
            weight = program.let(f"weight{tag}", weight + where(lost > 0, 0, share))
        else:
            total, weight = program.let(f"sum{tag}", total + share * output), weight + share

    expected = program.let("expected_out", _decoded(decoding, total / weight))
    program.result("y", where(isnan(measured), expected, measured))
    program.result("expected", expected)
    state.finish()


def _taps(history: list[Formula], size: int, lags: Any) -> Formula:
    """Whole vectors at these places in a history, newest first."""
    return pick(history, np.add.outer(np.multiply(lags, size), np.arange(size)).ravel())
