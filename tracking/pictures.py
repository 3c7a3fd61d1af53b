"""The tracking study's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from trispike.tracking.annotate import annotated
from trispike.tracking.boxes import Vehicles
from trispike.tracking.retina import OPPONENTS
from trispike.tracking.scenes import HIDDEN_IDS, RATE_HZ, Scene, clear_frames, in_view
from trispike.tracking.stdp_layer import Kernels

FILM_FRAMES = 4


def kernel_figure(kernels: Mapping[str, Kernels]) -> Figure:
    """A row for each set, all on one scale."""
    colours = {name: _as_colours(levels) for name, levels in kernels.items()}
    peak = max(abs(each).max() for each in colours.values())
    figure = Figure(figsize=(9.5, 1.05 * len(kernels)), layout="constrained")
    panels = figure.subplots(len(kernels), squeeze=False)[:, 0]
    for axes, (name, each) in zip(panels, colours.items(), strict=True):
        shades = 0.5 + 0.5 * each / peak
        # A white column follows each kernel.
        spaced = np.pad(shades, [(0, 0), (0, 0), (0, 1), (0, 0)], constant_values=1)
        axes.imshow(spaced.reshape(3, -1, 3))
        axes.set_title(name, loc="left", fontsize=10)
        axes.set_axis_off()
    return figure


def _as_colours(kernels: Kernels) -> NDArray[np.float64]:
    """[row, kernel, column, RGB]: the contrast that each kernel prefers."""
    on, off = np.moveaxis(kernels.reshape(3, 3, 2, 3, -1), 2, 0)
    return np.einsum("ab,rcbk->rkca", np.linalg.inv(OPPONENTS), on - off)


def filmstrip(rows: Sequence[tuple[str, Scene, Sequence[Vehicles]]]) -> Figure:
    """A row for each title, scene and tracks. It shows before, hidden, coming out and after."""
    figure = Figure(figsize=(13, 1.45 * len(rows)), layout="constrained")
    panels = figure.subplots(len(rows), FILM_FRAMES, squeeze=False)
    for strip, (title, scene, tracked) in zip(panels, rows, strict=True):
        for axes, frame in zip(strip, _shown_frames(scene), strict=True):
            axes.imshow(annotated(scene.pictures[frame], tracked[frame]))
            axes.set_title(f"{frame / RATE_HZ:.1f} s", loc="right", fontsize=9)
            axes.set_axis_off()
        strip[0].set_title(title, loc="left", fontsize=9)
    return figure


def _shown_frames(scene: Scene) -> tuple[int, int, int, int]:
    shares = [in_view(scene, id_) for id_ in HIDDEN_IDS]
    clear = [clear_frames(share) for share in shares]
    first = min(before[-1] for before, _ in clear)
    last = max(after[0] for _, after in clear)
    hidden = first + np.sum(shares, axis=0)[first:last].argmin()
    coming_out = (hidden + 2 * last) // 3
    return max(first - 1, 0), hidden, coming_out, min(last + 2, len(scene.pictures) - 1)
