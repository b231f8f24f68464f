"""The MONK's problems, pruned by magnitude, by Optimal Brain Damage and by the Surgeon.

The seed and the size are those of least description length on the training rows, which is
`prune`'s own rule. The test rows only score the result.
"""

import common
import numpy as np
import pandas as pd
from matplotlib import pyplot
from scoring import share_right

import jaxnet
from jaxnet import report

SEEDS = 50
LEVELS = (3, 3, 2, 3, 4, 2)
HIDDEN = {1: 3, 2: 2, 3: 2}  # as in Hassibi and Stork (1993)
TARGETS = {1: (11, 1.0), 2: (15, 1.0), 3: (6, 0.972)}  # weights, and accuracy on the test rows
RECIPES = {
    "magnitude": {"method": "magnitude"},
    "obd": {"method": "obd"},
    "obs": {},
    "obs, no retraining": {"epochs": 0, "share": 0, "trials": 1},
}


def read(problem, part):
    """One-hot inputs, and the class."""
    table = pd.read_csv(common.data_folder() / "monks" / f"monks-{problem}-{part}.csv").to_numpy()
    columns = [np.eye(levels)[table[:, place] - 1] for place, levels in enumerate(LEVELS)]
    return np.hstack(columns), table[:, -1:].astype(float)


def trained(problem, seeds):
    net = jaxnet.Network((sum(LEVELS), HIDDEN[problem], 1), ["tansig", "logsig"])
    return jaxnet.train(net, *read(problem, "train"), seeds=seeds, decay=1e-3)


def main():
    figure, plots = pyplot.subplots(1, 3, figsize=(12, 3.6), layout="constrained", sharey=True)
    rows = []
    for (problem, (most, least)), plot in zip(TARGETS.items(), plots, strict=True):
        full, training, test = (
            trained(problem, SEEDS),
            read(problem, "train"),
            read(problem, "test"),
        )
        for recipe, settings in RECIPES.items():
            pruned = jaxnet.prune(full, *training, **settings)
            best, scores = pruned.loss.argmin(), share_right(pruned, *test)
            rows.append(
                {
                    "problem": problem,
                    "recipe": recipe,
                    "unpruned_weights": full.net.size,
                    "seed": best,
                    "weights": pruned.weights[best],
                    "training_accuracy": share_right(pruned, *training)[best],
                    "test_accuracy": scores[best],
                    "median_weights": np.median(pruned.weights),
                    "seeds_on_target": np.mean((pruned.weights <= most) & (scores >= least)),
                }
            )
            report.pruning_path(pruned, ax=plot, label=recipe)
        plot.set(title=f"MONK-{problem}", xlim=(0, 30))
    common.write("monks", pd.DataFrame(rows), figure, seeds=SEEDS, recipes=RECIPES)


if __name__ == "__main__":
    main()
