"""A network's loss on a table: the one fast path to the curvature."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core import gram
from jaxnet.core.connections import by_source
from jaxnet.core.curvature import Curvature, Dual, Primal, prefers_dual
from jaxnet.core.losses import Loss, SquaredError
from jaxnet.core.network import Layer, Network, Params, Signals, flatten, propagate, unflatten
from jaxnet.core.objective import ChunkedLoss, sum_over_chunks
from jaxnet.core.pytrees import pytree, static
from jaxnet.core.transfers import Transfer, lookup

# Rows a chunk. A CPU wants the pair tables in its cache; an accelerator wants few, large products.
_CPU_CHUNK, _ACCELERATOR_CHUNK = 384, 16384


class Chunk(NamedTuple):
    """Some rows of the table, rows last. Padding and missing targets have an emphasis of 0."""

    x: Any  # (inputs, rows)
    y: Any  # (outputs, rows)
    emphasis: Any  # (outputs, rows): the weight of each error


@pytree
class NetworkObjective(ChunkedLoss):
    """The weighted loss of a network on a table. Build it with `on_table`."""

    chunks: Chunk  # each field has a leading axis of chunks
    count: ArrayLike
    net: Network = static()
    error: Loss = static()
    rows: int = static()

    @classmethod
    def on_table(
        cls,
        net: Network,
        x: np.ndarray,
        y: np.ndarray,
        emphasis: np.ndarray | float = 1.0,
        error: Loss | None = None,
        rows: int | None = None,
    ) -> Self:
        """Hold x (rows, inputs) and y (rows, outputs), skipping NaN targets.

        Tables padded to the same number of `rows` share their compiled code.
        """
        rows = rows or len(x)
        most = _CPU_CHUNK if jax.default_backend() == "cpu" else _ACCELERATOR_CHUNK
        chunks = math.ceil(rows / most)
        length = rows if chunks == 1 else 4 * math.ceil(rows / chunks / 4)  # whole SIMD vectors

        def cut(table: np.ndarray) -> np.ndarray:
            padded = table.take(np.arange(chunks * length), axis=0, mode="clip")
            return np.ascontiguousarray(padded.reshape(chunks, length, -1).swapaxes(1, 2))

        # Padding and gaps hold real values, because 0 × NaN would spoil the sums.
        missing = np.isnan(y)
        emphasis = np.where(missing, 0.0, emphasis)
        padding = np.zeros((chunks * length - len(y), y.shape[1]))
        table = Chunk(x, np.where(missing, np.nanmax(y), y), np.vstack([emphasis, padding]))
        return cls(Chunk(*map(cut, table)), emphasis.sum(), net, error or SquaredError(), rows)

    @property
    def groups(self) -> np.ndarray:
        return weight_groups(self.net)

    @property
    def is_likelihood(self) -> bool:
        return self.error.on_logits

    def params(self, weights: Array) -> Params:
        return unflatten(self.net, weights)

    def answers(self, weights: Array, chunk: Chunk) -> Array:
        return _outputs(self.error, propagate(self.net, self.params(weights), chunk.x))

    def judge(self, answers: Array, chunk: Chunk) -> Array:
        return jnp.sum(chunk.emphasis * self.error(answers, chunk.y))

    def on_rows(self, rows: Array) -> Self:
        chunk, place = jnp.divmod(jnp.minimum(rows, self.rows - 1), self.chunks.x.shape[-1])
        x, y, emphasis = (field[chunk, :, place].T[None] for field in self.chunks)
        chosen = Chunk(x, y, emphasis * (rows < self.rows)[None, None])
        # The count is the rows' fair share, so that a batch keeps its rows' relative weights.
        count = self.count * jnp.sum(rows < self.rows).astype(x.dtype) / self.rows
        return replace(self, chunks=chosen, count=count, rows=len(rows))

    def curvature(self, weights: Array) -> Curvature:
        params = self.params(weights)
        if prefers_dual(self.rows * self.net.sizes[-1], self.net.size):
            whole = Chunk(*(jnp.hstack(field)[:, : self.rows] for field in self.chunks))
            residuals, factors = factorise(self.net, self.error, params, whole)
            return Dual(jnp.vstack([layer.expanded() for layer in factors]).T, residuals.ravel())

        blocks = gram.plan(self.net.shapes)

        def sums(chunk: Chunk) -> tuple[list[Array], list[Array]]:
            residuals, factors = factorise(self.net, self.error, params, chunk)
            gradients = [jnp.sum(d * residuals[:, None], axis=0) @ x.T for d, x in factors]
            return [block.product(factors) for block in blocks], gradients

        products, gradients = sum_over_chunks(sums, self.chunks)
        gradient = jnp.concatenate([layer.ravel() for layer in gradients])
        return Primal(gram.assemble(blocks, products), gradient)


def weight_groups(net: Network) -> np.ndarray:
    """A group for each input's weights into the first layer, then one a connection or bias."""
    inputs = net.sizes[0]
    layers, label = [], 0
    for layer in net.layers:
        spans = [1] * inputs if layer == 1 else [net.sizes[s] for s in net.sources(layer)]
        columns = label + np.repeat(np.arange(len(spans)), spans)
        units = net.sizes[layer]
        layers.append(Layer(np.tile(columns, (units, 1)), np.full(units, label + len(spans))))
        label += len(spans) + 1
    return flatten(tuple(layers))


