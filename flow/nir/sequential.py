"""A graph of one plain layer for the sequential engine, which has only the terms that STDP needs.

So a bias becomes an input that spikes at every step, and a neuron's threshold its adaptation.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from trispike.boards.catalogue import board_of
from trispike.flow.nir.layers import Layer
from trispike.flow.nir.settings import BITS, READOUT_BITS, Settings
from trispike.hdl.compact.layout import check_supported
from trispike.model.design.file import with_keys
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import ADAPTATION_BITS, THRESHOLD_RANGE_BITS
from trispike.support.errors import InputError

WIDTHS = {BITS: 8, READOUT_BITS: 8}  # with wider weights, its sums would not fit its words
ALWAYS_FIRES = 2  # a weight, in thresholds


def is_sequential(settings: Settings) -> bool:
    return board_of(Design(), settings.given.get("hardware.board")).family.compact


def without_biases(layers: list[Layer]) -> tuple[list[Layer], bool]:
    """The layers with their biases as weights, and whether that took one more input.

    The read-out's bias also takes one more hidden neuron, which passes that input on.
    """
    *hidden, readout = layers
    if len(hidden) > 1:
        raise InputError(
            f"{hidden[1].name} is one layer too many for the sequential engine; leave out "
            "hardware.board, or a last layer with --sum-output"
        )
    is_plain = not any(layer.conv or layer.is_recurrent or layer.delays[-1] for layer in hidden)
    if not is_plain or not any(layer.bias.any() for layer in layers):
        return layers, False
    hidden = [_bias_as_input(layer) for layer in hidden]
    if readout.bias.any():
        hidden = [_with_bias_neuron(layer) for layer in hidden]
        readout = _bias_as_input(readout)
    return [*hidden, readout], True


def _bias_as_input(layer: Layer) -> Layer:
    return layer._replace(weights=np.vstack((layer.weights, layer.bias)), bias=0 * layer.bias)


def _with_bias_neuron(layer: Layer) -> Layer:
    """One more neuron, like the last, which fires at every spike of the last input."""
    fields = ("bias", "current_kept", "potential_kept", "thresholds", "resets")
    longer: dict[str, Any] = {
        name: np.pad(getattr(layer, name), [(0, 0), (0, 1)], "edge") for name in fields
    }
    weights = np.pad(layer.weights, [(0, 0), (0, 1)])
    weights[-1, -1] = ALWAYS_FIRES * layer.thresholds[0, -1]
    return layer._replace(weights=weights, **longer)


def with_idle_rule(network: Network) -> Network:
    """The sequential engine always has a rule, so the network gets one that changes nothing."""
    design, encoder = network.design, network.design.encoder
    is_full_rate = encoder.spikes_per_sample >= encoder.steps * design.network.inputs
    if encoder.bias and not (is_full_rate and encoder.max_spikes_per_step == 1):
        raise InputError("its biases need an input at every step, so no rate may be scaled down")
    thresholds = np.resize(design.neuron.threshold, design.network.neurons)
    adaptation = np.rint(thresholds * 2 ** (ADAPTATION_BITS - THRESHOLD_RANGE_BITS))
    keys = {
        "neuron.threshold": 0,
        "neuron.inference_threshold": 0,
        "neuron.adapt_in_inference": True,
        "neuron.adaptation_rise": 0,
        "neuron.adaptation_tau_samples": 0,
        "rule.kind": "triplet",
        **{f"rule.{name}": 0 for name in ("a2_plus", "a3_plus", "a2_minus", "a3_minus")},
        **{f"rule.tau_{name}_s": design.network.step_s for name in ("plus", "minus", "x", "y")},
        "readout.error": "margin",
    }
    design = with_keys(design, keys, "as a design")
    check_supported(quantise(design).structure)
    state = network.state._replace(adaptation=adaptation.astype(np.uint32))
    return replace(network, design=design, state=state)
