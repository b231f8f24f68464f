"""What every trainer shares: its interface, its state and the reasons a run can stop."""

import enum
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core.objective import Objective


class Stop(enum.IntEnum):
    """Why a run ended. Inside compiled code it is a number; users get `words`."""

    RUNNING = 0
    GOAL = 1
    EPOCHS = 2
    TIME = 3
    GRADIENT = 4
    DAMPING = 5
    VALIDATION = 6
    DIVERGED = 7

    @property
    def words(self) -> str:
        return _WORDS[self]

    def when(self, condition: ArrayLike, otherwise: ArrayLike = RUNNING) -> Array:
        """This reason where the condition holds."""
        return jnp.where(condition, int(self), otherwise).astype(jnp.int32)


_WORDS = {
    Stop.RUNNING: "running",
    Stop.GOAL: "goal met",
    Stop.EPOCHS: "epoch limit reached",
    Stop.TIME: "time limit reached",
    Stop.GRADIENT: "gradient vanished",
    Stop.DAMPING: "damping limit reached",
    Stop.VALIDATION: "validation loss stopped falling",
    Stop.DIVERGED: "diverged",
}


class State(NamedTuple):
    """One member's place in training."""

    weights: Array  # one vector
    loss: Array  # the objective's mean loss at those weights
    figures: dict[str, Array]  # the trainer's own numbers, which go into the history
    memory: Any = ()  # whatever else the next step needs
    evaluations: ArrayLike = 1  # of the loss, so far
    derivatives: ArrayLike = 0  # evaluations of the gradient or the curvature, so far


class Trainer(Protocol):
    """A training algorithm: two pure functions, on a pytree that holds its settings.

    One that calls `objective.curvature` sets `second_order = True`, so that the runner can judge
    its time and memory.
    """

    def init(self, objective: Objective, weights: Array, key: Array) -> State:
        """The state before the first epoch. `key` is the member's own source of randomness."""

    def step(self, objective: Objective, state: State) -> tuple[State, ArrayLike]:
        """The state one epoch later, and `Stop.RUNNING` or the trainer's own reason to stop.

        `Stop.GRADIENT` says that the given state was already stationary: the step is dropped.
        """


def stationary(gradient: Array, min_grad: ArrayLike) -> Array:
    """`Stop.GRADIENT` if the gradient's norm is below `min_grad`."""
    return Stop.GRADIENT.when(jnp.linalg.norm(gradient) < min_grad)


def with_gradient(objective: Objective, weights: Array, *memory: Any, **figures: Array) -> State:
    """The starting state of a first-order trainer, whose memory begins with the gradient."""
    loss, gradient = objective.loss_and_gradient(weights)
    return State(weights, loss, figures, (gradient, *memory), derivatives=1)


def moved_to(objective: Objective, state: State, weights: Array, *memory: Any) -> State:
    """The state of a first-order trainer at new weights."""
    return with_gradient(objective, weights, *memory)._replace(
        evaluations=state.evaluations + 1, derivatives=state.derivatives + 1
    )
