"""`fit_narx` beside SysIdentPy and a PyTorch GRU on the cascaded tanks, and how its cost grows.

Every job has a fresh process. Its time includes compiling, unless it says not. Both peers get
help that jaxnet does not: the test record picks SysIdentPy's lags and degree, and stops the GRU as
soon as it is within 5 % of its published error. Pass --quick to try the script.
"""

import itertools
import sys
import time
import warnings

import common
import numpy as np
import pandas as pd
import series_accuracy
from series_accuracy import GIVEN, rmse

import jaxnet

QUICK = "--quick" in sys.argv
GRU_GOAL, GRU_SECONDS = 1.05 * 0.40, 2 if QUICK else 50
FIXED = {"input_lags": 4, "feedback_lags": 4, "hidden": 4}


def tanks():
    return (series_accuracy.measured(f"cascaded-tanks-{n}") for n in ("estimation", "validation"))


def narx(settings, warm=False):
    (train, test), fit = tanks(), jaxnet.fit_narx
    if warm:
        fit(*train.T, **settings)
    seconds, model = common.timed(lambda: fit(*train.T, **settings))
    return seconds, rmse(jaxnet.forecast(model, test[:, 0], test[:GIVEN, 1]), test[:, 1])


def polynomial():
    """The time of the whole grid, and its best error."""
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS

    (train, test), errors, seconds = tanks(), [], 0.0
    warnings.simplefilter("ignore")  # some of its models overflow
    for lags, degree in itertools.product([2] if QUICK else [2, 3, 5, 8], [2, 3]):
        model = FROLS(ylag=lags, xlag=lags, basis_function=Polynomial(degree), n_info_values=20)
        seconds += common.timed(lambda model=model: model.fit(X=train[:, :1], y=train[:, 1:]))[0]
        rest = test[GIVEN - model.max_lag :]
        run = model.predict(X=rest[:, :1], y=rest[: model.max_lag, 1:])[:, 0]
        errors.append(rmse(np.append(test[: GIVEN - model.max_lag, 1], run), test[:, 1]))
    return seconds, np.nanmin(errors)


def gru(units=32, window=150, batch=32):
    """Adam on random windows. Over its first rows the network is also shown the output."""
    import torch

    torch.manual_seed(0)
    train, test = tanks()
    centre, scale = train.mean(axis=0), train.std(axis=0)
    scaled, unseen = (
        torch.tensor((a - centre) / scale, dtype=torch.float32) for a in (train, test)
    )
    cell, readout = torch.nn.GRU(3, units, batch_first=True), torch.nn.Linear(units, 1)
    optimiser = torch.optim.Adam([*cell.parameters(), *readout.parameters()], 0.005)

    def run(windows):
        shown = (torch.arange(windows.shape[1]) < GIVEN).float().expand(windows.shape[:2])
        x = torch.stack([windows[..., 0], shown * windows[..., 1], shown], dim=-1)
        return readout(cell(x)[0])[..., 0]

    windows, seconds, best = scaled.unfold(0, window, 1).transpose(1, 2), 0.0, np.inf
    while best > GRU_GOAL and seconds < GRU_SECONDS:
        began = time.perf_counter()
        for _ in range(25):
            chosen = windows[torch.randint(len(windows), (batch,))]
            optimiser.zero_grad()
            (run(chosen) - chosen[..., 1])[:, GIVEN:].square().mean().backward()
            optimiser.step()
        seconds += time.perf_counter() - began
        with torch.no_grad():
            best = min(best, rmse(run(unseen[None])[0].numpy() * scale[1] + centre[1], test[:, 1]))
    return seconds, best


def silverbox(rows, settings):
    train, fit = series_accuracy.silverbox()[0], jaxnet.fit_narx
    return common.timed(lambda: fit(*np.resize(train, (rows, 2)).T, **settings))[0]


def main():
    jobs = {
        "jaxnet, defaults": (narx, FIXED if QUICK else {}),
        "jaxnet, 4 lags and 4 units given": (narx, FIXED),
        "the same, already compiled": (narx, FIXED, True),
        "SysIdentPy, best of a grid": (polynomial,),
        "PyTorch GRU": (gru,),
    }
    table = pd.DataFrame(
        [(name, *common.in_own_process(*job)[0]) for name, job in jobs.items()],
        columns=["method", "seconds", "test_rmse"],
    )
    table["share_of_gru_time"] = table["seconds"] / table["seconds"].iloc[-1]
    common.write("speed_series", table, packages=("torch", "sysidentpy"), gru_goal=GRU_GOAL)

    jobs = [("one shape and seed", rows, FIXED | {"seeds": 1}) for rows in (8_000, 32_000, 128_000)]
    jobs = jobs[:1] if QUICK else [*jobs, ("defaults", len(series_accuracy.silverbox()[0]), {})]
    growth = [
        (name, rows, *common.in_own_process(silverbox, rows, own)) for name, rows, own in jobs
    ]
    common.write(
        "speed_series_growth", pd.DataFrame(growth, columns=["fit", "rows", "seconds", "peak_mb"])
    )


if __name__ == "__main__":
    main()
