"""The paper's Appendix A on seeds 0 to 99, and how its figures vary between blocks of 100 seeds."""

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from jaxnet import study

SEEDS = 100
BLOCKS = 20


def plot(table):
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    for ax, name in zip(axes, study.TRAINERS, strict=True):
        for prefix, shift, colour in (("", -0.14, common.COLOURS[name]), ("paper_", 0.14, "grey")):
            mean, spread = table[f"{prefix}{name}_mean"], table[f"{prefix}{name}_std"]
            label = "paper" if prefix else "jaxnet"
            ax.errorbar(table.person + shift, mean, spread, fmt="o", color=colour, label=label)
        ax.set(title=name.upper(), xlabel="person", xticks=table.person)
        ax.legend(frameon=False)
    axes[0].set_ylabel("chance of graduating (mean ± spread)")
    return figure


def main():
    ensembles = study.train_both(BLOCKS * SEEDS)
    table = pd.DataFrame(study.appendix_a({name: e[:SEEDS] for name, e in ensembles.items()}))
    common.write("appendix_a", table, plot(table), seeds=SEEDS)
    blocks = pd.DataFrame(
        {"trainer": name, "first_seed": block[0], **study.agreement(name, ensemble[block])}
        for name, ensemble in ensembles.items()
        for block in np.split(ensemble.seeds, BLOCKS)
    )
    common.write("appendix_a_blocks", blocks, seeds=SEEDS, blocks=BLOCKS)


if __name__ == "__main__":
    main()
