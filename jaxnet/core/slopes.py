"""Training a network on measured slopes as well as values (Sobolev training)."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnet.core.network import Network, Params, forward, unflatten
from jaxnet.core.network_objective import weight_groups
from jaxnet.core.residual_objective import ResidualObjective

_CHUNK = 128  # rows; each has a residual for every input, and the Jacobian holds them all


@dataclasses.dataclass(frozen=True)
class _Residuals:
    """The weighted errors of each output and its slopes: (rows, outputs, 1 + inputs)."""

    net: Network

    def __call__(self, params: Params, x: Array, targets: Array, root: Array) -> Array:
        twice = jax.jacrev(lambda row: (forward(self.net, params, row),) * 2, has_aux=True)
        slopes, values = jax.vmap(twice)(x)
        return root * (jnp.concatenate([values[..., None], slopes], axis=-1) - targets)


@dataclasses.dataclass(frozen=True)
class _NetworkLayout:
    net: Network

    @property
    def groups(self) -> np.ndarray:
        return weight_groups(self.net)

    def unflatten(self, vector: Any) -> Params:
        return unflatten(self.net, vector)


def with_slopes(
    net: Network, x: np.ndarray, y: np.ndarray, slopes: np.ndarray, emphasis: np.ndarray
) -> ResidualObjective:
    """The squared errors of y (rows, outputs) and slopes (rows, outputs, inputs); NaN is a gap."""
    targets = np.concatenate([y[..., None], slopes], axis=-1)
    emphasis = np.where(np.isnan(targets), 0.0, emphasis[..., None])
    chunks = math.ceil(len(x) / _CHUNK)
    length = math.ceil(len(x) / chunks)

    def cut(table: np.ndarray) -> np.ndarray:
        padding = np.zeros((chunks * length - len(table), *table.shape[1:]))
        return np.concatenate([table, padding]).reshape(chunks, length, *table.shape[1:])

    fields = tuple(map(cut, (x, np.nan_to_num(targets), np.sqrt(emphasis))))
    return ResidualObjective(fields, emphasis.sum(), _Residuals(net), _NetworkLayout(net))
