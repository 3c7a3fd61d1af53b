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
from trispike.model.network.layer import Spikes, after, arrive_at, begin, of_step
from trispike.model.network.neurons import integrate, measure_margins, saturate
from trispike.model.network.readout import tally_spikes
from trispike.model.network.runtime import COUNT, POTENTIAL, Layer
from trispike.model.network.samples import NO_STEPS, UNLABELLED, Learn, Sample
from trispike.model.plan.structure import MAX_GATED_LAYERS

SPARE_ROWS = 4096  # in the list of spikes, beyond those of one step
NO_SCORES = np.empty((0, 0), np.int64)


class Course(NamedTuple):
    """The gated layers and then the read-out. The arrays have a row for each."""

    layers: tuple[Layer, ...]
    """Filled up to one length, so that one compiled loop serves every network."""
    gated: int
    learns: NDArray[np.bool_]
    errors: NDArray[np.int64]
    margins: NDArray[np.int64]
    spikes: NDArray[np.int64]
    """[layer, spike, column], of the latest step."""
    spike_counts: NDArray[np.int64]
    tallies: NDArray[np.int64]
    """Of the read-out's inputs, since its last answer."""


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
        count, widest = len(self.layers), max(layer.shape.kernels for layer in self.layers)
        filling = [layers[-1]] * (MAX_GATED_LAYERS + 1 - count)
        self._course = Course(
            (*self.layers, *filling),
            gated=count - 1,
            learns=np.zeros(count, np.bool_),
            errors=np.zeros((count, widest), np.int64),
            margins=np.zeros((count, widest), np.int64),
            spikes=np.zeros((count, widest, COUNT + 1), np.int64),
            spike_counts=np.zeros(count, np.int64),
            tallies=np.zeros(len(layers[-1].weights), np.int64),
        )
        self._room = np.empty((widest + SPARE_ROWS, COUNT + 1), np.int64)

    def choose_learners(self, sample: Sample) -> None:
        for place, layer in enumerate(self.layers[:-1]):
            is_chosen = sample.layer in (None, layer.shape.number)
            self._course.learns[place] = is_chosen and Learn.STDP in sample.learn
        self._course.learns[-1] = Learn.READOUT in sample.learn

    def mark(self, sample: Sample, features: Spikes, scores: NDArray[np.int64]) -> bool:
        """Teaches the read-out a sample's one label. Returns whether a second pass is due."""
        course = self._course
        is_wrong = _mark_sample(course, features, scores, int(sample.label), int(sample.slowing))
        return is_wrong and bool(course.learns[:-1].any())

    def run(self, run: Run, start: int, steps: int) -> Spikes:
        """Returns the spikes of the last gated layer."""
        self._begin(run, start)
        parts, is_done = [], False
        while not is_done:
            listed, is_done = _take_steps(self._course, run, steps, self._room)
            parts.append(self._room[:listed].copy())
        return np.concatenate(parts)

    def run_by_steps(self, run: Run, start: int, steps: int) -> Iterator[list[Spikes]]:
        """Gives each gated layer's spikes after each step."""
        self._begin(run, start)
        course = self._course
        for step in range(steps):
            _take_steps(course, run, step + 1, self._room)
            counts = course.spike_counts[: course.gated]
            yield [spikes[:count].copy() for spikes, count in zip(course.spikes, counts)]  # noqa: B905

    def _begin(self, run: Run, start: int) -> None:
        self._course.tallies[:] = 0
        for layer, learns in zip(self.layers, self._course.learns.tolist(), strict=True):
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
def _take_steps(course: Course, run: Run, end_step: int, out: Spikes) -> tuple[int, bool]:
    """Goes on up to `end_step`, or until another step might not fit in `out`.

    Returns how many spikes it has listed, and whether it has reached the end.
    """
    last_step, listed = course.layers[0].status[0]["step"], 0
    next_input, answer = after(run.inputs, last_step), _count_up_to(run.asks, last_step)
    has_readout = len(run.scores) > 0
    for step in range(last_step + 1, end_step):
        if listed + course.spikes.shape[1] > len(out):
            return listed, False
        arriving = of_step(run.inputs, next_input, step)
        next_input += len(arriving)
        for place in range(course.gated + has_readout):
            layer = course.layers[place]
            _integrate(layer, step, arriving, course.learns[place] and place < course.gated)
            if place < course.gated:
                measure_margins(layer, 0, course.margins[place])
                count = compete(layer, step, 0, arriving[:0], course.spikes[place])
                course.spike_counts[place], arriving = count, course.spikes[place][:count]
            else:
                _add_scores(layer, run.scores[answer])
                tally_spikes(arriving, course.tallies)
        for row in range(len(arriving) if course.gated else 0):
            for column in range(COUNT + 1):
                out[listed, column] = arriving[row, column]
            listed += 1

        if has_readout:
            course.errors[:] = 0
        if answer < len(run.asks) and run.asks[answer] == step:
            if run.labels[answer] != UNLABELLED:
                _mark(course, run.scores[answer], run.labels[answer], step, run.slowing)
            course.tallies[:] = 0
            answer += 1
        for place in range(course.gated):
            if course.learns[place]:
                margins, own_errors = course.margins[place], course.errors[place]
                gated.learn(course.layers[place], step, margins, own_errors, run.slowing)
    return listed, True


@compiled
def _integrate(layer: Layer, step: int, arriving: Spikes, notes_sources: bool) -> None:
    status, elapsed = layer.status[0], arrive_at(layer, step)
    # Its neurons are the same whether or not it learns.
    status["is_learning"] = notes_sources
    gather(layer, arriving)
    status["is_learning"] = 0
    integrate(layer, 0, elapsed)


@compiled
def _add_scores(readout: Layer, scores: NDArray[np.int64]) -> None:
    for target in range(len(scores)):
        scores[target] += readout.neurons[POTENTIAL, target]
    saturate(readout, scores, (1 << readout.shape.score_bits - 1) - 1)


@of_fixed_types
@compiled
def _mark_sample(
    course: Course, features: Spikes, scores: NDArray[np.int64], label: int, slowing: int
) -> bool:
    course.tallies[:] = 0
    tally_spikes(features, course.tallies)
    return _mark(course, scores, label, 0, slowing)


@compiled
def _mark(course: Course, scores: NDArray[np.int64], label: int, step: int, slowing: int) -> bool:
    """If an answer is wrong enough, sends its errors back, and then teaches the read-out."""
    readout, class_errors = course.layers[-1], course.errors[course.gated]
    if not errors.of_classes(readout.registers, scores, label, class_errors):
        return False
    for place in range(course.gated, 0, -1):
        feedback = course.layers[place - 1].registers.feedback
        errors.feed_back(
            course.layers[place], course.errors[place], feedback, course.errors[place - 1]
        )
    if course.learns[course.gated]:
        errors.correct(readout, class_errors, course.tallies, step, slowing)
    return True


@compiled
def _count_up_to(steps: NDArray[np.int64], step: int) -> int:
    count = 0
    while count < len(steps) and steps[count] <= step:
        count += 1
    return count
