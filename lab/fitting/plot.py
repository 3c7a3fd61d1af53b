"""The picture of a fit: readings and fitted curve, residuals, and what was left out."""

from collections.abc import Sequence
from itertools import cycle, groupby
from operator import itemgetter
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
MAX_KEYS = 5
MAX_LABEL_LENGTH = 75
GREY = "0.65"
COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")
MARK_COLOURS = ("C3", "C1", "C4", "C2", "C9")


class Panel(NamedTuple):
    title: str
    x_label: str
    x_scale: str = "linear"
    y_scale: str = "linear"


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
    fits = [(n, fit) for n, cell in enumerate(cells) for fit in cell.fits]
    traces = [
        (GREY if is_outside else COLOURS[n % len(COLOURS)], n, trace)
        for (n, fit), is_outside in zip(fits, are_outside, strict=True)
        for trace in fit.traces
    ]
    panels = [panel for panel in PANELS if any(trace.panel == panel for *_, trace in traces)]
    series = [one for cell in cells for one in cell.series]
    has_left_out = any(one.left_out for one in series)
    width, height = 2 + 4.2 * len(panels), 8 if has_left_out else 5
    figure = Figure(figsize=(width, height), layout="constrained")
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
        shown = [entry for entry in traces if entry[2].panel == panel]
        stride = -(-sum(len(trace.x) for *_, trace in shown) // MAX_POINTS)
        title, x_label, x_scale, y_scale = PANELS[panel]
        curves.set(xscale=x_scale, yscale=y_scale)
        for (colour, _), group in groupby(shown, key=itemgetter(0, 1)):
            _draw_cell(curves, residuals, [trace for *_, trace in group], colour, stride)
        if y_scale == "log":
            residuals.set_ylabel("residual, decades")
        curves.set_title(title, fontsize=11)
        residuals.set_xlabel(x_label)
        residuals.axhline(0, color="black", linewidth=0.8)
    unit = fits[0][1].values.get("unit")
    quantity = "second response over the first" if panels == ["ppf"] else QUANTITIES[unit]
    for axes, label in zip(grid[:, 0], (quantity, "residual"), strict=True):
        axes.set_ylabel(label)
        if unit in ("S", "A"):
            axes.yaxis.set_major_formatter(EngFormatter(unit))
    is_one_cell = fits[0][0] == fits[-1][0]
    poor = any(fit.poor and not out for (_, fit), out in zip(fits, are_outside, strict=True))
    keys = [
        _key("measured" if is_one_cell else "measured, a colour a cell", "C0", "."),
        Line2D([], [], color="black", linewidth=1, label="fit (poor)" if poor else "fit"),
    ]
    if any(are_outside):
        keys.append(_key("not in the device", GREY, "."))
    upper.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _key(label: str, colour: str, marker: str) -> Line2D:
    return Line2D([], [], color=colour, marker=marker, linestyle="", label=label)


def _draw_left_out(figure: SubFigure, series: Sequence[Series]) -> None:
    """Every reading as the file has it, against its line, which is what --rows takes."""
    axes = figure.subplots()
    lines = np.concatenate([one.table.lines[one.rows] for one in series])
    values = np.concatenate([one.columns[-1].values[one.rows] for one in series if len(one.rows)])
    stride = -(-len(lines) // MAX_POINTS)
    axes.plot(lines[::stride], values[::stride], ".", color=GREY, markersize=3)
    reasons: dict[str, list[LeftOut]] = {}
    for left_out in (left_out for one in series for left_out in one.left_out):
        reasons.setdefault(left_out.reason, []).append(left_out)
    for (reason, found), colour in zip(reasons.items(), cycle(MARK_COLOURS)):
        lines = np.concatenate([left_out.lines for left_out in found])
        values = np.concatenate([left_out.values for left_out in found])
        stride = -(-len(lines) * len(reasons) // MAX_POINTS)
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
        handles[:MAX_KEYS], labels[:MAX_KEYS], loc="outside lower center", frameon=False, fontsize=9
    )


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
    misses = np.log10(y / fitted) if curves.get_yscale() == "log" else y - fitted
    residuals.plot(x, misses, ".", color=colour, markersize=size, markeredgewidth=0)
