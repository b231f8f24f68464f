"""Free-run test errors of `fit_narx` with its defaults, given the first 50 outputs.

python experiments/series_accuracy.py [NAME ...] reruns only some of the training records.
"""

import sys

import common
import numpy as np
import pandas as pd

import jaxnet
from jaxnet.models.series import forecast_interval
from jaxnet.problems import plants

GIVEN = 50
SIMULATED_ROWS = 2000


def measured(name):
    return pd.read_csv(common.data_folder() / "dynamics" / f"{name}.csv").to_numpy()


def tanks():
    tests = {"cascaded tanks": (measured("cascaded-tanks-validation"), 0.30)}
    return measured("cascaded-tanks-estimation"), tests, "V"


def silverbox():
    record = 1000 * measured("silverbox")
    tests = {
        "Silverbox multisine": (record[105_712:127_400], 0.25),
        "Silverbox arrow": (record[100:40_575], 0.70),
    }
    return record[40_650:105_712], tests, "mV"


def furnace():
    """The first two thirds train, and the run that is scored carries on from them."""
    record = measured("gas-furnace")
    return record[:200], {"gas furnace": (record[200 - GIVEN :], None)}, "% CO2"


def simulated(plant):
    def records():
        train, test = (plant(SIMULATED_ROWS, seed) for seed in (0, 1))
        tests = {plant.__name__.replace("_", " "): (np.column_stack(test[:2]), 1.2 * test.sigma)}
        return np.column_stack(train[:2]), tests, f"sigma = {test.sigma}"

    return records


CASES = {
    "tanks": tanks,
    "furnace": furnace,
    **{
        p.__name__: simulated(p)
        for p in (plants.duffing, plants.stirred_tank, plants.wiener_hammerstein)
    },
    "silverbox": silverbox,
}


def rmse(run, y):
    return float(np.sqrt(np.mean((run - y)[GIVEN:] ** 2)))


def arx_run(model, train, test):
    """A least-squares ARX model with the same lags, written apart from the library."""
    inputs, feedback = map(np.array, model.memory[:2])

    def terms(record, t):
        return np.concatenate([record[t - inputs, 0], record[t - feedback, 1], [1]])

    rows = range(max(*inputs, *feedback), len(train))
    slopes = np.linalg.lstsq([terms(train, t) for t in rows], train[rows, 1])[0]
    run = test.copy()
    for t in range(GIVEN, len(run)):
        run[t, 1] = terms(run, t) @ slopes
    return run[:, 1]


def main(names):
    for name in names or CASES:
        train, tests, unit = CASES[name]()
        model, rows = jaxnet.fit_narx(*train.T), []
        for label, (test, target) in tests.items():
            u, y = test.T
            run, (low, high) = (
                f(model, u, y[:GIVEN]) for f in (jaxnet.forecast, forecast_interval)
            )
            linear = rmse(arx_run(model, train, test), y)
            rows.append(
                {
                    "record": label,
                    "unit": unit,
                    "rmse": rmse(run, y),
                    "target": target or linear,
                    "linear_arx": linear,
                    "held_out_rmse": model.scores[0]["rmse"],
                    "in_90_interval": np.mean(((low <= y) & (y <= high))[GIVEN:]),
                    "networks": " + ".join(f"{len(m.shares)} x {m.net}" for m in model.committee),
                }
            )
        common.write(f"series_{name}", pd.DataFrame(rows), given=GIVEN)


if __name__ == "__main__":
    main(sys.argv[1:])
