"""How the experiments on two classes count a member's right answers."""

import numpy as np

import jaxnet


def share_right(ensemble, x, y):
    """For each member, the share of rows on which every output is on its target's side of 0.5."""
    return np.all((jaxnet.simulate(ensemble, x) > 0.5) == (y > 0.5), axis=2).mean(axis=1)
