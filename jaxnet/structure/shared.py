"""What the classical methods have in common."""

import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.network_objective import NetworkObjective
from jaxnet.core.objective import Objective
from jaxnet.trainers.base import State, Stop
from jaxnet.trainers.lm import lm

Seeds = int | Iterable[int]

_SETTLED = 1e-4  # `settle` ends when an epoch lowers the loss by less than this share


@dataclasses.dataclass(frozen=True)
class WrongSide:
    """A loss of 1 on the wrong side of `middle`, and ½ on it; without one, 1 for a wrong class."""

    middle: float | None
    margin: float = 0.0  # an output this near the middle is wrong too
    on_logits: ClassVar[bool] = False

    def __call__(self, outputs: Array, targets: Array) -> Array:
        if self.middle is None:
            return jnp.broadcast_to(outputs.argmax(0) != targets.argmax(0), outputs.shape)
        lead = (outputs - self.middle) * jnp.sign(targets - self.middle)
        return (1 - jnp.sign(lead - self.margin)) / 2


def scored_by(objective: NetworkObjective, error: Any) -> NetworkObjective:
    """The same network on the same rows, under another loss."""
    return dataclasses.replace(objective, error=error)


def settle(objective: Objective, weights: Array, mask: Array, epochs: Any) -> State:
    """Run Levenberg-Marquardt on the weights whose mask is 1, until the loss settles."""
    trainer = lm(1e-2, decrease=0.2, increase=5.0, max_damping=1e6, min_grad=0.0)

    def epoch(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, _ = carry
        curvature = objective.curvature(state.weights).restricted(mask)
        moved, stop = trainer.search(objective, curvature, state)
        return moved, (stop == Stop.RUNNING) & (moved.loss < (1 - _SETTLED) * state.loss)

    start = trainer.init(objective, weights, jnp.zeros(()))
    return jax.lax.while_loop(
        lambda carry: carry[1] & (carry[0].derivatives < epochs), epoch, (start, jnp.array(True))
    )[0]


def is_binary(y: np.ndarray) -> bool:
    """Whether every known target is 0 or 1."""
    return bool(np.isin(y[~np.isnan(y)], (0, 1)).all())


def is_signed(y: np.ndarray) -> bool:
    """Whether the known targets are −1 and 1."""
    return is_binary((y + 1) / 2) and not is_binary(y)


def threshold_examples(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray, str]:
    """Checked inputs, which targets are on, and the threshold unit whose outputs they are."""
    x, y = checks.as_examples(x, checks.as_table("y", y, None), None, None)
    if not (is_binary(y) or is_signed(y)):
        raise ValueError(
            f"y must be all 0 or 1, or all -1 or 1, but it holds {np.unique(y)[:5].tolist()}"
        )
    return x, y > 0, "hardlim" if is_binary(y) else "hardlims"


def require_consistent(x: np.ndarray, on: np.ndarray) -> None:
    """Refuse rows that have the same inputs and different targets, which no network can fit."""
    _, first, group = np.unique(x, axis=0, return_index=True, return_inverse=True)
    twin = first[group.ravel()]
    for row in np.flatnonzero(np.any(on != on[twin], axis=1))[:1]:
        raise ValueError(
            f"rows {twin[row]} and {row} (counting from 0) have the same inputs but different "
            f"targets; for noisy classes use `cascade` or `fit`"
        )


def with_ones(x: np.ndarray) -> np.ndarray:
    """The table with a last column of ones, so that a bias is one more weight."""
    return np.column_stack([x, np.ones(len(x))])


def for_raw_inputs(units: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Turn rows of (input weights, ..., bias) on (x − centre)/scale into the same units on x."""
    units = units.copy()
    units[..., : len(scale)] /= scale
    units[..., -1] -= np.sum(units[..., : len(scale)] * centre, axis=-1)
    return units


def standardisation(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and spread, skipping NaN. A constant column has a spread of 1."""
    known = np.ma.masked_invalid(table)
    varies = known.max(axis=0) > known.min(axis=0)
    # Dividing by a power of two is exact, and keeps the squares of extreme values finite.
    unit = np.ldexp(0.5, np.frexp(abs(known).max(axis=0).filled(1.0))[1])
    known = np.ma.masked_invalid(table / unit)
    spread = np.where(varies.filled(False), unit * known.std(axis=0).filled(1.0), 1.0)
    return unit * known.mean(axis=0).filled(0.0), spread


def held_out(validation: Any, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Checked validation rows, with the columns of x and y."""
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise ValueError("validation must be a pair, (x, y), of held-out rows")
    return checks.as_examples(validation[0], validation[1], x.shape[1], y.shape[1], "validation ")


def whitener(matrix: Array, jitter: ArrayLike) -> Array:
    """L⁻¹, where LLᵀ is the matrix with `jitter` added to its diagonal."""
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    lower = jnp.linalg.cholesky(matrix + jnp.diag(jitter + jnp.zeros_like(matrix[0])))
    return jax.scipy.linalg.solve_triangular(lower, identity, lower=True)
