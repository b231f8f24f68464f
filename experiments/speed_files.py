"""What the command line adds to `jaxnet.fit`, and how `jaxnet predict` grows with a CSV's rows.

Every run is a fresh process with an empty cache of compiled code. `in_fit` is the part of
`seconds` spent in `jaxnet.fit`, whose own scatter can hide the difference.
Usage: speed_files.py [MOST_ROWS]
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import common
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv


def library_fit(path):
    """Fit from Python, which keeps no compiled code. Returns the seconds of the call itself."""
    del os.environ["JAX_COMPILATION_CACHE_DIR"]
    from jaxnet import fit

    table = pd.read_csv(path)
    return common.timed(lambda: fit(table.drop(columns="strength"), table["strength"]))[0]


def command(words, output):
    """Run the command line. Returns the seconds that it spent in `jaxnet.fit` itself."""
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"  # as the command sets it
    import jaxnet
    from jaxnet.cli.main import main

    fit, spent = jaxnet.fit, []

    def timed_fit(*args, **settings):
        seconds, model = common.timed(lambda: fit(*args, **settings))
        spent.append(seconds)
        return model

    jaxnet.fit = timed_fit
    with output.open("w") as file, contextlib.redirect_stdout(file):
        if main([str(word) for word in words]):
            raise RuntimeError("the command failed")
    return sum(spent)


def measure(job, rows, function, *args):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        began = time.perf_counter()
        in_fit, peak = common.in_own_process(function, *args)
        seconds = time.perf_counter() - began
    return {"job": job, "rows": rows, "seconds": seconds, "in_fit": in_fit, "peak_mb": peak}


def main(most_rows=1_000_000):
    concrete = common.data_folder() / "uci" / "concrete.csv"
    table = pd.read_csv(concrete)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fit = ["fit", concrete, "--target", "strength", "--out", folder]
        results = [
            measure("jaxnet.fit", len(table), library_fit, concrete),
            measure("jaxnet fit", len(table), command, fit, folder / "printed"),
        ]
        for rows in (most_rows // 10, most_rows // 3, most_rows):
            # Every number has all its digits, which makes the largest file of this shape.
            values = np.random.default_rng(0).uniform(table.min(), table.max(), (rows, 9))
            pyarrow.csv.write_csv(pyarrow.table(list(values.T), list(table)), folder / "new.csv")
            predict = ["predict", folder / "model.npz", folder / "new.csv"]
            results.append(measure("jaxnet predict", rows, command, predict, folder / "printed"))
    common.write("speed_files", pd.DataFrame(results), packages=("pandas", "pyarrow", "matplotlib"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
