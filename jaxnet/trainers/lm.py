"""Levenberg-Marquardt (Levenberg 1944; Marquardt 1963; for networks, Hagan and Menhaj 1994)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxnet.core.checks import number
from jaxnet.core.curvature import Curvature
from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import choose, pytree, static
from jaxnet.trainers.base import State, Stop, stationary

_LEAST_DAMPING = 1e-20  # from 0 the damping could never grow again


@pytree
class LevenbergMarquardt:
    """The trainer that `lm` returns."""

    damping: float
    decrease: float
    increase: float
    max_damping: float
    min_grad: float
    second_order: ClassVar[bool] = True

    def init(self, objective: Objective, weights: Array, key: Array) -> State:
        damping = jnp.asarray(self.damping, weights.dtype)
        return State(weights, objective.loss(weights), {"damping": damping})

    def step(self, objective: Objective, state: State) -> tuple[State, Array]:
        return self.search(objective, objective.curvature(state.weights), state)

    def direction(
        self, objective: Objective, curvature: Curvature, weights: Array, damping: Array
    ) -> Array:
        """The step to try at this damping."""
        return curvature.step(damping)

    def search(
        self, objective: Objective, curvature: Curvature, state: State
    ) -> tuple[State, Array]:
        """Raise the damping until a step lowers the loss, or the damping passes its limit."""

        def unfinished(trial: State) -> Array:
            return ~(trial.loss < state.loss) & (trial.figures["damping"] <= self.max_damping)

        def attempt(last: State) -> State:
            damping = last.figures["damping"]
            weights = state.weights + self.direction(objective, curvature, state.weights, damping)
            loss = objective.loss(weights)
            lower = loss < state.loss  # false for the NaN of a failed factorisation
            weights, loss, damping = choose(
                lower,
                (weights, loss, jnp.maximum(damping * self.decrease, _LEAST_DAMPING)),
                (state.weights, state.loss, damping * self.increase),
            )
            figures = last.figures | {"damping": damping}
            return last._replace(
                weights=weights, loss=loss, figures=figures, evaluations=last.evaluations + 1
            )

        moved = jax.lax.while_loop(
            unfinished, attempt, state._replace(derivatives=state.derivatives + 1)
        )
        flat = stationary(curvature.gradient, self.min_grad)
        stuck = (flat == Stop.RUNNING) & (moved.figures["damping"] > self.max_damping)
        return moved, Stop.DAMPING.when(stuck, flat)


@pytree
class Accelerated(LevenbergMarquardt):
    """With geodesic acceleration (Transtrum and Sethna 2012), which bends a step along the valley.

    The errors at the end of a step differ from what their linear model promised. Solving the same
    damped system for that difference corrects the step, so longer steps succeed.
    """

    accelerated: bool = static(default=True)  # a field, so that a sweep records it

    def direction(
        self, objective: Objective, curvature: Curvature, weights: Array, damping: Array
    ) -> Array:
        step, solve = curvature.step_and_solver(damping)
        return step - solve(objective.gradient_across(weights, weights + step) + damping * step)


def lm(
    damping: float = 1e-3,
    *,
    decrease: float = 0.1,
    increase: float = 10.0,
    max_damping: float = 1e10,
    min_grad: float = 1e-10,
    accelerated: bool = False,
) -> LevenbergMarquardt:
    """Levenberg-Marquardt, with the defaults of MATLAB's `trainlm` in 2006.

    An epoch computes JᵀJ and Jᵀe once, then tries δ = −(JᵀJ + μI)⁻¹Jᵀe with rising μ until the
    loss falls. J is the Jacobian of the errors e, and neither is divided by their number N.
    Today's `trainlm` does divide, so multiply its `mu`, `mu_max` and `min_grad` by N, N and N/2.

    Args:
        damping: μ at the start.
        decrease: Multiplies μ after a step that lowers the loss.
        increase: Multiplies μ after a trial that does not.
        max_damping: Training stops when μ passes this.
        min_grad: Training stops when |Jᵀe| falls below this.
        accelerated: Correct each step for the bend of the errors. An epoch takes a little longer,
            and far fewer are needed to reach a low loss.
    """
    return (Accelerated if accelerated else LevenbergMarquardt)(
        number("damping", damping),
        number("decrease", decrease, "(0, 1]"),
        number("increase", increase, "(1, inf)"),
        number("max_damping", max_damping),
        number("min_grad", min_grad, "[0, inf)"),
    )
