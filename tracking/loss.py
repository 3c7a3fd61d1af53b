"""What the heads should say of a crop, and how wrong they are.

Every cell near a vehicle's centre learns its box, weighted by a bell curve. That gives many
examples a vehicle, which a short schedule needs.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trispike.tracking.boxes import Floats, areas, centres, clipped, sides
from trispike.tracking.crops import CROP_PIXELS, Crop
from trispike.tracking.network import BOX, CLASSES, OBJECTNESS, STRIDES, cell_centres

GRIDS = [cell_centres(CROP_PIXELS // stride, CROP_PIXELS // stride, stride) for stride in STRIDES]
CELLS = np.concatenate(GRIDS)
CELL_STRIDES = np.repeat(STRIDES, [len(grid) for grid in GRIDS])
# The sizes of box that each head learns, in pixels. They overlap.
SIZE_RANGES = ((0, 24), (18, 64), (44, np.inf))
SMALLEST, LARGEST = np.repeat(SIZE_RANGES, [len(grid) for grid in GRIDS], axis=0).T
BELL_WIDTH = 0.13  # of a box's side
MIN_BELL_WIDTH = 0.4  # in cells, so that even the smallest box reaches one
MIN_BELL = 0.05
BOX_WEIGHT = 3
OBJECTNESS_WEIGHT = 0.25
# A target's channels, after the four of its box.
BELL = 4  # how near the cell is to its vehicle's centre, from 0 to 1
SHARE = 5  # the cell's part in its vehicle's loss
CLASS = 6
IS_JUDGED = 7  # 0 where the labels cannot say whether there is a vehicle
TARGET_CHANNELS = 8


def targets(crops: Sequence[Crop]) -> Tensor:
    """What the heads should say, as [crop, cell, channel]."""
    return torch.from_numpy(np.stack([_target(crop) for crop in crops]))


def _target(crop: Crop) -> Floats:
    target = np.zeros((len(CELLS), TARGET_CHANNELS), np.float32)
    chosen = crop.is_learnable
    unsure = np.vstack((crop.ignored, crop.boxes[~chosen]))[:, None]
    is_unsure = ((unsure[..., :2] <= CELLS) & (unsure[..., 2:] >= CELLS)).all(axis=2).any(axis=0)
    if chosen.any():
        boxes = clipped(crop.boxes[chosen], CROP_PIXELS, CROP_PIXELS)
        bells = _bells(boxes)
        owners = bells.argmax(axis=0)  # the vehicle that each cell learns
        bell = bells.max(axis=0)
        totals = np.bincount(owners, bell, len(boxes)).clip(min=MIN_BELL)
        target[:, BOX] = boxes[owners]
        target[:, CLASS] = crop.classes[chosen][owners]
        target[:, BELL] = bell
        target[:, SHARE] = bell / totals[owners]
    target[:, IS_JUDGED] = ~is_unsure | (target[:, BELL] > 0)
    return target


def _bells(boxes: Floats) -> Floats:
    """[box, cell]; 1 at the cell nearest to the box's centre."""
    sizes = np.sqrt(areas(boxes))[:, None]
    widths = np.maximum(BELL_WIDTH * sides(boxes)[:, None], MIN_BELL_WIDTH * CELL_STRIDES[:, None])
    bells = np.exp(-0.5 * (((CELLS - centres(boxes)[:, None]) / widths) ** 2).sum(axis=2))
    suits_head = (sizes >= SMALLEST) & (sizes < LARGEST)
    bells[~suits_head] = 0
    bells /= bells.max(axis=1, keepdims=True)
    bells[bells < MIN_BELL] = 0
    return bells


def detection_loss(cells: Tensor, target: Tensor) -> Tensor:
    """The errors of the boxes, the objectness and the classes, per vehicle."""
    owned = target[..., BELL] > 0
    said, wanted = cells[owned], target[owned]
    shares = wanted[:, SHARE]
    vehicles = shares.sum().clamp(min=1)
    iou, generalised = _overlaps(said[:, BOX], wanted[:, BOX])
    # Objectness learns how well the cell's box fits, so that suppression keeps the best one.
    quality = torch.zeros_like(target[..., BELL])
    quality[owned] = wanted[:, BELL].sqrt() * (0.3 + 0.7 * iou.detach())
    logits = cells[..., OBJECTNESS]
    entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    objectness = OBJECTNESS_WEIGHT * (entropy * target[..., IS_JUDGED]).sum()
    classes = functional.cross_entropy(said[:, CLASSES], wanted[:, CLASS].long(), reduction="none")
    boxes = BOX_WEIGHT * (1 - generalised)
    return (objectness + (shares * (boxes + classes)).sum()) / vehicles


def _overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and the generalised IoU of each pair of boxes."""
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    shared = (low[:, 2:] - high[:, :2]).clamp(min=0).prod(dim=1)
    union = sum((box[:, 2:] - box[:, :2]).prod(dim=1) for box in (first, second)) - shared
    hull = (high[:, 2:] - low[:, :2]).prod(dim=1)
    return shared / union, shared / union + union / hull - 1
