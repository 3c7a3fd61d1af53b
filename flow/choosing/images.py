"""Fits a preset for images to other images than the handwritten digits that it was tuned on."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import Images
from trispike.datasets.inputs import as_inputs
from trispike.datasets.mnist import EXCERPT
from trispike.datasets.scaling import training_scale
from trispike.datasets.sources import Source, loaded
from trispike.datasets.splits import offered
from trispike.flow.choosing.trials import (
    Choice,
    Keys,
    Template,
    best_options,
    quietly,
    significant,
    trial,
    trials_line,
)
from trispike.model.design.keys import Design
from trispike.support.errors import InputError
from trispike.support.progress import Progress

PROBED_IMAGES = 500
ALIKE_WITHIN = 0.15  # of the digits' drive, the preset's own thresholds hold
SAMPLES_A_NEURON = 4  # with fewer, most neurons would never win
FEWEST_NEURONS_A_CLASS = 4
STDP_PRESENTATIONS, READOUT_PRESENTATIONS, MOST_EPOCHS = 6000, 4000, 50
TRIAL_SAMPLES = 1500
THRESHOLD_KEYS = ("threshold", "inference_threshold", "adaptation_rise")


class Options(NamedTuple):
    """Each multiplies what the images' brightness suggests."""

    thresholds: float = 1
    inference: float = 1
    readout_rate: float = 1
    spikes: float = 1
    """And the thresholds with them."""


def choose_for_images(template: Template, data: Source, progress: Progress) -> Choice:
    preset = template.design
    reading = {k: v for k, v in template.overrides.items() if k.startswith(("audio.", "conv."))}
    if preset.audio and "network.inputs" in template.overrides:
        reading["network.inputs"] = template.overrides["network.inputs"]
    source = loaded(data, template._replace(overrides=reading).filled({}))
    lessons = offered(source)
    if lessons.pixels.ndim == 1:
        raise InputError(f"{source} holds no images; give it to the preset signal")
    sizes = _sizes(template, lessons, source)
    design = template.filled(sizes)
    probe = lessons.take(slice(None, None, math.ceil(len(lessons.labels) / PROBED_IMAGES)))
    grey = as_inputs(probe.scaled(training_scale(lessons, source)), design, source)
    spikes, drive = _spikes_and_drive(design, grey)
    is_like_digits = (
        abs(drive - 1) < ALIKE_WITHIN and design.network.inputs == preset.network.inputs
    )

    @cache
    def keys_of(options: Options) -> Keys:
        keys = sizes | _schedule(design, len(lessons.labels))
        if not is_like_digits or options.spikes != 1:
            keys["encoder.spikes_per_sample"] = significant(spikes * options.spikes)
        if design.network.neurons:
            factor = options.thresholds * options.spikes * (1 if is_like_digits else drive)
            for name in THRESHOLD_KEYS:
                own = options.inference if name == "inference_threshold" else 1
                value = getattr(preset.neuron, name) * factor * own
                keys[f"neuron.{name}"] = significant(min(value, 1000))
        return keys | {"readout.rate": significant(preset.readout.rate * options.readout_rate)}

    def accuracy(options: Options) -> float | None:
        candidate = template.filled(keys_of(options))
        samples = min(len(lessons.labels), TRIAL_SAMPLES)
        schedule = _schedule(candidate, samples, is_trial=True)
        return trial(candidate, source, TRIAL_SAMPLES, schedule)

    def thresholds(best: Options) -> Iterator[Options]:
        for factor in (0.6, 1.5) if design.network.neurons else ():
            yield best._replace(thresholds=significant(best.thresholds * factor))

    def more_spikes(best: Options) -> Iterator[Options]:
        if "encoder.spikes_per_sample" not in template.overrides:
            yield best._replace(spikes=2)

    def inference(best: Options) -> Iterator[Options]:
        for factor in (0.5, 0.25) if design.network.neurons else ():
            yield best._replace(inference=factor)

    def rates(best: Options) -> Iterator[Options]:
        yield from (best._replace(readout_rate=factor) for factor in (3, 1 / 3))

    # What a short trial prefers is no match for the preset's own tuning on plenty of digits.
    is_tuned = is_like_digits and len(lessons.labels) >= STDP_PRESENTATIONS / 2
    questions = () if is_tuned else (more_spikes, thresholds, thresholds, inference, rates)
    with quietly():
        best, tried = best_options(Options(), questions, accuracy, progress)
    chosen = template.filled(keys_of(best))
    reasons = [*_reasons(chosen, lessons, drive), trials_line(tried, best)]
    return Choice(chosen, reasons, template.own(keys_of(best)), tried[best])


