"""Frozen dataclasses that JAX can trace, and pytrees laid out as vectors."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")


def static(**options: Any) -> Any:
    """Mark a field as structure: it must be hashable, and a new value compiles anew."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass whose fields are traced, except those marked `static`."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def choose(condition: jax.Array, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees of the same structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


class Layout(NamedTuple):
    """Where the leaves of a pytree lie in one vector. Unlike `ravel_pytree`'s, it is hashable."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, params: Any) -> Self:
        leaves, structure = jax.tree.flatten(params)
        return cls(structure, tuple(np.shape(leaf) for leaf in leaves))

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    @property
    def groups(self) -> np.ndarray:
        """A group for each leaf."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def flatten(self, params: Any) -> np.ndarray:
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)], dtype=float)

    def unflatten(self, vector: Any) -> Any:
        """The pytree of a vector, keeping any leading axes."""
        ends = itertools.accumulate(self.sizes)
        return self.structure.unflatten(
            vector[..., end - size : end].reshape(vector.shape[:-1] + shape)
            for end, size, shape in zip(ends, self.sizes, self.shapes, strict=True)
        )
