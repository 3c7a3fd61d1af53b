"""Pictures of what a network has learnt."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from trispike.model.network.cells import read_weights
from trispike.model.network.file import Network
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import Connection
from trispike.support.outputs import Kind, writing

if TYPE_CHECKING:
    from trispike.flow.evaluate import Evaluation

MAX_NUMBERED_CLASSES = 16  # with more, the counts would not fit their squares
PANELS_A_ROW = 3
WEIGHTS = Kind("a picture of the weights")
RECEPTIVE_FIELDS = Kind("a picture of receptive fields")
CONFUSION = Kind("a picture of the confusion")


def save_figure(figure: Figure, path: Path, kind: Kind) -> None:
    with writing(path, kind) as temporary:
        figure.savefig(temporary, dpi=130)


def draw_receptive_fields(network: Network, path: Path) -> None:
    """A tile for each neuron of the first layer, sorted by the class that it votes for, if any."""
    plan = quantise(network.design)
    structure, first = plan.structure, plan.structure.first
    tiles = _tiles(first.connection, read_weights(plan.layers[0], network.state.layers[0].weights))
    if len(structure.hidden) == 1:
        votes = network.votes.reshape(-1, first.kernels, structure.classes).sum(axis=0)
        tiles = tiles[np.argsort(votes.argmax(axis=1), kind="stable")]
    count, height, width = tiles.shape
    columns = min(count, math.ceil(math.sqrt(count * (height + 1) / (width + 1))))
    sheet = np.full((math.ceil(count / columns), columns, height + 1, width + 1), np.nan)
    for place, tile in enumerate(tiles):
        sheet[divmod(place, columns)][:height, :width] = tile
    figure = Figure(figsize=(7.5, 7), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(sheet.swapaxes(1, 2).reshape(-1, columns * (width + 1)), cmap="magma")
    axes.set_title(f"Receptive fields of {count} neurons")
    axes.set_axis_off()
    figure.colorbar(image, label="weight, levels", shrink=0.7)
    save_figure(figure, path, RECEPTIVE_FIELDS)


def _tiles(connection: Connection, weights: np.ndarray) -> NDArray[np.float64]:
    """[neuron, row, column]. A kernel's channels and taps are summed; dense taps are rows."""
    from_inputs = weights[: connection.taps * connection.patch].T.astype(float)
    taps = from_inputs.reshape(len(from_inputs), connection.taps, connection.patch)
    if not connection.is_dense:
        sides = connection.down.kernel, connection.across.kernel
        return taps.sum(axis=1).reshape(len(taps), *sides, -1).sum(axis=3)
    if connection.taps > 1:
        return taps
    side = math.isqrt(connection.patch - 1) + 1
    squares = np.pad(taps[:, 0], [(0, 0), (0, side**2 - connection.patch)], constant_values=np.nan)
    return squares.reshape(-1, side, side)


def draw_weights(network: Network, path: Path) -> None:
    """Every layer's matrix."""
    plans = quantise(network.design).layers
    columns = min(len(plans), PANELS_A_ROW)
    rows = math.ceil(len(plans) / columns)
    figure = Figure(figsize=(4 * columns, 4 * rows), layout="constrained")
    for plan, learnt in zip(plans, network.state.layers, strict=True):
        shape = plan.shape
        axes = figure.add_subplot(rows, columns, shape.number + 1)
        weights = read_weights(plan, learnt.weights) / 2**shape.synapse.fraction_bits
        reach = max(1, int(abs(weights).max()))
        colours, lowest = ("RdBu_r", -reach) if shape.synapse.signed else ("magma", 0)
        image = axes.imshow(weights, cmap=colours, vmin=lowest, vmax=reach, aspect="auto")
        if shape.neuron.fires:
            target = "neuron" if shape.connection.is_dense else "kernel"
            axes.set(title=f"Layer {shape.number}", xlabel=target, ylabel="synapse")
        else:
            axes.set(title="Read-out", xlabel="class", ylabel="synapse")
        axes.locator_params(integer=True)
        figure.colorbar(image, label="weight, levels")
    save_figure(figure, path, WEIGHTS)


def draw_confusion(score: "Evaluation", names: Sequence[str], path: Path) -> None:
    figure = Figure(figsize=(6, 5.5), layout="constrained")
    axes = figure.subplots()
    counts = score.confusion[:, : len(names)]
    axes.imshow(counts, cmap="Blues")
    # Class names are text, even with dollar signs in them.
    axes.set_xticks(range(len(names)), names, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    scored = f"{score.samples} held-out samples"
    if score.labelled_steps:
        scored = f"{score.labelled_steps} labelled steps"
    title = f"{score.accuracy:.1%} of {scored}"
    if score.unanswered:
        title += f"; {score.unanswered} unanswered"
    if score.unknown:
        title += f"; {score.unknown} unknown"
    axes.set(xlabel="the read-out's class", ylabel="true class", title=title)
    if len(names) <= MAX_NUMBERED_CLASSES:
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    save_figure(figure, path, CONFUSION)
