"""What a trainer sees of a problem, and the ways to modify any such problem."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core.curvature import Curvature
from jaxnet.core.pytrees import pytree

T = TypeVar("T")


class Objective(Protocol):
    """A loss over one vector of weights. An objective is a pytree that holds its own data."""

    @property
    def count(self) -> ArrayLike:
        """N: the number of errors, each counted by its weight."""

    @property
    def rows(self) -> int:
        """How many rows `on_rows` can choose from."""

    @property
    def groups(self) -> np.ndarray:
        """A label from 0 up for each weight; weights with one label play the same part."""

    @property
    def is_likelihood(self) -> bool:
        """Whether the summed loss is a negative log-likelihood, with no noise level to estimate."""

    def loss(self, weights: Array) -> Array:
        """The mean loss: the sum over all errors, divided by N. `jax.grad` works on it."""

    def loss_and_gradient(self, weights: Array) -> tuple[Array, Array]:
        """The mean loss and its gradient, in memory that does not grow with the rows."""

    def curvature(self, weights: Array) -> Curvature:
        """The Gauss-Newton model of the summed loss."""

    def gradient_across(self, weights: Array, trial: Array) -> Array:
        """Jᵀe, with the Jacobian J at `weights` and the errors e at `trial`."""

    def on_rows(self, rows: Array) -> Self:
        """The objective on some of its rows. An index from `self.rows` up counts for nothing."""

    def params(self, weights: Array) -> Any:
        """The weights as the model's own pytree."""


def sum_over_chunks(function: Callable[[Any], T], chunks: Any) -> T:
    """Add up `function` over the leading axis of a pytree, one chunk in memory at a time."""
    first = jax.tree.map(lambda leaf: leaf[0], chunks)
    if len(jax.tree.leaves(chunks)[0]) == 1:
        return function(first)
    function = jax.jit(function)  # so that it is traced once, for its shapes and its body
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, first))
    return jax.lax.scan(
        lambda total, chunk: (jax.tree.map(jnp.add, total, function(chunk)), None), zeros, chunks
    )[0]


class ChunkedLoss:
    """The mean loss and its gradients, for an objective that can judge one chunk of its data."""

    chunks: Any
    count: ArrayLike

    def answers(self, weights: Array, chunk: Any) -> Array:
        """What the loss is a function of, on one chunk."""
        raise NotImplementedError

    def judge(self, answers: Array, chunk: Any) -> Array:
        """The summed loss of those answers."""
        raise NotImplementedError

    def total(self, weights: Array, chunk: Any) -> Array:
        return self.judge(self.answers(weights, chunk), chunk)

    def loss(self, weights: Array) -> Array:
        return sum_over_chunks(lambda chunk: self.total(weights, chunk), self.chunks) / self.count

    def loss_and_gradient(self, weights: Array) -> tuple[Array, Array]:
        total, gradient = sum_over_chunks(
            lambda chunk: jax.value_and_grad(self.total)(weights, chunk), self.chunks
        )
        return total / self.count, gradient / self.count

    def gradient_across(self, weights: Array, trial: Array) -> Array:
        def on_chunk(chunk: Any) -> Array:
            _, pull_back = jax.vjp(lambda weights: self.answers(weights, chunk), weights)
            return pull_back(jax.grad(self.judge)(self.answers(trial, chunk), chunk))[0]

        return sum_over_chunks(on_chunk, self.chunks) / 2


@pytree
class _Modified:
    """An objective that differs from another only in its loss."""

    inner: Objective

    @property
    def count(self) -> ArrayLike:
        return self.inner.count

    @property
    def rows(self) -> int:
        return self.inner.rows

    @property
    def groups(self) -> np.ndarray:
        return self.inner.groups

    @property
    def is_likelihood(self) -> bool:
        return self.inner.is_likelihood

    def params(self, weights: Array) -> Any:
        return self.inner.params(weights)


@pytree
class Penalised(_Modified):
    """An objective with Σ decay·w² added to its summed loss."""

    decay: ArrayLike  # one number, or one a weight

    def loss(self, weights: Array) -> Array:
        return self.inner.loss(weights) + self.penalty(weights)

    def loss_and_gradient(self, weights: Array) -> tuple[Array, Array]:
        penalty = jax.value_and_grad(self.penalty)(weights)
        return jax.tree.map(jnp.add, self.inner.loss_and_gradient(weights), penalty)

    def curvature(self, weights: Array) -> Curvature:
        return self.inner.curvature(weights).penalised(self.decay, weights)

    def gradient_across(self, weights: Array, trial: Array) -> Array:
        return self.inner.gradient_across(weights, trial) + self.decay * trial

    def on_rows(self, rows: Array) -> Self:
        inner = self.inner.on_rows(rows)
        return replace(self, inner=inner, decay=self.decay * inner.count / self.count)

    def penalty(self, weights: Array) -> Array:
        """What the decay adds to the mean loss."""
        return jnp.sum(self.decay * weights**2) / self.count
