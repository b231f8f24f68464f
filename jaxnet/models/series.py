"""A series model's forecasts, in the user's own units. `Memory` defines the free run."""

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.special

from jaxnet.core import checks
from jaxnet.core.network import Params
from jaxnet.dynamic.recurrence import Drive, Loop, lagged
from jaxnet.dynamic.runs import since
from jaxnet.dynamic.sequences import network_of
from jaxnet.engine import machine
from jaxnet.engine.ensemble import Ensemble
from jaxnet.models import columns
from jaxnet.models.encoding import Encoding
from jaxnet.models.memory import Memory
from jaxnet.models.model import Members, Model
from jaxnet.models.records import require_even_steps
from jaxnet.models.wrap import as_model

MAX_AHEAD = 10_000_000
_CHUNK = 512  # rows a compiled call, so that a record of any length needs the same code


class FreeRun(NamedTuple):
    """A run of the committee. Tables are (rows, outputs), in the user's units."""

    measured: np.ndarray  # NaN where the run had only itself
    predicted: np.ndarray  # on a measured row, what the model expected before it was told
    spread: np.ndarray  # the standard deviation between the members
    diverged: int  # members that were left out by the end

    @property
    def values(self) -> np.ndarray:
        """The forecast: each measurement, and the prediction wherever there was none."""
        return np.where(np.isnan(self.measured), self.predicted, self.measured)


def forecast(model: Model, u: Any = None, y_start: Any = None, *, ahead: int = 0) -> np.ndarray:
    """Return a free run as long as u, beginning with y_start. Row t belongs to row t of u.

    After y_start the model sees only the inputs and its own outputs. A member that diverges is
    left out, with a warning that counts them.

    Args:
        model: From `fit_narx` or `load`.
        u: The inputs in time order, or None for a model that has none.
        y_start: The outputs measured on the first rows; give at least the longest lag's worth.
            The model fills in any NaN, so this may also be a whole record with gaps.
        ahead: Further rows past the end, during which the inputs hold their last values.
    """
    return _shaped(model, _counting_diverged(model, free_run(model, u, y_start, ahead)).values)


def forecast_interval(
    model: Model, u: Any = None, y_start: Any = None, *, ahead: int = 0, level: float = 0.9
) -> tuple[np.ndarray, np.ndarray]:
    """Return (low, high) around `forecast`, meant to hold this share of the measurements.

    The variance is that of held-out errors equally many steps after the last measurement, plus
    the variance between the members, which grows where the inputs are unlike the training record.
    """
    run = _counting_diverged(model, free_run(model, u, y_start, ahead))
    low, high = band(model, run, level)
    return _shaped(model, low), _shaped(model, high)


def from_elman(
    ensemble: Ensemble, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None
) -> Model:
    """Return the mean of `dynamic.elman`'s networks as a model, for `forecast` and `save`."""
    width, hidden, _ = network_of(ensemble).sizes
    count, model = width - hidden, as_model(ensemble, outputs=outputs)
    if inputs is not None and not len(inputs) == len(set(inputs)) == count:
        raise ValueError(f"inputs must be {count} different names, not {inputs!r}")
    own = model.encoding.columns[:count] if inputs is None else tuple(map(columns.Column, inputs))
    encoding = Encoding(own, model.encoding.features[:count], named=inputs is not None)
    return dataclasses.replace(model, encoding=encoding, memory=Memory((0,), (1,), 1))


