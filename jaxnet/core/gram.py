"""JᵀJ of a layered network, without forming J.

On each row, a layer's part of the Jacobian is a Kronecker product d ⊗ x: the derivative d of the
residuals by the layer's net inputs, times the layer's inputs x. So the block of JᵀJ that joins
two layers has the entries

    G[(a, j), (b, k)] = Σ_rows (Σ_outputs d_a·d'_b) · (x_j·x'_k),

which is one matrix product of a table of pairs of units and a table of pairs of inputs. That
sums over the outputs before the product, not in it. And within one layer both tables are
symmetric, so half of each, a quarter of the block, is enough.

Rows come last throughout: XLA's product is fastest so, and tables are built from whole rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

_TABLE_COST = 8  # writing a table entry takes about as long as this many operations in a product
_LARGEST_TABLE = 2**15  # pairs; bounds the memory that a chunk of rows needs


class Factors(NamedTuple):
    """One layer's part of the Jacobian, on a chunk of rows."""

    deltas: Array  # (outputs, units, rows)
    inputs: Array  # (fan-in + 1, rows); the last row is ones, for the bias

    def expanded(self) -> Array:
        """This layer's part of Jᵀ: (weights, outputs × rows)."""
        outputs, _, rows = self.deltas.shape
        product = self.deltas.swapaxes(0, 1)[:, None] * self.inputs[None, :, None]
        return product.reshape(-1, outputs * rows)


class Block(NamedTuple):
    """How to compute the block of JᵀJ that joins a layer to itself or to a later one."""

    first: int
    second: int
    units: tuple[int, int]
    inputs: tuple[int, int]
    outputs: int

    @property
    def paired(self) -> bool:
        """Whether pair tables beat the plain product. For a lone output unit they do not."""
        cheaper = _cost(*self._tables) < self.outputs * _cost(*self._weights)
        return cheaper and max(self._tables) <= _LARGEST_TABLE

    @property
    def operations(self) -> int:
        """Multiplications and additions in the block's product, for each row."""
        return 2 * math.prod(self._tables if self.paired else (self.outputs, *self._weights))

    @property
    def _tables(self) -> list[int]:
        same = self.first == self.second
        return [m * (m + 1) // 2 if same else m * n for m, n in (self.units, self.inputs)]

    @property
    def _weights(self) -> list[int]:
        return [units * inputs for units, inputs in zip(self.units, self.inputs, strict=True)]

    def product(self, factors: Sequence[Factors]) -> Array:
        """The block's distinct entries on one chunk of rows; they add up over chunks."""
        one, other = factors[self.first], factors[self.second]
        if not self.paired:
            return _tall_product(one.expanded(), other.expanded())
        return _tall_product(
            sum(map(self._table, one.deltas, other.deltas), start=jnp.zeros((), one.deltas.dtype)),
            self._table(one.inputs, other.inputs),
        )

    def unfold(self, product: Array) -> Array:
        """The whole block, from the sum of its products."""
        if not self.paired:
            return product
        entries = product[self._places(*self.units)][:, :, self._places(*self.inputs)]
        return entries.swapaxes(1, 2).reshape(self.units[0] * self.inputs[0], -1)

    def _pairs(self, left: int, right: int) -> tuple[np.ndarray, ...]:
        every = np.ones((left, right), bool)
        return np.nonzero(np.triu(every) if self.first == self.second else every)

    def _table(self, left: Array, right: Array) -> Array:
        i, j = self._pairs(len(left), len(right))
        return left[i] * right[j]

    def _places(self, left: int, right: int) -> np.ndarray:
        """Where in its table each pair (i, j) stands."""
        i, j = self._pairs(left, right)
        places = np.zeros((left, right), np.int32)
        places[i, j] = np.arange(len(i))
        return np.maximum(places, places.T) if self.first == self.second else places


def plan(shapes: Sequence[tuple[int, int]]) -> list[Block]:
    """The blocks on and above the diagonal, for layers of these (units, fan-in)."""
    return [
        Block(first, second, (one[0], other[0]), (one[1] + 1, other[1] + 1), shapes[-1][0])
        for first, one in enumerate(shapes)
        for second, other in enumerate(shapes)
        if first <= second
    ]


def assemble(blocks: Sequence[Block], products: Sequence[Array]) -> Array:
    """JᵀJ, from each block's products summed over all rows."""
    parts = {}
    for block, product in zip(blocks, products, strict=True):
        parts[block.first, block.second] = block.unfold(product)
        parts.setdefault((block.second, block.first), parts[block.first, block.second].T)
    layers = range(blocks[-1].second + 1)
    return jnp.block([[parts[first, second] for second in layers] for first in layers])


def _cost(left: int, right: int) -> int:
    return 2 * left * right + _TABLE_COST * (left + right)


def _tall_product(left: Array, right: Array) -> Array:
    """left·rightᵀ, with the taller table first, which XLA runs a third faster."""
    return left @ right.T if len(left) >= len(right) else (right @ left.T).T
