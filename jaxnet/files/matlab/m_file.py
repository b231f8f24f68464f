"""The .m files that genFunction writes. They are parsed, never run."""

import re
from pathlib import Path

import numpy as np

from jaxnet.files.matlab import m_syntax, processing
from jaxnet.files.matlab.blueprint import (
    Blueprint,
    Input,
    Layer,
    Link,
    Output,
    Source,
    Step,
    require,
)
from jaxnet.files.matlab.m_trace import Argument, Signal, Sum, Trace

MAX_BYTES = 50_000_000

_DECLARED = re.compile(r"= (?:Qx(\d{1,9})|(\d{1,9})x(?:Q|TS)) matrix, input #(\d{1,9})")
_EDITED = "so the file was edited beyond what jaxnet follows; load the network from a .mat file"


def read(path: Path, last_input: str | None) -> Blueprint:
    """The network in a file.

    A file does not say whether its last input is the measured output of an open loop.
    `last_input` can: "feedback" or "input". Otherwise the scalings decide.
    """
    if last_input not in (None, "feedback", "input"):
        raise ValueError(f"a .m file's name can end in :feedback or :input, not :{last_input}")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    text = path.read_text("utf-8-sig", errors="replace")  # only comments go beyond ASCII
    functions = m_syntax.parse(text)
    main = _main(functions)
    trace = Trace(main, {function.name: function for function in functions}, text.split("\n"))
    declared = {int(n): int(rows or columns) for rows, columns, n in _DECLARED.findall(text)}
    blueprint = _blueprint(trace, _results(trace, main), declared)

    last = len(blueprint.inputs) - 1
    if last_input == "feedback" or (last_input is None and _looks_like_feedback(blueprint)):
        note = "Its last input is read as the measured output; FILE.m:input keeps it an input."
        return blueprint._replace(open_loop=last, notes=() if last_input else (note,))
    return blueprint


def _main(functions: list[m_syntax.Function]) -> m_syntax.Function:
    script = functions[0]
    for function in functions[:2]:
        if any(re.match(r"[IL]W", statement.name) for statement in function.body):
            if function is script:  # the header was deleted, so the usual names are all there is
                script.arguments = ["X", "x1", "x2", "x3"]
                names = (statement.name for statement in script.body)
                script.results = sorted({name for name in names if re.fullmatch(r"Y|y\d+", name)})
            return function
    raise ValueError("it sets no weights such as IW1_1, so it is not a file from genFunction")


def _results(trace: Trace, main: m_syntax.Function) -> list[Signal]:
    """The network's outputs. A function's other results are its final delay states."""
    require(main.results, "its function returns nothing")
    results = []
    for name in [main.results[0], *(n for n in main.results[1:] if re.fullmatch(r"y\d+", n))]:
        cells = trace[name] if isinstance(trace[name], dict) else {1: trace[name]}
        for result in map(cells.get, range(1, len(cells) + 1)):
            signal = Signal(result) if isinstance(result, Sum) else result
            if not (isinstance(signal, Signal) and isinstance(signal.origin, Sum)):
                raise ValueError(f"{name} is not the output of a layer, {_EDITED}")
            results.append(signal)
    return results


def _blueprint(trace: Trace, results: list[Signal], declared: dict[int, int]) -> Blueprint:
    feeds: dict[Sum, list[tuple[Signal, np.ndarray]]] = {}
    waiting = [result.origin for result in results]
    while waiting:
        if isinstance(layer := waiting.pop(), Sum) and layer not in feeds:
            feeds[layer] = [(_resolved(trace, signal), weights) for weights, signal in layer.terms]
            waiting += [signal.origin for signal, _ in feeds[layer]]

    inputs: dict[Argument, tuple[tuple[Step, ...], int]] = {}
    for signal, weights in (feed for layer in feeds.values() for feed in layer):
        require(signal.delays and weights.size, "a list of weights or delays is empty")
        if isinstance(signal.origin, Argument):
            seen = signal.steps, weights.shape[1] // len(signal.delays)
            if inputs.setdefault(signal.origin, seen)[0] != signal.steps:
                raise ValueError(f"one input is processed in two ways, {_EDITED}")
        elif signal.steps:
            raise ValueError(f"an output is used further after its scaling is undone, {_EDITED}")

    sources: dict[Argument | Sum, Source] = {
        argument: ("input", number) for number, argument in enumerate(sorted(inputs))
    }
    numbers = {layer: number for number, layer in enumerate(reversed(feeds))}
    for layer, number in numbers.items():
        sources[layer] = "layer", number
    layers = (
        _layer(layer, [Link(sources[s.origin], s.delays, weights) for s, weights in feeds[layer]])
        for layer in numbers
    )
    return Blueprint(
        tuple(
            _input(argument, *inputs[argument], declared.get(number, 0))
            for number, argument in enumerate(sorted(inputs), start=1)
        ),
        tuple(layers),
        tuple(Output(numbers[result.origin], result.steps[::-1]) for result in results),
    )


def _resolved(trace: Trace, signal: Signal) -> Signal:
    """The signal, with a buffer replaced by what each step of the time loop puts into it."""
    if not isinstance(signal.origin, str):
        return signal
    match trace[signal.origin]:
        case Sum() as layer:
            return Signal(layer, (), signal.delays)
        case Signal(Argument() | Sum() as origin, steps):
            return Signal(origin, steps, signal.delays)
    raise ValueError(f"{signal.origin} holds neither an input nor a layer, {_EDITED}")


def _layer(layer: Sum, links: list[Link]) -> Layer:
    bias = np.zeros(len(links[0].weights))
    for part in layer.biases:
        require(part.shape == (len(bias), 1), f"a layer of {len(bias)} has {part.size} biases")
        bias = bias + part[:, 0]
    return Layer(layer.transfer, bias, tuple(links))


def _input(argument: Argument, steps: tuple[Step, ...], processed: int, declared: int) -> Input:
    size = processing.size_before(steps, processed)
    if steps and steps[0].name in ("removeconstantrows", "removerows"):
        # Only the header's comment counts unused columns that come after the last one kept.
        size = max(size, declared, len(argument.names))
    return Input(size, steps, None, argument.names)


def _looks_like_feedback(blueprint: Blueprint) -> bool:
    """Whether the last input is only ever delayed, and is scaled exactly as the output is."""
    source, output = ("input", len(blueprint.inputs) - 1), blueprint.outputs[0]
    links = [link for layer in blueprint.layers for link in layer.links]
    own = [link for link in links if link.source == source]
    recurrent = any(link.source[0] == "layer" and any(link.delays) for link in links)
    if len(blueprint.outputs) > 1 or not own or recurrent or any(0 in k.delays for k in own):
        return False
    measured = processing.without_pca(blueprint).inputs[-1]
    unit, centre, scale = processing.unscaling(
        output.steps, len(blueprint.layers[output.layer].bias)
    )
    if measured.size != len(unit):
        return False
    scalings = [(feature.centre, feature.scale) for feature in processing.features(measured)]
    expected = np.column_stack([centre, scale])[unit >= 0]
    if np.shape(scalings) != expected.shape or not np.allclose(scalings, expected, 1e-12, 0):
        return False
    # Data that was scaled beforehand, to [−1, 1] or [0, 1], would give any input that scaling.
    return len(blueprint.inputs) > 1 or not set(scalings) <= {(0.0, 1.0), (0.5, 0.5)}
