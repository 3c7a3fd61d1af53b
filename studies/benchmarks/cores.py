"""Accuracy, core time and link time of the presets, and how cycles grow."""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from trispike.boards.build import build
from trispike.boards.catalogue import target_of
from trispike.datasets.inputs import stimuli
from trispike.datasets.sources import Loaded
from trispike.datasets.splits import training_set
from trispike.flow.backends import open_core
from trispike.flow.evaluate import evaluate
from trispike.flow.pictures import save_figure
from trispike.flow.train import train
from trispike.host.driver import Driver
from trispike.model.design.file import with_hardware
from trispike.model.design.keys import Design
from trispike.model.network.batches import Batch, Responses
from trispike.model.network.file import Network, load_network
from trispike.model.network.golden import Backend, GoldenModel
from trispike.model.network.samples import Events, Sample
from trispike.model.plan.protocol import BITS_PER_BYTE
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import WORD_BITS
from trispike.sim.virtual_board import virtual_board
from trispike.studies.benchmarks.workloads import check_equal, workloads
from trispike.support.outputs import Kind
from trispike.support.progress import Progress

# The points at which scaling is measured.
EVENT_COUNTS = (200, 400, 800, 1400, 2000)  # input spikes a sample
NEURONS_PER_LANE = (5, 10, 25, 50)
SCALING_PICTURE = Kind("a picture of the scaling")


def trained(
    design: Design, data: Loaded, path: Path, limit: int | None, progress: Progress
) -> Network:
    """Trains the design into `path`, unless that holds the same training on any hardware."""
    if path.exists():
        network = load_network(path)
        _, wanted = training_set(data, design, limit=limit)
        found = network.history
        same_data = (found.source_digest, found.samples) == (wanted.source_digest, wanted.samples)
        kept_keys = network.design.model_dump(exclude={"hardware"})
        if same_data and kept_keys == design.model_dump(exclude={"hardware"}):
            return replace(network, design=design)
    return train(design, data, path, limit=limit, progress=progress).network


def latency_cycles(core: Backend, model: GoldenModel, samples: Sequence[Sample]) -> float:
    """The mean cycles from a sample's first token to its class.

    Each sample is sent alone, since in a batch one would load while another runs.
    """
    responses = Responses.joined([core.present_all([sample]) for sample in samples])
    check_equal(responses, model.present_all(samples))
    return float(responses.counted_cycles.mean())


def mean_latencies(network: Network, batches: Sequence[Sequence[Sample]]) -> list[float]:
    model = GoldenModel(quantise(network.design), network.state)
    with open_core(network.design, network.state, "rtl") as core:
        return [latency_cycles(core, model, samples) for samples in batches]


def core_figures(network: Network, data: Loaded, images: int, progress: Progress) -> dict[str, Any]:
    """The accuracy, a sample's time in the core alone, and its time through the serial link."""
    design = with_hardware(network.design, {"hardware.link": "serial"})
    target, plan = target_of(design), quantise(design)
    score = evaluate(network, data, progress=progress)
    cycle_us = 1e6 / target.clock_hz
    figures: dict[str, Any] = {
        "accuracy": score.accuracy,
        "vote_accuracy": score.vote_accuracy,
        "lanes": target.lanes[0].accumulators,
        "clock_mhz": target.clock_hz / 1e6,
    }
    inference, *learning = workloads(network, data, images)
    with virtual_board(target) as board:
        core, model = Driver(board, plan, network.state), GoldenModel(plan, network.state)
        progress("Serial link", 0, 1)
        started_s = board.elapsed_s
        batched = inference.run(core)
        link_s = board.elapsed_s - started_s
        check_equal(batched, inference.run(model))
        bytes_sent = core.tokens_sent * WORD_BITS // 8
        wire_s = bytes_sent * BITS_PER_BYTE / target.baud
        counters = core.read_counters()
        for load in inference, *learning:
            progress(load.name.capitalize(), 0, 1)
            inputs, labels = load.data
            samples = Batch(
                stimuli(inputs), np.arange(load.samples), load.learn, labels, quiet=True
            )
            cycles = latency_cycles(core, model, samples)
            figures |= {f"{load.name}_cycles": cycles, f"{load.name}_us": cycles * cycle_us}
    figures |= {"link_ms": link_s / len(batched) * 1e3, "wire_share": wire_s / link_s}
    if counters:
        reads = counters["weight_reads"] / len(batched)
        figures["ram_limit_us"] = reads * cycle_us
        figures["memory_busy"] = reads / figures["inference_cycles"]
    return figures


def build_figures(design: Design, folder: Path) -> dict[str, Any]:
    started_s = time.perf_counter()
    built = build(design, folder)
    return {
        "fmax_mhz": built.fmax_mhz,
        **built.resources,
        "build_minutes": (time.perf_counter() - started_s) / 60,
        "build_peak_gb": _peak_of_children_gb(),
    }


def _peak_of_children_gb() -> float | None:
    """The most memory that any child process has used so far. Windows does not record it."""
    if sys.platform == "win32":
        return None
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit_bytes / 2**30


def scaling_figures(network: Network, data: Loaded, images: int, picture: Path) -> dict[str, Any]:
    """A sample's cycles against its input spikes, and against the core's lanes."""
    structure = quantise(network.design).structure
    random = np.random.default_rng(0)
    steps = network.design.encoder.steps

    def events(count: int) -> Sample:
        places = random.choice(steps * structure.inputs, count, replace=False)
        return Sample(Events.of(np.column_stack(np.divmod(places, structure.inputs))), quiet=True)

    batches = [[events(count) for _ in range(10)] for count in EVENT_COUNTS]
    by_events = dict(zip(EVENT_COUNTS, mean_latencies(network, batches), strict=True))
    pixels = training_set(data, network.design, limit=images)[0].pixels
    batch = [Sample(image, number, quiet=True) for number, image in enumerate(pixels)]
    by_lanes = {}
    for per_lane in NEURONS_PER_LANE:
        lanes = math.ceil(structure.first.kernels / per_lane)
        design = with_hardware(network.design, {"hardware.lanes": lanes})
        (by_lanes[lanes],) = mean_latencies(replace(network, design=design), [batch])

    cycle_us = 1e6 / target_of(design).clock_hz
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_scaling(left, "lanes", by_lanes, cycle_us, power=-1)
    _draw_scaling(right, "input events a sample", by_events, cycle_us, power=1)
    save_figure(figure, picture, SCALING_PICTURE)
    return {"cycles_by_events": by_events, "cycles_by_lanes": by_lanes}


def _draw_scaling(
    axes: Any, label: str, cycles_by_count: Mapping[int, float], cycle_us: float, power: int
) -> None:
    """The measured times, beside a line on which time goes with the count to this power."""
    counts = np.array(list(cycles_by_count))
    cycles = np.array(list(cycles_by_count.values()))
    proportional = cycles[-1] * (counts / counts[-1]) ** power
    axes.loglog(counts, cycles * cycle_us, "o-", label="RTL")
    axes.loglog(counts, proportional * cycle_us, ":", color="grey", label="in proportion")
    axes.set_xticks(counts, counts)
    axes.set_xticks([], minor=True)
    axes.set(xlabel=label, ylabel="inference, us")
    axes.legend()
