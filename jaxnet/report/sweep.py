"""A sweep's report, and its plots. Each takes what `jaxnet.sweeps.read` returns."""

import collections
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxnet.report.drawing import BLUE, GREY, axes, log_if_wide, plain_names
from jaxnet.report.page import Page, listed, shown
from jaxnet.sweeps import summary
from jaxnet.sweeps.folder import CURVE
from jaxnet.sweeps.grid import Key
from jaxnet.sweeps.results import Results

_LINES, _BARS, _ROWS = 8, 12, 40  # the most in a plot or a table; the CSV files have them all
_LONG_NAME = 20  # letters of a trainer with its settings, from which its plots need a row each
_CURVES = 200  # seeds behind a learning curve
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right"}
_MEASURES = {"mse": "MSE", "scaled_mse": "scaled MSE", "log_loss": "log loss"}


def sweep_report(results: Results, command: str = "") -> Page:
    """Return a sweep's report, ready to `save`. `command` is shown as the way to reproduce it."""
    data, error = results.record["data"], results.errors[-1]
    rows = ", ".join(f"{count:,} {split}" for split, count in data["rows"].items())
    page = Page(f"Sweep of {listed(data['targets'])}", f"Rows: {rows}")
    _add_headline(page, results)

    variants = {key.variant for key in results.cells}
    crowded = len(variants) > _LINES or len({key.hidden for key in results.cells}) > _BARS
    wordy = max(map(len, variants)) >= _LONG_NAME
    page.heading("Sizes and trainers")
    page.plots(
        {
            f"{_named(name)} by size": functools.partial(plot_sizes, results, name)
            for name in results.errors
        },
        "Medians over the seeds, with their 95 % intervals."
        + f" Only the best {_LINES} trainers and {_BARS} sizes are drawn." * crowded,
        "wide" if wordy else "small" if len(results.errors) == 3 else "half",
    )
    page.table([_cell_row(results, key) for key in results.ranked[:_ROWS]], marked=[0])
    _say_if_cut(page, len(results.cells), "summary.csv")

    page.heading("From seed to seed")
    plots = {"The spread over seeds": functools.partial(plot_seeds, results, error)}
    caption = "A box holds the middle half of the runs, and its whiskers 90 %."
    caption += f" These are the best {_BARS}." * (len(results.cells) > _BARS)
    if results.record["settings"]["curves"]:
        plots["Learning curves"] = functools.partial(plot_curves, results, None)
        caption += (
            " Curves show the median and the middle half; a stopped run keeps its last error."
        )
    page.plots(plots, caption, "wide" if wordy else "half")
    page.table(map(functools.partial(_stop_row, results), results.ranked[:_ROWS]))

    if differences := _difference_rows(results):
        page.heading("Trainer against trainer")
        page.text(
            f"The first trainer's {_named(error)} minus the second's, from the same starting "
            "weights. Below zero, the first is better."
        )
        page.table(differences[:_ROWS])
        _say_if_cut(page, len(differences), "differences.csv")
    _add_reproduction(page, results, command)
    return page


def plot_sizes(results: Results, error: str | None = None, ax: Axes | None = None) -> Axes:
    """Each trainer's median error against size, with its 95 % interval."""
    ax, error = axes(ax), error or results.errors[-1]
    best = _firsts((key.hidden for key in results.ranked), _BARS)
    sizes = _firsts((key.hidden for key in results.cells if key.hidden in best), _BARS)
    variants, lines = _variants(results), []
    for number, variant in enumerate(variants):
        keys = [key for key in results.cells if key.variant == variant and key.hidden in sizes]
        figures = [summary.statistics(_sound(results, key, error)) for key in keys]
        middle, low, high = (
            np.array([each[name] for each in figures])
            for name in ("median", "median_low", "median_high")
        )
        nudge = 0.3 * ((number + 0.5) / len(variants) - 0.5)
        places = [sizes.index(key.hidden) + nudge for key in keys]
        lines.append(ax.errorbar(places, middle, [middle - low, high - middle], fmt="o-", ms=4))
    crowded = len(sizes) * max(map(len, sizes)) > 24
    ax.set_xticks(range(len(sizes)), plain_names(sizes, 12), **(_SLANTED if crowded else {}))
    ax.set(xlabel="Hidden units", ylabel=_title(error), xlim=(-0.5, len(sizes) - 0.5))
    log_if_wide(ax.yaxis)
    _legend(ax, dict(zip(variants, lines, strict=True)))
    return ax


def plot_seeds(results: Results, error: str | None = None, ax: Axes | None = None) -> Axes:
    """The spread of the error over the seeds, with the best cell at the top."""
    ax, error, keys = axes(ax), error or results.errors[-1], results.ranked[:_BARS]
    for place, key in enumerate(keys):
        if len(values := _sound(results, key, error)):
            ends = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
            ax.plot(ends[[0, 4]], [place] * 2, color=GREY, lw=1)
            ax.plot(ends[[1, 3]], [place] * 2, color=BLUE, lw=9, solid_capstyle="butt")
            ax.plot(ends[2], place, "|", color="black", ms=13)
    ax.set_yticks(range(len(keys)), plain_names(map(_label, keys), max(int(8 * _inches(ax)), 16)))
    ax.locator_params("x", nbins=4)
    ax.set(xlabel=_title(error), ylim=(len(keys) - 0.5, -0.5))
    log_if_wide(ax.xaxis)
    return ax


