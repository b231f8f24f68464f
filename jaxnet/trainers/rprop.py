"""Resilient backpropagation (Riedmiller and Braun 1993), without backtracking."""

import jax.numpy as jnp
from jax import Array

from jaxnet.core.checks import number
from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import pytree
from jaxnet.trainers.base import State, moved_to, stationary, with_gradient


@pytree
class Rprop:
    """The trainer that `rprop` returns. `optax.rprop` would apply each step one epoch late."""

    first_step: float
    increase: float
    decrease: float
    max_step: float
    min_grad: float

    def init(self, objective: Objective, weights: Array, key: Array) -> State:
        state = with_gradient(objective, weights)
        (gradient,) = state.memory
        return state._replace(memory=(gradient, gradient, jnp.full_like(weights, self.first_step)))

    def step(self, objective: Objective, state: State) -> tuple[State, Array]:
        gradient, last_gradient, sizes = state.memory
        trend = jnp.sign(gradient) * jnp.sign(last_gradient)
        factor = jnp.select([trend > 0, trend < 0], [self.increase, self.decrease], 1.0)
        sizes = jnp.minimum(sizes * factor, self.max_step)
        weights = state.weights - sizes * jnp.sign(gradient)
        moved = moved_to(objective, state, weights, gradient, sizes)
        return moved, stationary(gradient, self.min_grad)


def rprop(
    first_step: float = 0.07,
    *,
    increase: float = 1.2,
    decrease: float = 0.5,
    max_step: float = 50.0,
    min_grad: float = 1e-5,
) -> Rprop:
    """Resilient backpropagation, with the defaults of MATLAB's `trainrp`.

    Each weight moves against the sign of its gradient, by a step size of its own.

    Args:
        first_step: Every step size before the first epoch, which already increases it.
        increase: Multiplies a step size while the gradient keeps its sign.
        decrease: Multiplies it when the sign changes.
        max_step: The largest step size.
        min_grad: Training stops when the gradient's norm falls below this.
    """
    return Rprop(
        number("first_step", first_step),
        number("increase", increase, "[1, inf)"),
        number("decrease", decrease, "(0, 1]"),
        number("max_step", max_step),
        number("min_grad", min_grad, "[0, inf)"),
    )
