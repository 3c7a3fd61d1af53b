"""`array infer`: the array holds the weights, a tile at a time, and its currents decide."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.splits import Dataset
from trispike.host.array import Instrument, Range
from trispike.lab.array.answers import Answers, answer_row, scored
from trispike.lab.array.programming import NO_CURVES
from trispike.lab.array.records import Records
from trispike.lab.array.station import for_the_station, is_real, layout_of, open_station
from trispike.lab.array.virtual import check_device
from trispike.model.array.cells import holds_weights
from trispike.model.array.circuit import TICK_S
from trispike.model.array.ideal import have_spikes, ideal_classes
from trispike.model.array.layout import Layout
from trispike.model.network.file import Network
from trispike.model.network.synapse import weights_of
from trispike.support.errors import InputError
from trispike.support.progress import Progress, no_progress

# What one programming takes on the preset's virtual array.
USUAL_PASSES = 9
USUAL_PULSES = 5  # for each cell
USUAL_CROSSINGS = 0.6  # a cell's pulses together, as a share of array.crossing_s

log = logging.getLogger(__name__)


class Cost(NamedTuple):
    duration_s: float
    pulses_per_cell: float


class Inference(NamedTuple):
    answers: Answers
    """The ideal ones are those of the same network and spike trains, with exact weights."""
    estimated: Cost
    spent: Cost
    rewrites: int
    stuck: list[list[int]]
    files: list[Path]


def programmings(layout: Layout, images: int) -> int:
    """How often the array is written. A single tile stays written from one batch to the next."""
    return 1 if layout.tiles == 1 else layout.tiles * math.ceil(images / layout.batch)


def estimate(layout: Layout, images: int) -> Cost:
    section, count = layout.section, programmings(layout, images)
    writing_s = (
        USUAL_PASSES * section.recover_s + USUAL_CROSSINGS * section.cell_count * section.crossing_s
    )
    readings = layout.tiles * images * section.spike_steps * section.columns
    reading_s = readings * layout.circuit.reading_ticks * TICK_S
    finding_ends_s = 2 * (section.full_swing_s * section.gates_per_cell + section.recover_s)
    return Cost(finding_ends_s + count * writing_s + reading_s, count * USUAL_PULSES)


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
    network, station_design = for_the_station(network)
    layout = layout_of(network.design)
    section, structure = layout.section, layout.structure
    state, names = network.state, network.history.class_names
    count = len(data.labels)
    if not layout.batch:
        raise InputError("not one image of this size fits array.memory_words")
    if not is_real(on):
        check_device(network.design, holds_weights, NO_CURVES)
    records = Records(output, "infer", section, on)
    found: list[int | None] = []
    if shuffled:
        weights = np.random.default_rng(section.seed).permutation(state.weights.ravel())
        state = state._replace(weights=weights.reshape(state.weights.shape))
    unsigned = structure.first.synapse._replace(signed=False)
    top_level = int(weights_of(unsigned, state.weights).max())
    cost = estimate(layout, count)
    log.info(
        "%d programmings of the array, for %d images in batches of %d: about %.0f minutes and %d "
        "pulses for each cell.",
        programmings(layout, count),
        count,
        layout.batch,
        math.ceil(cost.duration_s / 60),
        cost.pulses_per_cell,
    )
    with open_station(station_design, state, on) as station, records.keeping(station):
        instrument = station.instrument
        reach = instrument.find_range()
        if stuck := np.argwhere(reach.stuck).tolist():
            log.warning("Stuck cells, which will spoil a weight of every tile: %s", stuck)
        for start in range(0, count, layout.batch):
            batch = data.pixels[start : start + layout.batch]
            found += _classes(instrument, batch, reach, top_level)
            records.readings += [
                answer_row(number, data.labels[number], found[number], names)
                for number in range(start, len(found))
            ]
            progress("Inferring", len(found), count)
        spent = Cost(station.elapsed_s(), instrument.pulses / np.count_nonzero(~reach.stuck))
        files = records.save(records.readings)
    answers = scored(found, ideal_classes(layout, network.state, data.pixels), data.labels)
    return Inference(answers, cost, spent, instrument.rewrites, stuck, files)


def _classes(
    instrument: Instrument, batch: np.ndarray, reach: Range, top_level: int
) -> list[int | None]:
    """An image without a spike would be ranked by the meter's noise, so it is not shown."""
    is_shown = have_spikes(batch)
    found = iter(instrument.infer(batch[is_shown], reach, top_level) if is_shown.any() else ())
    return [next(found) if shown else None for shown in is_shown]
