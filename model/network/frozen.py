"""Runs batches in which no hidden layer learns, on all the processor's cores.

A sample that begins with a reset then depends on no other. So each thread takes a chunk of them,
and a layer runs through a whole chunk in one compiled loop. A read-out that learns comes after
the threads, and takes the chunks in order.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from trispike.model.network import encoder, patches, pooling, readout
from trispike.model.network.batches import UNCOUNTED, Batch, Lists, Responses, starts_of
from trispike.model.network.jit import compiled, inner, of_fixed_types
from trispike.model.network.layer import BEGINS, DECAYS, RESETS, Spikes, run_steps
from trispike.model.network.runtime import COUNT, TOTALS, Layer
from trispike.model.network.samples import NO_EVENTS, NO_STEPS, UNANSWERED, Events, Learn
from trispike.model.plan.registers import Plan, Shared
from trispike.model.plan.structure import Connection, LayerShape
from trispike.support.workers import thread_count

LEAST_SAMPLES = 8  # for fewer, making ready costs more than it saves
CHUNK_SAMPLES = 1024  # at most
CHUNK_UPDATES = 1 << 25  # at most: samples x steps x the widest layer. It bounds the memory
THREAD_UPDATES = 1 << 17  # fewer are not worth a thread
CHUNKS_A_THREAD = 2  # so that the threads end together
SPARE_ROWS = 1 << 14
NEW_SAMPLE = BEGINS | DECAYS | RESETS

_run_steps, _score, _teach = inner(run_steps), inner(readout.score), inner(readout.teach)
_draw, _pool = inner(encoder.draw), inner(pooling.pool)


class Chunk(NamedTuple):
    """Samples that have passed the hidden layers. Each array has an entry for each sample."""

    samples: Batch
    layers: list[Layer]
    """The chunk's own copies, which share only what has been learnt."""
    spikes: Lists
    """What the read-out gets."""
    steps: NDArray[np.int64]
    has_heard: NDArray[np.bool_]
    saturated: NDArray[np.bool_]


def can_run(batch: Batch) -> bool:
    if len(batch) < LEAST_SAMPLES or Learn.STDP in batch.learn:
        return False
    return not (batch.has_forced or batch.continues or len(batch.asks))


def run(plan: Plan, layers: list[Layer], batch: Batch) -> Iterator[Responses]:
    """Each chunk's responses. In `layers`, only the totals and the read-out's weights change."""
    teaches = Learn.READOUT in batch.learn and plan.structure.readout.learns

    def work(part: slice) -> tuple[Chunk, Responses | None]:
        chunk = _through_hidden(plan, [layer.at_rest() for layer in layers], batch[part])
        return chunk, None if teaches else _through_readout(plan, chunk, teaches)

    threads = thread_count()
    parts = _parts(plan, batch, threads)
    is_shared = threads > 1 and len(parts) > 1
    pool = ThreadPoolExecutor(threads)
    try:
        for chunk, responses in pool.map(work, parts) if is_shared else map(work, parts):
            if responses is None:
                responses = _through_readout(plan, chunk, teaches)
            for layer, used in zip(layers, chunk.layers, strict=True):
                for total in TOTALS:
                    layer.status[0][total] += used.status[0][total]
            yield responses
    finally:
        pool.shutdown(cancel_futures=True)


