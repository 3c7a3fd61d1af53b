"""A trained network that answers and goes on learning, one sample at a time."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trispike.datasets.examples import unpacked, with_examples
from trispike.datasets.fingerprints import Fingerprints, with_record_of
from trispike.datasets.images import TEST, Images
from trispike.datasets.inputs import stimuli
from trispike.datasets.record import fingerprints_of
from trispike.datasets.scaling import scale_from_zero
from trispike.datasets.sources import read_parts
from trispike.datasets.splits import Dataset, as_dataset, with_new_classes
from trispike.flow.backends import open_core
from trispike.flow.evaluate import answer_names
from trispike.flow.stepwise import asking, right_and_asked
from trispike.flow.unknown import with_unknown
from trispike.host.link import Transport
from trispike.model.design.layers import design_is_gated
from trispike.model.network.batches import Batch
from trispike.model.network.file import History, Network
from trispike.model.network.samples import UNANSWERED, Learn
from trispike.model.network.state import State
from trispike.model.plan.structure import SAMPLE_BITS
from trispike.support.errors import InputError

MOST_ROUNDS = 25  # for one sample, which may be mislabelled
NEW_CLASS_ROUNDS = 10  # at least, since a bare lead on a few samples does not carry over to others
ORIGIN = "the sample"


class Learner:
    """A sample is in the training data's units: an image, a signal, a raster or events.

    Use it in a `with` block, which holds the core that `on` names.
    """

    def __init__(self, network: Network, on: str | Transport = "model") -> None:
        network.check_finished()
        self._start = network
        self._design = network.design
        self._history = network.history
        self._learn = Learn.BOTH if design_is_gated(self._design) else Learn.READOUT
        self._inputs_by_class: dict[int, list[Any]] = defaultdict(list)
        for example in unpacked(network.history.examples):
            self._inputs_by_class[example.label].append(example.input)
        self._lessons: list[Dataset] = []
        self._fingerprints: list[Fingerprints] = []
        self._presented = self._rounds = 0
        self._stack = ExitStack()
        self._last: State | None = None  # read as the core closes, so that `save` works afterwards
        self._core = self._stack.enter_context(open_core(self._design, network.state, on))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: Any) -> None:
        with self._stack:
            if raised[0] is None:
                self._last = self._core.read_state()

    def answer(self, sample: ArrayLike) -> str | None:
        """The class's name, "unknown", or None if the sample gives no evidence.

        Of a signal that is longer than a window, the windows' scores are summed.
        """
        unlabelled = self._read(sample, self._history.class_names[0])  # any known label will do
        inputs = as_dataset(unlabelled, self._history, self._design, ORIGIN).pixels
        batch = Batch(stimuli(inputs), np.arange(len(inputs)), quiet=True)
        responses = self._core.present_all(batch)
        if (responses.predicted == UNANSWERED).all():
            return None
        scores = responses.scores.sum(axis=0, keepdims=True)
        (place,) = with_unknown(scores.argmax(axis=1), scores // len(inputs), self._design)
        return answer_names(replace(self._start, history=self._history))[int(place)]

    def learn(self, sample: ArrayLike, label: Any) -> None:
        """`label` is a class's name or number, or one for each step. A new class takes an output.

        Until the sample is answered rightly, it is shown in turn with an example of every class.
        """
        if self._design.readout.error == "none":
            raise InputError('this network cannot learn from labels, as readout.error is "none"')
        labelled = self._read(sample, label)
        names = with_new_classes(self._history, labelled.classes(), self._design, ORIGIN)
        history = self._history.model_copy(update={"class_names": names})
        lessons = as_dataset(labelled, history, self._design, ORIGIN)
        is_new_class = lessons.labels.max() >= len(self._start.history.class_names)
        for done in range(1, MOST_ROUNDS + 1):
            is_right = self._teach(lessons)
            self._rehearse(lessons)
            if is_right and (done >= NEW_CLASS_ROUNDS or not is_new_class):
                break
        self._history = history
        self._lessons.append(lessons)
        self._fingerprints.append(fingerprints_of(labelled))
        for one_input, place in zip(lessons.pixels, lessons.labels.tolist(), strict=True):
            self._inputs_by_class[place].append(one_input)

    @property
    def network(self) -> Network:
        """The network with all that it has learnt so far."""
        state = self._last or self._core.read_state()
        return replace(self._start, state=state, history=self._history_so_far())

    def save(self, path: str | Path) -> None:
        self.network.save(path)

    def _read(self, sample: ArrayLike, label: Any) -> Images:
        array = np.asarray(sample)
        if array.dtype.names or not self._design.encoder.takes_images:
            return read_parts([(array, label)], self._design)[TEST]
        images = Images.of(array[None], np.array([label]), ORIGIN)
        return images.scaled(self._history.scale or scale_from_zero(images))

    def _teach(self, lessons: Dataset) -> bool:
        """Presents the samples with learning on. Returns whether most were answered rightly."""
        numbers = (self._presented + np.arange(len(lessons.labels))) % (1 << SAMPLE_BITS)
        self._presented += len(numbers)
        whole = Batch(
            stimuli(lessons.pixels),
            numbers,
            self._learn,
            lessons.labels,
            quiet=True,
            slowing=self._design.training.halvings // 2,
        )
        counts = [
            right_and_asked(batch, self._core.present_all(batch))
            for batch in asking(whole, lessons.pixels)
        ]
        right, asked = np.sum(counts, axis=0)
        return bool(right > asked / 2)

    def _rehearse(self, lessons: Dataset) -> None:
        """For each new sample, teaches one example of every class. The examples take turns."""
        for _ in lessons.labels:
            self._rounds += 1
            for place, inputs in self._inputs_by_class.items():
                example = inputs[self._rounds % len(inputs)]
                pixels = example[None] if isinstance(example, np.ndarray) else _objects(example)
                self._teach(Dataset(pixels, np.array([place])))

    def _history_so_far(self) -> History:
        if not self._lessons:
            return self._history
        inputs = np.fromiter((each for part in self._lessons for each in part.pixels), object)
        labels = np.concatenate([part.labels for part in self._lessons])
        most = self._design.training.kept_per_class
        history = with_record_of(self._history, np.concatenate(self._fingerprints))
        examples = with_examples(history.examples, inputs, labels, most)
        return history.model_copy(update={"examples": examples})


def _objects(*items: Any) -> np.ndarray:
    return np.fromiter(items, object)
