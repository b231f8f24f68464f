"""A default `fit` beside what a user would run instead: a grid search over scikit-learn's MLP.

Both get the training rows of each table's first split, and all cores.
"""

import warnings

import common
import pandas as pd
import uci

GRID = {"hidden_layer_sizes": [(10,), (30,), (20, 20)], "alpha": [0.01, 0.1, 1]}


def ours(name):
    """Seconds cold, then warm, and the test RMSE."""
    import jaxnet

    training, (x, y) = uci.split(name, 0)
    cold, model = common.timed(lambda: jaxnet.fit(*training))
    warm, _ = common.timed(lambda: jaxnet.fit(*training))
    return cold, warm, ((jaxnet.predict(model, x) - y) ** 2).mean() ** 0.5


def grid_search(name):
    from sklearn.model_selection import GridSearchCV
    from sklearn.neural_network import MLPRegressor

    (x, y), (new, truth) = uci.split(name, 0)
    x, new = ((table - x.mean()) / x.std().clip(1e-9) for table in (x, new))
    search = GridSearchCV(
        MLPRegressor(activation="tanh", solver="lbfgs", max_iter=1000, random_state=0),
        GRID,
        n_jobs=-1,
    )
    search.fit(x[:10], y[:10] * 0)  # so that its worker processes are warm too
    seconds, _ = common.timed(lambda: search.fit(x, (y - y.mean()) / y.std()))
    return seconds, ((y.mean() + y.std() * search.predict(new) - truth) ** 2).mean() ** 0.5


def main():
    warnings.simplefilter("ignore")  # L-BFGS reports each time it reaches its limit
    columns = ["set", "cold_s", "warm_s", "rmse", "grid_s", "grid_rmse"]
    rows = [(n, *common.in_own_process(ours, n)[0], *grid_search(n)) for n in uci.TARGETS]
    table = pd.DataFrame(rows, columns=columns).eval("share_of_grid = warm_s / grid_s")
    common.write("speed_fit", table, packages=["scikit-learn"], grid=GRID)


if __name__ == "__main__":
    main()
