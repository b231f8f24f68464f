"""The perceptron rule: within Novikoff's bound of (R/γ)² mistakes, or reporting its failure."""

import common
import numpy as np
import pandas as pd
import scipy.optimize
from matplotlib import pyplot
from scoring import share_right

import jaxnet
from jaxnet import report, structure
from jaxnet.problems import toys

SEEDS = 50


def mistake_bound(x, y):
    """(R/γ)² for the widest margin γ, which is the distance to the signed rows' convex hull."""
    rows = np.column_stack([x, np.ones(len(x))]) * (2 * y - 1)
    design = np.vstack([rows.T, np.ones(len(rows))])
    mixture = scipy.optimize.nnls(design, np.eye(len(design))[-1])[0]
    squared_margin = np.sum((mixture @ rows / mixture.sum()) ** 2)
    return np.sum(rows**2, axis=1).max() / squared_margin if squared_margin > 1e-12 else np.inf


def main():
    tasks = {f"gap of {gap}": toys.two_clouds(gap=gap) for gap in (1, 0.3, 0.1, 0.03)}
    tasks |= {"xor": toys.xor(), "parity of 4 bits": toys.parity(4)}
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    rows = []
    for name, (x, y) in tasks.items():
        units, bound = jaxnet.perceptron(x, y, seeds=SEEDS), mistake_bound(x, y)
        mistakes, converged = np.nanmax(units.history["mistakes"], 1), units.stop == "goal met"
        expected = converged & (mistakes <= bound) if np.isfinite(bound) else ~converged
        rows.append(
            {
                "task": name,
                "converged": converged.mean(),
                "accuracy": share_right(units, x, y).mean(),
                "most_mistakes": mistakes.max(),
                "bound": bound,
                "seeds_succeeding": expected.mean(),
            }
        )
        if np.isfinite(bound):
            left.loglog(np.full(SEEDS, bound), mistakes, ".", alpha=0.4, label=name)
    left.axline((10, 10), (100, 100), color="black", label="the bound")
    left.set(xlabel="(R/γ)²", ylabel="mistakes before converging")
    left.legend()
    x, y = tasks["gap of 0.03"]
    moving = jaxnet.perceptron(x, y, pocket=False, spread=20, record=structure.snapshot)
    report.boundary(moving, x, y, ax=right)
    common.write("perceptron", pd.DataFrame(rows), figure, seeds=SEEDS)


if __name__ == "__main__":
    main()
