"""A model and its baselines on a separate table of test rows."""

from typing import Any

import numpy as np

from jaxnet.core import checks
from jaxnet.engine import machine
from jaxnet.models import assessment, baselines, columns, predict, scores, uncertainty
from jaxnet.models.model import Decoding, HeldOut, Model, Table
from jaxnet.models.sample import Sample


def read(sample: Sample, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The codes and targets of test rows. It refuses a level or class that the sample lacks."""
    codes = columns.read(sample.layout.columns, x, sample.layout.named)
    values = measured(sample.decoding, y)
    checks.require_aligned(x, y)
    if len(codes) != len(values):
        raise ValueError(f"the test has {len(codes)} rows of inputs but {len(values)} of targets")
    if np.isnan(values).all():
        raise ValueError("no test row has a target")
    return codes, values


def tested(model: Model, sample: Sample, x: Any, y: Any) -> HeldOut:
    """Predict the test rows that have a target, by the model and by the sample's baselines."""
    codes, truth = read(sample, x, y)
    rows = np.flatnonzero(~np.isnan(truth).all(axis=1))
    codes = codes[rows]
    predicted, low, high = (
        uncertainty.with_prediction(model, codes, uncertainty.USUAL_LEVEL)
        if model.uncertainty
        else (predict.evaluate(model, codes), None, None)
    )
    return HeldOut(
        rows,
        np.full(len(rows), None),
        truth[rows],
        predict.all_classes(predicted) if sample.classes else predicted,
        _baselines(model, sample, codes),
        low,
        high,
    )


def all_scores(model: Model, sample: Sample, test: HeldOut | None = None) -> Table:
    """`model.scores`, with the baselines on the training rows too, and everything on test rows."""
    trained = _trained_on(model, sample)
    names, rows = model.decoding.names, list(model.scores)
    for method, predicted in _baselines(model, sample, sample.codes[trained]).items():
        rows += assessment.scored(sample, trained, "training", method, predicted)
    if test is not None:
        for method, predicted in {"jaxnet": test.predicted, **test.baselines}.items():
            rows += scores.rows_for(names, "test", method, test.measured, predicted, sample.classes)
    order = ("test", "held out", "training")
    return tuple(sorted(rows, key=lambda r: (names.index(r["output"]), order.index(r["split"]))))


def _trained_on(model: Model, sample: Sample) -> np.ndarray:
    """After cross-validation, every row; after a single split, those that were not held out."""
    if model.about.get("folds") == 1 and model.held_out is not None:
        return ~np.isin(sample.rows, model.held_out.rows)
    return np.ones(len(sample.rows), bool)


def _baselines(model: Model, sample: Sample, codes: np.ndarray) -> dict[str, np.ndarray]:
    trained = _trained_on(model, sample)
    plain = sample.part(trained, trained, warp=False)
    new = plain.encoding.apply(codes)
    with machine.single_threaded_blas:  # or the bits would depend on the number of cores
        fitted = baselines.surfaces(plain.x, plain.y, plain.emphasis, new, sample.classes)
    return {k: v if sample.classes else plain.decoding.apply(v) for k, v in fitted.items()}


def measured(decoding: Decoding, y: Any) -> np.ndarray:
    """Targets as `HeldOut` has them, matched by name if y has the model's names."""
    given, cells = columns.split(y, "y")
    if len(cells) != len(decoding.names):
        raise ValueError(
            f"y has {len(cells)} columns, but the model has {len(decoding.names)}; rows are samples"
        )
    if given is not None and set(given) == set(decoding.names):
        cells = [cells[given.index(name)] for name in decoding.names]
    if decoding.classes is None:
        return np.column_stack(list(map(columns.to_numbers, decoding.names, cells)))
    levels = tuple(map(columns.as_text, decoding.classes))
    index = columns.to_codes(columns.Column(decoding.names[0], "category", levels), cells[0])
    return np.where(np.isnan(index)[:, None], np.nan, index[:, None] == np.arange(len(levels)))
