"""The kinds of plot that the reports share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from trispike.studies.report import Report
from trispike.studies.statistics import Estimate

MOST_MARKED_POINTS = 14  # more markers would hide their line


def panels(columns: int, rows: int = 1, same_y: bool = False) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(9.5 if columns > 1 else 7, 3.4 * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, sharey=same_y, squeeze=False).flat)


def _percent(estimates: Sequence[Estimate]) -> np.ndarray:
    """Two rows: the means, and the half widths of their intervals."""
    return 100 * np.array([(each.mean, np.nan_to_num(each.half_width)) for each in estimates]).T


def line(
    axes: Any, x: Sequence[float], estimates: Sequence[Estimate], label: str | None = None
) -> None:
    """Draws accuracies in percent, with their intervals as a band."""
    means, half_widths = _percent(estimates)
    style = "o-" if len(x) <= MOST_MARKED_POINTS else "-"
    (drawn,) = axes.plot(x, means, style, markersize=3.5, label=label)
    band = (means - half_widths, np.minimum(means + half_widths, 100))
    axes.fill_between(x, *band, color=drawn.get_color(), alpha=0.18, linewidth=0)
    axes.set_ylabel("held-out accuracy, %")


def dots(axes: Any, x: Sequence[float], estimates: Sequence[Estimate], label: str) -> None:
    """Dots with their intervals, in percent, for values of x that have no order."""
    axes.errorbar(x, *_percent(estimates), fmt="o", capsize=3, label=label)
    axes.set_ylabel("held-out accuracy, %")


def rows(labels: Sequence[str], estimates: Sequence[Estimate]) -> tuple[Figure, Any]:
    """A dot and its interval for each label, from the top down, in percent."""
    figure, (axes,) = panels(1)
    figure.set_figheight(0.9 + 0.38 * len(labels))
    means, half_widths = _percent(estimates)
    axes.errorbar(means, range(len(labels)), xerr=half_widths, fmt="o", capsize=3)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="x", color="0.9")
    return figure, axes


def as_text(label: str) -> str:
    """Escapes a user's words, in which Matplotlib would take a $ for the start of a formula."""
    return label.replace("$", r"\$")


def bars(axes: Any, groups: Sequence[str], series: Mapping[str, Sequence[Estimate]]) -> None:
    width = 0.8 / len(series)
    for number, (label, estimates) in enumerate(series.items()):
        means, half_widths = _percent(estimates)
        places = np.arange(len(groups)) + (number - (len(series) - 1) / 2) * width
        axes.bar(places, means, width, yerr=half_widths, capsize=2, label=label)
    axes.set_xticks(range(len(groups)), groups)
    axes.set(ylabel="held-out accuracy, %", ylim=(0, 102))
    if len(series) > 1:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def curve(report: Report, axes: Any, x: ArrayLike, y: ArrayLike, label: str, **style: Any) -> None:
    """Draws on axes that have their titles, and keeps the points for curves.csv."""
    axes.plot(x, y, label=label, **style)
    names = {"panel": axes.get_title(), "curve": label}
    names |= {"x_label": axes.get_xlabel(), "y_label": axes.get_ylabel()}
    points = zip(np.asarray(x, float).tolist(), np.asarray(y, float).tolist(), strict=True)
    report.raw.setdefault("curves", []).extend(names | {"x": a, "y": b} for a, b in points)
    if len(axes.lines) > 1:
        axes.legend(fontsize=8)
