"""How long a sample will take, roughly. The constants are rounded from simulations."""

from typing import NamedTuple

from trispike.hdl.network.adaptation import adaptation_banks
from trispike.hdl.network.lanes import DRIVE_LATENCY
from trispike.hdl.network.units import drive_latency
from trispike.hdl.target import Lanes, Target
from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers
from trispike.model.plan.structure import LayerShape, Structure

# How busy a typical sample is.
LIT_SHARE = 0.2  # of the pixels are not black, as in MNIST
LIT_PATCHES_SHARE = 0.55  # of the patches get a spike in a step
PATCHES_PER_SPIKE = 3  # one in so many patches has a winner
BUSY_SHARE = 0.02  # of raw inputs, and of neurons that do not compete, spike in a step
WINS = 4  # spikes of a winner-take-all layer in a sample, at each position
GATED_UPDATES = 0.1  # neurons of a gated layer learn in a step, early in the training

# What the generated core takes.
STEP_CYCLES = 22  # to fill and empty a layer's pipeline
PASS_CYCLES = 35  # to fill and empty a learner's pipeline
SAMPLE_CYCLES = 100  # to begin and end a sample
CLASS_CYCLES = 3  # for each class, to find the answer
TABLE_CYCLES = 16  # for each source and row, to work out the partial sums of patches
FOLDED_ITEM_CYCLES = 22  # for a pixel or a synapse in the folded core

# What the sequential engine takes.
ENGINE_SYNAPSE_CYCLES = 16  # to add one weight
ENGINE_NEURON_CYCLES = 70  # to update a neuron in a step
ENGINE_PIXEL_CYCLES = 90  # to draw a lit pixel's spike in a step
ENGINE_LEARNING_CYCLES = 200  # to change one weight
ENGINE_CHANGES_PER_SPIKE = 3  # weights that an input's spike changes
ENGINE_READOUT_CYCLES = 30  # for one operation of a read-out alone
ENGINE_OPERATIONS_PER_SPIKE = 6  # of such a read-out


class Cycles(NamedTuple):
    """Clock cycles for one sample."""

    inference: float
    learning: float


def expected_cycles(design: Design, target: Target) -> Cycles:
    """The encoder and the layers work at the same time, so the slowest sets the pace."""
    structure, steps = target.structure, design.encoder.steps
    lit = lit_pixels(structure)
    spikes = _input_spikes(design, structure)
    if target.compact:
        return _engine_cycles(structure.first, steps, lit, spikes)

    encoding = max(lit * steps / target.drawers * _item_cycles(target.lanes[0]), spikes)
    stages = [Cycles(encoding, encoding)]
    all_arrivals = arrivals_per_update(design, structure)
    for layer, lanes, arrivals in zip(structure.layers, target.lanes, all_arrivals, strict=True):
        stages.append(_layer_cycles(design, layer, lanes, arrivals))

    loading = lit / 2 if target.preloads else lit
    overhead = loading + SAMPLE_CYCLES + CLASS_CYCLES * structure.classes
    if structure.first.is_patches:  # they wait for the encoder's last step
        overhead += encoding * (steps - 1) / steps
    return Cycles(
        inference=overhead + max(stage.inference for stage in stages),
        learning=overhead + max(stage.learning for stage in stages),
    )


def arrivals_per_update(design: Design, structure: Structure) -> list[float]:
    """For each layer, the spikes that reach one neuron's synapses in a step."""
    steps = design.encoder.steps
    spikes_in = _input_spikes(design, structure)
    arrivals = []
    for layer in structure.layers:
        connection = layer.connection
        spikes_out = _output_spikes(layer, steps)
        in_a_sample = spikes_in * connection.taps * connection.patch / connection.grid.size
        if connection.recurrent:
            in_a_sample += spikes_out
        arrivals.append(in_a_sample / steps)
        spikes_in = spikes_out
    return arrivals


def update_cycles(layer: LayerShape, lanes: Lanes, arrivals: float) -> float:
    """The cycles of one step of a layer, without learning.

    The lanes add up one row of neurons while the units update the row before it. Each unit starts
    a cycle after its neighbour, so the last row takes a while to settle.
    """
    connection = layer.connection
    noise_cycles = drive_latency(layer) - DRIVE_LATENCY
    settling = lanes.per_unit + lanes.units + STEP_CYCLES + noise_cycles
    rows = connection.positions * lanes.rows(layer)
    if layer.is_patches:  # the units only serve the patches that learn
        return rows * LIT_PATCHES_SHARE + (settling if layer.learns else 0)
    row_cycles = max(arrivals, connection.taps * connection.down.kernel, lanes.per_unit)
    return (rows - 1) * row_cycles + max(row_cycles, settling)


