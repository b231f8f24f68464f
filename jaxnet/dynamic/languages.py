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

from jaxnet.core import checks
from jaxnet.core.network import Network, Params, propagate
from jaxnet.dynamic.sequences import elman, network_of, unroll
from jaxnet.engine.ensemble import Ensemble
from jaxnet.problems.grammars import trial_strings
from jaxnet.problems.machines import Machine, symbols

_MARGIN = 0.2  # a step is too unlikely below this share of the least likely one in training
_LEAST_STEPS = 2000  # fewer are repeated with other noise, or a network would learn the noise
_MOST_BAD = 3  # sequences with no good string in them, for each that has one
_PROBED = 20  # times the longest training string; a drift too slow for the grid shows by then
_FINEST_CELL = 1 / 16  # of the hidden units' range, which is −1 to 1
_MOST_CELLS = 2000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Recognisers:
    """What `learn_language` returns. Arrays and `machines` have one entry a seed.

    Attributes:
        ensemble: The Elman networks.
        thresholds: The output above which a network accepts, or allows a next symbol.
        machines: The minimal machine that each network's hidden states make.
        mistakes: On how many training strings the network or its machine is wrong.
        best: The place of the chosen seed: with the fewest mistakes, then the fewest states, and
            then the network that follows its own machine most faithfully on long strings.
    """

    ensemble: Ensemble
    thresholds: np.ndarray
    machines: tuple[Machine, ...]
    mistakes: np.ndarray
    best: int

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
    seeds: int | Iterable[int] = 20,
    epochs: int = 40,
    decay: float = 0.01,
    noise: float = 0.1,
) -> Recognisers:
    """Train Elman networks on strings, and extract each one's finite state machine.

    Args:
        strings: The examples. Each character is a symbol.
        accepted: Whether each is in the language. Without this, all are, and none else is known.
        hidden, trainer, seeds, epochs, decay, noise: As for `elman`, which runs twice: first
            without the noise, and then with it.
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
    settings: dict[str, Any] = {
        "seeds": checks.seed_list(seeds),
        "epochs": epochs,
        "output": output,
        "decay": decay,
    }
    # Noise makes a solution firm, but hides the way to one, so it comes second.
    ensemble = elman(x * copies, y * copies, hidden, trainer, **settings)
    ensemble = elman(
        x * copies, y * copies, hidden, trainer, **settings, noise=noise, params=ensemble.params
    )

    evidence = _evidence(ensemble, alphabet, strings)
    thresholds = _MARGIN * evidence.min(axis=1) if accepted is None else np.full(len(evidence), 0.5)
    machines, wrong = [], (evidence > thresholds[:, None]) != labels[None]
    for member, threshold in enumerate(thresholds):
        params = jax.tree.map(lambda leaf, member=member: leaf[member], ensemble.params)
        machines.append(extract(network_of(ensemble), params, alphabet, threshold))
        wrong[member] |= np.array([machines[-1].accepts(string) for string in strings]) != labels

    mistakes, states = wrong.sum(axis=1), np.array([machine.states for machine in machines])
    machine = machines[np.lexsort((ensemble.loss, states, mistakes))[0]]
    probes, longest = strings, _PROBED * max(map(len, strings))
    if any(machine.accepting) and machine.states <= longest:
        probes = trial_strings(machine, 60, longest)
    verdicts = _evidence(ensemble, alphabet, probes) > thresholds[:, None]
    slips = np.sum(verdicts != np.array([[machine.accepts(probe) for probe in probes]]), axis=1)
    best = int(np.lexsort((ensemble.loss, slips, states, mistakes))[0])
    return Recognisers(ensemble, thresholds, tuple(machines), mistakes, best)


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
    # Noise would drown a few good strings among many bad ones, so they are repeated.
    good = [k for k, targets in enumerate(y) if np.any(targets == 1)]
    more = good * (len(x) // (_MOST_BAD * len(good)) if good else 0)
    return x + [x[k] for k in more], y + [y[k] for k in more]


def _evidence(ensemble: Ensemble, alphabet: str, strings: Sequence[str]) -> np.ndarray:
    """(seeds, strings): the last output, or a predictor's chance of the least likely step."""
    x = [_one_hot(alphabet, string) for string in strings]
    runs = unroll(ensemble, x)
    if runs[0].shape[-1] == 1:
        return np.column_stack([run[:, -1, 0] for run in runs])
    steps = (run[:, np.roll(each, -1, axis=0) > 0] for run, each in zip(runs, x, strict=True))
    return np.column_stack([chances.min(axis=1) for chances in steps])
