"""A layer's learning rule in integers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design
from trispike.model.plan.decays import decay_table
from trispike.model.plan.device_rule import device_rule
from trispike.model.plan.structure import (
    DECAY_BITS,
    ERROR_BITS,
    FEEDBACK_FRACTION_BITS,
    SLOPE_FRACTION_BITS,
    RuleShape,
    SynapseShape,
    index_bits,
)
from trispike.support.errors import InputError

AMPLITUDES = ("a2_plus", "a3_plus", "a2_minus", "a3_minus")
TRACES = {
    "pre_fast": "tau_plus_s",
    "pre_slow": "tau_x_s",
    "post_fast": "tau_minus_s",
    "post_slow": "tau_y_s",
}
DEPRESSING_TRACES = ("pre_slow", "post_fast")


class Rule(NamedTuple):
    shape: RuleShape
    registers: dict[str, int]
    tables: dict[str, NDArray[np.int64]]


NO_RULE = Rule(RuleShape(), {}, {})


def squares_bits(synapse: SynapseShape, sources: int) -> int:
    return 2 * synapse.read_bits + index_bits(sources)


def stdp_rule(layer: Design, synapse: SynapseShape, sources: int) -> Rule:
    keys = layer.rule
    device = device_rule(layer)
    is_table_rule = device is not None and layer.device.rule == "table"
    interval_steps = layer.device.interval_steps if is_table_rule else 0
    shape = RuleShape.of(layer.network.table_steps, keys.trace_bits, interval_steps)

    shape = shape._replace(by_error=keys.is_gated)
    if keys.is_gated:
        registers = {"feedback": round(keys.feedback * 2**FEEDBACK_FRACTION_BITS)}
    else:
        registers = _normalisation(layer, synapse, sources)
    registers["nearest"] = int(keys.interaction == "nearest" or device is not None)
    if layer.conv:
        registers["patch_mask"] = layer.conv.learn_every - 1
    for name in AMPLITUDES:
        if keys.kind == "pair" and name.startswith("a3"):
            continue
        value = (device.amplitudes[name] if device else getattr(keys, name)) * keys.gain
        if value >= 1:
            key = "device.amplitude" if device else f"rule.{name}"
            raise InputError(f"{key} x (1 + rule.tuning_factor) must be below 1")
        registers[name] = round(value * 2**synapse.amplitude_bits)
    if keys.is_gated and not (registers["a2_plus"] or registers.get("a3_plus")):
        raise InputError(
            "the gated rule's amplitudes round to zero, so nothing would learn; raise rule.a2_plus "
            "or synapse.weight_bits"
        )
    unused = DEPRESSING_TRACES if keys.is_gated else ()
    if device:
        used = {name: table for name, table in device.tables.items() if name not in unused}
        return Rule(shape, registers, used)

    tables = {}
    for name, key in TRACES.items():
        if name in unused:
            continue
        if keys.kind == "pair" and name.endswith("slow"):
            tables[name] = np.zeros(shape.table_steps, np.int64)
        else:
            tables[name] = decay_table(layer, f"rule.{key}", getattr(keys, key), keys.trace_bits)
    return Rule(shape, registers, tables)


def readout_rule(design: Design, synapse: SynapseShape, fraction_bits: int, by_error: bool) -> Rule:
    keys = design.readout
    registers = {
        "sigmoid_sign": int(keys.error == "sigmoid-sign"),
        # At least one level: with none, equal scores would never start to learn.
        "margin": max(1, round(keys.margin * 2**keys.weight_bits)) << fraction_bits,
        "rate": max(1, round(keys.rate * 2**synapse.amplitude_bits)),
        "tolerance": round(keys.tolerance * 2**ERROR_BITS),
    }
    return Rule(RuleShape(by_error=by_error), registers, {})


def _normalisation(layer: Design, synapse: SynapseShape, sources: int) -> dict[str, int]:
    keys = layer.normalisation
    squares = sources * (keys.target_rms * 2**synapse.weight_bits) ** 2
    target = squares / 2 ** (2 * synapse.weight_bits + index_bits(sources))
    slope = keys.cap / (keys.band * target)
    return {
        "squares_target": round(target * 2**DECAY_BITS),
        "shrink_slope": max(1, round(slope * 2**SLOPE_FRACTION_BITS)),
        "shrink_cap": round(keys.cap * 2**DECAY_BITS) if keys.enabled else 0,
    }
