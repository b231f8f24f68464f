"""Losses on a network's outputs, each with its local least-squares form.

Gauss-Newton methods need a sum of squares. Near the outputs o, any smooth convex loss is
|e + S·δo|² plus a constant, where SᵀS is half its Hessian and Sᵀe half its gradient.
`linearise` returns e and the map S, so one curvature routine serves every loss.
All arrays are (outputs, rows).
"""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxnet.core import checks
from jaxnet.core.network import Network

LinearMap = Callable[[Array], Array]

_LEAST_CURVATURE = 1e-12  # keeps e = gradient / √curvature finite where the loss is flat


class Loss(Protocol):
    """What an objective needs from a loss."""

    on_logits: ClassVar[bool]  # a log-likelihood of the last net input, not a function of outputs

    def __call__(self, outputs: Array, targets: Array) -> Array:
        """The loss of each output on each row."""

    def linearise(self, outputs: Array, targets: Array) -> tuple[Array, LinearMap]:
        """The residuals e and the map S."""


@dataclasses.dataclass(frozen=True)
class SquaredError:
    """(output − target)²."""

    on_logits: ClassVar[bool] = False

    def __call__(self, outputs: Array, targets: Array) -> Array:
        return (outputs - targets) ** 2

    def linearise(self, outputs: Array, targets: Array) -> tuple[Array, LinearMap]:
        return outputs - targets, lambda change: change


@dataclasses.dataclass(frozen=True)
class Elementwise:
    """A user's loss of one output and its target. Negative curvature counts as none."""

    function: Callable[[Array, Array], Array]
    on_logits: ClassVar[bool] = False

    def __call__(self, outputs: Array, targets: Array) -> Array:
        losses = self.function(outputs, targets)
        if jnp.shape(losses) != outputs.shape:
            raise ValueError("loss(outputs, targets) must return one value an output, not a total")
        return losses

    def linearise(self, outputs: Array, targets: Array) -> tuple[Array, LinearMap]:
        slope_fn = jax.grad(lambda outputs: jnp.sum(self(outputs, targets)) / 2)
        slope, bend = jax.jvp(slope_fn, (outputs,), (jnp.ones_like(outputs),))
        root = jnp.sqrt(jnp.maximum(bend, _LEAST_CURVATURE))
        return slope / root, lambda change: root * change


def _binary_cross_entropy(logits: Array, targets: Array) -> Array:
    return jax.nn.softplus(logits) - targets * logits


@dataclasses.dataclass(frozen=True)
class BinaryCrossEntropy(Elementwise):
    """−t·ln p − (1 − t)·ln(1 − p) for each logsig output p."""

    function: Callable[[Array, Array], Array] = _binary_cross_entropy
    on_logits: ClassVar[bool] = True


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    """−t·ln p for softmax outputs p, whose Hessian in the logits is diag(p) − ppᵀ."""

    on_logits: ClassVar[bool] = True

    def __call__(self, outputs: Array, targets: Array) -> Array:
        return -targets * jax.nn.log_softmax(outputs, axis=0)

    def linearise(self, outputs: Array, targets: Array) -> tuple[Array, LinearMap]:
        p = jax.nn.softmax(outputs, axis=0)
        root = jnp.sqrt(jnp.maximum(p / 2, _LEAST_CURVATURE))
        return (
            (p - targets) / (2 * root),
            lambda change: root * (change - jnp.sum(p * change, axis=0, keepdims=True)),
        )


def as_loss(loss: str | Callable[[Array, Array], Array], net: Network) -> Loss:
    """Return the loss that `train`'s argument names."""
    if callable(loss):
        return Elementwise(loss)
    if checks.one_of("loss", loss, ("mse", "crossentropy")) == "mse":
        return SquaredError()
    if net.transfers[-1] == "logsig":
        return BinaryCrossEntropy()
    if net.transfers[-1] == "softmax" and net.sizes[-1] > 1:
        return CrossEntropy()
    raise ValueError("cross-entropy needs a logsig output, or a softmax over two or more outputs")
