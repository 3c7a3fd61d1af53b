"""A layer while it runs: its plan, what it has learnt, and all that a reset clears."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.rule import HISTORY
from trispike.model.network.state import LayerState
from trispike.model.plan.registers import LayerPlan, Registers, Tables
from trispike.model.plan.structure import LayerShape

# The rows of `Layer.neurons`.
POTENTIAL, CURRENT, FATIGUE, DEAF_STEPS, SPIKES, PEAK = range(6)
# The columns of a list of spikes. A list in which every count is 1 may lack the last.
STEP, INDEX, COUNT = range(3)

STATUS = np.dtype(
    [
        ("seed", np.int64),
        ("sample", np.int64),  # its number
        ("is_learning", np.int64),
        ("is_watched", np.int64),  # the potentials before each reset are kept, as PEAK
        ("step", np.int64),  # the latest that has passed in this sample
        ("idle_steps", np.int64),  # since the last update, up to the layer's longest gap
        ("slot", np.int64),  # of `recent`, for this step
        ("clock", np.int64),  # the rule's, which skips what no history can tell
        ("is_stale", np.int64),  # the histories are from before a reset
        ("position", np.int64),  # the one that learns
        ("source_count", np.int64),  # of `sources`
        ("fired_count", np.int64),  # of `fired`
        ("is_saturated", np.int64),
        ("spikes", np.int64),  # these two are totals, which no reset clears
        ("operations", np.int64),
    ]
)


class Layer(NamedTuple):
    shape: LayerShape
    registers: Registers
    tables: Tables
    weights: NDArray[np.uint16]
    adaptation: NDArray[np.uint32]
    status: NDArray[np.void]
    """One record of `STATUS`."""
    neurons: NDArray[np.int64]
    """[quantity, neuron]. SPIKES are those of the latest update."""
    drive: NDArray[np.int32]
    """Each neuron's sum of weights in this step."""
    recent: NDArray[np.int64]
    """[slot, spike, column]: the inputs of the last steps, for the delay taps."""
    recent_sizes: NDArray[np.int64]
    pre: NDArray[np.void]
    """The history of each source, at the position that learns."""
    post: NDArray[np.void]
    sources: NDArray[np.int64]
    """Those that spike in this step, at that position."""
    fired: NDArray[np.int64]
    """The kernels that have a history."""
    randoms: NDArray[np.uint32]
    """Room for those of one neuron's synapses: drawn together, they are drawn much faster."""

    @classmethod
    def of(cls, plan: LayerPlan, state: LayerState) -> "Layer":
        shape, connection = plan.shape, plan.shape.connection
        slots = connection.longest_delay + 1 if connection.longest_delay else 0
        status = np.zeros(1, STATUS)
        status["is_stale"] = 1
        return cls(
            *plan,
            *state,
            status=status,
            neurons=np.zeros((PEAK + 1, shape.neurons), np.int64),
            drive=np.zeros(shape.neurons, np.int32),
            recent=np.zeros((slots, connection.most_active, COUNT + 1), np.int64),
            recent_sizes=np.zeros(slots, np.int64),
            pre=np.zeros(connection.sources, HISTORY),
            post=np.zeros(shape.kernels, HISTORY),
            sources=np.zeros(connection.sources, np.int64),
            fired=np.zeros(shape.kernels, np.int64),
            randoms=np.zeros(connection.sources, np.uint32),
        )
