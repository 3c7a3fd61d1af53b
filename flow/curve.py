"""The learning curve: accuracy on training and validation samples, while a network learns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.splits import Dataset, Unseen
from trispike.flow.evaluate import score
from trispike.flow.stepwise import right_and_asked
from trispike.model.network.batches import Batch, Responses
from trispike.model.network.file import Network
from trispike.model.network.golden import Backend
from trispike.model.network.samples import Learn
from trispike.support.outputs import Kind

CURVE = Kind("a picture of the learning curve")
MOST_VALIDATED = 1000  # samples
FEWEST_POINTS, MOST_POINTS = 4, 12
# Validation may add this share to the samples presented, unless that leaves too few points.
MOST_EXTRA_WORK = 0.25


class Point(NamedTuple):
    presented: int
    passes: float
    training_accuracy: float
    """Since the last point. Each sample counts as it was answered before it was learnt from."""
    validation_accuracy: float | None


class Curve:
    """Takes a point at even intervals of the passes in which the read-out learns."""

    def __init__(
        self, network: Network, validation: Dataset | None, show: Callable[[Point], None]
    ) -> None:
        self._validation, self._show = validation, show
        self._right = self._asked = 0
        self._end = network.presentations
        self._marks: list[int] | None = None  # the presentations at which points are still due

    def note(self, network: Network, samples: Batch, responses: Responses, core: Backend) -> None:
        """Counts a batch that has just been presented, and shows a point if one is due."""
        if Learn.READOUT not in samples.learn:
            return
        presented = network.history.presented
        if self._marks is None:
            self._marks = self._even_marks(presented - len(samples))
        right, asked = right_and_asked(samples, responses)
        self._right += right
        self._asked += asked
        if presented < self._marks[0]:
            return
        self._marks = [mark for mark in self._marks if mark > presented]
        validated = None
        if self._validation:
            unseen = Unseen(self._validation, 0, np.arange(len(self._validation.labels)))
            validated = score(replace(network, state=core.read_state()), unseen).accuracy
        passes = _passes_done(network)
        self._show(Point(presented, passes, self._right / max(self._asked, 1), validated))
        self._right = self._asked = 0

    def _even_marks(self, start: int) -> list[int]:
        validated = len(self._validation.labels) if self._validation else 1
        affordable = int(MOST_EXTRA_WORK * self._end / validated)
        count = min(max(affordable, FEWEST_POINTS), MOST_POINTS)
        return [start + (self._end - start) * step // count for step in range(1, count + 1)]


def _passes_done(network: Network) -> float:
    ends = np.cumsum([0, *(each.samples for each in network.passes if each.samples)])
    return float(np.interp(network.history.presented, ends, np.arange(len(ends))))


def draw_curve(points: Sequence[Point], path: Path) -> None:
    from matplotlib.figure import Figure  # it loads slowly

    from trispike.flow.pictures import save_figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    passes = [point.passes for point in points]
    axes.plot(passes, [100 * point.training_accuracy for point in points], "o-", label="training")
    validated = [100 * p.validation_accuracy for p in points if p.validation_accuracy is not None]
    if validated:
        axes.plot(passes, validated, "s-", label="validation")
    axes.set(title="Learning curve", xlabel="passes over the data", ylabel="accuracy, %")
    axes.grid(alpha=0.3)
    axes.legend()
    save_figure(figure, path, CURVE)
