"""Training candidates on parts of a table, each with its own guard against overfitting.

Everything here sees only a part's own rows. So does each network's `estimate` of its loss on new
rows, which is why choosing by it leaves the rows outside the part untouched.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnet.core.initial import small_normal
from jaxnet.core.losses import as_loss
from jaxnet.core.network import Network, flatten
from jaxnet.core.network_objective import NetworkObjective
from jaxnet.engine import runner
from jaxnet.engine.loop import Task
from jaxnet.engine.machine import Size
from jaxnet.models.candidates import Candidate
from jaxnet.models.sample import Part
from jaxnet.trainers.base import Stop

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


class Order(NamedTuple):
    """A request to train one candidate on one part."""

    part: Part
    candidate: Candidate
    starts: Sequence[Trained] = ()  # networks to carry on from, one for each seed


def train_all(orders: Sequence[Order], stopping: str, table_rows: int) -> list[list[Trained]]:
    """The networks of each order, all trained in one go."""
    rows = max(len(order.part.x) for order in orders)
    rows = _rounded_up(table_rows if table_rows <= _PADDED_TO_SHARE else rows)
    validated = [o for o in orders if not o.candidate.by_evidence and np.ptp(o.part.folds) > 0]
    found: dict[int, list[Trained]] = {id(order): [] for order in orders}

    # Early stopping: each seed holds out one of the part's folds, and keeps its best weights.
    trials = [(order, *trial) for order in validated for trial in _trials(order, stopping)]
    jobs = [_job(order, seeds, rows, held) for order, seeds, held in trials]
    best_epochs: dict[int, list[int]] = {id(order): [] for order in validated}
    for (order, _, _), job, outcome in zip(trials, jobs, runner.run(jobs), strict=True):
        found[id(order)] += _networks(order, job, outcome)
        best_epochs[id(order)] += outcome.best.epoch.tolist()

    # On all of a part's rows: for as many epochs as were best on average, if that was asked.
    rest = [o for o in orders if id(o) not in best_epochs or stopping == "epochs"]
    jobs = [
        _job(order, order.candidate.seeds, rows, None, best_epochs.get(id(order))) for order in rest
    ]
    for order, job, outcome in zip(rest, jobs, runner.run(jobs), strict=True):
        networks = _networks(order, job, outcome)
        if earlier := found[id(order)]:  # restarts keep their ranking, at the validated level
            level = np.mean([n.estimate for n in earlier]) / np.mean([n.estimate for n in networks])
            networks = [n._replace(estimate=level * n.estimate) for n in networks]
        found[id(order)] = networks
    return [found[id(order)] for order in orders]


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
    if stopping == "epochs":
        seeds = np.resize(seeds, max(len(seeds), len(labels)))
    return [
        (seeds[place :: len(labels)], order.part.folds == label)
        for place, label in enumerate(labels[: len(seeds)])
    ]


def _job(
    order: Order,
    seeds: np.ndarray,
    rows: int,
    held: np.ndarray | None,
    best_epochs: list[int] | None = None,
) -> runner.Job:
    part, (net, trainer, epochs, *_) = order.part, order.candidate
    second_order = getattr(trainer, "second_order", False)
    size = Size(rows * net.sizes[-1], net.size, second_order)
    size.blocks_that_fit(len(seeds))
    if order.starts:
        starts = np.stack([start.weights for start in order.starts])
    else:
        starts = np.stack([flatten(small_normal(net, seed)) for seed in seeds])

    objective = objective_of(net, part, ... if held is None else ~held, rows)
    if order.candidate.by_evidence:
        # Always one decay a group, so that fresh and continued runs compile to the same code.
        decays = [start.decay for start in order.starts] or [trainer.decay]  # type: ignore[attr-defined]
        decay = np.median(decays, axis=0) + np.zeros(objective.groups.max() + 1)
        hold = 2 if order.starts else trainer.hold  # type: ignore[attr-defined]
        trainer = dataclasses.replace(trainer, decay=decay, hold=hold)  # type: ignore[type-var]
    task = Task(objective, trainer, round(np.mean(best_epochs)) if best_epochs else epochs)
    if held is not None:
        validation = objective_of(net, part, held, _rounded_up(max(int(held.sum()), rows // 3)))
        # First-order trainers take small steps, and stumble for longer on the way down.
        task = dataclasses.replace(
            task, validation=validation, patience=6.0 if second_order else 50.0
        )
    return runner.Job(task, starts, seeds, size)


def _networks(order: Order, job: runner.Job, outcome: runner.Outcome) -> list[Trained]:
    best, count = outcome.best, float(np.asarray(job.task.objective.count))
    determined = outcome.figures.get("effective_weights", 0.0)
    if job.task.validation is not None:
        estimates = best.validation_loss
    elif order.part.classes:
        estimates = best.loss + determined / count  # Akaike's correction
    else:
        estimates = best.loss / np.maximum(1 - determined / count, 0.01) ** 2  # Craven and Wahba's
    sound = np.isfinite(estimates) & (outcome.stop != Stop.DIVERGED.words)
    return [
        Trained(
            order.candidate.net,
            best.weights[member],
            max(float(estimates[member]), 1e-300) if sound[member] else math.inf,
            outcome.figures["decay"][member] if order.candidate.by_evidence else 0.0,
            int(seed),
            str(outcome.stop[member]),
            outcome.history["loss"][member, : outcome.epochs[member] + 1],
        )
        for member, seed in enumerate(job.seeds)
    ]
