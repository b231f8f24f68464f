"""Choosing among trained networks, and weighting them."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize

from jaxnet.core.network import Network, unflatten
from jaxnet.models.model import Members
from jaxnet.models.training import Trained

_SHARPNESS = 4  # a network with twice another's estimated loss gets a sixteenth of its share
_LEAST_SHARE = 0.05  # a candidate below this is not worth its time in `predict`
_RESAMPLES = 30

Shares = list[tuple[Trained, float]]


def by_estimate(networks: Sequence[Trained], weighted: bool) -> Shares:
    """Shares that fall with the estimated loss; if plain, equal within the best shape."""
    estimates = np.array([network.estimate for network in networks])
    if not np.isfinite(estimates).any():
        raise ValueError("every network diverged; use a smaller rate, or the default trainer")
    shares = (estimates.min() / estimates) ** _SHARPNESS
    if not weighted:
        best = networks[int(estimates.argmin())].net
        shares = np.array([network.net == best for network in networks]) * np.isfinite(estimates)
    return list(zip(networks, shares / shares.sum(), strict=True))


def strongest(shares: Shares, members: int | None) -> Shares:
    """At most `members` networks, largest share first, without the negligible ones."""
    ranked = sorted(shares, key=lambda pair: (-pair[1], pair[0].estimate))[:members]
    kept = [(network, share) for network, share in ranked if share > 0.01 * ranked[0][1]]
    total = sum(share for _, share in kept)
    return [(network, share / total) for network, share in kept]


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


def stack(errors: np.ndarray) -> np.ndarray:
    """The mixture of candidates with the least held-out squared error (Breiman 1996).

    `errors` is (candidates, rows, outputs). The mixture is averaged over reweightings of the
    rows, so that a few rows cannot decide it.
    """
    rng, shares = np.random.default_rng(0), np.zeros(len(errors))
    for _ in range(_RESAMPLES):
        weighted = errors * np.sqrt(rng.exponential(size=errors.shape[1]))[:, None]
        design = np.asarray(np.linalg.qr(weighted.reshape(len(errors), -1).T, mode="r"))
        design /= np.linalg.norm(design, axis=0).min() + 1e-300
        # Least squares with a row that asks for a sum of 1 gives a multiple of the best mixture.
        design = np.vstack([design, np.ones(len(errors))])
        mixture = scipy.optimize.nnls(design, np.eye(len(design))[-1])[0]
        shares += mixture / mixture.sum()
    shares[shares < min(_LEAST_SHARE * _RESAMPLES, shares.max())] = 0
    return shares / shares.sum()
