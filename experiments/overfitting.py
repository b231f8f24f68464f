"""Overfitting on real measurements, and the lecture's remedies for it.

Each seed draws 150 of the concrete table's rows to train on. The other 880 only score the result.
"""

import common
import numpy as np
import pandas as pd
from matplotlib import pyplot

import jaxnet

SEEDS, ROWS, FOLDS, RESTARTS, EPOCHS = 50, 150, 5, 10, 40
SIZES = (1, 2, 4, 8, 16)


class Study:
    """One draw of training rows, standardised by those rows alone."""

    def __init__(self, table, seed):
        table = np.random.default_rng(seed).permutation(table)
        self.scale, self.seed = table[:ROWS, -1].std(), seed
        table = (table - table[:ROWS].mean(axis=0)) / table[:ROWS].std(axis=0)
        self.x, self.y = table[:ROWS, :-1], table[:ROWS, -1]
        self.test_x, self.test_y = table[ROWS:, :-1], table[ROWS:, -1]

    def train(self, hidden, fold=None, restarts=1, epochs=EPOCHS, trainer="lm", **settings):
        """Networks trained on all rows, or stopped early by one fold of them."""
        net, y = jaxnet.Network((self.x.shape[1], hidden, 1)), self.y
        if fold is not None:
            held = np.arange(ROWS) % FOLDS == fold
            settings |= {"validation": (self.x[held], y[held]), "patience": None}
            y = np.where(held, np.nan, y)
        seeds = RESTARTS * (FOLDS * self.seed + (fold or 0)) + np.arange(restarts)
        return jaxnet.train(net, self.x, y, trainer, seeds=seeds, epochs=epochs, **settings)

    def rmse(self, *ensembles):
        """On the test rows, of the members' mean."""
        mean = np.vstack([jaxnet.simulate(each, self.test_x) for each in ensembles]).mean(axis=0)
        return self.scale * np.sqrt(np.mean((mean[:, 0] - self.test_y) ** 2))

    def epoch_curves(self):
        run = self.train(SIZES[-1], validation=(self.test_x, self.test_y), patience=None)
        curves = np.vstack([run.history["loss"], run.history["validation_loss"]])
        return self.scale * np.pad(curves, ((0, 0), (0, EPOCHS - run.epochs[0])), "edge") ** 0.5

    def size_curves(self):
        runs = [self.train(hidden) for hidden in SIZES]
        return [[self.scale * run.mse[0] ** 0.5 for run in runs], [self.rmse(run) for run in runs]]

    def remedies(self):
        large = SIZES[-1]
        folds = {hidden: [self.train(hidden, fold) for fold in range(FOLDS)] for hidden in SIZES}
        last = {
            hidden: np.mean([run.history["validation_loss"][0, -1] for run in runs])
            for hidden, runs in folds.items()
        }
        size = min(last, key=last.get)
        epochs = round(np.mean([run.best_epoch[0] for run in folds[large]]))
        restarts = self.train(size, restarts=RESTARTS)
        return {
            "none: 16 units to the end": self.rmse(self.train(large)),
            "early stopping": self.rmse(folds[large][0]),
            "epochs by cross-validation": self.rmse(self.train(large, epochs=epochs)),
            "size by cross-validation": self.rmse(restarts[0]),
            "that size, best of 10 restarts": self.rmse(restarts[restarts.mse.argmin()]),
            "that size, committee of 10": self.rmse(restarts),
            "early stopping, committee of 5": self.rmse(*folds[large]),
            "Bayesian regularisation": self.rmse(self.train(large, trainer="br", epochs=100)),
        }


def main():
    table = pd.read_csv(common.data_folder() / "uci" / "concrete.csv").to_numpy()
    studies = [Study(table, seed) for seed in range(SEEDS)]
    figure, plots = pyplot.subplots(1, 3, figsize=(14, 4), layout="constrained")
    curves = []
    for plot, name, places, measure in (
        (plots[0], "epochs", range(EPOCHS + 1), Study.epoch_curves),
        (plots[1], "hidden units", SIZES, Study.size_curves),
    ):
        training, test = np.median([measure(study) for study in studies], axis=0)
        plot.plot(places, training, ".-", label="training rows")
        plot.plot(places, test, ".-", label="test rows")
        plot.set(xlabel=name, ylabel="median RMSE (MPa)", ylim=(0, 30))
        plot.legend()
        curves += zip([name] * len(test), places, training, test, strict=True)
    scores = pd.DataFrame(study.remedies() for study in studies)
    results = pd.DataFrame(
        {
            "median_test_rmse": scores.median(),
            "worst_test_rmse": scores.max(),
            "seeds_better_than_none": scores.lt(scores.iloc[:, 0], axis=0).mean(),
        }
    )
    plots[2].barh(results.index[::-1], results.median_test_rmse[::-1])
    plots[2].set(xlabel="median test RMSE (MPa)")
    settings = {"seeds": SEEDS, "rows": ROWS, "folds": FOLDS, "epochs": EPOCHS}
    common.write("overfitting", results.reset_index(names="remedy"), figure, **settings)
    columns = ["against", "value", "training_rmse", "test_rmse"]
    common.write("overfitting_curves", pd.DataFrame(curves, columns=columns), **settings)


if __name__ == "__main__":
    main()
