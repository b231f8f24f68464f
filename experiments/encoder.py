"""The 8-3-8 encoder: three hidden units must invent a code for eight patterns."""

import common
import numpy as np
import pandas as pd
from matplotlib import pyplot
from scoring import share_right

import jaxnet
from jaxnet import report
from jaxnet.problems import toys

SEEDS, DECAY = 100, 1e-3
APART = 0.5  # two codes are distinct if some unit, whose range is −1 to 1, differs by this much


def main():
    net, (x, y), rows = jaxnet.Network((8, 3, 8), ["tansig", "logsig"]), toys.encoder(), []
    for trainer, epochs in (("scg", 1000), ("lm", 200)):
        runs = jaxnet.train(
            net, x, y, trainer, seeds=SEEDS, epochs=epochs, loss="crossentropy", decay=DECAY
        )
        weights, bias = runs.params[0]
        codes, right = np.tanh(x @ weights.mT + bias[:, None]), share_right(runs, x, y) == 1
        first, second = np.triu_indices(len(x), 1)
        distinct = np.abs(codes[:, first] - codes[:, second]).max(axis=2).min(axis=1) > APART
        binary = np.any((codes[:, first] > 0) != (codes[:, second] > 0), axis=2).all(axis=1)
        rows.append(
            {
                "trainer": trainer,
                "all_right": right.mean(),
                "distinct_codes": distinct.mean(),
                "distinct_as_bits": binary.mean(),
                "seeds_succeeding": np.mean(right & distinct),
            }
        )
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    report.network(runs[0], ax=left)
    report.activations(runs[0], x, ax=right)
    common.write("encoder", pd.DataFrame(rows), figure, seeds=SEEDS, decay=DECAY, apart=APART)


if __name__ == "__main__":
    main()
