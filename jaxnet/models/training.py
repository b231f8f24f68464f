"""Training candidates on parts of a table, each with its own guard against overfitting.

Everything here sees only a part's own rows. So do each network's `estimate` of its loss on new
rows and each result's `unseen` outputs, so choosing by them leaves all other rows untouched.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnet.core.initial import small_normal
from jaxnet.core.losses import as_loss
from jaxnet.core.network import Layer, Network, flatten, unflatten
from jaxnet.core.network_objective import NetworkObjective
from jaxnet.core.objective import Penalised
from jaxnet.engine import runner
from jaxnet.engine.ensemble import outputs
from jaxnet.engine.loop import Task
from jaxnet.engine.machine import Size
from jaxnet.models.candidates import SHORT_RUN, Candidate
from jaxnet.models.encoding import known_mean
from jaxnet.models.sample import Part
from jaxnet.trainers.base import Stop

_PROBED = 0.8  # of the epochs, before the candidates are compared; the rest are on the whole part
_PADDED_TO_SHARE = 2000  # rows; below this, padding a fold costs less than compiling for it


class Trained(NamedTuple):
    """One network, and the record of its training."""

    net: Network
    weights: np.ndarray
    estimate: float  # of its mean loss on new rows
    decay: Any = 0.0  # for each group of weights
    seed: int = 0
    stop: str = ""
    curve: np.ndarray = np.array([np.nan])
    cut_short: bool = False  # because it had begun to learn the noise


class Order(NamedTuple):
    """A request to train one candidate on one part."""

    part: Part
    candidate: Candidate
    starts: Sequence[Trained] = ()  # networks to carry on from, one for each seed
    probed: bool = False  # each seed leaves out one of the part's folds, to be compared on
    cut_short: bool = False


class Result(NamedTuple):
    """An order's networks."""

    networks: list[Trained]
    unseen: np.ndarray  # like the part's y: outputs on rows that were left out, NaN on the rest


def train_all(orders: Sequence[Order], stopping: str, table_rows: int) -> list[Result]:
    """The networks of each order, all trained in one go."""
    rows = max(len(order.part.x) for order in orders)
    rows = _rounded_up(table_rows if table_rows <= _PADDED_TO_SHARE else rows)
    results = [Result([], np.full(order.part.y.shape, np.nan)) for order in orders]
    best_epochs: list[list[int]] = [[] for _ in orders]

    # First the seeds that leave rows out: to stop early on them, or to be compared on them.
    trials = [(n, *trial) for n, order in enumerate(orders) for trial in _trials(order, stopping)]
    jobs = [_job(orders[n], seeds, rows, held) for n, seeds, held in trials]
    for (n, _, held), job, outcome in zip(trials, jobs, runner.run(jobs), strict=True):
        net, networks = orders[n].candidate.net, _networks(orders[n], job, outcome)
        best = unflatten(net, min(networks, key=lambda network: network.estimate).weights[None])
        results[n].unseen[held] = outputs(net, best, orders[n].part.x[held])[0]
        results[n].networks.extend(networks)
        best_epochs[n] += outcome.best.epoch.tolist() if job.task.validation is not None else []

    # Then on all of a part's rows, except where early stopping has had the last word.
    rest = [n for n in range(len(orders)) if stopping == "epochs" or not best_epochs[n]]
    last = [_on_whole_part(orders[n], results[n], best_epochs[n]) for n in rest]
    jobs = [_job(order, order.candidate.seeds, rows, None) for order in last]
    for n, order, job, outcome in zip(rest, last, jobs, runner.run(jobs), strict=True):
        results[n].networks[:] = _networks(order, job, outcome)
    return results


def _on_whole_part(order: Order, result: Result, best_epochs: Sequence[int]) -> Order:
    """Train afresh for as many epochs as were best on average, or carry on from the trials."""
    candidate, trials = order.candidate, result.networks
    if best_epochs:
        return order._replace(candidate=candidate._replace(epochs=round(np.mean(best_epochs))))
    if not trials:
        return order
    unseen_loss = known_mean((result.unseen - order.part.y) ** 2, axis=None)
    short = candidate.overfits([trial.curve for trial in trials], unseen_loss)
    left = (SHORT_RUN if short else candidate.epochs) - _probe_epochs(candidate)
    seeds = np.array([trial.seed for trial in trials])
    rest = candidate._replace(seeds=seeds, epochs=left)
    return Order(order.part, rest, list(trials), cut_short=short)


def _probe_epochs(candidate: Candidate) -> int:
    return math.ceil(_PROBED * (SHORT_RUN if candidate.scarce else candidate.epochs))


