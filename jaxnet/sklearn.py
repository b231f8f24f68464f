"""`jaxnet.fit` as scikit-learn estimators, for pipelines and searches."""

import dataclasses
from typing import Any, Self

import numpy as np

import jaxnet
from jaxnet.models.columns import as_text

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'this needs scikit-learn 1.6+: in your clone of jaxnet, run pip install ".[sklearn]"'
    ) from error


# A dataclass writes the constructor that scikit-learn asks for: it stores its arguments, no more.
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class _Estimator(BaseEstimator):
    hidden: Any = None
    members: int | None = None
    seeds: Any = None
    folds: int | None = None
    ordered: bool = False
    split: Any = None
    trainer: Any = None
    epochs: int | None = None
    stopping: str = "early"
    committee: str = "weighted"
    structure: str | None = None
    outliers: str = "drop"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _inputs(self, x: Any, *, fitting: bool = False) -> Any:
        if not fitting:
            check_is_fitted(self, "model_")
        return validate_data(
            self,
            x,
            reset=fitting,
            skip_check_array=hasattr(x, "iloc"),  # a DataFrame keeps its text and dates
            ensure_all_finite="allow-nan",
            ensure_min_samples=3 if fitting else 1,
        )


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, _Estimator):
    """A committee of small networks for one target or several. It takes `jaxnet.fit`'s settings.

    Attributes:
        model_: The fitted `jaxnet.Model`, for `jaxnet.save`, `export` and the report.
    """

    bounds: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, weights: Any = None, groups: Any = None) -> Self:
        """Fit the model. `weights` and `groups` have an entry a row, as in `jaxnet.fit`."""
        checked = validate_data(self, y=y, multi_output=True, y_numeric=True)
        self.model_ = jaxnet.fit(
            self._inputs(X, fitting=True),
            y if hasattr(y, "iloc") else checked,  # with its names, which `bounds` may use
            task="regression",
            weights=weights,
            groups=groups,
            **self.get_params(deep=False),
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a prediction for each row, shaped like y."""
        x = self._inputs(X)
        return jaxnet.predict(self.model_, x)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return (low, high), between which a new measurement falls with probability `level`."""
        x = self._inputs(X)
        return jaxnet.interval(self.model_, x, level)


class Classifier(ClassifierMixin, _Estimator):
    """A committee of small networks for two classes or more. It takes `jaxnet.fit`'s settings.

    Attributes:
        model_: The fitted `jaxnet.Model`, for `jaxnet.save`, `export` and the report.
        classes_: The labels, in the order of the columns of `predict_proba`.
    """

    def fit(self, X: Any, y: Any, weights: Any = None, groups: Any = None) -> Self:
        """Fit the model. `weights` and `groups` have an entry a row, as in `jaxnet.fit`."""
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        classes = np.unique(labels)
        if len(set(map(as_text, classes)) - {""}) < len(classes):
            raise ValueError("y has labels that are blank, or differ only in surrounding spaces")
        self.model_ = jaxnet.fit(
            self._inputs(X, fitting=True),
            y if hasattr(y, "iloc") and y.ndim == 1 else labels,  # with its name
            task="classification",
            weights=weights,
            groups=groups,
            **self.get_params(deep=False),
        )
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable label."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (rows, classes)."""
        x = self._inputs(X)
        # The model trims its labels, which can sort them otherwise than scikit-learn does.
        known = list(map(as_text, self.model_.decoding.classes))  # type: ignore[arg-type]
        order = [known.index(as_text(label)) for label in self.classes_]
        return jaxnet.probabilities(self.model_, x)[:, order]
