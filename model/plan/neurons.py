"""A layer's neurons in integers: which terms they have, and the numbers of those."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design, NeuronSection
from trispike.model.plan.decays import decay_table
from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    DECAY_BITS,
    FINE_FRACTION_BITS,
    LAST_STEP,
    THRESHOLD_RANGE_BITS,
    Connection,
    NeuronShape,
    Reset,
    SynapseShape,
)
from trispike.support.errors import InputError

LEAST_REFRACTORY_BITS = 8  # so that a sweep of the period needs no new bitstream
LISTABLE = ("threshold", "bias", "leak_tau_s", "current_tau_s", "fatigue_tau_s")
Values = float | tuple[float, ...]


class Neurons(NamedTuple):
    shape: NeuronShape
    registers: dict[str, int]
    tables: dict[str, NDArray[np.int64]]


class LayerContext(NamedTuple):
    """What a layer's neurons need to know of the layer."""

    connection: Connection
    kernels: int
    synapse: SynapseShape
    learns: bool
    is_first: bool
    spike_share: float
    """What an input's spike is worth: under 1 behind average pooling."""
    by_error: bool = False

    @property
    def is_unsupervised(self) -> bool:
        return self.learns and not self.by_error


def hidden_neurons(layer: Design, context: LayerContext) -> Neurons:
    keys, connection = layer.neuron, context.connection
    reset = Reset[keys.reset.upper().replace("-", "_")]
    if reset != Reset.ZERO and keys.inhibition == "winner":
        raise InputError(
            f'a winner resets every membrane to zero; neuron.reset = "{keys.reset}" needs '
            'neuron.inhibition = "none"'
        )
    if keys.spikes_per_step > 1 and reset != Reset.SUBTRACT:
        raise InputError('neuron.spikes_per_step above 1 needs neuron.reset = "subtract"')
    if np.any(keys.fatigue_tau_s) and not keys.fatigue_rise:
        raise InputError("neuron.fatigue_tau_s needs a neuron.fatigue_rise")
    is_clocked = bool(
        reset != Reset.ZERO
        or np.any(keys.bias)
        or np.any(keys.current_tau_s)
        or keys.fatigue_rise
        or isinstance(keys.leak_tau_s, tuple)
        or connection.recurrent
        or connection.longest_delay
        or context.by_error
    )
    if connection.patch_steps and (is_clocked or isinstance(keys.threshold, tuple)):
        raise InputError(
            "patches have no time in which a bias, a current, fatigue or a subtraction could act, "
            'and no lists of values; set conv.kind = "spiking"'
        )
    neurons = _neurons(layer, "neuron", keys, context, is_clocked, fires=True)
    can_be_forced = context.is_first and context.is_unsupervised and not layer.conv
    shape = neurons.shape._replace(reset=int(reset), can_be_forced=can_be_forced)
    return neurons._replace(shape=shape)


def readout_neurons(design: Design, context: LayerContext) -> Neurons:
    given = design.readout.model_dump(include={"leak_tau_s", "current_tau_s", "bias"})
    is_clocked = context.by_error or any(np.any(values) for values in given.values())
    keys = NeuronSection(threshold=0, inference_threshold=0, inhibition="none", **given)
    return _neurons(design, "readout", keys, context, is_clocked, fires=False)


