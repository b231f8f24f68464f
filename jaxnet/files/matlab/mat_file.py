"""`network` objects in .mat files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from jaxnet.files.matlab import mat_variables
from jaxnet.files.matlab.blueprint import (
    Blueprint,
    Input,
    Layer,
    Link,
    Output,
    Step,
    require,
    unsupported,
)

_NETWORK_FIELDS = {"IW", "LW", "b", "layers", "inputConnect"}
_WEIGHTS: dict[Literal["input", "layer"], str] = {"input": "IW", "layer": "LW"}


def read(path: Path, name: str | None) -> Blueprint:
    """The network of this name, such as "results.net" or "nets{2}", or else the only one."""
    variables, others = mat_variables.read(path)
    networks = dict(found for item in variables.items() for found in _networks(*item))
    name = name and name.replace("(", "{").replace(")", "}")  # runs(2).net, of a struct array
    if others and (not networks or (name and name not in networks)):
        raise ValueError(
            f"it holds a {others[0]}, which jaxnet does not read: it reads `network` objects, from "
            f"fitnet, patternnet, narxnet and the like; fit the data again with jaxnet"
            + (f", or choose among {', '.join(networks)}" if networks else "")
        )
    if not networks:
        raise ValueError("it holds no `network` object; in MATLAB, save('net.mat', 'net')")
    if name is None and len(networks) == 1:
        (name,) = networks
    if name not in networks:
        listed = ", ".join(list(networks)[:12]) + (", ..." if len(networks) > 12 else "")
        problem = f"it holds no network {name!r}" if name else "it holds several networks"
        raise ValueError(
            f"{problem}; choose among {listed}, as in {path.name}:{next(iter(networks))}"
        )
    try:
        return _blueprint(networks[name])
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"the network is damaged: a field is missing or odd ({error})") from None


def _networks(name: str, value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every network within a value, with its path: results.net, or nets{2} in any array."""
    if isinstance(value, dict) and value.keys() >= _NETWORK_FIELDS:
        yield name, value
    elif isinstance(value, dict):
        for field, content in value.items():
            yield from _networks(f"{name}.{field}", content)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        for number, content in enumerate(value.ravel(order="F"), start=1):
            yield from _networks(f"{name}{{{number}}}", content)


def _blueprint(net: dict[str, Any]) -> Blueprint:
    layers = tuple(_layer(net, number) for number in range(net["layers"].size))
    inputs = tuple(map(_input, net["inputs"].flat))
    require(net["inputConnect"].shape == (len(layers), len(inputs)), "inputConnect is misshapen")
    require(net["layerConnect"].shape == (len(layers),) * 2, "layerConnect is misshapen")
    require(net["outputConnect"].size == len(layers), "outputConnect is misshapen")
    ends = {int(n): net["outputs"].flat[n] for n in np.flatnonzero(net["outputConnect"])}
    outputs = tuple(Output(layer, _steps(end)) for layer, end in ends.items())

    open_loop = None
    for end in ends.values():
        # After `removedelay` the output is a later row's, so it cannot take the input's place.
        if str(end.get("feedbackMode")) == "open" and not np.any(end.get("feedbackDelay", 0)):
            open_loop = int(end["feedbackInput"].item()) - 1
            require(0 <= open_loop < len(inputs), "its feedback goes to no input")
    return Blueprint(inputs, layers, outputs, open_loop if len(outputs) == 1 else None)


def _input(source: dict[str, Any]) -> Input:
    size, ranges = int(source["size"].item()), source.get("range", ())
    return Input(size, _steps(source), ranges if np.shape(ranges) == (size, 2) else None)


def _layer(net: dict[str, Any], number: int) -> Layer:
    layer, links = net["layers"].flat[number], []
    for kind, matrices in _WEIGHTS.items():
        for source in np.flatnonzero(net[f"{kind}Connect"][number]).tolist():
            link = net[f"{kind}Weights"][number, source]
            if (function := str(link.get("weightFcn", "dotprod"))) != "dotprod":
                raise unsupported(function)
            weights = net[matrices][number, source].astype(float)
            if not weights.size:
                raise ValueError("the network has no weights yet; train it in MATLAB and save it")
            delays = tuple(map(int, link["delays"].flat))
            links.append(Link((kind, source), delays, weights))
    if (function := str(layer.get("netInputFcn", "netsum"))) != "netsum":
        raise unsupported(function)
    if net["biasConnect"].flat[number]:
        bias = net["b"].flat[number].astype(float).ravel()
    else:
        bias = np.zeros(len(links[0].weights))
    return Layer(str(layer["transferFcn"]), bias, tuple(links))


def _steps(end: dict[str, Any]) -> tuple[Step, ...]:
    """The processing of an input or output. The oldest files have none."""
    names, settings = (np.ravel(end.get(key, ())) for key in ("processFcns", "processSettings"))
    require(len(names) == len(settings), "a processing function has no settings")
    return tuple(
        Step(str(name), {key: value for key, value in given.items() if _is_numbers(value)})
        for name, given in zip(names, settings, strict=True)
        if not np.any(given.get("no_change", False))
    )


def _is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == float
