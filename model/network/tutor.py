"""Learning by errors: takes the gated layers and the read-out through a sample together.

With one label, the sample has run once and has been answered. If the error is large it runs again,
and the layers learn. With labels for steps, each step is answered and learnt before the next.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.network import errors, gated, learner
from trispike.model.network.competition import compete
from trispike.model.network.connections import gather
from trispike.model.network.jit import compiled, of_fixed_types
from trispike.model.network.layer import Spikes, advance_to, after, begin, of_step
from trispike.model.network.neurons import integrate, measure_excess
from trispike.model.network.readout import add_scores, tally_spikes
from trispike.model.network.runtime import COUNT, Layer
from trispike.model.network.samples import NO_STEPS, UNLABELLED, Learn, Sample
from trispike.model.plan.structure import MAX_GATED_LAYERS

SPARE_ROWS = 4096  # in the list of spikes, beyond those of one step
NO_SCORES = np.empty((0, 0), np.int64)


class Workspace(NamedTuple):
    """The gated layers and then the read-out, with working arrays that have a row for each."""

    layers: tuple[Layer, ...]
    """Padded to one length with the read-out, so that one compiled loop serves every network."""
    gated: int
    """How many gated layers there are, and so the read-out's index."""
    learns: NDArray[np.bool_]
    errors: NDArray[np.int64]
    excess: NDArray[np.int64]
    spikes: NDArray[np.int64]
    """[layer, spike, column], of the latest step."""
    spike_counts: NDArray[np.int64]
    tallies: NDArray[np.int64]
    """How often each of the read-out's inputs has spiked since the last answer."""


class Run(NamedTuple):
    """A pass through a sample."""

    inputs: Spikes
    slowing: int
    asks: NDArray[np.int64] = NO_STEPS
    labels: NDArray[np.int64] = NO_STEPS
    scores: NDArray[np.int64] = NO_SCORES
    """[answer, class]. A second pass has none: its errors stay, and the read-out has no part."""


class Tutor:
    def __init__(self, layers: Sequence[Layer]) -> None:
        """`layers` are all of the network's."""
        self.layers = [layer for layer in layers if layer.shape.rule.by_error]
        count = len(self.layers)
        widest = max(layer.shape.kernels for layer in self.layers)
        padding = [layers[-1]] * (MAX_GATED_LAYERS + 1 - count)
        self._work = Workspace(
            (*self.layers, *padding),
            gated=count - 1,
            learns=np.zeros(count, np.bool_),
            errors=np.zeros((count, widest), np.int64),
            excess=np.zeros((count, widest), np.int64),
            spikes=np.zeros((count, widest, COUNT + 1), np.int64),
            spike_counts=np.zeros(count, np.int64),
            tallies=np.zeros(len(layers[-1].weights), np.int64),
        )
        self._spike_buffer = np.empty((widest + SPARE_ROWS, COUNT + 1), np.int64)

    def choose_learners(self, sample: Sample) -> None:
        for index, layer in enumerate(self.layers[:-1]):
            is_chosen = sample.layer in (None, layer.shape.number)
            self._work.learns[index] = is_chosen and Learn.STDP in sample.learn
        self._work.learns[-1] = Learn.READOUT in sample.learn

    def learn_from_label(self, sample: Sample, features: Spikes, scores: NDArray[np.int64]) -> bool:
        """Teaches the read-out a sample's one label. Returns whether a second pass is due."""
        work = self._work
        is_wrong = _learn_from_sample(
            work, features, scores, int(sample.label), int(sample.slowing)
        )
        return is_wrong and bool(work.learns[:-1].any())

    def run(self, run: Run, start: int, steps: int) -> Spikes:
        """Returns the spikes of the last gated layer."""
        self._begin(run, start)
        parts, is_done = [], False
        while not is_done:
            listed, is_done = _take_steps(self._work, run, steps, self._spike_buffer)
            parts.append(self._spike_buffer[:listed].copy())
        return np.concatenate(parts)

    def run_by_steps(self, run: Run, start: int, steps: int) -> Iterator[list[Spikes]]:
        """Gives each gated layer's spikes after each step."""
        self._begin(run, start)
        work = self._work
        for step in range(steps):
            _take_steps(work, run, step + 1, self._spike_buffer)
            counts = work.spike_counts[: work.gated]
            yield [spikes[:count].copy() for spikes, count in zip(work.spikes, counts)]  # noqa: B905

    def _begin(self, run: Run, start: int) -> None:
        self._work.tallies[:] = 0
        for layer, learns in zip(self.layers, self._work.learns.tolist(), strict=True):
            if layer.shape.is_gated or len(run.scores):
                _begin(layer, start, learns and layer.shape.is_gated)