def plot_curves(results: Results, hidden: Any = None, ax: Axes | None = None) -> Axes:
    """Each trainer's training error by epoch, at one size: by default the best."""
    if not results.record["settings"]["curves"]:
        raise ValueError("this sweep kept no learning curves; sweep with curves=True")
    hidden = results.ranked[0].hidden if hidden is None else str(hidden)
    ax, error, variants, lines = axes(ax), results.errors[0], _variants(results), {}
    for key, runs in results.cells.items():
        sound = np.flatnonzero(~summary.failed(runs, results.errors))[:_CURVES]
        if key.hidden != hidden or key.variant not in variants or not len(sound):
            continue
        starts, lasts = (np.cumsum(runs["epochs"] + 1) - runs["epochs"] - 1), runs["epochs"]
        epochs = np.unique(np.geomspace(1, lasts[sound].max() + 1, 200).round().astype(int)) - 1
        places = starts[sound, None] + np.minimum(epochs[None], lasts[sound, None])
        low, middle, high = np.quantile(runs[CURVE + error][places], [0.25, 0.5, 0.75], axis=0)
        colour = f"C{variants.index(key.variant)}"
        ax.fill_between(epochs, low, high, color=colour, alpha=0.2, lw=0)
        (lines[_label(key)],) = ax.plot(epochs, middle, color=colour)
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="Epoch", ylabel=_title(error), xlim=0)
    log_if_wide(ax.yaxis)
    _legend(ax, lines)
    return ax


def _add_headline(page: Page, results: Results) -> None:
    best, error, splits = results.ranked[0], results.errors[-1], results.record["data"]["rows"]
    failed = sum(summary.failed(runs, results.errors).sum() for runs in results.cells.values())
    page.cards(
        {
            "Best": _label(best),
            f"Its median {_named(error)}": summary.statistics(_sound(results, best, error))[
                "median"
            ],
            "Runs": len(results.runs),
            "Failed runs": failed,
        }
    )
    judged = "validation rows" if "validation" in splits else "training rows, which favours size"
    page.text(
        f"The best has the lowest median error on the {judged}. "
        + ("The test rows had no part in training or in that choice. " if "test" in splits else "")
        + "Every run uses the same rows, so an interval shows the luck of the seed and not that of "
        "the data. A run fails if it diverges or never betters its starting weights; it is then "
        "left out of the figures, and counts as the worst in the ranking."
    )


def _add_reproduction(page: Page, results: Results, command: str) -> None:
    record = results.record
    page.heading("To reproduce it")
    if command:
        page.code(command)
    facts = [
        f"Inputs: {listed(record['data']['inputs'], _ROWS)}",
        f"SHA-256 of the names and values as read: {record['data']['sha256']}",
        f"Settings: {_pairs(record['settings'] | record['varied'])}",
        f"Versions: {_pairs(record['versions'])}",
    ]
    page.bullets(
        facts + [f"Some runs are from: {_pairs(e['versions'])}" for e in record["earlier"]]
    )


def _cell_row(results: Results, key: Key) -> dict[str, Any]:
    runs, last = results.cells[key], results.errors[-1]
    row = {"Hidden": key.hidden, "Trainer": key.variant, "Runs": len(runs["seed"])}
    row["Failed"] = summary.failed(runs, results.errors).sum()
    names = [*results.errors, f"{last.partition('_')[0]}_accuracy"]
    for name in filter(runs.__contains__, names):
        figures = summary.statistics(_sound(results, key, name))
        row[f"Median {_named(name)}"] = figures["median"]
        if name == last:
            row["95 % interval"] = _between(figures["median_low"], figures["median_high"])
    return row


def _stop_row(results: Results, key: Key) -> dict[str, Any]:
    runs = results.cells[key]
    stops = collections.Counter(runs["stop"].tolist()).most_common()
    return {
        "Hidden": key.hidden,
        "Trainer": key.variant,
        "Median epochs": np.median(runs["epochs"]),
        "Why the runs stopped": ", ".join(f"{why} ({count:,})" for why, count in stops),
    }


def _difference_rows(results: Results) -> list[dict[str, Any]]:
    return [
        {
            "Hidden": key.hidden,
            "First": key.variant,
            "Second": row["versus"],
            "Median difference": row["median"],
            "95 % interval": _between(row["median_low"], row["median_high"]),
            "First is better": f"{row['wins']:,} of {row['pairs']:,} seeds",
        }
        for key, row in summary.differences(results.cells, results.errors)
        if row["measure"] == results.errors[-1]
    ]


def _say_if_cut(page: Page, rows: int, file: str) -> None:
    if rows > _ROWS:
        page.text(f"These are the first {_ROWS} of {rows:,}; {file} has them all.")


def _sound(results: Results, key: Key, name: str) -> np.ndarray:
    runs = results.cells[key]
    return runs[name][~summary.failed(runs, results.errors)]


def _variants(results: Results) -> list[str]:
    """The best trainers, in an order that gives each one colour in every plot."""
    return sorted(_firsts((key.variant for key in results.ranked), _LINES))


def _firsts(names: Iterable[str], count: int) -> list[str]:
    return list(dict.fromkeys(names))[:count]


def _legend(ax: Axes, lines: dict[str, Any]) -> None:
    """Where it hides nothing: beside a wide plot, and above any other."""
    longest = max(map(len, lines), default=0)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if _inches(ax) < 6:
        columns = 4 if longest < 6 else 2 if longest < _LONG_NAME else 1
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns}
    ax.legend(lines.values(), plain_names(lines, 48), fontsize="small", borderaxespad=0, **place)


def _inches(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def _named(column: str) -> str:
    split, _, measure = column.partition("_")
    return f"{'training' if split == 'train' else split} {_MEASURES.get(measure, measure)}"


def _title(column: str) -> str:
    return (name := _named(column))[0].upper() + name[1:]


def _label(key: Key) -> str:
    return f"{key.hidden} with {key.variant}"


def _between(low: float, high: float) -> str | None:
    return None if np.isnan(low) else f"{shown(low)}\u00a0to\u00a0{shown(high)}"


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in values.items())
