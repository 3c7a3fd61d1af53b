"""Read noise, summed for each neuron.

Every reading of a cell has the same deviation, so that n readings add up to one draw with the root
of n times that. The draw is bell-shaped: the sum of a random word's four bytes.
"""

import numpy as np

from trispike.model.network.jit import compiled
from trispike.model.network.random import Purpose, in_layer, random_word
from trispike.model.network.runtime import Layer
from trispike.model.plan.structure import BELL_MIDDLE, NOISE_FRACTION_BITS, NOISE_READS_BITS


@compiled
def add_noise(layer: Layer, position: int, step: int, place: int) -> None:
    """Adds it to the drive of one position. `step` and `place` select the random numbers."""
    reads = layer.read_counts[position]
    if not reads:
        return
    doublings = 0
    while reads >> NOISE_READS_BITS:  # four times the readings have twice the deviation
        reads >>= 2
        doublings += 1
    size = layer.tables.noises[reads] << doublings

    kernels, words = layer.shape.kernels, layer.randoms
    seed, sample = layer.registers.cell_seed, layer.status[0]["sample"]
    purpose = in_layer(layer.shape.number, Purpose.NOISE.value)
    for kernel in range(kernels):
        words[kernel] = random_word(seed, purpose, sample, step, place, kernel)

    drive = layer.drive[position * kernels :]
    half = 1 << (NOISE_FRACTION_BITS - 1)
    for kernel in range(kernels):
        word = np.int64(words[kernel])
        byte_sum = (word & 0xFF) + ((word >> 8) & 0xFF) + ((word >> 16) & 0xFF) + (word >> 24)
        drive[kernel] += ((byte_sum - BELL_MIDDLE) * size + half) >> NOISE_FRACTION_BITS
