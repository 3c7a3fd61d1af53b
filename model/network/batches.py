"""Many samples, or their responses, as arrays: a fast core leaves no time for Python on each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.samples import (
    NO_EVENTS,
    NO_STEPS,
    UNANSWERED,
    Answers,
    Events,
    Learn,
    Readings,
    Response,
    Sample,
    Stimulus,
)
from trispike.model.plan.structure import Structure
from trispike.support.errors import InputError

UNCOUNTED = -1  # among an array of cycles


class Lists(NamedTuple):
    """A list of rows for each sample, one after another."""

    rows: NDArray[np.int64]
    starts: NDArray[np.int64]
    """Where each sample's rows start, and then where the last sample's end."""

    @classmethod
    def of(cls, lists: Sequence[NDArray[np.int64]]) -> "Lists":
        rows = lists[0] if len(lists) == 1 else np.concatenate([NO_EVENTS, *lists])
        starts = np.array([0, *accumulate(map(len, lists))], np.int64)
        return cls(np.ascontiguousarray(rows, np.int64), starts)

    @classmethod
    def empty(cls, samples: int) -> "Lists":
        return cls(NO_EVENTS, np.zeros(samples + 1, np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Lists"]) -> "Lists":
        sizes = np.concatenate([part.sizes for part in parts])
        return cls(np.concatenate([part.rows for part in parts]), starts_of(sizes))

    @property
    def sizes(self) -> NDArray[np.int64]:
        return self.starts[1:] - self.starts[:-1]

    def at(self, sample: int) -> NDArray[np.int64]:
        return self.rows[self.starts[sample] : self.starts[sample + 1]]


def starts_of(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


@dataclass(frozen=True, eq=False)
class Batch(Sequence[Sample]):
    """Samples that differ only in their stimulus, number and label. The rest is as in `Sample`."""

    stimuli: NDArray[np.uint8] | Sequence[Events] | Sequence[Readings]
    """Images as [sample, pixel], or else events, or readings."""
    numbers: NDArray[np.int64]
    learn: Learn = Learn.NOTHING
    labels: NDArray[np.int64] = field(default_factory=lambda: NO_STEPS)
    """Left out, they are all 0."""
    quiet: bool = False
    layer: int | None = None
    continues: bool = False
    asks: NDArray[np.int64] = field(default_factory=lambda: NO_STEPS)
    ask_labels: NDArray[np.int64] = field(default_factory=lambda: NO_STEPS)
    """[sample, ask]. Left out, there are none."""
    slowing: int = 0

    def __post_init__(self) -> None:
        # The compiled loops do not check what they are given.
        count = len(self.stimuli)
        if isinstance(self.stimuli, np.ndarray) and self.stimuli.ndim == 2:
            object.__setattr__(self, "stimuli", np.require(self.stimuli, requirements=["C", "W"]))
        elif set(map(type, self.stimuli)) in (set(), {Events}, {Readings}):
            object.__setattr__(self, "stimuli", list(self.stimuli))
        else:
            raise InputError("a batch holds an array [sample, pixel], or `Events`, or `Readings`")
        ask_labels = np.asarray(self.ask_labels)
        if not ask_labels.size:
            ask_labels = np.empty((count, 0), np.int64)
        elif ask_labels.shape != (count, len(self.asks)):
            raise InputError("a batch's labels for steps are an array [sample, ask]")
        object.__setattr__(self, "ask_labels", ask_labels)
        labels = np.zeros(count, np.int64) if self.labels is NO_STEPS else self.labels
        for name, given in (("numbers", self.numbers), ("labels", labels)):
            values = np.asarray(given)
            if values.shape != (count,) or not _are_whole(values):
                raise InputError(f"a batch of {count} samples needs {count} whole {name}")
            object.__setattr__(self, name, np.array(values, np.int64))

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, place: int) -> Sample: ...

    @overload
    def __getitem__(self, place: slice) -> "Batch": ...

    def __getitem__(self, place: int | slice) -> "Sample | Batch":
        if isinstance(place, slice):
            return replace(
                self,
                stimuli=self.stimuli[place],
                numbers=self.numbers[place],
                labels=self.labels[place],
                ask_labels=self.ask_labels[place],
            )
        number, label = int(self.numbers[place]), int(self.labels[place])
        return self._sample(self.stimuli[place], number, label, self.ask_labels[place])

    def __iter__(self) -> Iterator[Sample]:
        numbers, labels = self.numbers.tolist(), self.labels.tolist()
        return map(self._sample, self.stimuli, numbers, labels, self.ask_labels)

    @property
    def longest_events(self) -> int:
        """The steps of the longest sample, or 0 for images."""
        if isinstance(self.stimuli, np.ndarray):
            return 0
        return max(events.length for events in self.stimuli)

    @property
    def has_forced(self) -> bool:
        if isinstance(self.stimuli, np.ndarray):
            return False
        return any(isinstance(each, Events) and len(each.forced) for each in self.stimuli)

    def check(self, structure: Structure) -> None:
        places: Sequence[Any] = range(len(self))
        if isinstance(self.stimuli, np.ndarray):  # all are of one shape, so the extremes decide
            numbers, labels = self.numbers, self.labels
            places = numbers.argmin(), numbers.argmax(), labels.argmin(), labels.argmax()
        for place in places:
            self[place].check(structure)

    def _sample(
        self, stimulus: Stimulus, number: int, label: int, ask_labels: NDArray[np.int64]
    ) -> Sample:
        return Sample(
            stimulus,
            number,
            self.learn,
            label,
            self.quiet,
            self.layer,
            self.continues,
            self.asks,
            ask_labels,
            self.slowing,
        )


def _are_whole(values: np.ndarray) -> bool:
    kind = values.dtype.kind
    return kind in "iub" or (kind == "f" and bool((values % 1 == 0).all()))


def checked_batches(samples: Sequence[Sample], structure: Structure) -> list[Batch]:
    """The same samples in the same order, with neighbours of a kind together. None is empty."""
    if not isinstance(samples, Batch):
        samples = list(samples)
        for sample in samples:
            sample.check(structure)
        return [_batch_of(list(alike)) for _, alike in groupby(samples, _kind)]
    if not len(samples):
        return []
    samples.check(structure)
    return [samples]


def _kind(sample: Sample) -> tuple[object, ...]:
    answers = np.asarray(sample.asks).tolist(), len(sample.ask_labels)
    lesson = sample.learn, sample.layer, sample.slowing
    return type(sample.stimulus), sample.quiet, sample.continues, answers, lesson


def _batch_of(alike: list[Sample]) -> Batch:
    first = alike[0]
    stimuli: Any = [sample.stimulus for sample in alike]
    return Batch(
        np.array(stimuli) if isinstance(first.stimulus, np.ndarray) else stimuli,
        np.array([sample.number for sample in alike]),
        first.learn,
        np.array([sample.label for sample in alike]),
        first.quiet,
        first.layer,
        first.continues,
        first.asks,
        np.array([sample.ask_labels for sample in alike]),
        first.slowing,
    )


@dataclass(frozen=True, eq=False)
class Responses(Sequence[Response]):
    """Each field has an entry for each sample, and means what it does in a `Response`."""

    predicted: NDArray[np.int64]
    """`UNANSWERED` where there is no evidence."""
    spikes: Lists
    cycles: NDArray[np.int64]
    """`UNCOUNTED` from the model, and where the core's count has stopped."""
    scores: NDArray[np.int64]
    """[sample, class]"""
    answers: dict[int, Answers]
    """Only for the samples that have `asks`, by their place in the batch."""
    saturated: NDArray[np.bool_]

    @classmethod
    def of(cls, responses: Sequence[Response], classes: int) -> "Responses":
        predicted = [UNANSWERED if each.predicted is None else each.predicted for each in responses]
        cycles = [UNCOUNTED if each.cycles is None else each.cycles for each in responses]
        return cls(
            np.array(predicted, np.int64),
            Lists.of([each.spikes for each in responses]),
            np.array(cycles, np.int64),
            np.array([each.scores for each in responses], np.int64).reshape(-1, classes),
            {place: each.answers for place, each in enumerate(responses) if each.answers},
            np.array([each.saturated for each in responses], bool),
        )

    @classmethod
    def joined(cls, parts: Sequence["Responses"]) -> "Responses":
        if len(parts) == 1:
            return parts[0]
        answers: dict[int, Answers] = {}
        first = 0
        for part in parts:
            answers |= {first + place: each for place, each in part.answers.items()}
            first += len(part)
        return cls(
            np.concatenate([part.predicted for part in parts]),
            Lists.joined([part.spikes for part in parts]),
            np.concatenate([part.cycles for part in parts]),
            np.concatenate([part.scores for part in parts]),
            answers,
            np.concatenate([part.saturated for part in parts]),
        )

    @property
    def counted_cycles(self) -> NDArray[np.int64]:
        return self.cycles[self.cycles != UNCOUNTED]

    def __len__(self) -> int:
        return len(self.predicted)

    @overload
    def __getitem__(self, place: int) -> Response: ...

    @overload
    def __getitem__(self, place: slice) -> list[Response]: ...

    def __getitem__(self, place: int | slice) -> Response | list[Response]:
        chosen = range(len(self))[place]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        predicted, cycles = int(self.predicted[chosen]), int(self.cycles[chosen])
        return Response(
            None if predicted == UNANSWERED else predicted,
            self.spikes.at(chosen),
            None if cycles == UNCOUNTED else cycles,
            self.scores[chosen],
            self.answers.get(chosen),
            bool(self.saturated[chosen]),
        )
