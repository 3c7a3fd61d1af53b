"""The read-out: a linear layer over (index, value) features that learns from labels."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.network.random import Purpose, random_word
from trispike.model.network.synapse import updated, weight_of
from trispike.model.plan.registers import Registers
from trispike.model.plan.structure import SynapseShape


def read_out(
    shape: SynapseShape,
    registers: Registers,
    deltas: NDArray[np.int64],
    states: NDArray[np.uint16],
    values: NDArray[np.int64],
    sample: int,
    label: int | None,
) -> int | None:
    """The class of these features. Given a label, `states` then learns."""
    scores = scores_of(shape, states, values)
    if label is not None:
        directions = directions_of(registers, scores, label)
        learn(shape, registers, deltas, states, values, sample, directions)
    return best_class(scores)


def best_class(scores: np.ndarray) -> int | None:
    """The lowest on a tie. If every score is zero there is no evidence, and so no class."""
    return int(scores.argmax()) if scores.any() else None


def scores_of(
    shape: SynapseShape, states: NDArray[np.uint16], values: NDArray[np.int64]
) -> NDArray[np.int64]:
    scores = np.zeros(states.shape[1], np.int64)
    _score(shape, states, values, scores)
    return scores


def directions_of(registers: Registers, scores: NDArray[np.int64], label: int) -> NDArray[np.int64]:
    """For each class: +1 to potentiate, -1 to depress or 0."""
    if registers.sigmoid_sign:
        # The sign of (target - sigmoid(score)), for a sigmoid that saturates at the margin.
        targets = np.where(np.arange(len(scores)) == label, 1, -1)
        return targets * (targets * scores < registers.readout_margin)
    directions = np.zeros_like(scores)
    rivals = np.delete(np.arange(len(scores)), label)
    rival = rivals[scores[rivals].argmax()]
    if scores[label] - scores[rival] < registers.readout_margin:
        directions[label], directions[rival] = 1, -1
    return directions


@compiled
def _score(
    shape: SynapseShape,
    states: NDArray[np.uint16],
    values: NDArray[np.int64],
    scores: NDArray[np.int64],
) -> None:
    for feature, value in enumerate(values):
        for target in range(len(scores) if value else 0):
            scores[target] += value * weight_of(shape, states[feature, target])


@compiled
def learn(
    shape: SynapseShape,
    registers: Registers,
    deltas: NDArray[np.int64],
    states: NDArray[np.uint16],
    values: NDArray[np.int64],
    sample: int,
    directions: NDArray[np.int64],
) -> None:
    for target, direction in enumerate(directions):
        for feature in range(len(values) if direction else 0):
            request = direction * values[feature] * registers.readout_rate
            if not request:
                continue
            random = random_word(registers.seed, Purpose.READOUT.value, sample, 0, feature, target)
            state = int(np.int64(states[feature, target]))
            states[feature, target] = updated(shape, registers, deltas, state, request, random)
