"""Converts a design's physical values to integers, once, layer by layer."""

import math

from trispike.model.design.keys import MAX_SYNAPSES, Design
from trispike.model.design.layers import hidden_layers, naming_layer
from trispike.model.plan.connections import connection_of, dense_after
from trispike.model.plan.device_cells import DeviceCells, device_cells
from trispike.model.plan.device_synapses import device_synapses
from trispike.model.plan.gating import check_gate, readout_is_by_error
from trispike.model.plan.neurons import LayerContext, Neurons, hidden_neurons, readout_neurons
from trispike.model.plan.registers import (
    LayerPlan,
    Plan,
    Registers,
    Shared,
    Tables,
    register_bits,
)
from trispike.model.plan.rules import NO_RULE, Rule, readout_rule, squares_bits, stdp_rule
from trispike.model.plan.signals import with_signal_encoder
from trispike.model.plan.structure import (
    CHANCE_BITS,
    PIXEL_BITS,
    RATE_FRACTION_BITS,
    TALLY_BITS,
    LayerShape,
    Structure,
    SynapseShape,
)
from trispike.support.errors import InputError

MAX_SOURCES = 1 << 16  # a random number's place has 16 bits for the source
MAX_DRIVE = 1 << 31
MAX_POOLED_COUNT = 1 << 12
# Limits of the whole network.
MAX_NEURONS, MAX_DELAYED_SPIKES = 1 << 20, 1 << 24
MOST_SPIKES_ASKED = (1 << 24) - 1


def quantise(design: Design) -> Plan:
    layers: list[LayerPlan] = []
    before, spike_share = None, 1.0
    for number, layer in enumerate(hidden_layers(design)):
        given = (design.layers[number].conv if design.layers else None) or {}
        with naming_layer(design, number):
            if before and before.is_patches:
                raise InputError(
                    'only the read-out can follow patches; give those conv.kind = "spiking"'
                )
            check_gate(layer, [each.shape for each in layers])
            layers.append(_hidden(layer, number, before, spike_share, list(given)))
            _check_limits([each.shape for each in layers])
        before = layers[-1].shape
        is_averaged = layer.conv is not None and layer.conv.pooling == "average"
        spike_share = 1 / before.pool_area if is_averaged else 1
    if not layers and design.connection != type(design.connection)():
        raise InputError("a read-out alone has no delays or recurrence; add a layer for those")
    layers.append(_readout(design, len(layers), before, spike_share))
    layers[0] = with_signal_encoder(design, layers[0])
    kept_steps = design.encoder.steps if before and before.is_gated else 0
    shapes = tuple(each.shape for each in layers)
    structure = Structure(shapes, design.encoder.takes_images, kept_steps)
    _check_limits(structure.layers)
    if design.training.shift_pixels and not design.conv and structure.first.connection.is_dense:
        raise InputError(
            "training.shift_pixels needs a [conv] table, which gives the images' shape"
        )
    if design.array and not (structure.is_basic or structure.first.is_patches):
        raise InputError("an [array] design needs one dense layer of plain neurons, with a rule")
    return Plan(structure, _shared(design), tuple(layers))


def _hidden(
    layer: Design, number: int, before: LayerShape | None, spike_share: float, given: list[str]
) -> LayerPlan:
    connection = connection_of(layer, before, given)
    learns = layer.rule.kind != "none"
    if connection.recurrent and spike_share < 1:
        raise InputError('a recurrent layer cannot follow average pooling; pool with "sum"')
    synapses = _synapses(layer, "synapse", layer.synapse.signed, learns)
    context = LayerContext(
        connection,
        layer.network.neurons,
        synapses.shape,
        learns,
        is_first=number == 0,
        spike_share=spike_share,
        by_error=layer.rule.is_gated,
    )
    neurons = hidden_neurons(layer, context)
    rule = stdp_rule(layer, synapses.shape, connection.sources) if learns else NO_RULE
    return _assembled(number, context, neurons, synapses, rule)


def _readout(
    design: Design, number: int, before: LayerShape | None, spike_share: float
) -> LayerPlan:
    learns = design.readout.error != "none"
    synapses = _synapses(design, "readout", is_signed=True, learns=learns)
    connection, classes = dense_after(design, before), design.network.classes
    if before and before.is_patches:  # it only adds up, so it can take all the winners at once
        connection = connection._replace(most_active=before.connection.positions)
    by_error = readout_is_by_error(design, before)
    context = LayerContext(
        connection,
        classes,
        synapses.shape,
        learns,
        is_first=number == 0,
        spike_share=spike_share,
        by_error=by_error,
    )
    neurons = readout_neurons(design, context)
    if before and before.is_patches and neurons.shape.is_clocked:
        raise InputError("behind patches the read-out has no time for a leak, a current or a bias")
    fraction_bits = neurons.shape.fraction_bits
    rule = readout_rule(design, synapses.shape, fraction_bits, by_error) if learns else NO_RULE
    return _assembled(number, context, neurons, synapses, rule)