@of_fixed_types
@compiled
def _begin(layer: Layer, start: int, keeps_traces: bool) -> None:
    begin(layer, start)
    if keeps_traces and layer.status[0]["is_stale"]:
        learner.forget(layer)


@of_fixed_types
@compiled
def _take_steps(work: Workspace, run: Run, end_step: int, out: Spikes) -> tuple[int, bool]:
    """Goes on up to `end_step`, or until another step might not fit in `out`.

    Returns how many spikes it has listed, and whether it has reached the end.
    """
    last_step = work.layers[0].status[0]["step"]
    next_input = after(run.inputs, last_step)
    answer = _count_up_to(run.asks, last_step)
    listed = 0
    has_readout = len(run.scores) > 0
    running_layers = work.gated + 1 if has_readout else work.gated
    for step in range(last_step + 1, end_step):
        if listed + work.spikes.shape[1] > len(out):
            return listed, False
        arriving = of_step(run.inputs, next_input, step)
        next_input += len(arriving)
        for index in range(running_layers):
            layer = work.layers[index]
            _integrate(layer, step, arriving, work.learns[index] and index < work.gated)
            if index < work.gated:
                measure_excess(layer, 0, work.excess[index])
                count = compete(layer, step, 0, arriving[:0], work.spikes[index])
                work.spike_counts[index] = count
                arriving = work.spikes[index][:count]
            else:
                add_scores(layer, run.scores[answer])
                tally_spikes(arriving, work.tallies)
        if work.gated:  # `arriving` now holds the last gated layer's spikes
            for row in range(len(arriving)):
                for column in range(COUNT + 1):
                    out[listed, column] = arriving[row, column]
                listed += 1

        if has_readout:
            work.errors[:] = 0
        if answer < len(run.asks) and run.asks[answer] == step:
            if run.labels[answer] != UNLABELLED:
                _learn_from_answer(work, run.scores[answer], run.labels[answer], step, run.slowing)
            work.tallies[:] = 0
            answer += 1
        for index in range(work.gated):
            if work.learns[index]:
                excess, own_errors = work.excess[index], work.errors[index]
                gated.learn(work.layers[index], step, excess, own_errors, run.slowing)
    return listed, True


@compiled
def _integrate(layer: Layer, step: int, arriving: Spikes, notes_sources: bool) -> None:
    status = layer.status[0]
    elapsed = advance_to(layer, step)
    # The flag is on only while `gather` lists the sources: it must not change the thresholds.
    status["is_learning"] = notes_sources
    gather(layer, arriving)
    status["is_learning"] = 0
    integrate(layer, 0, elapsed)


@of_fixed_types
@compiled
def _learn_from_sample(
    work: Workspace, features: Spikes, scores: NDArray[np.int64], label: int, slowing: int
) -> bool:
    work.tallies[:] = 0
    tally_spikes(features, work.tallies)
    return _learn_from_answer(work, scores, label, 0, slowing)


@compiled
def _learn_from_answer(
    work: Workspace, scores: NDArray[np.int64], label: int, step: int, slowing: int
) -> bool:
    """If an answer is wrong enough, sends its errors back, and then teaches the read-out."""
    readout, class_errors = work.layers[-1], work.errors[work.gated]
    if not errors.of_classes(readout.registers, scores, label, class_errors):
        return False
    for index in range(work.gated, 0, -1):
        feedback = work.layers[index - 1].registers.feedback
        errors.feed_back(work.layers[index], work.errors[index], feedback, work.errors[index - 1])
    if work.learns[work.gated]:
        errors.correct(readout, class_errors, work.tallies, step, slowing)
    return True


@compiled
def _count_up_to(steps: NDArray[np.int64], step: int) -> int:
    count = 0
    while count < len(steps) and steps[count] <= step:
        count += 1
    return count
