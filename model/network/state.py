"""All that a network learns, and what it is before any learning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers
from trispike.model.network.cells import read_weights
from trispike.model.network.random import Purpose, in_layer, random_words
from trispike.model.network.synapse import states_of
from trispike.model.plan.memory_map import LEARNT, memory_map
from trispike.model.plan.registers import LayerPlan, Plan
from trispike.model.plan.structure import LayerShape, Structure

NO_ADAPTATION = np.empty(0, np.uint32)
INITIAL_FRACTION_BITS = 8


class LayerState(NamedTuple):
    weights: NDArray[np.uint16]
    """[source, kernel]: the synapses' states, which `read_weights` turns into weights."""
    adaptation: NDArray[np.uint32] = NO_ADAPTATION
    """Each kernel's. It is empty unless the layer learns by STDP without labels."""


class State(NamedTuple):
    weights: NDArray[np.uint16]
    """These and `adaptation` are the first hidden layer's. Without one they are empty."""
    adaptation: NDArray[np.uint32]
    readout: NDArray[np.uint16]
    deeper: tuple[LayerState, ...] = ()
    """The hidden layers after the first."""

    @classmethod
    def of(cls, layers: Sequence[LayerState]) -> "State":
        """From the state of each layer, with the read-out's last."""
        *hidden, (readout, _) = layers
        first = hidden[0] if hidden else LayerState(np.empty((len(readout), 0), np.uint16))
        return cls(*first, readout, tuple(hidden[1:]))

    @property
    def layers(self) -> list[LayerState]:
        """The state of each layer, with the read-out's last."""
        first = [LayerState(self.weights, self.adaptation)] if self.weights.size else []
        return [*first, *self.deeper, LayerState(self.readout)]

    def copy(self) -> "State":
        return State.of(
            [
                LayerState(np.array(weights, np.uint16, order="C"), np.array(adaptation, np.uint32))
                for weights, adaptation in self.layers
            ]
        )


def initial_state(design: Design, structure: Structure) -> State:
    layers = [
        LayerState(
            _uniform(design, shape, layer.synapse.initial_low, layer.synapse.initial_high),
            initial_adaptation(shape),
        )
        for layer, shape in zip(hidden_layers(design), structure.hidden, strict=True)
    ]
    return State.of([*layers, LayerState(_initial_readout(design, structure.readout))])


def initial_adaptation(shape: LayerShape) -> NDArray[np.uint32]:
    return np.zeros(shape.kernels if shape.neuron.has_adaptation else 0, np.uint32)


def _initial_readout(design: Design, shape: LayerShape) -> NDArray[np.uint16]:
    if spread := design.readout.initial_spread:
        return _uniform(design, shape, 0.5 - spread, 0.5 + spread)
    zero_level = 1 << (shape.synapse.weight_bits - 1)
    return states_of(shape.synapse, np.full((shape.connection.sources, shape.kernels), zero_level))


def _uniform(
    design: Design, shape: LayerShape, low_share: float, high_share: float
) -> NDArray[np.uint16]:
    """Random states, with levels that are uniform between these two shares of the range."""
    sources, kernels = np.arange(shape.connection.sources), np.arange(shape.kernels)
    purpose = in_layer(shape.number, Purpose.INITIAL_WEIGHT.value)
    words = random_words(design.training.seed, purpose, 0, sources, kernels)
    top = (1 << shape.synapse.weight_bits) - 1
    low, high = (round(share * top * 2**INITIAL_FRACTION_BITS) for share in (low_share, high_share))
    uniform = words >> 16  # from 0 to 1, in 2**-16
    dither = words & ((1 << INITIAL_FRACTION_BITS) - 1)
    fine_levels = low + ((uniform * (high - low)) >> 16)
    return states_of(shape.synapse, (fine_levels + dither) >> INITIAL_FRACTION_BITS)


def loaded_items(plan: Plan, state: State) -> dict[str, NDArray[np.uint32]]:
    """All that a host writes to a core, by its name in the memory map, each as [row, column]."""
    learnt, items = state.layers, {}
    for memory in memory_map(plan.structure).values():
        if memory.layer is None:
            values: ArrayLike = [register.value_in(plan) for register in memory.registers]
        elif memory.field == "weights":
            values = _memory_words(plan.layers[memory.layer], learnt[memory.layer].weights)
        elif memory.field in LEARNT:
            values = getattr(learnt[memory.layer], memory.field)
        else:
            values = getattr(plan.layers[memory.layer].tables, memory.field)
        rows, columns, bits, _ = memory.block
        unsigned = np.asarray(values, np.int64) & ((1 << bits) - 1)
        items[memory.name] = unsigned.astype(np.uint32).reshape(rows, columns)
    return items


def _memory_words(plan: LayerPlan, states: NDArray[np.uint16]) -> np.ndarray:
    """Where cells have their own weights, the core keeps each above its state."""
    synapse = plan.shape.synapse
    if not synapse.spare_bits:
        return states
    return (read_weights(plan, states) << synapse.state_bits) | states
