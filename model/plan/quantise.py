"""Converts a design's physical values to integers, once."""

import math

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design
from trispike.model.network.golden import Setup, State
from trispike.model.network.random import Purpose, random_words
from trispike.model.network.synapse import states_of
from trispike.model.plan.conv_shape import conv_shape
from trispike.model.plan.device_rule import DeviceRule, device_rule
from trispike.model.plan.device_synapses import DeviceSynapses, device_synapses
from trispike.model.plan.registers import Registers, Tables, register_bits
from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    CHANCE_BITS,
    DECAY_BITS,
    LAST_STEP,
    PIXEL_BITS,
    RATE_FRACTION_BITS,
    SLOPE_FRACTION_BITS,
    THRESHOLD_RANGE_BITS,
    NeuronShape,
    RuleShape,
    Structure,
    SynapseShape,
)
from trispike.support.errors import InputError

MAX_TABLE_TAIL = 0.01  # a table may cut off a decay once it has fallen this far
NO_TABLE = np.empty(0, np.int64)


def quantise(design: Design) -> Setup:
    windows, curves = device_rule(design), device_synapses(design)
    structure = _structure(design, windows, curves)
    registers = _registers(design, structure, windows)
    tables = _tables(design, structure, windows)
    if curves:
        registers, tables = registers._replace(**curves.registers), tables._replace(**curves.tables)
    return Setup(structure, registers, tables)


def initial_state(design: Design, structure: Structure) -> State:
    inputs, neurons = np.arange(structure.inputs), np.arange(structure.neurons)
    words = random_words(design.training.seed, Purpose.INITIAL_WEIGHT, 0, inputs, neurons)
    top = (1 << structure.synapse.weight_bits) - 1
    low, high = (
        round(share * top * 256)
        for share in (design.synapse.initial_low, design.synapse.initial_high)
    )
    levels = low + ((words >> 16) * (high - low) >> 16) + (words & 255) >> 8
    zero = np.full((structure.features, structure.classes), 1 << structure.readout.weight_bits - 1)
    return State(
        states_of(structure.synapse, levels),
        np.zeros(structure.neurons, np.uint32),
        states_of(structure.readout, zero),
    )


def _structure(
    design: Design, windows: DeviceRule | None, curves: DeviceSynapses | None
) -> Structure:
    network, neuron = design.network, design.neuron
    looks_up = windows is not None and design.device.rule == "table"
    conv = conv_shape(design)
    channels, layers = (curves.channels, curves.errors) if curves else (0, {})
    return Structure.of(
        (conv.kernel**2 * conv.channels or network.inputs, network.neurons, network.classes),
        NeuronShape.of(
            design.synapse.weight_bits,
            leaky=neuron.leak_tau_s > 0,
            refractory=neuron.refractory_s > 0,
            winner=neuron.inhibition == "winner",
        ),
        RuleShape.of(
            network.table_steps, design.rule.trace_bits, design.device.interval_steps * looks_up
        ),
        SynapseShape(
            design.synapse.weight_bits, design.synapse.signed, channels * ("synapse" in layers)
        ),
        SynapseShape(design.readout.weight_bits, True, channels * ("readout" in layers)),
        conv,
    )


