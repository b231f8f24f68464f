"""How well a series model runs on held-out blocks: its scores, and what its intervals rest on."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from jaxnet.dynamic.narx import Member
from jaxnet.dynamic.runs import Series, Shape, correlation_time, since
from jaxnet.models import narx_committee, scores
from jaxnet.models.model import Decoding, HeldOut, Table
from jaxnet.models.narx_committee import Shares
from jaxnet.models.narx_plan import Plan
from jaxnet.models.narx_search import Trial, best, held_out_runs, sound

FREE_RUN, ONE_STEP = "held-out free run", "held-out one step"

_TRANSIENT = 16  # steps
_LEAST_OWN = 0.5  # of the squared error, however much the members disagree
_BY_CHANCE = 2.0  # times the variance of a mean of steady errors; a larger offset is drift


class Verdict(NamedTuple):
    scores: Table
    held_out: HeldOut
    variance: np.ndarray  # as in `Memory`
    degrees: float
    diverged: int
    steps: int  # in the longest run that was scored


class _Blind(NamedTuple):
    """Held-out runs by committees that were neither trained nor chosen on those rows."""

    values: np.ndarray  # (rows, outputs)
    spread: np.ndarray  # the variance between the members
    steps: np.ndarray
    diverged: int


def _blind(plan: Plan, committees: list[Shares], horizon: float) -> _Blind:
    """Run each block with its own committee."""
    trials = {id(trial): trial for shares in committees for trial, _ in shares}
    runs = {key: held_out_runs(plan, t.frame, t.members, horizon) for key, t in trials.items()}
    values, spread, diverged = [], [], 0
    for block, shares in enumerate(committees):
        outputs = np.concatenate([runs[id(trial)][block] for trial, _ in shares])
        trust = narx_committee.trust(shares, block)
        weights = sound(outputs, trust, plan.limit)
        values.append(np.average(outputs, 0, weights))
        spread.append(np.average((outputs - values[-1]) ** 2, 0, weights))
        diverged += int(np.count_nonzero(trust - weights))
    steps = plan.testing(committees[0][0][0].frame, horizon).steps
    return _Blind(np.concatenate(values), np.concatenate(spread), steps, diverged)


def assess(plan: Plan, decoding: Decoding, trials: list[Trial], arx: list[Trial]) -> Verdict:
    """Score the choice among these trials beside linear ARX, the free run first."""
    rows, y, blocks = plan.held, plan.series.y, range(len(plan.blocks))
    committees = [narx_committee.choose(plan, trials, without=block) for block in blocks]
    baselines = [[(best(arx, without=block), 1.0)] for block in blocks]
    free, linear = _blind(plan, committees, plan.horizon), _blind(plan, baselines, plan.horizon)
    latest = np.maximum(rows[:, None] - 1 - since(~np.isnan(y))[rows - 1], 0)
    predictions = {
        (FREE_RUN, "jaxnet"): free.values,
        (FREE_RUN, "linear ARX"): linear.values,
        (ONE_STEP, "jaxnet"): _blind(plan, committees, 1).values,
        (ONE_STEP, "linear ARX"): _blind(plan, baselines, 1).values,
        (ONE_STEP, "last value"): np.nan_to_num(np.take_along_axis(y, latest, 0)),
    }
    measured = decoding.apply(y[rows])
    table = [
        row
        for (split, method), values in predictions.items()
        for row in scores.rows_for(decoding.names, split, method, measured, decoding.apply(values))
    ]
    table.sort(key=lambda row: (row["split"], decoding.names.index(row["output"])))

    variance = _variance(plan, committees)
    degrees = max(narx_committee.independent_rows(free.values - y[rows]), 3.0)
    half = scipy.special.stdtrit(degrees, 0.95) * np.sqrt(variance[free.steps - 1] + free.spread)
    held_out = HeldOut(
        rows,
        np.repeat(blocks, list(map(len, plan.blocks))),
        measured,
        decoding.apply(free.values),
        {"linear ARX": decoding.apply(linear.values)},
        decoding.apply(free.values - half),
        decoding.apply(free.values + half),
    )
    return Verdict(tuple(table), held_out, variance, degrees, free.diverged, int(free.steps.max()))


def _variance(plan: Plan, committees: list[Shares]) -> np.ndarray:
    """(steps, outputs): of the errors 1, 2, ... steps after the last measurement."""
    y, unbroken = plan.series.y[plan.held], _blind(plan, committees, math.inf)
    horizons = [2**power for power in range(int(unbroken.steps.max() - 1).bit_length())]
    runs = [*(_blind(plan, committees, horizon) for horizon in horizons), unbroken]
    steps, columns = np.arange(len(y)) + 1, []
    for output, measured in enumerate(y.T):
        middles, variances = _growth(runs, output, measured)
        # Errors only grow, once any noise in a long run's starting measurements has faded.
        if (settled := middles >= _TRANSIENT * math.isinf(plan.horizon)).any():
            variances[settled] = scipy.optimize.isotonic_regression(variances[settled]).x
        drift = drift_rate(plan.by_block(unbroken.values[:, output] - measured))
        beyond = np.maximum(steps - middles[-1], 0)
        columns.append(np.interp(steps, middles, variances) + drift * beyond)
    return np.column_stack(columns)


def _growth(runs: list[_Blind], output: int, measured: np.ndarray) -> np.ndarray:
    """The mean step, and the variance, in the second half of each of these ever longer runs."""
    known, points = ~np.isnan(measured), {}
    for run in runs if known.any() else ():
        late = known & (run.steps > run.steps[known].max() // 2)
        squares = np.mean((run.values[late, output] - measured[late]) ** 2)
        # An interval adds the variance between the members, which must not count twice.
        own = max(squares - run.spread[late, output].mean(), _LEAST_OWN * squares)
        points[run.steps[late].mean()] = own
    # An output that no block measured is known no better than its own spread.
    return np.transpose(sorted(points.items()) or [(1.0, 1.0)])


def drift_rate(errors: list[np.ndarray]) -> float:
    """The variance that a wandering plant adds at each step, from the errors of some free runs.

    A random walk that gains q a step has, over L steps from 0, a mean whose variance is qL/3.
    """
    length = np.mean([len(run) for run in errors])
    errors = [run[~np.isnan(run)] for run in errors if not np.isnan(run).all()]
    if not errors:
        return 0.0
    offsets = np.array([run.mean() for run in errors])
    rest = np.concatenate([run - run.mean() for run in errors])
    steady = rest.var() * correlation_time(rest[:, None]) * len(errors) / len(rest)
    return 3 * max(np.mean(offsets**2) - _BY_CHANCE * steady, 0.0) / length


def candidate_table(series: Series, trials: list[Trial], shares: Shares) -> Table:
    """Rows for `Model.candidates`."""
    chosen = {(trial.shape, trial.prior): float(share) for trial, share in shares}
    return tuple(
        {
            **_described(series, trial.shape),
            "prior": trial.prior.name if trial.prior else "none: least squares",
            "weights": series.loop(trial.shape).net.size,
            "held_out_loss": trial.loss(),
            "share": chosen.get((trial.shape, trial.prior), 0.0),
        }
        for trial in trials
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
