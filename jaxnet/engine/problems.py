"""From `train`'s model and data to objectives and starting weights, with every check."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnet.core import checks
from jaxnet.core.custom import Custom
from jaxnet.core.initial import initialiser
from jaxnet.core.losses import CrossEntropy, SquaredError, as_loss
from jaxnet.core.network import Network, as_params, flatten, unflatten
from jaxnet.core.network_objective import NetworkObjective
from jaxnet.core.objective import Objective
from jaxnet.core.pytrees import Layout
from jaxnet.core.residual_objective import ResidualObjective
from jaxnet.core.slopes import with_slopes
from jaxnet.engine.ensemble import mean_squared_errors
from jaxnet.engine.machine import Size


class NetworkProblem:
    """A network on a table."""

    def __init__(
        self,
        net: Network,
        x: ArrayLike,
        y: ArrayLike,
        loss: str | Callable[..., Any] = "mse",
        weights: ArrayLike | None = None,
        output_weights: ArrayLike | None = None,
        ranges: ArrayLike | None = None,
        slopes: ArrayLike | None = None,
    ) -> None:
        self.net, self.error = net, as_loss(loss, net)
        self.x, self.y = self._checked(x, y)
        self.row_weights = checks.as_weights("weights", weights, len(self.x))
        self.output_weights = checks.as_weights("output_weights", output_weights, net.sizes[-1])
        ranges = np.column_stack([self.x.min(0), self.x.max(0)]) if ranges is None else ranges
        self._draw = initialiser(net, ranges)
        self.slopes = None if slopes is None else self._checked_slopes(slopes)

    def size(self, second_order: bool) -> Size:
        errors = self.y.size + (0 if self.slopes is None else self.slopes.size)
        return Size(errors, self.net.size, second_order)

    def objective(self) -> Objective:
        if self.slopes is not None:
            emphasis = np.outer(self.row_weights, self.output_weights)
            return with_slopes(self.net, self.x, self.y, self.slopes, emphasis)
        return self._objective(self.x, self.y, self.row_weights)

    def validation(self, x: ArrayLike, y: ArrayLike) -> Objective:
        x, y = self._checked(x, y, "validation ")
        return self._objective(x, y, np.ones(len(x)))

    def draw(self, seed: int) -> np.ndarray:
        return flatten(self._draw(seed))

    def flatten(self, params: Any) -> np.ndarray:
        return flatten(as_params(self.net, params))

    def unflatten(self, weights: np.ndarray) -> Any:
        return unflatten(self.net, weights)

    def mse(self, params: Any, unpenalised_loss: np.ndarray | None) -> np.ndarray:
        even = np.all(self.row_weights == 1) and np.all(self.output_weights == 1)
        plain = even and self.error == SquaredError() and self.slopes is None
        if plain and unpenalised_loss is not None:
            return unpenalised_loss
        return mean_squared_errors(self.net, params, self.x, self.y)

    def _checked(
        self, x: ArrayLike, y: ArrayLike, prefix: str = ""
    ) -> tuple[np.ndarray, np.ndarray]:
        x, y = checks.as_examples(x, y, self.net.sizes[0], self.net.sizes[-1], prefix)
        if self.error.on_logits and (np.nanmin(y) < 0 or np.nanmax(y) > 1):
            raise ValueError(f"cross-entropy needs {prefix}y between 0 and 1")
        if self.error == CrossEntropy() and np.any(np.abs(y.sum(axis=1) - 1) > 1e-6):
            raise ValueError(f"with a softmax output, each row of {prefix}y must add up to 1")
        return x, y

    def _checked_slopes(self, given: ArrayLike) -> np.ndarray:
        slopes, shape = checks.as_floats("slopes", given), (*self.y.shape, self.x.shape[1])
        if slopes.squeeze().shape != tuple(length for length in shape if length > 1):
            raise ValueError(
                f"slopes must have shape (rows, outputs, inputs), {shape}, not {slopes.shape}"
            )
        if self.error != SquaredError():
            raise ValueError('slopes need the loss "mse"')
        checks.as_table("slopes", slopes.reshape(len(self.x), -1), None, gaps=True)
        return slopes.reshape(shape)

    def _objective(self, x: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> Objective:
        emphasis = np.outer(row_weights, self.output_weights)
        if self.error == CrossEntropy():
            # A row's softmax outputs stand or fall together, and take the weight of its class.
            y = np.where(np.isnan(y).any(axis=1, keepdims=True), np.nan, y)
            emphasis = np.sum(emphasis * y, axis=1, keepdims=True)
        objective = NetworkObjective.on_table(self.net, x, y, emphasis, self.error)
        if objective.count == 0:
            raise ValueError("every target is missing or has a weight of 0")
        return objective


class CustomProblem:
    """A user's own model on its data."""

    def __init__(self, model: Custom, x: ArrayLike, y: ArrayLike) -> None:
        self.net = model
        self.example = model.init(jax.random.key(0))
        self.layout = Layout.of(self.example)
        if not sum(self.layout.sizes):
            raise ValueError("the model's init function returned no parameters")
        self._objective = self._on(x, y, "")

    def size(self, second_order: bool) -> Size:
        errors = int(np.asarray(self._objective.count))
        return Size(errors, sum(self.layout.sizes), second_order, held_jacobian=errors)

    def objective(self) -> Objective:
        return self._objective

    def validation(self, x: ArrayLike, y: ArrayLike) -> Objective:
        return self._on(x, y, "validation ")

    def draw(self, seed: int) -> np.ndarray:
        return self.layout.flatten(self.net.init(jax.random.key(seed)))

    def flatten(self, params: Any) -> np.ndarray:
        if Layout.of(params) == self.layout:
            return self.layout.flatten(params)
        leaves, structure = jax.tree.flatten(params)
        if (structure, tuple(np.shape(leaf)[1:] for leaf in leaves)) != self.layout:
            raise ValueError("params must be shaped like the result of the model's init function")
        return np.hstack([np.reshape(leaf, (len(leaf), -1)) for leaf in leaves], dtype=float)

    def unflatten(self, weights: np.ndarray) -> Any:
        return self.layout.unflatten(weights)

    def mse(self, params: Any, unpenalised_loss: np.ndarray | None) -> np.ndarray:
        if unpenalised_loss is not None:
            return unpenalised_loss
        return np.array(jax.lax.map(self._objective.loss, self.flatten(params)))

    def _on(self, x: ArrayLike, y: ArrayLike, prefix: str) -> ResidualObjective:
        x, y = checks.as_floats(f"{prefix}x", x), checks.as_floats(f"{prefix}y", y)
        for name, values in (("x", x), ("y", y)):
            table = values.reshape(len(values), -1) if values.ndim > 2 else values
            checks.as_table(prefix + name, table, None)
        if len(x) != len(y):
            raise ValueError(f"{prefix}x has {len(x)} rows but {prefix}y has {len(y)}")
        shape = jax.eval_shape(self.net.residuals, self.example, x, y).shape
        if shape == (len(x), len(x)) and y.shape != shape and len(x) > 1:
            raise ValueError(
                f"the residuals have shape {shape}, which pairs every row with every other: "
                f"the outputs and y, of shape {y.shape}, must have the same shape"
            )
        count = np.prod(shape, dtype=float)
        return ResidualObjective((x[None], y[None]), count, self.net.residuals, self.layout)
