"""Trains the layers that have a rule, one after another, and then the read-out."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.inputs import stimuli
from trispike.datasets.sources import Loaded, Source, loaded
from trispike.datasets.splits import Dataset, further_training_set, training_set
from trispike.flow.backends import USUAL_BATCH, batch_size, open_core
from trispike.flow.checkpoints import checkpoint_path, is_checkpoint, resumed
from trispike.flow.health import collapse, dead_neurons
from trispike.host.driver import Driver
from trispike.host.link import Link, Transport
from trispike.model.design.keys import ConvSection, Design, TrainingSection
from trispike.model.design.layers import hidden_layers, input_conv
from trispike.model.network.batches import Batch, Responses
from trispike.model.network.file import NETWORK_FILE, Network
from trispike.model.network.random import shuffled
from trispike.model.network.runtime import INDEX
from trispike.model.network.samples import Learn
from trispike.model.network.shifts import shifted
from trispike.model.network.state import LayerState, State, initial_state
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import SAMPLE_BITS, LayerShape
from trispike.support.errors import InputError, RunError
from trispike.support.interrupts import CHECKPOINT_EVERY_S, stop_requests, uninterrupted
from trispike.support.outputs import check_output
from trispike.support.progress import Progress, no_progress

# With fewer new samples, the read-out cannot catch up with a layer that STDP has moved.
LEAST_SHARE_FOR_STDP = 0.5
# Data that lacks classes pulls the read-out towards its own. However large it is, it gets the pull
# of this many samples. Chosen on training images of MNIST, with four kinds of network.
ONE_SIDED_PRESENTATIONS = 50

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
    design: Design | Network,
    data: Source,
    output: str | Path | None = None,
    *,
    classes: Sequence[str] = (),
    limit: int | None = None,
    on: str | Link | Transport = "model",
    start: Network | None = None,
    keep_layer: bool | None = None,
    progress: Progress = no_progress,
    observe: Callable[[Network], None] | None = None,
) -> Training:
    """Given a network in place of a design, goes on from all that it has learnt.

    `keep_layer` then says whether its STDP layer stays as it is; by default the data decides.
    With `output`, keeps a checkpoint beside it, and goes on from one that is there.
    The STDP layer begins as that of `start`. `observe` is shown the network after every batch,
    of at most `USUAL_BATCH` samples.
    """
    if output:
        check_output(Path(output), NETWORK_FILE, data if isinstance(data, str | Path) else None)
    known, design = (design, design.design) if isinstance(design, Network) else (None, design)
    source = loaded(data, design)
    if known and not start:
        network, lessons = _going_on(known, source, classes, limit, keep_layer)
    elif keep_layer is not None:
        raise InputError("keep_layer is for going on from a network, without a start")
    else:
        network, lessons = _new(design, start, source, classes, limit)
    _check_learns(network)
    checkpoint = checkpoint_path(Path(output)) if output else None
    if checkpoint and is_checkpoint(checkpoint):
        network, lessons = resumed(checkpoint, network, lessons, source, limit)

    cycles = counted = 0
    presentations = network.presentations
    with (
        open_core(_as_it_learns(network), network.state, on) as core,
        stop_requests(bool(output)) as stop,
    ):
        saved_at = time.monotonic()
        size = batch_size(core, lessons.pixels)
        for samples in lesson_batches(
            network, lessons, min(size, USUAL_BATCH) if observe else size
        ):
            responses = core.present_all(samples)
            network = tallied(network, presentations, samples, responses)
            is_stdp = samples.learn == Learn.STDP
            if is_stdp:
                cycles += int(responses.counted_cycles.sum())
                counted += len(responses.counted_cycles)
            with suppress(OSError):  # after SIGHUP the terminal may be gone
                activity = "STDP" if is_stdp else "Read-out"
                progress(activity, network.history.presented, presentations)
            if observe:
                observe(replace(network, state=core.read_state()))
            if checkpoint is None or network.history.presented >= presentations:
                continue
            stopping = stop.is_set()
            if stopping or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                with uninterrupted():
                    replace(network, state=core.read_state()).save(checkpoint)
                saved_at = time.monotonic()
            if stopping:
                raise RunError(f"interrupted; the same command goes on from {checkpoint}")
        network = replace(network, state=core.read_state())
        if output:
            network.save(output)
    if checkpoint and is_checkpoint(checkpoint):
        checkpoint.unlink()
    clock_hz = core.clock_hz if isinstance(core, Driver) else None
    mean_cycles = cycles / counted if counted else None
    return Training(
        network, dead_neurons(network), collapse(network, lessons.pixels), mean_cycles, clock_hz
    )


def _new(
    design: Design,
    start: Network | None,
    source: Loaded,
    classes: Sequence[str],
    limit: int | None,
) -> tuple[Network, Dataset]:
    lessons, history = training_set(
        source, design, classes, limit, start.history if start else None
    )
    state = initial_state(design, quantise(design).structure)
    if start:
        state = _with_layer_of(start, design, state)
        history = history.model_copy(update={"start_digest": start.state_digest})
    return Network(design, state, np.zeros(state.readout.shape, np.int64), history), lessons


def _going_on(
    known: Network,
    source: Loaded,
    classes: Sequence[str],
    limit: int | None,
    keep_layer: bool | None,
) -> tuple[Network, Dataset]:
    """Old samples are not at hand, so new ones that cannot stand in for them change less."""
    known.check_finished()
    design, before = known.design, known.history
    lessons, history = further_training_set(source, design, before, classes, limit)
    lacks_classes = len(np.unique(lessons.labels)) < len(before.class_names)
    samples_before = max(len(before.fingerprints), before.samples)
    is_few = history.samples < LEAST_SHARE_FOR_STDP * samples_before
    if keep_layer is None:
        keep_layer = (lacks_classes or is_few) and design.readout.error != "none"
        has_rule = any(layer.rule.kind != "none" for layer in hidden_layers(design))
        if keep_layer and has_rule and design.training.epochs:
            reason = "lacks some classes" if lacks_classes else "is small beside the earlier data"
            log.info(
                "The new data %s, so only the read-out learns; --epochs moves the STDP layer too.",
                reason,
            )
    presentations = history.samples * design.training.readout_epochs
    rate_share = min(1, ONE_SIDED_PRESENTATIONS / presentations) if lacks_classes else 1
    history = history.model_copy(
        update={
            "start_digest": known.state_digest,
            "keeps_layer": keep_layer,
            "rate_share": rate_share,
        }
    )
    return replace(known, history=history), lessons


def _check_learns(network: Network) -> None:
    has_stdp = any(each.samples for each in network.passes if each.layer is not None)
    if not has_stdp and network.design.readout.error == "none":
        way_out = "give a layer a rule and --epochs, or set readout.error"
        if network.history.start_digest:
            way_out = (
                "write its design with `trispike init`, give that a rule or a readout.error, and "
                "train it with --start"
            )
        raise InputError(
            f'nothing would learn: no layer has STDP on, and readout.error is "none"; {way_out}'
        )


def _as_it_learns(network: Network) -> Design:
    readout = network.design.readout
    slowed = readout.model_copy(update={"rate": readout.rate * network.history.rate_share})
    return network.design.model_copy(update={"readout": slowed})


def _with_layer_of(start: Network, design: Design, state: State) -> State:
    """The design may go on with further layers after those of `start`."""
    theirs, ours = (quantise(each).structure.hidden for each in (start.design, design))
    described = [[_described(layer) for layer in layers] for layers in (theirs, ours)]
    if described[0] != described[1][: len(theirs)] or (ours and not theirs):
        has, wanted = (", ".join(layers) or "no hidden layer" for layers in described)
        raise InputError(
            "the network to start from needs the same inputs, neurons and kind of synapse: it has "
            f"{has}, the design {wanted}"
        )
    layers = state.layers
    for number, (weights, adaptation) in enumerate(start.state.layers[:-1]):
        both_adapt = len(adaptation) == len(layers[number].adaptation)
        layers[number] = LayerState(
            weights, adaptation if both_adapt else layers[number].adaptation
        )
    return State.of(layers)


def _described(layer: LayerShape) -> str:
    return f"{layer.connection.sources}x{layer.kernels} of {layer.synapse}"


def lesson_batches(network: Network, data: Dataset, size: int) -> Iterator[Batch]:
    training, passes, first = network.design.training, network.passes, 0
    conv = input_conv(network.design)
    for epoch, (layer, length) in enumerate(passes):
        learn = Learn.READOUT if layer is None else Learn.STDP
        quiet = epoch < len(passes) - 1  # only the last pass counts votes
        order = shuffled(len(data.labels), training.seed, epoch)[:length]
        for start in range(max(0, network.history.presented - first), length, size):
            chosen = order[start : start + size]
            numbers = (first + start + np.arange(len(chosen))) % (1 << SAMPLE_BITS)
            images = stimuli(_shifted(data.pixels[chosen], numbers, conv, training))
            yield Batch(images, numbers, learn, data.labels[chosen], quiet, layer)
        first += length


def _shifted(
    images: np.ndarray, numbers: np.ndarray, conv: ConvSection | None, training: TrainingSection
) -> np.ndarray:
    if conv is None or not training.shift_pixels:
        return images
    if images.ndim == 1:
        raise InputError("training.shift_pixels moves images, but this data is spikes; set it to 0")
    grids = images.reshape(len(images), -1, conv.width, conv.channels)
    return shifted(grids, numbers, training.shift_pixels, training.seed).reshape(images.shape)


def tallied(network: Network, presentations: int, samples: Batch, responses: Responses) -> Network:
    history, votes, spikes = network.history, network.votes, responses.spikes
    if not samples.quiet:
        places = spikes.rows[:, INDEX] * votes.shape[1] + np.repeat(samples.labels, spikes.sizes)
        votes = votes + np.bincount(places, minlength=votes.size).reshape(votes.shape)
    watch_from = presentations - (history.samples + 1) // 2
    watched = slice(max(0, watch_from - history.presented), None)
    is_correct = responses.predicted[watched] == samples.labels[watched]
    counts = {
        "presented": history.presented + len(samples),
        "watched": history.watched + len(is_correct),
        "correct": history.correct + int(np.count_nonzero(is_correct)),
        "silent": history.silent + int(np.count_nonzero(spikes.sizes[watched] == 0)),
    }
    return replace(network, votes=votes, history=history.model_copy(update=counts))