def _parts(plan: Plan, batch: Batch, threads: int) -> list[slice]:
    """Cuts a batch into chunks of one size, so that every thread gets about as many."""
    widest = max(plan.structure.inputs, *(shape.neurons for shape in plan.structure.layers))
    updates = widest * (batch.longest_events or max(plan.shared.steps, 1))
    most = max(1, min(CHUNK_SAMPLES, CHUNK_UPDATES // updates))
    rounds = max(CHUNKS_A_THREAD, math.ceil(len(batch) / (most * threads)))
    even_share = math.ceil(len(batch) / (rounds * threads))
    size = min(max(even_share, THREAD_UPDATES // updates), most)
    return [slice(start, start + size) for start in range(0, len(batch), size)]


def _through_hidden(plan: Plan, layers: list[Layer], samples: Batch) -> Chunk:
    if isinstance(samples.stimuli, np.ndarray):
        spikes = _encoded(samples.stimuli, samples.numbers, plan.shared)
        steps = np.full(len(samples), plan.shared.steps, np.int64)
    else:
        stimuli = cast(list[Events], samples.stimuli)
        spikes = Lists.of([events.inputs for events in stimuli])
        steps = np.array([events.length for events in stimuli], np.int64)
    has_heard, saturated = spikes.sizes > 0, np.zeros(len(samples), bool)
    for shape, layer in zip(plan.structure.hidden, layers, strict=False):
        if shape.is_patches:
            spikes = _winners(layer, shape.connection, spikes, samples.numbers)
            steps = np.full(len(samples), shape.connection.positions, np.int64)
        else:
            spikes = _pooled(shape, _fired(layer, spikes, steps, samples.numbers, saturated))
    return Chunk(samples, layers, spikes, steps, has_heard, saturated)


def _through_readout(plan: Plan, chunk: Chunk, teaches: bool) -> Responses:
    samples, layer, spikes = chunk.samples, chunk.layers[-1], chunk.spikes
    scores = np.zeros((len(samples), layer.shape.kernels), np.int64)
    labels = samples.labels if teaches else NO_STEPS
    scratch = readout.Scratch.of(layer)
    _score_all(
        layer,
        spikes,
        chunk.steps,
        NO_STEPS,
        samples.numbers,
        labels,
        scratch,
        scores,
        chunk.saturated,
    )
    has_evidence = chunk.has_heard & scores.any(axis=1)
    predicted = np.where(has_evidence, scores.argmax(axis=1), UNANSWERED)

    hidden = plan.structure.hidden
    if samples.quiet or not hidden:
        spikes = Lists.empty(len(samples))
    elif hidden[-1].most_output_count > 1:
        counts = spikes.rows[:, COUNT]
        spikes = Lists(np.repeat(spikes.rows, counts, axis=0), starts_of(counts)[spikes.starts])
    reported = Lists(np.ascontiguousarray(spikes.rows[:, :COUNT]), spikes.starts)
    cycles = np.full(len(samples), UNCOUNTED, np.int64)
    return Responses(predicted, reported, cycles, scores, {}, chunk.saturated)


def _allocated(samples: int, rows: int, columns: int = COUNT + 1) -> Lists:
    return Lists(np.empty((rows, columns), np.int64), np.zeros(samples + 1, np.int64))


def _trimmed(lists: Lists) -> Lists:
    return Lists(lists.rows[: lists.starts[-1]], lists.starts)


def _encoded(images: NDArray[np.uint8], numbers: NDArray[np.int64], registers: Shared) -> Lists:
    out = _allocated(len(images), registers.steps * int(np.count_nonzero(images)), COUNT)
    _encode_all(images, numbers, registers, encoder.scratch_for(images[0]), out)
    return _trimmed(out)


@of_fixed_types
@compiled
def _encode_all(
    images: NDArray[np.uint8],
    numbers: NDArray[np.int64],
    registers: Shared,
    scratch: NDArray[np.int64],
    out: Lists,
) -> None:
    for sample in range(len(images)):
        first = out.starts[sample]
        count = _draw(images[sample], registers, numbers[sample], scratch, out.rows[first:])
        out.starts[sample + 1] = first + count


def _fired(
    layer: Layer,
    inputs: Lists,
    steps: NDArray[np.int64],
    numbers: NDArray[np.int64],
    saturated: NDArray[np.bool_],
) -> Lists:
    """The spikes of a hidden layer in each sample. Their list grows until they fit."""
    out = _allocated(len(steps), len(layer.drive) + SPARE_ROWS)
    done = 0
    while True:
        done = _run_all(layer, inputs, NO_EVENTS, steps, numbers, done, out, saturated)
        if done == len(steps):
            return _trimmed(out)
        larger = np.empty((4 * len(out.rows), COUNT + 1), np.int64)
        larger[: len(out.rows)] = out.rows
        out = out._replace(rows=larger)


@of_fixed_types
@compiled
def _run_all(
    layer: Layer,
    inputs: Lists,
    forced: Spikes,
    steps: NDArray[np.int64],
    numbers: NDArray[np.int64],
    first: int,
    out: Lists,
    saturated: NDArray[np.bool_],
) -> int:
    """Returns the sample for which `out` has no room. Called again, it goes on within that one."""
    status = layer.status[0]
    for sample in range(first, len(steps)):
        arriving = inputs.rows[inputs.starts[sample] : inputs.starts[sample + 1]]
        status["sample"] = numbers[sample]
        is_begun = out.starts[sample + 1] > out.starts[sample]
        listed = max(out.starts[sample], out.starts[sample + 1])
        start = 0 if is_begun else NEW_SAMPLE
        count, is_done = _run_steps(
            layer, start, arriving, forced, steps[sample], out.rows[listed:]
        )
        out.starts[sample + 1] = listed + count
        if not is_done:
            return sample
        saturated[sample] |= status["is_saturated"] != 0
        status["is_saturated"] = 0
    return len(steps)


def _pooled(shape: LayerShape, spikes: Lists) -> Lists:
    if shape.pool_area == 1:
        return spikes
    out = _allocated(len(spikes.starts) - 1, len(spikes.rows))
    _pool_all(shape.connection, shape.kernels, spikes, np.zeros(shape.output.size, np.int64), out)
    return _trimmed(out)


@of_fixed_types
@compiled
def _pool_all(
    connection: Connection, kernels: int, spikes: Lists, counts: NDArray[np.int64], out: Lists
) -> None:
    for sample in range(len(out.starts) - 1):
        own = spikes.rows[spikes.starts[sample] : spikes.starts[sample + 1]]
        first = out.starts[sample]
        count = _pool(connection.down, connection.across, kernels, own, counts, out.rows[first:])
        out.starts[sample + 1] = first + count


def _winners(
    layer: Layer, connection: Connection, inputs: Lists, numbers: NDArray[np.int64]
) -> Lists:
    samples = len(inputs.starts) - 1
    out = _allocated(samples, samples * connection.positions)
    _scan_all(layer, connection, inputs, numbers, np.empty(connection.grid.size, np.int64), out)
    return _trimmed(out)


@of_fixed_types
@compiled
def _scan_all(
    layer: Layer,
    connection: Connection,
    inputs: Lists,
    numbers: NDArray[np.int64],
    counts: NDArray[np.int64],
    out: Lists,
) -> None:
    for sample in range(len(out.starts) - 1):
        own = inputs.rows[inputs.starts[sample] : inputs.starts[sample + 1]]
        first = out.starts[sample]
        layer.status[0]["sample"] = numbers[sample]
        count = patches.scan(layer, connection, own, counts, out.rows[first:])
        out.starts[sample + 1] = first + count


@of_fixed_types
@compiled
def _score_all(
    layer: Layer,
    inputs: Lists,
    steps: NDArray[np.int64],
    asks: NDArray[np.int64],
    numbers: NDArray[np.int64],
    labels: NDArray[np.int64],
    scratch: readout.Scratch,
    scores: NDArray[np.int64],
    saturated: NDArray[np.bool_],
) -> None:
    """Scores each sample in turn. If there are `labels`, the read-out learns after each."""
    status = layer.status[0]
    for sample in range(len(steps)):
        arriving = inputs.rows[inputs.starts[sample] : inputs.starts[sample + 1]]
        status["sample"] = numbers[sample]
        _score(layer, NEW_SAMPLE, arriving, steps[sample], asks, scores[sample : sample + 1])
        if len(labels):
            _teach(layer, arriving, scores[sample], labels[sample], scratch)
        saturated[sample] |= status["is_saturated"] != 0
        status["is_saturated"] = 0
