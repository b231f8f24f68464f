"""The sum of squares of any residual function, over any pytree of parameters."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core.curvature import Curvature, Dual, Primal, prefers_dual
from jaxnet.core.objective import ChunkedLoss, sum_over_chunks
from jaxnet.core.pytrees import pytree, static


class Arrangement(Protocol):
    """How one vector holds a model's parameters. It is hashable."""

    @property
    def groups(self) -> np.ndarray:
        """A label for each weight, as an objective's."""

    def unflatten(self, vector: Any) -> Any:
        """The parameters' pytree."""


@pytree
class ResidualObjective(ChunkedLoss):
    """Σ residual_fn(params, *chunk)², over chunks of data that are independent of each other.

    The curvature comes from `jacfwd` over the weights, one chunk at a time.
    """

    chunks: tuple[Any, ...]  # arrays of shape (chunks, rows a chunk, ...)
    count: ArrayLike
    residual_fn: Callable[..., Array] = static()
    layout: Arrangement = static()
    share: ArrayLike | None = None  # in a batch: 1 for each real row, 0 for each that pads it

    @property
    def rows(self) -> int:
        return math.prod(self.chunks[0].shape[:2])

    @property
    def groups(self) -> np.ndarray:
        return self.layout.groups

    @property
    def is_likelihood(self) -> bool:
        return False

    def params(self, weights: Array) -> Any:
        return self.layout.unflatten(weights)

    def judge(self, answers: Array, chunk: tuple[Any, ...]) -> Array:
        return jnp.sum(answers**2)

    def on_rows(self, rows: Array) -> Self:
        chosen = tuple(
            field.reshape(self.rows, *field.shape[2:])[jnp.minimum(rows, self.rows - 1)][None]
            for field in self.chunks
        )
        share = (rows < self.rows).astype(jnp.result_type(self.count))
        return replace(self, chunks=chosen, count=self.count * share.sum() / self.rows, share=share)

    def curvature(self, weights: Array) -> Curvature:
        def linearise(chunk: tuple[Any, ...]) -> tuple[Array, Array]:
            twice = jax.jacfwd(lambda w: (self.answers(w, chunk),) * 2, has_aux=True)
            jacobian, residuals = twice(weights)
            return jacobian.T, residuals

        def normal_equations(chunk: tuple[Any, ...]) -> Primal:
            transposed, residuals = linearise(chunk)
            return Primal(transposed @ transposed.T, transposed @ residuals)

        errors = jax.eval_shape(jax.vmap(self.answers, (None, 0)), weights, self.chunks).size
        if prefers_dual(errors, weights.size):
            transposed, residuals = jax.lax.map(linearise, self.chunks)
            return Dual(jnp.hstack(transposed).T, residuals.ravel())
        return sum_over_chunks(normal_equations, self.chunks)

    def answers(self, weights: Array, chunk: tuple[Any, ...]) -> Array:
        residuals = jnp.asarray(self.residual_fn(self.params(weights), *chunk), weights.dtype)
        if self.share is None:
            return residuals.ravel()
        if residuals.shape[:1] != jnp.shape(self.share):
            raise ValueError("training in batches needs residuals of shape (rows, ...)")
        return jax.vmap(jnp.multiply)(residuals, self.share).ravel()
