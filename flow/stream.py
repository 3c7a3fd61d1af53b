"""A network that runs without end, keeping its state."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trispike.datasets.inputs import events_with_bias
from trispike.datasets.rasters import checked_raster
from trispike.flow.unknown import with_unknown
from trispike.model.design.keys import Design
from trispike.model.network.golden import Backend
from trispike.model.network.runtime import INDEX, STEP
from trispike.model.network.samples import NO_EVENTS, NO_STEPS, Answers, Events, Readings, Sample
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import LAST_STEP
from trispike.support.errors import InputError, RunError

PIECE_STEPS = 4096  # given to the core at once, so that a long chunk needs no long lists
MOST_SCORES = 1 << 27  # that one call returns


class Stream:
    """Feeds a core input in chunks of any size, and gives an answer after every `every` steps.

    An answer's scores are summed over its own interval. The core gets only whole intervals, so
    nothing depends on where the chunks were cut. The stream begins with a reset, nothing learns,
    and nothing else may use the core in between.
    """

    def __init__(self, core: Backend, design: Design, every: int = 1) -> None:
        if not isinstance(every, int | np.integer) or not 1 <= every <= LAST_STEP:
            raise InputError(f"a stream answers every 1 to {LAST_STEP} whole steps, not {every}")
        # Refuses a design whose core cannot go on without a reset.
        Sample(Events.of(), continues=True).check(quantise(design).structure)
        self._core = core
        self._design = design
        self.every = int(every)
        self.step = 0
        """How many steps have been fed."""
        self.saturated = False
        """A potential, a current or a score has stopped at the end of its range."""
        self._presented = 0  # steps that the core has run
        # The input that the core has not had yet. Events are rows of (step, input).
        self._waiting = [NO_EVENTS]  # the events of complete steps
        self._latest = NO_EVENTS  # the events of step number `step`, to which more may come
        self._readings = [np.empty((0, design.channels), np.int16)]
        self._is_broken = False  # an error or Ctrl-C has left the core in an unknown step

    def feed(self, raster: ArrayLike) -> Answers:
        """The next steps, as 0 and 1 in an array [step, input]. Returns the answers now due.

        For a network that takes a signal they are its readings, as whole numbers [step, channel].
        """
        array = np.asarray(raster)
        if self._design.encoder.takes_readings:
            return self._feed_readings(array)
        if array.ndim > 1 and not len(array):
            return self._advance(NO_EVENTS, self.step)
        rows = np.argwhere(checked_raster(array, self._design, "the chunk"))
        rows[:, STEP] += self.step
        return self._advance(self._with_latest(rows), self.step + len(array))

    def feed_events(self, events: ArrayLike, until: int | None = None) -> Answers:
        """Rows of (step, input), with steps counted from the stream's start.

        `until` says that every event before that step has now been given. Left out, it is the
        step of the last event, as more of that step may follow.
        """
        if self._design.encoder.takes_readings:
            raise InputError("this network's encoder takes readings; give them to `feed`")
        rows = np.asarray(events)
        if not rows.size:
            rows = NO_EVENTS
        if rows.ndim != 2 or rows.shape[1] != 2 or rows.dtype.kind not in "iu":
            raise InputError("events must be pairs of whole numbers: (step, input)")
        rows = rows.astype(np.int64)
        inputs = self._design.data_inputs
        if len(rows) and not 0 <= rows[:, INDEX].min() <= rows[:, INDEX].max() < inputs:
            raise InputError(f"an event names an input outside 0 to {inputs - 1}")
        if (first := rows[:, STEP].min(initial=self.step)) < self.step:
            raise InputError(f"an event is of step {first}, but the stream is at step {self.step}")
        last = int(rows[:, STEP].max(initial=self.step))
        if until is not None and (not isinstance(until, int | np.integer) or until < last):
            raise InputError(f"until must be a whole step, and at least {last}; it is {until}")
        return self._advance(self._with_latest(rows), last if until is None else int(until))

    def _feed_readings(self, array: np.ndarray) -> Answers:
        values = Readings.of(array).values
        channels = self._design.channels
        if values.shape[1] != channels:
            raise InputError(f"the chunk has {values.shape[1]} channels, not {channels}")
        until = self.step + len(values)
        self._check_can_advance(until)
        self._readings.append(values)
        return self._advance(NO_EVENTS, until)

    def _with_latest(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The new events together with those of the open step, in ascending order."""
        rows = np.concatenate((self._latest, rows))
        rows = rows[np.lexsort((rows[:, INDEX], rows[:, STEP]))]
        repeated = rows[1:][(rows[1:] == rows[:-1]).all(axis=1)]
        if len(repeated):
            step, index = repeated[0]
            raise InputError(f"input {index} spikes twice in step {step}; use a shorter step")
        return rows

    def _check_can_advance(self, until: int) -> None:
        if self._is_broken:
            raise RunError("this stream broke off within a chunk; begin a new one")
        answers = (until - self._presented) // self.every
        if answers * self._design.network.classes > MOST_SCORES:
            raise InputError(
                f"the answers up to step {until} hold over {MOST_SCORES:,} scores; "
                "feed shorter chunks, or answer less often"
            )

    def _advance(self, rows: NDArray[np.int64], until: int) -> Answers:
        """Moves on to step `until`, and runs the intervals that are then complete."""
        self._check_can_advance(until)
        end = until - until % self.every
        classes = self._design.network.classes
        complete, self._latest = np.split(rows, [np.searchsorted(rows[:, STEP], until)])
        if len(complete):
            self._waiting.append(complete)
        self.step = until
        parts = [Answers(NO_STEPS, NO_STEPS, np.empty((0, classes), np.int64))]
        if end > self._presented:
            self._is_broken = True
            parts += self._present(end)
            self._is_broken = False
        return Answers(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def _present(self, end: int) -> Iterator[Answers]:
        rows, readings = np.concatenate(self._waiting), np.concatenate(self._readings)
        steps = np.ascontiguousarray(rows[:, STEP])
        piece_steps = max(1, PIECE_STEPS // self.every) * self.every
        for start in range(self._presented, end, piece_steps):
            length = min(piece_steps, end - start)
            first, after = np.searchsorted(steps, (start, start + length))
            stimulus: Events | Readings
            if self._design.encoder.takes_readings:
                stimulus, readings = Readings(readings[:length]), readings[length:]
            else:
                stimulus = self._events(rows[first:after] - (start, 0), length)
            asks = np.arange(self.every - 1, length, self.every)
            sample = Sample(stimulus, quiet=True, continues=start > 0, asks=asks)
            (response,) = self._core.present_all([sample])
            assert response.answers
            self.saturated |= response.saturated
            _, predicted, scores = response.answers
            yield Answers(asks + start, with_unknown(predicted, scores, self._design), scores)
        self._presented = end
        self._waiting = [rows[np.searchsorted(steps, end) :].copy()]
        self._readings = [readings.copy()]

    def _events(self, rows: NDArray[np.int64], steps: int) -> Events:
        events = Events(rows, NO_EVENTS, steps)
        return events_with_bias(events, self._design) if self._design.encoder.bias else events
