"""`array infer`: the array holds the weights, a tile at a time, and its currents decide."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.model.array.circuit import TICK_S
from trispike.model.array.ideal import ideal_classes
from trispike.model.array.layout import Layout
from trispike.model.errors import InputError
from trispike.model.network import Network
from trispike.model.synapse import weights_of
from trispike.tasks.array.bench import layout_of, open_bench
from trispike.tasks.array.records import (
    READINGS,
    Row,
    check_readings_path,
    kept_on_failure,
)
from trispike.tasks.backends import Progress, no_progress
from trispike.tasks.csv_file import write_rows
from trispike.tasks.data.splits import Dataset

# Of one programming, as the preset's virtual array takes them.
USUAL_PASSES, USUAL_PULSES, USUAL_CROSSINGS = 9, 5, 0.6

log = logging.getLogger(__name__)


class Cost(NamedTuple):
    duration_s: float
    pulses_per_cell: float


class Inference(NamedTuple):
    predicted: np.ndarray
    accuracy: float
    ideal_accuracy: float
    """The same network and spike trains, with exact weights."""
    estimated: Cost
    spent: Cost
    rewrites: int
    stuck: list[list[int]]


def programmings(layout: Layout, images: int) -> int:
    """A single tile stays written from one batch to the next."""
    return 1 if layout.tiles == 1 else layout.tiles * math.ceil(images / layout.batch)


def estimate(layout: Layout, images: int) -> Cost:
    section, count = layout.section, programmings(layout, images)
    writing_s = (
        USUAL_PASSES * section.recover_s + USUAL_CROSSINGS * section.cell_count * section.crossing_s
    )
    readings = layout.tiles * images * section.spike_steps * section.columns
    reading_s = readings * layout.circuit.reading_ticks * TICK_S
    survey_s = 2 * (section.full_swing_s * section.gates_per_cell + section.recover_s)
    return Cost(survey_s + count * writing_s + reading_s, count * USUAL_PULSES)


def infer(
    network: Network,
    data: Dataset,
    output: Path | None = None,
    *,
    shuffled: bool = False,
    on: str = "model",
    progress: Progress = no_progress,
) -> Inference:
    """`shuffled` is the control: the array gets the same weights in random places."""
    layout, state, count = layout_of(network.design), network.state, len(data.labels)
    section, structure, rows = layout.section, layout.structure, list[Row]()
    if not layout.batch:
        raise InputError("not one image of this size fits array.memory_words")
    check_readings_path(output)
    if shuffled:
        weights = np.random.default_rng(section.seed).permutation(state.weights.ravel())
        state = state._replace(weights=weights.reshape(state.weights.shape))
    unsigned = structure.synapse._replace(signed=False)
    top_level, cost = int(weights_of(unsigned, state.weights).max()), estimate(layout, count)
    log.info(
        "%d programmings of the array, for %d images in batches of %d: about %.0f minutes and %d "
        "pulses for each cell.",
        *(programmings(layout, count), count, layout.batch),
        *(math.ceil(cost.duration_s / 60), cost.pulses_per_cell),
    )
    with open_bench(network.design, state, on) as bench, kept_on_failure(output, rows):
        instrument, reach = bench.instrument, bench.instrument.find_range()
        if stuck := np.argwhere(reach.stuck).tolist():
            log.warning("Stuck cells, which will spoil a weight of every tile: %s", stuck)
        for start in range(0, count, layout.batch):
            classes = instrument.infer(data.pixels[start : start + layout.batch], reach, top_level)
            for number, found in enumerate(classes, start):
                rows.append({"image": number, "label": data.labels[number], "class": found})
            progress("Inferring", len(rows), count)
        spent = Cost(bench.elapsed_s(), instrument.pulses / np.count_nonzero(~reach.stuck))
    if output:
        write_rows(output, READINGS, rows)
    predicted = np.array([row["class"] for row in rows])
    ideal = ideal_classes(layout, network.state, data.pixels)
    accuracies = (float(np.mean(classes == data.labels)) for classes in (predicted, ideal))
    return Inference(
        predicted, next(accuracies), next(accuracies), cost, spent, instrument.rewrites, stuck
    )
