"""What every bench is given, and how it compares the core with the model."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from trispike.hdl.target import Target
from trispike.host.driver import Driver
from trispike.host.link import Transport
from trispike.model.design.keys import Design
from trispike.model.network.golden import Backend, GoldenModel, Setup, State
from trispike.model.network.samples import Response, Sample
from trispike.model.plan.quantise import quantise
from trispike.sim.stimuli import random_state
from trispike.support.errors import RunError


class Clocked(Transport, Protocol):
    @property
    def cycles(self) -> int:
        """Simulated so far."""


class Rig(NamedTuple):
    board: Clocked
    design: Design
    target: Target
    seed: int

    def loaded(
        self, setup: Setup | None = None, state: State | None = None
    ) -> tuple[Driver, GoldenModel]:
        """By default the design's own numbers, and a random state."""
        setup, state = setup or quantise(self.design), state or random_state(self.design, self.seed)
        return Driver(self.board, setup, state), GoldenModel(setup, state)


def expect(what: str, found: Any, wanted: Any) -> None:
    if not np.array_equal(found, wanted):
        raise RunError(f"{what}: {found} in place of {wanted}")


def expect_responses(found: Sequence[Response], wanted: Sequence[Response]) -> None:
    expect("the count of responses", len(found), len(wanted))
    for number, (ours, models) in enumerate(zip(found, wanted, strict=True)):
        expect(f"the spikes of sample {number}", ours.spikes, models.spikes)
        expect(f"the class of sample {number}", ours.predicted, models.predicted)


def expect_state(core: Backend, model: GoldenModel) -> None:
    for name, held, wanted in zip(State._fields, core.read_state(), model.state, strict=True):
        expect(f"the {name}", held, wanted)


def run_both(core: Backend, model: GoldenModel, samples: Sequence[Sample]) -> list[Response]:
    """Returns the core's responses, which are also the model's."""
    responses = core.present_all(samples)
    expect_responses(responses, model.present_all(samples))
    expect_state(core, model)
    return responses
