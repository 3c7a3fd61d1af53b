"""How long a sample will take, roughly. The constants are rounded from simulations."""

from typing import NamedTuple

from trispike.hdl.target import Lanes, Target
from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers
from trispike.model.plan.structure import LayerShape, Structure

LIT_SHARE = 0.2  # of the pixels, as in MNIST
BUSY_SHARE = 0.02  # of the neurons without a winner, and of raw inputs: those that spike in a step
WINS = 4  # of a winner-take-all layer in a sample, at each position
STEP_CYCLES, PASS_CYCLES = 20, 40  # to fill and empty a layer's pipeline, and its learner's
SEQUENTIAL_SLOWDOWN = 30


class Cycles(NamedTuple):
    inference: float
    learning: float


def expected_cycles(design: Design, target: Target) -> Cycles:
    """The layers work at the same time, so the slowest sets the pace."""
    structure, steps = target.structure, design.encoder.steps
    lit, spikes = _input(design, structure)
    if target.compact:
        return _sequential(structure.first, steps, lit, spikes)
    parts = [Cycles(lit * steps, lit * steps)]
    work = zip(structure.layers, target.lanes, arrivals_per_update(design, structure), strict=True)
    parts += [_of_layer(design, *each) for each in work]
    around = lit + 10 * structure.classes
    return Cycles(*(around + max(each) for each in zip(*parts, strict=True)))


def arrivals_per_update(design: Design, structure: Structure) -> list[float]:
    """For each layer, the spikes that reach one neuron's synapses in a step."""
    steps, spikes, arrivals = design.encoder.steps, _input(design, structure)[1], []
    for layer in structure.layers:
        connection, own_spikes = layer.connection, _spikes_of(layer, steps)
        in_a_sample = spikes * connection.taps * connection.patch / connection.grid.size
        in_a_sample += own_spikes if connection.recurrent else 0
        arrivals.append(in_a_sample / (1 if layer.is_patches else steps))
        spikes = own_spikes
    return arrivals


def update_cycles(layer: LayerShape, lanes: Lanes, arrivals: float) -> float:
    """The units take a row while the next is added up, and each works a cycle after the last."""
    connection = layer.connection
    rows = connection.positions * lanes.rows(layer)
    look_ups = 1 if layer.is_patches else connection.taps * connection.down.kernel
    return (
        rows * max(arrivals, look_ups, lanes.per_unit) + lanes.per_unit + lanes.units + STEP_CYCLES
    )


def _input(design: Design, structure: Structure) -> tuple[float, float]:
    """A sample's lit pixels, and its spikes."""
    steps = design.encoder.steps
    if not structure.has_encoder:
        return 0, BUSY_SHARE * structure.inputs * steps
    # A read-out alone is for spectrograms, which are lit all over.
    lit = structure.inputs * (LIT_SHARE if structure.hidden else 1)
    return lit, min(design.encoder.spikes_per_sample, lit * steps)


def _spikes_of(layer: LayerShape, steps: int) -> float:
    if layer.is_patches:
        return layer.connection.positions / 3
    if layer.neuron.winner_takes_all:
        return layer.connection.positions * min(steps, WINS)
    return BUSY_SHARE * layer.neurons * steps


def _of_layer(design: Design, layer: LayerShape, lanes: Lanes, arrivals: float) -> Cycles:
    connection, steps = layer.connection, design.encoder.steps
    inference = update_cycles(layer, lanes, arrivals) * (1 if layer.is_patches else steps)
    if not (layer.learns and layer.neuron.fires):
        return Cycles(inference, inference)

    conv, fires, lessons = hidden_layers(design)[layer.number].conv, float(WINS), 1.0
    if conv and layer.is_patches:
        lessons, arrivals = connection.positions / conv.learn_every, arrivals / steps
    else:
        fires = _spikes_of(layer, steps) / connection.positions
    depression = steps * (2 * arrivals + PASS_CYCLES)
    potentiation = 2 * fires * (connection.sources + PASS_CYCLES) + connection.sources
    return Cycles(inference, inference + lessons * (depression + potentiation))


def _sequential(layer: LayerShape, steps: int, lit: float, spikes: float) -> Cycles:
    if not layer.neuron.fires:
        inference = max(6 * spikes, lit * steps) + lit * (1 + layer.kernels)
        return Cycles(inference * SEQUENTIAL_SLOWDOWN, inference * SEQUENTIAL_SLOWDOWN)
    inference = (16 * spikes + 70 * steps) * layer.kernels + 90 * lit * steps
    learning = 200 * (min(steps, WINS) * layer.connection.sources + 3 * spikes)
    return Cycles(inference, inference + learning)
