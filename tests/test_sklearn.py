"""The scikit-learn estimators."""

import inspect

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnet
from jaxnet.models import training

pytest.importorskip("sklearn")

from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxnet.sklearn import Classifier, Regressor

CHEAP = {"hidden": 0, "folds": 2, "seeds": 1, "trainer": "rprop", "epochs": 30}
_rng = np.random.default_rng(0)
X = pd.DataFrame({"dose": _rng.normal(size=64), "batch": ["p", "q"] * 32})
Y = (3 * X.dose + 2 * (X.batch == "q") + 0.1 * _rng.normal(size=64)).rename("yield")


@pytest.fixture(autouse=True)
def little_compiling(monkeypatch):
    """The checks fit dozens of shapes: pad all to one length, and compile without optimising."""
    monkeypatch.setattr(training, "_rounded_up", lambda rows: 304)
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_every_check_of_scikit_learn_passes(kind):
    results = check_estimator(kind(**CHEAP), on_skip=None)
    assert len(results) > 40
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= {
        "check_array_api_input"
    }


def test_the_settings_and_defaults_are_those_of_fit():
    defaults = {name: p.default for name, p in inspect.signature(jaxnet.fit).parameters.items()}
    for name in ("x", "y", "task", "weights", "groups"):
        del defaults[name]
    assert Regressor().get_params() == defaults
    assert Classifier().get_params() | {"bounds": None} == defaults


def test_a_frame_with_text_gives_the_model_that_fit_gives():
    rows = {"weights": np.arange(64) % 3, "groups": np.arange(64) // 4}
    settings = CHEAP | {"bounds": {"yield": (-20, 20)}}
    fitted, model = Regressor(**settings).fit(X, Y, **rows), jaxnet.fit(X, Y, **settings, **rows)
    np.testing.assert_array_equal(fitted.predict(X), jaxnet.predict(model, X))
    np.testing.assert_array_equal(fitted.predict_interval(X, 0.8), jaxnet.interval(model, X, 0.8))
    assert fitted.feature_names_in_.tolist() == ["dose", "batch"]


def test_labels_come_back_as_they_were_given():
    labels = np.where(Y > 1, " up", "down").astype(object)  # the space sorts it first
    fitted = Classifier(**CHEAP).fit(X, labels)
    assert fitted.classes_.tolist() == [" up", "down"]
    assert fitted.score(X, labels) > 0.85
    with pytest.raises(ValueError, match="differ only in surrounding spaces"):
        fitted.fit(X, np.where(Y > 1, "up ", "up"))


def test_a_pipeline_is_searched_in_two_processes():
    x = np.column_stack([X.dose, X.batch == "q"])
    pipeline = make_pipeline(StandardScaler(), Regressor(**CHEAP))
    search = GridSearchCV(pipeline, {"regressor__epochs": [1, 60]}, cv=2, n_jobs=2)
    try:
        search.fit(x, Y)
    finally:
        get_reusable_executor().shutdown()
    assert search.best_params_ == {"regressor__epochs": 60}
    assert search.best_score_ > 0.98
