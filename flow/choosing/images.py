"""Adapts a preset that was tuned on handwritten digits to other images.

Most values follow from the *drive*: how hard an image excites a neuron, where a digit's is 1.
"""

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
from trispike.datasets.sources import Loaded, Source, loaded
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
ALIKE_WITHIN = 0.15  # with a drive this close to 1, the preset's own thresholds hold
DIGIT_PATCH = 25  # pixels under a kernel of the preset that was tuned on digits
MOST_THRESHOLD = 1000
MOST_COLOURS = 4  # an axis of at most this length is taken for the channels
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
    """This one multiplies the thresholds too."""


def choose_for_images(template: Template, data: Source, progress: Progress) -> Choice:
    preset = template.design
    source = _loaded(template, data)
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
                value = getattr(preset.neuron, name) * factor
                if name == "inference_threshold":
                    value *= options.inference
                keys[f"neuron.{name}"] = significant(min(value, MOST_THRESHOLD))
        return keys | {"readout.rate": significant(preset.readout.rate * options.readout_rate)}

    def accuracy(options: Options) -> float | None:
        candidate = template.filled(keys_of(options))
        samples = min(len(lessons.labels), TRIAL_SAMPLES)
        schedule = _schedule(candidate, samples, is_trial=True)
        return trial(candidate, source, TRIAL_SAMPLES, schedule)

    def thresholds(best: Options) -> Iterator[Options]:
        if design.network.neurons:
            for factor in (0.6, 1.5):
                yield best._replace(thresholds=significant(best.thresholds * factor))

    def more_spikes(best: Options) -> Iterator[Options]:
        if "encoder.spikes_per_sample" not in template.overrides:
            yield best._replace(spikes=2)

    def inference(best: Options) -> Iterator[Options]:
        if design.network.neurons:
            for factor in (0.5, 0.25):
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
    return Choice(chosen, reasons, template.not_given(keys_of(best)), tried[best])


def _loaded(template: Template, data: Source) -> Loaded:
    """Uses only those of the user's keys that bear on reading: the sizes are not yet known."""
    overrides = template.overrides
    keys = {key: overrides[key] for key in overrides if key.startswith(("audio.", "conv."))}
    if template.design.audio and "network.inputs" in overrides:
        keys["network.inputs"] = overrides["network.inputs"]
    return loaded(data, template._replace(overrides=keys).filled({}))


def _sizes(template: Template, lessons: Images, source: object) -> Keys:
    preset = template.design
    classes = len(lessons.classes())
    if classes < 2:
        raise InputError(f"{source} gives only the class {lessons.labels[0]}; learning needs two")
    keys: Keys = {"network.classes": classes}
    if not preset.array:
        bias_inputs = 1 if template.given("encoder.bias", False) else 0
        keys["network.inputs"] = lessons.pixels.shape[1] + bias_inputs
    if preset.conv:
        keys |= _convolution(template, lessons, source)
    elif preset.network.neurons:
        useful = max(len(lessons.labels) // SAMPLES_A_NEURON, FEWEST_NEURONS_A_CLASS * classes)
        keys["network.neurons"] = min(preset.network.neurons, useful)
    return keys


def _convolution(template: Template, lessons: Images, source: object) -> Keys:
    conv = template.design.conv
    values = lessons.pixels.shape[1]
    assert conv
    shape = [length for length in lessons.picture_shape if length > 1]
    if len(shape) == 3 and shape[0] <= MOST_COLOURS < shape[2]:
        raise InputError(f"the images of {source} have their channels first; move those last")
    channels = template.given("conv.channels", shape[2] if len(shape) == 3 else 1)
    width = template.given("conv.width", shape[1] if len(shape) > 1 else None)
    if width is None:
        width = math.isqrt(values // channels)
        if width**2 * channels != values:
            raise InputError(f"the images of {source} are flat and not square; set conv.width")
    side = min(width, values // (width * channels))
    kernel = min(int(np.max(conv.kernel)), max(2, side // 3))
    # After pooling there are as many outputs across as in the preset, whatever the image's size.
    across = math.ceil((conv.width - int(np.max(conv.kernel)) + 1) / int(np.max(conv.pool)))
    pool = max(1, round((side - kernel + 1) / across))
    keys = {
        "conv.width": width,
        "conv.channels": channels,
        "conv.kernel": kernel,
        "conv.pool": pool,
    }
    if side < conv.width / 2:  # in so small an image, a shift of one pixel is too much
        keys["training.shift_pixels"] = 0
    return keys


def _schedule(design: Design, samples: int, is_trial: bool = False) -> Keys:
    """Few samples need more passes."""
    training = design.training
    epochs = min(math.ceil(STDP_PRESENTATIONS / samples), MOST_EPOCHS)
    readout_epochs = min(math.ceil(READOUT_PRESENTATIONS / samples), MOST_EPOCHS)
    if not is_trial:
        epochs = max(epochs, training.epochs)
        readout_epochs = max(readout_epochs, training.readout_epochs)
    keys = {"training.readout_epochs": readout_epochs}
    if training.epochs:
        keys["training.epochs"] = epochs
    return keys


def _spikes_and_drive(design: Design, grey: NDArray[np.uint8]) -> tuple[float, float]:
    """How many spikes a sample should get, and the drive that they then give."""
    if design.audio or design.array:
        return design.encoder.spikes_per_sample, 1
    ours, digits = _without_blanks(grey), _without_blanks(_digits())
    encoder = design.encoder
    brightness = ours.sum(axis=1).mean()
    # A white pixel should spike as often as it does in a digit, where the steps allow.
    like_a_digit = encoder.spikes_per_sample * brightness / digits.sum(axis=1).mean()
    if design.conv:
        patch = int(np.prod(np.broadcast_to(design.conv.kernel, 2))) * design.conv.channels
        ink_ratio = float(ours.mean() / digits.mean())
        return significant(like_a_digit), patch / DIGIT_PATCH * math.sqrt(ink_ratio)
    # With fewer, the regular code would round most pixels of a bright image down to no spike.
    spikes = max(like_a_digit, min(encoder.spikes_per_sample, encoder.steps * brightness))
    our_weight = _learnt_weight(ours, design.normalisation.target_rms)
    digit_weight = _learnt_weight(digits, design.normalisation.target_rms)
    return significant(spikes), spikes / encoder.spikes_per_sample * our_weight / digit_weight


def _without_blanks(grey: NDArray[np.uint8]) -> np.ndarray:
    """The images that are not wholly black, with values from 0 to 1."""
    return grey[grey.any(axis=1)] / 255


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
