"""Pictures of what a network has learnt."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from trispike.model.network.file import Network
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise
from trispike.support.outputs import Kind, writing

MAX_NUMBERED_CLASSES = 16
RECEPTIVE_FIELDS = Kind("a picture of receptive fields")
CONFUSION = Kind("a picture of the confusion")


def save_figure(figure: Figure, path: Path, kind: Kind) -> None:
    with writing(path, kind) as temporary:
        figure.savefig(temporary, dpi=130)


def draw_receptive_fields(network: Network, path: Path) -> None:
    """One tile a neuron, sorted by the class that it votes for; with no neurons, one a class."""
    structure, votes = quantise(network.design).structure, network.votes
    weights = weights_of(structure.synapse, network.state.weights)
    if not structure.neurons:
        weights = weights_of(structure.readout, network.state.readout)
        votes = np.eye(structure.classes, dtype=np.int64)
    if conv := network.design.conv:
        weights = weights.reshape(conv.kernel**2, conv.channels, -1).sum(axis=1)
    inputs, neurons = weights.shape
    side, columns = math.isqrt(inputs - 1) + 1, math.isqrt(neurons - 1) + 1
    sheet = np.full((math.ceil(neurons / columns), columns, side + 1, side + 1), np.nan)
    votes = votes.reshape(-1, neurons, structure.classes).sum(axis=0)
    for place, neuron in enumerate(np.argsort(votes.argmax(axis=1), kind="stable")):
        tile = np.full(side * side, np.nan)
        tile[:inputs] = weights[:, neuron]
        sheet[divmod(place, columns)][:side, :side] = tile.reshape(side, side)
    figure = Figure(figsize=(7.5, 7), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(sheet.swapaxes(1, 2).reshape(-1, columns * (side + 1)), cmap="magma")
    axes.set_title(f"Receptive fields of {neurons} neurons")
    axes.set_axis_off()
    figure.colorbar(image, label="weight, levels", shrink=0.7)
    save_figure(figure, path, RECEPTIVE_FIELDS)


def draw_confusion(
    confusion: NDArray[np.int64], names: Sequence[str], path: Path, unanswered: int
) -> None:
    figure = Figure(figsize=(6, 5.5), layout="constrained")
    axes, counts = figure.subplots(), confusion[:, : len(names)]
    axes.imshow(counts, cmap="Blues")
    # Class names are text, even with dollar signs in them.
    axes.set_xticks(range(len(names)), names, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    scored = confusion.sum() + unanswered
    title = f"{np.trace(counts) / scored:.1%} of {scored} held-out images"
    if unanswered:
        title += f"; {unanswered} unanswered"
    axes.set(xlabel="the read-out's class", ylabel="true class", title=title)
    if len(names) <= MAX_NUMBERED_CLASSES:
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    save_figure(figure, path, CONFUSION)
