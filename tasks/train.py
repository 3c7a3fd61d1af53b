"""Trains the STDP layer, then the read-out on the frozen layer."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.host.driver import Driver
from trispike.host.link import Transport
from trispike.model.design import Design
from trispike.model.errors import InputError, RunError
from trispike.model.golden import State
from trispike.model.network import NETWORK_FILE, History, Network, load_network
from trispike.model.outputs import check_output
from trispike.model.quantise import initial_state, quantise
from trispike.model.random import Purpose, random_word, shuffled
from trispike.model.samples import Learn, Response, Sample
from trispike.model.structure import SAMPLE_BITS
from trispike.tasks.backends import Progress, batch_size, no_progress, open_core
from trispike.tasks.data.sources import Source
from trispike.tasks.data.splits import Dataset, training_set
from trispike.tasks.health import collapse, dead_neurons
from trispike.tasks.interrupts import CHECKPOINT_EVERY_S, stop_requests

log = logging.getLogger(__name__)


class Training(NamedTuple):
    network: Network
    dead_neurons: int
    collapse: str | None
    """Why learning counts as collapsed, if it does."""
    cycles_per_sample: float | None
    """With STDP on; only on RTL."""
    clock_hz: int | None


def train(
    design: Design,
    data: Source,
    output: str | Path | None = None,
    *,
    classes: Sequence[str] = (),
    limit: int | None = None,
    on: str | Transport = "model",
    start: Network | None = None,
    progress: Progress = no_progress,
    observe: Callable[[Network], None] | None = None,
) -> Training:
    """With `output`, keeps a checkpoint beside it, and goes on from one that is there.

    The STDP layer begins as that of `start`. `observe` is shown the network after every batch.
    """
    dataset, history = training_set(data, design, classes, limit)
    state = initial_state(design, quantise(design).structure)
    if start:
        state = _with_layer_of(start, design, state)
        history = history.model_copy(update={"start_digest": start.state_digest})
    checkpoint = Path(f"{output}.checkpoint") if output else None
    if output:
        check_output(Path(output), NETWORK_FILE)
    network, cycles = _starting_point(design, state, history, checkpoint), []
    with open_core(design, network.state, on) as core, stop_requests(bool(output)) as stop:
        saved_at = time.monotonic()
        for samples in _batches(network, dataset, batch_size(core)):
            responses = core.present_all(samples)
            network = _tallied(network, samples, responses)
            is_stdp = samples[0].learn == Learn.STDP
            cycles += [r.cycles for r in responses if is_stdp and r.cycles is not None]
            progress(
                "STDP" if is_stdp else "Read-out", network.history.presented, network.presentations
            )
            if observe:
                observe(replace(network, state=core.read_state()))
            stopping = stop.is_set()
            if checkpoint and (stopping or time.monotonic() - saved_at > CHECKPOINT_EVERY_S):
                replace(network, state=core.read_state()).save(checkpoint)
                saved_at = time.monotonic()
            if stopping:
                raise RunError(f"interrupted; the same command goes on from {checkpoint}")
        network = replace(network, state=core.read_state())
    if output and checkpoint:
        network.save(output)
        checkpoint.unlink(missing_ok=True)
    clock_hz = core.clock_hz if isinstance(core, Driver) else None
    mean_cycles = float(np.mean(cycles)) if cycles else None
    return Training(network, dead_neurons(network), collapse(network), mean_cycles, clock_hz)


def _with_layer_of(start: Network, design: Design, state: State) -> State:
    theirs, ours = (quantise(each).structure for each in (start.design, design))
    if start.state.weights.shape != state.weights.shape or theirs.synapse != ours.synapse:
        raise InputError(
            "the network to start from needs the same inputs, neurons and kind of synapse: it has "
            f"{theirs.inputs}x{theirs.neurons} of {theirs.synapse}, the design "
            f"{ours.inputs}x{ours.neurons} of {ours.synapse}"
        )
    return state._replace(weights=start.state.weights, adaptation=start.state.adaptation)


def _starting_point(
    design: Design, state: State, history: History, checkpoint: Path | None
) -> Network:
    if checkpoint is None or not checkpoint.exists():
        return Network(design, state, np.zeros(state.readout.shape, np.int64), history)
    saved = load_network(checkpoint)
    unstarted = saved.history.model_dump(exclude={"presented", "watched", "correct", "silent"})
    same_design = saved.design.model_dump(exclude={"hardware"}) == design.model_dump(
        exclude={"hardware"}
    )
    if not same_design or History(**unstarted) != history:
        other = "other data or another start" if same_design else "another design"
        raise InputError(
            f"{checkpoint} is from a run with {other}; "
            "finish that run, delete the file, or name another output"
        )
    log.info("Going on from %s, at sample %d.", checkpoint, saved.history.presented)
    return replace(saved, design=design)


def _batches(network: Network, data: Dataset, size: int) -> Iterator[list[Sample]]:
    training, lengths, first = network.design.training, network.pass_lengths, 0
    for epoch, length in enumerate(lengths):
        learn = Learn.STDP if epoch < training.epochs else Learn.READOUT
        quiet = epoch < len(lengths) - 1  # only the last pass counts votes
        order = shuffled(len(data.labels), training.seed, epoch)[:length]
        for start in range(max(0, network.history.presented - first), length, size):
            chosen = order[start : start + size]
            numbers = (first + start + np.arange(len(chosen))) % (1 << SAMPLE_BITS)
            images = _shifted(data.pixels[chosen], numbers, network.design)
            fields = zip(images, numbers.tolist(), data.labels[chosen].tolist(), strict=True)
            yield [Sample(image, number, learn, label, quiet) for image, number, label in fields]
        first += length


def _shifted(images: np.ndarray, numbers: np.ndarray, design: Design) -> np.ndarray:
    conv, most = design.conv, design.training.shift_pixels
    if conv is None or not most:
        return images
    grids = images.reshape(len(images), -1, conv.width, conv.channels)
    padded = np.pad(grids, [(0, 0), (most, most), (most, most), (0, 0)])
    for grid, larger, number in zip(grids, padded, numbers.tolist(), strict=True):
        word = random_word(design.training.seed, Purpose.SHIFT.value, number, 0, 0, 0)
        top, left = divmod(word % (2 * most + 1) ** 2, 2 * most + 1)
        grid[:] = larger[top : top + len(grid), left : left + conv.width]
    return grids.reshape(images.shape)


def _tallied(network: Network, samples: list[Sample], responses: list[Response]) -> Network:
    counts = network.history.model_dump(include={"presented", "watched", "correct", "silent"})
    watch_from = network.presentations - (network.history.samples + 1) // 2
    for sample, response in zip(samples, responses, strict=True):
        if not sample.quiet:
            np.add.at(network.votes[:, sample.label], response.spikes[:, 1], 1)
        if counts["presented"] >= watch_from:
            counts["watched"] += 1
            counts["correct"] += response.predicted == sample.label
            counts["silent"] += not len(response.spikes)
        counts["presented"] += 1
    return replace(network, history=network.history.model_copy(update=counts))