def factorise(
    net: Network, error: Loss, params: Params, chunk: Chunk
) -> tuple[Array, list[gram.Factors]]:
    """The residuals on a chunk, (outputs, rows), and their Jacobian in each layer's factors.

    `jacfwd` differentiates each layer by its own net inputs, and the weights chain those
    derivatives from the output back. Pushing tangents through the whole network instead
    costs a third more an epoch, and one tangent a weight several times more.
    """
    signals = propagate(net, params, chunk.x)
    residuals, stretch = error.linearise(_outputs(error, signals), chunk.y)
    root = jnp.sqrt(chunk.emphasis)
    transfers = [*net.transfers[:-1], "purelin" if error.on_logits else net.transfers[-1]]

    # For each layer, the derivative of the residuals by its output: (outputs, units, rows).
    by_output = jax.jacfwd(lambda nudge: root * stretch(jnp.zeros_like(root) + nudge[:, None]))
    blame = {net.layers[-1]: by_output(jnp.zeros_like(root[:, 0])).swapaxes(1, 2)}
    factors = []
    for layer in reversed(net.layers):
        inputs, net_input, _ = signals[layer - 1]
        deltas = _through(lookup(transfers[layer - 1]), net_input, blame[layer])
        factors.append(gram.Factors(deltas, jnp.vstack([inputs, jnp.ones_like(inputs[:1])])))
        for source, weights in by_source(net, layer, params[layer - 1].weights).items():
            blame[source] = blame.get(source, 0) + jax.vmap(jnp.matmul, (None, 0))(
                weights.T, deltas
            )
    return root * residuals, factors[::-1]


def _outputs(error: Loss, signals: list[Signals]) -> Array:
    return signals[-1].net_input if error.on_logits else signals[-1].output


def _through(transfer: Transfer, net_input: Array, blame: Array) -> Array:
    """Carry derivatives by a layer's output, (outputs, units, rows), to its net input."""

    def weighted(nudge: Array) -> Array:
        return blame * transfer.apply((net_input + nudge).T).T[None]

    if transfer.elementwise:  # no unit affects another, so one tangent serves them all
        return jax.jacfwd(weighted)(jnp.zeros((), net_input.dtype))
    by_unit = jax.jacfwd(lambda nudge: weighted(nudge[:, None]).sum(axis=1))
    return by_unit(jnp.zeros_like(net_input[:, 0])).swapaxes(1, 2)
