"""Deterministic finite state machines."""

from typing import NamedTuple

import numpy as np


class Machine(NamedTuple):
    """A machine that starts in state 0. Two minimised machines are equal if their languages are."""

    alphabet: str
    moves: tuple[tuple[int, ...], ...]  # the next state, by state and symbol
    accepting: tuple[bool, ...]

    @property
    def states(self) -> int:
        return len(self.moves)

    @property
    def dead(self) -> list[int]:
        """The states that reject and are never left."""
        rows = enumerate(zip(self.moves, self.accepting, strict=True))
        return [state for state, (row, good) in rows if set(row) == {state} and not good]

    def accepts(self, string: str) -> bool:
        state = 0
        for symbol in symbols(self.alphabet, string):
            state = self.moves[state][symbol]
        return self.accepting[state]

    def minimised(self) -> "Machine":
        """The smallest machine of the same language (Moore 1956), numbered breadth first."""
        moves, block = np.array(self.moves), np.unique(self.accepting, return_inverse=True)[1]
        while True:
            futures = np.column_stack([block, block[moves]])
            _, example, finer = np.unique(futures, axis=0, return_index=True, return_inverse=True)
            if finer.max() == block.max():
                break
            block = finer
        merged, order = finer[moves[example]].tolist(), [int(finer[0])]
        number = {order[0]: 0}
        for state in order:  # which grows as states are reached
            for target in merged[state]:
                if target not in number:
                    number[target] = len(order)
                    order.append(target)
        return Machine(
            self.alphabet,
            tuple(tuple(number[target] for target in merged[state]) for state in order),
            tuple(bool(self.accepting[example[state]]) for state in order),
        )

    def __str__(self) -> str:
        lines = [f"state {' '.join(f'{symbol:>3}' for symbol in self.alphabet)}"]
        for state, (row, good) in enumerate(zip(self.moves, self.accepting, strict=True)):
            lines.append(f"{state:>5} {' '.join(f'{to:>3}' for to in row)}" + "  accepts" * good)
        return "\n".join(lines)


def symbols(alphabet: str, string: str) -> list[int]:
    """Each symbol's place in the alphabet."""
    if strange := set(string) - set(alphabet):
        raise ValueError(f"{min(strange)!r} is not in the alphabet {alphabet!r}")
    return [alphabet.index(symbol) for symbol in string]
