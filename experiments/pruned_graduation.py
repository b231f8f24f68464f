"""The smallest part of the study's 8-12-1 network that still gets all 256 cases right."""

import common
import numpy as np
import pandas as pd
from matplotlib import pyplot
from scoring import share_right

import jaxnet
from jaxnet import graduation, report

SEEDS = 50


def main():
    (x, y), rows = graduation.patterns(), []
    figure, plots = pyplot.subplots(1, 3, figsize=(15, 4.5), layout="constrained")
    for output, plot in zip(("purelin", "logsig"), plots[1:], strict=True):
        net = jaxnet.Network(graduation.SIZES, ["tansig", output])
        pruned = jaxnet.prune(jaxnet.train(net, x, y, seeds=SEEDS, epochs=50, decay=1e-3), x, y)
        exact = share_right(pruned, x, y) == 1
        best = pruned[np.where(exact, pruned.loss, np.inf).argmin()]
        rows.append(
            {
                "output": output,
                "unpruned_weights": net.size,
                "seeds_succeeding": exact.mean(),
                "median_weights": np.median(pruned.weights),
                "least_weights": best.weights[0],
                "its_hidden_units": best.units[0],
                "its_seed": best.seeds[0],
            }
        )
        report.pruning_path(pruned, f"{output} output", ax=plots[0]).set_xlim(0, 40)
        report.network(best, list(graduation.QUESTIONS), ax=plot).set_title(f"{output} output")
    common.write("pruned_graduation", pd.DataFrame(rows), figure, seeds=SEEDS)


if __name__ == "__main__":
    main()
