"""What every plot shares: its axes, its colours, and users' text kept as text."""

import textwrap
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes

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
    """A user's name or label for a plot: wrapped, and with no $ that could start a formula."""
    printable = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return textwrap.fill(printable, width, max_lines=lines, placeholder="…").replace("$", r"\$")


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
