"""Read noise, summed for each neuron.

Every reading of a cell has the same deviation, so that n readings add up to one draw with the root
of n times that. The draw is bell-shaped: the sum of a random word's four bytes.
"""

import numpy as np

from trispike.model.network.jit import compiled
from trispike.model.network.random import LAYER_SHIFT, Purpose, random_word
from trispike.model.network.runtime import Layer
from trispike.model.plan.structure import BELL_MIDDLE, NOISE_FRACTION_BITS, NOISE_READS_BITS


@compiled
def add_noise(layer: Layer, position: int, step: int, place: int) -> None:
    """To the drive of one position's neurons. `step` and `place` select the random numbers."""
    reads, doublings = layer.read_counts[position], 0
    if not reads:
        return
    while reads >> NOISE_READS_BITS:  # four times the readings have twice the deviation
        reads, doublings = reads >> 2, doublings + 1
    size, half = layer.tables.noises[reads] << doublings, 1 << NOISE_FRACTION_BITS - 1

    kernels, seed, sample = (
        layer.shape.kernels,
        layer.registers.cell_seed,
        layer.status[0]["sample"],
    )
    purpose, words = layer.shape.number << LAYER_SHIFT | Purpose.NOISE.value, layer.randoms
    for kernel in range(kernels):
        words[kernel] = random_word(seed, purpose, sample, step, place, kernel)
    drive = layer.drive[position * kernels :]
    for kernel in range(kernels):
        word = np.int64(words[kernel])
        bell = (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24) - BELL_MIDDLE
        drive[kernel] += bell * size + half >> NOISE_FRACTION_BITS
