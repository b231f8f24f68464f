"""Which parts of a network matter. A weight of exactly 0 is a connection that is not there."""

from typing import Any

import numpy as np

from jaxnet.core.network import Layer, Network, Params
from jaxnet.core.transfers import lookup


def live_units(net: Network, params: Params) -> list[np.ndarray]:
    """For each layer, inputs first, whether each unit has a path to an output: (..., units)."""
    lead = params[0].bias.shape[:-1]
    live = [np.zeros((*lead, size), bool) for size in net.sizes]
    live[-1][...] = True
    for layer in reversed(net.layers):
        if not lookup(net.transfers[layer - 1]).elementwise:  # its units stand or fall together
            live[layer] |= live[layer].any(axis=-1, keepdims=True)
        used = np.any((params[layer - 1].weights != 0) & live[layer][..., None], axis=-2)
        for source, part in by_source(net, layer, used).items():
            live[source] |= part
    return live


def without_dead_ends(net: Network, params: Params) -> Params:
    """The same function, with 0 for each weight into a unit that no output depends on."""
    return tuple(
        Layer(np.where(live[..., None], weights, 0.0), np.where(live, bias, 0.0))
        for (weights, bias), live in zip(params, live_units(net, params)[1:], strict=True)
    )


def count_weights(net: Network, params: Params) -> np.ndarray:
    """How many weights and biases affect an output."""
    layers = without_dead_ends(net, params)
    return np.sum([(w != 0).sum(axis=(-2, -1)) + (b != 0).sum(axis=-1) for w, b in layers], axis=0)


def compact(net: Network, params: Params) -> tuple[Network, Params]:
    """The same members in the smallest network that holds them all. The inputs all stay."""
    params = _live_first(net, params)
    live = [np.asarray(units.any(axis=0)) for units in live_units(net, params)]
    live[0][:] = True
    kept = [layer for layer, units in enumerate(live) if units.any()]
    layers, skips = [], []
    for place, layer in enumerate(kept[1:], start=1):
        weights, bias = (part[:, live[layer]] for part in params[layer - 1])
        parts = {
            kept.index(source): part[..., live[source]]
            for source, part in by_source(net, layer, weights).items()
            if source in kept
        }
        parts.setdefault(place - 1, np.zeros((*bias.shape, live[kept[place - 1]].sum())))
        layers.append(Layer(np.concatenate(list(parts.values()), axis=-1), bias))
        skips += [(source, place) for source in parts if source < place - 1]
    transfers = [net.transfers[layer - 1] for layer in kept[1:]]
    return Network([live[layer].sum() for layer in kept], transfers, skips), tuple(layers)


def _live_first(net: Network, params: Params) -> Params:
    """Each member with its hidden units reordered, so that all leave the same places empty."""
    orders = [np.argsort(~live, axis=-1, stable=True) for live in live_units(net, params)]
    orders[0] = np.sort(orders[0], axis=-1)
    layers = []
    for layer, (weights, bias) in zip(net.layers, params, strict=True):
        parts = by_source(net, layer, np.take_along_axis(weights, orders[layer][..., None], -2))
        columns = [np.take_along_axis(part, orders[s][:, None], -1) for s, part in parts.items()]
        layers.append(
            Layer(np.concatenate(columns, -1), np.take_along_axis(bias, orders[layer], -1))
        )
    return tuple(layers)


def by_source(net: Network, layer: int, columns: Any) -> dict[int, Any]:
    """Split an array whose last axis is a layer's fan-in, by the layer each part comes from."""
    sources = net.sources(layer)
    ends = np.cumsum([net.sizes[source] for source in sources])
    parts = columns.__array_namespace__().split(columns, ends[:-1], axis=-1)
    return dict(zip(sources, parts, strict=True))
