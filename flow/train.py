"""Trains the layers that have a rule, one after another, and then the read-out."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.inputs import stimuli
from trispike.datasets.sources import Loaded, Source, loaded
from trispike.datasets.splits import Dataset, training_set, validation_set
from trispike.flow.backends import USUAL_BATCH, batch_size, open_core
from trispike.flow.checkpoints import checkpoint_path, is_checkpoint, resumed
from trispike.flow.curve import MOST_VALIDATED, Curve, Point
from trispike.flow.devices import forgetting
from trispike.flow.energy import Energy, energy_of
from trispike.flow.going_on import going_on
from trispike.flow.health import collapse, dead_neurons
from trispike.flow.stepwise import asking, right_and_asked
from trispike.host.driver import Driver
from trispike.host.link import Link, Transport
from trispike.model.design.faults import cell_seed, with_faults
from trispike.model.design.keys import ConvSection, Design, TrainingSection
from trispike.model.design.layers import design_is_gated, input_conv
from trispike.model.network.batches import Batch, Responses
from trispike.model.network.file import NETWORK_FILE, Network
from trispike.model.network.golden import GoldenModel
from trispike.model.network.random import shuffled
from trispike.model.network.runtime import INDEX
from trispike.model.network.samples import Learn
from trispike.model.network.shifts import shifted
from trispike.model.network.state import LayerState, State, initial_state
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import SAMPLE_BITS, LayerShape
from trispike.support.errors import InputError, RunError
from trispike.support.interrupts import CHECKPOINT_EVERY_S, deferred_stop, uninterrupted
from trispike.support.outputs import check_output
from trispike.support.progress import Progress, no_progress

SYNAPSE_KINDS = {0: "ideal synapses", 1: "devices", 2: "two-channel devices"}  # by their channels


class Training(NamedTuple):
    network: Network
    dead_neurons: int
    collapse: str | None
    """Why learning counts as collapsed, if it does."""
    cycles_per_sample: float | None
    """The core's clock cycles for a sample with STDP on. The model has none."""
    clock_hz: int | None
    energy: Energy | None = None
    """Of the layers that are on a device. Only the model counts it."""
    forgetting: str | None = None
    """Why the device would forget faster than it learns, if it would."""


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
    curve: Callable[[Point], None] | None = None,
) -> Training:
    """Given a network in place of a design, goes on from all that it has learnt.

    `keep_layer` then says whether its STDP layer stays as it is; by default the data decides.
    With `output`, keeps a checkpoint beside it, and goes on from one that is there.
    The STDP layer begins as that of `start`. `observe` is shown the network after every batch,
    of at most `USUAL_BATCH` samples, and `curve` each point of the learning curve.
    """
    if output:
        check_output(Path(output), NETWORK_FILE, data if isinstance(data, str | Path) else None)
    known = None
    if isinstance(design, Network):
        known = design
        design = known.design
    source = loaded(data, design)
    if known and not start:
        network, lessons = going_on(known, source, classes, limit, keep_layer)
    elif keep_layer is not None:
        raise InputError("keep_layer is for going on from a network, without a start")
    else:
        network, lessons = _new_network(design, start, source, classes, limit)
    _check_learns(network)
    checkpoint = checkpoint_path(Path(output)) if output else None
    if checkpoint and is_checkpoint(checkpoint):
        network, lessons = resumed(checkpoint, network, lessons, source, limit)

    points = None
    if curve:
        validation = validation_set(source, design, network.history, limit, MOST_VALIDATED)
        points = Curve(network, validation, curve)
    cycles = counted = 0
    presentations = network.presentations
    presented_before = network.history.presented
    with (
        open_core(_as_it_learns(network), network.state, on) as core,
        deferred_stop(bool(output)) as stop,
    ):
        saved_at = time.monotonic()
        size = batch_size(core, lessons.pixels)
        if observe:
            size = min(size, USUAL_BATCH)
        for samples in lesson_batches(network, lessons, size):
            responses = core.present_all(samples)
            network = tallied(network, presentations, samples, responses)
            is_stdp = Learn.STDP in samples.learn
            if is_stdp:
                cycles += int(responses.counted_cycles.sum())
                counted += len(responses.counted_cycles)
            with suppress(OSError):  # after SIGHUP the terminal may be gone
                activity = "STDP" if is_stdp else "Read-out"
                progress(activity, network.history.presented, presentations)
                if points:
                    points.note(network, samples, responses, core)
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
    energy = None
    if isinstance(core, GoldenModel):
        energy = energy_of(design, core.usage(), presentations - presented_before)
    return Training(
        network,
        dead_neurons(network),
        collapse(network, lessons.pixels),
        mean_cycles,
        clock_hz,
        energy,
        forgetting(network),
    )