def _start(net: Network, seed: int) -> np.ndarray:
    """Small output weights make the first function flat, so less of it is left to unlearn."""
    *hidden, last = small_normal(net, seed)
    return flatten((*hidden, Layer(0.3 * last.weights, 0.3 * last.bias)))


def objective_of(
    net: Network, part: Part, chosen: Any = ..., rows: int | None = None
) -> NetworkObjective:
    """The loss of a network on some rows of a part."""
    loss = as_loss("crossentropy" if part.classes else "mse", net)
    emphasis = np.outer(part.emphasis[chosen], part.precision)
    return NetworkObjective.on_table(net, part.x[chosen], part.y[chosen], emphasis, loss, rows)


def _rounded_up(rows: int) -> int:
    """One of eight sizes in each doubling, so that similar tables share compiled code."""
    step = max(2 ** (rows.bit_length() - 4), 8)
    return step * math.ceil(rows / step)


def _trials(order: Order, stopping: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """The seeds that hold out each fold, with that fold's rows."""
    labels, seeds = np.unique(order.part.folds[order.part.folds >= 0]), order.candidate.seeds
    if not np.ptp(order.part.folds) or (order.candidate.regularised and not order.probed):
        return []
    if stopping == "epochs" and not order.candidate.regularised:
        seeds = np.resize(seeds, max(len(seeds), len(labels)))
    return [
        (seeds[place :: len(labels)], order.part.folds == label)
        for place, label in enumerate(labels[: len(seeds)])
    ]


def _job(order: Order, seeds: np.ndarray, rows: int, held: np.ndarray | None) -> runner.Job:
    part, (net, trainer, epochs, *_) = order.part, order.candidate
    second_order = getattr(trainer, "second_order", False)
    size = Size(rows * net.sizes[-1], net.size, second_order)
    size.blocks_that_fit(len(seeds))
    if order.starts:
        starts = np.stack([start.weights for start in order.starts])
    else:
        starts = np.stack([_start(net, seed) for seed in seeds])

    objective = objective_of(net, part, ... if held is None else ~held, rows)
    if order.candidate.by_evidence:
        # Always one decay a group, so that fresh and continued runs compile to the same code.
        decays = [start.decay for start in order.starts] or [trainer.decay]  # type: ignore[attr-defined]
        decay = np.median(decays, axis=0) + np.zeros(objective.groups.max() + 1)
        hold = 2 if order.starts else trainer.hold  # type: ignore[attr-defined]
        trainer = dataclasses.replace(trainer, decay=decay, hold=hold)  # type: ignore[type-var]
    if held is not None and order.candidate.regularised:
        epochs = _probe_epochs(order.candidate)
    fixed_decay = order.candidate.decay
    task = Task(Penalised(objective, fixed_decay) if fixed_decay else objective, trainer, epochs)
    if held is not None and not order.candidate.regularised:
        validation = objective_of(net, part, held, _rounded_up(max(int(held.sum()), rows // 3)))
        # First-order trainers take small steps, and stumble for longer on the way down.
        task = dataclasses.replace(
            task, validation=validation, patience=6.0 if second_order else 50.0
        )
    return runner.Job(task, starts, seeds, size, vmapped=False, quick=rows <= _PADDED_TO_SHARE)


def _networks(order: Order, job: runner.Job, outcome: runner.Outcome) -> list[Trained]:
    best, count = outcome.best, float(np.asarray(job.task.objective.count))
    determined = outcome.figures.get("effective_weights", 0.0)
    if job.task.validation is not None:
        estimates = best.validation_loss
    elif order.part.classes:
        estimates = best.loss + determined / count  # Akaike's correction
    else:
        estimates = best.loss / np.maximum(1 - determined / count, 0.01) ** 2  # Craven and Wahba's
    earlier: list[Any] = [start.curve[:-1] for start in order.starts] or [[]] * len(job.seeds)
    sound = np.isfinite(estimates) & (outcome.stop != Stop.DIVERGED.words)
    return [
        Trained(
            order.candidate.net,
            best.weights[member],
            max(float(estimates[member]), 1e-300) if sound[member] else math.inf,
            outcome.figures["decay"][member] if order.candidate.by_evidence else 0.0,
            int(seed),
            str(outcome.stop[member]),
            np.append(
                earlier[member], outcome.history["loss"][member, : outcome.epochs[member] + 1]
            ),
            order.cut_short,
        )
        for member, seed in enumerate(job.seeds)
    ]
