"""Targets that no network can account for, such as a slipped decimal point.

Under squared error one such cell can spoil a whole model. But a long tail that belongs to the data
must stay, or predictions would miss the mean, and so must a peak. So a target is an outlier only if
its error stands apart, no neighbour agrees with it, and held-out rows gain by its absence.
"""

import numpy as np
import scipy.spatial

_FAR = 3.0  # times the size that nine errors in ten stay under: 5 standard deviations, if normal
_APART = 3.0  # a natural tail has more errors from a third of any size up to it than beyond it
_FEWEST_ROWS = 20
_NEIGHBOURS, _VOUCHES = 2, 1 / 3
_CLEAR_GAIN, _CHANCE_LOSS = 0.9, 1.05  # ratios of held-out squared errors


def far_out(errors: np.ndarray) -> np.ndarray:
    """The errors, of (rows, outputs), that lie far out in an output whose squares they dominate."""
    far = np.zeros(errors.shape, bool)
    for output, sizes in enumerate(np.abs(errors).T):
        if len(known := sizes[np.isfinite(sizes)]) >= _FEWEST_ROWS and known.any():
            beyond = sizes > _FAR * np.quantile(known, 0.9)
            squares = (sizes / known.max()) ** 2
            far[:, output] = beyond & (2 * squares[beyond].sum() > np.nansum(squares))
    return far


def suspects(errors: np.ndarray, doubt: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The targets whose held-out errors stand apart. `doubt` is the spread between networks."""
    # Where the networks disagree more than usual, a large error is theirs and not the target's.
    usual = np.quantile(doubt, 0.75, axis=0) + 1e-300
    sizes = np.abs(errors) * (usual / np.maximum(doubt, usual))
    far = far_out(sizes)
    for output in np.flatnonzero(far.any(axis=0)):
        known = ~np.isnan(targets[:, output])
        ordered, values = np.sort(sizes[known, output]), targets[known, output]
        as_large = np.arange(far[:, output].sum(), 0, -1)
        nearly = len(ordered) - np.searchsorted(ordered, ordered[-as_large] / _APART) - as_large
        least = ordered[-as_large][nearly <= as_large].min(initial=np.inf)
        # Where most rows have one value, the others are the events that the user wants to model.
        events = np.mean(values == np.median(values)) > 0.5
        far[:, output] &= (sizes[:, output] >= least) & ~events
    return far


def unsupported(
    suspects: np.ndarray, features: np.ndarray, errors: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The suspects that no other row vouches for, as some would on a real peak or step."""
    left, tree = np.zeros_like(suspects), scipy.spatial.KDTree(features)
    for output in np.flatnonzero(suspects.any(axis=0)):
        rows = np.flatnonzero(suspects[:, output])
        error, target = errors[rows, output, None], targets[rows, output, None]
        near = tree.query(features[rows], 1 + _NEIGHBOURS)[1]
        # How far each neighbour's target lies along the way from the prediction to the suspect.
        along = (target + error - targets[near, output]) / error
        alone = ~np.any((along > _VOUCHES) & (near != rows[:, None]), axis=1)
        if not _side_by_side(features, rows):
            # Among many scattered slips, a few are neighbours by chance.
            left[rows, output] = alone | (alone.sum() >= max(2, len(rows) / 2))
    return left


def _side_by_side(features: np.ndarray, rows: np.ndarray) -> bool:
    """Whether several rows keep to one narrow band of some input."""
    within = (features >= features[rows].min(axis=0)) & (features <= features[rows].max(axis=0))
    return len(rows) > 1 and bool(within.sum(axis=0).min() <= 2 * len(rows))


def confirmed(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether leaving the suspects out of training made these held-out errors better."""
    scale = np.nanmax(np.abs(before), axis=0, initial=1e-300)
    ordinary = ~far_out(np.minimum(np.abs(before), np.abs(after)))

    def ratios(cells: np.ndarray | bool) -> np.ndarray:
        new, old = (np.nansum((e / scale * cells) ** 2, axis=0) + 1e-300 for e in (after, before))
        return new / old

    return bool(ratios(ordinary).min() < _CLEAR_GAIN and ratios(True).mean() < _CHANCE_LOSS)
