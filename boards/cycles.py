"""How long a sample will take, roughly. The constants are rounded from simulations."""

from typing import NamedTuple

from trispike.hdl.network.adaptation import adaptation_banks
from trispike.hdl.network.lanes import DRIVE_LATENCY
from trispike.hdl.network.units import drive_latency
from trispike.hdl.target import Lanes, Target
from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers
from trispike.model.plan.structure import LayerShape, Structure

LIT_SHARE = 0.2  # of the pixels, as in MNIST
LIT_WINDOWS_SHARE = 0.55  # of the positions of patches, in a step
BUSY_SHARE = 0.02  # of the neurons without a winner, and of raw inputs: those that spike in a step
WINS = 4  # of a winner-take-all layer in a sample, at each position
STEP_CYCLES, PASS_CYCLES = 22, 35  # to fill and empty a layer's pipeline, and its learner's
SAMPLE_CYCLES, CLASS_CYCLES = 100, 3  # the same for the encoder and the read-out
TABLE_CYCLES = 16  # for each source and row, to work out the partial sums of patches
FOLDED_ITEM_CYCLES = 22  # for a pixel or a synapse
GATED_UPDATES = 0.1  # neurons of a gated layer that learn in a step, early in the training
SEQUENTIAL_SLOWDOWN = 30


class Cycles(NamedTuple):
    inference: float
    learning: float


def expected_cycles(design: Design, target: Target) -> Cycles:
    """The layers work at the same time, so the slowest sets the pace."""
    structure, steps = target.structure, design.encoder.steps
    lit, spikes = lit_pixels(structure), _input_spikes(design, structure)
    if target.compact:
        return _sequential(structure.first, steps, lit, spikes)
    encoding = max(lit * steps / target.drawers * _item_cycles(target.lanes[0]), spikes)
    parts = [Cycles(encoding, encoding)]
    work = zip(structure.layers, target.lanes, arrivals_per_update(design, structure), strict=True)
    parts += [_of_layer(design, *each) for each in work]
    around = lit / (1 + target.preloads) + SAMPLE_CYCLES + CLASS_CYCLES * structure.classes
    if structure.first.is_patches:  # they wait for the last step
        around += encoding * (steps - 1) / steps
    return Cycles(*(around + max(each) for each in zip(*parts, strict=True)))


def arrivals_per_update(design: Design, structure: Structure) -> list[float]:
    """For each layer, the spikes that reach one neuron's synapses in a step."""
    steps, spikes, arrivals = design.encoder.steps, _input_spikes(design, structure), []
    for layer in structure.layers:
        connection, own_spikes = layer.connection, _spikes_of(layer, steps)
        in_a_sample = spikes * connection.taps * connection.patch / connection.grid.size
        in_a_sample += own_spikes if connection.recurrent else 0
        arrivals.append(in_a_sample / steps)
        spikes = own_spikes
    return arrivals


def update_cycles(layer: LayerShape, lanes: Lanes, arrivals: float) -> float:
    """The units take a row while the next is added up, and each works a cycle after the last."""
    connection, settling = layer.connection, lanes.per_unit + lanes.units + STEP_CYCLES
    settling += drive_latency(layer) - DRIVE_LATENCY  # with read noise
    rows = connection.positions * lanes.rows(layer)
    if layer.is_patches:  # the units only serve the patches that learn
        return rows * LIT_WINDOWS_SHARE + settling * layer.learns
    row_cycles = max(arrivals, connection.taps * connection.down.kernel, lanes.per_unit)
    return (rows - 1) * row_cycles + max(row_cycles, settling)


def lit_pixels(structure: Structure) -> float:
    """Of a sample. A read-out alone is for spectrograms, which are lit all over."""
    return structure.has_encoder * structure.inputs * (LIT_SHARE if structure.hidden else 1)


def _input_spikes(design: Design, structure: Structure) -> float:
    steps = design.encoder.steps
    if structure.signal.levels:  # each channel is at one of its levels
        return structure.signal.channels * steps
    if not structure.has_encoder:
        return BUSY_SHARE * structure.inputs * steps
    return min(design.encoder.spikes_per_sample, lit_pixels(structure) * steps)


def _item_cycles(lanes: Lanes) -> int:
    return FOLDED_ITEM_CYCLES if lanes.is_folded else 1


def _spikes_of(layer: LayerShape, steps: int) -> float:
    if layer.is_patches:
        return layer.connection.positions / 3
    if layer.neuron.winner_takes_all:
        return layer.connection.positions * min(steps / 2, WINS)
    return BUSY_SHARE * layer.neurons * steps


def _of_layer(design: Design, layer: LayerShape, lanes: Lanes, arrivals: float) -> Cycles:
    connection, steps = layer.connection, design.encoder.steps
    inference = update_cycles(layer, lanes, arrivals) * steps
    if not (layer.learns and layer.neuron.fires):
        return Cycles(inference, inference)
    if layer.is_gated:  # a sample that is answered wrongly runs again, and then learns
        step_cycles = arrivals + 2 * PASS_CYCLES + GATED_UPDATES * connection.sources
        return Cycles(inference, 2 * inference + step_cycles * steps)

    fires = (
        min(steps / 2, WINS)
        if layer.is_patches
        else _spikes_of(layer, steps) / connection.positions
    )
    one_pass = lanes.lines(layer) + PASS_CYCLES
    visits = max(1, fires / 2) * arrivals / lanes.learners
    depression = steps * (visits * _item_cycles(lanes) + PASS_CYCLES)
    potentiation = fires * one_pass * (_item_cycles(lanes) + (lanes.learners == 1))
    conv = hidden_layers(design)[layer.number].conv
    if conv and layer.is_patches:
        lit_windows = connection.positions * LIT_WINDOWS_SHARE
        a_patch = one_pass + steps * 2 * STEP_CYCLES + depression + potentiation
        tables = TABLE_CYCLES * connection.sources * lanes.rows(layer)
        return Cycles(inference, inference + lit_windows * a_patch / conv.learn_every + tables)
    beginning = max(one_pass, layer.kernels / adaptation_banks(lanes))
    return Cycles(inference, inference + beginning + depression + potentiation)


def _sequential(layer: LayerShape, steps: int, lit: float, spikes: float) -> Cycles:
    if not layer.neuron.fires:
        inference = max(6 * spikes, lit * steps) + lit * (1 + layer.kernels)
        return Cycles(inference * SEQUENTIAL_SLOWDOWN, inference * SEQUENTIAL_SLOWDOWN)
    inference = (16 * spikes + 70 * steps) * layer.kernels + 90 * lit * steps
    learning = 200 * (min(steps / 2, WINS) * layer.connection.sources + 3 * spikes)
    return Cycles(inference, inference + learning)
