"""A user's own model."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array


class Custom(NamedTuple):
    """A least-squares model to pass to `train` in place of a network.

    Attributes:
        init: From a JAX random key to starting parameters: any pytree of real numbers.
        residuals: From (params, x, y) to the errors, in any shape. It sees all rows at once,
            shaped as they were passed, so rows may depend on each other.
        predict: From (params, x) to the outputs. Only `simulate` needs it.
    """

    init: Callable[[Array], Any]
    residuals: Callable[[Any, Array, Array], Array]
    predict: Callable[[Any, Array], Array] | None = None
