"""What every plot shares: its axes, its colours, and users' text kept as text."""

import collections
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from jaxnet.models.columns import as_text, position

if TYPE_CHECKING:
    from jaxnet.models.model import Model

BLUE, ORANGE, GREY = "#1f6fb2", "#d9730d", "#7a828c"


def axes(ax: Axes | None) -> Axes:
    """The axes given, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # it picks a back end, which a report has no need of

    return pyplot.subplots(layout="constrained")[1]


def plain(text: Any, width: int = 44, lines: int = 2) -> str:
    """A user's name or label for a plot: wrapped, and with no $ that could start a formula.

    A long one loses its middle, since its end often holds a number or a unit.
    """
    whole = "".join(letter if letter.isprintable() else " " for letter in str(text))
    short, kept = whole, min(len(whole), width * lines) // 2
    while len(short) > width * lines or len(wrapped := textwrap.wrap(short, width)) > lines:
        short, kept = f"{whole[:kept]}…{whole[len(whole) - kept + 1 :]}", kept - 1
    return "\n".join(wrapped).replace("$", r"\$")


def plain_names(names: Iterable[Any], width: int, lines: int = 1) -> list[str]:
    """`plain` for names side by side. Any that would look alike start where they differ."""
    texts, twins = list(map(str, names)), collections.defaultdict(list)
    labels = {name: plain(name, width, lines) for name in texts}
    for name, label in labels.items():
        twins[label].append(name)
    for group in twins.values():
        alike = [len(set(letters)) == 1 for letters in zip(*group, strict=False)]
        shared = [*alike, False].index(False)
        if len(group) > 1 and shared > 3:
            labels |= {name: plain(f"…{name[shared - 3 :]}", width, lines) for name in group}
    return [labels[name] for name in texts]


def few_ticks(*each: Axis) -> None:
    """About five ticks, written in full. They read better so, and are most of a plot's time."""
    for axis in each:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(_tick)


def log_if_wide(axis: Axis) -> None:
    """Give an axis a log scale, if what is drawn on it is positive and spans over a decade."""
    low, high = axis.get_data_interval()
    if 0 < 20 * low < high:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if high < 1000 * low else (1,)))
        axis.set_major_formatter(_tick)  # powers of ten would load the slow formula parser
        axis.set_minor_locator(ticker.NullLocator())


def _tick(value: float, _: Any) -> str:
    """A whole value, for matplotlib's shared factor or offset runs into a long label."""
    if value and not 1e-3 <= abs(value) < 1e7:
        text = np.format_float_scientific(float(f"{value:.12g}"), trim="-", exp_digits=1)
    else:
        text = f"{value:z.12g}"
    return text.replace("-", "−").replace("+", "")


def output_names(model: "Model") -> list[str]:
    """The targets, or a classifier's classes."""
    classes = model.decoding.classes
    return list(model.decoding.names if classes is None else map(as_text, classes))


def output_place(model: "Model", output: Any) -> int:
    """Where an output or class stands. None is the first, but the second of two classes."""
    names = output_names(model)
    if output is None:
        return int(model.decoding.classes is not None and len(names) == 2)
    return position(names, as_text(output), "output")
