"""A layer while it runs: its plan, what it has learnt, and all that a reset clears."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.cells import cell_words, read_weights
from trispike.model.network.rule import HISTORY
from trispike.model.network.state import LayerState
from trispike.model.plan.registers import LayerPlan, Registers, Tables
from trispike.model.plan.structure import LayerShape

# The rows of `Layer.neurons`. DEAF_STEPS counts down the refractory period. PEAK is the potential
# before any reset, and is kept only while the layer is watched.
POTENTIAL, CURRENT, FATIGUE, DEAF_STEPS, SPIKES, PEAK = range(6)
# The columns of a list of spikes. A list in which every count is 1 may lack the last.
STEP, INDEX, COUNT = range(3)

# No reset clears these. The last three count a device's use: the weights read, and the pulses.
TOTALS = ("spikes", "operations", "weight_sum", "up_pulses", "down_pulses")
STATUS = np.dtype(
    [
        ("seed", np.int64),
        ("sample", np.int64),  # the present sample's number
        ("is_learning", np.int64),
        ("is_watched", np.int64),  # the potentials before each reset are kept, as PEAK
        ("step", np.int64),  # the latest that has passed in this sample
        ("idle_steps", np.int64),  # since the last update, up to the layer's longest gap
        ("slot", np.int64),  # where this step's inputs are in `recent`
        ("clock", np.int64),  # the rule's time, in which long silences are cut short
        ("is_stale", np.int64),  # the histories are from before a reset
        ("position", np.int64),  # the one that learns
        ("source_count", np.int64),  # how much of `sources` is in use
        ("fired_count", np.int64),  # how much of `fired` is in use
        ("is_saturated", np.int64),
        *((name, np.int64) for name in TOTALS),
    ]
)
CELL = np.dtype([("word", np.uint32), ("pulses", np.int64)], align=True)
NO_CELLS, NO_WEIGHTS = np.empty((0, 0), CELL), np.empty((0, 0), np.int16)


class Layer(NamedTuple):
    """A named tuple of arrays, so that compiled functions can take it and change it in place."""

    shape: LayerShape
    registers: Registers
    tables: Tables
    weights: NDArray[np.uint16]
    adaptation: NDArray[np.uint32]
    cells: NDArray[np.void]
    """On a device, a record of `CELL` for each synapse."""
    own_weights: NDArray[np.int16]
    """If cells differ, each one's weight. `weights` then holds only the states behind these."""
    status: NDArray[np.void]
    """One record of `STATUS`."""
    neurons: NDArray[np.int64]
    """[quantity, neuron]. SPIKES are those of the latest update."""
    drive: NDArray[np.int32]
    """Each neuron's sum of weights in this step."""
    read_counts: NDArray[np.int64]
    """With read noise: how many weights are in the sums of each position."""
    recent: NDArray[np.int64]
    """[slot, spike, column]: the inputs of the last steps, for the delay taps."""
    recent_sizes: NDArray[np.int64]
    pre: NDArray[np.void]
    """The history of each source, at the position that learns."""
    post: NDArray[np.void]
    """The history of each kernel."""
    sources: NDArray[np.int64]
    """The sources that spike in this step, at that position."""
    fired: NDArray[np.int64]
    """The kernels that have a history."""
    randoms: NDArray[np.uint32]
    """Scratch for the random words of one neuron's synapses, which are faster drawn together."""

    @classmethod
    def of(cls, plan: LayerPlan, state: LayerState) -> "Layer":
        synapse, own_weights = plan.shape.synapse, NO_WEIGHTS
        cells: np.ndarray = NO_CELLS
        if synapse.channels or synapse.has_cells:
            cells = np.zeros(state.weights.shape, CELL)
        if synapse.has_cells:
            cells["word"] = cell_words(plan)
        if synapse.spare_bits:
            own_weights = read_weights(plan, state.weights).astype(np.int16)
        return cls._allocated(plan, state, cells, own_weights)

    @property
    def plan(self) -> LayerPlan:
        return LayerPlan(self.shape, self.registers, self.tables)

    def at_rest(self) -> "Layer":
        """A new layer that shares with this one only what has been learnt, and the seed."""
        learnt = LayerState(self.weights, self.adaptation)
        own = self._allocated(self.plan, learnt, self.cells, self.own_weights)
        own.status[0]["seed"] = self.status[0]["seed"]
        return own

    def load(self, state: LayerState) -> None:
        self.weights[:], self.adaptation[:] = state
        if self.shape.synapse.spare_bits:
            self.own_weights[:] = read_weights(self.plan, self.weights)

    @classmethod
    def _allocated(
        cls,
        plan: LayerPlan,
        state: LayerState,
        cells: NDArray[np.void],
        own_weights: NDArray[np.int16],
    ) -> "Layer":
        shape, connection = plan.shape, plan.shape.connection
        slots = connection.longest_delay + 1 if connection.longest_delay else 0
        noisy_positions = connection.positions if shape.synapse.has_noise else 0
        status = np.zeros(1, STATUS)
        status["is_stale"] = 1
        return cls(
            *plan,
            *state,
            cells=cells,
            own_weights=own_weights,
            status=status,
            neurons=np.zeros((PEAK + 1, shape.neurons), np.int64),
            drive=np.zeros(shape.neurons, np.int32),
            read_counts=np.zeros(noisy_positions, np.int64),
            recent=np.zeros((slots, connection.most_active, COUNT + 1), np.int64),
            recent_sizes=np.zeros(slots, np.int64),
            pre=np.zeros(connection.sources, HISTORY),
            post=np.zeros(shape.kernels, HISTORY),
            sources=np.zeros(connection.sources, np.int64),
            fired=np.zeros(shape.kernels, np.int64),
            randoms=np.zeros(max(connection.sources, shape.kernels), np.uint32),
        )
