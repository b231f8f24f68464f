"""Gradient descent with optional momentum: on all rows at once, in mini-batches, or on-line."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxnet.core.checks import number, whole_number
from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import pytree, static
from jaxnet.trainers.base import State, moved_to, stationary, with_gradient


@pytree
class GradientDescent:
    """The trainer that `gd` returns."""

    rate: float
    momentum: float
    min_grad: float
    batch: int | None = static()

    def init(self, objective: Objective, weights: Array, key: Array) -> State:
        state = with_gradient(objective, weights)
        (gradient,) = state.memory
        # Starting from this velocity makes the first step a whole one, as MATLAB's is.
        return state._replace(memory=(gradient, -self.rate * gradient, key))

    def step(self, objective: Objective, state: State) -> tuple[State, Array]:
        gradient, velocity, key = state.memory
        if self.batch is None or self.batch >= objective.rows:
            weights, velocity = self._move(state.weights, velocity, gradient)
        else:
            key, shuffle = jax.random.split(key)
            order = jax.random.permutation(shuffle, objective.rows)
            order = jnp.pad(order, (0, -objective.rows % self.batch), constant_values=len(order))

            def on_batch(
                place: tuple[Array, Array], rows: Array
            ) -> tuple[tuple[Array, Array], None]:
                return self._move(
                    *place, objective.on_rows(rows).loss_and_gradient(place[0])[1]
                ), None

            batches = order.reshape(-1, self.batch)
            (weights, velocity), _ = jax.lax.scan(on_batch, (state.weights, velocity), batches)
        moved = moved_to(objective, state, weights, velocity, key)
        return moved, stationary(gradient, self.min_grad)

    def _move(self, weights: Array, velocity: Array, gradient: Array) -> tuple[Array, Array]:
        velocity = self.momentum * velocity - (1 - self.momentum) * self.rate * gradient
        return weights + velocity, velocity


def gd(
    rate: float = 0.01, *, momentum: float = 0.0, batch: int | None = None, min_grad: float = 1e-10
) -> GradientDescent:
    """Gradient descent: MATLAB's `traingd`, or with momentum its `traingdm`.

    The step is d ← momentum·d − (1 − momentum)·rate·g, for the gradient g of the mean loss.

    Args:
        rate: The learning rate.
        momentum: The share of the last step that is kept; `traingdm` uses 0.9.
        batch: Rows a step, in an order that the seed shuffles each epoch; 1 is on-line learning.
            By default all rows. An epoch is always one pass over the data.
        min_grad: Training stops when |g| on all rows falls below this.
    """
    return GradientDescent(
        number("rate", rate),
        number("momentum", momentum, "[0, 1)"),
        number("min_grad", min_grad, "[0, inf)"),
        None if batch is None else whole_number("batch", batch, least=1),
    )
