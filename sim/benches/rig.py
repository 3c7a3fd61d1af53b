"""What every bench is given, and how it compares the core with the model."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from trispike.hdl.target import Target
from trispike.host.driver import Driver
from trispike.host.link import Transport
from trispike.host.tokens import Tokens, responses_of, tokens_of
from trispike.model.network.golden import Backend, GoldenModel
from trispike.model.network.samples import Response, Sample
from trispike.model.network.state import State
from trispike.model.plan.registers import Plan
from trispike.sim.compare import compare_through
from trispike.sim.stimuli import random_samples, random_state
from trispike.support.errors import RunError


class Simulated(Transport, Protocol):
    @property
    def cycles(self) -> int:
        """Simulated so far."""

    def sightings(self, goes_on: bool = True) -> list[int]: ...


class Rig(NamedTuple):
    """A simulated board, what it was built for, and the seed of a bench's random draws."""

    board: Simulated
    plan: Plan
    target: Target
    seed: int

    def loaded(
        self, plan: Plan | None = None, state: State | None = None
    ) -> tuple[Driver, GoldenModel]:
        """A driver and a model of one network: by default the design's, in a random state."""
        plan = plan or self.plan
        state = state or self.state()
        return Driver(self.board, plan, state), GoldenModel(plan, state)

    def state(self) -> State:
        return random_state(self.plan.structure, self.seed)

    def samples(self, count: int, seed: int | None = None) -> list[Sample]:
        seed = self.seed if seed is None else seed
        return random_samples(self.target.built, count, seed, streams=not self.target.compact)

    def steps(self, wanted: int) -> int:
        """The steps that a bench wants, or as many as the core takes."""
        return min(wanted, self.target.built.most_steps)

    def run_watched(self, plan: Plan, state: State, samples: Sequence[Sample]) -> None:
        """Compares as `verify` does: every step of every layer, not only what the host is told."""
        self.board.sightings()
        mismatches = compare_through(self.board, plan, state, samples).mismatches
        self.board.sightings(goes_on=False)
        if mismatches:
            raise RunError(str(mismatches[0]))

    def expect_results(self, results: Tokens, sample: Sample, model: GoldenModel) -> None:
        found = responses_of(results, [sample], self.plan.structure.classes)
        expect_responses(found, [model.present(sample)])

    def tokens(self, sample: Sample) -> Tokens:
        return tokens_of(sample, self.plan.structure)


def expect(what: str, found: Any, wanted: Any) -> None:
    if not np.array_equal(found, wanted):
        raise RunError(f"{what}: {found} in place of {wanted}")


def expect_between(what: str, found: int | None, least: int, most: int) -> None:
    if found is None or not least <= found <= most:
        raise RunError(f"{what}: {found} is not from {least} to {most}")


def expect_responses(found: Sequence[Response], wanted: Sequence[Response]) -> None:
    expect("the count of responses", len(found), len(wanted))
    for number, (ours, models) in enumerate(zip(found, wanted, strict=True)):
        for field in ("spikes", "scores", "predicted", "saturated"):
            expect(f"{field} of sample {number}", getattr(ours, field), getattr(models, field))
        for our_part, models_part in zip(ours.answers or (), models.answers or (), strict=True):
            expect(f"the answers of sample {number}", our_part, models_part)


def expect_state(core: Backend, model: GoldenModel) -> None:
    for number, layers in enumerate(zip(core.read_state().layers, model.state.layers, strict=True)):
        for name, held, wanted in zip(layers[0]._fields, *layers, strict=True):
            expect(f"the {name} of layer {number}", held, wanted)


def run_both(core: Backend, model: GoldenModel, samples: Sequence[Sample]) -> Sequence[Response]:
    """Runs the samples on both, expects equal responses and states, and returns the responses."""
    responses = core.present_all(samples)
    expect_responses(responses, model.present_all(samples))
    expect_state(core, model)
    return responses
