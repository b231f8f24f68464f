"""The delta rule on classes that overlap, against the least-squares solution."""

import common
import numpy as np
import pandas as pd
from matplotlib import pyplot

from jaxnet import structure
from jaxnet.problems import toys

SEEDS = 50
CLOSE = 1e-4  # a seed succeeds if its error is within this share of the least


def main():
    x, y = toys.two_clouds(200, 5, gap=-0.5)
    best, (squares,), *_ = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y[:, 0])
    least, rows = squares / len(x), []
    figure, plot = pyplot.subplots(layout="constrained")
    for name, online in (("batch", False), ("on-line", True)):
        units = structure.delta_rule(x, y, seeds=SEEDS, online=online)
        found = np.column_stack([units.params[0].weights[:, 0], units.params[0].bias])
        rows.append(
            {
                "rule": name,
                "median_epochs": np.median(units.epochs),
                "least_squares_mse": least,
                "worst_relative_excess": max(units.mse.max() / least - 1, 0),
                "worst_weight_error": np.abs(found - best).max(),
                "seeds_succeeding": np.mean(units.mse <= (1 + CLOSE) * least),
            }
        )
        excess = np.nanmedian(units.history["loss"], axis=0) / least - 1
        plot.loglog(np.arange(1, len(excess)), np.maximum(excess[1:], 1e-15), label=name)
    plot.set(xlabel="epoch", ylabel="error above least squares, relative (median)")
    plot.legend()
    common.write("delta_rule", pd.DataFrame(rows), figure, seeds=SEEDS, close=CLOSE)


if __name__ == "__main__":
    main()
