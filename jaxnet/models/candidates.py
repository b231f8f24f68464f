"""Which networks `fit` tries, and for how long: a function of the table's shape alone."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnet.core import checks, gram
from jaxnet.core.curvature import prefers_dual
from jaxnet.core.network import Network
from jaxnet.trainers.base import Trainer
from jaxnet.trainers.br import BayesianRegularisation, br
from jaxnet.trainers.registry import as_trainer
from jaxnet.trainers.scg import scg

# Work is counted in operations. One core does about 3e10 a second, but no clock is consulted.
_OVERHEAD = 3e6  # an epoch's fixed cost
_FIRST_ORDER_EPOCHS = 1000


class Shape(NamedTuple):
    """A table, as far as the plan may know it."""

    rows: int
    features: int
    outputs: int
    classes: bool

    @property
    def budget(self) -> float:
        """The work for a default fit: it grows with the rows, then much more slowly."""
        return 6e8 * min(self.rows + 100, 5000) * max(self.rows / 10_000, 1) ** 0.5


class Candidate(NamedTuple):
    """A shape of network, and how to train it."""

    net: Network
    trainer: Trainer
    epochs: int
    seeds: np.ndarray
    may_extend: bool = True  # the user has not fixed the epochs

    @property
    def by_evidence(self) -> bool:
        """Whether its trainer guards against overfitting with no validation rows."""
        return isinstance(self.trainer, BayesianRegularisation)


def plan(
    shape: Shape,
    folds: int,
    hidden: Any,
    trainer: Any,
    seeds: Any,
    epochs: int | None,
    single: bool,
) -> list[Candidate]:
    """The candidates, with whatever the user has fixed. `single` asks for printable networks."""
    if hidden is not None:
        nets = [network(shape, sizes) for sizes in hidden_choices(hidden)]
    elif single:
        nets = [network(shape, sizes) for sizes in ((), (2,), (4,), (8,), (12,))]
    else:
        nets = _ladder(shape)

    candidates = []
    for net in dict.fromkeys(nets):
        work = epoch_work(net, shape.rows) * (folds - 1)
        affordable = 0.6 * shape.budget / max(len(nets) - 2, 1) / work
        # Where the weights, not the rows, make curvature too dear, do without it.
        heavy = epoch_work(net, min(shape.rows, 5000)) > 3e10
        chosen = as_trainer(trainer) if trainer is not None else scg() if heavy else br()
        own = Candidate(net, chosen, _FIRST_ORDER_EPOCHS, np.arange(folds))
        if getattr(chosen, "second_order", False):
            length = int(np.clip(affordable, 30, 100))
            repeats = int(np.clip(affordable / length, 1, 3)) if len(net.sizes) > 2 else 1
            own = own._replace(epochs=length, seeds=np.arange(folds * repeats))
        if epochs is not None:
            own = own._replace(
                epochs=checks.whole_number("epochs", epochs, least=1), may_extend=False
            )
        candidates.append(own if seeds is None else own._replace(seeds=checks.seed_list(seeds)))
    return candidates


def continued(candidate: Candidate, shape: Shape, share: float) -> Candidate:
    """The candidate for the second stage, where its share of the mixture buys it more epochs."""
    work = epoch_work(candidate.net, shape.rows) * len(candidate.seeds)
    epochs = int(np.clip(0.4 * share * shape.budget / work, 15, 150))
    return candidate._replace(epochs=epochs) if candidate.may_extend else candidate


def hidden_choices(hidden: Any) -> list[tuple[int, ...]]:
    """`fit`'s argument as a list of hidden layers' sizes: 8, (8, 4), or a list of such."""
    choices = list(hidden) if isinstance(hidden, list | range | np.ndarray) else [hidden]
    if not choices:
        raise ValueError("hidden lists no sizes")
    layers = [tuple(each) if isinstance(each, Sequence) else (each,) for each in choices]
    sizes = [tuple(checks.whole_number("hidden", size) for size in each) for each in layers]
    return [() if each == (0,) else each for each in sizes]


def network(shape: Shape, hidden: tuple[int, ...], *, linear_path: bool = False) -> Network:
    """Tansig hidden layers, and the output that the task needs."""
    output = "purelin" if not shape.classes else "logsig" if shape.outputs == 1 else "softmax"
    skips = [(0, len(hidden) + 1)] if hidden and linear_path else []
    return Network(
        (shape.features, *hidden, shape.outputs), ["tansig"] * len(hidden) + [output], skips
    )


def epoch_work(net: Network, rows: int) -> float:
    """The operations in an epoch of `br`: the curvature, then its factorisations."""
    errors, weights = rows * net.sizes[-1], net.size
    if prefers_dual(errors, weights):
        return _OVERHEAD + 6 * errors**2 * weights + errors**3
    products = sum(block.operations for block in gram.plan(net.shapes))
    return (
        _OVERHEAD
        + rows * (1.3 * products + 200 * sum(net.sizes[1:]))
        + 1.3 * weights**3
        + 150 * weights**2
    )


def _ladder(shape: Shape) -> list[Network]:
    """No hidden layer, a narrow one, a wide one, and two layers, sized to the table."""
    most = min(max(0.6 * shape.rows * shape.outputs, 60), 700)

    def widest(depth: int, weights: float, least: int) -> tuple[int, ...]:
        fitting = (h for h in range(40, least, -1) if network(shape, (h,) * depth).size <= weights)
        return (next(fitting, least),) * depth

    least = math.ceil(2 * math.sqrt(shape.outputs)) + 2
    ladder = [
        (),
        widest(1, most / 4, least - 1),
        widest(1, most * 0.7, 2 * least),
        widest(2, most, least + 2),
    ]
    return [network(shape, hidden, linear_path=shape.outputs == 1) for hidden in ladder]
