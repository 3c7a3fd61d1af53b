"""A sweep, drawn: accuracy along one axis, a line for each value of the others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from trispike.studies import plots
from trispike.studies.statistics import Estimate

LEAST_LOG_RATIO = 50
"""Numbers whose largest is this many times their smallest go on a logarithmic axis."""
MOST_LINES = 10
"""Beyond this the colours repeat, so the legend is left out."""


def draw_sweep(points: Sequence[tuple[Mapping[str, Any], Estimate]]) -> Figure:
    """The x axis is the one with the most values, and of equals the first."""
    values = {key: _distinct([keys[key] for keys, _ in points]) for key in points[0][0]}
    if not values:
        figure, axes = plots.rows(["the design"], [points[0][1]])
        axes.set_xlabel("held-out accuracy, %")
        return figure
    across = max(values, key=lambda key: len(values[key]))
    figure, (axes,) = plots.panels(1)
    is_numeric = all(type(value) in (int, float) for value in values[across])
    lines: dict[str, list[tuple[float, Estimate]]] = {}
    for keys, accuracy in points:
        label = ", ".join(f"{key} = {value}" for key, value in keys.items() if key != across)
        x = keys[across] if is_numeric else values[across].index(keys[across])
        lines.setdefault(label, []).append((x, accuracy))
    for label, line in lines.items():
        places, estimates = zip(*sorted(line, key=lambda point: point[0]), strict=True)
        if is_numeric:
            plots.line(axes, places, estimates, plots.as_text(label))
        else:
            plots.dots(axes, places, estimates, plots.as_text(label))
    axes.set_xlabel(plots.as_text(across))
    if is_numeric:
        _choose_scale(axes, np.array(values[across], float))
    else:
        names = [plots.as_text(str(value)) for value in values[across]]
        axes.set_xticks(range(len(names)), names)
        axes.margins(x=0.15)
    if 1 < len(lines) <= MOST_LINES:
        axes.legend(fontsize=8)
    return figure


def _distinct(values: list[Any]) -> list[Any]:
    """Each value once, in order. They are compared as text, since a list cannot go into a set."""
    return list({repr(value): value for value in values}.values())


def _choose_scale(axes: Any, values: np.ndarray) -> None:
    sizes = values[values > 0]
    if values.min() < 0 or not len(sizes) or sizes.max() < LEAST_LOG_RATIO * sizes.min():
        return
    if values.min() > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=sizes.min(), linscale=0.5)
        axes.set_xlim(-0.2 * sizes.min(), 1.5 * sizes.max())
