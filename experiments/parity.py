"""Parity of N bits: ⌊N/2⌋ Gaussian units by cascade correlation, and N units in all by Upstart."""

import common
import pandas as pd
from matplotlib import pyplot
from scoring import share_right

import jaxnet
from jaxnet.problems import toys

SEEDS = 100


def main():
    rows = []
    for bits in range(2, 9):
        x, y = toys.parity(bits)
        cascades = jaxnet.cascade(x, y, seeds=SEEDS, transfer="radbas")
        trees = jaxnet.upstart(x, y, seeds=SEEDS)
        for method, grown, units, target in (
            ("cascade, hidden units", cascades, cascades.units, bits // 2),
            ("upstart, all units", trees, trees.units + 1, bits),
        ):
            exact = share_right(grown, x, y) == 1
            succeeding = (exact & (units <= target)).mean()
            rows.append((method, bits, target, units.mean(), exact.mean(), succeeding))
    columns = ["method", "bits", "target_units", "mean_units", "exact", "seeds_succeeding"]
    results = pd.DataFrame(rows, columns=columns).sort_values(["method", "bits"])
    figure, plot = pyplot.subplots(layout="constrained")
    for method, own in results.groupby("method"):
        (line,) = plot.plot(own.bits, own.mean_units, "o", label=method)
        plot.plot(own.bits, own.target_units, color=line.get_color(), alpha=0.4)
    plot.set(xlabel="bits", ylabel="mean units (the lines are the targets)")
    plot.legend()
    common.write("parity", results, figure, seeds=SEEDS)


if __name__ == "__main__":
    main()
