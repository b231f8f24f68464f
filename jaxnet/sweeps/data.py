"""A user's table as the training, validation and test rows that every run of a sweep shares."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxnet.core import checks
from jaxnet.models import columns, folds, testing
from jaxnet.models.encoding import Encoding
from jaxnet.models.model import Decoding
from jaxnet.models.sample import Sample
from jaxnet.sweeps.identity import digest
from jaxnet.sweeps.settings import SPLITS, Settings

_MOST_DECADES = 60  # the summary squares the squared errors again

Examples = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    """The rows of each split that has any."""

    encoding: Encoding  # these two are learnt from the training rows alone
    decoding: Decoding
    encoded: dict[str, Examples]  # for networks
    given: dict[str, Examples]  # in the user's units and shapes, for their own models
    places: np.ndarray  # of each row's split in SPLITS, or −1 if it has no target
    scaled: bool
    digest: str

    @classmethod
    def of(cls, x: Any, y: Any, groups: Any, test: Any, settings: Settings) -> Self:
        sample = Sample.of(x, y, None, settings.task, None)
        checks.require_aligned(x, groups, "groups")
        divider = sample.divider(groups, settings.ordered)
        place = divider.split(settings.split, settings.split_seed)
        given = {
            SPLITS[each]: (sample.codes[place == each], sample.values[place == each])
            for each in np.unique(place)
        }
        encoding, decoding, *_ = sample.part(place == 0, place, warp=False)
        checks.require_squarable("a sweep", decoding.scale, _MOST_DECADES)
        if not settings.scale:
            plain = tuple(f._replace(centre=0.0, scale=1.0) for f in encoding.features)
            encoding, decoding = dataclasses.replace(encoding, features=plain), sample.decoding

        about = [encoding.names, [list(column.levels) for column in encoding.columns]]
        about += [list(decoding.names), _class_names(decoding)]
        parts = [about, sample.codes, sample.values]
        if groups is not None:
            parts.append(folds.assign(sample.codes, len(place), 0, divider.groups, ordered=True))
        if test is not None:
            given["test"] = _test_rows(sample, test)
            parts += given["test"]
        places = np.full(sample.given, -1)
        places[sample.rows] = place
        flat_x = np.ndim(x) == 1
        return cls(
            encoding,
            decoding,
            {
                split: (encoding.apply(codes), (values - decoding.centre) / decoding.scale)
                for split, (codes, values) in given.items()
            },
            {
                split: (codes[:, 0] if flat_x else codes, y[:, 0] if decoding.vector else y)
                for split, (codes, y) in given.items()
            },
            places,
            settings.scale,
            digest(*parts),
        )

    @property
    def sizes(self) -> tuple[int, int]:
        """A network's inputs and outputs."""
        return len(self.encoding.features), len(self.decoding.scale)

    @property
    def measure(self) -> str:
        """The name of the error. Targets in different units can be averaged only when scaled."""
        if self.decoding.classes is not None:
            return "log_loss"
        return "scaled_mse" if self.scaled and self.sizes[1] > 1 else "mse"

    @property
    def loss(self) -> str:
        return "crossentropy" if self.measure == "log_loss" else "mse"

    @property
    def last_transfer(self) -> str:
        if self.measure != "log_loss":
            return "purelin"
        return "logsig" if self.sizes[1] == 1 else "softmax"

    @property
    def unit(self) -> float:
        """From a network's mean loss to the measure."""
        if self.measure == "log_loss":
            return float(self.sizes[1])  # the loss is a mean over the outputs too
        return float(self.decoding.scale[0]) ** 2 if self.measure == "mse" else 1.0


def _test_rows(sample: Sample, test: Sequence[Any]) -> Examples:
    if not (isinstance(test, tuple | list) and len(test) == 2):
        raise ValueError("test must be a pair, (x, y), of held-out rows")
    codes, values = testing.read(sample, *test)
    known = ~np.isnan(values).all(axis=1)
    return codes[known], values[known, -sample.values.shape[1] :]  # of two classes, the second


def _class_names(decoding: Decoding) -> list[str]:
    return [] if decoding.classes is None else list(map(columns.as_text, decoding.classes))
