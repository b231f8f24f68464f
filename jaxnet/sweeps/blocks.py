"""Training and scoring a block: some seeds of one cell."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxnet.core.custom import Custom
from jaxnet.core.network import Network
from jaxnet.core.objective import Objective
from jaxnet.engine import machine
from jaxnet.engine.ensemble import Ensemble, outputs
from jaxnet.engine.problems import CustomProblem, NetworkProblem
from jaxnet.engine.train import train
from jaxnet.models.predict import all_classes
from jaxnet.sweeps import grid
from jaxnet.sweeps.data import Data, Examples
from jaxnet.sweeps.folder import CURVE, Columns
from jaxnet.sweeps.grid import Cell
from jaxnet.sweeps.settings import SPLITS, Settings
from jaxnet.trainers.br import BayesianRegularisation

# About two seconds of one core: little to lose to a kill, and enough to hide the wait for a
# block's slowest seed. It is counted and not timed, so that a resumed sweep cuts the same blocks.
_BLOCK_WORK = 4e10
_MOST_RUNS = 400  # in a block, for each core


class Block(NamedTuple):
    """The unit of work that is trained, sent and saved whole."""

    cell: int  # its place in the plan
    seeds: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """All that a process needs to train any block."""

    data: Data
    cells: list[Cell]
    settings: Settings

    @classmethod
    def of(
        cls,
        data: Data,
        settings: Settings,
        hidden: Any,
        models: Mapping[str, Any] | None,
        trainers: Any,
        varied: Mapping[str, list[Any]],
    ) -> Self:
        named = grid.named_models(hidden, models, *data.sizes, data.last_transfer)
        if data.measure != "mse" and any(isinstance(model, Custom) for model in named.values()):
            needed = 'task="regression"' if data.measure == "log_loss" else "scale=False"
            raise ValueError(f"a Custom is scored by its own squared residuals; pass {needed}")
        return cls(data, grid.cells(named, trainers, varied), settings)

    def problem(self, cell: Cell) -> NetworkProblem | CustomProblem:
        """The cell's model on the training rows."""
        x, y = self._examples(cell)["train"]
        if isinstance(cell.model, Custom):
            return CustomProblem(cell.model, x, y)
        return NetworkProblem(cell.model, x, y, self.data.loss)

    def blocks(self, place: int, seeds: np.ndarray) -> Iterator[Block]:
        """Cut a cell's seeds into blocks. Refuses a cell that memory cannot hold."""
        cell = self.cells[place]
        if not len(seeds):
            return
        with machine.full_precision():
            size = self.problem(cell).size(_second_order(cell))
        size.blocks_that_fit(1)
        epochs = self.settings.epochs
        if self.settings.goal is not None or self._watched(cell) is not None:
            epochs = min(epochs, 30 if size.second_order else 500)  # most runs stop by then
        work = size.errors * size.weights * (size.weights if size.second_order else 10)
        runs = min(int(_BLOCK_WORK / (work * (epochs + 1))), _MOST_RUNS)
        runs = max(runs, 4 * size.width) * len(machine.lanes())
        for start in range(0, len(seeds), runs):
            yield Block(place, seeds[start : start + runs])

    def train(self, cell: Cell, seeds: np.ndarray) -> Ensemble:
        """The cell's members for these seeds."""
        goal, patience = self.settings.goal, self.settings.patience
        if isinstance(patience, str):
            patience = 6 if _second_order(cell) else 50
        return train(
            cell.model,
            *self._examples(cell)["train"],
            cell.trainer,
            seeds=seeds,
            epochs=self.settings.epochs,
            goal=None if goal is None else goal / self._unit(cell),
            validation=self._watched(cell),
            patience=patience,
            loss="mse" if isinstance(cell.model, Custom) else self.data.loss,
        )

    def run(self, block: Block) -> Columns:
        """Train a block, and return its rows of the results."""
        cell = self.cells[block.cell]
        ensemble = self.train(cell, block.seeds)
        columns = self.scores(cell, ensemble)
        if self.settings.curves:
            ran = np.arange(ensemble.epochs.max() + 1)[None] <= ensemble.epochs[:, None]
            for split, name in (("train", "loss"), ("validation", "validation_loss")):
                curves = ensemble.history.get(name, np.full(ran.shape, np.nan))
                with np.errstate(over="ignore"):
                    columns[f"{CURVE}{split}_{self.data.measure}"] = self._unit(cell) * curves[ran]
        return columns

    def scores(self, cell: Cell, ensemble: Ensemble) -> Columns:
        """The columns of runs.csv for these members, from the seed on."""
        columns, measure = {"seed": ensemble.seeds}, self.data.measure
        with machine.full_precision(), machine.single_threaded_blas, np.errstate(all="ignore"):
            for split in SPLITS:
                columns[f"{split}_{measure}"] = self._unit(cell) * self._loss(cell, ensemble, split)
            columns |= {
                "epochs": ensemble.epochs,
                "best_epoch": ensemble.best_epoch,
                "stop": ensemble.stop,
            }
            if measure != "mse":
                columns |= self._details(ensemble)
        return columns

    def _examples(self, cell: Cell) -> dict[str, Examples]:
        return self.data.given if isinstance(cell.model, Custom) else self.data.encoded

    def _unit(self, cell: Cell) -> float:
        return 1.0 if isinstance(cell.model, Custom) else self.data.unit

    def _watched(self, cell: Cell) -> Examples | None:
        # Stopping early would end Bayesian regularisation before it had set its decays.
        if isinstance(cell.trainer, BayesianRegularisation):
            return None
        return self._examples(cell).get("validation")

    def _loss(self, cell: Cell, ensemble: Ensemble, split: str) -> np.ndarray:
        if split == "train":
            return ensemble.loss
        if split not in self._examples(cell):
            return np.full(len(ensemble), np.nan)
        if split == "validation" and self._watched(cell) is not None:
            return ensemble.validation_loss
        problem = self.problem(cell)
        objective = jax.device_put(problem.validation(*self._examples(cell)[split]))
        members = np.atleast_2d(problem.flatten(ensemble.params))
        code = machine.compiled(_mean_loss, objective, members[0])
        # One member a call, so that its bits cannot depend on the others.
        return np.array([float(code(objective, weights)) for weights in members])

    def _details(self, ensemble: Ensemble) -> Columns:
        """Each split's accuracy, or its mean squared error on each of several targets."""
        assert isinstance(ensemble.net, Network)
        columns, decoding = {}, self.data.decoding
        members = [
            jax.tree.map(lambda leaf, m=member: leaf[m : m + 1], ensemble.params)
            for member in range(len(ensemble))
        ]
        for split, (x, y) in self.data.encoded.items():
            predictions = (outputs(ensemble.net, params, x)[0] for params in members)
            if decoding.classes is not None:
                hits = [np.mean(_class_of(each) == _class_of(y)) for each in predictions]
                columns[f"{split}_accuracy"] = np.array(hits)
                continue
            known = ~np.isnan(y)
            sums = np.array([np.sum((each - y) ** 2, axis=0, where=known) for each in predictions])
            errors = sums / known.sum(axis=0) * decoding.scale**2
            for name, column in zip(decoding.names, errors.T, strict=True):
                columns[f"{split}_mse:{name}"] = column
        return columns


def _mean_loss(objective: Objective, weights: jax.Array) -> jax.Array:
    return objective.loss(weights)


def _class_of(probabilities: np.ndarray) -> np.ndarray:
    return all_classes(probabilities).argmax(axis=1)


def _second_order(cell: Cell) -> bool:
    return getattr(cell.trainer, "second_order", False)
