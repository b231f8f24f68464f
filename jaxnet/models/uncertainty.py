"""Intervals for new measurements.

The variance at a point is the sum of three parts: the noise; what is unknown about the weights,
gᵀΣg for the gradient g of the first member's output and the Gauss-Newton posterior Σ; and the
spread between members. Held-out errors then correct it: a factor exp(linear in the features, the
prediction and its square) allows for uneven noise, and a Student's t for heavy tails.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.special

from jaxnet.core import checks
from jaxnet.core.losses import SquaredError
from jaxnet.core.network import Network, Params
from jaxnet.core.network_objective import Chunk, factorise, weight_groups
from jaxnet.engine import machine
from jaxnet.engine.ensemble import outputs
from jaxnet.models import noise, predict
from jaxnet.models.model import Members, Model, Uncertainty
from jaxnet.models.sample import Part

USUAL_LEVEL = 0.9
_MOST_WEIGHTS = 1000  # in a posterior, whose factor then takes 2 MB of a model file
_CHUNK = 512
_LEAST_DECAY = 0.01  # stands in for the prior of a trainer that has none
_FEWEST_TO_NARROW = 9
_FILLS = 32  # values tried in a gap
_DEGREES = (2.5, 3, 4, 5, 7, 10, 20, 100)


def interval(model: Model, x: Any, level: float = USUAL_LEVEL) -> tuple[np.ndarray, np.ndarray]:
    """Return (low, high), each shaped like `predict`'s result.

    A new measurement falls between them with probability `level`, if its row is like the
    training rows. The interval includes the noise, and widens away from the data
    and where an input is missing.
    """
    low, high = bounds(model, predict.read(model, x), level)
    return (low[:, 0], high[:, 0]) if model.decoding.vector else (low, high)


def bounds(model: Model, codes: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """`interval` for codes: two arrays of (rows, outputs)."""
    return with_prediction(model, codes, level)[1:]


def with_prediction(
    model: Model, codes: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prediction and its `bounds`, from one pass through the committee."""
    level = checks.number("level", level, "(0, 1)")
    mean, scale, degrees = distribution(model, codes)
    reach = scale * scipy.special.stdtrit(degrees, (1 + level) / 2)
    decode = model.decoding.apply
    return decode(mean), decode(mean - reach), decode(mean + reach)


