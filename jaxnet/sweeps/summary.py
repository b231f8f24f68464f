"""Statistics over the seeds: each cell's errors, and paired differences between trainers."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from jaxnet.sweeps.grid import Key
from jaxnet.trainers.base import Stop

LEVEL = 0.95
_ALL_PAIRS = 12  # with more trainers and settings than this, each meets only the best of its size

Runs = Mapping[str, np.ndarray]  # the columns of one cell


def failed(runs: Runs, errors: Sequence[str]) -> np.ndarray:
    """Which runs diverged, or never bettered their untrained weights on the validation rows."""
    untrained = (runs["best_epoch"] == 0) & (runs["epochs"] > 0)
    finite = np.isfinite([runs[name] for name in errors]).all(axis=0)
    return (runs["stop"] == Stop.DIVERGED.words) | untrained | ~finite


def describe(runs: Runs, errors: Sequence[str], measures: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each measure of one cell, over the runs that did not fail."""
    sound = ~failed(runs, errors)
    counts = {"runs": len(sound), "failed": int(np.sum(~sound))}
    return [{"measure": name} | counts | statistics(runs[name][sound]) for name in measures]


def ranked(cells: Mapping[Key, Runs], errors: Sequence[str]) -> list[Key]:
    """The cells from the lowest median error up, where a failed run counts as the worst.

    It is judged on the validation rows, or without them the training rows: never the test rows.
    """
    name = [name for name in errors if not name.startswith("test")][-1]
    return sorted(
        cells,
        key=lambda key: np.median(np.where(failed(cells[key], errors), np.inf, cells[key][name])),
    )


def differences(
    cells: Mapping[Key, Runs], errors: Sequence[str]
) -> list[tuple[Key, dict[str, Any]]]:
    """One trainer's error minus another's, from the same seeds and so the same starting weights."""
    rows, sound = [], {key: ~failed(runs, errors) for key, runs in cells.items()}
    for _, group in itertools.groupby(cells, lambda key: key.hidden):
        keys = list(group)
        if len(keys) <= _ALL_PAIRS:
            pairs = list(itertools.combinations(keys, 2))
        else:
            leader = ranked({key: cells[key] for key in keys}, errors)[0]
            pairs = [(key, leader) for key in keys if key != leader]
        for one, other in pairs:
            seeds = np.intersect1d(*(cells[key]["seed"][sound[key]] for key in (one, other)))
            first, second = (np.isin(cells[key]["seed"], seeds) for key in (one, other))
            for name in errors:
                gaps = cells[one][name][first] - cells[other][name][second]
                counts = {"pairs": len(gaps), "wins": int(np.sum(gaps < 0))}
                about = {"versus": other.variant, "measure": name}
                rows.append((one, about | counts | statistics(gaps)))
    return rows


def statistics(values: np.ndarray) -> dict[str, float]:
    """The mean with Student's interval, and the median with one that assumes no distribution."""
    count, ordered = len(values), np.sort(values).astype(float)
    with np.errstate(all="ignore"):
        mean, median = (ordered.mean(), np.median(ordered)) if count else (np.nan, np.nan)
        spread = ordered.std(ddof=1) if count > 1 else np.nan
        margin = special.stdtrit(count - 1, (1 + LEVEL) / 2) * spread / np.sqrt(count)
        # The k-th value from an end is beyond the median if fewer than k of `count` coins fall so.
        k = np.sum(special.bdtr(np.arange(count // 2), count, 0.5) <= (1 - LEVEL) / 2)
        return {
            "mean": mean,
            "mean_low": mean - margin,
            "mean_high": mean + margin,
            "std": spread,
            "median": median,
            "median_low": ordered[k - 1] if k else np.nan,
            "median_high": ordered[-k] if k else np.nan,
        }