def lit_pixels(structure: Structure) -> float:
    """The pixels of an image that are not black."""
    if not structure.has_encoder:
        return 0
    if not structure.hidden:  # a read-out alone is for spectrograms, which are lit all over
        return structure.inputs
    return structure.inputs * LIT_SHARE


def _input_spikes(design: Design, structure: Structure) -> float:
    """The spikes that enter the first layer in a sample."""
    steps = design.encoder.steps
    if structure.signal.levels:  # each channel is at one of its levels
        return structure.signal.channels * steps
    if not structure.has_encoder:
        return BUSY_SHARE * structure.inputs * steps
    return min(design.encoder.spikes_per_sample, lit_pixels(structure) * steps)


def _output_spikes(layer: LayerShape, steps: int) -> float:
    """The spikes that leave a layer in a sample."""
    if layer.is_patches:
        return layer.connection.positions / PATCHES_PER_SPIKE
    if layer.neuron.winner_takes_all:
        return layer.connection.positions * _wins(steps)
    return BUSY_SHARE * layer.neurons * steps


def _wins(steps: int) -> float:
    return min(steps / 2, WINS)


def _item_cycles(lanes: Lanes) -> int:
    return FOLDED_ITEM_CYCLES if lanes.is_folded else 1


def _layer_cycles(design: Design, layer: LayerShape, lanes: Lanes, arrivals: float) -> Cycles:
    connection, steps = layer.connection, design.encoder.steps
    inference = update_cycles(layer, lanes, arrivals) * steps
    if not (layer.learns and layer.neuron.fires):
        return Cycles(inference, inference)
    if layer.is_gated:  # a sample that is answered wrongly runs again, and then learns
        step_cycles = arrivals + 2 * PASS_CYCLES + GATED_UPDATES * connection.sources
        return Cycles(inference, 2 * inference + step_cycles * steps)

    if layer.is_patches:
        spikes_per_position = _wins(steps)
    else:
        spikes_per_position = _output_spikes(layer, steps) / connection.positions
    # Each arriving spike depresses a synapse of the neurons that have fired: half, on average.
    depressed_per_step = max(1, spikes_per_position / 2) * arrivals / lanes.learners
    depression = steps * (depressed_per_step * _item_cycles(lanes) + PASS_CYCLES)
    # Each spike of a neuron takes a pass over its synapses. A lone learner then needs a second
    # pass, to measure the squares of the weights.
    one_pass = lanes.lines(layer) + PASS_CYCLES
    measuring_passes = 1 if lanes.learners == 1 else 0
    potentiation = spikes_per_position * one_pass * (_item_cycles(lanes) + measuring_passes)

    conv = hidden_layers(design)[layer.number].conv
    if conv and layer.is_patches:
        lit_patches = connection.positions * LIT_PATCHES_SHARE
        one_patch = one_pass + steps * 2 * STEP_CYCLES + depression + potentiation
        tables = TABLE_CYCLES * connection.sources * lanes.rows(layer)
        return Cycles(inference, inference + lit_patches * one_patch / conv.learn_every + tables)
    beginning = max(one_pass, layer.kernels / adaptation_banks(lanes))
    return Cycles(inference, inference + beginning + depression + potentiation)


def _engine_cycles(layer: LayerShape, steps: int, lit: float, spikes: float) -> Cycles:
    if not layer.neuron.fires:
        encoding = max(ENGINE_OPERATIONS_PER_SPIKE * spikes, lit * steps)
        scoring = lit * (1 + layer.kernels)
        cycles = (encoding + scoring) * ENGINE_READOUT_CYCLES
        return Cycles(cycles, cycles)
    one_neuron = ENGINE_SYNAPSE_CYCLES * spikes + ENGINE_NEURON_CYCLES * steps
    inference = one_neuron * layer.kernels + ENGINE_PIXEL_CYCLES * lit * steps
    changes = _wins(steps) * layer.connection.sources + ENGINE_CHANGES_PER_SPIKE * spikes
    return Cycles(inference, inference + ENGINE_LEARNING_CYCLES * changes)
