"""The samples on which hardware is compared with the model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trispike.datasets.inputs import step_labels, stimuli
from trispike.datasets.rasters import Raster, takes_spikes
from trispike.datasets.splits import Dataset, training_set
from trispike.model.design.keys import Design
from trispike.model.network.samples import Learn, Readings, Sample
from trispike.support.errors import InputError

DIGIT_PIXELS, DIGIT_CLASSES = 784, 10  # of the embedded digits
FROZEN_EVERY = 4
BLACK_SHARE = 0.3  # of a random image's pixels
SPIKING_SHARES = 0.02, 0.5  # of the inputs in a step
MOST_READINGS, LARGEST_READING = 64, 2500  # of random ones; scaled data has a deviation of 1024


def comparison_samples(
    design: Design, count: int, data: str | Path | None = None, classes: Sequence[str] = ()
) -> list[Sample]:
    """Without `data`, they are the embedded digits if the design takes those, or else noise.

    Learning is on, but for every fourth sample: inference takes another path through the RTL.
    """
    if data is None and _takes_digits(design, classes):
        data = "excerpt"
    if data:
        (inputs, labels), _ = training_set(data, design, classes, count)
    elif classes:
        raise InputError("--classes picks among the classes of --data; give both")
    else:
        inputs, labels = _noise(design, count)
    samples = []
    for number, stimulus in enumerate(stimuli(inputs)):
        is_frozen = (number + 1) % FROZEN_EVERY == 0
        learn = Learn.READOUT if is_frozen else Learn.BOTH
        sample = Sample(stimulus, number, learn, int(labels[number]))
        ask_labels = step_labels(inputs[number])
        if ask_labels is not None:
            sample = replace(sample, asks=np.arange(len(ask_labels)), ask_labels=ask_labels)
        samples.append(sample)
    return samples


def _takes_digits(design: Design, classes: Sequence[str]) -> bool:
    return (
        design.encoder.takes_images
        and design.network.inputs == DIGIT_PIXELS
        and design.network.classes >= (len(classes) or DIGIT_CLASSES)
    )


def _noise(design: Design, count: int) -> Dataset:
    network = design.network
    random = np.random.default_rng(design.training.seed)
    if not design.encoder.takes_images:
        draw = _random_raster if takes_spikes(design) else _random_readings
        drawn = (draw(design, random) for _ in range(count))
        return Dataset(np.fromiter(drawn, object), random.integers(0, network.classes, count))
    pixels = random.integers(0, 256, (count, network.inputs), np.uint8)
    pixels[random.random(pixels.shape) < BLACK_SHARE] = 0
    return Dataset(pixels, random.integers(0, network.classes, count))


def _random_raster(design: Design, random: np.random.Generator) -> Raster:
    """Some are sparse and some busy, so that neurons fire whatever their thresholds."""
    share = np.exp(random.uniform(*np.log(SPIKING_SHARES)))
    return Raster.of(random.random((design.encoder.steps, design.network.inputs)) < share)


def _random_readings(design: Design, random: np.random.Generator) -> Readings:
    shape = (min(design.encoder.steps, MOST_READINGS), design.channels)
    return Readings.of(random.integers(-LARGEST_READING, LARGEST_READING, shape))
