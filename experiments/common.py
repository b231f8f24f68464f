"""What the experiment scripts share: where results go, and how a job is timed and weighed."""

import concurrent.futures
import importlib.metadata
import json
import multiprocessing
import os
import platform
import statistics
import time
from pathlib import Path

import joblib
import psutil

RESULTS = Path(os.environ.get("JAXNET_RESULTS", Path(__file__).parents[1] / "results"))
COLOURS = {"gdx": "tab:orange", "lm": "tab:blue", "gd": "tab:green"}


def data_folder():
    """The public data sets, which are not part of the project."""
    if "JAXNET_DATA" not in os.environ:
        raise SystemExit("set JAXNET_DATA to the folder of public data sets (see docs/data.md)")
    return Path(os.environ["JAXNET_DATA"])


def write(name, table, figure=None, *, packages=(), **settings):
    """Write results/NAME.csv, NAME.png, and NAME.json with the settings and versions."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.5g", lineterminator="\n")
    if figure is not None:
        figure.savefig(RESULTS / f"{name}.png", dpi=100)
    versions = {
        package: importlib.metadata.version(package)
        for package in ("jaxnet-lm", "jax", "jaxlib", "optax", "numpy", "scipy", *packages)
    }
    about = {
        "settings": settings,
        "versions": {"python": platform.python_version(), **versions},
        "machine": f"{platform.system()} {platform.machine()}, {joblib.cpu_count()} cores",
    }
    (RESULTS / f"{name}.json").write_text(json.dumps(about, indent=1, default=str) + "\n")
    print(table.to_string(index=False, float_format="%.4g", max_rows=80))


def timed(function, repeats=1):
    """The median seconds of some calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), result


def in_own_process(function, *args):
    """The result of a call in a fresh process, and that process's peak memory in MB."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        child = psutil.Process(pool.submit(os.getpid).result())
        future, peak = pool.submit(function, *args), 0
        while not concurrent.futures.wait([future], timeout=0.02).done:
            peak = max(peak, child.memory_info().rss)
        return future.result(), max(peak, child.memory_info().rss) / 1e6
