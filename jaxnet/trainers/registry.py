"""From what a user passes as `trainer=` to a trainer."""

import importlib
from typing import Any

import jax

from jaxnet.core import checks
from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import pytree, static
from jaxnet.trainers.base import State, Trainer

# Each is a module here, with a function of the same name.
NAMES = ("lm", "br", "gdx", "gd", "scg", "rprop")


def named(name: str, **settings: Any) -> Trainer:
    """Build the trainer of this name."""
    module = importlib.import_module(f"jaxnet.trainers.{checks.one_of('trainer', name, NAMES)}")
    return as_trainer(getattr(module, name)(**settings))


def as_trainer(trainer: Any) -> Trainer:
    """Accept a name, a trainer, an optax optimiser, or any object with `init` and `step`."""
    if isinstance(trainer, str):
        return named(trainer)
    trainer = getattr(trainer, "trainer", trainer)  # `gdx` is an optimiser that carries one
    if not isinstance(trainer, type) and hasattr(trainer, "init"):
        if hasattr(trainer, "step"):
            return _Opaque(trainer) if jax.tree_util.all_leaves([trainer]) else trainer
        if hasattr(trainer, "update"):
            from jaxnet.trainers.optimiser import Optimiser  # optax is slow to import

            return Optimiser(trainer)
    hint = "; did you forget to call it?" if callable(trainer) else ""
    raise TypeError(
        f"trainer must be like jaxnet.lm() or optax.adam(0.01), or have `init` and `step` "
        f"methods, not {trainer!r}{hint}"
    )


def is_users(trainer: Trainer) -> bool:
    """Whether a trainer runs code of the user's, as an optax chain may in a schedule."""
    if hasattr(trainer, "transformation") or not type(trainer).__module__.startswith("jaxnet."):
        return True
    return hasattr(trainer, "inner") and is_users(trainer.inner)


@pytree
class _Opaque:
    """A user's trainer that is not a pytree, so that its settings are compiled in."""

    inner: Trainer = static()
    # Compiled code is looked up by this too, so a trainer edited in place is compiled again.
    settings: str = static(default="")

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", repr(getattr(self.inner, "__dict__", "")))

    @property
    def second_order(self) -> bool:
        return getattr(self.inner, "second_order", False)

    def init(self, objective: Objective, weights: jax.Array, key: jax.Array) -> State:
        return self.inner.init(objective, weights, key)

    def step(self, objective: Objective, state: State) -> tuple[State, Any]:
        return self.inner.step(objective, state)
