"""Fingerprints, by which a folder knows that new runs belong with its old ones."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import inspect
import json
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxnet.core.network import Network
from jaxnet.engine import machine
from jaxnet.engine.loop import Task
from jaxnet.sweeps.grid import Cell
from jaxnet.trainers.registry import NAMES

if TYPE_CHECKING:
    from jaxnet.sweeps.blocks import Plan

OWN = {"kind": "your own"}
_PACKAGES = ("jaxnet-lm", "jax", "jaxlib", "optax", "numpy", "scipy")


@functools.cache
def versions() -> dict[str, str]:
    """Of the packages that can change a run's bits."""
    return {package: importlib.metadata.version(package) for package in _PACKAGES}


def digest(*parts: Any) -> str:
    """The SHA-256 of some arrays of numbers and some plain values."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(json.dumps(part.shape).encode())
            total.update(np.where(np.isnan(part), np.nan, part + 0.0).astype("<f8").tobytes())
        else:
            total.update(json.dumps(part).encode())
    return total.hexdigest()


def describe(plan: "Plan", cell: Cell) -> dict[str, Any]:
    """What a cell's "model" and "algorithm" are, and a digest of the "code" that they run."""
    model, module = cell.model, inspect.getmodule(cell.trainer)
    plain = isinstance(model, Network) and model.all_named
    ours = module is not None and module.__name__.removeprefix("jaxnet.trainers.") in NAMES
    name = module.__name__.rpartition(".")[2] if module else ""
    return {
        "model": {"kind": "network"} | _fields(model) if plain else OWN,
        "algorithm": {"kind": name} | _fields(cell.trainer) if ours else OWN,
        "code": _source(module) if plain and ours else _traced(plan, cell),
    }


def _fields(instance: Any, prefix: str = "") -> dict[str, str]:
    fields: dict[str, str] = {}
    for field in dataclasses.fields(instance):
        name, value = prefix + field.name, getattr(instance, field.name)
        nested = dataclasses.is_dataclass(value)
        fields |= _fields(value, f"{name}.") if nested else {name: str(value)}
    return fields


@functools.cache
def _source(module: Any) -> str:
    return digest(inspect.getsource(module))


def _traced(plan: "Plan", cell: Cell) -> str:
    """A digest of the arithmetic of one epoch.

    Unlike one of the source, it sees through closures, globals and helper functions, works in a
    notebook, and ignores comments.
    """
    with machine.full_precision():
        problem = plan.problem(cell)
        task, weights = Task(problem.objective(), cell.trainer, 1), problem.draw(0)
        program = machine.fingerprint(Task.first_epoch, task, weights, 0)
        return digest(program, weights, *map(np.asarray, jax.tree.leaves(task)))
