"""`fit_narx`: from records of a plant, or one series, to a committee that can run free."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxnet.core import checks
from jaxnet.core.network import unflatten
from jaxnet.dynamic import lags, narx
from jaxnet.dynamic.runs import Series, Shape, union
from jaxnet.engine import machine
from jaxnet.models import narx_assessment, narx_committee, narx_search, records
from jaxnet.models.memory import Memory
from jaxnet.models.model import Members, Model, library_versions, settings_as_written
from jaxnet.models.narx_plan import Plan
from jaxnet.models.targets import Bounds

MAX_LAG = 10_000
MAX_WEIGHTS = 3000
MAX_CELLS = 500_000_000  # rows × the lagged values that each needs

_LEAST_ROWS = 16
_OWN_HORIZON = 12  # with no input to follow, a long free run can only learn the mean
_MOST_REFITS = 2


def fit_narx(
    u: Any,
    y: Any,
    *,
    input_lags: int | Iterable[int] | None = None,
    feedback_lags: int | Iterable[int] | None = None,
    hidden: int | Iterable[int] | None = None,
    seeds: int | Iterable[int] | None = None,
    horizon: int | None = None,
    bounds: Bounds | Mapping[str, Bounds] | None = None,
) -> Model:
    """Fit y(t) = f(u(t), u(t − 1), ..., y(t − 1), ...) so that it works in closed loop.

    No setting is needed: lags and size are chosen by free runs on held-out blocks of time. The
    same data and settings always give the same model.

    Args:
        u: Inputs, one row for each evenly spaced step: an array, Series, DataFrame or dict of
            columns. None for a single series. A list of these is several records, of any lengths.
        y: Outputs, likewise. NaN is a gap in the measurements.
        input_lags: Such as [0, 1, 5]; a number N means 0 to N.
        feedback_lags: Such as [1, 2, 12]; a number N means 1 to N, and 0 a time-delay network.
        hidden: Tanh units beside the linear path; 0 for none, or a list to choose among.
        seeds: The restarts of each candidate on each fold; a number N means seeds 0 to N − 1.
        horizon: The most steps ahead that training and the scores look. By default as far as they
            can, or 12 for a single series.
        bounds: (low, high) for the outputs, or a dict of them by name; None is an open end. By
            default an output is bounded only where the record shows it saturating.
    """
    settings = settings_as_written(fit_narx, locals())
    sizes = None if hidden is None else _sizes(hidden)
    seeds = None if seeds is None else checks.seed_list(seeds)
    steps = math.inf if u is not None else _OWN_HORIZON
    steps = steps if horizon is None else checks.whole_number("horizon", horizon, least=1)
    encoding, decoding, series, notes = records.read(u, y, bounds)

    with machine.single_threaded_blas:  # or the bits would depend on the number of cores
        rounds = _lags_to_try(series, input_lags, feedback_lags)
        shapes = [shape for each in rounds for shape in each]
        frame = union(shapes)
        _require_room(series, frame._replace(hidden=max(sizes or narx_search.HIDDEN[:1])))
        plan = Plan.of(series, frame.depth, steps, seeds)
        arx = narx_search.least_squares(plan, shapes)
        trials = narx_search.explore(plan, rounds, sizes, arx)
        shares = narx_committee.choose(plan, trials)
        if plan.long:  # here the refit is the main cost, and its networks can be scored too
            shortlist = sorted(shares, key=lambda pair: -pair[1])[:_MOST_REFITS]
            scored = [narx_search.refit(plan, trial) for trial, _ in shortlist]
            shares = narx_committee.choose(plan, scored)
        else:
            scored, shares = trials, [(narx_search.refit(plan, t), share) for t, share in shares]
        verdict = narx_assessment.assess(plan, decoding, scored, arx)
        trust = narx_committee.trust(shares)

    members = [member for trial, _ in shares for member in trial.members[0]]
    frame, committee = _committee(series, members, trust)
    notes += (f"Held-out free runs are up to {verdict.steps:,} steps long.",)
    if not frame.hidden and (sizes is None or max(sizes)):
        notes += ("No network ran better than a linear model, so this model is linear.",)
    if left_out := np.sum(trust == 0):
        notes += (f"Left out for stalling or running wild: {left_out} of {len(trust)} networks.",)
    if verdict.diverged:
        notes += (f"Left out of the score for diverging: {verdict.diverged} networks.",)
    runs, curves = narx_assessment.run_table(series, members, trust)
    return Model(
        encoding,
        committee,
        decoding,
        Memory(
            frame.input_lags,
            frame.feedback_lags,
            -1,
            plan.limit,
            verdict.variance,
            verdict.degrees,
        ),
        scores=verdict.scores,
        candidates=narx_assessment.candidate_table(series, trials, shares),
        runs=runs,
        curves=curves,
        held_out=verdict.held_out,
        about={
            "settings": settings,
            "folds": len(plan.folds),
            "versions": library_versions(),
            "notes": notes,
        },
    )


def _sizes(hidden: int | Iterable[int]) -> list[int]:
    given = list(hidden) if isinstance(hidden, Iterable) else [hidden]
    if not given or (isinstance(hidden, tuple) and len(given) > 1):
        raise ValueError(
            f"hidden must be the size of one layer, or a list of sizes, not {hidden!r}"
        )
    return sorted({checks.whole_number("hidden", size) for size in given})


def _lag_list(name: str, given: Any, first: int) -> tuple[int, ...]:
    listed = isinstance(given, Iterable)
    chosen = [
        checks.whole_number(name, lag, first * listed) for lag in (given if listed else [given])
    ]
    if max(chosen, default=0) > MAX_LAG:
        raise ValueError(f"a lag of {max(chosen):,} is past the limit of {MAX_LAG:,}")
    return tuple(sorted(set(chosen)) if listed else range(first, chosen[0] + 1))


def _lags_to_try(series: Series, input_lags: Any, feedback_lags: Any) -> list[list[Shape]]:
    """Rounds of lags, the longer ones later."""
    given: dict[str, Any] = {}
    if not series.x.shape[1]:
        if input_lags is not None:
            raise ValueError("input_lags needs inputs, but u is None")
        given["input_lags"] = ()
    elif input_lags is not None:
        given["input_lags"] = _lag_list("input_lags", input_lags, 0)
        if not given["input_lags"]:
            raise ValueError("input_lags is empty; to use no inputs, pass None as u")
    if feedback_lags is not None:
        given["feedback_lags"] = _lag_list("feedback_lags", feedback_lags, 1)
    if len(given) == 2:
        if not any(given.values()):
            raise ValueError("a single series needs feedback_lags of at least 1")
        return [[Shape(**given)]]
    short, long = (
        list(dict.fromkeys(shape._replace(**given) for shape in shapes))
        for shapes in lags.proposals(series, feedback=given.get("feedback_lags") != ())
    )
    long = [shape for shape in long if shape not in short]
    return [short, long] if long else [short]


def _require_room(series: Series, frame: Shape) -> None:
    rows = series.usable(frame.depth)
    known = series.known[rows].sum()
    if known < _LEAST_ROWS:
        raise ValueError(
            f"fit_narx needs at least {_LEAST_ROWS} measured rows after the first {frame.depth} of "
            f"each record, not {known}; rows are time steps"
        )
    if (weights := series.loop(frame).net.size) > MAX_WEIGHTS:
        raise ValueError(
            f"{weights:,} weights is past the limit of {MAX_WEIGHTS:,}; "
            f"use fewer columns, lags or hidden units"
        )
    if (cells := len(rows) * (series.width(frame) + frame.depth * series.y.shape[1])) > MAX_CELLS:
        raise ValueError(
            f"{cells:,} lagged values is past the limit of {MAX_CELLS:,}; use shorter lags"
        )


def _committee(
    series: Series, members: list[narx.Member], shares: np.ndarray
) -> tuple[Shape, tuple[Members, ...]]:
    """The lags of the members that have a share, and those members by size, reading all of them."""
    kept = np.flatnonzero(shares)
    frame, committee = union([members[place].shape for place in kept]), []
    for hidden in sorted({members[place].shape.hidden for place in kept}):
        own = [place for place in kept if members[place].shape.hidden == hidden]
        shape = frame._replace(hidden=hidden)
        net, weights = series.loop(shape).net, narx.framed(series, [members[k] for k in own], shape)
        committee.append(Members(net, unflatten(net, weights), shares[own]))
    return frame, tuple(committee)
