"""XOR on a 2-2-1 network: how often each trainer is caught in a local minimum, and the cure."""

import common
import numpy as np
import pandas as pd
from matplotlib import pyplot
from scoring import share_right

import jaxnet
from jaxnet import report, structure
from jaxnet.problems import toys

SEEDS, RESTARTS, GOAL = 500, 10, 1e-3
TRAINERS = {
    "lm": (jaxnet.lm(), 500),
    "br": (jaxnet.br(), 500),
    "scg": (jaxnet.scg(), 1000),
    "rprop": (jaxnet.rprop(), 1000),
    "gdx": (jaxnet.gdx(), 2000),
    "gd": (jaxnet.gd(0.1), 5000),
}
# By a unit's answers to 00, 01, 10 and 11.
GATES = {
    (0, 0, 0, 1): "x1 AND x2",
    (0, 1, 1, 1): "x1 OR x2",
    (1, 1, 1, 0): "x1 NAND x2",
    (1, 0, 0, 0): "x1 NOR x2",
    (0, 0, 1, 0): "x1 AND NOT x2",
    (0, 1, 0, 0): "x2 AND NOT x1",
    (1, 0, 1, 1): "x1 OR NOT x2",
    (1, 1, 0, 1): "x2 OR NOT x1",
}


def gates(member, x):
    """The gate that each hidden unit is, with its output cut halfway between its extremes."""
    outputs = np.array([structure.trace(member, row).output[:2] for row in x]).T
    return [GATES.get(tuple(unit > (unit.min() + unit.max()) / 2), "no gate") for unit in outputs]


def main():
    net, (x, y), rows, runs = jaxnet.Network((2, 2, 1)), toys.xor(), [], {}
    for name, (trainer, epochs) in TRAINERS.items():
        runs[name] = jaxnet.train(net, x, y, trainer, seeds=SEEDS, epochs=epochs, goal=GOAL)
        solved, mse = share_right(runs[name], x, y) == 1, runs[name].mse
        best = np.arange(0, SEEDS, RESTARTS) + mse.reshape(-1, RESTARTS).argmin(axis=1)
        rows.append(
            {
                "trainer": name,
                "seeds_succeeding": solved.mean(),
                "local_minima": 1 - solved.mean(),
                "best_of_10_succeeding": solved[best].mean(),
                "median_epochs": np.median(runs[name].epochs),
            }
        )
    results = pd.DataFrame(rows)
    figure, plots = pyplot.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    plots[0].bar(results.trainer, 100 * results.local_minima)
    plots[0].set(ylabel="seeds that do not solve XOR (%)")
    member = runs["gdx"][runs["gdx"].mse.argmin()]
    report.network(member, ax=plots[1])
    report.activations(member, x, ax=plots[2]).set_xticks([1, 2], gates(member, x))
    common.write("xor", results, figure, seeds=SEEDS, goal=GOAL, trainers=TRAINERS)


if __name__ == "__main__":
    main()
