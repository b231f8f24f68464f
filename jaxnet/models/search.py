"""The two stages of `fit`: candidates on each fold, then the chosen ones on all rows."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from jaxnet.models import assessment, candidates, committee, noise, outliers, structured, targets
from jaxnet.models.assessment import Fold
from jaxnet.models.candidates import Candidate, Shape
from jaxnet.models.folds import Divider
from jaxnet.models.model import Table
from jaxnet.models.sample import Part, Sample
from jaxnet.models.training import Order, Result, Trained, train_all

_INNER_FOLDS = 8  # a network leaves out one, so that it still trains on most of its part
_OUTLIER_ROUNDS = 3
_PRIZED = 3  # a row of over this many times the usual weight is never taken for an outlier


class Mixture(NamedTuple):
    """What the out-of-fold predictions say of each candidate."""

    losses: np.ndarray
    shares: np.ndarray
    precision: np.ndarray  # of each output, relative to the others
    gain: np.ndarray  # the share of each output's squared error that a larger committee keeps


@dataclasses.dataclass(frozen=True)
class Search:
    """A table, its folds, and what to try on it."""

    sample: Sample
    divider: Divider
    labels: np.ndarray
    shape: Shape
    plan: list[Candidate]
    stopping: str
    weighted: bool
    members: int | None

    def cross_validate(self, tested: Sequence[int]) -> list[Fold]:
        """Train and choose without each of these folds in turn. They share out the seeds."""
        parts = [self._part_without(fold) for fold in tested]
        probed = len(self.plan) > 1
        orders = [
            [
                Order(part, each._replace(seeds=_dealt(each.seeds, place, len(parts))), (), probed)
                for each in self.plan
            ]
            for place, part in enumerate(parts)
        ]
        folds = []
        for fold, part, results in zip(tested, parts, self._train(orders), strict=True):
            groups = [result.networks for result in results]
            shares = self._committee(groups, self._inner_mixture(part, results))
            held = self.labels == fold
            predicted = assessment.predicted(self.sample, part, shares, held)
            folds.append(Fold(fold, held, part, groups, shares, predicted))
        return folds

    def without_outliers(self, folds: list[Fold]) -> tuple[Self, list[Fold]]:
        """The search with gaps for outliers, and its folds; unchanged unless that helps."""
        errors, suspects = self._suspects(folds)
        result, tried = (self, folds), np.zeros_like(suspects)
        # Better networks clear some suspects, and show up others that the grossest had masked.
        for _ in range(_OUTLIER_ROUNDS):
            if not np.any(suspects & ~tried):
                break
            again = self._without(suspects).cross_validate([fold.number for fold in folds])
            tried, (later_errors, suspects) = suspects, self._suspects(again)
            if not outliers.confirmed(errors, later_errors):
                break
            result = self._without(suspects), again
        return result

    def mixture(self, folds: Sequence[Fold]) -> Mixture:
        """Compare the candidates on the held-out rows."""
        sample, rows = self.sample, assessment.held_rows(folds)
        scale = targets.scaled(sample.decoding, sample.values).scale
        places = range(len(folds[0].networks))
        both = [[self._opinion(fold, place, scale) for fold in folds] for place in places]
        guesses, scatter = np.stack([np.concatenate(each, axis=1) for each in both], axis=1)
        losses = np.array([assessment.mean_loss(sample, rows, each, scale) for each in guesses])
        errors = (guesses - assessment.measured(sample, rows)) / scale
        emphasis = np.where(np.isnan(errors[0]), 0.0, sample.weights[rows][:, None])
        errors = np.nan_to_num(errors)

        precision = np.ones(len(scale))
        if not sample.classes:
            # Weighting by precision stops a noisy output from drowning a precise one.
            squares = np.sum(emphasis * errors**2, axis=1).min(axis=0)
            variance = squares / (emphasis.sum(axis=0) + 1e-300) + 1e-300
            precision = variance.max() / np.maximum(variance, 1e-3 * variance.max())
            precision /= precision.mean()
        # The final committee has every fold's networks, which averages out most of the scatter.
        removable = scatter * (1 - 1 / len(folds)) * (self.members is None)
        shares = self._mixed(errors, removable, emphasis * precision)
        squares = np.sum(emphasis * np.tensordot(shares, errors, 1) ** 2, axis=0) + 1e-300
        removed = np.sum(emphasis * np.tensordot(shares**2, removable, 1), axis=0) / squares
        return Mixture(losses, shares, precision, 1 - np.minimum(removed, 0.3))

    def on_all_rows(
        self, folds: Sequence[Fold], mixture: Mixture
    ) -> tuple[Part, list[Trained], committee.Shares]:
        """Train the chosen candidates on the whole table. Returns it, them, and their shares."""
        part = self.sample.part(np.ones(len(self.labels), bool), self.labels)
        part = part._replace(precision=mixture.precision)
        chosen = np.flatnonzero(mixture.shares).tolist()
        evened = part._replace(emphasis=part.emphasis * self._row_weights(part, folds))
        orders = [self._final_orders(evened, folds, place, mixture) for place in chosen]
        results = iter(self._train([[order for each in orders for order in each]])[0])
        groups = [[network for _ in each for network in next(results).networks] for each in orders]
        shares = self._committee(groups, mixture.shares[chosen])
        return part, [network for group in groups for network in group], shares

    def gain(
        self, folds: Sequence[Fold], mixture: Mixture, part: Part, shares: committee.Shares
    ) -> np.ndarray:
        """The final committee's squared error on each output, as a share of the folds'."""
        if any(self.shape.scarce_for(network.net) for network, _ in shares):
            return mixture.gain
        # With rows to spare, training errors are honest, and show what the longer training gained.
        before = np.mean(
            [committee.training_error(fold.shares, fold.part) for fold in folds], axis=0
        )
        return np.minimum(committee.training_error(shares, part) / before, 1)

    def table(self, folds: Sequence[Fold], mixture: Mixture, shares: committee.Shares) -> Table:
        """A row for each candidate."""
        nets = [shares[0][0].net if each.structure else each.net for each in self.plan]
        return tuple(
            {
                "network": str(net),
                "weights": net.size,
                "held_out_loss": float(loss),
                "share": float(sum(share for network, share in shares if network.net == net)),
            }
            for net, loss in zip(nets, mixture.losses, strict=True)
        )

    def _without(self, cells: np.ndarray) -> Self:
        return dataclasses.replace(self, sample=self.sample.without(cells))

    def _suspects(self, folds: Sequence[Fold]) -> tuple[np.ndarray, np.ndarray]:
        """Each target's held-out error, and whether that looks like an outlier's."""
        values = self.sample.values
        errors, doubt = np.empty((2, *values.shape))
        for fold in folds:
            scale = fold.part.decoding.scale
            errors[fold.held] = fold.predicted - values[fold.held]
            doubt[fold.held] = scale * self._mean_and_spread(fold, fold.shares, scale)[1] ** 0.5
        weights = self.sample.weights[:, None]
        suspects = outliers.suspects(errors, doubt, values) & (
            weights <= _PRIZED * np.median(weights)
        )
        if suspects.any():
            features = folds[0].part.encoding.apply(self.sample.codes)
            suspects = outliers.unsupported(suspects, features, errors, values)
        return errors, suspects

    def _part_without(self, fold: int) -> Part:
        kept = self.labels != fold
        given = self.labels.min() < 0  # a three-way split names its own validation rows
        return self.sample.part(
            kept, self.labels[kept] if given else self.divider.divide(_INNER_FOLDS, kept)
        )

    def _inner_mixture(self, part: Part, results: Sequence[Result]) -> np.ndarray:
        """Compare the candidates within a part, on the rows that their networks left out."""
        errors = np.array([result.unseen - part.y for result in results])
        known = np.isfinite(errors).all(axis=0)
        if not known.any():
            return np.eye(len(results))[0]
        errors, emphasis = np.where(known, errors, 0.0), known * part.emphasis[:, None]
        return self._mixed(errors, np.zeros_like(errors), emphasis)

    def _mixed(self, errors: np.ndarray, removable: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        if not self.sample.classes:  # where every candidate is far out, luck would decide
            least = np.where(emphasis > 0, np.abs(errors).min(axis=0), np.nan)
            emphasis = emphasis * ~outliers.far_out(least)
        if self.weighted and self.members != 1:
            flexible = np.array([len(each.net.sizes) > 2 for each in self.plan[: len(errors)]])
            return committee.stack(errors, removable, emphasis, flexible)
        return np.eye(len(errors))[np.tensordot(errors**2, emphasis, 2).argmin()]

    def _committee(self, groups: Sequence[list[Trained]], shares: np.ndarray) -> committee.Shares:
        """Divide each candidate's share among its networks."""
        everyone = [
            (network, share * own)
            for group, share in zip(groups, shares, strict=True)
            for network, own in committee.by_estimate(group, self.weighted)
        ]
        return committee.strongest(everyone, self.members)

    def _opinion(self, fold: Fold, place: int, scale: np.ndarray) -> np.ndarray:
        """A candidate's mean on a fold's rows, and the variance of that mean between seeds."""
        chosen = committee.by_estimate(fold.networks[place], self.weighted)
        chosen = committee.strongest(chosen, self.members)
        mean, spread = self._mean_and_spread(fold, chosen, scale)
        overlap = sum(share**2 for _, share in chosen)
        return np.stack([mean, spread * overlap / max(1 - overlap, 0.1)])

    def _mean_and_spread(
        self, fold: Fold, shares: committee.Shares, scale: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of these networks' predictions for the fold's rows; the variance is in units of scale."""
        networks, own = zip(*shares, strict=True)
        each = [
            assessment.predicted(self.sample, fold.part, [(n, 1.0)], fold.held) for n in networks
        ]
        mean = np.tensordot(own, each, 1)
        return mean, np.tensordot(own, ((each - mean) / scale) ** 2, 1)

    def _row_weights(self, part: Part, folds: Sequence[Fold]) -> np.ndarray | float:
        if part.classes:
            return 1.0
        mean = np.empty_like(part.y)
        for fold in folds:
            mean[fold.held] = part.standardise(fold.predicted)
        return noise.row_weights(part.x, mean, part.y)

    def _final_orders(
        self, part: Part, folds: Sequence[Fold], place: int, mixture: Mixture
    ) -> list[Order]:
        candidate = self.plan[place]
        if not candidate.regularised:
            return [Order(part, candidate)]
        # Carrying on from the folds' networks wastes none of their training, and keeps them varied.
        trained = {n.seed: n for fold in reversed(folds) for n in fold.networks[place]}
        overfits = 2 * sum(network.cut_short for network in trained.values()) > len(trained)
        return [
            Order(part, each, [trained[seed] for seed in each.seeds if seed in trained])
            for each in candidates.continued(candidate, self.shape, mixture.shares[place], overfits)
        ]

    def _train(self, orders: list[list[Order]]) -> list[list[Result]]:
        """For each list of orders on one part, the networks of each order."""
        flat = [order for each in orders for order in each]
        if self.plan[0].structure:
            results = iter([structured.train(order) for order in flat])
        else:
            results = iter(train_all(flat, self.stopping, len(self.labels)))
        return [[next(results) for _ in each] for each in orders]


def _dealt(seeds: np.ndarray, place: int, folds: int) -> np.ndarray:
    """A fold's share of the seeds; if there are too few to go round, they are used again."""
    return seeds[place % len(seeds) :: folds]
