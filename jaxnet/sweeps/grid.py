"""The cells of a sweep: every model with every trainer at each of its settings."""

import hashlib
import importlib
import inspect
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxnet.core import checks
from jaxnet.core.custom import Custom
from jaxnet.core.network import Network
from jaxnet.trainers import registry
from jaxnet.trainers.base import Trainer

MAX_CELLS = 10_000
_HIDDEN = 10  # as in MATLAB's fitnet
_SIZES = re.compile(r"\d+(x\d+)*")  # not "8-8", which a spreadsheet takes for a date
_COLUMNS = ("hidden", "trainer", "seed", "epoch", "epochs", "stop", "measure", "runs", "mean")

Value = int | float | str | None


class Key(NamedTuple):
    """What tells a cell from the others in its folder."""

    hidden: str
    trainer: str
    settings: tuple[tuple[str, Value], ...] = ()

    @property
    def id(self) -> str:
        """A name that is safe in any file system."""
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()[:12]

    @property
    def variant(self) -> str:
        """The trainer with its settings, as in "gdx rate=0.1"."""
        values = (f"{name.rpartition('.')[2]}={value}" for name, value in self.settings)
        return " ".join([self.trainer, *values])

    @property
    def sizes(self) -> tuple[int, ...]:
        """The hidden layers; none for a named model."""
        return tuple(map(int, self.hidden.split("x"))) if _SIZES.fullmatch(self.hidden) else ()

    @property
    def rank(self) -> tuple[Any, ...]:
        """Its place in the tables, which is the same however the sweep was built up."""
        values = [_rank(value) for _, value in self.settings]
        return not self.sizes, len(self.sizes), self.sizes, self.hidden, self.trainer, values


class Cell(NamedTuple):
    """One model and one trainer, to be trained from every seed."""

    key: Key
    model: Network | Custom
    trainer: Trainer


def cells(
    models: Mapping[str, Network | Custom], trainers: Any, settings: Mapping[str, list[Any]]
) -> list[Cell]:
    """Every combination, in the order of the tables."""
    variants = list(itertools.islice(_variants(_by_name(trainers), settings), MAX_CELLS + 1))
    if len(variants) * len(models) > MAX_CELLS:
        raise ValueError(f"sizes × trainers × settings is past the limit of {MAX_CELLS:,}")
    grid = {
        (key := Key(hidden, name, chosen)): Cell(key, model, trainer)
        for hidden, model in models.items()
        for name, chosen, trainer in variants
    }
    return sorted(grid.values(), key=lambda cell: cell.key.rank)


def named_models(
    hidden: Any, own: Mapping[str, Any] | None, inputs: int, outputs: int, last: str
) -> dict[str, Network | Custom]:
    """The networks of the sizes in `hidden`, ending in the transfer `last`, and the user's own."""
    models: dict[str, Network | Custom] = {}
    if hidden is None:
        hidden = [] if own else _HIDDEN
    for size in [hidden] if isinstance(hidden, tuple) else _listed(hidden):
        layers = [checks.whole_number("a hidden size", units) for units in _listed(size)] or [0]
        units = [] if layers == [0] else layers
        transfers = ["tansig"] * len(units) + [last]
        models["x".join(map(str, layers))] = Network((inputs, *units, outputs), transfers)
    if not isinstance(own, Mapping | None):
        raise TypeError('models must be a dict of names, like {"mine": jaxnet.Custom(...)}')
    for name, given in (own or {}).items():
        if not isinstance(name, str) or not name or _SIZES.fullmatch(name):
            raise ValueError(f"a model's name must be text that is not a size, not {name!r}")
        model = given(inputs, outputs) if callable(given) else given
        if not isinstance(model, Network | Custom):
            raise TypeError(f"model {name!r} must be a Network or a Custom, not {model!r}")
        if isinstance(model, Network) and (model.sizes[0], model.sizes[-1]) != (inputs, outputs):
            raise ValueError(
                f"model {name!r} is {model}, but the encoded table has {inputs} inputs and "
                f"{outputs} outputs; a function of (inputs, outputs) can build one to fit"
            )
        models[name] = model
    if not models:
        raise ValueError("nothing to sweep: give hidden sizes or models")
    return models


def setting_values(settings: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """Each setting's list of plain values, with the names in order."""
    lists = {}
    for name, given in sorted((settings or {}).items()):
        values = [each.item() if isinstance(each, np.generic) else each for each in _listed(given)]
        if not values or not all(isinstance(each, Value) and each == each for each in values):
            raise ValueError(f"setting {name!r} needs a list of numbers or words, not {given!r}")
        lists[name] = sorted(set(values), key=_rank)
    return lists


def _by_name(trainers: Any) -> dict[str, Any]:
    if not isinstance(trainers, Mapping):
        names = [trainers] if hasattr(trainers, "init") else _listed(trainers)
        if not all(isinstance(name, str) for name in names):
            raise TypeError('give your own trainers names, as in trainers={"adam": optax.adam(1)}')
        trainers = {name: name for name in names}
    if not trainers or not all(isinstance(name, str) and name for name in trainers):
        raise ValueError("trainers needs at least one trainer, each with a name")
    return {
        name: _built_in(given) if isinstance(given, str) else given
        for name, given in trainers.items()
    }


def _built_in(name: str) -> Callable[..., Any]:
    name = checks.one_of("trainer", name, registry.NAMES)
    return getattr(importlib.import_module(f"jaxnet.trainers.{name}"), name)


def _variants(
    trainers: Mapping[str, Any], settings: Mapping[str, list[Any]]
) -> Iterator[tuple[str, tuple[tuple[str, Value], ...], Trainer]]:
    taken = {name: _settings_of(given) for name, given in trainers.items()}
    known = [each for name, own in taken.items() for p in own for each in (p, f"{name}.{p}")]
    for setting in settings:
        if not known:
            raise ValueError(
                "to vary a setting, give the function that makes the trainer, uncalled"
            )
        checks.one_of("trainer setting", setting, sorted(set(known) - set(_COLUMNS)))
    for name, given in trainers.items():
        mine = {s: p for s in settings for p in taken[name] if s in (p, f"{name}.{p}")}
        if len(set(mine.values())) < len(mine):
            raise ValueError(f"a setting of {name} is given twice, among {', '.join(mine)}")
        for values in itertools.product(*(settings[setting] for setting in mine)):
            chosen = dict(zip(mine.values(), values, strict=True))
            trainer = registry.as_trainer(given(**chosen) if _is_factory(given) else given)
            yield name, tuple(zip(mine, map(_plainest, values), strict=True)), trainer


def _is_factory(given: Any) -> bool:
    return isinstance(given, type) or (callable(given) and not hasattr(given, "init"))


def _settings_of(given: Any) -> list[str]:
    return list(inspect.signature(given).parameters) if _is_factory(given) else []


def _listed(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        listed = list(itertools.islice(given, MAX_CELLS + 1))
        if len(listed) > MAX_CELLS:
            raise ValueError(f"a list of sizes or values is past the limit of {MAX_CELLS:,}")
        return listed
    return [given]


def _plainest(value: Value) -> Value:
    """1.0 as 1, so that both name the same cell."""
    return int(value) if isinstance(value, float) and abs(value) < 1e15 and not value % 1 else value


def _rank(value: Value) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (math.inf, str(value))
