"""The drawing of a finite state machine."""

import collections
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from jaxnet.problems.machines import Machine
from jaxnet.report.drawing import BLUE, GREY, axes, plain

MAX_STATES = 60

_RADIUS = 0.17
_BEND = 0.3


def state_diagram(machine: Machine, *, dead: bool = False, ax: Axes | None = None) -> Axes:
    """Draw a machine from left to right, with a double ring for each accepting state.

    The dead state, where every missing arrow leads, is drawn only if `dead` is true.
    """
    if machine.states > MAX_STATES:
        raise ValueError(f"{machine.states:,} states is past the {MAX_STATES} that can be drawn")
    hidden = set() if dead else set(machine.dead) - {0}
    ax, places = axes(ax), _layout(machine, hidden)
    arrows = collections.defaultdict(list)
    for state in places:
        for symbol, target in zip(machine.alphabet, machine.moves[state], strict=True):
            if target in places:
                arrows[state, target].append(symbol)

    rings = {}
    for state, place in places.items():
        rings[state] = ax.add_patch(Circle(place, _RADIUS, facecolor="white", edgecolor=BLUE))
        if machine.accepting[state]:
            ax.add_patch(Circle(place, 0.8 * _RADIUS, fill=False, edgecolor=BLUE))
        ax.text(place[0], place[1], str(state), ha="center", va="center")
    style: dict[str, Any] = {
        "arrowstyle": "-|>",
        "mutation_scale": 11,
        "color": GREY,
        "shrinkA": 0,
        "shrinkB": 0,
    }
    ax.add_patch(FancyArrowPatch((-0.5, 0), (-_RADIUS, 0), **style))
    for (state, target), symbols in arrows.items():
        start, end = places[state], places[target]
        ends: dict[str, Any]
        if state == target:
            side = 1 if start[1] >= 0 else -1
            start, end = (start + _RADIUS * np.array([x, 0.87 * side]) for x in (-0.5, 0.5))
            bend, ends = -2.6 * side, {}
        else:
            # Two arrows between one pair, or one that jumps a column, must not lie on others.
            crowded = (target, state) in arrows or np.abs(end - start).max() > 1.3
            bend, ends = _BEND * crowded, {"patchA": rings[state], "patchB": rings[target]}
        ax.add_patch(
            FancyArrowPatch(start, end, connectionstyle=f"arc3,rad={bend}", **ends, **style)
        )
        control = (start + end) / 2 + bend * (end - start)[::-1] * [1, -1]
        along = 0.5 if bend else 0.4  # off centre, where straight arrows seldom cross
        label = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ax.text(label[0], label[1], plain(",".join(symbols)), ha="center", va="center", bbox=box)
    x, y = np.transpose(list(places.values()))
    ax.set(xlim=(-0.6, x.max() + 0.5), ylim=(y.min() - 0.6, y.max() + 0.6), aspect="equal")
    ax.set_axis_off()
    return ax


def _layout(machine: Machine, hidden: set[int]) -> dict[int, Any]:
    """A column for each distance from the start."""
    places, column, distance = {}, [0], 0
    while column:
        for row, state in enumerate(column):
            places[state] = np.array([distance, 1.2 * ((len(column) - 1) / 2 - row)])
        reached = dict.fromkeys(target for state in column for target in machine.moves[state])
        column = [state for state in reached if state not in places and state not in hidden]
        distance += 1
    return places
