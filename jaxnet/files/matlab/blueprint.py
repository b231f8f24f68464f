"""A network in MATLAB's own terms, whichever kind of file it came from."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np

Source = tuple[Literal["input", "layer"], int]  # numbered from 0

_KINDS = {
    "negdist": "a self-organising map or competitive network",
    "compet": "a competitive network",
    "dist": "a radial basis network",
    "netprod": "a radial basis network",
    "normprod": "a radial basis network",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """A processing function, such as mapminmax, with its settings."""

    name: str
    settings: dict[str, np.ndarray]


class Link(NamedTuple):
    """Weights into a layer. Their columns hold the whole source for each delay in turn."""

    source: Source
    delays: tuple[int, ...]
    weights: np.ndarray


class Layer(NamedTuple):
    transfer: str
    bias: np.ndarray  # zeros if it has none
    links: tuple[Link, ...]


class Input(NamedTuple):
    size: int
    steps: tuple[Step, ...]
    ranges: np.ndarray | None = None  # (size, 2), of the training rows
    names: tuple[str, ...] = ()


class Output(NamedTuple):
    layer: int
    steps: tuple[Step, ...]  # as they were applied to the targets, so they are undone last first


class Blueprint(NamedTuple):
    inputs: tuple[Input, ...]
    layers: tuple[Layer, ...]
    outputs: tuple[Output, ...]
    open_loop: int | None = None  # the input that takes the measured output
    notes: tuple[str, ...] = ()


def through(link: Link, source: Source, matrix: np.ndarray) -> Link:
    """The link from another source, of which its own source is `matrix` times."""
    fits = link.delays and link.weights.shape[1:] == (len(link.delays) * len(matrix),)
    require(fits, f"the weights from {link.source[0]} {link.source[1] + 1} do not fit it")
    taps = np.split(link.weights, len(link.delays), axis=1)
    return Link(source, link.delays, np.hstack([tap @ matrix for tap in taps]))


def rerouted(
    layer: Layer, old: Source, new: Source, slopes: np.ndarray, offsets: np.ndarray
) -> Layer:
    """The layer reading `new` in place of `old`, which is slopes × new + offsets."""
    links = tuple(through(k, new, slopes) if k.source == old else k for k in layer.links)
    own = (link for link in layer.links if link.source == old)
    shift = sum(link.weights @ np.tile(offsets, len(link.delays)) for link in own)
    return Layer(layer.transfer, layer.bias + shift, links)


def unsupported(function: str) -> ValueError:
    """The refusal of a network that needs this function of MATLAB's."""
    what = f"is {_KINDS[function]} ({function})" if function in _KINDS else f"uses {function[:40]}"
    return ValueError(
        f"the network {what}, which jaxnet does not support; keep running it in MATLAB, "
        f"or fit its data again with jaxnet"
    )


def require(condition: object, damage: str) -> None:
    """Refuse a network whose parts do not fit together."""
    if not condition:
        raise ValueError(f"the network is damaged: {damage}")
