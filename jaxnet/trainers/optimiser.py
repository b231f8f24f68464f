"""Any optax optimiser as a trainer."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import pytree, static
from jaxnet.trainers.base import State, moved_to, stationary, with_gradient

_MIN_GRAD = 1e-10  # as for plain gradient descent


@pytree
class Optimiser:
    """One full-batch update an epoch. The optimiser sees the model's own pytree of parameters."""

    transformation: optax.GradientTransformation = static()

    def init(self, objective: Objective, weights: Array, key: Array) -> State:
        return with_gradient(
            objective, weights, self.transformation.init(objective.params(weights))
        )

    def step(self, objective: Objective, state: State) -> tuple[State, Array]:
        gradient, inner = state.memory

        def flatten(params: Any) -> Array:
            # `params` only rearranges a vector, so its transpose is its inverse.
            params = optax.tree.cast(params, gradient.dtype)
            return jax.linear_transpose(objective.params, gradient)(params)[0]

        grads = objective.params(gradient)
        updates, inner = optax.with_extra_args_support(self.transformation).update(
            grads,
            inner,
            objective.params(state.weights),
            value=state.loss,
            grad=grads,
            value_fn=lambda params: objective.loss(flatten(params)),
        )
        moved = moved_to(objective, state, jnp.add(state.weights, flatten(updates)), inner)
        return moved, stationary(gradient, _MIN_GRAD)
