"""The network: its structure, its parameters and its forward pass."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.transfers import TRANSFERS, lookup

TransferSpec = str | Callable[[Any], Any]


class Layer(NamedTuple):
    """One layer's parameters. The columns of `weights` follow its sources, earliest first."""

    weights: Any  # (units, fan-in)
    bias: Any  # (units,)


Params = tuple[Layer, ...]


@dataclasses.dataclass(frozen=True, init=False)
class Network:
    """The structure of a feed-forward network; static and hashable.

    Layer 0 is the inputs. Each later layer is an affine map of the layer before it, and of any
    others that skip to it, followed by a transfer function.

    Args:
        sizes: Units in each layer, inputs first: (8, 12, 1), or (8, 1) with none hidden.
        transfers: One for each layer after the inputs: "tansig", "logsig", "purelin", "poslin",
            "softmax", or a JAX function. By default tansig, with a purelin output.
        skips: Further connections, as (from, to) layers. [(0, 2)] gives an 8-12-1 network a
            linear path from its inputs to its output.
    """

    sizes: tuple[int, ...]
    transfers: tuple[TransferSpec, ...]
    skips: tuple[tuple[int, int], ...]

    def __init__(
        self,
        sizes: Iterable[int],
        transfers: Sequence[TransferSpec] | None = None,
        skips: Iterable[tuple[int, int]] = (),
    ) -> None:
        sizes = tuple(checks.whole_number("a layer's size", size, least=1) for size in sizes)
        depth = len(sizes) - 1
        if depth < 1:
            raise ValueError(f"sizes must hold the inputs and outputs, as in (8, 12, 1): {sizes}")
        if transfers is None:
            transfers = ["tansig"] * (depth - 1) + ["purelin"]
        if isinstance(transfers, str) or callable(transfers) or len(transfers) != depth:
            raise ValueError(
                f"transfers must list {depth} functions, one for each layer after the inputs, "
                f"not {transfers!r}"
            )
        for transfer in transfers:
            if not callable(transfer):
                checks.one_of("transfer function", transfer, TRANSFERS)
        skips = sorted({(int(source), int(layer)) for source, layer in skips})
        for source, layer in skips:
            if not 0 <= source < layer - 1 < depth:
                raise ValueError(
                    f"skip {(source, layer)} must jump forward over a layer, within 0 to {depth}"
                )
        object.__setattr__(self, "sizes", sizes)
        object.__setattr__(self, "transfers", tuple(transfers))
        object.__setattr__(self, "skips", tuple(skips))

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes))

    @property
    def layers(self) -> range:
        """The numbers of the layers that have weights."""
        return range(1, len(self.sizes))

    @property
    def all_named(self) -> bool:
        """Whether every transfer function is one of the library's."""
        return all(isinstance(transfer, str) for transfer in self.transfers)

    def sources(self, layer: int) -> tuple[int, ...]:
        """The layers that feed `layer`, earliest first."""
        return (*(source for source, to in self.skips if to == layer), layer - 1)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """(units, fan-in) of each layer's weights."""
        return [
            (self.sizes[layer], sum(self.sizes[source] for source in self.sources(layer)))
            for layer in self.layers
        ]

    @property
    def size(self) -> int:
        """The number of weights, biases included."""
        return sum(units * (fan_in + 1) for units, fan_in in self.shapes)


class Signals(NamedTuple):
    """What one layer saw and did, with rows last."""

    inputs: Any  # (fan-in, rows)
    net_input: Any  # (units, rows)
    output: Any  # (units, rows)


def propagate(net: Network, params: Params, columns: Any) -> list[Signals]:
    """Run (inputs, rows) through every layer, in NumPy or JAX, whichever `columns` is.

    With named transfer functions, `columns` and `params` may share a leading axis of members.
    """
    xp = columns.__array_namespace__()
    outputs, signals = [columns], []
    for layer, (weights, bias), transfer in zip(net.layers, params, net.transfers, strict=True):
        sources = [outputs[source] for source in net.sources(layer)]
        inputs = sources[0] if len(sources) == 1 else xp.concatenate(sources, axis=-2)
        net_input = weights @ inputs + bias[..., None]
        outputs.append(lookup(transfer).apply(net_input.mT).mT)
        signals.append(Signals(inputs, net_input, outputs[-1]))
    return signals


def forward(net: Network, params: Params, x: ArrayLike) -> jax.Array:
    """Return the outputs: (rows, outputs) for a table, (outputs,) for a single row."""
    x = jnp.asarray(x)
    if x.ndim not in (1, 2) or x.shape[-1] != net.sizes[0]:
        transposed = x.ndim == 2 and len(x) == net.sizes[0]
        hint = "; it looks transposed: rows are samples" if transposed else ""
        raise ValueError(f"x must have shape (rows, {net.sizes[0]}), not {x.shape}{hint}")
    outputs = propagate(net, jax.tree.map(jnp.asarray, params), jnp.atleast_2d(x).T)[-1].output.T
    return outputs if x.ndim == 2 else outputs[0]


def sse(net: Network, params: Params, x: ArrayLike, y: ArrayLike) -> jax.Array:
    """Return the sum of squared errors. With one output, `y` may be a vector."""
    outputs, y = forward(net, params, x), jnp.asarray(y)
    if y.shape != outputs.shape and (*y.shape, 1) != outputs.shape:
        raise ValueError(f"y must have the outputs' shape, {outputs.shape}, not {y.shape}")
    return jnp.sum((outputs - y.reshape(outputs.shape)) ** 2)


def flatten(params: Params) -> Any:
    """Lay parameters out as one vector: unit by unit, each unit's weights and then its bias.

    Leading axes, such as seeds, are kept. In this order a layer's Jacobian is a Kronecker product.
    """
    xp = params[0][0].__array_namespace__()
    blocks = [xp.concatenate([weights, bias[..., None]], axis=-1) for weights, bias in params]
    return xp.concatenate([block.reshape(*block.shape[:-2], -1) for block in blocks], axis=-1)


def unflatten(net: Network, vector: Any) -> Params:
    """The inverse of `flatten`."""
    layers, start = [], 0
    for units, fan_in in net.shapes:
        stop = start + units * (fan_in + 1)
        block = vector[..., start:stop].reshape(*vector.shape[:-1], units, fan_in + 1)
        layers.append(Layer(block[..., :-1], block[..., -1]))
        start = stop
    return tuple(layers)


def as_params(net: Network, layers: Iterable[tuple[Any, Any]]) -> Params:
    """Check (weights, bias) pairs against the network. All may share a leading seed axis."""
    params = tuple(
        Layer(checks.as_floats("weights", weights), checks.as_floats("bias", bias))
        for weights, bias in layers
    )
    if len(params) != len(net.layers):
        raise ValueError(f"a {net} network has {len(net.layers)} layers, not {len(params)}")
    lead = np.shape(params[0].weights)[:-2][:1]
    for layer, (weights, bias), shape in zip(net.layers, params, net.shapes, strict=True):
        if weights.shape != (*lead, *shape) or bias.shape != (*lead, shape[0]):
            raise ValueError(
                f"layer {layer} of a {net} network needs weights of shape {shape} and a bias of "
                f"shape {shape[:1]}, not {weights.shape} and {bias.shape}"
            )
    return params
