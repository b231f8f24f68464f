"""Training a network whose weights of 0 are connections that must stay absent."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core.curvature import Curvature
from jaxnet.core.network_objective import Chunk, NetworkObjective
from jaxnet.core.pytrees import pytree
from jaxnet.trainers.base import State, Trainer


@pytree
class Sparse(NetworkObjective):
    """A network's loss, with no slope and no curvature along the weights that are 0."""

    def answers(self, weights: Array, chunk: Chunk) -> Array:
        return super().answers(weights * (weights != 0), chunk)

    def curvature(self, weights: Array) -> Curvature:
        return super().curvature(weights).restricted(1.0 * (weights != 0))


@pytree
class KeepPruned:
    """Any trainer of a network, kept to the weights that are not 0."""

    inner: Trainer

    @property
    def second_order(self) -> bool:
        return getattr(self.inner, "second_order", False)

    def init(self, objective: NetworkObjective, weights: Array, key: Array) -> State:
        return self.inner.init(Sparse(**vars(objective)), weights, key)

    def step(self, objective: NetworkObjective, state: State) -> tuple[State, ArrayLike]:
        moved, stop = self.inner.step(Sparse(**vars(objective)), state)
        # A trainer that adds noise moves even where there is no slope.
        return moved._replace(weights=jnp.where(state.weights != 0, moved.weights, 0)), stop
