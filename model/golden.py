"""The golden model: what the RTL must equal, bit for bit."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from trispike.model.encoder import encode
from trispike.model.layer import Layer
from trispike.model.readout import read_out
from trispike.model.registers import Registers, Tables
from trispike.model.samples import Events, Learn, Response, Sample
from trispike.model.structure import Structure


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


class Backend(Protocol):
    """The model, or the driver of a virtual or a real board. All give the same results."""

    def present_all(self, samples: Sequence[Sample]) -> list[Response]: ...

    def write_state(self, state: State) -> None: ...

    def read_state(self) -> State: ...


class GoldenModel:
    def __init__(self, setup: Setup, state: State) -> None:
        self.setup = setup
        self.state = state.copy()

    def present(self, sample: Sample) -> Response:
        layer, events = self.begin(sample)
        spikes = layer.run(events)
        return Response(self.classify(sample, layer), spikes[:, :2])

    def present_all(self, samples: Sequence[Sample]) -> list[Response]:
        return [self.present(sample) for sample in samples]

    def write_state(self, state: State) -> None:
        self.state = state.copy()

    def read_state(self) -> State:
        return self.state.copy()

    def begin(self, sample: Sample) -> tuple[Layer, Events]:
        """The layer at rest and its input spikes, for those who want to go step by step."""
        sample.check(self.setup.structure)
        events = sample.stimulus
        if not isinstance(events, Events):
            events = encode(events, self.setup.registers, sample.number)
        learning = Learn.STDP in sample.learn
        weights, adaptation, _ = self.state
        return Layer.at_rest(*self.setup, weights, adaptation, sample.number, learning), events

    def classify(self, sample: Sample, layer: Layer) -> int:
        structure, registers, tables = self.setup
        return read_out(
            structure.readout,
            registers,
            tables.readout_deltas,
            self.state.readout,
            layer.spike_counts,
            sample.number,
            sample.label if Learn.READOUT in sample.learn else None,
        )
