"""Elman networks that learn a language from short strings, and the machines inside them.

A network reads a start mark and then one symbol a step. Taught with labels, its one output says
whether the string so far is in the language. Taught with good strings alone, it gives the chance
of each next symbol and of the end, and rejects a string that takes a step it thinks too unlikely.
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from jaxnet.core.network import Network, Params, propagate
from jaxnet.dynamic.sequences import elman, network_of, unroll
from jaxnet.engine.ensemble import Ensemble
from jaxnet.problems.machines import Machine, symbols

_MARGIN = 0.2  # a step is too unlikely below this share of the least likely one in training
_LEAST_STEPS = (
    2000  # fewer are repeated with other noise, or a network would learn the noise itself
)
_FINEST_CELL = 1 / 16  # of the hidden units' range, which is −1 to 1
_MOST_CELLS = 4000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Recognisers:
    """What `learn_language` returns. Arrays and `machines` have one entry a seed.

    Attributes:
        ensemble: The Elman networks.
        thresholds: The output above which a network accepts, or allows a next symbol.
        machines: The minimal machine that each network's hidden states make.
        mistakes: On how many training strings the network or its machine is wrong.
    """

    ensemble: Ensemble
    thresholds: np.ndarray
    machines: tuple[Machine, ...]
    mistakes: np.ndarray

    @property
    def best(self) -> int:
        """The place of the seed with the fewest mistakes, then states, then the lowest loss."""
        states = [machine.states for machine in self.machines]
        return int(np.lexsort((self.ensemble.loss, states, self.mistakes))[0])

    @property
    def machine(self) -> Machine:
        """The best seed's machine."""
        return self.machines[self.best]

    def accepts(self, strings: Iterable[str]) -> np.ndarray:
        """The networks' own verdicts: (seeds, strings)."""
        evidence = _evidence(self.ensemble, self.machine.alphabet, _listed(strings))
        return evidence > self.thresholds[:, None]

    def __repr__(self) -> str:
        agreeing = sum(machine == self.machine for machine in self.machines)
        return (
            f"{agreeing} of {len(self.machines)} Elman networks hold the machine of the best, seed "
            f"{self.ensemble.seeds[self.best]} ({self.mistakes[self.best]} training mistakes):\n"
            f"{self.machine}"
        )


def learn_language(
    strings: Iterable[str],
    accepted: Iterable[bool] | None = None,
    hidden: int = 6,
    trainer: Any = "lm",
    *,
    seeds: int | Iterable[int] = 10,
    epochs: int = 100,
    decay: float = 0.01,
    noise: float = 0.2,
) -> Recognisers:
    """Train Elman networks on strings, and extract each one's finite state machine.

    Args:
        strings: The examples. Each character is a symbol.
        accepted: Whether each is in the language. Without this, all are, and none else is known.
        hidden, trainer, seeds, epochs, decay, noise: As for `elman`.
    """
    strings = _listed(strings)
    if not (alphabet := "".join(sorted(set("".join(strings))))):
        raise ValueError("the strings hold no symbols")
    labels = np.ones(len(strings), bool) if accepted is None else np.array(list(accepted))
    if labels.shape != (len(strings),) or not np.isin(labels, (0, 1)).all():
        raise ValueError(f"accepted must hold True or False for each of the {len(strings)} strings")
    if accepted is None:
        x = [_one_hot(alphabet, string) for string in strings]
        y, output = [np.roll(each, -1, axis=0) for each in x], "softmax"  # the mark also ends
    else:
        (x, y), output = _labelled(alphabet, strings, labels), "logsig"
    copies = math.ceil(_LEAST_STEPS / sum(map(len, x))) if noise else 1
    ensemble = elman(
        x * copies,
        y * copies,
        hidden,
        trainer,
        seeds=seeds,
        epochs=epochs,
        output=output,
        decay=decay,
        noise=noise,
    )

    evidence = _evidence(ensemble, alphabet, strings)
    thresholds = _MARGIN * evidence.min(axis=1) if accepted is None else np.full(len(evidence), 0.5)
    machines, wrong = [], (evidence > thresholds[:, None]) != labels[None]
    for member, threshold in enumerate(thresholds):
        params = jax.tree.map(lambda leaf, member=member: leaf[member], ensemble.params)
        machines.append(extract(network_of(ensemble), params, alphabet, threshold))
        wrong[member] |= np.array([machines[-1].accepts(string) for string in strings]) != labels
    return Recognisers(ensemble, thresholds, tuple(machines), wrong.sum(axis=1))


