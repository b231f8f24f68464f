"""The networks of `fit(structure=...)`: grown or pruned, to the size that held-out rows prefer."""

from typing import Any

import numpy as np

from jaxnet.core import connections
from jaxnet.core.initial import small_normal
from jaxnet.core.losses import as_loss
from jaxnet.core.network import Network, Params, flatten, unflatten
from jaxnet.core.network_objective import NetworkObjective
from jaxnet.engine import runner
from jaxnet.engine.loop import Task
from jaxnet.engine.machine import Size
from jaxnet.models import candidates
from jaxnet.models.model import Model
from jaxnet.models.training import Order, Result, Trained
from jaxnet.structure import growing, pruning
from jaxnet.trainers.br import br

_MOST_UNITS = 20  # in a cascade
_UNPRUNED_WEIGHTS = 120
_UNPRUNED_EPOCHS = 100
_CLASS_DECAY = 0.05
_MARGIN = 1.05  # a smaller pruned network is preferred until its held-out loss is this much worse
_CLASS_MARGIN = 0.03  # once every class is right, log loss would still reward each further weight


def train(order: Order) -> Result:
    """A network for each seed. It holds out one of the part's folds, whose rows choose its size."""
    part, seeds = order.part, order.candidate.seeds
    assert order.candidate.structure is not None
    structure, hidden = order.candidate.structure
    x, y, emphasis = part.x, part.y, part.emphasis
    if len(x) < 2:
        raise ValueError(f"to {structure}, each fold must leave two rows; give more rows or folds")
    shape = candidates.Shape(len(x), x.shape[1], y.shape[1], part.classes)
    # Rows of no weight round the length up, so that a table's folds share compiled code.
    padding = (0, -len(x) % 128)
    x, y = (np.pad(table, (padding, (0, 0)), mode="edge") for table in (x, y))
    splits = [
        (np.pad(emphasis * ~held, padding), np.pad(emphasis * held, padding))
        for held in _held_out(part.folds, seeds)
    ]
    method = _grown if structure == "grow" else _pruned
    net, params, losses = method(shape, x, y, splits, seeds, hidden)
    networks = [
        Trained(net, weights, loss + 1e-12, seed=int(seed), stop=f"size chosen by {structure}")
        for weights, loss, seed in zip(flatten(params), losses, seeds, strict=True)
    ]
    return Result(networks, np.full_like(part.y, np.nan))


def dropped_columns(model: Model) -> list[str]:
    """The columns that pruning has cut off from every member of a model."""
    live = [connections.live_units(m.net, m.params)[0].any(axis=0) for m in model.committee]
    features = model.encoding.features
    used = {features[place].column for place in np.flatnonzero(np.any(live, axis=0))}
    return [model.encoding.names[place] for place in sorted({f.column for f in features} - used)]


def _held_out(folds: np.ndarray, seeds: np.ndarray) -> list[np.ndarray]:
    """The rows that each seed holds out. A label of −1 is never held out."""
    if np.ptp(folds) == 0:  # the part is a single fold, so it must be divided here
        folds = np.arange(len(folds)) % 4
    labels = np.unique(folds[folds >= 0])
    return [folds == labels[(seeds[0] + place) % len(labels)] for place in range(len(seeds))]


def _grown(
    shape: candidates.Shape, x: Any, y: Any, splits: list[Any], seeds: np.ndarray, hidden: Any
) -> tuple[Network, Params, np.ndarray]:
    if hidden is not None and len(hidden) != 1:
        raise ValueError(f"to grow a network, hidden is the most units to add, not {hidden or 0}")
    output = str(candidates.network(shape, ()).transfers[-1])
    capacity = _MOST_UNITS if hidden is None else hidden[0]
    frame = growing.Frame(shape.features, capacity, shape.outputs, "tansig", output)
    tables = [[growing.Cascade.on_table(frame, x, y, rows) for rows in split] for split in splits]
    jobs = [
        growing.job(training, validation, seed[None])
        for (training, validation), seed in zip(tables, seeds, strict=True)
    ]
    best = [outcome.best for outcome in runner.run(jobs)]
    net, params = frame.network(frame.matrix(np.vstack([each.weights for each in best])))
    return net, params, np.concatenate([each.validation_loss for each in best])


def _pruned(
    shape: candidates.Shape, x: Any, y: Any, splits: list[Any], seeds: np.ndarray, hidden: Any
) -> tuple[Network, Params, np.ndarray]:
    if hidden is None:
        hidden = (int(np.clip(_UNPRUNED_WEIGHTS // (shape.features + shape.outputs), 4, 12)),)
    net = candidates.network(shape, hidden)
    error = as_loss("crossentropy" if shape.classes else "mse", net)
    tables = [
        [NetworkObjective.on_table(net, x, y, rows[:, None], error) for rows in split]
        for split in splits
    ]
    size = Size(y.size, net.size, True)
    unpruned = runner.run(
        [
            runner.Job(
                Task(training, br(), _UNPRUNED_EPOCHS),
                flatten(small_normal(net, seed))[None],
                seed[None],
                size,
                vmapped=False,
            )
            for (training, _), seed in zip(tables, seeds, strict=True)
        ]
    )
    decay = _CLASS_DECAY if shape.classes else np.nan
    pruner = pruning.Pruner(epochs=10, share=0.05, trials=1, decay=decay, method="obs", wrong=None)
    jobs = [
        pruning.job(training, validation, pruner, start.best.weights, seed[None])
        for (training, validation), start, seed in zip(tables, unpruned, seeds, strict=True)
    ]
    chosen, losses = [], []
    for outcome in runner.run(jobs):
        path = outcome.history["validation_loss"][0]
        last = np.flatnonzero(path <= _MARGIN * np.nanmin(path) + _CLASS_MARGIN * shape.classes)[-1]
        chosen.append(flatten(outcome.history["params"])[0, last])
        losses.append(path[last])
    params = connections.without_dead_ends(net, unflatten(net, np.stack(chosen)))
    return *connections.compact(net, params), np.array(losses)
