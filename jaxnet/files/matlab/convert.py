"""From a blueprint to an ordinary model that computes exactly the same."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import scipy.linalg

from jaxnet.core import network
from jaxnet.core.transfers import TRANSFERS
from jaxnet.files.matlab import processing
from jaxnet.files.matlab.blueprint import (
    Blueprint,
    Input,
    Layer,
    Link,
    Source,
    require,
    rerouted,
    through,
    unsupported,
)
from jaxnet.models.columns import Column
from jaxnet.models.encoding import Encoding, Feature
from jaxnet.models.memory import Memory
from jaxnet.models.model import Decoding, Members, Model

MAX_COLUMNS = 200_000
MAX_DELAY = 100_000
MAX_LAYERS = 1_000
MAX_WEIGHTS = 50_000_000


def to_model(blueprint: Blueprint) -> Model:
    """The model, or a ValueError that names what stands in the way."""
    blueprint = processing.without_pca(blueprint)
    _check(blueprint)
    layers, last, decoding = _with_one_output(blueprint)
    closed = _loop_closed(blueprint, layers, last, decoding)
    inputs = dict(enumerate(blueprint.inputs))
    if closed is not None:
        layers = closed
        del inputs[blueprint.open_loop or 0]
    encoding, spans = _encoding(inputs)
    order = _order(layers, last)
    links = [link for layer in order for link in layers[layer].links]
    input_lags = sorted({d for link in links if link.source[0] == "input" for d in link.delays})
    fed_back = {link.source[1] for link in links if link.source[0] == "layer" and any(link.delays)}
    if len(fed_back) > 1:
        raise unsupported("delays on several layers")
    feedback_lags = sorted({d for k in links if k.source[0] == "layer" for d in k.delays} - {0})

    # Where each delayed input and layer lies among the network's inputs, as `Memory` lays them.
    starts: dict[tuple, int] = {}
    width = 0
    for lag in input_lags:
        starts |= {(("input", number), lag): width + span for number, span in spans.items()}
        width += len(encoding.features)
    for layer in fed_back:
        for lag in feedback_lags:
            starts[("layer", layer), lag] = width
            width += len(layers[layer].bias)
    require(width, "no input reaches the output")
    members = _members(layers, order, starts, width)

    memory = None
    if feedback_lags or input_lags != [0]:
        fed = order.index(min(fed_back)) + 1 if fed_back - {last} else -1
        memory = Memory(tuple(input_lags), tuple(feedback_lags), fed)
    notes = ("Imported from MATLAB.", *blueprint.notes)
    return Model(encoding, (members,), decoding, memory, about={"notes": notes})


def _check(blueprint: Blueprint) -> None:
    columns = sum(source.size for source in blueprint.inputs)
    delays = [d for layer in blueprint.layers for link in layer.links for d in link.delays]
    _within("inputs", columns, MAX_COLUMNS)
    _within("layers", len(blueprint.layers), MAX_LAYERS)
    _within("steps of delay", max(delays, default=0), MAX_DELAY)
    require(blueprint.outputs, "it has no output")
    require(min(delays, default=0) >= 0, "a delay is negative")
    sizes = {
        "input": [len(processing.features(source)) for source in blueprint.inputs],
        "layer": [len(layer.bias) for layer in blueprint.layers],
    }
    for number, layer in enumerate(blueprint.layers, start=1):
        if layer.transfer not in TRANSFERS:
            raise unsupported(layer.transfer)
        for (kind, source), lags, weights in layer.links:
            shape = (len(layer.bias), len(lags) * sizes[kind][source])
            require(
                weights.shape == shape and weights.size,
                f"the weights from {kind} {source + 1} to layer {number} have shape "
                f"{weights.shape}, where {shape} is needed",
            )
        numbers = [layer.bias, *(link.weights for link in layer.links)]
        require(all(np.isfinite(part).all() for part in numbers), "a weight is NaN or infinite")


def _within(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"the network has {count:,} {what}, past the limit of {limit:,}")


def _numbered(letter: str, count: int) -> tuple[str, ...]:
    return tuple(letter if count == 1 else f"{letter}{n}" for n in range(1, count + 1))


def _with_one_output(blueprint: Blueprint) -> tuple[list[Layer], int, Decoding]:
    """The layers, the one among them that holds every output, and its decoding."""
    layers, outputs = list(blueprint.layers), blueprint.outputs
    parts = [processing.unscaling(steps, len(layers[layer].bias)) for layer, steps in outputs]
    unit, centre, scale = map(np.concatenate, zip(*parts, strict=True))
    constant, last = unit < 0, outputs[0].layer
    if len(outputs) > 1 or not np.array_equal(unit, np.arange(len(layers[last].bias))):
        # A further, linear layer gathers the outputs and leaves room for the constants.
        _within("weights", len(unit) ** 2, MAX_WEIGHTS)
        picks = [np.equal.outer(part.unit, np.arange(part.unit.max() + 1)) for part in parts]
        ends = np.cumsum([pick.shape[1] for pick in picks])
        blocks = np.split(scipy.linalg.block_diag(*picks).astype(float), ends[:-1], axis=1)
        links = [Link(("layer", o.layer), (0,), b) for o, b in zip(outputs, blocks, strict=True)]
        last = len(layers)
        layers = [_fed_from(last, links, layer) for layer in layers]
        layers.append(Layer("purelin", np.zeros(len(unit)), tuple(links)))
    low, high = np.where(constant, centre, -np.inf), np.where(constant, centre, np.inf)
    names = _numbered("y", len(unit))
    return layers, last, Decoding(names, centre, scale, low, high)


def _fed_from(gatherer: int, gathering: Sequence[Link], layer: Layer) -> Layer:
    """The layer, taking its past outputs from the gatherer, where measurements can replace them."""
    picks = {link.source: link.weights for link in gathering}
    links = (
        through(link, ("layer", gatherer), picks[link.source].T)
        if link.source in picks and all(link.delays)
        else link
        for link in layer.links
    )
    return layer._replace(links=tuple(links))


def _loop_closed(
    blueprint: Blueprint, layers: Sequence[Layer], last: int, decoding: Decoding
) -> list[Layer] | None:
    """The layers with the measured output as feedback. None if it must stay an input."""
    if blueprint.open_loop is None:
        return None
    source: Source = "input", blueprint.open_loop
    measured = blueprint.inputs[blueprint.open_loop]
    features = processing.features(measured)
    links = [link for layer in layers for link in layer.links]
    if (
        measured.size != len(decoding.names)
        or any(feature.kind == "known" for feature in features)
        or any(link.source == source and 0 in link.delays for link in links)
        or any(link.source[0] == "layer" and any(link.delays) for link in links)
    ):
        return None

    # The input has a scaling of its own, so each feature is a·o + c of the scaled output o.
    _within("weights", len(features) * measured.size, MAX_WEIGHTS)
    slopes, offsets = np.zeros((len(features), measured.size)), np.zeros(len(features))
    for row, feature in enumerate(features):
        slopes[row, feature.column] = decoding.scale[feature.column] / feature.scale
        offsets[row] = (decoding.centre[feature.column] - feature.centre) / feature.scale
    return [rerouted(layer, source, ("layer", last), slopes, offsets) for layer in layers]


def _encoding(inputs: dict[int, Input]) -> tuple[Encoding, dict[int, int]]:
    """All the inputs side by side, and where the features of each begin."""
    given = [name for source in inputs.values() for name in source.names]
    count = sum(source.size for source in inputs.values())
    names = given if len(given) == count else _numbered("x", count)
    columns: list[Column] = []
    features: list[Feature] = []
    spans = {}
    for number, source in inputs.items():
        spans[number], own = len(features), processing.features(source, len(columns))
        features += own
        columns += _columns(source, names, len(columns), own)
    return Encoding(tuple(columns), tuple(features), named=len(given) == count), spans


def _columns(
    source: Input, names: Sequence[str], first: int, features: Iterable[Feature]
) -> list[Column]:
    kinds = defaultdict(set)
    for feature in features:
        kinds[feature.column].add(feature.kind)
    columns = []
    for place in range(first, first + source.size):
        note = "" if kinds[place] else "constant"
        column = Column(names[place], gaps=int("known" in kinds[place]), note=note)
        if source.ranges is not None and np.isfinite(source.ranges[place - first]).all():
            low, high = source.ranges[place - first].tolist()
            column = column._replace(low=low, high=high, typical=low / 2 + high / 2)
        columns.append(column)
    return columns


def _order(layers: Sequence[Layer], last: int) -> list[int]:
    """The layers that the output needs, each after those it reads without delay."""
    needs: dict[int, list[int]] = {}
    waiting = [last]
    while waiting:
        if (layer := waiting.pop()) not in needs:
            links = [link for link in layers[layer].links if link.source[0] == "layer"]
            needs[layer] = [link.source[1] for link in links if 0 in link.delays]
            waiting += [link.source[1] for link in links]
    if any(last in sources for sources in needs.values()):
        raise unsupported("a layer that follows its output")
    needs[last] = sorted(set(needs) - {last})
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        raise ValueError("the network is damaged: its layers form a loop with no delay") from None


def _members(
    layers: Sequence[Layer], order: list[int], starts: dict[tuple, int], width: int
) -> Members:
    """The layers as a committee of one."""
    places = {("layer", layer): place for place, layer in enumerate(order, start=1)}

    def taps(layer: Layer) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each block of weights, with the layer of ours that it reads and its first unit there."""
        for source, delays, weights in layer.links:
            for delay, block in zip(delays, np.split(weights, len(delays), axis=1), strict=True):
                if (source, delay) in starts:
                    yield 0, starts[source, delay], block
                else:
                    yield places[source], 0, block

    chosen = [layers[layer] for layer in order]
    skips = {(s, to) for to, layer in enumerate(chosen, 1) for s, *_ in taps(layer) if s < to - 1}
    sizes = [width, *(len(layer.bias) for layer in chosen)]
    net = network.Network(sizes, [layer.transfer for layer in chosen], skips)
    _within("weights", net.size, MAX_WEIGHTS)
    params = []
    for place, layer in enumerate(chosen, start=1):
        parts = {source: np.zeros((sizes[place], sizes[source])) for source in net.sources(place)}
        for source, start, block in taps(layer):
            parts[source][:, start : start + block.shape[1]] += block
        params.append(network.Layer(np.hstack(list(parts.values()))[None], layer.bias[None]))
    return Members(net, tuple(params), np.ones(1))
