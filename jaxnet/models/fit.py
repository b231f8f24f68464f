"""`fit`: from a table to a committee of small networks, with an honest score.

It has two stages. First every candidate is trained once for each fold, without that fold's rows.
Within a fold, the candidates are mixed by their errors on inner folds, so the out-of-fold
predictions, and the score, owe nothing to the rows they are measured on. Then the outer folds
choose the mixture of candidates, and the chosen ones are trained on all rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from jaxnet.core import checks
from jaxnet.engine import machine
from jaxnet.models import assessment, candidates, notes, region, structured
from jaxnet.models.committee import gather
from jaxnet.models.folds import Divider
from jaxnet.models.model import Model, library_versions, settings_as_written
from jaxnet.models.sample import Sample
from jaxnet.models.search import Search
from jaxnet.models.targets import Bounds

_MANY_ROWS = 5000  # past this, three folds score as well as five, in half the time


def fit(
    x: Any,
    y: Any,
    *,
    task: Literal["regression", "classification"] | None = None,
    hidden: Any = None,
    members: int | None = None,
    seeds: int | Iterable[int] | None = None,
    weights: Any = None,
    bounds: Bounds | Mapping[str, Bounds] | None = None,
    folds: int | None = None,
    groups: Any = None,
    ordered: bool = False,
    split: Sequence[float] | None = None,
    trainer: Any = None,
    epochs: int | None = None,
    stopping: Literal["early", "epochs"] = "early",
    committee: Literal["weighted", "plain"] = "weighted",
    structure: Literal["grow", "prune"] | None = None,
    outliers: Literal["drop", "keep"] = "drop",
) -> Model:
    """Fit a table, choosing the networks' size and depth by cross-validation.

    No setting is needed. The same table and settings always give the same model.

    Args:
        x: Inputs: a DataFrame, a dict of columns or an array of (rows, columns). Numbers, text,
            booleans and dates all work, and so do gaps.
        y: Targets: one column or several. Missing ones are skipped.
        task: By default, classification for text, for two whole values, and for codes from 0 or
            1 up that are each about as common; otherwise regression.
        hidden: Hidden units: 8, or (8, 4) for two layers, or 0 for none; a list, such as
            [4, 8, (8, 4)], gives sizes to choose among.
        members: The most networks to keep. 1 keeps the best restart of the best small network.
        seeds: The restarts of each size; a number N means seeds 0 to N − 1.
        weights: How much each row matters, relative to the others.
        bounds: (low, high) for predictions, or a dict of them by target; None is an open end.
            By default a target that is never negative stays so, as does one that crowds 1 or 100.
        folds: How many; by default 5, or 3 for over 5,000 rows.
        groups: A label for each row, such as its batch or patient. A group is never split.
        ordered: The rows are in time order, so hold out consecutive blocks.
        split: (training, validation, test) shares, to hold out one test set instead of folds.
        trainer: By default `br()`. Any other is kept from overfitting as `stopping` says.
        epochs: The most epochs a run; by default from the table's shape.
        stopping: "early" keeps each run's best weights on validation rows. "epochs" finds the
            best number of epochs that way, and then trains that long on all rows.
        committee: "weighted" mixes networks by their errors; "plain" averages the best size.
        structure: "grow" (cascade correlation) or "prune" (Optimal Brain Surgeon).
        outliers: "drop" does not train on the few targets that stand far apart from their
            neighbours, if held-out rows confirm that it helps. Printing the model names them.
    """
    settings = settings_as_written(fit, locals())
    checks.one_of("stopping", stopping, ("early", "epochs"))
    checks.one_of("outliers", outliers, ("drop", "keep"))
    weighted = checks.one_of("committee", committee, ("weighted", "plain")) == "weighted"
    if members is not None:
        members = checks.whole_number("members", members, least=1)
    if structure is not None:
        checks.one_of("structure", structure, ("grow", "prune"))
        if trainer is not None or epochs is not None:
            raise ValueError("growing and pruning have their own training; drop trainer and epochs")
    epochs = None if epochs is None else checks.whole_number("epochs", epochs, least=1)
    seeds = None if seeds is None else checks.seed_list(seeds)

    sample = Sample.of(x, y, weights, task, bounds)
    checks.require_aligned(x, groups, "groups")
    divider = sample.divider(groups, ordered)
    labels = _fold_labels(divider, folds, split)
    tested = [0] if split is not None else np.unique(labels).tolist()
    shape = candidates.Shape(
        len(sample.rows), len(sample.layout.features), sample.values.shape[1], sample.classes
    )
    plan = candidates.plan(
        shape, max(len(tested), 2), hidden, trainer, seeds, epochs, members == 1, structure
    )
    search = Search(sample, divider, labels, shape, plan, stopping, weighted, members)

    with machine.single_threaded_blas:  # or the bits would depend on the number of cores
        trials = search.cross_validate(tested)
        if outliers == "drop" and split is None and not sample.classes:
            search, trials = search.without_outliers(trials)
        mixture = search.mixture(trials)
        if split is None:
            rows: Any = slice(None)
            part, final, shares = search.on_all_rows(trials, mixture)
        else:
            rows, part, final, shares = ~trials[0].held, trials[0].part, [], trials[0].shares

        held_out, known = assessment.out_of_fold(sample, trials), None
        if not sample.classes:
            gain = search.gain(trials, mixture, part, shares)
            held_out, known = assessment.with_intervals(
                search.sample, trials, held_out, part, shares, gain
            )
        fitted = assessment.predicted(sample, part, shares, rows)
        held_out = assessment.in_row_order(held_out)
        runs, curves = assessment.run_table(sample, trials, final)
        model = Model(
            part.encoding,
            gather(shares),
            part.decoding,
            uncertainty=known,
            region=region.learn(part.x),
            scores=assessment.score_table(sample, held_out, search.sample, rows, fitted),
            candidates=search.table(trials, mixture, shares),
            runs=runs,
            curves=curves,
            held_out=held_out,
            about={
                "settings": settings,
                "folds": len(tested),
                "versions": library_versions(),
                "notes": (
                    *notes.on_targets(sample, task),
                    *notes.on_rows(x, sample, search.sample, held_out),
                ),
            },
        )
    if structure == "prune" and (cut := structured.dropped_columns(model)):
        model.about["notes"] += (f"Pruning dropped these inputs: {', '.join(cut)}.",)
    return model


def _fold_labels(divider: Divider, folds: int | None, split: Sequence[float] | None) -> np.ndarray:
    """Each row's fold. In a split, 0 is the test set, 1 validation, and −1 is never held out."""
    rows = len(divider.codes)
    if split is None:
        default = 5 if rows <= _MANY_ROWS else 3
        return divider.divide(default if folds is None else checks.whole_number("folds", folds, 2))

    if (
        folds is not None
        or np.shape(split) != (3,)
        or min(split) <= 0
        or abs(sum(split) - 1) > 1e-6
    ):
        raise ValueError("split must be three positive shares that add up to 1, without folds")
    return np.array([-1, 1, 0])[divider.split(split)]
