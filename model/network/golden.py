"""The golden model: what the RTL must equal, bit for bit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.encoder import encode
from trispike.model.network.layer import Layer
from trispike.model.network.patches import learning_patches, spike_raster, winners
from trispike.model.network.readout import read_out
from trispike.model.network.samples import Events, Learn, Response, Sample
from trispike.model.plan.registers import Registers, Tables, Window, blocks
from trispike.model.plan.structure import Structure

NO_SPIKES = np.empty((0, 3), np.int64)
# Called after each step with its number and its rows of (step, neuron, margin); first with None.
Watch = Callable[[int | None, NDArray[np.int64]], None]


class Setup(NamedTuple):
    """A design in integers: what is generated, and what is loaded."""

    structure: Structure
    registers: Registers
    tables: Tables


class State(NamedTuple):
    """All that the core learns."""

    weights: NDArray[np.uint16]
    adaptation: NDArray[np.uint32]
    readout: NDArray[np.uint16]

    def copy(self) -> "State":
        return State(self.weights.copy(), self.adaptation.copy(), self.readout.copy())


def loaded_items(setup: Setup, state: State) -> dict[Window, NDArray[np.uint32]]:
    """All that a host writes to a core, each as [row, column]."""
    contents = setup.tables._asdict() | state._asdict()
    items = {Window.REGISTERS: np.array([setup.registers], np.uint32)}
    for window, block in blocks(setup.structure).items():
        values = np.asarray(contents[window.name.lower()], np.int64) & (1 << block.bits) - 1
        items[window] = values.astype(np.uint32).reshape(block.rows, block.columns)
    return items


class Backend(Protocol):
    """The model, or the driver of a virtual or a real board. All give the same results."""

    def present_all(self, samples: Sequence[Sample]) -> list[Response]: ...

    def write_state(self, state: State) -> None: ...

    def read_state(self) -> State: ...


class GoldenModel:
    def __init__(self, setup: Setup, state: State) -> None:
        self.setup = setup
        self.state = state.copy()

    def present(self, sample: Sample, watch: Watch | None = None) -> Response:
        structure, registers, tables = self.setup
        sample.check(structure)
        events = sample.stimulus
        if not isinstance(events, Events):
            events = encode(events, registers, sample.number)
        learning = Learn.STDP in sample.learn
        layer = self._layer(sample, learning)
        if learning:
            layer.decay_adaptation()
        if watch:
            watch(None, NO_SPIKES)

        if not structure.neurons:
            spikes = NO_SPIKES
        elif structure.is_conv:
            raster = spike_raster(structure.conv, events)
            for patch in learning_patches(layer, raster) if learning else ():
                _run(self._layer(sample, learning), patch, watch)
            spikes = winners(self._layer(sample, learning=False), raster)
            if watch:
                for row in spikes:  # numbered as the steps after those of the last patch
                    watch(structure.conv.positions * structure.conv.steps + int(row[0]), row[None])
        else:
            spikes = _run(layer, events, watch)

        fired = spikes if structure.neurons else events.inputs
        counts = np.bincount(fired[:, 1], minlength=structure.features)
        label = sample.label if Learn.READOUT in sample.learn else None
        predicted = read_out(
            *(structure.readout, registers, tables.readout_deltas, self.state.readout),
            *(counts, sample.number, label),
        )
        return Response(predicted, (NO_SPIKES if sample.quiet else spikes)[:, :2])

    def present_all(self, samples: Sequence[Sample]) -> list[Response]:
        return [self.present(sample) for sample in samples]

    def write_state(self, state: State) -> None:
        self.state = state.copy()

    def read_state(self) -> State:
        return self.state.copy()

    def _layer(self, sample: Sample, learning: bool) -> Layer:
        weights, adaptation, _ = self.state
        return Layer.at_rest(*self.setup, weights, adaptation, sample.number, learning)


def _run(layer: Layer, events: Events, watch: Watch | None) -> NDArray[np.int64]:
    if watch is None:
        return layer.run(events)
    spikes, (inputs, forced) = [NO_SPIKES], events
    for step in np.union1d(inputs[:, 0], forced[:, 0]).tolist():
        spikes.append(layer.run(Events(inputs[inputs[:, 0] == step], forced[forced[:, 0] == step])))
        watch(step, spikes[-1])
    return np.concatenate(spikes)
