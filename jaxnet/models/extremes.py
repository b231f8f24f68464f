"""Values that no scaling can accommodate."""

import numpy as np

MAX_VALUE = 1e306  # the difference of two must be finite, with room to spare
_WILD = 1000  # times further from the middle than the rest of a column


def require_tame(name: str, cells: np.ndarray, rows: np.ndarray) -> None:
    """Refuse a few values so far out that, once scaled, all the others would look the same."""
    wild, distinct = np.abs(cells) > MAX_VALUE, np.unique(cells[~np.isnan(cells)])
    cause = f"past the limit of {MAX_VALUE:g}; give it in larger units"
    if not wild.any() and len(distinct) > 10:
        middle = distinct[len(distinct) // 2]
        away = np.sort(np.abs(distinct - middle))[len(distinct) // 2 :]
        # The heavier the tail below a jump, the larger the jump must be.
        logs = np.log(away) - np.log(away[0])
        jumps = away[1:][np.diff(logs) > np.log(_WILD) + logs[:-1]]
        wild = np.abs(cells - middle) >= jumps.min(initial=np.inf)
        wild &= wild.sum() <= max(1, len(cells) / 20)
        cause = (
            f"over {_WILD:,} times further out than the rest; if it is a slip or a code for a gap, "
            f"mend it or leave a gap, and if it is real, give the column as a logarithm"
        )
    if wild.any():
        at = wild.argmax()
        raise ValueError(
            f"column {name!r} has {cells[at]:g} at row {rows[at]} (counting from 0), {cause}"
        )
