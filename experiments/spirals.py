"""Cascade correlation on the two spirals: the default recipe, and the published one."""

import common
import pandas as pd
from matplotlib import pyplot
from scoring import share_right

import jaxnet
from jaxnet import report
from jaxnet.problems import toys

SEEDS = 100


def main():
    (x, y), between, rows = toys.two_spirals(), toys.two_spirals(between=True), []
    figure, plots = pyplot.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
    for method, plot in zip(("newton", "quickprop"), plots, strict=False):
        grown = jaxnet.cascade(x, y, seeds=SEEDS, method=method)
        rows.append(
            {
                "method": method,
                "seeds_succeeding": (share_right(grown, x, y) == 1).mean(),
                "mean_units": grown.units.mean(),
                "least_units": grown.units.min(),
                "most_units": grown.units.max(),
                "accuracy_between": share_right(grown, *between).mean(),
            }
        )
        report.boundary(grown[0], x, y, ax=plot).set_title(f"{method}: {grown.units[0]} units")
        plots[2].hist(grown.units, range(5, 25), align="left", alpha=0.7, label=method)
    plots[2].set(xlabel="hidden units", ylabel="seeds", xticks=range(5, 25, 2))
    plots[2].legend()
    common.write("spirals", pd.DataFrame(rows), figure, seeds=SEEDS)


if __name__ == "__main__":
    main()
