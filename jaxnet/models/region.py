"""How far a point is from the training rows, judged without keeping them."""

import numpy as np
import scipy.spatial

from jaxnet.models.model import Region

_MOST_CLUSTERS = 256
_LEAST_ROWS = 3  # in a cluster, so that no centre is one person's row


def learn(features: np.ndarray) -> Region:
    """Halve the rows along their widest feature, again and again, and keep each part's mean."""
    parts = [features]
    while len(parts) < _MOST_CLUSTERS and min(map(len, parts)) >= 2 * _LEAST_ROWS:
        ordered = (part[np.argsort(part[:, part.var(axis=0).argmax()])] for part in parts)
        parts = [half for part in ordered for half in np.array_split(part, 2)]
    centres = np.array([part.mean(axis=0) for part in parts])
    sample = features[:: len(features) // 5000 + 1]
    return Region(centres, float(np.quantile(distance(Region(centres, 1.0), sample), 0.95)) or 1.0)


def distance(region: Region, features: np.ndarray) -> np.ndarray:
    """Each row's distance from the data, on a scale where 95 % of training rows are below 1."""
    return scipy.spatial.distance.cdist(features, region.centres).min(axis=1) / region.reach
