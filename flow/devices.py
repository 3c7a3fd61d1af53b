"""A trained network and its device: writing the one onto the other, and letting it age."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trispike.flow.layer_names import layer_key
from trispike.model.design.device_keys import Use, idle_because
from trispike.model.design.effect import check_effect
from trispike.model.design.faults import (
    device_in_effect,
    device_layers,
    faults_in_effect,
    off_share,
    with_faults,
    with_identical_cells,
)
from trispike.model.design.file import with_device, with_hardware, with_keys
from trispike.model.design.keys import MAX_AGE_S, Design
from trispike.model.design.layers import hidden_layers
from trispike.model.devices.cells import kept_share, retention_of
from trispike.model.network.cells import cell_words, weights_in_ranges
from trispike.model.network.file import Network
from trispike.model.network.random import Purpose
from trispike.model.network.state import State
from trispike.model.network.synapse import states_of
from trispike.model.plan.device_cells import FINEST_READ_BITS, lines_of
from trispike.model.plan.device_synapses import MAX_WEIGHT_BITS
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import WORD_BITS, LayerPlan, Plan
from trispike.model.plan.structure import KIND_BITS, SynapseShape
from trispike.support.errors import InputError

LEAST_KEPT = 0.5  # the share of a weight that must outlast the training, or `train` warns
# Scaling the read-out's weights scales these keys too, and must not take them beyond this.
MOST_SCALED_BIAS, MOST_SCALED_MARGIN, MOST_SCALED_RATE = 256, 128, 0.5
# The keys of [device] that say what is written onto it.
PLACES = ("device.synapse", "device.readout")


def aged(network: Network, after_s: float) -> Network:
    """The network as its device reads `after_s` seconds after the last pulse."""
    if not 0 <= after_s <= MAX_AGE_S:
        raise InputError(f"--after takes from 0 to {MAX_AGE_S:g} seconds, not {after_s:g}")
    if reason := idle_because(network.design, "faults.age_s", Use.SCORING):
        raise InputError(f"--after has no effect, as {reason}; leave it out")
    return replace(network, design=with_faults(network.design, age_s=after_s))


def forgetting(network: Network) -> str | None:
    """A warning, if the device would forget faster than it learns. Training does not model that."""
    design = network.design
    if "retention" not in faults_in_effect(design):
        return None
    retention = retention_of(device_in_effect(design))
    assert retention is not None
    steps = design.encoder.steps
    if design.signal and design.signal.window_steps:
        steps = design.signal.window_steps
    training_s = network.presentations * steps * design.network.step_s
    kept = float(kept_share(retention, training_s))
    if kept >= LEAST_KEPT:
        return None
    return (
        f"this training lasts {training_s:,.0f} s of the device's time, in which a cell loses "
        f"{1 - kept:.0%} of what was written. Training leaves that out; `eval --after` shows it"
    )


def mapped(
    network: Network, device: str | Path, overrides: Mapping[str, Any] | None = None
) -> Network:
    """A network that was trained without a device, written onto one by write-verify.

    Each cell gets as near to its weight as its own range allows, but for the programming error.
    The read-out's weights are first scaled to fill the range, which changes no answer.
    """
    network.check_finished()
    if network.design.device.content:
        raise InputError(
            f"this network is on {network.design.device.content.name} already; only one that was "
            "trained without a device can be written onto one"
        )
    design = _design_on(network.design, str(device), dict(overrides or {}))
    before, after = quantise(network.design), quantise(design)
    layers = network.state.layers
    scale = 1.0
    for number in device_layers(design):
        weights = weights_in_ranges(before.layers[number], layers[number].weights)
        if number == after.structure.readout.number:
            scale = _scale_to_fill(design, after.structure.readout.synapse, weights)
            design = _with_scaled_readout(design, scale)
            weights = weights * scale
        states = _programmed(design, after.layers[number], weights)
        layers[number] = layers[number]._replace(weights=states)
    design = _with_same_lead(design, before, after, scale)
    return replace(network, design=design, state=State.of(layers))


def as_read(network: Network) -> Network:
    """The network on identical cells, each at the level nearest to what its own cell reads."""
    design = with_identical_cells(network.design)
    before, after = quantise(network.design), quantise(design)
    layers = network.state.layers
    for number, (old, new) in enumerate(zip(before.layers, after.layers, strict=True)):
        if old.shape.synapse.spare_bits:
            shape = new.shape.synapse
            levels = _nominal_levels(shape, weights_in_ranges(old, layers[number].weights))
            layers[number] = layers[number]._replace(weights=_states(shape, levels))
    return replace(network, design=_with_same_lead(design, before, after), state=State.of(layers))


def _design_on(design: Design, device: str, overrides: dict[str, Any]) -> Design:
    """The design with its weights on `device`. It keeps its own rule, and not the device's."""
    keys = {"device.name": device, "device.fixed_layers": True, "device.rule": "off"}
    places = {key: overrides[key] for key in PLACES if key in overrides}
    design = with_device(with_keys(design, keys | places), Path())
    design = with_hardware(design, {key: overrides[key] for key in overrides.keys() - places})
    content = design.device.content
    on_device = device_layers(design)
    if not (content and content.pulses):
        raise InputError(
            f"{device} has no conductance curves to write weights into; add them with "
            "`trispike fit pulses`"
        )
    if not on_device:
        raise InputError(f"{' and '.join(PLACES)} leave nothing to write onto {device}")
    check_effect(design, overrides, use=Use.MAPPING)

    # Levels that are coarser than FINEST_READ_BITS would hide the programming error.
    most_bits = MAX_WEIGHT_BITS[content.pulses.channels]
    hidden = hidden_layers(design)
    bits = {}
    for number in on_device:
        if number == len(hidden):
            bits["readout.weight_bits"] = design.readout.weight_bits
        else:
            key = layer_key(design, number, "synapse.weight_bits")
            bits[key] = hidden[number].synapse.weight_bits
    return with_keys(
        design, {key: min(max(had, FINEST_READ_BITS), most_bits) for key, had in bits.items()}
    )


