"""Turns an image into input spikes."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled, of_fixed_types
from trispike.model.network.random import Purpose, random_word
from trispike.model.network.samples import NO_EVENTS, Events
from trispike.model.plan.registers import Shared
from trispike.model.plan.structure import CHANCE_BITS, PIXEL_BITS, RATE_FRACTION_BITS

CERTAIN = 1 << CHANCE_BITS  # a chance of one
CHANCE_MASK = CERTAIN - 1
SCALE_SHIFT = CHANCE_BITS + PIXEL_BITS - RATE_FRACTION_BITS


def encode(pixels: NDArray[np.uint8], registers: Shared, sample: int) -> Events:
    """Each lit pixel spikes at a rate in proportion to its grey level.

    The rates are scaled so that faint and bold images give the same number of spikes.
    """
    pixels = np.ascontiguousarray(pixels, np.uint8)
    spikes = np.empty((registers.steps * np.count_nonzero(pixels), 2), np.int64)
    count = draw(pixels, registers, sample, scratch_for(pixels), spikes)
    return Events(spikes[:count], NO_EVENTS, registers.steps)


def scratch_for(pixels: NDArray[np.uint8]) -> NDArray[np.int64]:
    return np.empty((3, len(pixels)), np.int64)


@of_fixed_types
@compiled
def draw(
    pixels: NDArray[np.uint8],
    registers: Shared,
    sample: int,
    scratch: NDArray[np.int64],
    spikes: NDArray[np.int64],
) -> int:
    """Lists the spikes, and returns how many. `spikes` has room for each lit pixel in each step.

    Both lists are made without branches, which the processor could not predict: an entry is always
    written, and the count moves on only if it is to be kept.
    """
    lit, chances, draws = scratch[0], scratch[1], scratch[2]
    brightness = lit_count = count = 0
    for pixel in range(len(pixels)):
        lit[np.uint64(lit_count)] = pixel
        lit_count += pixels[pixel] != 0
    lit = lit[:lit_count]
    for pixel in lit:
        brightness += int(np.int64(pixels[pixel]))
    scale = (registers.spikes_per_step << SCALE_SHIFT) // max(1, brightness)
    scale = min(scale, registers.max_scale)
    for k in range(len(lit)):
        chances[k] = (np.int64(pixels[lit[k]]) * scale) >> PIXEL_BITS
    for step in range(registers.steps):
        for k in range(len(lit)):
            if registers.poisson:
                draws[k] = random_word(
                    registers.seed, Purpose.ENCODE.value, sample, step, lit[k], 0
                )
            else:
                # A phase that advances by the chance; starting at a half rounds the count.
                draws[k] = step * chances[k] + CERTAIN // 2
        for k in range(len(lit)):
            spikes[count, 0], spikes[count, 1] = step, lit[k]
            count += (draws[k] & CHANCE_MASK) + chances[k] >= CERTAIN
    return count
