"""The classic small tasks. Each gives x, (rows, inputs), and y, (rows, outputs), of 0s and 1s."""

import numpy as np

from jaxnet.core import checks

Examples = tuple[np.ndarray, np.ndarray]

_MAX_BITS = 20


def patterns(bits: int) -> np.ndarray:
    """Every row of so many 0s and 1s, in counting order."""
    if checks.whole_number("bits", bits, least=1) > _MAX_BITS:
        raise ValueError(f"{bits} bits is past the limit of {_MAX_BITS}")
    return (np.arange(2**bits)[:, None] >> np.arange(bits)[::-1] & 1).astype(float)


def parity(bits: int) -> Examples:
    """Whether the number of 1s is odd."""
    x = patterns(bits)
    return x, x.sum(axis=1, keepdims=True) % 2


def xor() -> Examples:
    """Exclusive or: the parity of two bits."""
    return parity(2)


def random_boolean(bits: int, seed: int = 0) -> Examples:
    """A truth table whose outputs are coin tosses."""
    x = patterns(bits)
    return x, np.random.default_rng(seed).integers(0, 2, (len(x), 1)).astype(float)


def encoder(size: int = 8) -> Examples:
    """One-hot rows that are their own targets, to be squeezed through a narrow hidden layer."""
    return np.eye(checks.whole_number("size", size, least=2)), np.eye(size)


def two_spirals(*, between: bool = False) -> Examples:
    """Wieland's 194 points on two interlocked spirals, or the 192 midway `between` them."""
    step = np.arange(96) + 0.5 if between else np.arange(97)
    angle, radius = step * np.pi / 16, 6.5 * (104 - step) / 104
    arm = np.column_stack([radius * np.sin(angle), radius * np.cos(angle)])
    return np.vstack([arm, -arm]), np.repeat([[1.0], [0.0]], len(arm), axis=0)


def two_clouds(rows: int = 100, inputs: int = 2, *, gap: float = 0.2, seed: int = 0) -> Examples:
    """Normal points on either side of a random plane, with a gap between; below 0, an overlap."""
    rng = np.random.default_rng(seed)
    x, normal = rng.normal(size=(rows, inputs)), rng.normal(size=inputs)
    normal /= np.linalg.norm(normal)
    side = np.sign(x @ normal)[:, None]
    return x + side * gap / 2 * normal + rng.uniform(-1, 1, inputs), (side + 1) / 2
