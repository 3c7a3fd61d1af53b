"""Turns an image into input spikes."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.jit import compiled
from trispike.model.random import Purpose, random_word
from trispike.model.registers import Registers
from trispike.model.samples import Events
from trispike.model.structure import CHANCE_BITS, PIXEL_BITS, RATE_FRACTION_BITS

CERTAIN = 1 << CHANCE_BITS
SCALE_SHIFT = CHANCE_BITS + PIXEL_BITS - RATE_FRACTION_BITS


def encode(pixels: NDArray[np.uint8], registers: Registers, sample: int) -> Events:
    """Each lit pixel spikes at a rate in proportion to its grey level.

    The rates are scaled so that faint and bold images give the same number of spikes.
    """
    lit = np.flatnonzero(pixels)
    levels = pixels[lit].astype(np.int64)
    scale = (registers.spikes_per_step << SCALE_SHIFT) // max(1, int(levels.sum()))
    chances = levels * min(scale, registers.max_scale) >> PIXEL_BITS
    spiked = np.empty((registers.steps, len(lit)), np.bool_)
    _draw(spiked, lit, chances, registers, sample)
    steps, which = np.divmod(np.flatnonzero(spiked), max(1, len(lit)))
    return Events(np.column_stack((steps, lit[which])), np.empty((0, 2), np.int64))


@compiled
def _draw(
    spiked: NDArray[np.bool_],
    lit: NDArray[np.int64],
    chances: NDArray[np.int64],
    registers: Registers,
    sample: int,
) -> None:
    for step in range(registers.steps):
        for k in range(len(lit)):
            if registers.poisson:
                draw = random_word(registers.seed, Purpose.ENCODE.value, sample, step, lit[k], 0)
            else:
                # A phase that advances by the chance; starting at a half rounds the count.
                draw = step * chances[k] + CERTAIN // 2
            spiked[step, k] = (draw & CERTAIN - 1) + chances[k] >= CERTAIN
