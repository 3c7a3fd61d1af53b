"""One layer of a graph as its keys in a design, and its weights' states."""

import math
from typing import Any, NamedTuple

import numpy as np

from trispike.flow.nir.conventions import Conventions, Firing
from trispike.flow.nir.graph_file import Floats
from trispike.flow.nir.layers import Layer
from trispike.flow.nir.rounding import Rounded, rounded
from trispike.flow.nir.settings import BITS, READOUT_BITS, REFRACTORY, RESET, SPIKES, Settings
from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    FINE_FRACTION_BITS,
    THRESHOLD_RANGE_BITS,
)
from trispike.support.errors import InputError

TABLE_TAUS = 12  # by then a membrane has decayed to under the table's last bit
LEAST_TABLE_STEPS, MOST_TABLE_STEPS = 8, 1024
# What a step keeps is clipped to these: they round to 0 and 1, but have a finite time constant.
LEAST_KEPT, MOST_KEPT = 1e-9, 1 - 1e-9
NO_LEAK = 1 - 2**-17  # from here up, the core's factor for a step rounds to 1


class Designed(NamedTuple):
    keys: dict[str, Any]
    weights: Rounded
    table_steps: int = LEAST_TABLE_STEPS


def hidden_layer(
    layer: Layer, number: int, settings: Settings, conventions: Conventions
) -> Designed:
    step_s = conventions.step_s
    firing = _firing(layer, number, settings, conventions)
    if firing.reset == "zero":
        layer = _from_reset_potential(layer)
    if firing.reset == "subtract-late" and layer.relays:
        # A relay must also fire while its last spike's threshold comes off.
        doubled = layer.weights.copy()
        doubled[:, -layer.relays :] *= 2
        layer = layer._replace(weights=doubled)
    if layer.thresholds.min() < 0 or (layer.thresholds.min() == 0 and firing != Firing()):
        raise InputError("a threshold is not above the potential that it resets to; raise it")
    known = settings.recorded_levels(number, layer.weights.shape[1])
    weights = rounded(layer, settings.widths(number, BITS), is_readout=False, known=known)
    keys = _connection_keys(layer, step_s) | {
        BITS: weights.bits,
        "synapse.signed": weights.is_signed,
        RESET: firing.reset,
        SPIKES: firing.spikes_per_step,
        REFRACTORY: settings.of_layer(number, REFRACTORY, 0),
        "neuron.bias": _listed(layer.bias * weights.scale / 2**weights.bits),
        "neuron.leak_tau_s": _taus_s(layer.potential_kept, step_s, layer.potential_kept >= NO_LEAK),
        "neuron.current_tau_s": _taus_s(layer.current_kept, step_s, layer.current_kept == 0),
    }
    is_clocked = bool(
        firing.reset != "zero"
        or layer.bias.any()
        or layer.current_kept.any()
        or layer.is_recurrent
        or layer.delays[-1]
    )
    # A layer that skips silent steps looks their leak up in a table, which must be long enough.
    leak_tau_s = keys["neuron.leak_tau_s"]
    table_steps = LEAST_TABLE_STEPS
    if not is_clocked and isinstance(leak_tau_s, float):
        table_steps = max(table_steps, math.ceil(TABLE_TAUS * leak_tau_s / step_s))
    if table_steps > MOST_TABLE_STEPS:  # a list makes it a factor in each step instead
        keys["neuron.leak_tau_s"] = [leak_tau_s] * layer.weights.shape[1]
        table_steps = LEAST_TABLE_STEPS
    has_fractions = is_clocked or bool(np.any(leak_tau_s))
    keys["neuron.threshold"] = _listed(_thresholds(layer, weights, firing, has_fractions))
    return Designed(keys, weights, table_steps)