def _neurons(
    design: Design,
    table: str,
    keys: NeuronSection,
    context: LayerContext,
    is_clocked: bool,
    fires: bool,
) -> Neurons:
    step_s, is_leaky = design.network.step_s, bool(np.any(keys.leak_tau_s))
    synapse = context.synapse
    whole_bits = THRESHOLD_RANGE_BITS + synapse.weight_bits
    fraction_bits = FINE_FRACTION_BITS if is_leaky or is_clocked else synapse.fraction_bits
    fraction_bits = min(fraction_bits, ADAPTATION_BITS - whole_bits)
    threshold_bits = whole_bits + fraction_bits
    has_thresholds = isinstance(keys.threshold, tuple)
    count = _values_per_table(table, keys, context)

    def potentials(key: str, values: Values, most: int = 2**THRESHOLD_RANGE_BITS) -> NDArray:
        """From weight ranges, which must be under `most`, to the unit of a potential."""
        ranges = np.asarray(values) / context.spike_share
        if abs(ranges).max() >= most:
            limit = most * context.spike_share
            raise InputError(f"behind average pooling, {table}.{key} must be under {limit:g}")
        units = np.rint(ranges * 2 ** (synapse.weight_bits + fraction_bits)).astype(np.int64)
        # The design's ranges are open at the top, where rounding could carry.
        return np.minimum(units, (most << (synapse.weight_bits + fraction_bits)) - 1)

    def per_neuron(values: NDArray) -> NDArray[np.int64]:
        return np.resize(values, count).astype(np.int64)

    def kept_shares(taus_s: Values, if_zero: int) -> NDArray[np.int64]:
        """The share that a step keeps. `if_zero` is the share for a time constant of 0."""
        with np.errstate(divide="ignore", over="ignore"):
            shares = np.where(np.asarray(taus_s) > 0, np.exp(-step_s / np.asarray(taus_s)), if_zero)
        return per_neuron(np.rint(shares * 2**DECAY_BITS))

    registers, tables = {}, {}
    if has_thresholds:
        tables["thresholds"] = per_neuron(potentials("threshold", keys.threshold))
    elif fires:
        inference = keys.inference_threshold if context.is_unsupervised else keys.threshold
        registers["learning_threshold"] = int(potentials("threshold", keys.threshold))
        registers["inference_threshold"] = int(potentials("inference_threshold", inference))
    if np.any(keys.bias):
        most_bias = 2 ** (THRESHOLD_RANGE_BITS - 1)
        tables["biases"] = per_neuron(potentials("bias", keys.bias, most_bias))
    if is_leaky and is_clocked:
        tables["potential_decays"] = kept_shares(keys.leak_tau_s, if_zero=int(fires))
    elif is_leaky:
        tau_s = float(np.max(keys.leak_tau_s))
        tables["leak"] = decay_table(design, "neuron.leak_tau_s", tau_s, DECAY_BITS)
    if np.any(keys.current_tau_s):
        tables["current_decays"] = kept_shares(keys.current_tau_s, if_zero=0)
    if keys.fatigue_rise:
        registers["fatigue_rise"] = int(potentials("fatigue_rise", keys.fatigue_rise))
        tables["fatigue_decays"] = kept_shares(keys.fatigue_tau_s, if_zero=1)
    refractory_bits = 0
    if keys.refractory_s:
        registers["deaf_steps"] = _refractory_steps(keys.refractory_s, step_s) + 1
        refractory_bits = max(LEAST_REFRACTORY_BITS, registers["deaf_steps"].bit_length())
    if fires and context.by_error:
        reach = (1 - design.rule.near) * float(np.mean(keys.threshold))
        registers["reach"] = int(potentials("threshold", reach))
    has_adaptation = fires and context.is_unsupervised
    if has_adaptation:
        registers |= _adaptation_registers(keys, context)

    # A potential starts a step at or below its threshold, its own part and its adaptation.
    threshold_terms = 3 if has_thresholds else 2
    most_held = threshold_terms << threshold_bits if fires or is_clocked else 0
    drive_limit = synapse.drive_limit(context.connection.most_spikes(keys.spikes_per_step))
    most_added = drive_limit << (fraction_bits - synapse.fraction_bits)
    shape = NeuronShape(
        fires=fires,
        is_clocked=is_clocked,
        keeps_potential=fires or is_leaky,
        leak_steps=len(tables.get("leak", ())),
        has_leak="potential_decays" in tables,
        has_current="current_decays" in tables,
        has_bias="biases" in tables,
        has_thresholds=has_thresholds,
        has_fatigue="fatigue_decays" in tables,
        has_adaptation=has_adaptation,
        differs_by_position=count > context.kernels,
        reset=int(Reset.ZERO),
        most_spikes=keys.spikes_per_step,
        refractory_bits=refractory_bits,
        winner_takes_all=keys.inhibition == "winner",
        can_be_forced=False,
        fraction_bits=fraction_bits,
        threshold_bits=threshold_bits,
        potential_bits=(most_held + most_added).bit_length(),
    )
    return Neurons(shape, registers, tables)


def _values_per_table(table: str, keys: NeuronSection, context: LayerContext) -> int:
    """One for each kernel, unless a list gives one for each neuron."""
    allowed = {context.kernels, context.kernels * context.connection.positions}
    count = context.kernels
    for key in LISTABLE:
        if isinstance(values := getattr(keys, key), tuple):
            if len(values) not in allowed:
                wanted = " or ".join(map(str, sorted(allowed)))
                raise InputError(f"{table}.{key} has {len(values)} values; give one, or {wanted}")
            count = max(count, len(values))
    return count


def _refractory_steps(period_s: float, step_s: float) -> int:
    if period_s / step_s > LAST_STEP:
        raise InputError(f"neuron.refractory_s is over {LAST_STEP} steps")
    # Rounded up: a neuron is never ready early. The inner rounding hides floating-point error.
    return math.ceil(round(period_s / step_s, 6))


def _adaptation_registers(keys: NeuronSection, context: LayerContext) -> dict[str, int]:
    rise_ranges = keys.adaptation_rise / context.spike_share
    rise = rise_ranges * 2 ** (ADAPTATION_BITS - THRESHOLD_RANGE_BITS)
    tau_samples = keys.adaptation_tau_samples
    lost_share = -math.expm1(-1 / tau_samples) if tau_samples else 0
    return {
        "adapt_in_inference": int(keys.adapt_in_inference),
        "adaptation_rise": round(rise),
        "adaptation_decay": round(lost_share * 2**DECAY_BITS),
    }