def _registers(design: Design, structure: Structure, windows: DeviceRule | None) -> Registers:
    encoder, neuron, rule = design.encoder, design.neuron, design.rule
    normalisation, readout = design.normalisation, design.readout
    tops = {name: (1 << bits) - 1 for name, bits in register_bits(structure).items()}

    def fixed(register: str, value: float, fraction_bits: int) -> int:
        # The design's ranges are open at the top, where rounding could carry.
        return min(round(value * 2**fraction_bits), tops[register])

    def amplitude(name: str) -> int:
        if rule.kind == "pair" and name.startswith("a3"):
            return 0
        value = (windows.amplitudes[name] if windows else getattr(rule, name)) * rule.gain
        if value >= 1:
            key = "device.amplitude" if windows else f"rule.{name}"
            raise InputError(f"{key} x (1 + rule.tuning_factor) must be below 1")
        return fixed(name, value, structure.synapse.amplitude_bits)

    # Rounded up: a neuron is never ready early. The inner rounding removes float dust.
    refractory_steps = neuron.refractory_s / design.network.step_s
    if refractory_steps > LAST_STEP:
        raise InputError(f"neuron.refractory_s is over {LAST_STEP} steps")
    threshold_fraction_bits = structure.neuron.threshold_bits - THRESHOLD_RANGE_BITS
    tau_samples = neuron.adaptation_tau_samples
    squares = structure.inputs * (normalisation.target_rms * 2**design.synapse.weight_bits) ** 2
    squares_target = squares / 2**structure.squares_bits
    slope = normalisation.cap / (normalisation.band * squares_target)
    white = (1 << PIXEL_BITS) - 1
    return Registers(
        seed=design.training.seed,
        poisson=int(encoder.kind == "poisson"),
        steps=encoder.steps,
        spikes_per_step=fixed(
            "spikes_per_step", encoder.spikes_per_sample / encoder.steps, RATE_FRACTION_BITS
        ),
        max_scale=math.ceil(encoder.max_spikes_per_step * 2 ** (CHANCE_BITS + PIXEL_BITS) / white),
        learning_threshold=fixed("learning_threshold", neuron.threshold, threshold_fraction_bits),
        inference_threshold=fixed(
            "inference_threshold", neuron.inference_threshold, threshold_fraction_bits
        ),
        adapt_in_inference=int(neuron.adapt_in_inference),
        adaptation_rise=fixed(
            "adaptation_rise", neuron.adaptation_rise, ADAPTATION_BITS - THRESHOLD_RANGE_BITS
        ),
        adaptation_decay=fixed(
            "adaptation_decay", -math.expm1(-1 / tau_samples) if tau_samples else 0, DECAY_BITS
        ),
        refractory_steps=math.ceil(round(refractory_steps, 6)),
        nearest=int(rule.interaction == "nearest" or windows is not None),
        a2_plus=amplitude("a2_plus"),
        a3_plus=amplitude("a3_plus"),
        a2_minus=amplitude("a2_minus"),
        a3_minus=amplitude("a3_minus"),
        squares_target=fixed("squares_target", squares_target, DECAY_BITS),
        shrink_slope=max(1, fixed("shrink_slope", slope, SLOPE_FRACTION_BITS)),
        shrink_cap=fixed("shrink_cap", normalisation.cap * normalisation.enabled, DECAY_BITS),
        sigmoid_sign=int(readout.error == "sigmoid-sign"),
        # At least one level: with none, equal scores would never start to learn.
        readout_margin=max(1, fixed("readout_margin", readout.margin, readout.weight_bits)),
        readout_rate=max(1, fixed("readout_rate", readout.rate, structure.readout.amplitude_bits)),
        bursts_per_range=0,
        cycle_spread=0,
        refresh=0,
        patch_mask=design.conv.learn_every - 1 if design.conv else 0,
    )


def _tables(design: Design, structure: Structure, windows: DeviceRule | None) -> Tables:
    rule = design.rule

    def trace(key: str, used: bool = True) -> NDArray[np.int64]:
        if not used:
            return np.zeros(design.network.table_steps, np.int64)
        return _decay_table(design, f"rule.{key}", getattr(rule, key), rule.trace_bits)

    tables = dict.fromkeys(Tables._fields, NO_TABLE)
    if structure.neuron.leaky:
        tau_s = design.neuron.leak_tau_s
        tables["leak"] = _decay_table(design, "neuron.leak_tau_s", tau_s, DECAY_BITS)
    if windows:
        return Tables(**tables | windows.tables)
    return Tables(**tables)._replace(
        pre_fast=trace("tau_plus_s"),
        pre_slow=trace("tau_x_s", used=rule.kind == "triplet"),
        post_fast=trace("tau_minus_s"),
        post_slow=trace("tau_y_s", used=rule.kind == "triplet"),
    )


def _decay_table(design: Design, key: str, tau_s: float, fraction_bits: int) -> NDArray[np.int64]:
    steps, tau_steps = design.network.table_steps, tau_s / design.network.step_s
    needed = tau_steps * -math.log(MAX_TABLE_TAIL) + 1
    if steps < needed:
        raise InputError(
            f"{key} = {tau_s:g} needs network.table_steps of at least {np.ceil(needed):.0f} "
            f"(it is {steps}), or a longer network.step_s"
        )
    with np.errstate(over="ignore"):
        table = np.rint(np.exp(-np.arange(steps) / tau_steps) * 2**fraction_bits).astype(np.int64)
    table[-1] = 0
    return table
