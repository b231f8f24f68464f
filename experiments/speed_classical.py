"""Each classical method over 50 seeds, warm, beside the same algorithm as a plain NumPy loop."""

import sys

import common
import monks
import numpy as np
import pandas as pd
import plain
import plain_classical
import threadpoolctl

import jaxnet
from jaxnet import structure
from jaxnet.problems import toys


def plain_table(x, y, *, standardise=False):
    x = (x - x.mean(axis=0)) / x.std(axis=0) if standardise else x
    return np.column_stack([x, np.ones(len(x))]), y[:, 0]


def contests(seeds):
    """For each job, jaxnet on all seeds, and NumPy on one, given its number and generator."""
    clouds, parity, spirals = toys.two_clouds(200, 5, gap=-1), toys.parity(6), toys.two_spirals()
    raw, scaled = plain_table(*clouds), plain_table(*clouds, standardise=True)
    yield (
        "perceptron, 200 rows, 100 epochs",
        lambda: jaxnet.perceptron(*clouds, seeds=seeds, epochs=100),
        lambda seed, rng: plain_classical.perceptron(*raw, rng, 100),
    )
    for name, online, epochs in (("batch", False, 1000), ("on-line", True, 100)):
        settings = {"online": online, "epochs": epochs, "rate": 0.01}
        yield (
            f"delta rule, {name}, 200 rows, {epochs} epochs",
            lambda settings=settings: structure.delta_rule(*clouds, seeds=seeds, **settings),
            lambda seed, rng, online=online, epochs=epochs: plain_classical.delta_rule(
                *scaled, rng.uniform(-0.05, 0.05, 6), 0.01, epochs, rng if online else None
            ),
        )
    yield (
        "upstart, parity of 6 bits",
        lambda: jaxnet.upstart(*parity, seeds=seeds),
        lambda seed, rng: plain_classical.upstart(*plain_table(*parity), rng),
    )
    yield (
        "cascade correlation, two spirals",
        lambda: jaxnet.cascade(*spirals, seeds=seeds),
        lambda seed, rng: plain_classical.cascade(*plain_table(*spirals), rng),
    )
    monk, trained = monks.read(1, "train"), monks.trained(1, seeds)
    starts = [plain.vector((w[seed], b[seed]) for w, b in trained.params) for seed in range(seeds)]
    for method in ("obs", "obd"):
        yield (
            f"{method.upper()}, MONK-1",
            lambda method=method: jaxnet.prune(trained, *monk, method=method),
            lambda seed, rng, method=method: plain_classical.prune(
                *plain_table(*monk), starts[seed], method
            ),
        )


def numpy_loop(one_seed, seeds):
    with threadpoolctl.threadpool_limits(1):
        for seed in range(seeds):
            one_seed(seed, np.random.default_rng(seed))


def main(seeds=50):
    rows = []
    for job, ours, one_seed in contests(seeds):
        cold, warm = common.timed(ours)[0], common.timed(ours, repeats=3)[0]
        numpy = common.timed(lambda one_seed=one_seed: numpy_loop(one_seed, seeds))[0]
        rows.append((job, cold, warm, numpy, numpy / warm))
    columns = ["job", "jaxnet_cold_s", "jaxnet_s", "numpy_s", "faster_by"]
    common.write("speed_classical", pd.DataFrame(rows, columns=columns), seeds=seeds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
