"""The Gauss-Newton model of a loss, |e + Jδ|², and its damped minimum.

J is the Jacobian of the residuals e by the weights. With fewer errors than weights the model is
held as J itself and solved through the smaller matrix JJᵀ. The steps are the same either way.
A factorisation that fails gives NaN, which trainers treat as a rejected step.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.typing import ArrayLike

Solver = Callable[[Array], Array]

_SMALLEST_TO_HALVE = 200  # rows; halving a smaller matrix saves less than it takes to compile


class Primal(NamedTuple):
    """The model as its normal equations."""

    gram: Array  # JᵀJ
    gradient: Array  # Jᵀe: half the gradient of the summed loss

    def penalised(self, decay: ArrayLike, weights: Array) -> Self:
        """Add Σ decay·(weights + δ)² to the model."""
        return type(self)(_plus_diagonal(self.gram, decay), self.gradient + decay * weights)

    def restricted(self, mask: Array) -> Self:
        """Freeze the weights whose mask is 0."""
        return type(self)(self.gram * jnp.outer(mask, mask), self.gradient * mask)

    def step(self, damping: ArrayLike) -> Array:
        """The δ that minimises the model plus Σ damping·δ²."""
        return self.step_and_solver(damping)[0]

    def step_and_solver(self, damping: ArrayLike) -> tuple[Array, Solver]:
        """That step, and v ↦ (JᵀJ + damping)⁻¹v from the same factorisation."""
        solve = functools.partial(_solve, _cholesky(_plus_diagonal(self.gram, damping)))
        return -solve(self.gradient), solve

    def inverse_diagonal(self, damping: ArrayLike) -> Array:
        """The diagonal of (JᵀJ + damping)⁻¹."""
        return jnp.sum(_inverse(_cholesky(_plus_diagonal(self.gram, damping))) ** 2, axis=0)


class Dual(NamedTuple):
    """The model as J and e, with any penalty kept apart as Σ ridge·δ² + 2·pull·δ."""

    jacobian: Array  # (errors, weights)
    residuals: Array
    ridge: ArrayLike = 0.0
    pull: ArrayLike = 0.0

    @property
    def gradient(self) -> Array:
        return self.residuals @ self.jacobian + self.pull

    def penalised(self, decay: ArrayLike, weights: Array) -> Self:
        return self._replace(ridge=self.ridge + decay, pull=self.pull + decay * weights)

    def restricted(self, mask: Array) -> Self:
        return self._replace(jacobian=self.jacobian * mask[None], pull=self.pull * mask)

    def step(self, damping: ArrayLike) -> Array:
        return self.step_and_solver(damping)[0]

    def step_and_solver(self, damping: ArrayLike) -> tuple[Array, Solver]:
        diagonal, scaled, lower = self._system(damping)

        def solve(vector: ArrayLike, residuals: ArrayLike = 0.0) -> Array:
            # (JᵀJ + D)⁻¹Jᵀ = D⁻¹Jᵀ(JD⁻¹Jᵀ + I)⁻¹. Unlike Woodbury's form, it survives a tiny D.
            drift = vector / diagonal
            return _solve(lower, residuals - self.jacobian @ drift) @ scaled + drift

        return -solve(self.pull, self.residuals), solve

    def inverse_diagonal(self, damping: ArrayLike) -> Array:
        diagonal, scaled, lower = self._system(damping)
        return 1 / diagonal - jnp.sum(_whiten(lower, scaled) ** 2, axis=0)

    def _system(self, damping: ArrayLike) -> tuple[Array, Array, Array]:
        diagonal = jnp.zeros_like(self.jacobian[0]) + self.ridge + damping
        scaled = self.jacobian / diagonal[None]
        return diagonal, scaled, _cholesky(_plus_diagonal(scaled @ self.jacobian.T, 1.0))


Curvature = Primal | Dual


def prefers_dual(errors: int, weights: int) -> bool:
    """Whether JJᵀ is the cheaper system. It is formed anew for each damping, JᵀJ only once."""
    return 2 * errors <= weights or errors < weights > 2000


def _plus_diagonal(matrix: Array, diagonal: ArrayLike) -> Array:
    return matrix + jnp.diag(jnp.zeros_like(matrix[0]) + diagonal)


def _one_at_a_time_on_cpu(function: Callable[..., Array]) -> Callable[..., Array]:
    """Keep `vmap` from batching LAPACK calls: two such batches at once deadlock jaxlib 0.10."""
    sequential = jax.custom_batching.sequential_vmap(function)
    return lambda *args: (sequential if jax.default_backend() == "cpu" else function)(*args)


@_one_at_a_time_on_cpu
def _cholesky(matrix: Array) -> Array:
    # The matrix is symmetric, and its transpose is already laid out as LAPACK wants it.
    return jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)


@_one_at_a_time_on_cpu
def _solve(lower: Array, vector: Array) -> Array:
    return cho_solve((lower, True), vector)


@_one_at_a_time_on_cpu
def _whiten(lower: Array, columns: Array) -> Array:
    return solve_triangular(lower, columns, lower=True)


def _inverse(lower: Array) -> Array:
    """Of a triangular matrix. By halves, because products run much faster than substitution."""
    if len(lower) < _SMALLEST_TO_HALVE:
        return _whiten(lower, jnp.eye(len(lower), dtype=lower.dtype))
    half = len(lower) // 2
    first, last = _inverse(lower[:half, :half]), _inverse(lower[half:, half:])
    corner = -last @ (lower[half:, :half] @ first)
    return jnp.block([[first, jnp.zeros_like(corner.T)], [corner, last]])