def _synapses(design: Design, table: str, is_signed: bool, learns: bool) -> DeviceCells:
    """The synapses of the "synapse" or "readout" table, with any device's curves and faults."""
    curves = device_synapses(design, table) if learns else None
    bits = getattr(design, table).weight_bits
    plain = SynapseShape(bits, is_signed, curves.channels if curves else 0)
    cells = device_cells(design, table, plain, learns)
    if curves is None:
        return cells
    return DeviceCells(
        cells.shape, curves.registers | cells.registers, curves.tables | cells.tables
    )


def _assembled(
    number: int,
    context: LayerContext,
    neurons: Neurons,
    synapses: DeviceCells,
    rule: Rule,
) -> LayerPlan:
    neuron, synapse = neurons.shape, synapses.shape
    # Room for 2**24 spikes through the largest weight, and for any one step.
    score_bits = synapse.weight_bits + synapse.spare_bits + neuron.fraction_bits + TALLY_BITS
    longest_table = max(rule.shape.longest_gap, neuron.leak_steps - 1)
    gap_bits = max(longest_table.bit_length(), neuron.refractory_bits)
    shape = LayerShape(
        number,
        context.connection,
        context.kernels,
        neuron,
        synapse,
        rule.shape,
        context.learns,
        squares_bits=squares_bits(synapse, context.connection.sources),
        score_bits=0 if neuron.fires else max(score_bits, neuron.potential_bits + 2),
        longest_gap=(1 << gap_bits) - 1,
    )
    values = neurons.registers | rule.registers | synapses.registers
    # The design's ranges are open at the top, where rounding could carry.
    registers = {
        name: min(values.get(name, 0), (1 << bits) - 1)
        for name, bits in register_bits(shape).items()
    }
    tables = neurons.tables | rule.tables | synapses.tables
    return LayerPlan(shape, Registers(**registers), Tables(**tables))


def _check_limits(layers: list[LayerShape] | tuple[LayerShape, ...]) -> None:
    last = layers[-1]
    if last.connection.sources > MAX_SOURCES:
        whose = "a neuron" if last.neuron.fires else "a class of the read-out"
        raise InputError(
            f"{whose} has {last.connection.sources:,} synapses, over the limit of "
            f"{MAX_SOURCES:,}; pool its inputs, or use fewer inputs or connection.taps"
        )
    if last.drive_limit > MAX_DRIVE:
        raise InputError("a step's sum of weights could pass 31 bits; lower the weight_bits")
    if last.most_output_count > MAX_POOLED_COUNT:
        raise InputError(f"one pooled output could get over {MAX_POOLED_COUNT} spikes in a step")
    hidden = [layer for layer in layers if layer.neuron.fires]
    synapses = sum(each.connection.sources * each.kernels for each in hidden)
    neurons = sum(each.live_positions * each.kernels for each in hidden)
    delayed = sum(each.connection.longest_delay * each.connection.most_active for each in hidden)
    for total, what, limit, way_out in (
        (synapses, "synapses", MAX_SYNAPSES, "use fewer neurons or taps, or pool the layer before"),
        (neurons, "neurons", MAX_NEURONS, "use fewer kernels, or a longer conv.stride"),
        (
            delayed,
            "spikes held in delays",
            MAX_DELAYED_SPIKES,
            "shorten the delays, or use a longer network.step_s",
        ),
    ):
        if total > limit:
            raise InputError(
                f"the network has {total:,} {what}, over the limit of {limit:,}; {way_out}"
            )


def _shared(design: Design) -> Shared:
    encoder = design.encoder
    white = (1 << PIXEL_BITS) - 1
    asked = round(encoder.spikes_per_sample / encoder.steps * 2**RATE_FRACTION_BITS)
    return Shared(
        seed=design.training.seed,
        poisson=int(encoder.kind == "poisson"),
        steps=encoder.steps,
        spikes_per_step=min(asked, MOST_SPIKES_ASKED),
        max_scale=math.ceil(encoder.max_spikes_per_step * 2 ** (CHANCE_BITS + PIXEL_BITS) / white),
    )
