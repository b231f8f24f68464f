"""How well a series model runs on held-out blocks: its scores, and what its intervals rest on."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from jaxnet.dynamic.narx import Member
from jaxnet.dynamic.runs import Series, Shape, correlation_time, since
from jaxnet.models import scores
from jaxnet.models.model import Decoding, HeldOut, Table
from jaxnet.models.narx_search import Search, Trial

FREE_RUN, ONE_STEP = "held-out free run", "held-out one step"

_TRANSIENT = 16  # steps


class Verdict(NamedTuple):
    scores: Table
    held_out: HeldOut
    variance: np.ndarray  # as in `Memory`
    degrees: float
    diverged: int
    steps: int  # in the longest run that was scored


def assess(
    search: Search, decoding: Decoding, trials: list[Trial], shares: np.ndarray, arx: Trial
) -> Verdict:
    """Score the mixture of these trials beside linear ARX, the free run first."""
    rows, y = search.held, search.series.y

    mixture = functools.partial(search.predict, trials, search.trust(trials, shares))
    free, steps, diverged = mixture(search.horizon)
    linear = search.predict([arx], None, search.horizon)[0]
    last = np.take_along_axis(
        y, np.maximum(rows[:, None] - 1 - since(~np.isnan(y))[rows - 1], 0), 0
    )
    predictions = {
        (FREE_RUN, "jaxnet"): free,
        (FREE_RUN, "linear ARX"): linear,
        (ONE_STEP, "jaxnet"): mixture(1)[0],
        (ONE_STEP, "linear ARX"): search.predict([arx], None, 1)[0],
        (ONE_STEP, "last value"): np.nan_to_num(last),
    }
    measured = decoding.apply(y[rows])
    table = [
        row
        for (split, method), values in predictions.items()
        for row in scores.rows_for(decoding.names, split, method, measured, decoding.apply(values))
    ]
    table.sort(key=lambda row: (row["split"], decoding.names.index(row["output"])))

    # Runs of 1, 2, 4, ... steps each give the variance over their second half.
    longest, points = int(mixture(math.inf)[1].max()), []
    for horizon in sorted({min(2**power, longest) for power in range(longest.bit_length() + 1)}):
        values, own, _ = mixture(horizon)
        late = own > horizon // 2
        squares = (values - y[rows])[late] ** 2
        counts = np.maximum(np.sum(~np.isnan(squares), axis=0), 1)
        points.append((own[late].mean(), np.nansum(squares, axis=0) / counts))
    middles, variances = map(np.array, zip(*points, strict=True))
    # Errors only grow, once any noise in a long run's starting measurements has faded.
    for column in variances[np.searchsorted(middles, _TRANSIENT * math.isinf(search.horizon)) :].T:
        column[:] = scipy.optimize.isotonic_regression(column).x if len(column) else column
    variance = np.column_stack([np.interp(np.arange(longest) + 1, middles, v) for v in variances.T])
    errors = (free - y[rows])[~np.isnan(y[rows]).all(axis=1)]
    degrees = max(len(errors) / correlation_time(errors), 3.0)

    half = scipy.special.stdtrit(degrees, 0.95) * np.sqrt(variance[steps - 1])
    held_out = HeldOut(
        rows,
        np.repeat(np.arange(len(search.folds)), [len(fold.held) for fold in search.folds]),
        measured,
        decoding.apply(free),
        {"linear ARX": decoding.apply(linear)},
        decoding.apply(free - half),
        decoding.apply(free + half),
    )
    return Verdict(tuple(table), held_out, variance, degrees, diverged, int(steps.max()))


def candidate_table(series: Series, trials: list[Trial], shares: np.ndarray) -> Table:
    """Rows for `Model.candidates`."""
    return tuple(
        {
            **_described(series, trial.shape),
            "prior": trial.prior.name if trial.prior else "none: least squares",
            "weights": series.loop(trial.shape).net.size,
            "held_out_loss": trial.loss,
            "share": float(share),
        }
        for trial, share in zip(trials, shares, strict=True)
    )


def run_table(
    series: Series, members: list[Member], shares: np.ndarray
) -> tuple[Table, np.ndarray]:
    """`Model.runs` and `Model.curves`, for the final networks through all their stages."""
    curves = np.full((len(members), max(len(member.curve) for member in members)), np.nan)
    for curve, member in zip(curves, members, strict=True):
        curve[: len(member.curve)] = member.curve
    rows = (
        {
            **_described(series, member.shape),
            "seed": member.seed,
            "epochs": len(member.curve) - 1,
            "loss": float(member.curve[-1]),
            "stop": member.stop,
            "share": float(share),
        }
        for member, share in zip(members, shares, strict=True)
    )
    return tuple(rows), curves


def _described(series: Series, shape: Shape) -> dict[str, Any]:
    return {
        "network": str(series.loop(shape).net),
        "input_lags": spans(shape.input_lags),
        "feedback_lags": spans(shape.feedback_lags),
    }


def spans(lags: tuple[int, ...]) -> str:
    """Such as "0 to 2, 12"."""
    parts = np.split(lags, np.flatnonzero(np.diff(lags) > 1) + 1) if lags else []
    return ", ".join(f"{p[0]} to {p[-1]}" if len(p) > 1 else str(p[0]) for p in parts) or "none"
