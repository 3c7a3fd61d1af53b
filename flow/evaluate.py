"""Scores a trained network on samples that it has not seen. Nothing learns."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.inputs import stimuli
from trispike.datasets.sources import Source
from trispike.datasets.splits import Dataset, Unseen, unseen_samples
from trispike.flow.backends import batch_size, open_core
from trispike.flow.devices import aged
from trispike.flow.energy import Energy, energy_of
from trispike.flow.stepwise import asking, is_stepwise, labelled_steps
from trispike.flow.unknown import UNKNOWN_NAME, leads, with_unknown
from trispike.host.datagram_link import DatagramLink
from trispike.host.driver import Driver
from trispike.host.udp import is_udp
from trispike.model.design.keys import Design
from trispike.model.design.layers import design_is_gated, hidden_layers
from trispike.model.network.batches import Batch, Lists, Responses
from trispike.model.network.file import IMPORTED, Network
from trispike.model.network.golden import Activity, Backend, GoldenModel
from trispike.model.network.runtime import INDEX
from trispike.model.network.samples import UNANSWERED, UNKNOWN
from trispike.model.plan.protocol import BITS_PER_BYTE, ETHERNET_BITS_PER_S
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import WORD_BITS
from trispike.support.progress import Progress, no_progress

MOST_COUNTED = 500  # samples whose spikes the model counts beside a board on Ethernet


class Predictions(NamedTuple):
    """A row for each sample, or each labelled step, in the order in which they were scored."""

    names: np.ndarray
    """Its file, or its place in its array."""
    labels: NDArray[np.int64]
    predicted: NDArray[np.int64]
    """Places among the network's classes, as the labels are; or `UNANSWERED`, or `UNKNOWN`."""
    scores: NDArray[np.int64]
    """[sample, class]"""
    saturated: NDArray[np.bool_]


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
    saturated: int
    """Samples in which a potential, a current or a score stopped at the end of its range."""
    spikes: float
    """Of all neurons, per sample."""
    layer_spikes: list[float]
    """The same for each hidden layer."""
    synaptic_operations: float
    """Per sample: one for each spike and each synapse that it passes."""
    counted_samples: int
    """How many samples the three means above are of: all, unless the board is on Ethernet."""
    predictions: Predictions
    unknown: int | None = None
    """With `readout.unknown_below`: the answers "unknown", which are right for a foreign class."""
    labelled_steps: int | None = None
    """Where steps have labels, these are what the accuracy and the other counts are of."""
    cycles_per_sample: float | None = None
    clock_hz: int | None = None
    link_s_per_sample: float | None = None
    """The time that a sample takes as the host sees it, with the link."""
    wire_bits_per_s: float | None = None
    wire_share: float | None = None
    """Of the link's time, the part in which the wire carries the samples."""
    counters: dict[str, float] | None = None
    """The core's own counters, per sample."""
    energy: Energy | None = None
    """Of the layers that are on a device."""


class Scored(NamedTuple):
    responses: Responses
    """Without their spikes."""
    voted_right: int | None
    """How many samples the neurons' vote gets right. None if this network has no vote."""


class Voters(NamedTuple):
    """For each neuron of the last hidden layer."""

    classes: NDArray[np.int64]
    """The class for which it fired most in training."""
    strengths: NDArray[np.float64]
    """What one of its spikes counts: about 1, or 0 if it never fired in training."""


def evaluate(
    network: Network,
    data: Source,
    *,
    classes: Sequence[str] = (),
    limit: int | None = None,
    validation: bool = False,
    on: str = "model",
    after_s: float = 0,
    progress: Progress = no_progress,
) -> Evaluation:
    """`after_s` is the time for which the network's device has been forgetting."""
    network.check_finished()
    network = aged(network, after_s) if after_s else network
    unseen = unseen_samples(data, network.design, network.history, classes, limit, validation)
    return score(network, unseen, on, progress)


def score(
    network: Network, unseen: Unseen, on: str = "model", progress: Progress = no_progress
) -> Evaluation:
    design = network.design
    inputs = unseen.samples.pixels
    count = len(unseen.names)
    with open_core(design, network.state, on) as core:
        transport = core.link.transport if isinstance(core, Driver) else None
        # The virtual board keeps the time that a real one would take.
        started_s = getattr(transport, "elapsed_s", time.perf_counter())
        responses, voted_right = score_with(core, network, unseen.samples, progress)
        elapsed_s = getattr(transport, "elapsed_s", time.perf_counter()) - started_s
        counters = core.read_counters() if isinstance(core, Driver) else {}
    # No core counts every layer's spikes, and the model is slower than a board on Ethernet.
    counted = inputs[:: math.ceil(count / MOST_COUNTED)] if is_udp(on) else inputs
    model = core if isinstance(core, GoldenModel) else _model_after(network, counted)
    activity = model.activity()

    predictions = _predictions(unseen, responses, design)
    labels, predicted = predictions.labels, predictions.predicted
    is_known = (predicted >= 0) & (labels >= 0)
    confusion = np.zeros((len(network.history.class_names), design.network.classes), np.int64)
    np.add.at(confusion, (labels[is_known], predicted[is_known]), 1)
    result = Evaluation(
        count,
        accuracy=float(np.mean(predicted == labels)),
        vote_accuracy=None if voted_right is None else voted_right / count,
        confusion=confusion,
        unanswered=int(np.count_nonzero(predicted == UNANSWERED)),
        left_out=unseen.left_out,
        saturated=int(np.count_nonzero(responses.saturated)),
        spikes=sum(layer.spikes for layer in activity) / len(counted),
        layer_spikes=[layer.spikes / len(counted) for layer in activity[:-1]],
        synaptic_operations=sum(layer.synaptic_operations for layer in activity) / len(counted),
        counted_samples=len(counted),
        predictions=predictions,
        unknown=int(np.sum(predicted == UNKNOWN)) if design.readout.unknown_below else None,
        labelled_steps=len(labels) if is_stepwise(inputs) else None,
        energy=energy_of(design, model.usage(), len(counted)),
    )
    cycles = responses.counted_cycles
    if not isinstance(core, Driver) or not len(cycles):
        return result
    if isinstance(core.link, DatagramLink):
        wire_bits_per_s = ETHERNET_BITS_PER_S
        token_bits = WORD_BITS
    else:
        wire_bits_per_s = design.hardware.baud
        token_bits = WORD_BITS // 8 * BITS_PER_BYTE  # with start and stop bits
    return result._replace(
        cycles_per_sample=float(np.mean(cycles)),
        clock_hz=core.clock_hz,
        link_s_per_sample=elapsed_s / count,
        wire_bits_per_s=wire_bits_per_s,
        wire_share=core.tokens_sent * token_bits / wire_bits_per_s / elapsed_s,
        counters={name: total / count for name, total in counters.items()},
    )


