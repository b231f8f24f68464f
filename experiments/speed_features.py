"""Each feature on generated tables of three sizes: seconds for the first call and for the second.

A command is a whole process, with an empty cache of compiled code and then a full one. It and the
estimator are thin over `fit`, so their own fit is timed on the smallest table alone.
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import common
import numpy as np
import pandas as pd

SIZES = (500, 10_000, 100_000)
NEW_ROWS = 10  # for each training row
COLUMNS = list("abcdef")


def table(rows):
    rng = np.random.default_rng(rows)
    x = pd.DataFrame(rng.normal(size=(rows, len(COLUMNS))), columns=COLUMNS)
    return x, (np.sin(x.a * x.b) + np.tanh(x.c - x.d) + 0.1 * rng.normal(size=rows)).rename("y")


def twice(call):
    (cold, result), (warm, _) = common.timed(call), common.timed(call)
    return cold, warm, result


def in_python(rows, folder):
    import jaxnet

    (x, y), new = table(rows), table(NEW_ROWS * rows)[0]
    if rows == SIZES[0]:
        *seconds, model = twice(lambda: jaxnet.fit(x, y))
    else:  # compiling is a small part of these
        cold, model = common.timed(lambda: jaxnet.fit(x, y))
        seconds = cold, np.nan
    yield "fit", rows, *seconds
    x.assign(y=y).to_csv(folder / "table.csv", index=False)
    calls = {
        "predict": (len(new), lambda: jaxnet.predict(model, new)),
        "interval": (rows, lambda: jaxnet.interval(model, x)),
        "importance": (rows, lambda: jaxnet.importance(model, x)),
        "optimise": (rows, lambda: jaxnet.optimise(model, "y")),
        "save": (rows, lambda: jaxnet.save(model, folder / "model.npz")),
        "load": (rows, lambda: jaxnet.load(folder / "model.npz")),
        "export to C": (rows, lambda: jaxnet.export(model, folder / "model.c")),
        "report": (rows, lambda: jaxnet.report.model_report(model, x).html()),
        "read_table": (rows, lambda: jaxnet.read_table(folder / "table.csv")),
    }
    for name, (count, call) in calls.items():
        yield name, count, *twice(call)[:2]
    if rows == SIZES[0]:
        yield from one_row(model, x.to_numpy(), y)


def one_row(model, x, y):
    from sklearn.neural_network import MLPRegressor

    import jaxnet

    peer = MLPRegressor(tol=1.0, random_state=0).fit(x, y)
    calls = {"predict": lambda: jaxnet.predict(model, x[:1])}
    calls["scikit-learn's MLP, predict"] = lambda: peer.predict(x[:1])
    for name, call in calls.items():
        yield name, 1, np.nan, min(timeit.repeat(call, number=200)) / 200


def as_estimator(rows, folder):
    from jaxnet.sklearn import Regressor

    x, y = table(rows)
    *seconds, fitted = twice(lambda: Regressor().fit(x, y))
    yield "fit", rows, *seconds
    yield "predict", rows, *twice(lambda: fitted.predict(x))[:2]


def as_commands(rows, folder):
    commands = ["predict model.npz table.csv"]
    if rows == SIZES[0]:
        commands += ["--help", "optimise model.npz --maximise y", "export model.npz new.c"]
        commands += ["fit table.csv --target y --out fit --force"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
    options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
    for command in commands:
        words = [sys.executable, "-m", "jaxnet", *command.split()]
        yield words[3], rows, *twice(lambda words=words: subprocess.run(words, **options))[:2]


def listed(function, *args):
    return list(function(*args))


def main():
    results = []
    for rows in SIZES:
        interfaces = {"Python": in_python, "command": as_commands}
        interfaces |= {"estimator": as_estimator} if rows == SIZES[0] else {}
        with tempfile.TemporaryDirectory() as folder:
            for name, function in interfaces.items():
                times, peak = common.in_own_process(listed, function, rows, Path(folder))
                results += [(name, *row, np.nan if name == "command" else peak) for row in times]
    columns = ["interface", "feature", "rows", "cold_s", "warm_s", "process_peak_mb"]
    common.write("speed_features", pd.DataFrame(results, columns=columns))


if __name__ == "__main__":
    main()
