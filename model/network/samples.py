"""What goes into the core for one presentation, and what comes out."""

from dataclasses import dataclass, field
from enum import IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trispike.model.plan.structure import LAST_STEP, SAMPLE_BITS, SLOWING_BITS, Structure
from trispike.support.errors import InputError

NO_EVENTS = np.empty((0, 2), np.int64)
NO_STEPS = np.empty(0, np.int64)
# What stands in an array of classes where there is none.
UNANSWERED = -1  # the network had no evidence
UNKNOWN = -2  # the host found that no class leads by enough
UNLABELLED = -1  # a step has no label


class Learn(IntFlag):
    NOTHING = 0
    STDP = 1
    READOUT = 2
    BOTH = 3


class Events(NamedTuple):
    """Address events. Build them with `Events.of` or `Events.from_raster`, which check them."""

    inputs: NDArray[np.int64]
    """Rows of (step, input)."""
    forced: NDArray[np.int64]
    """Rows of (step, neuron): spikes of the first layer that happen whatever the potential."""
    steps: int = 0
    """How long they last, if that is longer than up to the last of them."""

    @classmethod
    def of(
        cls, inputs: ArrayLike = (), forced: ArrayLike = (), steps: int | None = None
    ) -> "Events":
        events = cls(_sorted_rows(inputs, "input"), _sorted_rows(forced, "neuron"))
        if steps is None:
            return events
        if not events.length <= steps <= LAST_STEP + 1:
            raise InputError(f"these events need from {events.length} to {LAST_STEP + 1} steps")
        return events._replace(steps=int(steps))

    @classmethod
    def from_raster(cls, raster: ArrayLike) -> "Events":
        """From an array [step, input] that is 1 where an input spikes, and otherwise 0."""
        spikes = np.asarray(raster)
        if spikes.ndim != 2 or len(spikes) > LAST_STEP + 1:
            raise InputError(f"a raster is an array [step, input] of at most {LAST_STEP + 1} steps")
        if spikes.dtype != bool and not ((spikes == 0) | (spikes == 1)).all():
            raise InputError("a raster holds only 0 and 1: an input spikes at most once a step")
        return cls(np.ascontiguousarray(np.argwhere(spikes), np.int64), NO_EVENTS, len(spikes))

    @property
    def length(self) -> int:
        """In steps."""
        after_inputs = int(self.inputs[-1, 0]) + 1 if len(self.inputs) else 0
        after_forced = int(self.forced[-1, 0]) + 1 if len(self.forced) else 0
        return max(self.steps, after_inputs, after_forced)


def _sorted_rows(pairs: ArrayLike, line: str) -> NDArray[np.int64]:
    rows = np.asarray(pairs)
    if rows.size == 0:
        return NO_EVENTS
    if rows.ndim != 2 or rows.shape[1] != 2 or rows.dtype.kind not in "iu":
        raise InputError(f"events must be pairs of whole numbers: (step, {line})")
    if rows.min() < 0 or rows[:, 0].max() > LAST_STEP:
        raise InputError(f"events need steps from 0 to {LAST_STEP} and no negative {line}")
    unique, counts = np.unique(rows.astype(np.int64), axis=0, return_counts=True)
    if counts.max() > 1:
        step, index = unique[counts.argmax()]
        raise InputError(f"{line} {index} spikes twice in step {step}; use a shorter step")
    return np.ascontiguousarray(unique)


class Readings(NamedTuple):
    """A signal, which the core encodes. Build it with `Readings.of`, which checks it."""

    values: NDArray[np.int16]
    """[step, channel]"""

    @classmethod
    def of(cls, values: ArrayLike) -> "Readings":
        given, limits = np.asarray(values), np.iinfo(np.int16)
        if given.ndim != 2 or given.dtype.kind not in "iu" or len(given) > LAST_STEP + 1:
            raise InputError(
                f"readings are whole numbers in an array [step, channel] of at most "
                f"{LAST_STEP + 1} steps"
            )
        if given.size and not limits.min <= given.min() <= given.max() <= limits.max:
            raise InputError(f"readings must be from {limits.min} to {limits.max}")
        return cls(np.ascontiguousarray(given, np.int16))

    @property
    def length(self) -> int:
        """In steps."""
        return len(self.values)


Stimulus = NDArray[np.uint8] | Events | Readings


