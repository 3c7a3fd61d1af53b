"""Trains a detector: STDP for the first layer, SGD for the rest, then the metric for looks."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trispike.support.errors import InputError, RunError
from trispike.support.interrupts import CHECKPOINT_EVERY_S, deferred_stop
from trispike.support.outputs import check_output
from trispike.support.progress import Progress, no_progress
from trispike.tracking.appearance import LOOK_LENGTH, POOLED_LENGTH, fit_metric, pooled
from trispike.tracking.boxes import Floats, sides
from trispike.tracking.clips import Frame
from trispike.tracking.crops import CROP_PIXELS, Crop, Cropper
from trispike.tracking.detector import Detector, cores_for_torch
from trispike.tracking.detector_file import DETECTOR_FILE, Saved, read_saved
from trispike.tracking.loss import detection_loss, targets
from trispike.tracking.network import Network, as_input, best_processor, decoded
from trispike.tracking.retina import spike_counts
from trispike.tracking.settings import Settings
from trispike.tracking.stdp_layer import layer_design, learn_kernels

# The learning rate rises to its peak over this share of the steps, and then falls to zero.
PEAK_RATE = 0.05
WARM_UP_SHARE = 0.08
MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
MAX_GRADIENT = 5
WHITENING_CROPS = 64
MAX_VIEW_PAIRS = 800  # the metric is fitted to pairs of crops of the same place
VIEW_INSIDE_SHARE = 0.9  # of a vehicle's box, that both crops must show
TILES_PER_STEP = 4  # at most, so that a brief training is brief in every part
VIEW_RECOLOURING = 0.3  # the light changes less within a video than between videos
VIEW_JITTER = 0.07  # of a box's side: about the detector's own

log = logging.getLogger(__name__)


class Purpose(IntEnum):
    """What random numbers are drawn for.

    Each purpose and step has its own generator, so a resumed run draws what an unbroken one does.
    """

    TILES = 0
    WHITENING = 1
    SGD = 2
    VIEWS = 3


@cores_for_torch()
def train_detector(
    frames: Sequence[Frame], settings: Settings, output: Path, progress: Progress = no_progress
) -> Detector:
    """Keeps a checkpoint beside `output`, and goes on from one that is there."""
    check_output(output, DETECTOR_FILE)
    checkpoint = Path(f"{output}.checkpoint")
    cropper = Cropper(frames, settings.size)
    saved = _starting_point(cropper, settings, checkpoint)
    network = saved.detector.network.train()
    learnt = {name: tensor for name, tensor in network.named_parameters() if tensor.requires_grad}
    sgd = torch.optim.SGD(learnt.values(), 0, MOMENTUM, weight_decay=WEIGHT_DECAY, nesterov=True)
    for name, momentum in saved.momenta.items():
        buffer = torch.empty_like(learnt[name]).copy_(torch.tensor(momentum))
        sgd.state[learnt[name]]["momentum_buffer"] = buffer

    with deferred_stop(True) as stop:
        saved_at = time.monotonic()
        for step in range(saved.steps_done, settings.steps):
            _descend(network, sgd, cropper, settings, step)
            progress("SGD", step + 1, settings.steps)
            stopping = stop.is_set()
            is_last = step + 1 == settings.steps
            if stopping or is_last or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                momenta = {
                    name: sgd.state[tensor]["momentum_buffer"].cpu().numpy()
                    for name, tensor in learnt.items()
                }
                saved._replace(steps_done=step + 1, momenta=momenta).write(checkpoint)
                saved_at = time.monotonic()
            if stopping:
                raise RunError(f"interrupted; the same command goes on from {checkpoint}")
    metric = _metric(network.eval(), cropper, settings, progress)
    detector = replace(saved.detector, metric=metric)
    Saved(detector, saved.data_digest, settings.steps, {}).write(output)
    checkpoint.unlink()
    return detector


def data_digest(frames: Sequence[Frame]) -> str:
    digest = hashlib.sha256()
    for picture, _, vehicles, ignored in frames:
        digest.update(picture.stat().st_size.to_bytes(8))
        digest.update(b"".join(a.tobytes() for a in (vehicles.boxes, vehicles.classes, ignored)))
    return digest.hexdigest()


def _starting_point(cropper: Cropper, settings: Settings, checkpoint: Path) -> Saved:
    """The checkpoint if there is one, or else a new network whose first layer has learnt."""
    design = layer_design(settings.rule, settings.device, settings.seed)
    digest = data_digest(cropper.frames)
    if checkpoint.exists():
        saved = read_saved(checkpoint)
        is_alike = saved.detector.settings == settings and (
            saved.detector.design.model_dump() == design.model_dump()
        )
        if not is_alike or saved.data_digest != digest:
            raise InputError(
                f"{checkpoint} is from a run with other {'data' if is_alike else 'settings'}; "
                "finish that run, delete the file, or name another output"
            )
        log.info("Going on from %s, at step %d.", checkpoint, saved.steps_done)
        return saved
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = Network(design, settings.classes).move_to(best_processor())
    tiles = cropper.vehicle_tiles(_random(settings, Purpose.TILES))
    count = 0 if settings.rule == "none" else TILES_PER_STEP * settings.steps
    network.spiking.set_kernels(learn_kernels(design, islice(tiles, count)))
    random = _random(settings, Purpose.WHITENING)
    network.fit_whitening(
        _counts(network, [cropper.random_crop(random) for _ in range(WHITENING_CROPS)])
    )
    no_metric = np.zeros((POOLED_LENGTH + 1, LOOK_LENGTH), np.float32)
    return Saved(Detector(settings, design, network, no_metric), digest, 0, {})


def _descend(
    network: Network, sgd: torch.optim.SGD, cropper: Cropper, settings: Settings, step: int
) -> None:
    """One step of SGD."""
    random = _random(settings, Purpose.SGD, step)
    crops = [cropper.random_crop(random) for _ in range(settings.batch)]
    cells = decoded(network(_counts(network, crops)).heads)
    loss = detection_loss(cells, targets(crops).to(cells.device))
    if not loss.isfinite():
        raise RunError(f"training diverged at step {step + 1}")
    done = (step + 0.5) / settings.steps
    share = min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))
    sgd.param_groups[0]["lr"] = PEAK_RATE * share
    sgd.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT)
    sgd.step()


@torch.inference_mode()
def _metric(network: Network, cropper: Cropper, settings: Settings, progress: Progress) -> Floats:
    """Fits the metric for looks to vehicles that are each seen in two random crops."""
    random = _random(settings, Purpose.VIEWS)
    pairs = min(MAX_VIEW_PAIRS, settings.steps)
    views: tuple[list[Floats], list[Floats]] = [], []
    for done in range(pairs):
        index, middle = cropper.random_vehicle(random)
        crops = [cropper.crop(index, middle, random, recolouring=VIEW_RECOLOURING) for _ in views]
        # Large vehicles may never fit; then the one that fits best stands in.
        inside = np.minimum(*(crop.inside_shares for crop in crops))
        chosen = inside >= min(VIEW_INSIDE_SHARE, inside.max())
        detail = network(_counts(network, crops)).detail
        for side, crop in enumerate(crops):
            boxes = crop.boxes[chosen]
            boxes = boxes + np.tile(sides(boxes), 2) * random.normal(0, VIEW_JITTER, boxes.shape)
            views[side].append(pooled(detail[side], (CROP_PIXELS,) * 2, boxes))
        progress("Appearance", done + 1, pairs)
    return fit_metric(np.vstack(views[0]), np.vstack(views[1]))


def _counts(network: Network, crops: Sequence[Crop]) -> Tensor:
    counts = np.stack([spike_counts(crop.picture) for crop in crops])
    return as_input(counts, network.spiking.kernels.device)


def _random(settings: Settings, purpose: Purpose, step: int = 0) -> np.random.Generator:
    return np.random.default_rng([settings.seed, purpose, step])
