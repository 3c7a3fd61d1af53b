"""A vehicle's *look*: a unit vector that is alike for two views of the same vehicle.

The network's early maps are averaged on a grid within the vehicle's box. A learnt matrix, the
*metric*, then keeps the directions that tell vehicles apart.
"""

import numpy as np
import scipy.linalg
import torch
from torch import Tensor
from torch.nn import functional

from trispike.tracking.boxes import Floats, centres, sides, unit
from trispike.tracking.network import DETAIL_CHANNELS

GRID = 4  # cells along a box's side
SAMPLES = 3  # points along a cell's side
INNER_SHARE = 0.8  # a box's rim is mostly road
POOLED_LENGTH = GRID**2 * DETAIL_CHANNELS
LOOK_LENGTH = 48
SHRINKAGE = 0.1  # of the covariance between views, towards the same variance in every direction


def pooled(maps: Tensor, extent: tuple[int, int], boxes: Floats) -> Floats:
    """The maps' mean in each cell of each box, as [box, value].

    The maps are those of one picture, whose width and height are `extent`.
    """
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
    changes = (first - second) / spread
    vehicles = ((first + second) / 2 - mean) / spread
    within = changes.T @ changes / len(first)
    between = vehicles.T @ vehicles / len(first)
    size = len(within)
    within += (SHRINKAGE * np.trace(within) / size + 1e-6) * np.eye(size)
    _, axes = scipy.linalg.eigh(between, within, subset_by_index=(size - LOOK_LENGTH, size - 1))
    matrix = axes / spread[:, None]
    return np.vstack((matrix, -mean @ matrix)).astype(np.float32)


def looks(values: Floats, metric: Floats) -> Floats:
    return unit(values @ metric[:-1] + metric[-1])