def _new_network(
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
        state = _with_layers_of(start, design, state)
        if start.design.device.content and design.device.content and design.faults.seed is None:
            design = with_faults(design, seed=cell_seed(start.design))  # it stays on its cells
        history = history.model_copy(update={"start_digest": start.state_digest})
    return Network(design, state, np.zeros(state.readout.shape, np.int64), history), lessons


def _check_learns(network: Network) -> None:
    if network.design.faults.age_s:
        raise InputError("a network cannot learn while it ages; set faults.age_s = 0")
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
    """The design with the read-out's rate for this run, which `going_on` may have lowered."""
    readout = network.design.readout
    slowed = readout.model_copy(update={"rate": readout.rate * network.history.rate_share})
    return network.design.model_copy(update={"readout": slowed})


def _with_layers_of(start: Network, design: Design, state: State) -> State:
    """`state` with the hidden layers of `start`. The design may have further ones after them."""
    theirs = [_described(layer) for layer in quantise(start.design).structure.hidden]
    ours = [_described(layer) for layer in quantise(design).structure.hidden]
    if theirs != ours[: len(theirs)] or (ours and not theirs):
        has = ", ".join(theirs) or "no hidden layer"
        wanted = ", ".join(ours) or "no hidden layer"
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
    synapse = layer.synapse
    kind = SYNAPSE_KINDS[synapse.channels]
    sign = "signed" if synapse.signed else "unsigned"
    return f"{layer.connection.sources}x{layer.kernels} {kind} of {synapse.weight_bits} {sign} bits"


def lesson_batches(network: Network, data: Dataset, size: int) -> Iterator[Batch]:
    """The batches of every pass, from where the network's history says that it has got to."""
    training, passes = network.design.training, network.passes
    conv = input_conv(network.design)
    is_gated = design_is_gated(network.design)
    # The presentations from which the rates are halved once more.
    stages = training.halvings + 1
    halvings = [network.presentations * stage // stages for stage in range(1, stages)]
    first = 0  # the presentations before this pass
    for epoch, (layer, length) in enumerate(passes):
        learn = Learn.READOUT if layer is None else Learn.STDP
        if is_gated and layer is not None:
            learn, layer = Learn.BOTH, None
        quiet = epoch < len(passes) - 1  # only the last pass counts votes
        order = shuffled(len(data.labels), training.seed, epoch)[:length]
        begun = max(0, network.history.presented - first)
        # A batch has one rate, so it also ends at each halving.
        halvings_within = [each - first for each in halvings if begun <= each - first <= length]
        bounds = sorted({*range(begun, length, size), *halvings_within, length})
        for start, end in pairwise(bounds):
            chosen = order[start:end]
            slowing = bisect_right(halvings, first + start)
            numbers = (first + start + np.arange(len(chosen))) % (1 << SAMPLE_BITS)
            inputs, labels = data.pixels[chosen], data.labels[chosen]
            images = stimuli(_shifted(inputs, numbers, conv, training))
            batch = Batch(images, numbers, learn, labels, quiet, layer, slowing=slowing)
            yield from asking(batch, inputs)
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
    """The network with one more batch counted in its votes and its history."""
    history, votes, spikes = network.history, network.votes, responses.spikes
    if not samples.quiet:
        places = spikes.rows[:, INDEX] * votes.shape[1] + np.repeat(samples.labels, spikes.sizes)
        votes = votes + np.bincount(places, minlength=votes.size).reshape(votes.shape)
    # The health check goes by the second half of the last pass.
    watch_from = presentations - (history.pass_length + 1) // 2
    first_watched = max(0, watch_from - history.presented)
    right, asked = right_and_asked(samples, responses, first_watched)
    is_silent = spikes.sizes[first_watched:] == 0
    counts = {
        "presented": history.presented + len(samples),
        "watched": history.watched + asked,
        "correct": history.correct + right,
        "silent": history.silent + (round(asked * is_silent.mean()) if asked else 0),
    }
    return replace(network, votes=votes, history=history.model_copy(update=counts))
