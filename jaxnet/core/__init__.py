"""Networks, losses and their curvature: pure functions of arrays."""
