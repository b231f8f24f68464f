"""What the held-out rows say: scores, baselines, and the correction of the intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from jaxnet.models import baselines, committee, scores, uncertainty
from jaxnet.models.encoding import known_mean
from jaxnet.models.model import HeldOut, Table, Uncertainty
from jaxnet.models.predict import all_classes, in_chunks, mean_output
from jaxnet.models.sample import Part, Sample
from jaxnet.models.training import Trained

_NOISE_SHARE = 0.6  # of the held-out squared error; the networks' uncertainty is the rest


class Fold(NamedTuple):
    """Rows held out, and the networks that were scaled, trained and weighted without them."""

    number: int
    held: np.ndarray  # a mask over the sample
    part: Part
    networks: list[list[Trained]]  # for each candidate
    shares: committee.Shares
    predicted: np.ndarray  # by that committee, for the rows held out


def predicted(sample: Sample, part: Part, shares: committee.Shares, rows: Any) -> np.ndarray:
    """A committee's predictions in the user's units, or every class's probability."""
    members = committee.gather(shares)
    outputs = in_chunks(lambda c: mean_output(members, part.encoding.apply(c)), sample.codes[rows])
    return all_classes(outputs) if sample.classes else part.decoding.apply(outputs)


def measured(sample: Sample, rows: Any) -> np.ndarray:
    """The targets, shaped like `predicted`."""
    return all_classes(sample.values[rows]) if sample.classes else sample.values[rows]


def mean_loss(sample: Sample, rows: Any, guesses: np.ndarray, scale: np.ndarray) -> float:
    """The log loss, or the squared error in units of `scale`."""
    scale = 1.0 if sample.classes else scale  # type: ignore[assignment]
    losses = scores.row_losses(measured(sample, rows) / scale, guesses / scale, sample.classes)
    weights = sample.weights[rows][:, None] * ~np.isnan(losses)
    return float(np.sum(weights * np.nan_to_num(losses)) / weights.sum())


def held_rows(folds: Sequence[Fold]) -> np.ndarray:
    """The held-out rows, fold after fold: the order of every array that joins the folds."""
    return np.concatenate([np.flatnonzero(fold.held) for fold in folds])


def out_of_fold(sample: Sample, folds: Sequence[Fold]) -> HeldOut:
    """Predict each fold's rows, by its networks and by the baselines."""
    rows, surfaces = held_rows(folds), []
    for fold in folds:
        plain = sample.part(~fold.held, fold.part.folds, warp=False)
        new = plain.encoding.apply(sample.codes[fold.held])
        fitted = baselines.surfaces(plain.x, plain.y, plain.emphasis, new, sample.classes)
        surfaces.append(
            {k: v if sample.classes else plain.decoding.apply(v) for k, v in fitted.items()}
        )
    return HeldOut(
        sample.rows[rows],
        np.concatenate([np.full(fold.held.sum(), fold.number) for fold in folds]),
        measured(sample, rows),
        np.vstack([fold.predicted for fold in folds]),
        {name: np.vstack([each[name] for each in surfaces]) for name in surfaces[0]},
    )


def with_intervals(
    sample: Sample,
    folds: Sequence[Fold],
    held_out: HeldOut,
    part: Part,
    shares: committee.Shares,
    gain: np.ndarray,
) -> tuple[HeldOut, Uncertainty]:
    """The folds' intervals, and the final committee's uncertainty, corrected by their errors.

    `gain` shrinks only the noise term, since the spread between members adapts by itself.
    """
    # Training errors vary too much between networks to tell the noise, so all share one estimate.
    squares = ((sample.values[held_rows(folds)] - held_out.predicted) / part.decoding.scale) ** 2
    noise = _NOISE_SHARE * known_mean(squares) + 1e-30
    clues = []
    for fold in folds:
        members, features = (
            committee.gather(fold.shares),
            fold.part.encoding.apply(sample.codes[fold.held]),
        )
        own = uncertainty.from_training(members[0], fold.shares[0][0].decay, fold.part, noise)
        mean, variance = uncertainty.moments(members, own, features)
        clues.append((features, mean, variance, fold.part.standardise(sample.values[fold.held])))
    first, decay = committee.gather(shares)[0], shares[0][0].decay
    known = uncertainty.from_training(first, decay, part, gain * noise)
    known = uncertainty.calibrate(known, *map(np.vstack, zip(*clues, strict=True)))

    quantile, ends = scipy.special.stdtrit(known.degrees, (1 + uncertainty.USUAL_LEVEL) / 2), []
    for fold, (features, mean, variance, _) in zip(folds, clues, strict=True):
        reach = quantile * uncertainty.scale_of(known, features, mean, variance)
        ends.append([fold.part.decoding.apply(mean + sign * reach) for sign in (-1, 1)])
    low, high = np.concatenate(ends, axis=1)
    return held_out._replace(low=low, high=high), known


def in_row_order(held_out: HeldOut) -> HeldOut:
    order = np.argsort(held_out.rows)
    fields = {
        name: value[order]
        for name, value in held_out._asdict().items()
        if isinstance(value, np.ndarray)
    }
    return HeldOut(**fields, baselines={name: v[order] for name, v in held_out.baselines.items()})


def score_table(
    sample: Sample, held_out: HeldOut, trained: Sample, rows: Any, fitted: np.ndarray
) -> Table:
    """Scores on the held-out rows, and on the `rows` of the sample as it was trained on."""
    tested = np.searchsorted(sample.rows, held_out.rows)
    methods = {"jaxnet": held_out.predicted, **held_out.baselines}
    each = [scored(sample, tested, "held out", *method) for method in methods.items()]
    each.append(scored(trained, rows, "training", "jaxnet", fitted))
    return tuple(row for output in zip(*each, strict=True) for row in output)


def scored(sample: Sample, rows: Any, split: str, method: str, guesses: np.ndarray) -> list[Any]:
    """Rows of `Model.scores` for these guesses at some of the sample's rows."""
    names, truth = sample.decoding.names, measured(sample, rows)
    return scores.rows_for(
        names, split, method, truth, guesses, sample.classes, sample.weights[rows]
    )


def run_table(
    sample: Sample, folds: Sequence[Fold], final: Sequence[Trained]
) -> tuple[Table, np.ndarray]:
    """A row and a learning curve for every network that was trained."""
    runs = [(fold, network) for fold in folds for group in fold.networks for network in group]
    rows, everyone = [], [*runs, *((None, network) for network in final)]
    curves = np.full((len(everyone), max(len(n.curve) for _, n in everyone)), np.nan, np.float32)
    for place, (fold, network) in enumerate(everyone):
        held_out_loss = np.nan
        with np.errstate(all="ignore"):  # a network that diverged has no finite loss
            curves[place, : len(network.curve)] = network.curve
            if fold is not None:
                guesses = predicted(sample, fold.part, [(network, 1.0)], fold.held)
                held_out_loss = mean_loss(sample, fold.held, guesses, fold.part.decoding.scale)
        rows.append(
            {
                "network": str(network.net),
                "fold": None if fold is None else fold.number,
                "seed": network.seed,
                "epochs": len(network.curve) - 1,
                "loss": float(network.curve[-1]),
                "held_out_loss": held_out_loss,
                "stop": network.stop,
            }
        )
    return tuple(rows), curves
