"""`predict` for a network with delays that came from MATLAB: what `sim(net, x)` gives."""

from typing import Any

import numpy as np

from jaxnet.models import columns
from jaxnet.models.memory import Memory
from jaxnet.models.model import Model
from jaxnet.models.series import free_run


def simulate(model: Model, memory: Memory, x: Any) -> np.ndarray:
    """The outputs at each row of x, from delays that hold zeros.

    With the measured outputs as further columns of x the loop is open, and otherwise closed.
    """
    encoding, decoding = model.encoding, model.decoding
    names, cells = columns.split(x)
    count, outputs = len(encoding.columns), len(decoding.names)
    fed = bool(memory.feedback_lags) and memory.feedback_layer == -1
    if not cells or len(cells) not in (count, count + fed * outputs):
        more = f", or in open loop those and then its {outputs} outputs" if fed else ""
        raise ValueError(f"x has {len(cells)} columns, but the model takes {count} inputs{more}")
    depth = max((*memory.input_lags, *(memory.feedback_lags if fed else ())))
    if depth and memory.feedback_lags and not fed:
        raise ValueError("this network has delayed inputs and a recurrent layer; use `forecast`")

    rows = len(cells[0])
    u, y = np.zeros((depth + rows, count)), np.tile(decoding.centre, (depth, 1))
    spoilt = np.zeros(depth + rows, bool)  # a free run cannot cross a gap, so they are kept apart
    if count:
        table = dict(zip(names or range(count), cells[:count], strict=False))
        u[depth:] = columns.read(encoding.columns, table, encoding.named)
        gaps = np.isnan(encoding.apply(u)).any(axis=1)
        u[gaps], spoilt = 0, _reached(gaps, memory.input_lags)
    if len(cells) > count:
        measured = np.column_stack(list(map(columns.to_numbers, decoding.names, cells[count:])))
        y = np.pad(measured, ((depth, 0), (0, 0)))
        spoilt |= _reached(np.isnan(y).any(axis=1), memory.feedback_lags)
    elif spoilt.any():
        for row in range(len(spoilt)):
            spoilt[row] |= any(spoilt[row - lag] for lag in memory.feedback_lags if lag <= row)
    predicted = free_run(model, u if count else None, y).predicted
    return np.where(spoilt[:, None] & (decoding.low < decoding.high), np.nan, predicted)[depth:]


def _reached(gaps: np.ndarray, lags: tuple[int, ...]) -> np.ndarray:
    """The rows that read a gap through one of these delays."""
    return np.any([np.pad(gaps, (lag, 0))[: len(gaps)] for lag in lags], axis=0)
