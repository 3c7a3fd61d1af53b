"""The numbers that load at run time. Each says which layers have it, and how wide it is there."""

import typing
from collections.abc import Callable
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    CHANCE_BITS,
    DECAY_BITS,
    ERROR_BITS,
    SPREAD_BITS,
    STUCK_BITS,
    LayerShape,
    Structure,
)

WORD_BITS = 32
NO_TABLE = np.empty(0, np.int64)


class Spec(NamedTuple):
    """A register's width, its description in the generated files, and which layers have it."""

    bits: int | Callable[[LayerShape], int]
    meaning: str
    is_needed: Callable[[LayerShape], bool] = lambda layer: True


class Shared(NamedTuple):
    """The registers of the whole network. All but the seed are the encoder's."""

    seed: Annotated[int, Spec(32, "Key of every random number")]
    poisson: Annotated[int, Spec(1, "1 for the Poisson code, 0 for the regular one")]
    steps: Annotated[int, Spec(16, "Steps that an image lasts")]
    spikes_per_step: Annotated[int, Spec(24, "Input spikes asked for per step, in 1/256")]
    max_scale: Annotated[
        int, Spec(CHANCE_BITS + 1, "Highest chance per step and grey level, in 2^-24")
    ]


def _threshold_bits(layer: LayerShape) -> int:
    return layer.neuron.threshold_bits


def _amplitude_bits(layer: LayerShape) -> int:
    return layer.synapse.amplitude_bits


def _refractory_bits(layer: LayerShape) -> int:
    return layer.neuron.refractory_bits


def _margin_bits(layer: LayerShape) -> int:
    return 24 + layer.neuron.fraction_bits


def _fires(layer: LayerShape) -> bool:
    return layer.neuron.fires


def _has_fatigue(layer: LayerShape) -> bool:
    return layer.neuron.has_fatigue


def _has_stdp(layer: LayerShape) -> bool:
    return layer.learns and layer.neuron.fires


def _has_traces(layer: LayerShape) -> bool:
    return _has_stdp(layer) and not layer.rule.interval_bits


def _is_gated(layer: LayerShape) -> bool:
    return layer.is_gated


def _is_ungated(layer: LayerShape) -> bool:
    return _has_stdp(layer) and not layer.is_gated


def _has_ungated_traces(layer: LayerShape) -> bool:
    return _has_traces(layer) and not layer.is_gated


def _finds_errors(layer: LayerShape) -> bool:
    return _is_taught(layer) and layer.rule.by_error


def _learns_patches(layer: LayerShape) -> bool:
    return layer.learns and layer.is_patches


def _is_taught(layer: LayerShape) -> bool:
    return layer.learns and not layer.neuron.fires


def _has_curves(layer: LayerShape) -> bool:
    return layer.synapse.channels > 0


def _has_varied_steps(layer: LayerShape) -> bool:
    return _has_curves(layer) or layer.synapse.has_own_steps


def _has_cells(layer: LayerShape) -> bool:
    return layer.synapse.has_cells


def _has_own_weights(layer: LayerShape) -> bool:
    return layer.synapse.spare_bits > 0


def _is_hybrid(layer: LayerShape) -> bool:
    return layer.synapse.channels == 2


