"""Values that scaling cannot accommodate."""

import numpy as np

MAX_VALUE = 1e306  # the difference of two must be finite, with room to spare
_WILD, _STRAY = 1000, 5  # times further from the middle than the rest of a column


def require_tame(name: str, cells: np.ndarray, rows: np.ndarray) -> None:
    """Refuse a few values so far out that, once scaled, all the others would look the same."""
    wild = np.abs(cells) > MAX_VALUE
    cause = f"past the limit of {MAX_VALUE:g}; give it in larger units"
    if not wild.any():
        wild = _past_a_jump(cells, _WILD, share=0.05)
        cause = (
            f"over {_WILD:,} times further out than the rest; if it is a slip or a code for a gap, "
            f"mend it or leave a gap, and if it is real, give the column as a logarithm"
        )
    if wild.any():
        at = wild.argmax()
        raise ValueError(
            f"column {name!r} has {cells[at]:g} at row {rows[at]} (counting from 0), {cause}"
        )


def strays(cells: np.ndarray) -> np.ndarray:
    """The few values that lie far from the rest, though not so far as to be refused."""
    return _past_a_jump(cells, _STRAY, share=0.01)


def _past_a_jump(cells: np.ndarray, times: float, share: float) -> np.ndarray:
    """The cells beyond a gap of this ratio, if they are one or at most this share of all."""
    distinct = np.unique(cells[~np.isnan(cells)])
    if len(distinct) <= 10:
        return np.zeros(len(cells), bool)
    middle = distinct[len(distinct) // 2]
    away = np.sort(np.abs(distinct - middle))[len(distinct) // 2 :]
    # The heavier the tail below a jump, the larger the jump must be.
    logs = np.log(away) - np.log(away[0])
    jumps = away[1:][np.diff(logs) > np.log(times) + logs[:-1]]
    far = np.abs(cells - middle) >= jumps.min(initial=np.inf)
    return far & (far.sum() <= max(1, share * len(cells)))
