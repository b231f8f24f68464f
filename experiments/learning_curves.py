"""Training error against epochs on the paper's task, for LM, GDX and plain gradient descent."""

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from jaxnet import graduation, study

SEEDS = 100
SHOWN = np.unique(np.geomspace(1, graduation.EPOCHS, 30).round().astype(int))


def quantiles(name):
    # A seed that has stopped keeps its last error.
    curves = pd.DataFrame(study.train_as_published(name, SEEDS).history["loss"].T)
    curves = curves.reindex(range(graduation.EPOCHS + 1)).ffill().loc[SHOWN]
    low, median, high = np.quantile(curves, [0.1, 0.5, 0.9], axis=1)
    return pd.DataFrame(
        {"trainer": name, "epoch": SHOWN, "low": low, "median": median, "high": high}
    )


def main():
    table = pd.concat(map(quantiles, common.COLOURS))
    figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
    for name, own in table.groupby("trainer"):
        ax.loglog(own.epoch, own["median"], color=common.COLOURS[name], label=name)
        ax.fill_between(own.epoch, own.low, own.high, color=common.COLOURS[name], alpha=0.2, lw=0)
    ax.axhline(graduation.GOAL, color="black", linestyle=":", label="goal")
    ax.set(xlabel="epoch", ylabel="mean squared error", title="Median and middle 80 % of the seeds")
    ax.legend(frameon=False)
    common.write("learning_curves", table, figure, seeds=SEEDS)


if __name__ == "__main__":
    main()
