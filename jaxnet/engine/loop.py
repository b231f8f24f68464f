"""The training loop: stopping rules, the best weights and the history. It knows no algorithm."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import choose, pytree, static
from jaxnet.trainers.base import State, Stop, Trainer

Entry = dict[str, Array]


class Best(NamedTuple):
    """The weights to hand back: the last, or with validation those that did best on it."""

    weights: Any  # JAX arrays in the loop, and NumPy's once the runner returns them
    loss: Any
    validation_loss: Any
    epoch: Any


class Run(NamedTuple):
    """One member, between epochs."""

    state: State
    best: Best
    epoch: Array
    failures: Array  # epochs since the best one whose validation loss was worse
    stop: Array


@pytree
class Task:
    """Everything that the members of an ensemble share. Its numbers are traced, not compiled in."""

    objective: Objective
    trainer: Trainer
    epochs: int
    goal: float = -jnp.inf
    validation: Objective | None = None
    patience: float = jnp.inf
    record: Callable[[Any], Any] | None = static(default=None)
    fingerprint: str = static(default="")  # of the user's code in it, which may have been edited

    def start(self, weights: Array, seed: Array) -> tuple[Run, Entry]:
        """A member before its first epoch, and entry 0 of its history."""
        state = self.trainer.init(self.objective, weights, jax.random.PRNGKey(seed))
        zero, score = jnp.int32(0), self._validation_loss(state)
        run = Run(state, Best(state.weights, state.loss, score, zero), zero, zero, zero)
        stop = Stop.DIVERGED.when(~jnp.isfinite(state.loss), self._rules(run, Stop.RUNNING))
        return run._replace(stop=stop), self._entry(state, score)

    def epoch(self, run: Run) -> tuple[Run, Entry]:
        """A member one epoch on, and that epoch's entry. A finished member stays as it is."""
        state, verdict = self.trainer.step(self.objective, run.state)
        state = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), state, run.state)
        finite = jnp.isfinite(state.loss) & jnp.isfinite(state.weights).all()
        verdict = Stop.DIVERGED.when(~finite, verdict)

        score, epoch = self._validation_loss(state), run.epoch + 1
        best, failures = Best(state.weights, state.loss, score, epoch), run.failures
        if self.validation is not None:
            better = score < run.best.validation_loss
            failures = jnp.where(better, 0, failures + (score != run.best.validation_loss))
            best = choose(better, best, run.best)
        moved = Run(state, best, epoch, failures, run.stop)
        moved = moved._replace(stop=self._rules(moved, verdict))

        running = run.stop == Stop.RUNNING
        dropped = (verdict == Stop.GRADIENT) | (verdict == Stop.DIVERGED)
        unmoved = run._replace(stop=jnp.where(running, verdict, run.stop))
        return choose(running & ~dropped, moved, unmoved), self._entry(state, score)

    def first_epoch(self, weights: Array, seed: Array) -> tuple[Run, Entry]:
        """`start`, then `epoch`: all the arithmetic that training uses."""
        return self.epoch(jax.tree.map(jnp.asarray, self.start(weights, seed)[0]))

    def _rules(self, run: Run, verdict: ArrayLike) -> Array:
        """The first rule that holds, of: the goal, the epochs, the trainer's own, validation."""
        stop = Stop.VALIDATION.when(run.failures >= self.patience)
        stop = jnp.where(verdict == Stop.RUNNING, stop, verdict)
        stop = Stop.EPOCHS.when(run.epoch >= self.epochs, stop)
        return Stop.GOAL.when(run.state.loss <= self.goal, stop)

    def _validation_loss(self, state: State) -> Array:
        if self.validation is None:
            return jnp.full_like(state.loss, jnp.nan)
        return self.validation.loss(state.weights)

    def _entry(self, state: State, score: Array) -> Entry:
        entry = {
            "loss": state.loss,
            "evaluations": state.evaluations,
            "derivatives": state.derivatives,
            **state.figures,
        }
        if self.validation is not None:
            entry["validation_loss"] = score
        if self.record is not None:
            recorded = self.record(self.objective.params(state.weights))
            recorded = recorded if isinstance(recorded, Mapping) else {"record": recorded}
            if taken := sorted(entry.keys() & recorded.keys()):
                raise ValueError(f"record returns names that the history already uses: {taken}")
            entry |= recorded
        return jax.tree.map(jnp.asarray, entry)
