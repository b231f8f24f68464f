"""Each feature through each interface, on generated data of three sizes: a first and a second call.

Each job has a fresh process. A command is a whole process, with an empty cache of compiled code
and then a full one. The longest jobs run once, since compiling is a small part of them.
Usage: speed_features.py [ROWS ...]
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
LONG = 15  # seconds
COLUMNS = list("abcdef")
SWEEP = {"hidden": [4, 8], "trainers": ["lm", "scg"], "seeds": 5, "epochs": 30}
COMMANDS = {
    "fit": "fit table.csv --target y --out fit --force",
    "predict": "predict fit/model.npz table.csv",
    "optimise": "optimise fit/model.npz --maximise y",
    "export to C": "export fit/model.npz new.c",
    "sweep": "sweep table.csv --target y --hidden 4,8 --trainer lm,scg --seeds 5 --epochs 30 "
    "--out sweep{call}",
    "fit_narx": "fit-narx record.csv --target y --out narx --force",
    "forecast": "forecast narx/model.npz record.csv",
    "help": "--help",
}


def table(rows):
    rng = np.random.default_rng(rows)
    x = pd.DataFrame(rng.normal(size=(rows, len(COLUMNS))), columns=COLUMNS)
    return x, (np.sin(x.a * x.b) + np.tanh(x.c - x.d) + 0.1 * rng.normal(size=rows)).rename("y")


def record(rows):
    """A resonator with a saturating input, and noise on its measurements."""
    rng = np.random.default_rng(rows)
    u, y = rng.normal(size=rows // 4 + 1).repeat(4)[:rows], np.zeros(rows)
    for t in range(2, rows):
        y[t] = 1.2 * y[t - 1] - 0.6 * y[t - 2] + np.tanh(u[t - 1] + 0.2 * y[t - 1])
    return u, y + 0.05 * rng.normal(size=rows)


def twice(call):
    cold, result = common.timed(call)
    return cold, common.timed(call)[0] if cold < LONG else np.nan, result


def with_model(rows, folder):
    import jaxnet

    x, y = table(rows)
    *seconds, model = twice(lambda: jaxnet.fit(x, y))
    yield "fit", *seconds
    calls = {
        "predict": lambda: jaxnet.predict(model, x),
        "interval": lambda: jaxnet.interval(model, x),
        "importance": lambda: jaxnet.importance(model, x),
        "optimise": lambda: jaxnet.optimise(model, "y"),
        "save": lambda: jaxnet.save(model, folder / "model.npz"),
        "load": lambda: jaxnet.load(folder / "model.npz"),
        "export to C": lambda: jaxnet.export(model, folder / "model.c"),
        "report": lambda: jaxnet.report.model_report(model, x).html(),
        "read_table": lambda: jaxnet.read_table(folder / "table.csv"),
    }
    for name, call in calls.items():
        yield name, *twice(call)[:2]
    if rows == SIZES[0]:
        yield from one_row(model, x.to_numpy(), y)


def one_row(model, x, y):
    from sklearn.neural_network import MLPRegressor

    import jaxnet

    peer = MLPRegressor(tol=1.0, random_state=0).fit(x, y)
    calls = {"predict one row": lambda: jaxnet.predict(model, x[:1])}
    calls["scikit-learn's MLP, one row"] = lambda: peer.predict(x[:1])
    for name, call in calls.items():
        yield name, np.nan, min(timeit.repeat(call, number=200)) / 200


def with_arrays(rows, folder):
    import jaxnet

    x, y = (part.to_numpy() for part in table(rows))
    net = jaxnet.Network((len(COLUMNS), 8, 1))
    *seconds, ensemble = twice(lambda: jaxnet.train(net, x, y, seeds=10, epochs=30))
    yield "train", *seconds
    calls = {
        "simulate": lambda: jaxnet.simulate(ensemble, x),
        "sweep": lambda: jaxnet.sweep(x, y, out=tempfile.mkdtemp(dir=folder), **SWEEP),
        "perceptron": lambda: jaxnet.perceptron(x, x[:, 0] > x[:, 1], seeds=2),
        "cascade": lambda: jaxnet.cascade(x, y, seeds=2),
        "prune": lambda: jaxnet.prune(ensemble[:2], x, y),
    }
    for name, call in calls.items():
        yield name, *twice(call)[:2]


def with_series(rows, folder):
    import jaxnet

    u, y = record(rows)
    *seconds, model = twice(lambda: jaxnet.fit_narx(u, y))
    yield "fit_narx", *seconds
    yield "forecast", *twice(lambda: jaxnet.forecast_interval(model, u, y[:50]))[:2]


def as_estimators(rows, folder):
    from jaxnet.sklearn import Classifier, Regressor

    x, y = table(rows)
    *seconds, fitted = twice(lambda: Regressor().fit(x, y))
    yield "fit", *seconds
    yield "predict", *twice(lambda: fitted.predict(x))[:2]
    yield "fit, two classes", *twice(lambda: Classifier().fit(x, y > 0))[:2]


def as_commands(rows, folder):
    for name, command in COMMANDS.items():
        cache, calls = {"JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=folder)}, iter("12")

        def run(command=command, cache=cache, calls=calls):
            words = [sys.executable, "-m", "jaxnet", *command.format(call=next(calls)).split()]
            subprocess.run(
                words, cwd=folder, env=os.environ | cache, check=True, capture_output=True
            )

        yield name, *twice(run)[:2]


JOBS = {
    with_model: "Python",
    with_arrays: "Python",
    with_series: "Python",
    as_estimators: "estimator",
    as_commands: "command",
}


def listed(job, *args):
    return list(job(*args))


def main(sizes):
    results = []
    for rows in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder, (x, y) = Path(name), table(rows)
            x.assign(y=y).to_csv(folder / "table.csv", index=False)
            series = pd.DataFrame(dict(zip("uy", record(rows), strict=True)))
            series.to_csv(folder / "record.csv", index=False)
            for job, interface in JOBS.items():
                times, peak = common.in_own_process(listed, job, rows, folder)
                peak = np.nan if interface == "command" else peak
                results += [(interface, rows, *row, peak) for row in times]
    columns = ["interface", "rows", "feature", "cold_s", "warm_s", "process_peak_mb"]
    common.write("speed_features", pd.DataFrame(results, columns=columns))


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or SIZES)
