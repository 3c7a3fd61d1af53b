"""From an answer and its label to an error for each class, and back to each hidden neuron.

An error counts in 1/256, from -1 to 1. It is positive where the score or the spikes were too few.
"""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.network.random import Purpose, random_word
from trispike.model.network.runtime import Layer
from trispike.model.network.writing import apply, weight_at
from trispike.model.plan.registers import Registers
from trispike.model.plan.structure import ERROR_BITS, FEEDBACK_FRACTION_BITS, NUDGE_FRACTION_BITS

WHOLE_ERROR = 1 << ERROR_BITS
# The softmax: a class's odds halve eight times while its score falls a margin behind the best.
# Its *lag* counts those halvings in eighths. ODDS has the eighths, and a shift does the rest.
LAG_BITS, LAG_FRACTION_BITS, ODDS_BITS = 6, 3, 12
ODDS = tuple(
    round(2 ** (ODDS_BITS - lag / 2**LAG_FRACTION_BITS)) for lag in range(1 << LAG_FRACTION_BITS)
)


@compiled
def of_classes(
    registers: Registers, scores: NDArray[np.int64], label: int, errors: NDArray[np.int64]
) -> bool:
    """Fills `errors` with each class's error. Returns whether any is beyond the tolerance."""
    if registers.sigmoid_sign:
        _by_sign(registers.margin, scores, label, errors)
    else:
        _by_softmax(registers.margin, scores, label, errors)
    is_wrong = False
    for k in range(len(scores)):
        is_wrong |= abs(errors[k]) > registers.tolerance
    return is_wrong


@compiled
def _by_sign(margin: int, scores: NDArray[np.int64], label: int, errors: NDArray[np.int64]) -> None:
    for k in range(len(scores)):
        target = 1 if k == label else -1
        errors[k] = target * WHOLE_ERROR if target * scores[k] < margin else 0


@compiled
def _by_softmax(
    margin: int, scores: NDArray[np.int64], label: int, errors: NDArray[np.int64]
) -> None:
    """Each other class is to lose its share of the odds, and the label to gain all of those."""
    best = scores[0]
    for score in scores:
        best = max(best, score)
    total = 0
    for k in range(len(scores)):
        errors[k] = _odds(best - scores[k], margin)
        total += errors[k]
    lost = 0
    for k in range(len(scores)):
        errors[k] = 0 if k == label else -((errors[k] << ERROR_BITS) // total)
        lost -= errors[k]
    errors[label] = lost


@compiled
def _odds(behind: int, margin: int) -> int:
    if behind > margin:
        return 0
    lag = (behind << LAG_BITS) // (margin + 1)
    halvings, eighths = lag >> LAG_FRACTION_BITS, lag & (len(ODDS) - 1)
    return ODDS[eighths] >> halvings


@compiled
def feed_back(
    layer: Layer, errors: NDArray[np.int64], feedback: int, returned: NDArray[np.int64]
) -> None:
    """From the errors of a layer's neurons to those of its inputs, through its own weights.

    It must come before those weights learn. Their update is in step with the errors, and would
    tell every neuron that has fired to fire more.
    """
    shape, connection = layer.shape, layer.shape.connection
    shift = shape.synapse.weight_bits + shape.synapse.fraction_bits + FEEDBACK_FRACTION_BITS
    for index in range(connection.patch):
        total = 0
        for tap in range(connection.taps):
            source = tap * connection.patch + index
            for kernel in range(shape.kernels):
                total += weight_at(layer, source, kernel) * errors[kernel]
        size = min((abs(total) * feedback) >> shift, WHOLE_ERROR)
        returned[index] = -size if total < 0 else size


@compiled
def correct(
    readout: Layer, errors: NDArray[np.int64], tallies: NDArray[np.int64], step: int, slowing: int
) -> None:
    """Teaches the read-out: w += rate * the input's tally of spikes * the class's error."""
    synapse, registers, status = readout.shape.synapse, readout.registers, readout.status[0]
    largest = (1 << (synapse.weight_bits + NUDGE_FRACTION_BITS)) - 1
    for feature, tally in enumerate(tallies):
        if not tally:
            continue
        whole_size = min(tally * registers.rate, largest)
        for target in range(readout.shape.kernels):
            size = (whole_size * abs(errors[target])) >> (ERROR_BITS + slowing)
            if not size:
                continue
            nudge = -size if errors[target] < 0 else size
            random = random_word(
                status["seed"], Purpose.READOUT.value, status["sample"], step, feature, target
            )
            apply(readout, feature, target, nudge, random)
