"""The share of a sweep's time that goes on anything but training and compiling.

10,000 short runs on the paper's patterns, with validation and test rows, written to a new folder:
first here, then on a Dask scheduler and two workers on this machine. "outside_train" is the share
of the time in which a process is not inside `jaxnet.train` (on Dask, the mean over the workers):
scoring, sending, saving and the tables. "outside_runner" also counts the drawing of the starting
weights against the sweep.

    python experiments/speed_sweep.py [RUNS]
"""

import sys
import tempfile
import time
from pathlib import Path

import common
import loopback
import numpy as np
import pandas as pd

from jaxnet import sweeps

HIDDEN, TRAINERS = [6, 12], ["lm", "gdx"]
TARGETS = {"local": 0.10, "dask": 0.25}


def watch():
    """From now on, note when this process enters and leaves `train` and the runner."""
    from jaxnet.engine import runner
    from jaxnet.sweeps import blocks

    def watched(function):
        def call(*args, **options):
            began = time.perf_counter()
            result = function(*args, **options)
            call.spans.append((began, time.perf_counter()))
            return result

        call.spans = []
        return call

    blocks.train, runner.run = watched(blocks.train), watched(runner.run)


def seconds_inside():
    """In `train` and in the runner. Overlapping calls count once."""
    from jaxnet.engine import runner
    from jaxnet.sweeps import blocks

    totals = np.zeros(2)
    for place, function in enumerate((blocks.train, runner.run)):
        reached = -np.inf
        for began, ended in sorted(function.spans):
            totals[place] += max(ended - max(began, reached), 0)
            reached = max(reached, ended)
    return totals


def timed_sweep(runs, client=None):
    """The seconds, and the bytes of runs.csv."""
    seeds, sweep = runs // (len(HIDDEN) * len(TRAINERS)), sweeps.sweep
    task = sweeps.paper() | {"split": (0.7, 0.15, 0.15), "hidden": HIDDEN}
    with tempfile.TemporaryDirectory() as out:
        seconds, _ = common.timed(
            lambda: sweep(**task, trainers=TRAINERS, seeds=seeds, out=out, client=client)
        )
        return seconds, (Path(out) / "runs.csv").read_bytes()


def main(runs=10_000):
    watch()
    seconds, local = timed_sweep(runs)
    rows = [("local", runs, seconds, *(1 - seconds_inside() / seconds))]
    with loopback.cluster() as (client, _):
        client.run(watch)
        seconds, remote = timed_sweep(runs, client)
        inside = np.mean(list(client.run(seconds_inside).values()), axis=0)
        rows.append(("dask", runs, seconds, *(1 - inside / seconds)))
    if remote != local:
        raise SystemExit("Dask gave other bytes than the local sweep")

    table = pd.DataFrame(
        rows, columns=["where", "runs", "seconds", "outside_train", "outside_runner"]
    )
    table["target"] = table["where"].map(TARGETS)
    common.write("speed_sweep", table, packages=["distributed"], hidden=HIDDEN, trainers=TRAINERS)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
