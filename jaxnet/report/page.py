"""One HTML file with no scripts and no links out. Everything given to it is shown as text."""

import base64
import importlib.resources
import io
import math
import numbers
import os
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, Literal

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from jaxnet.files.atomic import write_atomically
from jaxnet.report.drawing import BLUE, GREY, ORANGE, few_ticks

_INCHES = {"small": (3.7, 2.8), "half": (4.6, 3.5), "wide": (9.0, 3.4), "large": (7.0, 5.8)}
_STYLE = {
    "axes.prop_cycle": cycler(
        color=[BLUE, ORANGE, "#2e8b57", "#b0408f", "#c23b3b", "#17a2b0", "#8c6d31", GREY]
    ),
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titley": 1.0,  # or every pass measures the ticks again, to place a title
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9.5,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, and has fonts for every script
    "svg.hashsalt": "jaxnet",  # the same plot gives the same bytes
}
_drawing = threading.Lock()  # matplotlib's style belongs to the whole process
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Page:
    """A report, built from the top down. `save` writes it, and a notebook shows it."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title = title
        self._parts = [f"<header><h1>{escape(title)}</h1><p>{escape(subtitle)}</p></header>"]

    def heading(self, text: str, level: Literal[2, 3] = 2) -> None:
        """Start a section, or at level 3 a part of one."""
        self._parts.append(f"<h{level}>{escape(text)}</h{level}>")

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._parts.append(f"<p>{escape(text)}</p>")

    def bullets(self, items: Iterable[str]) -> None:
        """Add a list."""
        self._parts.append(f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>")

    def code(self, text: str) -> None:
        """Add a command, or other text to be copied as it is."""
        self._parts.append(f"<pre>{escape(text)}</pre>")

    def cards(self, values: Mapping[str, Any]) -> None:
        """Add a few headline figures, by their labels."""
        cards = (
            f"<div><dt>{escape(label)}</dt><dd>{escape(shown(value))}</dd></div>"
            for label, value in values.items()
        )
        self._parts.append(f"<dl>{''.join(cards)}</dl>")

    def table(self, rows: Any, marked: Collection[int] = ()) -> None:
        """Add a DataFrame or rows as dicts, with emphasis on the rows at the `marked` places."""
        rows = rows.to_dict("records") if hasattr(rows, "to_dict") else list(rows)
        styles = {name: "" for row in rows for name in row}
        for name in styles:
            if any(isinstance(row.get(name), numbers.Real) for row in rows):
                styles[name] = ' class="number"'
        lines = ["".join(f"<th{style}>{escape(str(name))}</th>" for name, style in styles.items())]
        lines += (
            "".join(f"<td{style}>{escape(shown(row.get(n)))}</td>" for n, style in styles.items())
            for row in rows
        )
        body = "\n".join(
            f'<tr class="marked">{line}</tr>' if place in marked else f"<tr>{line}</tr>"
            for place, line in enumerate(lines, -1)
        )
        self._parts.append(f'<div class="scroll"><table>{body}</table></div>')

    def plots(
        self,
        draws: Mapping[str, Callable[..., Any]],
        caption: str = "",
        size: Literal["small", "half", "wide", "large"] = "half",
    ) -> None:
        """Add plots side by side: for each, its description and a function of `ax=`.

        Pass users' text through `drawing.plain` before it goes into a plot.
        """
        images = "".join(
            f'<img alt="{escape(description)}" src="{_drawn(draw, _INCHES[size])}">'
            for description, draw in draws.items()
        )
        self._parts.append(
            f'<figure><div class="{size}">{images}</div>'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )

    def html(self) -> str:
        """The whole file."""
        style = importlib.resources.files(__package__).joinpath("page.css").read_text("utf-8")
        return "\n".join(
            [
                '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
                f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f"<title>{escape(self._title)}</title><style>{style}</style></head><body>",
                *self._parts,
                "</body></html>\n",
            ]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file, replacing any file there only once it is complete."""
        write_atomically({Path(path): self.html().encode()})

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.html())}" width="100%" height="700"></iframe>'


def shown(value: Any) -> str:
    """A value as a reader wants it: four significant figures, and a dash for a gap."""
    if value is None or (isinstance(value, numbers.Real) and math.isnan(value)):
        return "–"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return str(value)
    whole = isinstance(value, numbers.Integral) or 1e3 <= abs(float(value)) < 1e9
    return format(value, ",.0f" if whole else ".4g").replace("-", "−")


def listed(names: Sequence[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def _drawn(draw: Callable[..., Any], inches: tuple[float, float]) -> str:
    """A plot as the address of an SVG image, whatever the user's own matplotlib style."""
    image = io.BytesIO()
    with _drawing, matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(inches)
        ax = figure.add_subplot()
        few_ticks(ax.xaxis, ax.yaxis)
        draw(ax=ax)
        figure.tight_layout(pad=0.5)
        figure.set_layout_engine(None)  # or saving would lay it out and draw it a second time
        figure.savefig(image, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
