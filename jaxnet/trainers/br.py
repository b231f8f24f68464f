"""Bayesian regularisation (MacKay 1992; with Levenberg-Marquardt, Foresee and Hagan 1997).

It minimises β·SSE + Σ α·w², where β is the precision of the noise and each group of weights has
its own α. Only the ratio α/β, the decay, affects the minimum. Every few epochs both are set to
the values that the data make most probable:

    γ = Σ (1 − decay·[(JᵀJ + decay)⁻¹]ᵢᵢ)      how many of the group's weights the data determine
    α = γ / (2 Σ w²)
    β = (N − Σ γ) / (2 SSE)                    or 1, if the loss is already a log-likelihood
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core.checks import number, whole_number
from jaxnet.core.curvature import Curvature
from jaxnet.core.objective import Objective, Penalised
from jaxnet.core.pytrees import choose, pytree
from jaxnet.trainers.base import State, Stop
from jaxnet.trainers.lm import LevenbergMarquardt, lm

_DECAY_RANGE = (1e-14, 1e8)  # noise-free data push the decay to 0, and pure noise to infinity
_LARGEST_CHANGE = 10.0  # of a decay in one update, since far from a minimum the estimate is poor
_TYPICAL_NOISE = 0.1  # the variance, of standardised targets, that tempering leaves alone
_STALLED = 1e-6  # a relative fall in the loss that counts as none
_SETTLED = 1e-3  # a change in γ, or a relative one in the noise, that counts as none


@pytree
class BayesianRegularisation:
    """The trainer that `br` returns."""

    lm: LevenbergMarquardt
    decay: ArrayLike  # at the start: one number, or one a group
    pooling: float
    tempering: float
    hold: int
    every: int
    second_order: ClassVar[bool] = True

    def init(self, objective: Objective, weights: Array, key: Array) -> State:
        state = self.lm.init(objective, weights, key)
        decay = jnp.zeros(objective.groups.max() + 1, weights.dtype) + self.decay
        determined = jnp.minimum(weights.size, objective.count).astype(weights.dtype)
        figures = state.figures | {"decay": decay, "effective_weights": determined}
        return state._replace(figures=figures, memory=(jnp.int32(self.hold), state.loss))

    def step(self, objective: Objective, state: State) -> tuple[State, Array]:
        wait, loss_at_update = state.memory
        curvature, due = objective.curvature(state.weights), wait <= 0
        figures = jax.lax.cond(
            due, lambda: self._reestimate(objective, curvature, state), lambda: state.figures
        )

        decay = figures["decay"][objective.groups]
        penalised = Penalised(objective, decay)
        before = state._replace(loss=state.loss + penalised.penalty(state.weights), figures=figures)
        moved, verdict = self.lm.search(
            penalised, curvature.penalised(decay, state.weights), before
        )

        # A minimum is final only if the decays have settled too. Otherwise update them at once.
        stalled = (verdict != Stop.RUNNING) | (moved.loss > (1 - _STALLED) * before.loss)
        gained = figures["effective_weights"] - state.figures["effective_weights"]
        steady = jnp.abs(state.loss - loss_at_update) <= _SETTLED * state.loss
        settled = due & steady & (jnp.abs(gained) < _SETTLED)
        damping = moved.figures["damping"]
        damping = jnp.where(stalled, jnp.minimum(damping, self.lm.damping), damping)
        wait = jnp.where(stalled, 0, jnp.where(due, self.every, wait) - 1)
        return moved._replace(
            loss=jnp.maximum(moved.loss - penalised.penalty(moved.weights), 0),
            figures=figures | {"damping": damping},
            memory=(wait, jnp.where(due, state.loss, loss_at_update)),
        ), Stop.GRADIENT.when(stalled & settled)

    def _reestimate(
        self, objective: Objective, curvature: Curvature, state: State
    ) -> dict[str, Array]:
        groups, old = objective.groups, state.figures["decay"]
        shares = 1 - old[groups] * curvature.inverse_diagonal(old[groups])
        determined = jax.ops.segment_sum(jnp.clip(shares, 0, 1), groups, len(old))
        squares = jax.ops.segment_sum(state.weights**2, groups, len(old))
        total, tiny = determined.sum(), 1e-30

        # Each group also counts `pooling` imaginary weights of the whole network's mean square.
        common = (squares.sum() + tiny) / (total + tiny)
        own = determined / (determined + self.pooling + tiny)
        variance = squares / (determined + self.pooling + tiny) + (1 - own) * common

        spare = jnp.maximum(objective.count - total, 1e-3 * objective.count)
        noise = 0.5 if objective.is_likelihood else state.loss * objective.count / spare
        strength = jnp.clip((noise / _TYPICAL_NOISE) ** self.tempering, 0.3, 1.5)
        decay = jnp.clip(strength * noise / variance, old / _LARGEST_CHANGE, old * _LARGEST_CHANGE)
        return choose(
            jnp.isfinite(total),
            state.figures | {"decay": jnp.clip(decay, *_DECAY_RANGE), "effective_weights": total},
            state.figures | {"decay": 3 * old},  # too small for the factorisation to succeed
        )


def br(
    decay: float = 0.01,
    *,
    pooling: float = 0.05,
    tempering: float = 0.0,
    hold: int = 10,
    every: int = 3,
    damping: float = 0.2,
    accelerated: bool = False,
) -> BayesianRegularisation:
    """Levenberg-Marquardt with weight decays that the data choose, so it needs no validation rows.

    A network has one decay for each input, and one for each later layer's weights and each
    layer's biases, so inputs that do not matter fade out. The defaults suit standardised data.
    The history gains "decay", for each group, and "effective_weights", γ.

    Args:
        decay: α/β at the start.
        pooling: How strongly the groups' decays are drawn together, as a number of weights.
            `math.inf` gives one decay for all, as MATLAB's `trainbr` has.
        tempering: Above 0, precise data get weaker decays than the evidence asks for, and noisy
            data stronger. The mean of many networks does best at about 0.2.
        hold: Epochs before the first update; an untrained network would take all for noise.
        every: Epochs between updates.
        damping: μ at the start, as in `lm`. It rises and falls by factors of 3.
        accelerated: As in `lm`.
    """
    return BayesianRegularisation(
        lm(damping, decrease=1 / 3, increase=3.0, max_damping=1e8, accelerated=accelerated),
        number("decay", decay),
        number("pooling", pooling, "[0, inf]"),
        number("tempering", tempering, "[0, 1]"),
        whole_number("hold", hold),
        whole_number("every", every, least=1),
    )
