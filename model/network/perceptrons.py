"""Relatives of the read-out that exist only in the model, for Seo et al.'s comparisons."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from trispike.model.design.keys import Design
from trispike.model.network.readout import best_class, direct, learn
from trispike.model.network.synapse import states_of, weights_of
from trispike.model.plan.quantise import quantise

Counts = NDArray[np.int64]
SATURATED = 4.6  # the sigmoid is within 1% of its end here, which we put at the margin
HIDDEN_NEURONS = 100
HIDDEN_SPIKES = 16  # of a hidden neuron at the top of its sigmoid
HIDDEN_SATURATION = 5  # in weight ranges
INITIAL_SPREAD = 0.1  # of the weight range


class WidrowHoff:
    """The software baseline: unbounded floating-point weights that move with the error's size."""

    def __init__(self, design: Design) -> None:
        self.readout = design.readout
        self.weights = np.zeros((design.network.classes, design.network.inputs))

    def present(self, counts: Counts, number: int, label: int | None = None) -> int | None:
        scores = self.weights @ counts
        if label is not None:
            errors = -expit(scores * (SATURATED / self.readout.margin))
            errors[label] += 1
            self.weights += np.outer(self.readout.rate * errors, counts)
        return best_class(scores)


class TwoLayers:
    """A sigmoid layer before the read-out, of the same synapses.

    A hidden neuron's synapses take pulses by the sign of the error that comes back to it.
    """

    def __init__(self, design: Design) -> None:
        structure, shared, layers = quantise(design)
        readout, self.registers, tables = layers[-1]
        self.shape, self.deltas, self.seed = readout.synapse, tables.deltas, shared.seed
        self.levels, random = 1 << self.shape.weight_bits, np.random.default_rng(self.seed)

        def drawn(*sizes: int) -> NDArray[np.uint16]:
            shares = 0.5 + INITIAL_SPREAD * random.uniform(-1, 1, sizes)
            return states_of(self.shape, (shares * self.levels).astype(np.int64))

        self.hidden = drawn(structure.inputs, HIDDEN_NEURONS)
        self.output = drawn(HIDDEN_NEURONS, structure.classes)
        self.weight_by_state = weights_of(self.shape, np.arange(1 << self.shape.state_bits))

    def present(self, counts: Counts, number: int, label: int | None = None) -> int | None:
        shape, registers, deltas = self.shape, self.registers, self.deltas
        drives = counts @ self.weight_by_state[self.hidden] / (HIDDEN_SATURATION * self.levels)
        spikes = np.rint(HIDDEN_SPIKES * expit(SATURATED * drives)).astype(np.int64)
        scores = spikes @ self.weight_by_state[self.output]
        directions = np.empty(len(scores), np.int64)
        if label is not None and direct(registers, scores, label, directions):
            back = np.sign(self.weight_by_state[self.output] @ directions) * (abs(drives) < 1)
            learn(shape, registers, deltas, self.output, spikes, (self.seed, number), directions)
            # With one seed, equal places in the two layers would draw the same random numbers.
            learn(shape, registers, deltas, self.hidden, counts, (self.seed ^ 0xFFFF, number), back)
        return best_class(scores)
