"""Counter-based random numbers: a pure function of seed, purpose, sample, step, input and neuron.

The mixer is the round of the Speck32 block cipher (Beaulieu et al. 2013), which needs no
multiplier. Input and neuron are the block; the other counters are the round keys.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled

ROUNDS = 13


class Purpose(IntEnum):
    ENCODE = 0
    DEPRESS = 1
    POTENTIATE = 2
    READOUT = 3
    INITIAL_WEIGHT = 4
    SHUFFLE = 5
    SHIFT = 6
    CELL = 7
    NOISE = 8
    PROGRAMMING = 9


LAYER_SHIFT = 4  # the bits that a `Purpose` takes


@compiled
def in_layer(number: int, purpose: int) -> int:
    """A purpose with a layer's number above it, so that each layer has its own random numbers."""
    return (number << LAYER_SHIFT) | purpose


@compiled
def _low_half(value: Any) -> Any:
    """Cutting every result to 16 bits lets the compiler mix many words at once."""
    return np.uint16(value & 0xFFFF)


@compiled
def _rotated(word: Any, left: int) -> Any:
    wide = np.int64(word)
    return _low_half((wide << left) | (wide >> (16 - left)))


@compiled
def mix(x: Any, y: Any, key: int) -> tuple[Any, Any]:
    """One round on two 16-bit words."""
    total = _low_half(np.int64(_rotated(x, 9)) + np.int64(y))
    x = _low_half(total ^ _low_half(np.int64(key)))
    return x, _low_half(_rotated(y, 2) ^ x)


@compiled
def random_word(seed: int, purpose: int, sample: int, step: int, source: int, target: int) -> int:
    """32 random bits for the synapse from `source` to `target`."""
    x, y = mix(np.uint16(source), np.uint16(target), seed)
    x, y = mix(x, y, seed >> 16)
    x, y = mix(x, y, step)
    x, y = mix(x, y, (purpose << 8) | (step >> 16))
    x, y = mix(x, y, sample >> 16)
    x, y = mix(x, y, sample)
    for round_number in range(6, ROUNDS):  # the six rounds above have taken in all the counters
        x, y = mix(x, y, round_number)
    return int((np.int64(x) << 16) | np.int64(y))


def random_words(
    seed: int, purpose: int, sample: int, sources: NDArray[np.int64], targets: NDArray[np.int64]
) -> NDArray[np.int64]:
    """A word for every pair of source and target, at step 0."""
    words = np.empty((len(sources), len(targets)), np.int64)
    _fill(words, seed, int(purpose), sample, sources, targets)
    return words


@compiled
def _fill(
    words: NDArray[np.int64],
    seed: int,
    purpose: int,
    sample: int,
    sources: NDArray[np.int64],
    targets: NDArray[np.int64],
) -> None:
    for row in range(len(sources)):
        for column in range(len(targets)):
            words[row, column] = random_word(
                seed, purpose, sample, 0, sources[row], targets[column]
            )


def shuffled(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    """An order of `count` samples that no library upgrade can change."""
    high, low = np.arange((count >> 16) + 1), np.arange(min(count, 1 << 16))
    words = random_words(seed, Purpose.SHUFFLE, epoch, high, low).ravel()[:count]
    return np.argsort(words, kind="stable")
