"""The picture of a fit: readings and fitted curve, residuals, and what was left out."""

import math
from collections.abc import Sequence
from itertools import cycle, groupby
from operator import attrgetter
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from trispike.lab.curves.result import Trace
from trispike.lab.fitting.cell import Cell
from trispike.lab.measurements.series import LeftOut, Series
from trispike.support.errors import InputError

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
MAX_POINTS = 8000
MAX_TRACES = 40
MAX_LEGEND_ENTRIES = 5
MAX_LABEL_LENGTH = 75
GREY = "0.65"
COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
MARK_COLOURS = ("C3", "C1", "C4", "C2", "C9")


class Panel(NamedTuple):
    title: str
    x_label: str
    x_scale: str = "linear"
    y_scale: str = "linear"


class _Drawn(NamedTuple):
    colour: str
    cell_number: int
    trace: Trace


PANELS = {
    "potentiation": Panel("Potentiation", "pulse"),
    "depression": Panel("Depression", "pulse"),
    "decay": Panel("Decay", "time (s)"),
    "retention": Panel("Retention", "time (s)"),
    "retention_log": Panel("On a logarithmic clock", "time since the fit's start (s)", "log"),
    "ppf": Panel("Paired-pulse facilitation", "interval (s)", "log"),
    "transfer": Panel("Transfer curve, with its tangent", "gate voltage (V)"),
    "subthreshold": Panel("With its subthreshold swing", "gate voltage (V)", y_scale="log"),
    "pairs": Panel("Pairs", "dt = t_post - t_pre (s)"),
    "post_pre_post": Panel("Post-pre-post, a line for each dt1", "dt2 (s)"),
    "pre_post_pre": Panel("Pre-post-pre, a line for each dt1", "dt2 (s)"),
}
QUANTITIES = {"S": "conductance", "A": "current", "arbitrary": "reading", None: "weight change"}


def require_picture_name(path: Path) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"cannot draw {path}: the name must end in {', '.join(PICTURE_SUFFIXES)}")


