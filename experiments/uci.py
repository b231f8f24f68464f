"""A default `fit` on the standard splits of seven UCI tables. Stop it and run it again to resume.

python experiments/uci.py [SET ...]
"""

import itertools
import sys

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

TARGETS = {
    "yacht": 0.30,
    "energy": 0.34,
    "concrete": 4.10,
    "wine": 0.61,
    "kin8nm": 0.062,
    "naval": 0.00003,
    "power": 3.60,
}
SPLITS = 20
PROGRESS = common.RESULTS / "uci_splits.csv"


def split(name, number):
    """(x, y) of the training rows, and of the test rows."""
    folder = common.data_folder() / "uci"
    table = pd.read_csv(folder / f"{name}.csv")
    line = (folder / f"{name}.splits.txt").read_text().splitlines()[number]
    test = table.index.isin([int(row) for row in line.replace(",", " ").split()])
    return [(part.iloc[:, :-1], part.iloc[:, -1]) for part in (table[~test], table[test])]


def score(name, number):
    import jaxnet  # here, so that the timings that borrow `split` start cold
    from jaxnet.models import predict, uncertainty

    training, (x, y) = split(name, number)
    model = jaxnet.fit(*training)
    low, high = jaxnet.interval(model, x, level=0.9)
    mean, scale, degrees = uncertainty.distribution(model, predict.read(model, x))
    centre, unit = model.decoding.centre, model.decoding.scale
    errors = y.to_numpy()[:, None] - centre - unit * mean
    return {
        "set": name,
        "split": number,
        "rmse": np.sqrt(np.mean((jaxnet.predict(model, x) - y) ** 2)),
        "coverage": np.mean((low <= y) & (y <= high)),
        "log_likelihood": uncertainty.log_density(errors, unit * scale, degrees).mean(),
        "own_score": model.scores[0]["rmse"],
    }


def plot(done):
    figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
    names = [name for name in TARGETS if name in set(done.set)]
    ratios = [done.rmse[done.set == name] / TARGETS[name] for name in names]
    ax.boxplot(ratios, tick_labels=names, showmeans=True)
    ax.axhline(1, color="black", linewidth=0.8)
    ax.set(ylabel="test RMSE ÷ target", title="Default fit; the triangle is the mean of the splits")
    return figure


def main():
    rows = pd.read_csv(PROGRESS).to_dict("records") if PROGRESS.exists() else []
    for number, name in itertools.product(range(SPLITS), sys.argv[1:] or TARGETS):
        if (name, number) not in {(row["set"], row["split"]) for row in rows}:
            rows.append(score(name, number))
            pd.DataFrame(rows).to_csv(PROGRESS, index=False, float_format="%.5g")
    done = pd.DataFrame(rows)
    summary = done.groupby("set", sort=False).agg(
        splits=("split", "size"),
        rmse=("rmse", "mean"),
        standard_error=("rmse", "sem"),
        coverage=("coverage", "mean"),
        log_likelihood=("log_likelihood", "mean"),
        own_score=("own_score", "mean"),
    )
    common.write("uci", summary.assign(target=TARGETS).reset_index(), plot(done))


if __name__ == "__main__":
    main()