def _predictions(unseen: Unseen, responses: Responses, design: Design) -> Predictions:
    inputs, labels = unseen.samples
    names = unseen.names
    predicted, scores, saturated = responses.predicted, responses.scores, responses.saturated
    if is_stepwise(inputs):
        samples, steps, labels, predicted, scores = labelled_steps(inputs, responses)
        names = np.char.add(np.char.add(names.astype(str)[samples], " step "), steps.astype(str))
        saturated = saturated[samples]
    return Predictions(names, labels, with_unknown(predicted, scores, design), scores, saturated)


def lead_of_right_answers(predictions: Predictions, share: float) -> int | None:
    """The `readout.unknown_below` that would let this share of the right answers stand."""
    is_right = (predictions.scores.argmax(axis=1) == predictions.labels) & predictions.scores.any(1)
    if not is_right.any():
        return None
    return int(np.quantile(leads(predictions.scores[is_right]), 1 - share, method="lower"))


def score_with(
    core: Backend, network: Network, data: Dataset, progress: Progress = no_progress
) -> Scored:
    """All the work that is done for each sample. The core holds the network already."""
    inputs, labels = data
    classes = network.design.network.classes
    has_votes = _has_votes(network) and not is_stepwise(inputs)
    voters = _voters(network.votes) if has_votes else None
    parts: list[Responses] = []
    voted_right = scored = 0
    for samples in _batches(inputs, batch_size(core, inputs), quiet=voters is None):
        batch = core.present_all(samples)
        if voters:
            voted = _voted(voters, batch.spikes, classes)
            voted_right += int(np.count_nonzero(voted == labels[samples.numbers]))
        parts.append(replace(batch, spikes=Lists.empty(len(batch))))
        scored += len(batch)
        progress("Scoring", scored, len(labels))
    return Scored(Responses.joined(parts), voted_right if voters else None)


def activity_of(network: Network, inputs: np.ndarray) -> list[Activity]:
    """Each layer's totals over these samples, from the model."""
    return _model_after(network, inputs).activity()


def _model_after(network: Network, inputs: np.ndarray) -> GoldenModel:
    model = GoldenModel(quantise(network.design), network.state)
    for samples in _batches(inputs, batch_size(model, inputs), quiet=True):
        model.present_all(samples)
    return model


def output_names(network: Network) -> list[str]:
    """A name for each of the read-out's neurons, the spare ones included."""
    names = list(network.history.class_names)
    return names + [f"unused {n}" for n in range(len(names), network.design.network.classes)]


def answer_names(network: Network) -> dict[int, str | None]:
    """The name of every value that a prediction or a label may have."""
    return dict(enumerate(output_names(network))) | {UNANSWERED: None, UNKNOWN: UNKNOWN_NAME}


def _batches(inputs: np.ndarray, size: int, quiet: bool) -> Iterator[Batch]:
    """Each sample's number, which selects its random spikes, is its place in `inputs`."""
    for start in range(0, len(inputs), size):
        chosen = inputs[start : start + size]
        batch = Batch(stimuli(chosen), start + np.arange(len(chosen)), quiet=quiet)
        yield from asking(batch, chosen)


def _has_votes(network: Network) -> bool:
    """A kernel's spikes say too little about the class, and a gated layer's neurons serve all."""
    hidden = hidden_layers(network.design)
    if design_is_gated(network.design):
        return False
    return bool(hidden) and not hidden[-1].conv and network.history.source_digest != IMPORTED


def _voters(votes: NDArray[np.int64]) -> Voters:
    totals = votes.sum(axis=1)
    # Too small to outweigh a vote: on a tie, the neurons that kept to one class decide.
    purity = votes.max(axis=1) / np.maximum(totals, 1) * 1e-8
    return Voters(votes.argmax(axis=1), np.where(totals > 0, 1, 0) + purity)


def _voted(voters: Voters, spikes: Lists, classes: int) -> NDArray[np.int64]:
    """Each spike votes for its neuron's class. With no vote, there is no answer."""
    fired = spikes.rows[:, INDEX]
    samples = len(spikes.sizes)
    # Each spike's place in a flattened table [sample, class].
    places = np.repeat(np.arange(samples) * classes, spikes.sizes) + voters.classes[fired]
    tallies = np.bincount(places, voters.strengths[fired], samples * classes).reshape(-1, classes)
    return np.where(tallies.any(axis=1), tallies.argmax(axis=1), UNANSWERED)
