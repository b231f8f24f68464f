"""What a series model adds to a static one."""

import math
from typing import NamedTuple

import numpy as np


class Memory(NamedTuple):
    """The lags of a series model, and the layer that is fed back. This defines a free run.

    Each member of the committee runs by itself. At row t = 0, 1, ...:

    1. Its inputs are the encoded features of row t − d for each d of `input_lags`, then its own
       fed-back values of row t − d for each d of `feedback_lags`: whole vectors, smallest lag
       first. Either list may be empty.
    2. Its output o is the network's, clipped to the decoding's bounds in the network's units,
       (low − centre) / scale and (high − centre) / scale. NaN stays NaN.
    3. If an entry of o has |o| > `limit`, the member has diverged, on this row and all later ones.
    4. Its fed-back value is the output of layer `feedback_layer`. If that is the last layer, it
       is o, with each entry that was measured on this row replaced by (measured − centre) / scale.

    The row's forecast is `Decoding.apply` of Σ share·o / Σ share over the members that have not
    diverged, or NaN if all have. An entry that was measured is returned as it was given.

    Before row 0, the features equal those of row 0. Fed-back values are 0 there, except that a
    fed-back output which was measured on row 0 equals that measurement, in the network's units.
    """

    input_lags: tuple[int, ...]  # from 0 up
    feedback_lags: tuple[int, ...]  # from 1 up
    feedback_layer: int = -1  # the output for NARX; 1, the hidden layer, for an Elman network
    limit: float = math.inf
    # For intervals only, in the networks' units:
    variance: np.ndarray | None = None  # (steps, outputs): of held-out errors 1, 2, ... steps on
    degrees: float = math.inf  # of the Student's t that those errors follow
