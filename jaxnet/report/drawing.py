"""What every plot shares: its axes, its colours, and users' text kept as text."""

import textwrap
from typing import Any

from matplotlib.axes import Axes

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
