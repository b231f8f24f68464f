"""`retrain`: more training for a model that was imported or saved."""

import dataclasses
from typing import Any

import numpy as np

from jaxnet.core import checks
from jaxnet.core.network import Network
from jaxnet.engine.train import train
from jaxnet.models import columns, predict, scores, testing
from jaxnet.models.encoding import Encoding
from jaxnet.models.model import Decoding, Model
from jaxnet.structure.sparse import KeepPruned
from jaxnet.trainers.base import Stop
from jaxnet.trainers.registry import as_trainer

_STEPS = ("hardlim", "hardlims")


def retrain(
    model: Model,
    x: Any,
    y: Any,
    *,
    trainer: Any = "br",
    epochs: int = 100,
    validation: tuple[Any, Any] | None = None,
    weights: Any = None,
) -> Model:
    """Return the model with each of its networks trained further on these rows.

    The networks' shapes and shares stay, and so does the scaling of inputs and outputs. A weight
    of 0 is a connection that was pruned or never made, and stays 0. Held-out scores and intervals
    described the old weights, so the new model has none.

    Args:
        model: From `load` or `fit`, without memory.
        x: Inputs, as for `predict`. A row with a gap that the model cannot fill is skipped.
        y: Targets, shaped like the model's predictions. Missing ones are skipped.
        trainer: As for `train`. The default, Bayesian regularisation, needs no validation rows.
        epochs: The most epochs for each network.
        validation: Held-out (x, y). Each network keeps the weights that did best on them.
        weights: How much each row matters, relative to the others.
    """
    predict.require_static(model)
    if any(transfer in _STEPS for each in model.committee for transfer in each.net.transfers):
        raise ValueError("threshold units have no slope to train by; fit the data again instead")
    codes, targets, usable = _rows(model, x, y)
    checks.require_aligned(x, weights, "weights")
    weights = checks.as_weights("weights", weights, len(usable))[usable]
    decoding = _admitting(model.decoding, targets)

    def in_network_units(codes: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return model.encoding.apply(codes), (targets - decoding.centre) / decoding.scale

    if validation is not None:
        validation = in_network_units(*_rows(model, *validation)[:2])
    features, scaled = in_network_units(codes, targets)
    committee, runs = [], []
    for members in model.committee:
        trained = train(
            members.net,
            features,
            scaled,
            KeepPruned(as_trainer(trainer)),
            epochs=epochs,
            validation=validation,
            params=members.params,
            loss=_loss(members.net, scaled),
            weights=weights / weights.mean(),
        )
        if Stop.DIVERGED.words in trained.stop:
            raise ValueError("training diverged; try another trainer, or a smaller rate")
        committee.append(members._replace(params=trained.params))
        runs += [
            {
                "network": str(members.net),
                "epochs": int(count),
                "loss": float(loss),
                "stop": str(why),
            }
            for count, loss, why in zip(trained.epochs, trained.loss, trained.stop, strict=True)
        ]

    result = Model(_covering(model.encoding, codes), tuple(committee), decoding)
    fitted, classes = predict.evaluate(result, codes), decoding.classes is not None
    if classes:
        targets, fitted = predict.all_classes(targets), predict.all_classes(fitted)
    about: dict[str, Any] = {
        "notes": (f"Trained further on {len(codes):,} rows, with no held-out score.",)
    }
    if "table" in model.about:  # later files are still read as the first one was
        about["table"] = model.about["table"] | {"sha256": None}
    return dataclasses.replace(
        result,
        scores=tuple(
            scores.rows_for(decoding.names, "training", "jaxnet", targets, fitted, classes)
        ),
        runs=tuple(runs),
        about=about,
    )


def _rows(model: Model, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes and targets of the rows that can be trained on, and which rows those are."""
    codes = predict.read(model, x)
    targets = testing.measured(model.decoding, y)[:, -len(model.decoding.scale) :]
    if len(codes) != len(targets):
        raise ValueError(f"x has {len(codes)} rows but y has {len(targets)}")
    checks.require_aligned(x, y)
    usable = ~np.isnan(model.encoding.apply(codes)).any(axis=1) & ~np.isnan(targets).all(axis=1)
    if not usable.any():
        raise ValueError("no row has both a target and all the inputs that the model needs")
    return codes[usable], targets[usable], usable


def _loss(net: Network, targets: np.ndarray) -> str:
    """Cross-entropy where the outputs are probabilities and the targets are certain classes."""
    known = targets[~np.isnan(targets).any(axis=1)]
    certain = known.size and np.isin(known, (0, 1)).all()
    one_of_many = net.transfers[-1] == "softmax" and net.sizes[-1] > 1 and all(known.sum(1) == 1)
    return "crossentropy" if certain and (one_of_many or net.transfers[-1] == "logsig") else "mse"


def _admitting(decoding: Decoding, targets: np.ndarray) -> Decoding:
    """The decoding, without any bound that the new targets break."""
    low = np.where(np.any(targets < decoding.low, axis=0), -np.inf, decoding.low)
    high = np.where(np.any(targets > decoding.high, axis=0), np.inf, decoding.high)
    return decoding._replace(low=low, high=high)


def _covering(encoding: Encoding, codes: np.ndarray) -> Encoding:
    """The encoding, with training ranges that take in the new rows."""
    described = []
    for column, cells in zip(encoding.columns, codes.T, strict=True):
        new = columns.with_range(column, cells)
        if column.note or new.kind == "unused":
            described.append(column)
        elif np.isfinite([column.low, column.high]).all():
            low, high = min(column.low, new.low), max(column.high, new.high)
            described.append(column._replace(low=low, high=high, gaps=column.gaps + new.gaps))
        else:
            described.append(new._replace(note=""))
    return dataclasses.replace(encoding, columns=tuple(described))
