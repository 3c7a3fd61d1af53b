"""The picture of a fit: readings and fitted curve above, residuals below."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from trispike.model.errors import InputError
from trispike.model.fitting.result import Trace
from trispike.tasks.fitting.files import Cell

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
MAX_POINTS = 8000
MAX_TRACES = 40
PANELS = {
    "potentiation": ("Potentiation", "pulse"),
    "depression": ("Depression", "pulse"),
    "decay": ("Decay", "time (s)"),
    "transfer": ("Transfer curve, with its tangent", "gate voltage (V)"),
    "pairs": ("Pairs", "dt = t_post - t_pre (s)"),
    "post_pre_post": ("Post-pre-post, a line for each dt1", "dt2 (s)"),
    "pre_post_pre": ("Pre-post-pre, a line for each dt1", "dt2 (s)"),
}
QUANTITIES = {"S": "conductance", "A": "current", "arbitrary": "reading", None: "weight change"}


def require_picture_name(path: Path) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"cannot draw {path}: the name must end in {', '.join(PICTURE_SUFFIXES)}")


def draw_fits(cells: Sequence[Cell]) -> Figure:
    traces = [
        (n, trace) for n, cell in enumerate(cells) for fit in cell.fits for trace in fit.traces
    ]
    panels = [panel for panel in PANELS if any(trace.panel == panel for _, trace in traces)]
    unit = cells[0].fits[0].values.get("unit")
    figure = Figure(figsize=(2 + 4.2 * len(panels), 5), layout="constrained")
    grid = figure.subplots(
        2, len(panels), sharex="col", sharey="row", squeeze=False, height_ratios=[3, 1]
    )
    for panel, (curves, residuals) in zip(panels, grid.T, strict=True):
        shown = [(n, trace) for n, trace in traces if trace.panel == panel]
        stride = -(-sum(len(trace.x) for _, trace in shown) // MAX_POINTS)
        for n, group in groupby(shown, key=itemgetter(0)):
            _draw_cell(curves, residuals, [trace for _, trace in group], f"C{n % 10}", stride)
        title, x_label = PANELS[panel]
        curves.set_title(title, fontsize=11)
        residuals.set_xlabel(x_label)
        residuals.axhline(0, color="black", linewidth=0.8)
    for axes, label in zip(grid[:, 0], (QUANTITIES[unit], "residual"), strict=True):
        axes.set_ylabel(label)
        if unit in ("S", "A"):
            axes.yaxis.set_major_formatter(EngFormatter(unit))
    poor = any(fit.poor for cell in cells for fit in cell.fits)
    keys = [
        Line2D(
            [],
            [],
            color="C0",
            marker=".",
            linestyle="",
            label="measured" if len(cells) == 1 else "measured, a colour for each table or cell",
        ),
        Line2D([], [], color="black", linewidth=1, label="fit (poor)" if poor else "fit"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_cell(
    curves: Axes, residuals: Axes, traces: list[Trace], colour: str, stride: int
) -> None:
    # Many cycles are thinned out whole and a long trace within itself. A NaN lifts the pen.
    skip = min(stride, -(-len(traces) // MAX_TRACES))
    step = -(-stride // skip)
    x, y, fitted = (
        np.concatenate([np.append(getattr(t, key)[::step], np.nan) for t in traces[::skip]])
        for key in ("x", "y", "fitted")
    )
    size = float(np.clip(60 / np.sqrt(len(x)), 2.5, 7))
    curves.plot(x, y, ".", color=colour, markersize=size, markeredgewidth=0)
    curves.plot(x, fitted, color="black", linewidth=1, zorder=3)
    residuals.plot(x, y - fitted, ".", color=colour, markersize=size, markeredgewidth=0)
