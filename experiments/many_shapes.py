"""The memory of one process as it trains networks of ever new shapes."""

import common
import numpy as np
import pandas as pd
import psutil

import jaxnet

SHAPES, STEP = 300, 50


def main():
    rng, results = np.random.default_rng(0), []
    for shape in range(1, SHAPES + 1):
        x = rng.normal(size=(50 + shape, 2 + shape % 5))
        jaxnet.train(jaxnet.Network((x.shape[1], 2 + shape % 7, 1)), x, x[:, 0], epochs=2)
        if shape % STEP == 0:
            results.append({"shapes": shape, "mb": psutil.Process().memory_info().rss / 1e6})
    common.write("many_shapes", pd.DataFrame(results))


if __name__ == "__main__":
    main()