def draw_fits(cells: Sequence[Cell], are_outside: Sequence[bool]) -> Figure:
    """`are_outside` says of each fit whether the device leaves it out."""
    fits = [(number, fit) for number, cell in enumerate(cells) for fit in cell.fits]
    drawn = []
    for (number, fit), is_outside in zip(fits, are_outside, strict=True):
        colour = GREY if is_outside else COLOURS[number % len(COLOURS)]
        drawn += [_Drawn(colour, number, trace) for trace in fit.traces]
    panels = [panel for panel in PANELS if any(each.trace.panel == panel for each in drawn)]
    series = [one for cell in cells for one in cell.series]
    has_left_out = any(one.left_out for one in series)
    width_in = 2 + 4.2 * len(panels)
    height_in = 8 if has_left_out else 5
    figure = Figure(figsize=(width_in, height_in), layout="constrained")
    if has_left_out:
        places = figure.add_gridspec(2, height_ratios=[5, 3])
        upper = figure.add_subfigure(places[0])
        _draw_left_out(figure.add_subfigure(places[1]), series)
    else:
        upper = figure.add_subfigure(figure.add_gridspec()[0])
    is_alike = len({PANELS[panel].y_scale for panel in panels}) == 1
    grid = upper.subplots(
        2,
        len(panels),
        sharex="col",
        sharey="row" if is_alike else "none",
        squeeze=False,
        height_ratios=[3, 1],
    )
    for panel, (curves, residuals) in zip(panels, grid.T, strict=True):
        shown = [each for each in drawn if each.trace.panel == panel]
        _draw_panel(curves, residuals, PANELS[panel], shown)
    unit = fits[0][1].values.get("unit")
    quantity = "second response over the first" if panels == ["ppf"] else QUANTITIES[unit]
    for axes, label in zip(grid[:, 0], (quantity, "residual"), strict=True):
        axes.set_ylabel(label)
        if unit in ("S", "A"):
            axes.yaxis.set_major_formatter(EngFormatter(unit))
    is_one_cell = len({number for number, _ in fits}) == 1
    poor = any(fit.poor and not out for (_, fit), out in zip(fits, are_outside, strict=True))
    legend = [
        _legend_entry("measured" if is_one_cell else "measured, a colour a cell", "C0", "."),
        Line2D([], [], color="black", linewidth=1, label="fit (poor)" if poor else "fit"),
    ]
    if any(are_outside):
        legend.append(_legend_entry("not in the device", GREY, "."))
    upper.legend(handles=legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw_panel(curves: Axes, residuals: Axes, panel: Panel, shown: list[_Drawn]) -> None:
    stride = math.ceil(sum(len(each.trace.x) for each in shown) / MAX_POINTS)
    curves.set(xscale=panel.x_scale, yscale=panel.y_scale)
    for (colour, _), group in groupby(shown, key=attrgetter("colour", "cell_number")):
        _draw_cell(curves, residuals, [each.trace for each in group], colour, stride)
    if panel.y_scale == "log":
        residuals.set_ylabel("residual, decades")
    curves.set_title(panel.title, fontsize=11)
    residuals.set_xlabel(panel.x_label)
    residuals.axhline(0, color="black", linewidth=0.8)


def _legend_entry(label: str, colour: str, marker: str) -> Line2D:
    return Line2D([], [], color=colour, marker=marker, linestyle="", label=label)


def _draw_left_out(figure: SubFigure, series: Sequence[Series]) -> None:
    """Every reading as the file has it, against its line, which is what --rows takes."""
    axes = figure.subplots()
    lines = np.concatenate([one.table.lines[one.rows] for one in series])
    values = np.concatenate([one.columns[-1].values[one.rows] for one in series if len(one.rows)])
    stride = math.ceil(len(lines) / MAX_POINTS)
    axes.plot(lines[::stride], values[::stride], ".", color=GREY, markersize=3)
    reasons: dict[str, list[LeftOut]] = {}
    for left_out in (left_out for one in series for left_out in one.left_out):
        reasons.setdefault(left_out.reason, []).append(left_out)
    for (reason, found), colour in zip(reasons.items(), cycle(MARK_COLOURS)):
        lines = np.concatenate([left_out.lines for left_out in found])
        values = np.concatenate([left_out.values for left_out in found])
        stride = math.ceil(len(lines) * len(reasons) / MAX_POINTS)
        lines, values = lines[::stride], values[::stride]
        # Text from a user's file must not be taken for a formula.
        label = shorten(reason, MAX_LABEL_LENGTH, placeholder=" ...").replace("$", r"\$")
        axes.plot(lines, values, "x", color=colour, markersize=5, label=label)
        # A row without a number is marked along the bottom.
        blank = lines[np.isnan(values)]
        axes.plot(
            blank,
            np.full(len(blank), 0.03),
            "x",
            color=colour,
            markersize=5,
            transform=axes.get_xaxis_transform(),
        )
    axes.set_title("Left out", fontsize=11)
    axes.set_xlabel("line of the file")
    axes.set_ylabel("as in the file")
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(
        handles[:MAX_LEGEND_ENTRIES],
        labels[:MAX_LEGEND_ENTRIES],
        loc="outside lower center",
        frameon=False,
        fontsize=9,
    )


def _draw_cell(
    curves: Axes, residuals: Axes, traces: list[Trace], colour: str, stride: int
) -> None:
    # Many cycles are thinned out whole and a long trace within itself. A NaN lifts the pen.
    skip = min(stride, math.ceil(len(traces) / MAX_TRACES))
    step = math.ceil(stride / skip)
    x, y, fitted = (
        np.concatenate([np.append(getattr(t, key)[::step], np.nan) for t in traces[::skip]])
        for key in ("x", "y", "fitted")
    )
    size = float(np.clip(60 / np.sqrt(len(x)), 2.5, 7))
    curves.plot(x, y, ".", color=colour, markersize=size, markeredgewidth=0)
    curves.plot(x, fitted, color="black", linewidth=1, zorder=3)
    misses = np.log10(y / fitted) if curves.get_yscale() == "log" else y - fitted
    residuals.plot(x, misses, ".", color=colour, markersize=size, markeredgewidth=0)
