"""Elman networks, h(t) = tanh(W·x(t) + V·h(t − 1) + b), trained by exact derivatives through time.

Such a network is an ordinary one whose last inputs are its own hidden layer, one step earlier.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.initial import small_normal
from jaxnet.core.losses import Loss, as_loss
from jaxnet.core.network import Network, Params, as_params, flatten, unflatten
from jaxnet.core.objective import Penalised
from jaxnet.core.transfers import lookup
from jaxnet.dynamic.objective import RecurrentObjective, in_lanes
from jaxnet.dynamic.recurrence import Drive, Loop
from jaxnet.engine import runner
from jaxnet.engine.ensemble import Ensemble
from jaxnet.engine.loop import Task
from jaxnet.trainers.registry import as_trainer


def elman(
    x: Sequence[ArrayLike],
    y: Sequence[ArrayLike],
    hidden: int = 8,
    trainer: Any = "lm",
    *,
    seeds: int | Iterable[int] = 1,
    epochs: int = 100,
    goal: float | None = None,
    output: str = "purelin",
    decay: float = 0.0,
    noise: float = 0.0,
    params: Params | None = None,
) -> Ensemble:
    """Train an Elman network from each seed, with the data exactly as given. `unroll` runs them.

    Args:
        x: A list of sequences of any lengths, each (steps, inputs). Each starts from h = 0.
        y: Their targets, each (steps, outputs). A NaN is skipped, as on all steps but the last.
        hidden: Units in the layer that is fed back.
        trainer: As for `train`: such as `lm()` or its name, or an optax optimiser.
        seeds: Such as `range(10)`; a number N means seeds 0 to N − 1.
        epochs: The most epochs for each seed.
        goal: Stop when the mean loss is this low.
        output: "purelin", with squared error; or "logsig" or "softmax", with cross-entropy.
        decay: Adds decay·Σw² to the summed loss.
        noise: The standard deviation of noise added to h in training, the same in every epoch
            and for every seed. It makes a network hold its states firmly, so that they last.
        params: Starting parameters in place of random ones: one set, or one for each seed.
    """
    trainer, seeds = as_trainer(trainer), checks.seed_list(seeds)
    hidden = checks.whole_number("hidden", hidden, least=1)
    checks.one_of("output", output, ("purelin", "logsig", "softmax"))
    (inputs, lengths), (targets, own) = _joined("x", x, None), _joined("y", y, None, gaps=True)
    if lengths != own:
        raise ValueError("each sequence of x needs a sequence of y with as many steps")
    if output == "softmax":  # a step's probabilities stand or fall together
        targets = np.where(np.isnan(targets).any(axis=1, keepdims=True), np.nan, targets)
    if np.isnan(targets).all():
        raise ValueError("every target in y is NaN")
    if output != "purelin" and (np.nanmin(targets) < 0 or np.nanmax(targets) > 1):
        raise ValueError(f"a {output} output needs y between 0 and 1")

    net = Network((inputs.shape[1] + hidden, hidden, targets.shape[1]), ("tansig", output))
    error = as_loss("mse" if output == "purelin" else "crossentropy", net)
    noise = checks.number("noise", noise, "[0, inf)")
    objective, places = _objective(net, inputs, lengths, targets, error, noise)
    task = Task(
        Penalised(objective, checks.number("decay", decay, "[0, inf)")),
        trainer,
        checks.whole_number("epochs", epochs),
        -math.inf if goal is None else checks.number("goal", goal, "(-inf, inf)"),
    )
    size = objective.size(getattr(trainer, "second_order", False))
    size.blocks_that_fit(len(seeds))  # refuse now, before anything large is allocated
    if params is None:
        starts = np.stack([flatten(small_normal(net, int(seed))) for seed in seeds])
    elif len(given := np.atleast_2d(flatten(as_params(net, params)))) in (1, len(seeds)):
        starts = np.broadcast_to(given, (len(seeds), net.size))
    else:
        raise ValueError(f"params holds {len(given)} members but there are {len(seeds)} seeds")
    (outcome,) = runner.run([runner.Job(task, starts, seeds, size)])

    best, (objective, places) = outcome.best, _objective(net, inputs, lengths, targets, error)
    outputs = (lookup(output).apply(objective.outputs(w[None], places)) for w in best.weights)
    mse = np.array([np.mean((each[0] - targets)[~np.isnan(targets)] ** 2) for each in outputs])
    return Ensemble.of(net, seeds, unflatten(net, best.weights), mse, outcome)


def unroll(ensemble: Ensemble, x: Sequence[ArrayLike]) -> list[np.ndarray]:
    """Run Elman networks through a list of sequences: (seeds, steps, outputs) for each."""
    net = network_of(ensemble)
    inputs, lengths = _joined("x", x, net.sizes[0] - net.sizes[1])
    objective, places = _objective(net, inputs, lengths, np.zeros((len(inputs), net.sizes[-1])))
    outputs = lookup(net.transfers[-1]).apply(objective.outputs(flatten(ensemble.params), places))
    return np.split(outputs, np.cumsum(lengths)[:-1], axis=1)


def network_of(ensemble: Ensemble) -> Network:
    net = ensemble.net
    if not isinstance(net, Network) or len(net.sizes) != 3 or net.sizes[0] <= net.sizes[1]:
        raise ValueError("these are not Elman networks; train some with `elman`")
    return net


def _joined(
    name: str, sequences: Any, columns: int | None, *, gaps: bool = False
) -> tuple[np.ndarray, list[int]]:
    """The sequences end to end, and their lengths."""
    listed = isinstance(sequences, list | tuple) or getattr(sequences, "ndim", 0) == 3
    if not listed or not len(sequences) or not np.ndim(sequences[0]):
        raise ValueError(f"{name} must be a list of sequences; write a single one as [{name}]")
    tables = []
    for number, sequence in enumerate(sequences):
        tables.append(checks.as_table(f"{name}[{number}]", sequence, columns, gaps=gaps))
        columns = tables[0].shape[1]
    return np.concatenate(tables), [len(table) for table in tables]


def _objective(
    net: Network,
    x: np.ndarray,
    lengths: list[int],
    y: np.ndarray,
    error: Loss | None = None,
    noise: float = 0.0,
) -> tuple[RecurrentObjective, np.ndarray]:
    """The loss on the last net input. Sequences share lanes, so that few steps are padding."""
    rows: list[int] = []
    steps, keep = max(lengths), np.ones((len(x), 1, 1), bool)
    for start, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        if (room := -len(rows) % steps) < length:
            rows += [-1] * room
        rows += range(start, start + length)
        keep[start] = False
    loop, places = Loop(Network(net.sizes), (1,), 1), in_lanes(np.array(rows), steps)
    drive = Drive(x, keep, np.random.default_rng(0).normal(0, noise, (len(x), 1, loop.units)))
    return RecurrentObjective.packed(loop, places, drive, y, error=error), places
