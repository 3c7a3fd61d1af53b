"""A vehicle's look: the network's early maps on a grid within its box, in a learnt metric."""

import numpy as np
import scipy.linalg
import torch
from torch import Tensor
from torch.nn import functional

from trispike.tracking.boxes import Floats, centres, sides, unit
from trispike.tracking.network import DETAIL_CHANNELS

GRID = 4  # cells along a side
SAMPLES = 3  # along a cell's side
INNER_SHARE = 0.8  # a box's rim is mostly road
POOLED_LENGTH, LOOK_LENGTH = GRID**2 * DETAIL_CHANNELS, 48
SHRINKAGE = 0.1


def pooled(maps: Tensor, extent: tuple[int, int], boxes: Floats) -> Floats:
    """[box, value], from maps of one picture of this width and height."""
    steps = (np.arange(GRID * SAMPLES) + 0.5) / (GRID * SAMPLES) - 0.5
    offsets = np.stack(np.meshgrid(steps, steps), axis=-1) * INNER_SHARE
    points = centres(boxes)[:, None, None] + offsets * sides(boxes)[:, None, None]
    grid = torch.from_numpy(2 * points / extent - 1).float().reshape(1, -1, GRID * SAMPLES, 2)
    sampled = functional.grid_sample(maps[None], grid.to(maps.device), align_corners=False)
    cells = sampled.reshape(len(maps), len(boxes), GRID, SAMPLES, GRID, SAMPLES).mean((3, 5))
    return cells.transpose(0, 1).flatten(1).cpu().numpy()


def fit_metric(first: Floats, second: Floats) -> Floats:
    """From two views of each vehicle, the directions that tell vehicles apart but not views.

    This is Fisher's discriminant, so it needs no identity labels. The last row is the offset.
    """
    both = np.vstack((first, second)).astype(float)
    mean, spread = both.mean(axis=0), both.std(axis=0) + 1e-3
    changes, vehicles = (first - second) / spread, ((first + second) / 2 - mean) / spread
    within, between = changes.T @ changes / len(first), vehicles.T @ vehicles / len(first)
    size = len(within)
    within += (SHRINKAGE * np.trace(within) / size + 1e-6) * np.eye(size)
    _, axes = scipy.linalg.eigh(between, within, subset_by_index=(size - LOOK_LENGTH, size - 1))
    matrix = axes / spread[:, None]
    return np.vstack((matrix, -mean @ matrix)).astype(np.float32)


def looks(values: Floats, metric: Floats) -> Floats:
    return unit(values @ metric[:-1] + metric[-1])
