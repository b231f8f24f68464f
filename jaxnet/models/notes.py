"""What `fit` decided about a table, in words for its user."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxnet.models import scores
from jaxnet.models.model import HeldOut
from jaxnet.models.sample import Sample

OUTLIERS = "Outliers"  # begins each note that qualifies the scores
_LISTED = 12  # rows


def on_targets(sample: Sample, task: str | None) -> Iterator[str]:
    """How the targets were read, where that was open to doubt."""
    decoding = sample.decoding
    if decoding.classes is not None:
        if task is None and decoding.classes.dtype.kind in "iuf":
            yield 'The target was read as classes; task "regression" reads it as a quantity.'
        return
    ends = zip(decoding.low, decoding.high, strict=True)
    for name, (low, high), cells in zip(decoding.names, ends, sample.values.T, strict=True):
        levels = np.unique(cells[~np.isnan(cells)])
        if len(levels) == 1:
            yield f"{name} is constant, so every prediction of it is {levels[0]:g}."
        elif np.isfinite([low, high]).any():
            yield f"Predictions of {name} are kept within [{low:.3g}, {high:.3g}]."
    labelled = 1 < len(levels) <= min(10, len(cells) / 5) and not np.any(levels % 1)
    if labelled and task is None and len(decoding.names) == 1:
        yield 'The target was read as a quantity; task "classification" reads labels.'


def on_rows(x: Any, sample: Sample, trained: Sample, held_out: HeldOut) -> Iterator[str]:
    """What was left out of x. `trained` is the sample with gaps for its outliers."""
    if left_out := sample.given - len(sample.rows):
        yield f"Rows left out for having no target or no weight: {left_out:,}."
    dropped = np.isnan(trained.values) & ~np.isnan(sample.values)
    for output in np.flatnonzero(dropped.any(axis=0)):
        rest = scores.of_numbers(
            trained.values[:, output], held_out.predicted[:, output], sample.weights
        )
        yield (
            f"{OUTLIERS} of {sample.decoding.names[output]}, scored but not trained on: "
            f"{_rows(x, sample.rows[dropped[:, output]])}. Without them the held-out R² is "
            f"{rest['r2']:.4g} and the RMSE {rest['rmse']:.4g}. "
            f'If they are real, set outliers to "keep".'
        )


def _rows(x: Any, rows: np.ndarray) -> str:
    """By a DataFrame's own row numbers. Other labels could be private, and notes are saved."""
    index = np.asarray(getattr(x, "index", None))
    numbered = index.dtype.kind in "iu"
    listed = ", ".join(map(str, (index[rows] if numbered else rows)[:_LISTED]))
    more = f" and {len(rows) - _LISTED:,} more" * (len(rows) > _LISTED)
    return f"row{'s' * (len(rows) > 1)} {listed}{more}{'' if numbered else ' (counting from 0)'}"
