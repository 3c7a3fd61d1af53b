"""The golden model: what the RTL must equal, bit for bit.

No layer's spikes reach an earlier one, so each can run through a whole sample before the next
begins. Only errors come back, which is the tutor's part.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from trispike.model.network import frozen, patches, readout
from trispike.model.network.batches import Batch, Responses, checked_batches
from trispike.model.network.encoder import encode
from trispike.model.network.jit import as_rows
from trispike.model.network.layer import BEGINS, DECAYS, RESETS, Spikes, run_steps
from trispike.model.network.pooling import pooled
from trispike.model.network.runtime import COUNT, INDEX, PEAK, STEP, Layer
from trispike.model.network.samples import (
    NO_EVENTS,
    UNANSWERED,
    Answers,
    Events,
    Learn,
    Readings,
    Response,
    Sample,
)
from trispike.model.network.signals import SignalEncoder
from trispike.model.network.state import State
from trispike.model.network.tutor import Run, Tutor
from trispike.model.network.usage import Usage
from trispike.model.plan.registers import Plan

NO_SPIKES = np.empty((0, COUNT + 1), np.int64)
SPARE_ROWS = 4096  # in a layer's list of spikes, beyond those of one step


class Update(NamedTuple):
    """What a layer did in one step. `step` is None at its start, and after the read-out learns."""

    layer: int
    step: int | None
    spikes: Spikes = NO_SPIKES
    """Rows of (step, neuron, count), before any pooling."""
    potentials: NDArray[np.int64] = NO_SPIKES[:, 0]
    """The potentials before any reset. The next update overwrites them."""


Watch = Callable[[Update], None]


class Activity(NamedTuple):
    """Totals of one layer."""

    spikes: int
    synaptic_operations: int
    """One for each spike and each synapse that it passes."""


class Backend(Protocol):
    """The model, or the driver of a virtual or a real board. All give the same results."""

    def present_all(self, samples: Sequence[Sample]) -> Responses: ...

    def write_state(self, state: State) -> None: ...

    def read_state(self) -> State: ...


class GoldenModel:
    """Runs and trains a network. It works on a copy of `state`, which `read_state` returns."""

    def __init__(self, plan: Plan, state: State) -> None:
        self.plan, self.state = plan, state.copy()
        self._layers = [
            Layer.of(patches.as_dense(each) if each.shape.is_patches else each, learnt)
            for each, learnt in zip(plan.layers, self.state.layers, strict=True)
        ]
        for layer in self._layers:
            layer.status["seed"] = plan.shared.seed
        self._statuses = [layer.status[0] for layer in self._layers]
        self._spike_buffers = [
            np.empty((len(layer.drive) + SPARE_ROWS, COUNT + 1), np.int64) for layer in self._layers
        ]
        self._readout_scratch = readout.Scratch.of(self._layers[-1])
        self._signals = SignalEncoder(plan.layers[0])
        self._tutor = Tutor(self._layers) if plan.structure.learns_by_error else None
        self._has_heard = self._teaches_readout = False
        self._mode: tuple[object, ...] = ()

    def present(self, sample: Sample, watch: Watch | None = None) -> Response:
        """Takes one sample through the network. `watch` is called at each update of a layer."""
        structure = self.plan.structure
        sample.check(structure)
        if not sample.continues:
            self._signals.reset()
        events = sample.stimulus
        if isinstance(events, Readings):
            events = self._signals.encode(events)
        elif not isinstance(events, Events):
            events = encode(events, self.plan.shared, sample.number)
        start = BEGINS | DECAYS if sample.continues else BEGINS | DECAYS | RESETS
        for status in self._statuses:
            status["sample"] = sample.number
        self._set_mode(sample, is_watched=watch is not None)

        spikes, forced, steps = events.inputs, events.forced, events.length
        gated_inputs = None
        for shape in structure.layers:
            if shape.rule.by_error and gated_inputs is None:
                gated_inputs = as_rows(spikes)
                if sample.learn and len(sample.ask_labels):
                    spikes, scores = self._learn_each_step(
                        sample, start, gated_inputs, steps, watch
                    )
                    return self._response(sample, events, spikes, scores)
            if not shape.neuron.fires:
                break
            if shape.is_patches:
                spikes, steps = self._patches(events, watch), shape.connection.positions
            else:
                spikes = pooled(shape, self._run(shape.number, start, spikes, forced, steps, watch))
            forced = NO_EVENTS
        scores = self._scores(sample, start, spikes, steps, watch)
        if sample.learn and gated_inputs is not None:
            self._learn_from_label(sample, gated_inputs, spikes, scores[-1], steps, watch)
        return self._response(sample, events, spikes, scores)

    def present_all(self, samples: Sequence[Sample]) -> Responses:
        parts: list[Responses] = []
        samples = samples if isinstance(samples, Batch) else list(samples)
        if isinstance(samples, list) and len(samples) < frozen.LEAST_SAMPLES:
            for sample in samples[1:]:  # before the first has changed anything
                sample.check(self.plan.structure)
            return self._one_by_one(samples)
        for batch in checked_batches(samples, self.plan.structure):
            if frozen.can_run(batch) and not (self._tutor and batch.learn):
                parts += frozen.run(self.plan, self._layers, self._encoded(batch[:-1]))
                batch = batch[-1:]  # the next sample may go on from where this one ends
            parts.append(self._one_by_one(batch))
        return Responses.joined(parts) if parts else self._one_by_one([])

    def write_state(self, state: State) -> None:
        for layer, given in zip(self._layers, state.layers, strict=True):
            layer.load(given)

    def read_state(self) -> State:
        return self.state.copy()

    def activity(self) -> list[Activity]:
        """Each layer's spikes and operations, over all the samples so far."""
        return [Activity(int(each["spikes"]), int(each["operations"])) for each in self._statuses]

    def usage(self) -> list[Usage]:
        """Each layer's readings and pulses, over all the samples so far."""
        return [Usage.of(layer) for layer in self._layers]

    def _one_by_one(self, samples: Sequence[Sample]) -> Responses:
        responses = [self.present(sample) for sample in samples]
        return Responses.of(responses, self.plan.structure.classes)

    def _encoded(self, batch: Batch) -> Batch:
        """The batch with events in place of any readings. Each sample begins with a reset."""
        if not isinstance(batch.stimuli[0], Readings):
            return batch
        events = []
        for readings in batch.stimuli:
            assert isinstance(readings, Readings)
            self._signals.reset()
            events.append(self._signals.encode(readings))
        return replace(batch, stimuli=events)

    def _set_mode(self, sample: Sample, is_watched: bool) -> None:
        """Tells the layers whether they learn and are watched.

        Doing so only when that changes saves a tenth of a small network's time.
        """
        mode = (sample.learn, sample.layer, is_watched)
        if mode == self._mode:
            return
        self._mode = mode
        self._teaches_readout = Learn.READOUT in sample.learn and not self._tutor
        if self._tutor:
            self._tutor.choose_learners(sample)
        for shape, status in zip(self.plan.structure.layers, self._statuses, strict=True):
            may_learn = shape.neuron.has_adaptation and sample.layer in (None, shape.number)
            status["is_learning"] = may_learn and Learn.STDP in sample.learn
            status["is_watched"] = is_watched

    def _take_saturation(self) -> bool:
        """Whether any layer has saturated since the last call."""
        is_saturated = False
        for status in self._statuses:
            if status["is_saturated"]:
                is_saturated = True
                status["is_saturated"] = 0
        return is_saturated

    def _run(
        self,
        number: int,
        start: int,
        inputs: Spikes,
        forced: Spikes,
        steps: int,
        watch: Watch | None,
    ) -> Spikes:
        """Takes a hidden layer through a sample."""
        layer, buffer = self._layers[number], self._spike_buffers[number]
        inputs, forced = as_rows(inputs), as_rows(forced)
        parts = []
        if watch:
            run_steps(layer, start, inputs, forced, 0, buffer)
            watch(Update(number, None))
            for step in _updated_steps(layer, inputs, forced, steps):
                listed, _ = run_steps(layer, 0, inputs, forced, step + 1, buffer)
                parts.append(buffer[:listed].copy())
                watch(Update(number, step, parts[-1], layer.neurons[PEAK]))
            start = 0
        is_done = False
        while not is_done:
            listed, is_done = run_steps(layer, start, inputs, forced, steps, buffer)
            parts.append(buffer[:listed].copy())
            start = 0
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _patches(self, events: Events, watch: Watch | None) -> Spikes:
        """Takes a layer of patches through a sample: it learns first, and then finds winners."""
        layer, status = self._layers[0], self._statuses[0]
        connection = self.plan.structure.first.connection
        is_learning = status["is_learning"]
        if is_learning:
            self._run(0, BEGINS | DECAYS, NO_EVENTS, NO_EVENTS, 0, watch)
            raster = patches.spike_raster(connection, events)
            number, mask = int(status["sample"]), layer.registers.patch_mask
            for patch in patches.learning_patches(connection, raster, number, mask):
                self._run(0, BEGINS | RESETS, patch, NO_EVENTS, patch[-1, STEP] + 1, watch)
        status["is_learning"] = 0
        spikes = patches.winners(layer, connection, events)
        status["is_learning"] = is_learning
        if watch:  # as the step after those of the last patch
            step = connection.positions * connection.patch_steps
            positions, kernels = spikes[:, STEP], spikes[:, INDEX] % layer.shape.kernels
            neurons = positions * layer.shape.kernels + kernels
            rows = np.column_stack((np.full(len(spikes), step), neurons, spikes[:, COUNT]))
            watch(Update(0, step, rows, layer.neurons[PEAK]))
        return spikes

    def _scores(
        self, sample: Sample, start: int, inputs: Spikes, steps: int, watch: Watch | None
    ) -> NDArray[np.int64]:
        """Runs the read-out, and teaches it. Returns [answer, class]; the sample's own is last."""
        layer = self._layers[-1]
        inputs, asks = as_rows(inputs), as_rows(sample.asks)
        scores = np.zeros((len(asks) + 1, layer.shape.kernels), np.int64)
        if watch:
            readout.score(layer, start, inputs, 0, asks, scores)
            for step in _updated_steps(layer, inputs, NO_EVENTS, steps):
                readout.score(layer, 0, inputs, step + 1, asks, scores)
                watch(Update(layer.shape.number, step, potentials=layer.neurons[PEAK]))
        readout.score(layer, 0 if watch else start, inputs, steps, asks, scores)
        if self._teaches_readout and layer.shape.learns:
            unasked = inputs[inputs[:, STEP] > asks[-1]] if len(asks) else inputs
            readout.teach(layer, unasked, scores[-1], int(sample.label), self._readout_scratch)
            if watch:
                watch(Update(layer.shape.number, None))
        return scores

    def _learn_from_label(
        self,
        sample: Sample,
        inputs: Spikes,
        features: Spikes,
        scores: NDArray[np.int64],
        steps: int,
        watch: Watch | None,
    ) -> None:
        """Teaches the read-out, and runs the gated layers again if the answer was wrong enough.

        `inputs` are the spikes that the first gated layer got, and `features` the read-out's.
        """
        assert self._tutor
        if len(sample.asks):
            features = features[features[:, STEP] > sample.asks[-1]]
        is_due = self._tutor.learn_from_label(sample, as_rows(features), scores)
        if watch:
            watch(Update(self.plan.structure.readout.number, None))
        if is_due:
            self._run_gated(Run(inputs, int(sample.slowing)), BEGINS | RESETS, steps, watch)

    def _learn_each_step(
        self, sample: Sample, start: int, inputs: Spikes, steps: int, watch: Watch | None
    ) -> tuple[Spikes, NDArray[np.int64]]:
        """For a sample with labels for its steps. Returns the read-out's inputs and its scores."""
        structure, asks = self.plan.structure, as_rows(sample.asks)
        scores = np.zeros((len(asks) + 1, structure.classes), np.int64)
        run = Run(inputs, int(sample.slowing), asks, as_rows(sample.ask_labels), scores)
        spikes = self._run_gated(run, start, steps, watch)
        if watch:
            watch(Update(structure.readout.number, None))
        return spikes if structure.gated else inputs, scores

    def _run_gated(self, run: Run, start: int, steps: int, watch: Watch | None) -> Spikes:
        assert self._tutor
        if not watch:
            return self._tutor.run(run, start, steps)
        *gated, last = self._tutor.layers
        parts = [NO_SPIKES]
        for step, spikes in enumerate(self._tutor.run_by_steps(run, start, steps)):
            for layer, own in zip(gated, spikes, strict=True):
                watch(Update(layer.shape.number, step, own, layer.neurons[PEAK]))
            if len(run.scores):
                watch(Update(last.shape.number, step, potentials=last.neurons[PEAK]))
            parts += spikes[-1:]
        return np.concatenate(parts)

    def _response(
        self, sample: Sample, events: Events, spikes: Spikes, scores: NDArray[np.int64]
    ) -> Response:
        # A bias can make a score of nothing, so there is no class before the first input.
        had_heard = self._has_heard and sample.continues
        self._has_heard = had_heard or bool(len(events.inputs) or len(events.forced))
        answers = None
        if len(sample.asks):
            firsts = [rows[0, STEP] for rows in (events.inputs, events.forced) if len(rows)]
            first_heard = 0 if had_heard else min(firsts, default=events.length)
            has_evidence = scores[:-1].any(axis=1) & (sample.asks >= first_heard)
            predicted = np.where(has_evidence, scores[:-1].argmax(axis=1), UNANSWERED)
            answers = Answers(sample.asks, predicted, scores[:-1])

        hidden = self.plan.structure.hidden
        if sample.quiet or not hidden:
            spikes = NO_EVENTS
        elif hidden[-1].most_output_count > 1:
            spikes = np.repeat(spikes, spikes[:, COUNT], axis=0)
        return Response(
            readout.best_class(scores[-1]) if self._has_heard else None,
            spikes[:, :COUNT],
            scores=scores[-1],
            answers=answers,
            saturated=self._take_saturation(),
        )


def _updated_steps(layer: Layer, inputs: Spikes, forced: Spikes, steps: int) -> Sequence[int]:
    if layer.shape.neuron.is_clocked:
        return range(steps)
    return np.union1d(inputs[:, STEP], forced[:, STEP]).tolist()
