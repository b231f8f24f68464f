"""The Reber grammar and the Tomita languages, as minimal machines, and strings to try them on."""

import itertools

import numpy as np

from jaxnet.core import checks
from jaxnet.problems.machines import Machine

# Each state's moves as symbol and next state; any other symbol is fatal. Then the accepting states.
_TOMITA = (
    (["1>0"], [0]),
    (["1>1", "0>0"], [0]),
    (["0>0 1>1", "0>2 1>0", "0>3", "0>2 1>3"], [0, 1, 3]),
    (["0>1 1>0", "0>2 1>0", "1>0"], [0, 1, 2]),
    (["0>1 1>2", "0>0 1>3", "0>3 1>0", "0>2 1>1"], [0]),
    (["0>1 1>2", "0>2 1>0", "0>0 1>1"], [0]),
    (["0>0 1>1", "0>2 1>1", "0>2 1>3", "1>3"], [0, 1, 2, 3]),
)
_REBER = (["B>1", "T>2 P>3", "S>2 X>4", "T>3 V>5", "X>3 S>6", "P>4 V>6", "E>7", ""], [7])


def tomita(number: int) -> Machine:
    """One of Tomita's seven languages over 0 and 1.

    1: only 1s. 2: repeats of 10. 3: no odd run of 1s is followed, however much later, by an odd
    run of 0s. 4: no 000. 5: even numbers of both symbols. 6: the two counts differ by a multiple
    of 3. 7: 0*1*0*1*.
    """
    if checks.whole_number("number", number, least=1) > len(_TOMITA):
        raise ValueError(f"there are {len(_TOMITA)} Tomita languages, not {number}")
    return _machine("01", *_TOMITA[number - 1])


def reber() -> Machine:
    """Reber's grammar, with B at the beginning and E at the end."""
    return _machine("BEPSTVX", *_REBER)


def _machine(alphabet: str, states: list[str], accepting: list[int]) -> Machine:
    dead = len(states)
    rules = [dict(move.split(">") for move in state.split()) for state in [*states, ""]]
    moves = tuple(tuple(int(rule.get(symbol, dead)) for symbol in alphabet) for rule in rules)
    return Machine(alphabet, moves, tuple(k in accepting for k in range(dead + 1))).minimised()


def all_strings(alphabet: str, longest: int) -> list[str]:
    """Every string up to this length, the empty one first."""
    lengths = range(checks.whole_number("longest", longest) + 1)
    return ["".join(each) for n in lengths for each in itertools.product(alphabet, repeat=n)]


def walks(machine: Machine, count: int, longest: int, seed: int = 0) -> list[str]:
    """Strings made as Reber's were: each step picks evenly among the allowed symbols and the end.

    A walk that outgrows `longest` is dropped, so there may be fewer than `count`.
    """
    rng, dead, strings = np.random.default_rng(seed), machine.dead, []
    for _ in range(checks.whole_number("count", count)):
        state, string = 0, ""
        while len(string) <= longest and state not in dead:
            allowed = [k for k, target in enumerate(machine.moves[state]) if target not in dead]
            if (choice := rng.integers(len(allowed) + machine.accepting[state])) == len(allowed):
                strings.append(string)
                break
            state = machine.moves[state][allowed[choice]]
            string += machine.alphabet[allowed[choice]]
    return strings


def sentences(machine: Machine, count: int, longest: int, seed: int = 0) -> list[str]:
    """Random strings of the language: a length is drawn first, then any string of that length."""
    rng, moves = np.random.default_rng(seed), np.array(machine.moves)
    ways = [np.array(machine.accepting, float)]  # in proportion, to end well in so many steps
    for _ in range(checks.whole_number("longest", longest)):
        counts = ways[-1][moves].sum(axis=1)
        ways.append(counts / (counts.max() or 1))
    if not (lengths := [length for length, each in enumerate(ways) if each[0]]):
        raise ValueError(f"the language has no string of at most {longest} symbols")
    strings = []
    for length in rng.choice(lengths, count):
        state, string = 0, ""
        for left in reversed(range(length)):
            odds = ways[left][moves[state]].cumsum()
            symbol = int(np.searchsorted(odds, odds[-1] * rng.random(), side="right"))
            state, string = moves[state, symbol], string + machine.alphabet[symbol]
        strings.append(string)
    return strings


def trial_strings(machine: Machine, count: int, longest: int, seed: int = 0) -> list[str]:
    """A hard test: `count` sentences, each again with one slip, and as many random strings."""
    rng, good = np.random.default_rng([seed, 1]), sentences(machine, count, longest, seed)
    letters, slips, noise = list(machine.alphabet), [], []
    for string in good:
        place, (dropped, added) = (
            rng.integers(len(string) + 1),
            rng.choice([(1, 0), (0, 1), (1, 1)]),
        )
        slip = string[:place] + "".join(rng.choice(letters, added)) + string[place + dropped :]
        slips.append(slip[:longest])
        noise.append("".join(rng.choice(letters, len(string))))
    return good + slips + noise
