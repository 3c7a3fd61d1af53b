"""Scores a trained network on images that it has not seen. Nothing learns."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.sources import Source
from trispike.datasets.splits import unseen_samples
from trispike.flow.backends import batch_size, open_core
from trispike.host.driver import Driver
from trispike.model.network.file import IMPORTED, Network
from trispike.model.network.samples import Response, Sample
from trispike.model.plan.protocol import BITS_PER_BYTE
from trispike.model.plan.registers import WORD_BITS
from trispike.support.progress import Progress, no_progress

NO_ANSWER = -1  # equals no label


class Evaluation(NamedTuple):
    samples: int
    accuracy: float
    vote_accuracy: float | None
    confusion: NDArray[np.int64]
    """Counts by [true class, the read-out's class], of the samples that got one."""
    unanswered: int
    """Samples that gave no evidence and got no class. They count as wrong."""
    left_out: int
    """Samples that were not scored, because they trained the network."""
    cycles_per_sample: float | None = None
    clock_hz: int | None = None
    link_s_per_sample: float | None = None
    """From the host's side of the serial link."""
    wire_share: float | None = None
    """Of that time, the part in which the wire carries the images."""
    counters: dict[str, float] | None = None
    """The core's, per sample."""


def evaluate(
    network: Network,
    data: Source,
    *,
    classes: Sequence[str] = (),
    limit: int | None = None,
    validation: bool = False,
    on: str = "model",
    progress: Progress = no_progress,
) -> Evaluation:
    design, history = network.design, network.history
    network.check_finished()
    (pixels, labels), left_out = unseen_samples(data, design, history, classes, limit, validation)
    responses: list[Response] = []
    # A kernel's wins say too little about the class.
    votes = design.conv is None and design.network.neurons > 0 and history.source_digest != IMPORTED
    with open_core(design, network.state, on) as core:
        size, transport = (
            batch_size(core),
            core.link.transport if isinstance(core, Driver) else None,
        )
        # The virtual board keeps the time that a real one would take.
        started_s = getattr(transport, "elapsed_s", time.perf_counter())
        for start in range(0, len(labels), size):
            batch = enumerate(pixels[start : start + size], start)
            responses += core.present_all([Sample(image, n, quiet=not votes) for n, image in batch])
            progress("Scoring", len(responses), len(labels))
        elapsed_s = getattr(transport, "elapsed_s", time.perf_counter()) - started_s
        counters = core.read_counters() if isinstance(core, Driver) else {}

    predicted = np.array([NO_ANSWER if r.predicted is None else r.predicted for r in responses])
    answered = predicted != NO_ANSWER
    confusion = np.zeros((len(history.class_names), design.network.classes), np.int64)
    np.add.at(confusion, (labels[answered], predicted[answered]), 1)
    result = Evaluation(
        len(labels),
        accuracy=float(np.mean(predicted == labels)),
        vote_accuracy=float(np.mean(_voted(network.votes, responses) == labels)) if votes else None,
        confusion=confusion,
        unanswered=int(np.count_nonzero(~answered)),
        left_out=left_out,
    )
    cycles = [response.cycles for response in responses if response.cycles is not None]
    if not isinstance(core, Driver) or not cycles:
        return result
    wire_s = core.tokens_sent * WORD_BITS // 8 * BITS_PER_BYTE / design.hardware.baud
    return result._replace(
        cycles_per_sample=float(np.mean(cycles)),
        clock_hz=core.clock_hz,
        link_s_per_sample=elapsed_s / len(labels),
        wire_share=wire_s / elapsed_s,
        counters={name: count / len(labels) for name, count in counters.items()},
    )


def _voted(votes: NDArray[np.int64], responses: list[Response]) -> NDArray[np.int64]:
    """Each spike votes for its neuron's training class. With no vote, there is no answer."""
    totals = votes.sum(axis=1)
    # Too small to outweigh a vote: on a tie, the neurons that kept to one class decide.
    purity = votes.max(axis=1) / np.maximum(totals, 1) * 1e-8
    neuron_classes, strengths = votes.argmax(axis=1), (totals > 0) + purity
    tallies = (
        np.bincount(neuron_classes[fired], strengths[fired])
        for fired in (response.spikes[:, 1] for response in responses)
    )
    return np.array([tally.argmax() if tally.any() else NO_ANSWER for tally in tallies])