def distribution(model: Model, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, scale and degrees of freedom of each prediction's t, in the networks' units."""
    if model.decoding.classes is not None:
        raise ValueError("a classifier has no intervals; use `probabilities`")
    if (known := model.uncertainty) is None:
        raise ValueError("this model has no intervals, because it did not come from `fit`")

    def on_chunk(codes: np.ndarray) -> np.ndarray:
        features = model.encoding.apply(codes)
        mean, variance = moments(model.committee, known, features)
        scale = scale_of(known, features, mean, variance)
        return np.stack([mean, np.hypot(scale, _spread_in_gaps(model, codes, mean))], axis=1)

    both = predict.in_chunks(on_chunk, codes)
    return both[:, 0], both[:, 1], known.degrees


def _spread_in_gaps(model: Model, codes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """How far the output could lie from `mean`, on rows with a gap where training had none.

    No held-out error had such a gap, so it is tried at values all over its column's range.
    """
    gaps, spread = predict.strange_gaps(model, codes), np.zeros_like(mean)
    if not (rows := gaps.any(axis=1)).any():
        return spread
    rng, fills = np.random.default_rng(0), np.full((_FILLS, codes.shape[1]), np.nan)
    for place, column in enumerate(model.encoding.columns):
        shares = (rng.permutation(_FILLS) + 0.5) / _FILLS
        if column.levels or column.binary:
            fills[:, place] = np.floor(column.low + shares * (column.high - column.low + 1))
        elif not column.note:
            fills[:, place] = column.low + shares * (column.high - column.low)
    for fill in fills:
        features = model.encoding.apply(np.where(gaps[rows], fill, codes[rows]))
        spread[rows] += (predict.mean_output(model.committee, features) - mean[rows]) ** 2
    return np.sqrt(spread / _FILLS)


def moments(
    committee: Sequence[Members], known: Uncertainty, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The committee's mean and the three-part variance, each (rows, outputs)."""
    each = np.concatenate([outputs(m.net, m.params, features) for m in committee])
    shares = np.concatenate([m.shares for m in committee])
    mean = np.tensordot(shares, each, 1)
    variance = known.noise + np.tensordot(shares, (each - mean) ** 2, 1)
    if known.posterior is not None:
        factor = np.asfortranarray(known.posterior, float)

        def unknown(rows: np.ndarray) -> np.ndarray:
            slopes = _slopes(committee[0], rows)
            # The factor is triangular, which halves the work.
            flat = slopes.reshape(-1, len(factor))
            whitened = scipy.linalg.blas.dtrmm(1.0, factor, flat, side=1, lower=1, trans_a=1)
            return np.einsum("ij,ij->i", whitened, whitened).reshape(slopes.shape[:2])

        variance += predict.in_chunks(unknown, features, _CHUNK)
    return mean, variance


def scale_of(
    known: Uncertainty, features: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """The scale of the t, after the corrections."""
    return known.stretch * np.sqrt(variance * noise.factor(known.unevenness, features, mean))


def from_training(members: Members, decay: Any, part: Part, level: np.ndarray) -> Uncertainty:
    """This level of noise, and the first member's posterior given its rows; uncorrected."""
    net, count, factor = members.net, len(level), None
    if net.size <= _MOST_WEIGHTS:
        emphasis = np.where(np.isnan(part.y), 0.0, np.outer(part.emphasis, part.precision))
        gram = np.zeros((net.size, net.size))
        for at in range(0, len(part.x), _CHUNK):
            slopes = _slopes(members, part.x[at : at + _CHUNK])
            rows = (np.sqrt(emphasis[at : at + _CHUNK, :, None]) * slopes).reshape(-1, net.size)
            gram += rows.T @ rows
        prior = decay[weight_groups(net)] if np.ndim(decay) else np.full(net.size, _LEAST_DECAY)
        if net.size >= emphasis.sum():
            # A network that can pass through every row may learn no decay at all, which would
            # leave its weights unbounded. They vary by about 1.
            prior = np.maximum(prior, np.mean(level * part.precision))
        prior = prior + 1e-14 * np.trace(gram)  # or rounding could defeat the factorisation
        lower = scipy.linalg.cholesky(gram + np.diag(prior), lower=True)
        factor = scipy.linalg.solve_triangular(lower, np.eye(net.size), lower=True)
        factor = (np.sqrt(np.mean(level * part.precision)) * factor).astype(np.float32)
    ones = np.ones(count)
    return Uncertainty(level, factor, np.zeros((part.x.shape[1] + 2, count)), ones, 100 * ones)


def calibrate(
    known: Uncertainty,
    features: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    measured: np.ndarray,
) -> Uncertainty:
    """Fit the corrections to held-out rows, given the moments that were predicted for them."""
    ratios = (measured - mean) ** 2 / variance
    known = known._replace(unevenness=noise.unevenness(features, mean, ratios))
    scores = (measured - mean) / scale_of(known, features, mean, variance)
    stretch, degrees = np.transpose([_student(z[~np.isnan(z)]) for z in scores.T])
    return known._replace(stretch=stretch, degrees=degrees)


def _student(scores: np.ndarray) -> tuple[float, float]:
    """The likeliest degrees of freedom, and the scale that covers the usual share of scores."""
    squares, fits = scores**2 + 1e-12, []
    for degrees in _DEGREES if len(scores) > 1 else ():
        variance = float(np.median(squares))
        for _ in range(30):
            variance = float(np.mean(squares * (degrees + 1) / (degrees + squares / variance)))
        fits.append((log_density(scores, variance**0.5, degrees).sum(), degrees))
    if not fits:
        return 1.0, 1.0
    # A scale that few rows decided is itself uncertain, which makes the tails heavier.
    degrees = 1 / (1 / max(fits)[1] + 1 / len(scores))
    reach = np.quantile(np.sqrt(squares), USUAL_LEVEL, method="weibull")  # allows for few rows
    stretch = reach / scipy.special.stdtrit(degrees, (1 + USUAL_LEVEL) / 2)
    # Even the largest of very few errors falls short of that share, so they may only widen.
    return max(stretch, 1.0) if len(scores) < _FEWEST_TO_NARROW else stretch, degrees


def log_density(errors: np.ndarray, scale: Any, degrees: Any) -> np.ndarray:
    """Of Student's t."""
    norm = np.log(scale) + np.log(degrees) / 2 + scipy.special.betaln(0.5, degrees / 2)
    return -norm - (degrees + 1) / 2 * np.log1p((errors / scale) ** 2 / degrees)


def _slopes(members: Members, features: np.ndarray) -> np.ndarray:
    """The first member's Jacobian on at most a chunk of rows: (rows, outputs, weights)."""
    params = jax.tree.map(lambda leaf: leaf[0], members.params)
    columns = np.pad(features, ((0, _CHUNK - len(features)), (0, 0))).T
    with machine.full_precision():
        jacobian = machine.compiled(_Jacobian(members.net), params, columns, quick=True)(
            params, columns
        )
    return np.asarray(jacobian).reshape(members.net.size, -1, _CHUNK).T[: len(features)]


@dataclasses.dataclass(frozen=True)
class _Jacobian:
    net: Network

    def __call__(self, params: Params, columns: jax.Array) -> jax.Array:
        ones = jnp.ones((self.net.sizes[-1], _CHUNK))
        _, factors = factorise(self.net, SquaredError(), params, Chunk(columns, ones, ones))
        return jnp.vstack([layer.expanded() for layer in factors])