def _sizes(template: Template, lessons: Images, source: object) -> Keys:
    preset, classes = template.design, len(lessons.classes())
    if classes < 2:
        raise InputError(f"{source} gives only the class {lessons.labels[0]}; learning needs two")
    keys: Keys = {"network.classes": classes}
    if not preset.array:
        keys["network.inputs"] = lessons.pixels.shape[1] + template.given("encoder.bias", False)
    if preset.conv:
        keys |= _convolution(template, lessons, source)
    elif preset.network.neurons:
        useful = max(len(lessons.labels) // SAMPLES_A_NEURON, FEWEST_NEURONS_A_CLASS * classes)
        keys["network.neurons"] = min(preset.network.neurons, useful)
    return keys


def _convolution(template: Template, lessons: Images, source: object) -> Keys:
    conv, values = template.design.conv, lessons.pixels.shape[1]
    assert conv
    shape = [length for length in lessons.picture_shape if length > 1]
    if len(shape) == 3 and shape[0] <= 4 < shape[2]:
        raise InputError(f"the images of {source} have their channels first; move those last")
    channels = template.given("conv.channels", shape[2] if len(shape) == 3 else 1)
    width = template.given("conv.width", shape[1] if len(shape) > 1 else None)
    if width is None:
        width = math.isqrt(values // channels)
        if width**2 * channels != values:
            raise InputError(f"the images of {source} are flat and not square; set conv.width")
    side = min(width, values // (width * channels))
    kernel = min(int(np.max(conv.kernel)), max(2, side // 3))
    # As many cells across as the preset has, whatever the image's size.
    cells = math.ceil((conv.width - int(np.max(conv.kernel)) + 1) / int(np.max(conv.pool)))
    pool = max(1, round((side - kernel + 1) / cells))
    keys = {
        "conv.width": width,
        "conv.channels": channels,
        "conv.kernel": kernel,
        "conv.pool": pool,
    }
    return keys | ({"training.shift_pixels": 0} if side < conv.width / 2 else {})


def _schedule(design: Design, samples: int, is_trial: bool = False) -> Keys:
    """Few samples need more passes."""
    training = design.training
    epochs, readout_epochs = (
        min(math.ceil(wanted / samples), MOST_EPOCHS)
        for wanted in (STDP_PRESENTATIONS, READOUT_PRESENTATIONS)
    )
    if not is_trial:
        epochs, readout_epochs = (
            max(epochs, training.epochs),
            max(readout_epochs, training.readout_epochs),
        )
    keys = {"training.readout_epochs": readout_epochs}
    return keys | ({"training.epochs": epochs} if training.epochs else {})


def _spikes_and_drive(design: Design, grey: NDArray[np.uint8]) -> tuple[float, float]:
    """The spikes that a sample should get, and how they drive a neuron beside those of a digit."""
    if design.audio or design.array:
        return design.encoder.spikes_per_sample, 1
    digits = _digits()
    ours, theirs = (each[each.any(axis=1)] / 255 for each in (grey, digits))
    encoder = design.encoder
    brightness = ours.sum(axis=1).mean()
    # A white pixel should spike as often as it does in a digit, where the steps allow.
    like_a_digit = encoder.spikes_per_sample * brightness / theirs.sum(axis=1).mean()
    if design.conv:
        patch = int(np.prod(np.broadcast_to(design.conv.kernel, 2))) * design.conv.channels
        return significant(like_a_digit), patch / 25 * math.sqrt(_ink(ours) / _ink(theirs))
    # With fewer, the regular code would round most pixels of a bright image down to no spike.
    spikes = max(like_a_digit, min(encoder.spikes_per_sample, encoder.steps * brightness))
    weights = [_learnt_weight(each, design.normalisation.target_rms) for each in (ours, theirs)]
    return significant(spikes), spikes / encoder.spikes_per_sample * weights[0] / weights[1]


def _ink(images: np.ndarray) -> float:
    return float(images.mean())


def _learnt_weight(images: np.ndarray, target_rms: float) -> float:
    """The mean weight that a spike meets in a neuron whose weights have the shape of its image."""
    rms = np.sqrt(np.mean(images**2, axis=1, keepdims=True))
    weights = np.minimum(images * target_rms / rms, 1)
    return float(np.mean((weights * images).sum(axis=1) / images.sum(axis=1)))


def _digits() -> NDArray[np.uint8]:
    return offered(loaded(EXCERPT, Design())).pixels[:PROBED_IMAGES]


def _reasons(design: Design, lessons: Images, drive: float) -> list[str]:
    network, neuron, training = design.network, design.neuron, design.training
    reasons = [
        f"Data: {len(lessons.labels):,} images of {lessons.pixels.shape[1]} values, in "
        f"{len(lessons.classes())} classes",
        f"Sizes: {network.inputs} inputs, {network.neurons} neurons, {network.classes} outputs",
        f"Encoder: {design.encoder.spikes_per_sample:g} spikes in {design.encoder.steps} steps",
    ]
    if design.conv:
        reasons.append(f"Convolution: kernel {design.conv.kernel}, pool {design.conv.pool}")
    if network.neurons:
        reasons.append(
            f"Thresholds: {neuron.threshold} while learning and {neuron.inference_threshold} "
            f"after, as these images drive a neuron {drive:.2g} times as hard as MNIST's digits"
        )
    passes = f"{training.epochs} passes of STDP and {training.readout_epochs} of the read-out"
    return [*reasons, f"Learning: {passes}, at a rate of {design.readout.rate:g}"]
