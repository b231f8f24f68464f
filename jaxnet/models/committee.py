"""Choosing among trained networks, and weighting them."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.optimize

from jaxnet.core.network import Network, unflatten
from jaxnet.models.encoding import known_mean
from jaxnet.models.model import Members
from jaxnet.models.predict import in_chunks, mean_output
from jaxnet.models.sample import Part
from jaxnet.models.training import Trained

_USUAL = 1.2  # times the median estimate; up to this, networks count equally
_SHARPNESS = 4  # a network with twice the usual estimate gets a sixteenth of a share
_LEAST_SHARE = 0.05  # a candidate below this is not worth its time in `predict`
_RESAMPLES = 30
_DOUBTED_ROWS = 20  # on this many rows, a network's squared error counts double

Shares = list[tuple[Trained, float]]


def by_estimate(networks: Sequence[Trained], weighted: bool) -> Shares:
    """Equal shares, or if weighted, less for networks that found a poor minimum."""
    estimates = np.array([network.estimate for network in networks])
    if not np.isfinite(estimates).any():
        raise ValueError("every network diverged; use a smaller rate, or the default trainer")
    # The lowest estimates often belong to the networks that overfit most, so they earn no bonus.
    usual = _USUAL * np.median(estimates[np.isfinite(estimates)])
    shares = np.minimum(usual / estimates, 1) ** _SHARPNESS if weighted else np.isfinite(estimates)
    return list(zip(networks, shares / shares.sum(), strict=True))


def strongest(shares: Shares, members: int | None) -> Shares:
    """At most `members` networks, without the negligible ones.

    The shape with the largest share in all comes first, since intervals use the first network.
    """
    ranked = sorted(shares, key=lambda pair: (-pair[1], pair[0].estimate))[:members]
    kept = [(network, share) for network, share in ranked if share > 0.002 * ranked[0][1]]
    by_shape = {n.net: sum(share for other, share in kept if other.net == n.net) for n, _ in kept}
    kept.sort(key=lambda pair: -by_shape[pair[0].net])
    return [(network, share / sum(by_shape.values())) for network, share in kept]


def gather(shares: Shares) -> tuple[Members, ...]:
    """The networks grouped by shape, in their order."""
    groups: dict[Network, Shares] = {}
    for pair in shares:
        groups.setdefault(pair[0].net, []).append(pair)
    return tuple(
        Members(
            net,
            unflatten(net, np.stack([network.weights for network, _ in pairs])),
            np.array([share for _, share in pairs]),
        )
        for net, pairs in groups.items()
    )


def training_error(shares: Shares, part: Part) -> np.ndarray:
    """The committee's mean squared error on each output, over the rows it was trained on."""
    outputs = in_chunks(functools.partial(mean_output, gather(shares)), part.x)
    return known_mean((outputs - part.y) ** 2) + 1e-30


def stack(
    errors: np.ndarray, removable: np.ndarray, emphasis: np.ndarray, flexible: np.ndarray
) -> np.ndarray:
    """The mixture of candidates with the least held-out squared error (Breiman 1996).

    `errors` is (candidates, rows, outputs), and `removable` the part of their squares that more
    members will average away. The mixture is averaged over reweightings of the rows, so that a
    few rows cannot decide it. On few rows a `flexible` candidate can win by luck, so it must win
    by a margin.
    """
    doubt = flexible * _DOUBTED_ROWS / np.count_nonzero(emphasis.any(axis=1))
    rng, shares = np.random.default_rng(0), np.zeros(len(errors))
    for _ in range(_RESAMPLES):
        weights = emphasis * rng.exponential(size=(len(emphasis), 1))
        products = np.tensordot(errors * weights, errors, ([1, 2], [1, 2]))
        own = products.diagonal()
        products = products - np.diag(np.minimum(np.tensordot(removable, weights, 2), own / 2))
        products += np.diag(doubt * own)
        values, vectors = np.linalg.eigh(products / (own.min() + 1e-30))
        # Least squares with a row that asks for a sum of 1 gives a multiple of the best mixture.
        design = np.vstack([(vectors * np.sqrt(values.clip(1e-3))).T, np.ones(len(errors))])
        mixture = scipy.optimize.nnls(design, np.eye(len(design))[-1])[0]
        shares += mixture / mixture.sum()
    shares[shares < min(_LEAST_SHARE * _RESAMPLES, shares.max())] = 0
    return shares / shares.sum()