def readout_layer(layer: Layer, number: int, settings: Settings, step_s: float) -> Designed:
    widths = settings.widths(number, READOUT_BITS)
    weights = rounded(layer, widths, is_readout=True)
    keys = {
        "network.classes": layer.weights.shape[1],
        "readout.error": "none",
        READOUT_BITS: weights.bits,
        "readout.bias": _listed(layer.bias * weights.scale / 2**weights.bits),
        "readout.leak_tau_s": _taus_s(layer.potential_kept, step_s, layer.potential_kept == 0),
        "readout.current_tau_s": _taus_s(layer.current_kept, step_s, layer.current_kept == 0),
    }
    return Designed(keys, weights)


def _firing(layer: Layer, number: int, settings: Settings, conventions: Conventions) -> Firing:
    """How the layer fires and resets. Refuses settings that the layer cannot work with."""
    firing = settings.firing(number, conventions)
    kinds = {node.kind for node in layer.nodes}
    if "Threshold" in kinds and (firing.reset == "subtract-late" or firing.spikes_per_step > 1):
        raise InputError(
            f"a Threshold node has nothing to subtract from; add --set layers.{number}.{RESET}=zero"
        )
    if layer.relays:
        heard = settings.firing(number - 1, conventions).spikes_per_step if number else 1
        if heard > firing.spikes_per_step or settings.of_layer(number, REFRACTORY):
            raise InputError(
                "spikes that skip this layer pass through it, so it can have no refractory period, "
                f"and no lower {SPIKES} than the layer before it"
            )
    if settings.widths(number, BITS).stop <= 2 and layer.weights.min() < 0:
        raise InputError(f"its weights have signs, which takes a {BITS} of at least 2")
    return firing


def _from_reset_potential(layer: Layer) -> Layer:
    """The core resets to zero, so its potentials count from the graph's v_reset."""
    pull = layer.resets * (1 - layer.potential_kept) * (1 - layer.current_kept)
    bias = np.where(np.isclose(layer.bias, pull, 1e-6, 0), 0, layer.bias - pull)
    return layer._replace(bias=bias, thresholds=layer.thresholds - layer.resets)


def _connection_keys(layer: Layer, step_s: float) -> dict[str, Any]:
    keys: dict[str, Any] = {
        "connection.recurrent": layer.is_recurrent,
        "connection.delay_s": layer.delays.start * step_s,
    }
    if len(layer.delays) > 1:
        keys["connection.taps"] = len(layer.delays)
        keys["connection.tap_s"] = layer.delays.step * step_s
    if conv := layer.conv:
        keys |= {
            "conv.kind": "spiking",
            "conv.channels": conv.input_shape[0],
            "conv.width": conv.input_shape[2],
            "conv.kernel": list(conv.sides),
            "conv.stride": list(conv.stride),
            "conv.padding": list(conv.padding),
            "conv.pool": list(layer.pool),
        }
    return keys


def _thresholds(layer: Layer, weights: Rounded, firing: Firing, has_fractions: bool) -> Floats:
    """In weight ranges. The core fires above a whole number of units, so each is rounded down."""
    spare_bits = ADAPTATION_BITS - THRESHOLD_RANGE_BITS - weights.bits
    fraction_bits = min(FINE_FRACTION_BITS, spare_bits) if has_fractions else 0
    units = layer.thresholds * weights.scale * 2**fraction_bits
    units = np.where(np.isclose(units, np.rint(units), 1e-7, 0), np.rint(units), units)
    below = np.ceil(units) - 1 if firing.at_threshold else np.floor(units)
    return below / 2 ** (weights.bits + fraction_bits)


def _taus_s(kept: Floats, step_s: float, is_absent: np.ndarray) -> float | list[float]:
    """The time constants with which a step keeps the shares `kept`, and 0 where `is_absent`."""
    taus_s = -step_s / np.log(np.clip(kept, LEAST_KEPT, MOST_KEPT))
    return _listed(np.where(is_absent, 0, taus_s))


def _listed(values: Floats) -> float | list[float]:
    """From [position, kernel]: one value, one for each kernel, or one for each neuron."""
    if np.allclose(values, values[0, 0], 1e-9, 0):
        return float(values[0, 0])
    if np.allclose(values, values[0], 1e-9, 0):
        return values[0].tolist()
    return values.ravel().tolist()