@dataclass(frozen=True)
class Sample:
    stimulus: Stimulus
    number: int = 0
    """Selects the random numbers."""
    learn: Learn = Learn.NOTHING
    label: int = 0
    quiet: bool = False
    """Leaves the spikes out of the response, which saves time on a serial link."""
    layer: int | None = None
    """The one hidden layer in which STDP is on. None for all that have a rule."""
    continues: bool = False
    """No reset comes first: the network goes on from where the last sample left it."""
    asks: NDArray[np.int64] = field(default_factory=lambda: NO_STEPS)
    """The steps after which the network answers, ascending. An image has none."""
    ask_labels: NDArray[np.int64] = field(default_factory=lambda: NO_STEPS)
    """In place of `label`: the class to learn at each of `asks`, or `UNLABELLED`."""
    slowing: int = 0
    """How often the rates are halved for this sample, in a network that learns by errors."""

    def check(self, structure: Structure) -> None:
        if isinstance(self.stimulus, Events):
            self._check_events(structure, self.stimulus)
        elif isinstance(self.stimulus, Readings):
            self._check_readings(structure, self.stimulus)
        elif structure.signal.channels:
            raise InputError("this network's encoder takes `Readings`, not an image")
        elif not structure.has_encoder:
            raise InputError('with encoder.kind = "spikes" a sample is `Events`, not an image')
        elif self.stimulus.shape != (structure.inputs,) or self.stimulus.dtype != np.uint8:
            raise InputError(
                f"an image must be a flat uint8 array of {structure.inputs} pixels, "
                f"not {self.stimulus.dtype} of shape {self.stimulus.shape}"
            )
        elif len(self.asks):
            raise InputError("an image is answered once, at its end")
        if not 0 <= self.label < structure.classes:
            raise InputError(f"label {self.label} is outside the {structure.classes} classes")
        if not 0 <= self.number < 1 << SAMPLE_BITS:
            raise InputError(f"sample number {self.number} does not fit {SAMPLE_BITS} bits")
        if self.layer is not None and not 0 <= self.layer < len(structure.hidden):
            raise InputError(f"there is no layer {self.layer} of {len(structure.hidden)} to learn")
        if (self.continues or len(self.asks)) and structure.first.is_patches:
            raise InputError("a layer of patches sums a whole sample, so it cannot run as a stream")
        if structure.learns_by_error:
            self._check_lesson(structure)
        elif self.slowing or len(self.ask_labels):
            raise InputError('labels for steps, and slowing, need readout.error = "softmax"')

    def _check_lesson(self, structure: Structure) -> None:
        if not 0 <= self.slowing < 1 << SLOWING_BITS:
            raise InputError(f"slowing is from 0 to {(1 << SLOWING_BITS) - 1}, not {self.slowing}")
        if len(self.ask_labels):
            labels = np.asarray(self.ask_labels)
            if labels.shape != (len(self.asks),) or labels.dtype.kind not in "iu":
                raise InputError(f"{len(self.asks)} answers need as many whole labels")
            if not UNLABELLED <= labels.min() <= labels.max() < structure.classes:
                raise InputError(f"a step's label is outside the {structure.classes} classes")
        elif structure.kept_steps and Learn.STDP in self.learn:
            if self.continues:
                raise InputError(
                    "the gated rule runs a sample again from its reset, so one that continues "
                    "needs labels for its steps"
                )
            steps = 0 if isinstance(self.stimulus, np.ndarray) else self.stimulus.length
            if steps > structure.kept_steps:
                raise InputError(
                    f"a sample has {steps} steps, but the gated rule keeps {structure.kept_steps} "
                    "for its second pass; raise encoder.steps, cut the sample, or label its steps"
                )

    def _check_readings(self, structure: Structure, readings: Readings) -> None:
        channels, values = structure.signal.channels, readings.values
        if not channels:
            raise InputError('`Readings` need encoder.kind = "levels" or "delta"')
        if values.dtype != np.int16 or values.shape[1:] != (channels,):
            raise InputError(
                f"readings must be int16 as [step, {channels} channels], not {values.dtype} of "
                f"shape {values.shape}"
            )
        self._check_asks(readings.length)

    def _check_events(self, structure: Structure, events: Events) -> None:
        if len(events.inputs) and (highest := events.inputs[:, 1].max()) >= structure.inputs:
            raise InputError(f"an event names input {highest}; there are {structure.inputs}")
        patch_steps = structure.first.connection.patch_steps
        if patch_steps and (len(events.forced) or events.length > patch_steps):
            raise InputError(
                f"a convolutional layer takes steps below {patch_steps} and no forced spikes"
            )
        if len(events.forced) and not structure.forceable:
            raise InputError("only the neurons of a dense first layer with a rule can be forced")
        if len(events.forced) and (highest := events.forced[:, 1].max()) >= structure.forceable:
            raise InputError(f"an event names neuron {highest}; there are {structure.forceable}")
        self._check_asks(events.length)

    def _check_asks(self, steps: int) -> None:
        # Every gap must be positive: from before the first step, between asks, and to the end.
        if len(self.asks) and np.diff(self.asks, prepend=-1, append=steps).min() < 1:
            raise InputError(f"the steps to answer at must ascend, from 0 to {steps - 1}")


class Answers(NamedTuple):
    """An answer for each of a sample's `asks`. Each covers the steps since the one before it."""

    steps: NDArray[np.int64]
    predicted: NDArray[np.int64]
    """`UNANSWERED` where there is no evidence."""
    scores: NDArray[np.int64]
    """[answer, class]"""


class Response(NamedTuple):
    predicted: int | None
    """None for a sample that gives no evidence: no input spiked, or every score is zero."""
    spikes: NDArray[np.int64]
    """The last hidden layer's, as ascending rows of (step, output). Each patch counts as a step."""
    cycles: int | None = None
    """The core's busy cycles; the model has none."""
    scores: NDArray[np.int64] = NO_STEPS
    """Each class's score."""
    answers: Answers | None = None
    saturated: bool = False
    """A potential, a current or a score stopped at the end of its range."""
