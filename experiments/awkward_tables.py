"""A default `fit` beside ridge regression, on generated tables that trouble neural networks.

python experiments/awkward_tables.py [FIRST SEED]
"""

import sys

import common
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxnet

DRAWS = 5
TEST_ROWS = 2000


def tables(rng):
    """By name: how many rows to train on, and x and y for those and the test rows."""
    rows = TEST_ROWS + 300
    x, noise = rng.normal(size=(rows, 5)), rng.normal(size=rows)
    line, curve = x @ [1, -0.7, 0.5, 0.3, 0], np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2
    factors = x @ rng.normal(size=(5, 100)) + 0.05 * rng.normal(size=(rows, 100))
    wild = np.where((rng.random(rows) < 0.05) & (np.arange(rows) < 300), 15 * noise, 0.3 * noise)
    return {
        "tiny": (15, x[:, :3], line + 0.5 * noise),
        "nearly linear": (300, x, line + 0.05 * x[:, 0] ** 2 + noise),
        "pure noise": (300, x, noise),
        "one input": (60, x[:, :1], np.sin(2 * x[:, 0]) + 0.2 * noise),
        "100 collinear inputs": (150, factors, line + 0.5 * noise),
        "skewed inputs": (300, np.exp(x), np.exp(x) @ [1, -0.7, 0.5, 0.3, 0] + 0.5 * noise),
        "outliers": (300, x, line + curve + wild),
        "uneven noise": (300, x, curve + 0.3 * np.exp(0.7 * x[:, 0]) * noise),
    }


def compare(seed):
    for name, (rows, x, y) in tables(np.random.default_rng(seed)).items():
        new, truth = x[-TEST_ROWS:], y[-TEST_ROWS:]
        model = jaxnet.fit(x[:rows], y[:rows])
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 33)))
        low, high = jaxnet.interval(model, new)
        yield {
            "table": name,
            "rows": rows,
            "rmse": root_mean_squared_error(truth, jaxnet.predict(model, new)),
            "ridge": root_mean_squared_error(truth, ridge.fit(x[:rows], y[:rows]).predict(new)),
            "own_r2": model.scores[0]["r2"],
            "coverage": np.mean((low <= truth) & (truth <= high)),
        }


def main():
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    draws = pd.DataFrame(row for seed in range(first, first + DRAWS) for row in compare(seed))
    draws["ratio"] = draws.rmse / draws.ridge
    by_table = draws.groupby("table", sort=False)
    summary = by_table.mean().assign(worst_ratio=by_table.ratio.max()).reset_index()
    common.write("awkward_tables", summary, packages=["scikit-learn"], draws=DRAWS, seed=first)


if __name__ == "__main__":
    main()
