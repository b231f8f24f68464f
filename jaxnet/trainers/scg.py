"""Scaled conjugate gradient (Møller 1993)."""

import jax.numpy as jnp
from jax import Array

from jaxnet.core.checks import number
from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import choose, pytree
from jaxnet.trainers.base import State, Stop, stationary, with_gradient

_MAX_DAMPING = 1e30  # the steps have long been too short to change a weight


@pytree
class ScaledConjugateGradient:
    """The trainer that `scg` returns."""

    damping: float
    probe: float
    min_grad: float

    def init(self, objective: Objective, weights: Array, key: Array) -> State:
        state = with_gradient(objective, weights, damping=jnp.asarray(self.damping, weights.dtype))
        (gradient,) = state.memory
        return state._replace(memory=(gradient, -gradient, jnp.int32(0)))

    def step(self, objective: Objective, state: State) -> tuple[State, Array]:
        gradient, direction, done = state.memory
        damping, length = state.figures["damping"], direction @ direction

        # The curvature along the direction, by a difference of gradients, damped to be positive.
        # After a failed step Møller reuses it; measuring it again gives the same number.
        reach = self.probe / jnp.sqrt(length)
        probed = objective.loss_and_gradient(state.weights + reach * direction)[1]
        bend = direction @ (probed - gradient) / reach + damping * length
        bend, damping = choose(
            bend > 0, (bend, damping), (damping * length - bend, 2 * (damping - bend / length))
        )

        descent = -direction @ gradient
        weights = state.weights + descent / bend * direction
        loss, new_gradient = objective.loss_and_gradient(weights)
        # The actual fall in the loss, as a share of the predicted one; NaN counts as a failure.
        gain = jnp.nan_to_num(2 * bend * (state.loss - loss) / descent**2, nan=-1.0, neginf=-1.0)

        conjugacy = new_gradient @ (new_gradient - gradient) / descent
        turned = jnp.where(done % weights.size == 0, 0.0, conjugacy) * direction - new_gradient
        weights, loss, new_gradient, direction = choose(
            gain >= 0,
            (weights, loss, new_gradient, turned),
            (state.weights, state.loss, gradient, direction),
        )
        damping = jnp.where(gain >= 0.75, damping / 4, damping)
        length = direction @ direction
        damping += jnp.where((gain < 0.25) & (length > 0), bend * (1 - gain) / length, 0.0)
        moved = State(
            weights,
            loss,
            {"damping": damping},
            (new_gradient, direction, done + 1),
            state.evaluations + 2,
            state.derivatives + 2,
        )
        return moved, Stop.DAMPING.when(damping > _MAX_DAMPING, stationary(gradient, self.min_grad))


def scg(
    damping: float = 5e-7, *, probe: float = 5e-5, min_grad: float = 1e-6
) -> ScaledConjugateGradient:
    """Scaled conjugate gradient, with the defaults of MATLAB's `trainscg`.

    It needs no line search and no matrix, so it suits networks too large for `lm`.

    Args:
        damping: Møller's λ at the start.
        probe: His σ: how far along the direction the curvature is measured.
        min_grad: Training stops when the gradient's norm falls below this.
    """
    return ScaledConjugateGradient(
        number("damping", damping), number("probe", probe), number("min_grad", min_grad, "[0, inf)")
    )
