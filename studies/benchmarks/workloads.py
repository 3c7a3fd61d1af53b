"""What is timed: the loops of `eval` and `train`, on any back end."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trispike.datasets.sources import Loaded
from trispike.datasets.splits import Dataset, further_training_set, scoring_set
from trispike.flow.backends import batch_size
from trispike.flow.evaluate import score_with
from trispike.flow.train import lesson_batches, tallied
from trispike.model.design.file import with_keys
from trispike.model.network.batches import Responses
from trispike.model.network.file import IMPORTED, Network
from trispike.model.network.golden import Backend
from trispike.model.network.samples import Learn
from trispike.support.errors import RunError


class Workload(NamedTuple):
    name: str
    data: Dataset
    learn: Learn
    run: Callable[[Backend], Responses]

    @property
    def samples(self) -> int:
        return len(self.data.labels)


def workloads(network: Network, data: Loaded, samples: int) -> list[Workload]:
    """Inference, and then learning, which changes the core. An imported network does not learn."""
    unseen = scoring_set(data, network.design, network.history, limit=samples)

    def infer(core: Backend) -> Responses:
        return score_with(core, network, unseen).responses

    inference = Workload("inference", unseen, Learn.NOTHING, infer)
    if network.history.source_digest == IMPORTED:
        return [inference]
    return [inference, _learning(network, data, samples)]


def _learning(network: Network, data: Loaded, samples: int) -> Workload:
    """One of STDP's passes, but with the read-out learning in it too."""
    lessons, history = further_training_set(data, network.design, network.history, limit=samples)
    schedule = {"training.epochs": 1, "training.stdp_samples": history.samples}
    start = replace(network, design=with_keys(network.design, schedule), history=history)
    presentations = start.presentations

    def learn(core: Backend) -> Responses:
        so_far = start
        parts = []
        for batch in lesson_batches(start, lessons, batch_size(core, lessons.pixels)):
            both = replace(batch, learn=Learn.BOTH, layer=None)
            parts.append(core.present_all(both))
            so_far = tallied(so_far, presentations, both, parts[-1])
            if so_far.history.presented >= history.samples:
                break
        return Responses.joined(parts)

    return Workload("learning", lessons, Learn.BOTH, learn)


def check_equal(found: Responses, wanted: Responses) -> None:
    if not np.array_equal(found.scores, wanted.scores):
        raise RunError("the RTL differs from the model; run trispike verify")