def extract(net: Network, params: Params, alphabet: str, threshold: float) -> Machine:
    """The minimal machine of one network, by following its states through a grid of cells.

    The first state to reach a cell stands for all that do (Giles et al. 1992). The grid is as
    fine as `_MOST_CELLS` allows, so a network that drifts shows as a large machine.
    """
    cell = _FINEST_CELL
    while (machine := _explore(net, params, alphabet, threshold, cell)) is None:
        cell *= 2
    return machine.minimised()


def _explore(
    net: Network, params: Params, alphabet: str, threshold: float, cell: float
) -> Machine | None:
    marks, predicts = np.eye(len(alphabet) + 1), net.sizes[-1] > 1

    def following(state: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The hidden state and the outputs after each symbol, and last after the start mark."""
        hidden, last = propagate(net, params, np.vstack([marks, np.tile(state, (len(marks), 1)).T]))
        return list(zip(hidden.output.T, last.output.T, strict=True))

    states, moves = [following(np.zeros(net.sizes[1]))[-1]], []
    numbers: dict[bytes, int] = {}
    for state, outputs in states:  # which grows as cells are reached
        if len(states) > _MOST_CELLS:
            return None
        moves.append([-1] * len(alphabet))
        for symbol, (hidden, own) in enumerate(following(state)[:-1]):
            if not predicts or outputs[symbol] > threshold:
                key = np.round(np.nan_to_num(hidden) / cell).astype(int).tobytes()
                if key not in numbers:
                    numbers[key] = len(states)
                    states.append((hidden, own))
                moves[-1][symbol] = numbers[key]
    moves.append([-1] * len(alphabet))  # the dead state
    accepting = (*(bool(outputs[-1] > threshold) for _, outputs in states), False)
    return Machine(
        alphabet, tuple(tuple(to % len(moves) for to in row) for row in moves), accepting
    )


def _listed(strings: Iterable[str]) -> list[str]:
    listed = [] if isinstance(strings, str) else list(strings)
    if not listed or not all(isinstance(string, str) for string in listed):
        raise ValueError('strings must be a list of text, such as ["01", "110"]')
    return listed


def _one_hot(alphabet: str, string: str) -> np.ndarray:
    """(steps, symbols + 1), beginning with the start mark, which has the last column."""
    return np.eye(len(alphabet) + 1)[[-1, *symbols(alphabet, string)]]


def _labelled(
    alphabet: str, strings: Sequence[str], labels: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Sequences in which a string that begins a longer one is taught on the way."""
    untaught: dict[str, float] = {}
    for string, label in zip(strings, labels, strict=True):
        if untaught.setdefault(string, float(label)) != label:
            raise ValueError(f"{string!r} is labelled both as accepted and as rejected")
    x, y = [], []
    for string in sorted(untaught, key=len, reverse=True):
        if string in untaught:
            x.append(_one_hot(alphabet, string))
            y.append(np.array([untaught.pop(string[:n], np.nan) for n in range(len(string) + 1)]))
    return x, y


def _evidence(ensemble: Ensemble, alphabet: str, strings: Sequence[str]) -> np.ndarray:
    """(seeds, strings): the last output, or a predictor's chance of the least likely step."""
    x = [_one_hot(alphabet, string) for string in strings]
    runs = unroll(ensemble, x)
    if runs[0].shape[-1] == 1:
        return np.column_stack([run[:, -1, 0] for run in runs])
    steps = (run[:, np.roll(each, -1, axis=0) > 0] for run, each in zip(runs, x, strict=True))
    return np.column_stack([chances.min(axis=1) for chances in steps])