def _scale_to_fill(design: Design, shape: SynapseShape, weights: np.ndarray) -> float:
    """The factor that makes the read-out's weights fill their range, if its keys allow as much."""
    keys = design.readout
    highest = 0.5 - 2.0**-shape.weight_bits
    used_shares = (
        abs(weights).max() / highest,
        np.abs(keys.bias).max() / MOST_SCALED_BIAS,
        keys.margin / MOST_SCALED_MARGIN,
        keys.rate / MOST_SCALED_RATE,
    )
    return max(1.0, 1 / float(max(used_shares)))


def _with_scaled_readout(design: Design, scale: float) -> Design:
    keys = {
        f"readout.{key}": np.multiply(getattr(design.readout, key), scale).tolist()
        for key in ("bias", "margin", "rate")
    }
    return with_keys(design, keys)


def _programmed(design: Design, plan: LayerPlan, weights: np.ndarray) -> NDArray[np.uint16]:
    """The states in which write-verify leaves a layer's cells, when it aims at `weights`."""
    from scipy.special import ndtri

    shape = plan.shape.synapse
    top = (1 << shape.weight_bits) - 1
    kinds = cell_words(plan) % (1 << KIND_BITS)  # picks each cell's own gain and offset
    uniforms = (cell_words(plan, Purpose.PROGRAMMING) + 0.5) / 2**WORD_BITS
    error_std = device_in_effect(design).errors.programming * (1 + off_share(design))
    reached = _nominal_levels(shape, weights) / top + error_std * ndtri(uniforms)
    gain, offset = lines_of(with_faults(design, age_s=0))
    return _states(shape, (reached - offset[kinds]) / gain[kinds] * top)


def _nominal_levels(shape: SynapseShape, weights: np.ndarray) -> np.ndarray:
    lowest_weight = -0.5 if shape.signed else 0
    return np.asarray((weights - lowest_weight) * 2**shape.weight_bits)


def _states(shape: SynapseShape, levels: np.ndarray) -> NDArray[np.uint16]:
    top = (1 << shape.weight_bits) - 1
    return states_of(shape, np.clip(np.rint(levels), 0, top).astype(np.int64))


def _with_same_lead(design: Design, before: Plan, after: Plan, scale: float = 1) -> Design:
    """`readout.unknown_below` counts in the scores' own units, which may have changed."""
    old, new = before.structure.readout, after.structure.readout
    old_bits = old.synapse.weight_bits + old.neuron.fraction_bits
    new_bits = new.synapse.weight_bits + new.neuron.fraction_bits
    lead = math.ceil(design.readout.unknown_below * scale * 2.0 ** (new_bits - old_bits))
    return with_keys(design, {"readout.unknown_below": lead})