class Registers(NamedTuple):
    """The registers of one layer. One that its structure lacks is 0."""

    learning_threshold: Annotated[
        int, Spec(_threshold_bits, "Threshold while STDP is on", _is_ungated)
    ] = 0
    inference_threshold: Annotated[
        int, Spec(_threshold_bits, "Threshold while it is off", _fires)
    ] = 0
    adapt_in_inference: Annotated[
        int, Spec(1, "Add the adaptation while it is off too", _is_ungated)
    ] = 0
    adaptation_rise: Annotated[
        int, Spec(ADAPTATION_BITS, "Rise per spike, in 2^-22 ranges", _is_ungated)
    ] = 0
    adaptation_decay: Annotated[
        int, Spec(DECAY_BITS, "Share lost per sample, in 2^-16", _is_ungated)
    ] = 0
    fatigue_rise: Annotated[
        int, Spec(_threshold_bits, "Fatigue added by a spike", _has_fatigue)
    ] = 0
    deaf_steps: Annotated[
        int, Spec(_refractory_bits, "From a spike to the next step that is heard")
    ] = 0
    nearest: Annotated[int, Spec(1, "1 sets traces to one at a spike, 0 adds one", _has_traces)] = 0
    a2_plus: Annotated[
        int, Spec(_amplitude_bits, "Pair potentiation, in 2^-12 levels", _has_stdp)
    ] = 0
    a3_plus: Annotated[
        int, Spec(_amplitude_bits, "Triplet potentiation, likewise", _has_traces)
    ] = 0
    a2_minus: Annotated[int, Spec(_amplitude_bits, "Pair depression, likewise", _is_ungated)] = 0
    a3_minus: Annotated[
        int, Spec(_amplitude_bits, "Triplet depression, likewise", _has_ungated_traces)
    ] = 0
    squares_target: Annotated[
        int, Spec(DECAY_BITS, "Top 16 bits of the sum of squares to hold", _is_ungated)
    ] = 0
    shrink_slope: Annotated[
        int, Spec(16, "Shrink per unit above that target, in 1/16", _is_ungated)
    ] = 0
    shrink_cap: Annotated[
        int, Spec(DECAY_BITS, "Largest shrink, in 2^-16; 0 for none", _is_ungated)
    ] = 0
    patch_mask: Annotated[
        int, Spec(16, "One position in this plus one learns", _learns_patches)
    ] = 0
    sigmoid_sign: Annotated[int, Spec(1, "The error: 1 sigmoid-sign, 0 the other", _is_taught)] = 0
    margin: Annotated[int, Spec(_margin_bits, "Score that is enough", _is_taught)] = 0
    rate: Annotated[int, Spec(_amplitude_bits, "Nudge per spike, in 2^-12 levels", _is_taught)] = 0
    bursts_per_range: Annotated[int, Spec(8, "Bursts for a nudge of the range", _has_curves)] = 0
    cycle_spread: Annotated[
        int,
        Spec(SPREAD_BITS, "Half-width of the cycle-to-cycle spread, in 1/256", _has_varied_steps),
    ] = 0
    refresh: Annotated[int, Spec(1, "Refresh a synapse when a channel runs out", _is_hybrid)] = 0
    reach: Annotated[
        int, Spec(_threshold_bits, "Learn this far below the threshold", _is_gated)
    ] = 0
    feedback: Annotated[
        int, Spec(16, "Factor of the error that comes back, in 1/256", _is_gated)
    ] = 0
    tolerance: Annotated[
        int, Spec(ERROR_BITS, "Error that is ignored, in 1/256", _finds_errors)
    ] = 0
    cell_seed: Annotated[int, Spec(32, "Key of the cells and their noise", _has_cells)] = 0
    stuck_off: Annotated[
        int, Spec(STUCK_BITS + 1, "Cells stuck low, in 2^-16", _has_own_weights)
    ] = 0
    stuck_on: Annotated[
        int, Spec(STUCK_BITS + 1, "Cells stuck high, likewise", _has_own_weights)
    ] = 0


class Tables(NamedTuple):
    """The look-up tables of one layer. One that its structure lacks is empty."""

    pre_fast: NDArray[np.int64] = NO_TABLE
    pre_slow: NDArray[np.int64] = NO_TABLE
    post_fast: NDArray[np.int64] = NO_TABLE
    post_slow: NDArray[np.int64] = NO_TABLE
    leak: NDArray[np.int64] = NO_TABLE
    intervals: NDArray[np.int64] = NO_TABLE
    deltas: NDArray[np.int64] = NO_TABLE
    edges: NDArray[np.int64] = NO_TABLE
    lines: NDArray[np.int64] = NO_TABLE
    """For a layer that does not learn, only the host needs it."""
    ratios: NDArray[np.int64] = NO_TABLE
    paces: NDArray[np.int64] = NO_TABLE
    noises: NDArray[np.int64] = NO_TABLE
    pulse_counts: NDArray[np.int64] = NO_TABLE
    """Only the model needs it: the pulses of a burst, then of a refresh to each sum of channels."""
    # These have an item for each kernel, or for each neuron.
    thresholds: NDArray[np.int64] = NO_TABLE
    biases: NDArray[np.int64] = NO_TABLE
    potential_decays: NDArray[np.int64] = NO_TABLE
    current_decays: NDArray[np.int64] = NO_TABLE
    fatigue_decays: NDArray[np.int64] = NO_TABLE


class LayerPlan(NamedTuple):
    shape: LayerShape
    registers: Registers
    tables: Tables


class Plan(NamedTuple):
    """A design in integers: what is generated, and what is loaded."""

    structure: Structure
    shared: Shared
    layers: tuple[LayerPlan, ...]

    def with_shared(self, **numbers: int) -> "Plan":
        return self._replace(shared=self.shared._replace(**numbers))

    def with_registers(self, number: int, **numbers: int) -> "Plan":
        layer = self.layers[number]
        return self.with_layer(layer._replace(registers=layer.registers._replace(**numbers)))

    def with_tables(self, number: int, tables: Tables) -> "Plan":
        return self.with_layer(self.layers[number]._replace(tables=tables))

    def with_layer(self, layer: LayerPlan) -> "Plan":
        layers = list(self.layers)
        layers[layer.shape.number] = layer
        return self._replace(layers=tuple(layers))


@cache
def specs_of(record: type) -> dict[str, Spec]:
    hints = typing.get_type_hints(record, include_extras=True)
    return {name: typing.get_args(hint)[1] for name, hint in hints.items()}


def register_bits(layer: LayerShape) -> dict[str, int]:
    """The registers that this layer has."""
    widths = {
        name: spec.bits(layer) if callable(spec.bits) else spec.bits
        for name, spec in specs_of(Registers).items()
        if spec.is_needed(layer)
    }
    return {name: bits for name, bits in widths.items() if bits}


def shared_bits(structure: Structure) -> dict[str, int]:
    """The shared registers that this network has. Every network has the seed."""
    specs = specs_of(Shared)
    names = specs if structure.has_encoder else ["seed"]
    return {name: typing.cast(int, specs[name].bits) for name in names}
