"""Samples that have a label for each step, as batches and as rows to score."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.inputs import Stepwise
from trispike.model.network.batches import Batch, Responses
from trispike.model.network.samples import UNLABELLED


class Steps(NamedTuple):
    """A row for each step that has a label."""

    samples: NDArray[np.int64]
    steps: NDArray[np.int64]
    labels: NDArray[np.int64]
    predicted: NDArray[np.int64]
    scores: NDArray[np.int64]


def is_stepwise(inputs: np.ndarray) -> bool:
    return isinstance(inputs[0], Stepwise)


def asking(batch: Batch, inputs: np.ndarray) -> Iterator[Batch]:
    """Makes `batch` ask for an answer at each step, if its `inputs` have a label for each.

    All samples of a batch answer at the same steps, so it is split wherever their length changes.
    """
    if not is_stepwise(inputs):
        yield batch
        return
    start = 0
    for steps, alike in groupby(inputs, lambda each: len(each.labels)):
        labels = np.array([each.labels for each in alike], np.int64)
        part = replace(batch[start : start + len(labels)], asks=np.arange(steps))
        yield replace(part, ask_labels=labels) if batch.learn else part
        start += len(labels)


def labelled_steps(inputs: np.ndarray, responses: Responses) -> Steps:
    labels = np.concatenate([each.labels for each in inputs], dtype=np.int64)
    samples = np.repeat(np.arange(len(inputs)), [len(each.labels) for each in inputs])
    answers = [responses.answers[place] for place in range(len(inputs))]
    steps, predicted, scores = (np.concatenate(column) for column in zip(*answers, strict=True))
    has_label = labels != UNLABELLED
    return Steps(*(column[has_label] for column in (samples, steps, labels, predicted, scores)))


def right_and_asked(batch: Batch, responses: Responses, first: int = 0) -> tuple[int, int]:
    """How many answers were right, and how many had a label, among the samples from `first` on."""
    labels, predicted = batch.labels, responses.predicted
    if batch.ask_labels.size:
        labels = batch.ask_labels
        predicted = np.array([responses.answers[place].predicted for place in range(len(batch))])
    labels, predicted = labels[first:], predicted[first:]
    has_label = labels != UNLABELLED
    return int(np.count_nonzero((predicted == labels) & has_label)), int(has_label.sum())
