"""How long a sample will take, roughly. The constants are rounded from simulations."""

from typing import NamedTuple

from trispike.hdl.target import Lanes, Target
from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers
from trispike.model.plan.structure import LayerShape

LIT_SHARE = 0.2  # of the pixels, as in MNIST
BUSY_SHARE = 0.05  # of the neurons without a winner, and of raw inputs: those that spike in a step
WINS = 4  # of a winner-take-all layer in a sample, at each position
STEP_CYCLES, PASS_CYCLES = 20, 40  # to fill and empty a layer's pipeline, and its learner's
SEQUENTIAL_SLOWDOWN = 30


class Cycles(NamedTuple):
    inference: float
    learning: float


def expected_cycles(design: Design, target: Target) -> Cycles:
    """The layers work at the same time, so the slowest sets the pace."""
    structure, steps = target.structure, design.encoder.steps
    lit, spikes = 0.0, BUSY_SHARE * structure.inputs * steps
    if structure.has_encoder:  # a read-out alone is for spectrograms, which are lit all over
        lit = structure.inputs * (LIT_SHARE if structure.hidden else 1)
        spikes = min(design.encoder.spikes_per_sample, lit * steps)
    if target.compact:
        return _sequential(structure.first, steps, lit, spikes)

    layers = [Cycles(lit * steps, lit * steps)]
    for layer, lanes in zip(structure.layers, target.lanes, strict=True):
        layers.append(_of_layer(design, layer, lanes, spikes))
        spikes = _spikes_of(layer, steps)
    around = lit + 10 * structure.classes
    return Cycles(*(around + max(each) for each in zip(*layers, strict=True)))


def _spikes_of(layer: LayerShape, steps: int) -> float:
    if layer.is_patches:
        return layer.connection.positions / 3
    if layer.neuron.winner_takes_all:
        return layer.connection.positions * min(steps, WINS)
    return BUSY_SHARE * layer.neurons * steps


def _of_layer(design: Design, layer: LayerShape, lanes: Lanes, spikes: float) -> Cycles:
    steps = design.encoder.steps
    connection, own_spikes = layer.connection, _spikes_of(layer, steps)
    arrivals = spikes * connection.taps * connection.patch / connection.grid.size  # at a position
    arrivals += own_spikes if connection.recurrent else 0
    updates = steps if layer.neuron.is_clocked else min(steps, spikes)
    if layer.is_patches:
        updates = 1
    at_a_position = max(arrivals * lanes.rows(layer), updates * lanes.groups(layer))
    inference = connection.positions * at_a_position + updates * STEP_CYCLES
    if not (layer.learns and layer.neuron.fires):
        return Cycles(inference, inference)

    fires = WINS if layer.is_patches else own_spikes / connection.positions
    depression = 2 * arrivals + PASS_CYCLES * steps
    lesson = depression + (2 * fires + 1) * connection.sources + 2 * fires * PASS_CYCLES
    conv = hidden_layers(design)[layer.number].conv
    lessons = connection.positions / conv.learn_every if conv and layer.is_patches else 1
    return Cycles(inference, inference + lessons * lesson)


def _sequential(layer: LayerShape, steps: int, lit: float, spikes: float) -> Cycles:
    if not layer.neuron.fires:
        inference = max(6 * spikes, lit * steps) + lit * (1 + layer.kernels)
        return Cycles(inference * SEQUENTIAL_SLOWDOWN, inference * SEQUENTIAL_SLOWDOWN)
    inference = (16 * spikes + 70 * steps) * layer.kernels + 90 * lit * steps
    learning = 200 * (min(steps, WINS) * layer.connection.sources + 3 * spikes)
    return Cycles(inference, inference + learning)
