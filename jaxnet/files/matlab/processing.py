"""MATLAB's processing functions, as features of the inputs and a scaling of the outputs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnet.files.matlab.blueprint import (
    Blueprint,
    Input,
    Source,
    Step,
    require,
    rerouted,
    unsupported,
)
from jaxnet.models.encoding import Feature

SCALINGS = ("mapminmax", "mapstd")
_KEPT_ROWS = {"removeconstantrows": "keep", "removerows": "keep_ind"}


class Unscaling(NamedTuple):
    """Output k is centre[k] + scale[k] × unit[k] of a layer; a unit of −1 marks a constant."""

    unit: np.ndarray
    centre: np.ndarray
    scale: np.ndarray


def features(source: Input, first_column: int = 0) -> list[Feature]:
    """What an input's steps make of its columns."""
    made = [Feature(first_column + column) for column in range(source.size)]
    for step in source.steps:
        if step.name in SCALINGS:
            pairs = zip(made, *(part.tolist() for part in scaling(step, len(made))), strict=True)
            made = [
                feature._replace(
                    centre=feature.centre + feature.scale * centre, scale=feature.scale * scale
                )
                for feature, centre, scale in pairs
            ]
        elif step.name in _KEPT_ROWS:
            made = [made[row] for row in _rows(step, _KEPT_ROWS[step.name], len(made))]
        elif step.name == "fixunknowns":
            made = _with_flags(made, step)
        else:
            raise unsupported(step.name)
    return made


def without_pca(blueprint: Blueprint) -> Blueprint:
    """The same network, with each processpca and the steps after it folded into the weights."""
    inputs, layers = list(blueprint.inputs), blueprint.layers
    for number, source in enumerate(inputs):
        for place, step in reversed(list(enumerate(source.steps))):
            if step.name != "processpca":
                continue
            require("transform" in step.settings, "processpca lacks its setting transform")
            transform, steps = step.settings["transform"], inputs[number].steps
            after = features(Input(len(transform), steps[place + 1 :]))
            if not all(math.isnan(feature.fill) for feature in after):
                raise unsupported("fixunknowns after processpca")
            matrix = transform[[feature.column for feature in after]]
            centre, scale = (np.array([getattr(f, k) for f in after]) for k in ("centre", "scale"))
            own: Source = "input", number
            slopes, offsets = matrix / scale[:, None], -centre / scale
            layers = tuple(rerouted(layer, own, own, slopes, offsets) for layer in layers)
            inputs[number] = source._replace(steps=steps[:place])
    return blueprint._replace(inputs=tuple(inputs), layers=layers)


def unscaling(steps: Sequence[Step], units: int) -> Unscaling:
    """Undo an output's steps."""
    unit, centre, scale = np.arange(units), np.zeros(units), np.ones(units)
    for step in reversed(steps):
        if step.name in SCALINGS:
            shift, stretch = scaling(step, len(unit))
            centre, scale = shift + stretch * centre, stretch * scale
        elif step.name == "removeconstantrows":
            constants = _setting(step, "constants" if "constants" in step.settings else "value")
            size = len(unit) + len(constants)
            rows = np.concatenate([_rows(step, "keep", size), _rows(step, "remove", size)])
            require(sorted(rows) == list(range(size)), "removeconstantrows loses an output")
            order = np.argsort(rows)
            unit = np.append(unit, np.full(len(constants), -1))[order]
            centre = np.append(centre, constants)[order]
            scale = np.append(scale, np.ones(len(constants)))[order]
        elif step.name != "fixunknowns" or _setting(step, "unknown").size:
            raise unsupported(f"{step.name} on its outputs")
    return Unscaling(unit, centre, scale)


def scaling(step: Step, size: int) -> tuple[np.ndarray, np.ndarray]:
    """mapminmax or mapstd as (x − centre) / scale."""
    target = _setting(step, "ymin" if step.name == "mapminmax" else "ymean", 1)
    if "gain" in step.settings:
        offset, scale = _setting(step, "xoffset", size), 1 / _setting(step, "gain", size)
    else:  # releases before 2012 keep the statistics, and let a constant row pass unchanged
        if step.name == "mapminmax":
            offset = _setting(step, "xmin", size)
            scale = (_setting(step, "xmax", size) - offset) / (_setting(step, "ymax", 1) - target)
        else:
            offset = _setting(step, "xmean", size)
            scale = _setting(step, "xstd", size) / _setting(step, "ystd", 1)
        offset, scale = np.where(scale == 0, target, offset), np.where(scale == 0, 1, scale)
    centre = offset - target * scale
    require(np.isfinite([centre, scale]).all() and scale.all(), f"{step.name} has no usable gain")
    return centre, scale


def size_before(steps: Sequence[Step], size: int) -> int:
    """The fewest rows from which these steps can make `size`."""
    for step in reversed(steps):
        if step.name == "fixunknowns":
            size = len(_setting(step, "xmeans"))
        elif step.name == "processpca":
            size = step.settings.get("transform", np.empty(0)).shape[-1]
        elif step.name in _KEPT_ROWS:
            fields = ("keep", "remove", "keep_ind", "remove_ind", "xrows")
            mentioned = (step.settings.get(name, ()) for name in fields)
            last = max(np.max(rows, initial=0) for rows in mentioned)
            require(np.isfinite(last), f"{step.name} names no real row")
            size = int(last)
    return size


def _with_flags(given: list[Feature], step: Step) -> list[Feature]:
    """fixunknowns: fill the rows that had gaps, and follow each with whether it was known."""
    unknown, made = set(_rows(step, "unknown", len(given)).tolist()), []
    means = _setting(step, "xmeans", len(given)).tolist() if unknown else []
    for row, feature in enumerate(given):
        if row in unknown:
            require(math.isnan(feature.fill), "fixunknowns fills the same gaps twice")
            made.append(feature._replace(fill=feature.centre + feature.scale * means[row]))
            made.append(Feature(feature.column, "known", fill=0.0))
        else:
            made.append(feature)
    return made


def _setting(step: Step, name: str, size: int | None = None) -> np.ndarray:
    require(name in step.settings, f"{step.name} lacks its setting {name}")
    values = step.settings[name].ravel()
    require(size in (None, len(values)), f"{step.name}'s {name} should have {size} entries")
    return values


def _rows(step: Step, name: str, size: int) -> np.ndarray:
    rows = _setting(step, name)
    require(np.isin(rows, np.arange(1, size + 1)).all(), f"{step.name}'s {name} is out of range")
    return rows.astype(int) - 1
