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

# Work is counted in operations. One core does about 5e10 a second, but no clock is consulted.
_OVERHEAD = 3e6  # an epoch's fixed cost
_HEAVIEST_EPOCH = 3e10  # past this, so many weights make curvature too dear
_FIRST_STAGE = 0.6  # of the budget
SHORT_RUN = 30  # epochs, after which networks on scarce, noisy rows mostly learn the noise
_PRECISE = 0.005  # a training loss, on standardised targets, that shows there is little noise
_MANY_FEATURES = 30
_WIDE_UNITS = {"poslin": 48, "radbas": 50}  # unequal, since tables name a network by its sizes
_WIDE_EPOCHS, _WIDE_DECAY = 100, 0.2
_SLOW_EPOCHS = 1000  # for a first-order trainer


class Shape(NamedTuple):
    """A table, as far as the plan may know it."""

    rows: int
    features: int
    outputs: int
    classes: bool

    @property
    def budget(self) -> float:
        """The work for a default fit: it grows with the rows, then much more slowly."""
        return 4e8 * min(self.rows, 4500) * max(self.rows / 10_000, 1) ** 0.5

    def scarce_for(self, net: Network) -> bool:
        """Whether the network has weights enough to learn much of these rows' noise."""
        return 7 * net.size > self.rows * self.outputs


class Structure(NamedTuple):
    """How a network finds its own size."""

    method: str  # "grow" or "prune"
    hidden: tuple[int, ...] | None  # the most units to grow, or the layers to prune


class Candidate(NamedTuple):
    """A shape of network, and how to train it."""

    net: Network
    trainer: Trainer
    epochs: int
    seeds: np.ndarray
    fixed: bool = False  # the user chose the epochs or the seeds
    decay: float = 0.0  # a fixed weight decay, for a network too wide for `br`
    scarce: bool = False  # it has few rows for its weights, and its epochs are ours to cut
    structure: Structure | None = None  # with one, only the seeds above apply

    @property
    def by_evidence(self) -> bool:
        return isinstance(self.trainer, BayesianRegularisation)

    @property
    def regularised(self) -> bool:
        """Whether it guards against overfitting with no validation rows."""
        return (self.by_evidence or self.decay > 0) and not self.structure

    def overfits(self, curves: Sequence[np.ndarray], unseen_loss: float) -> bool:
        """Whether these learning curves have levelled off in noise, which they would now learn."""
        earlier, last = np.median([curve[-4:][[0, -1]] for curve in curves], axis=0)
        return self.scarce and bool(max(_PRECISE, 0.7 * earlier) < last < unseen_loss / 1.5)


def plan(
    shape: Shape,
    folds: int,
    hidden: Any,
    trainer: Any,
    seeds: np.ndarray | None,
    epochs: int | None,
    single: bool,
    structure: str | None,
) -> list[Candidate]:
    """The candidates, with whatever the user has fixed. `single` asks for printable networks."""
    if hidden is not None:
        nets = [network(shape, sizes) for sizes in hidden_choices(hidden)]
    elif single:
        nets = [network(shape, sizes) for sizes in ((), (3,), (6,), (12,))]
    else:
        nets = _ladder(shape)
    nets = list(dict.fromkeys(nets))

    # Every candidate gets as many epochs as every other, so the dearest takes most of the work.
    round_of_epochs = (folds - 1) * sum(epoch_work(net, shape.rows) for net in nets)
    affordable = _FIRST_STAGE * shape.budget / round_of_epochs
    repeats = int(np.clip(affordable / 45, 1, 4))
    length = int(np.clip(affordable / repeats, 40, 120))

    trainers = [
        _default_trainer(net, shape, single) if trainer is None else as_trainer(trainer)
        for net in nets
    ]
    fixed = epochs is not None or seeds is not None
    seeds = np.arange(folds * repeats) if seeds is None else seeds
    candidates = [
        Candidate(net, own, epochs or (length if _is_quick(own) else _SLOW_EPOCHS), seeds, fixed)
        for net, own in zip(nets, trainers, strict=True)
    ]
    if structure is not None:
        largest = None if hidden is None else hidden_choices(hidden)[-1]
        return [candidates[0]._replace(structure=Structure(structure, largest))]
    if hidden is not None or trainer is not None or single:
        return candidates
    worth_saving = length < 3 * SHORT_RUN  # more epochs than that means that they are cheap
    if worth_saving and not fixed and not shape.classes:
        candidates = [
            c._replace(scarce=c.by_evidence and shape.scarce_for(c.net)) for c in candidates
        ]
    length = epochs or _WIDE_EPOCHS
    wide = [Candidate(net, scg(), length, seeds, True, _WIDE_DECAY) for net in _wide(shape)]
    return candidates + wide


