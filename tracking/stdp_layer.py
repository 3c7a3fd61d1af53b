"""The detector's first layer: the golden model's convolutional layer.

The golden model takes small squares of a frame, *tiles*, and learns from those on vehicles.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trispike.flow.backends import open_core
from trispike.model.design.faults import with_identical_cells
from trispike.model.design.file import load_design
from trispike.model.design.keys import Design
from trispike.model.network.samples import Learn, Sample
from trispike.model.network.state import initial_state
from trispike.model.network.synapse import states_of, weights_of
from trispike.model.plan.quantise import quantise
from trispike.tracking.retina import STEPS

PRESET = Path(__file__).parent / "presets/first-layer.toml"
TILE_PIXELS = 17
Counts = NDArray[np.uint8]
Kernels = NDArray[np.int64]  # [row and column and channel, kernel], in weight levels


def layer_design(rule: str = "none", device: str = "", seed: int = 1) -> Design:
    """A detector keeps only its kernels' levels, so it takes a device's rule but not its faults."""
    overrides = {"device.name": device, "training.seed": seed}
    if rule != "none":  # without a rule, the caller gives the layer nothing to learn from
        overrides["rule.kind"] = rule
    return with_identical_cells(load_design(PRESET, overrides))


def learn_kernels(design: Design, tiles: Iterable[Counts]) -> Kernels:
    """The kernels after STDP on these tiles. With no tiles, they are the initial ones."""
    with open_core(design) as core:
        for number, tile in enumerate(islice(tiles, design.training.stdp_samples)):
            core.present_all([Sample(_grey_levels(tile), number, Learn.STDP, quiet=True)])
        states = core.read_state().weights
    return weights_of(quantise(design).structure.first.synapse, states).astype(np.int64)


def spikes_by_tile(design: Design, kernels: Kernels, counts: Counts, on: str) -> NDArray[np.int64]:
    """A frame's [cell row, cell column, kernel] spike counts from the model, the RTL or a board.

    The frame's sides must be multiples of 16.
    """
    structure = quantise(design).structure
    layer = structure.first
    state = initial_state(design, structure)._replace(weights=states_of(layer.synapse, kernels))
    with open_core(design, state, on) as core:
        responses = core.present_all([Sample(_grey_levels(tile)) for tile in _tiled(counts)])
    wins = np.array([np.bincount(r.spikes[:, 1], minlength=structure.features) for r in responses])
    rows = len(counts) // (TILE_PIXELS - 1)
    cells = layer.output.height
    # [tile's row, tile's column, cell's row, cell's column, kernel]
    wins = wins.reshape(rows, -1, cells, cells, layer.kernels)
    return wins.swapaxes(1, 2).reshape(rows * cells, -1, layer.kernels)


def _tiled(counts: Counts) -> Iterator[Counts]:
    """Each tile shares a line of pixels with the one above and the one to its left."""
    padded = np.pad(counts, [(1, 0), (1, 0), (0, 0)])
    for top in range(0, counts.shape[0], TILE_PIXELS - 1):
        for left in range(0, counts.shape[1], TILE_PIXELS - 1):
            yield padded[top : top + TILE_PIXELS, left : left + TILE_PIXELS]


def _grey_levels(tile: Counts) -> NDArray[np.uint8]:
    """The grey levels that the core's encoder turns back into the same counts."""
    return np.rint(tile.ravel() * (255 / STEPS)).astype(np.uint8)
