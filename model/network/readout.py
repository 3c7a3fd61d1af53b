"""The read-out: a layer of neurons that do not fire. Each sums its potential into a class's score.

It learns from a sample's label, and from how often each of its inputs spiked.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.network import layer as steps
from trispike.model.network.connections import count_of, gather
from trispike.model.network.jit import compiled, of_fixed_types
from trispike.model.network.neurons import integrate, saturate
from trispike.model.network.random import Purpose, random_word
from trispike.model.network.runtime import INDEX, POTENTIAL, Layer
from trispike.model.network.writing import apply
from trispike.model.plan.registers import Registers
from trispike.model.plan.structure import TALLY_BITS


@of_fixed_types
@compiled
def score(
    layer: Layer,
    start: int,
    inputs: NDArray[np.int64],
    end_step: int,
    asks: NDArray[np.int64],
    scores: NDArray[np.int64],
) -> None:
    """Runs on to `end_step`, adding each step's potentials to `scores`, [answer, class].

    `scores` has a row for each of `asks`, and a last one for the steps after those.
    """
    steps.begin(layer, start)
    status = layer.status[0]
    answer = 0
    next_input = steps.after(inputs, status["step"])
    while True:
        step = status["step"] + 1
        if not layer.shape.neuron.is_clocked:
            step = steps.step_at(inputs, next_input, end_step)
        if step >= end_step:
            steps.pass_time(layer, end_step - 1)
            return
        while answer < len(asks) and asks[answer] < step:
            answer += 1
        arriving = steps.of_step(inputs, next_input, step)
        next_input += len(arriving)
        gather(layer, arriving)
        integrate(layer, 0, steps.advance_to(layer, step))
        add_scores(layer, scores[answer])


@compiled
def add_scores(layer: Layer, scores: NDArray[np.int64]) -> None:
    """Adds each class's potential to its score."""
    for target in range(len(scores)):
        scores[target] += layer.neurons[POTENTIAL, target]
    top = (1 << (layer.shape.score_bits - 1)) - 1
    saturate(layer, scores, top)


def best_class(scores: np.ndarray) -> int | None:
    """The class with the highest score, the lowest on a tie. None if every score is zero."""
    best = int(scores.argmax())
    return best if scores[best] or scores.any() else None


class Scratch(NamedTuple):
    """The working arrays of `teach`, which cannot allocate them."""

    directions: NDArray[np.int64]
    tallies: NDArray[np.int64]

    @classmethod
    def of(cls, layer: Layer) -> "Scratch":
        return cls(np.empty(layer.shape.kernels, np.int64), np.empty(len(layer.weights), np.int64))


@of_fixed_types
@compiled
def teach(
    layer: Layer, inputs: NDArray[np.int64], scores: NDArray[np.int64], label: int, scratch: Scratch
) -> None:
    """Learns from a sample's label. `inputs` are the spikes that made the scores."""
    if not choose_directions(layer.registers, scores, label, scratch.directions):
        return
    scratch.tallies[:] = 0
    tally_spikes(inputs, scratch.tallies)
    _learn(layer, scratch.tallies, scratch.directions)


@compiled
def choose_directions(
    registers: Registers, scores: NDArray[np.int64], label: int, directions: NDArray[np.int64]
) -> bool:
    """For each class: +1 to potentiate, -1 to depress or 0. Returns whether any is not 0."""
    directions[:] = 0
    is_wrong = False
    if registers.sigmoid_sign:
        # The sign of (target - sigmoid(score)), for a sigmoid that saturates at the margin.
        for k in range(len(scores)):
            target = 1 if k == label else -1
            if target * scores[k] < registers.margin:
                directions[k], is_wrong = target, True
        return is_wrong
    rival = -1
    for k in range(len(scores)):
        if k != label and (rival < 0 or scores[k] > scores[rival]):
            rival = k
    if scores[label] - scores[rival] < registers.margin:
        directions[label], directions[rival], is_wrong = 1, -1, True
    return is_wrong


@compiled
def tally_spikes(inputs: NDArray[np.int64], tallies: NDArray[np.int64]) -> None:
    for row in range(len(inputs)):
        raised = tallies[inputs[row, INDEX]] + count_of(inputs, row)
        tallies[inputs[row, INDEX]] = min(raised, (1 << TALLY_BITS) - 1)


@compiled
def _learn(layer: Layer, tallies: NDArray[np.int64], directions: NDArray[np.int64]) -> None:
    seed, sample = layer.status[0]["seed"], layer.status[0]["sample"]
    for target, direction in enumerate(directions):
        if not direction:
            continue
        for feature in range(len(tallies)):
            nudge = direction * tallies[feature] * layer.registers.rate
            if nudge:
                random = random_word(seed, Purpose.READOUT.value, sample, 0, feature, target)
                apply(layer, feature, target, nudge, random)
