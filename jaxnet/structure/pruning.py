"""Optimal Brain Damage (LeCun et al. 1990) and Optimal Brain Surgeon (Hassibi and Stork 1993)."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array
from numpy.typing import ArrayLike

from jaxnet.core import checks, connections
from jaxnet.core.curvature import Curvature, Primal
from jaxnet.core.losses import SquaredError
from jaxnet.core.network import flatten
from jaxnet.core.network_objective import Chunk, NetworkObjective, factorise
from jaxnet.core.objective import Penalised, sum_over_chunks
from jaxnet.core.pytrees import choose, pytree, static
from jaxnet.engine import runner
from jaxnet.engine.ensemble import Ensemble
from jaxnet.engine.loop import Task
from jaxnet.engine.machine import Size
from jaxnet.engine.problems import NetworkProblem
from jaxnet.structure import members, shared
from jaxnet.trainers.base import State, Stop

_FEW = 22  # weights; in a larger network, one removal is much like the next best
_CLASS_DECAY = 1e-3
_TOLERANCE = 0.1


@pytree
class _Few:
    """A network's objective over a few of its weights, with all the others at 0.

    Its curvature costs a fifth of the whole network's, masked.
    """

    whole: NetworkObjective
    places: Array

    @property
    def count(self) -> Any:
        return self.whole.count

    def spread(self, own: Array) -> Array:
        return jnp.zeros(self.whole.net.size).at[self.places].set(own, unique_indices=True)

    def loss(self, own: Array) -> Array:
        return self.whole.loss(self.spread(own))

    def curvature(self, own: Array) -> Curvature:
        whole, params = self.whole, self.whole.params(self.spread(own))

        def sums(chunk: Chunk) -> Primal:
            residuals, factors = factorise(whole.net, whole.error, params, chunk)
            slopes = jnp.vstack([layer.expanded() for layer in factors])[self.places]
            return Primal(slopes @ slopes.T, slopes @ residuals.ravel())

        return sum_over_chunks(sums, whole.chunks)


@pytree
class Pruner:
    """The trainer behind `prune`. An epoch removes weights, by making them 0, and retrains.

    The first epoch only retrains, because saliencies assume a minimum of the loss.
    """

    epochs: int
    share: float
    trials: int
    decay: float  # NaN for the default
    method: str = static()
    wrong: shared.WrongSide | None = static()

    def init(self, objective: NetworkObjective, weights: Array, key: Array) -> State:
        # The default penalty starts below one wrong row, or as large as the noise makes likely.
        # That way it cannot swamp the errors, whatever units the table is in.
        squares = jnp.sum(weights**2) + 1e-300
        decay = jnp.count_nonzero(weights) * objective.loss(weights) / squares
        if self.wrong is not None:
            decay = jnp.minimum(_CLASS_DECAY, 1 / squares)
        decay = jnp.where(jnp.isnan(self.decay), decay, self.decay)
        return self._state(objective, weights, (decay, jnp.asarray(self.epochs == 0)))

    def step(self, objective: NetworkObjective, state: State) -> tuple[State, Array]:
        (decay, settled), live = state.memory, jnp.count_nonzero(state.weights)
        removals = jnp.where(settled, jnp.maximum(self.share * live, 1).astype(int), 0)

        def among_few(weights: Array) -> Array:
            few = _Few(objective, jnp.argsort(weights == 0)[:_FEW])
            trials = jnp.where(removals == 1, jnp.minimum(self.trials, live), 1)
            return few.spread(self._shrink(few, weights[few.places], decay, removals, trials))

        def among_all(weights: Array) -> Array:
            return self._shrink(objective, weights, decay, removals, 1)

        if len(state.weights) <= _FEW:
            weights = among_few(state.weights)
        else:
            weights = jax.lax.cond(live <= _FEW, among_few, among_all, state.weights)
        return self._state(objective, weights, (decay, True)), Stop.GOAL.when(~weights.any())

    def _shrink(
        self, objective: Any, weights: Array, decay: Array, removals: Array, trials: Any
    ) -> Array:
        """The best of some trials, each of which removes other weights and retrains."""
        metric = self._metric(objective.curvature(weights), weights != 0, decay)

        def attempt(rank: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            left, _ = jax.lax.fori_loop(
                0, removals, lambda _, now: self._remove(now[0], now[1], rank), (weights, metric)
            )
            moved = shared.settle(Penalised(objective, decay), left, 1.0 * (left != 0), self.epochs)
            return choose(moved.loss < best[1], (moved.weights, moved.loss), best)

        return jax.lax.fori_loop(0, trials, attempt, (jnp.nan * weights, jnp.inf))[0]

    def _metric(self, curvature: Curvature, live: Array, decay: Array) -> Array:
        """For the surgeon H⁻¹ among the live weights, and otherwise what to multiply w² by."""
        if self.method == "magnitude":
            return jnp.ones(len(live))
        model = curvature.restricted(1.0 * live)
        gram = model.gram if isinstance(model, Primal) else model.jacobian.T @ model.jacobian
        diagonal = jnp.diag(gram) * (1 + 1e-8) + decay + 1e-12  # so that H is never singular
        if self.method == "obd":
            return diagonal
        root = shared.whitener(gram, diagonal - jnp.diag(gram))
        return root.T @ root

    def _remove(self, weights: Array, metric: Array, rank: Array) -> tuple[Array, Array]:
        """Remove the weight that stands at `rank` in order of saliency."""
        surgeon = self.method == "obs"
        saliency = weights**2 * (1 / jnp.diag(metric) if surgeon else metric)
        victim = jnp.argsort(jnp.where(weights != 0, saliency, jnp.inf))[rank]
        if surgeon:
            column = metric[victim] * (weights != 0)
            weights -= weights[victim] * column / column[victim]
            metric -= jnp.outer(column, column) / column[victim]
        return weights.at[victim].set(0.0), metric

    def _state(self, objective: NetworkObjective, weights: Array, memory: Any) -> State:
        figures = {"mse": shared.scored_by(objective, SquaredError()).loss(weights)}
        if self.wrong is not None:
            figures["wrong"] = shared.scored_by(objective, self.wrong).loss(weights)
        return State(weights, objective.loss(weights), figures, memory)


def prune(
    ensemble: Ensemble,
    x: ArrayLike,
    y: ArrayLike,
    *,
    method: Literal["obs", "obd", "magnitude"] = "obs",
    epochs: int = 30,
    share: float = 0.05,
    trials: int = 8,
    decay: float | None = None,
    loss: str = "mse",
    tolerance: float | None = None,
    weights: ArrayLike | None = None,
) -> Ensemble:
    """Remove each member's weights until none is left, and return the best network on the way.

    The best is the one that describes the training rows most briefly, weights and errors counted
    together. That length, in nats a row, is the result's `loss`, so `pruned[pruned.loss.argmin()]`
    is the best of all seeds. A removed weight is 0. `history` holds the whole path: "weights",
    "mse", "loss", and for classes the share "wrong". `at_epoch` gives any network on it.

    Args:
        ensemble: Trained networks.
        x: Their training inputs, (rows, inputs).
        y: Their targets. If all are 0 or 1, or all −1 or 1, they are classes.
        method: Which weight goes next. With H the Gauss-Newton curvature: "obs" takes the least
            w²/[H⁻¹]ww and moves the others to make up for it, "obd" the least w²·Hww, and
            "magnitude" the least w².
        epochs: The most epochs of Levenberg-Marquardt after each removal. The published surgeon
            has `epochs=0, share=0, trials=1`.
        share: Of the live weights, removed between retrainings; always at least one.
        trials: From 22 weights down, retrain after each of this many removals, and keep the best.
        decay: Adds decay·Σw² to the summed loss. By default a light one, scaled to each member.
        loss: For retraining: "mse" or "crossentropy".
        tolerance: The most that the choice may lose against the given network: a share of the
            rows for classes, and otherwise of the targets' variance. By default 0.1, but 0 for a
            complete truth table, which has no unseen rows to gain on.
        weights: One for each row. A weight of 2 counts a row twice.
    """
    net = members.network_of(ensemble)
    if {"hardlim", "hardlims"} & set(net.transfers):
        raise ValueError(
            "threshold units have no slope to prune by; prune a differentiable network"
        )
    problem = NetworkProblem(net, x, y, loss, weights)
    wrong = _wrong_side(problem)
    pruner = Pruner(
        checks.whole_number("epochs", epochs),
        checks.number("share", share, "[0, 1)"),
        checks.whole_number("trials", trials, least=1),
        np.nan if decay is None else checks.number("decay", decay, "[0, inf)"),
        checks.one_of("method", method, ("obs", "obd", "magnitude")),
        wrong,
    )
    if tolerance is None:
        tolerance = 0.0 if wrong is not None and _is_truth_table(problem.x) else _TOLERANCE
    tolerance = checks.number("tolerance", tolerance, "[0, inf)")
    work = job(problem.objective(), None, pruner, flatten(ensemble.params), ensemble.seeds)
    (outcome,) = runner.run([work])

    history = outcome.history
    history["params"] = connections.without_dead_ends(net, history["params"])
    sizes = connections.count_weights(net, history["params"])
    history["weights"] = np.where(np.isnan(history["loss"]), np.nan, sizes)
    error = history["mse" if wrong is None else "wrong"]
    count = int(np.sum(~np.isnan(problem.y[problem.row_weights > 0])))
    history["loss"] = _description_length(history, count) / count
    slack = tolerance * (np.ma.masked_invalid(problem.y).var(0).mean() if wrong is None else 1)
    allowed = np.where(
        error <= error[:, :1] + slack + 1e-12 * error[:, :1], history["loss"], np.inf
    )
    stop = np.full(len(ensemble), "size chosen by pruning")
    path = dataclasses.replace(ensemble, epochs=outcome.epochs, stop=stop, history=history)
    return members.at_epochs(path, allowed.argmin(axis=1))


def job(
    objective: Any, validation: Any, pruner: Any, starts: np.ndarray, seeds: np.ndarray
) -> runner.Job:
    """Pruning to the end, with every network on the way kept in the history."""
    net = objective.net
    task = Task(objective, pruner, net.size + 2, validation=validation, record=members.snapshot)
    size = Size(objective.rows * net.sizes[-1], net.size, True)
    return runner.Job(task, starts.astype(float), seeds, size, vmapped=False)


def _wrong_side(problem: NetworkProblem) -> shared.WrongSide | None:
    if shared.is_binary(problem.y):
        return shared.WrongSide(None if problem.net.transfers[-1] == "softmax" else 0.5)
    return shared.WrongSide(0.0) if shared.is_signed(problem.y) else None


def _is_truth_table(x: np.ndarray) -> bool:
    """Whether the rows are every combination of two-valued inputs, once each."""
    two_valued = np.all((x == x.min(axis=0)) | (x == x.max(axis=0)))
    return bool(two_valued and len(x) == 2 ** x.shape[1] == len(np.unique(x, axis=0)))


def _description_length(history: dict[str, Any], count: int) -> np.ndarray:
    """Rissanen's two-part code, in nats: which weights remain, their values, then the errors."""
    sizes = history["weights"]
    network = sizes * (1 + np.log(count) / 2) - scipy.special.xlogy(
        sizes, sizes / sizes[:, :1].clip(1)
    )
    if "wrong" not in history:
        return network + count / 2 * np.log(history["mse"] + 1e-300)
    wrong = np.minimum(history["wrong"], 0.5)
    # The squared error only breaks ties.
    return (
        network
        + count * (scipy.special.entr(wrong) + scipy.special.entr(1 - wrong))
        + 1e-3 * history["mse"]
    )
