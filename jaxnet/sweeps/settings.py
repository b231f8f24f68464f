"""The settings that every run of a sweep shares."""

from typing import Any, NamedTuple, Self

import numpy as np

from jaxnet.core import checks

SPLITS = ("train", "validation", "test")


class Settings(NamedTuple):
    """The arguments of `sweep` that have these names, as the folder records them."""

    task: str | None
    split: Any
    split_seed: int
    ordered: bool
    scale: bool
    epochs: int
    goal: float | None
    patience: int | str | None
    curves: bool

    def checked(self, own_test_rows: bool) -> Self:
        """The same settings as plain values, so that equal ones are written alike."""
        goal, patience, split = self.goal, self.patience, self.split
        if split is None:
            split = (0.85, 0.15, 0) if own_test_rows else (0.7, 0.15, 0.15)
        shares = checks.as_floats("split", split)
        if shares.shape != (3,) or not (
            shares.min() >= 0 and shares[0] > 0 and np.isclose(shares.sum(), 1)
        ):
            raise ValueError(
                "split must be the shares for training, validation and test, adding up to 1, "
                f"such as (0.7, 0.15, 0.15) or (1, 0, 0); not {split}"
            )
        if own_test_rows and shares[2]:
            raise ValueError("with separate test rows, the last share of split must be 0")
        if patience not in (None, "auto"):
            patience = checks.whole_number("patience", patience, least=1)
        return self._replace(
            split=shares.tolist(),
            split_seed=checks.whole_number("split_seed", self.split_seed),
            ordered=bool(self.ordered),
            scale=bool(self.scale),
            epochs=checks.whole_number("epochs", self.epochs),
            goal=None if goal is None else checks.number("goal", goal, "[0, inf)"),
            patience=patience,
            curves=bool(self.curves),
        )
