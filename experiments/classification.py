"""A default `fit` beside scikit-learn's logistic regression and MLP, on standardised inputs.

The MONK's problems have their own test sets; the rest are scored by stratified cross-validation.
"""

import warnings

import common
import numpy as np
import pandas as pd
from sklearn import datasets, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxnet

FOLDS = 4
PEERS = {"logistic": LogisticRegression(), "mlp": MLPClassifier(max_iter=1000, random_state=0)}


def problems():
    """(name, x, y, pairs of training and test rows)."""
    folder, folds = common.data_folder(), StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    sonar = pd.read_csv(folder / "classification/sonar.csv")
    tables = {"sonar": (sonar.iloc[:, :-1], sonar.object)}
    for name in ("iris", "wine", "breast_cancer", "digits"):
        tables[name] = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    for name, (x, y) in tables.items():
        yield name, x, y, folds.split(x, y)
    for name in ("monks-1", "monks-2", "monks-3"):
        train, test = (
            pd.read_csv(folder / f"monks/{name}-{part}.csv") for part in ("train", "test")
        )
        both = pd.concat([train, test], ignore_index=True)
        rows = np.split(both.index, [len(train)])
        yield name, both.iloc[:, :-1].astype("category"), both["class"], [rows]


def compare(x, y, train, test):
    model = jaxnet.fit(x.iloc[train], y.iloc[train], task="classification")
    chances, numbers = {"jaxnet": jaxnet.probabilities(model, x.iloc[test])}, pd.get_dummies(x)
    for name, peer in PEERS.items():
        fitted = make_pipeline(StandardScaler(), peer).fit(numbers.iloc[train], y.iloc[train])
        chances[name] = fitted.predict_proba(numbers.iloc[test])
    scores = {}
    for name, each in chances.items():
        scores[f"{name}_accuracy"] = np.mean(np.unique(y)[each.argmax(axis=1)] == y.iloc[test])
        scores[f"{name}_log_loss"] = metrics.log_loss(y.iloc[test], each)
    return scores


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    rows = [
        {"set": name, **compare(x, y, *pair)} for name, x, y, pairs in problems() for pair in pairs
    ]
    summary = pd.DataFrame(rows).groupby("set", sort=False).mean().reset_index()
    common.write("classification", summary, packages=["scikit-learn"], folds=FOLDS)


if __name__ == "__main__":
    main()
