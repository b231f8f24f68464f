"""The two stages of `fit`: candidates on each fold, then the chosen ones on all rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnet.core.network import flatten
from jaxnet.models import assessment, candidates, committee, targets
from jaxnet.models.assessment import Fold
from jaxnet.models.candidates import Candidate, Shape
from jaxnet.models.model import Table
from jaxnet.models.sample import Part, Sample
from jaxnet.models.training import Order, Trained, train_all


class Mixture(NamedTuple):
    """What the out-of-fold predictions say of each candidate."""

    losses: np.ndarray
    shares: np.ndarray
    precision: np.ndarray  # of each output, relative to the others


@dataclasses.dataclass(frozen=True)
class Search:
    """A table, its folds, and what to try on it."""

    sample: Sample
    labels: np.ndarray
    shape: Shape
    plan: list[Candidate]
    stopping: str
    weighted: bool
    members: int | None
    structure: str | None
    hidden: Any

    def cross_validate(self, tested: Sequence[int]) -> list[Fold]:
        """Train every candidate without each of these folds, which share out its seeds."""
        parts = [self.sample.part(self.labels != fold, self.labels) for fold in tested]
        orders = [
            [
                Order(part, each._replace(seeds=_dealt(each.seeds, place, len(parts))))
                for each in self.plan
            ]
            for place, part in enumerate(parts)
        ]
        folds = []
        for fold, part, networks in zip(tested, parts, self._train(orders), strict=True):
            shares = committee.by_estimate([n for group in networks for n in group], self.weighted)
            shares = committee.strongest(shares, self.members)
            folds.append(Fold(fold, self.labels == fold, part, networks, shares))
        return folds

    def mixture(self, folds: Sequence[Fold]) -> Mixture:
        """Compare the candidates on the held-out rows."""
        sample, rows = self.sample, assessment.held_rows(folds)
        scale = targets.scaled(sample.decoding, sample.values).scale
        guesses = np.array(
            [self._out_of_fold(folds, place) for place in range(len(folds[0].networks))]
        )
        losses = np.array([assessment.mean_loss(sample, rows, each, scale) for each in guesses])
        errors = np.nan_to_num((guesses - assessment.measured(sample, rows)) / scale)
        errors *= np.sqrt(sample.weights[rows])[:, None]

        precision = np.ones(len(scale))
        if not sample.classes:
            # Weighting by precision stops a noisy output from drowning a precise one.
            known = np.maximum(np.sum(~np.isnan(sample.values[rows]), axis=0), 1)
            variance = np.sum(errors**2, axis=1).min(axis=0) / known + 1e-300
            precision = variance.max() / np.maximum(variance, 1e-3 * variance.max())
            precision /= precision.mean()
        mixed = self.weighted and self.members != 1
        shares = (
            committee.stack(errors * np.sqrt(precision))
            if mixed
            else np.eye(len(losses))[losses.argmin()]
        )
        return Mixture(losses, shares, precision)

    def on_all_rows(
        self, folds: Sequence[Fold], mixture: Mixture
    ) -> tuple[Part, list[Trained], committee.Shares]:
        """Train the chosen candidates on the whole table. Returns it, them, and their shares."""
        part = self.sample.part(np.ones(len(self.labels), bool), self.labels)
        part = part._replace(precision=mixture.precision)
        chosen = np.flatnonzero(mixture.shares).tolist()
        orders = [self._final_order(part, folds, place, mixture.shares[place]) for place in chosen]
        (groups,) = self._train([orders])
        shares = [
            (network, share * mixture.shares[place])
            for place, group in zip(chosen, groups, strict=True)
            for network, share in committee.by_estimate(group, self.weighted)
        ]
        return (
            part,
            [n for group in groups for n in group],
            committee.strongest(shares, self.members),
        )

    def table(self, folds: Sequence[Fold], mixture: Mixture, shares: committee.Shares) -> Table:
        """A row for each candidate."""
        nets = [shares[0][0].net] if self.structure else [each.net for each in self.plan]
        return tuple(
            {
                "network": str(net),
                "weights": net.size,
                "held_out_loss": float(loss),
                "share": float(sum(share for network, share in shares if network.net == net)),
            }
            for net, loss in zip(nets, mixture.losses, strict=True)
        )

    def _out_of_fold(self, folds: Sequence[Fold], place: int) -> np.ndarray:
        guesses = []
        for fold in folds:
            shares = committee.by_estimate(fold.networks[place], self.weighted)
            shares = committee.strongest(shares, self.members)
            guesses.append(assessment.predicted(self.sample, fold.part, shares, fold.held))
        return np.vstack(guesses)

    def _final_order(self, part: Part, folds: Sequence[Fold], place: int, share: float) -> Order:
        candidate = self.plan[place]
        if self.structure or not candidate.by_evidence:
            return Order(part, candidate)
        # Carrying on from the folds' networks wastes none of their training, and keeps them varied.
        trained = {n.seed: n for fold in reversed(folds) for n in fold.networks[place]}
        starts = [trained[seed] for seed in candidate.seeds]
        return Order(part, candidates.continued(candidate, self.shape, share), starts)

    def _train(self, orders: list[list[Order]]) -> list[list[list[Trained]]]:
        """For each list of orders on one part, the networks of each order."""
        if self.structure:
            return [[self._structured(each[0])] for each in orders]
        flat = [order for each in orders for order in each]
        results = iter(train_all(flat, self.stopping, len(self.labels)))
        return [[next(results) for _ in each] for each in orders]

    def _structured(self, order: Order) -> list[Trained]:
        from jaxnet.models.structured import train_members

        part = order.part
        found = train_members(
            self.structure,
            part.x,
            part.y,
            part.emphasis,
            classes=part.classes,
            folds=part.folds,
            seeds=order.candidate.seeds,
            hidden=None if self.hidden is None else candidates.hidden_choices(self.hidden)[-1],
        )
        return [
            Trained(
                found.net,
                weights,
                1 / share,
                seed=int(seed),
                stop=f"size chosen by {self.structure}",
            )
            for weights, share, seed in zip(
                flatten(found.params), found.shares, order.candidate.seeds, strict=False
            )
        ]


def _dealt(seeds: np.ndarray, place: int, folds: int) -> np.ndarray:
    """A fold's share of the seeds; if there are too few to go round, they are used again."""
    return seeds[place % len(seeds) :: folds]
