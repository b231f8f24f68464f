"""Transfer functions, under MATLAB's names. Each takes NumPy or JAX arrays, units last."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Transfer(NamedTuple):
    """A transfer function, with what Nguyen-Widrow initialisation needs to know of it."""

    apply: Callable[[Any], Any]
    active: float | None = None  # it responds to net inputs in [−active, active]; None: to all
    bounds: tuple[float, float] = (-1.0, 1.0)  # of its outputs, with ±1 for an infinite end
    elementwise: bool = True  # each unit's output depends on its own net input alone


def _tansig(n: Any) -> Any:
    return n.__array_namespace__().tanh(n)


def _logsig(n: Any) -> Any:
    # Equal to 1/(1 + exp(−n)), but neither it nor its derivative overflows.
    return 0.5 + 0.5 * _tansig(0.5 * n)


def _purelin(n: Any) -> Any:
    return n


def _poslin(n: Any) -> Any:
    return n.__array_namespace__().where(n <= 0, 0.0, n)  # this way round, NaN stays NaN


def _softmax(n: Any) -> Any:
    powers = n.__array_namespace__().exp(n - n.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _hardlim(n: Any) -> Any:
    xp = n.__array_namespace__()
    return xp.minimum(xp.sign(n) + 1.0, 1.0)  # 1 from 0 up, and NaN stays NaN


def _hardlims(n: Any) -> Any:
    return 2 * _hardlim(n) - 1


def _satlin(n: Any) -> Any:
    return n.clip(0.0, 1.0)


def _satlins(n: Any) -> Any:
    return n.clip(-1.0, 1.0)


def _radbas(n: Any) -> Any:
    return n.__array_namespace__().exp(-n * n)


def _tribas(n: Any) -> Any:
    return _poslin(1 - abs(n))


def _elliotsig(n: Any) -> Any:
    return n / (1 + abs(n))


TRANSFERS = {
    "tansig": Transfer(_tansig, active=2.0),
    "logsig": Transfer(_logsig, active=4.0, bounds=(0.0, 1.0)),
    "purelin": Transfer(_purelin),
    "poslin": Transfer(_poslin, bounds=(0.0, 1.0)),
    "softmax": Transfer(_softmax, bounds=(0.0, 1.0), elementwise=False),
    "hardlim": Transfer(_hardlim, bounds=(0.0, 1.0)),
    "hardlims": Transfer(_hardlims),
    "satlin": Transfer(_satlin, active=1.0, bounds=(0.0, 1.0)),
    "satlins": Transfer(_satlins, active=1.0),
    "radbas": Transfer(_radbas, active=2.0, bounds=(0.0, 1.0)),
    "tribas": Transfer(_tribas, active=1.0, bounds=(0.0, 1.0)),
    "elliotsig": Transfer(_elliotsig, active=2.0),
}


def lookup(transfer: str | Callable[[Any], Any]) -> Transfer:
    """Return a named transfer function, or wrap a user's, which is initialised as tansig is."""
    if isinstance(transfer, str):
        return TRANSFERS[transfer]
    return Transfer(transfer, active=2.0, elementwise=False)