def _wide(shape: Shape) -> list[Network]:
    """Many units: the best for classes and many inputs, where `br` can afford few.

    Rectified ones suit rules and trends, and Gaussian ones classes that form clusters.
    """
    many = shape.features > _MANY_FEATURES
    transfers = ["poslin", "radbas"] if shape.classes else ["poslin"] * many
    output = network(shape, ()).transfers[-1]
    return [
        Network((shape.features, _WIDE_UNITS[transfer], shape.outputs), [transfer, output])
        for transfer in transfers
    ]


def _is_quick(trainer: Trainer) -> bool:
    return getattr(trainer, "second_order", False)


def continued(candidate: Candidate, shape: Shape, share: float, overfits: bool) -> list[Candidate]:
    """The second stage, where a share of the mixture buys more epochs, or else fresh seeds."""
    if candidate.fixed:
        return [candidate]
    linear = len(candidate.net.sizes) == 2  # it has one minimum
    seeds = candidate.seeds[: 1 if linear else math.ceil(2 * share * len(candidate.seeds))]
    if overfits and not linear:
        fresh = candidate._replace(epochs=SHORT_RUN, seeds=seeds + len(candidate.seeds))
        return [candidate._replace(epochs=SHORT_RUN // 3, seeds=seeds), fresh]
    work = epoch_work(candidate.net, shape.rows) * len(seeds)
    epochs = int(np.clip((1 - _FIRST_STAGE) * share * shape.budget / work, 15, 100))
    return [candidate._replace(epochs=epochs, seeds=seeds)]


def _default_trainer(net: Network, shape: Shape, single: bool) -> Trainer:
    if epoch_work(net, min(shape.rows, 5000)) > _HEAVIEST_EPOCH:
        return scg()
    if len(net.sizes) == 2:  # with one decay this is ridge regression
        return br(1.0, pooling=math.inf, hold=1, every=1)
    tempering = 0.0 if single or shape.classes else 0.2
    # One hidden layer lets inputs fade out; two keep them all, which suits other tables.
    pooling = 0.05 if len(net.sizes) == 3 else math.inf
    # With rows to spare, convergence limits accuracy. On scarce rows it only reaches the noise.
    accelerated = not shape.classes and not shape.scarce_for(net)
    return br(pooling=pooling, tempering=tempering, accelerated=accelerated)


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
    """No hidden layer, one, and two, sized to the table."""
    errors = shape.rows * shape.outputs
    least = math.ceil(2 * math.sqrt(shape.outputs)) + 4

    def widest(depth: int, weights: float) -> tuple[int, ...]:
        fitting = (h for h in range(40, least, -1) if network(shape, (h,) * depth).size <= weights)
        return (next(fitting, least),) * depth

    ladder = [(), widest(1, min(0.4 * errors, 250)), widest(2, min(11 * errors**0.5, 620))]
    nets = [network(shape, hidden, linear_path=shape.outputs == 1) for hidden in ladder]
    # Where even the narrowest are dear, the wide candidates stand in for them.
    dear = [net for net in nets[1:] if 1500 * epoch_work(net, shape.rows) > shape.budget]
    dropped = dear if shape.outputs > 2 else nets[2:] if shape.features > _MANY_FEATURES else []
    return [net for net in nets if not (_wide(shape) and net in dropped)]