def band(model: Model, run: FreeRun, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The interval around a run, as two tables."""
    memory, decoding = _memory(model), model.decoding
    level = checks.number("level", level, "(0, 1)")
    if memory.variance is None:
        raise ValueError("this model has no held-out errors to base an interval on")
    known = ~np.isnan(run.measured)
    steps = np.clip(since(known), 1, len(memory.variance))
    error = np.sqrt(np.take_along_axis(memory.variance, steps - 1, 0)) * decoding.scale
    half = scipy.special.stdtrit(memory.degrees, (1 + level) / 2) * np.hypot(error, run.spread)
    low, high = (
        np.clip(run.predicted + side * half, decoding.low, decoding.high) for side in (-1, 1)
    )
    return np.where(known, run.measured, low), np.where(known, run.measured, high)


def free_run(model: Model, u: Any = None, y_start: Any = None, ahead: int = 0) -> FreeRun:
    """`forecast`'s run in full. Given every output, `predicted` is the one-step-ahead forecast."""
    memory, decoding = _memory(model), model.decoding
    features, measured = _read(model, u, y_start, ahead)
    scaled = (measured - decoding.centre) / decoding.scale
    shares = np.concatenate([members.shares for members in model.committee])[:, None]
    mean, spread = np.empty_like(scaled), np.empty_like(scaled)
    lost = np.zeros((len(shares), 1), bool)
    with machine.full_precision(), np.errstate(all="ignore"):
        runs = [_outputs(model, members, features, scaled) for members in model.committee]
        for start, *parts in zip(range(0, len(scaled), _CHUNK), *runs, strict=True):
            outputs, rows = np.concatenate(parts), slice(start, start + _CHUNK)
            beyond = np.any(np.abs(outputs) > memory.limit, axis=2)
            lost = np.logical_or.accumulate(beyond, axis=1) | lost[:, -1:]
            weights = np.where(lost, 0, shares)[..., None]
            weights, outputs = weights / weights.sum(0), np.where(lost[..., None], 0, outputs)
            mean[rows] = np.sum(weights * outputs, axis=0)
            spread[rows] = np.sqrt(np.sum(weights * (outputs - mean[rows]) ** 2, axis=0))
        predicted = decoding.apply(mean)
    return FreeRun(measured, predicted, spread * np.abs(decoding.scale), int(lost[:, -1].sum()))


def _outputs(
    model: Model, members: Members, features: np.ndarray, measured: np.ndarray
) -> Iterator[np.ndarray]:
    """(members, rows, outputs), a chunk of rows at a time."""
    memory, decoding = _memory(model), model.decoding
    loop = Loop(members.net, tuple(memory.feedback_lags), memory.feedback_layer)
    bounds = np.sort(
        (np.array([decoding.low, decoding.high]) - decoding.centre) / decoding.scale, 0
    )
    told = measured if loop.feeds_output else np.broadcast_to(np.nan, (len(measured), loop.units))
    past = np.tile(np.nan_to_num(told[0])[:, None], (len(members.shares), loop.depth, 1, 1))
    params = jax.tree.map(lambda leaf: np.asarray(leaf, float), members.params)
    for start in range(0, len(told), _CHUNK):
        rows = np.minimum(np.arange(start, start + _CHUNK), len(told) - 1)
        news = np.full((_CHUNK, loop.depth, loop.units, 1), np.nan)
        news[:, :1, :, 0] = lagged(told, [1], rows)[:, None]
        x = lagged(features, memory.input_lags, rows)[..., None]
        drive = Drive(x, np.isnan(news), np.nan_to_num(news))
        arguments = (params, bounds, drive, past)
        past, outputs = machine.compiled(_EveryMember(loop), *arguments)(*arguments)
        yield np.asarray(outputs)[:, : len(told) - start, :, 0]


@dataclasses.dataclass(frozen=True)
class _EveryMember:
    """A loop's run for stacked parameters, as a function that equals itself for equal loops."""

    loop: Loop

    def __call__(self, params: Params, bounds: Any, drive: Drive, past: Any) -> tuple[Any, Any]:
        past, (outputs, _) = jax.vmap(self.loop.run, (0, None, None, 0))(
            params, bounds, drive, past
        )
        return past, outputs


def _read(model: Model, u: Any, y_start: Any, ahead: int) -> tuple[np.ndarray, np.ndarray]:
    """The features and the measured outputs of every row of the run."""
    ahead = checks.whole_number("ahead", ahead)
    if ahead > MAX_AHEAD:
        raise ValueError(f"{ahead:,} rows ahead is past the limit of {MAX_AHEAD:,}")
    require_even_steps(u, "u")
    require_even_steps(y_start, "y_start")
    start = read_outputs(model.decoding.names, y_start)
    if model.encoding.features:
        features = _features(model, u)
    elif u is None:
        features = np.zeros((len(start), 0))
    else:
        raise ValueError("this model has no inputs; call forecast(model, None, y_start, ahead=N)")
    if len(start) > len(features):
        raise ValueError(
            f"y_start has {len(start)} rows but u has only {len(features)}; "
            f"u must cover the rows of y_start too"
        )
    rows = len(features) + ahead
    if not rows:
        raise ValueError("there is nothing to forecast: give y_start, and ahead=N rows")
    measured = np.pad(start, ((0, rows - len(start)), (0, 0)), constant_values=np.nan)
    if not features.size:
        return np.zeros((rows, 0)), measured
    return np.pad(features, ((0, ahead), (0, 0)), mode="edge"), measured


def _features(model: Model, u: Any) -> np.ndarray:
    encoding = model.encoding
    if u is None:
        raise ValueError(f"this model needs its inputs, u: {', '.join(encoding.names)}")
    features = encoding.apply(columns.read(encoding.columns, u, encoding.named))
    if not len(features):
        raise ValueError("u has no rows")
    if _memory(model).feedback_lags and np.isnan(features).any():
        row, feature = np.argwhere(np.isnan(features))[0]
        name = encoding.names[encoding.features[feature].column]
        raise ValueError(
            f"input {name!r} has a gap at row {row} (counting from 0), which a free run cannot "
            f"cross; fill it in, or forecast the parts separately"
        )
    return features


def read_outputs(names: tuple[str, ...], y: Any) -> np.ndarray:
    """Measured outputs as (rows, outputs), matched by name if there are several with names."""
    if y is None:
        return np.zeros((0, len(names)))
    given, cells = columns.split([y] if np.isscalar(y) else y, "y_start")
    if given is not None and max(len(given), len(names)) > 1:
        cells = [cells[columns.position(given, name, "output column")] for name in names]
    if len(cells) != len(names):
        raise ValueError(
            f"y_start has {len(cells)} columns, but the model has {len(names)} outputs; "
            f"rows are time steps"
        )
    return np.column_stack([columns.to_numbers(*pair) for pair in zip(names, cells, strict=True)])


def _memory(model: Model) -> Memory:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model from `fit_narx` or `load`, not {type(model).__name__}")
    if model.memory is None:
        raise ValueError("this model has no memory; use `predict`, or fit one with `fit_narx`")
    return model.memory


def _counting_diverged(model: Model, run: FreeRun) -> FreeRun:
    if run.diverged:
        members = sum(len(each.shares) for each in model.committee)
        result = "the forecast ends in NaN" if run.diverged == members else "were left out"
        warnings.warn(
            f"{run.diverged} of {members} members diverged and {result}", RuntimeWarning, 3
        )
    return run


def _shaped(model: Model, table: np.ndarray) -> np.ndarray:
    return table[:, 0] if model.decoding.vector else table
