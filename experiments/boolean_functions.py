"""Upstart on random Boolean functions, beside the 2^N/9 units that Frean (1990) reported."""

import common
import numpy as np
import pandas as pd
from matplotlib import pyplot
from scoring import share_right

import jaxnet
from jaxnet.problems import toys

SEEDS = 50  # each has a function of its own


def main():
    rows = []
    for bits in range(3, 9):
        units, exact = [], []
        for seed in range(SEEDS):
            x, y = toys.random_boolean(bits, seed)
            tree = jaxnet.upstart(x, y, seeds=[seed])
            units.append(tree.units[0] + 1)
            exact.append(share_right(tree, x, y)[0] == 1)
        rows.append((bits, np.mean(exact), np.mean(units), 2**bits / 9))
    results = pd.DataFrame(rows, columns=["bits", "seeds_succeeding", "mean_units", "published"])
    figure, plot = pyplot.subplots(layout="constrained")
    plot.plot(2**results.bits, results.mean_units, "o-", label="jaxnet")
    plot.plot(2**results.bits, results.published, "--", label="published: rows/9")
    plot.set(xlabel="rows of the truth table", ylabel="units in all")
    plot.legend()
    common.write("boolean_functions", results, figure, seeds=SEEDS)


if __name__ == "__main__":
    main()
