"""The classes that images got through the array, beside those that ideal devices give."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from trispike.lab.array.records import Row
from trispike.model.network.samples import UNANSWERED


class Answers(NamedTuple):
    predicted: np.ndarray
    accuracy: float
    ideal_accuracy: float
    unanswered: int
    """Images that gave no evidence, and so got no class. They count as wrong."""


def scored(found: Iterable[int | None], ideal: Iterable[int | None], labels: np.ndarray) -> Answers:
    predicted, best = _as_array(found), _as_array(ideal)
    return Answers(
        predicted,
        accuracy=float(np.mean(predicted == labels)),
        ideal_accuracy=float(np.mean(best == labels)),
        unanswered=int(np.sum(predicted == UNANSWERED)),
    )


def _as_array(classes: Iterable[int | None]) -> np.ndarray:
    return np.array([UNANSWERED if found is None else found for found in classes])


def answer_row(number: int, label: int, found: int | None, names: Sequence[str]) -> Row:
    """An image's row in the output, with the classes' names. No answer is an empty class."""
    if found is None:
        answer = ""
    else:
        answer = names[found] if found < len(names) else f"spare output {found}"
    return {"image": number, "label": names[label], "class": answer}
