"""Accuracy, core time and link time of the presets, and how cycles grow."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from trispike.boards.build import build
from trispike.boards.catalogue import target_of
from trispike.datasets.splits import training_set
from trispike.flow.backends import open_core
from trispike.flow.evaluate import evaluate
from trispike.flow.pictures import save_figure
from trispike.flow.train import train
from trispike.model.design.file import load_design, with_hardware
from trispike.model.design.keys import Design
from trispike.model.network.file import Network, load_network
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.plan.quantise import quantise
from trispike.support.errors import RunError
from trispike.support.outputs import Kind
from trispike.support.progress import Progress

EVENT_COUNTS = (200, 400, 800, 1400, 2000)
ROW_COUNTS = (5, 10, 25, 50)
SCALING_PICTURE = Kind("a picture of the scaling")


def trained(
    design: Design, data: str, path: Path, limit: int | None, progress: Progress
) -> Network:
    """The network at `path` if it is this very one, or else a new one."""
    if path.exists():
        network, history = load_network(path), training_set(data, design, limit=limit)[1]
        found, wanted = ((h.source_digest, h.samples) for h in (network.history, history))
        if network.design.model_dump() == design.model_dump() and found == wanted:
            return network
    return train(design, data, path, limit=limit, progress=progress).network


def mean_cycles(network: Network, batches: list[list[Sample]]) -> list[float]:
    """Of each batch on the RTL, which must answer as the model does."""
    model, means = GoldenModel(quantise(network.design), network.state), []
    with open_core(network.design, network.state, "rtl") as core:
        for samples in batches:
            responses, expected = core.present_all(samples), model.present_all(samples)
            if [r.predicted for r in responses] != [r.predicted for r in expected]:
                raise RunError("the RTL differs from the model; run trispike verify")
            means.append(float(np.mean([response.cycles or np.nan for response in responses])))
    return means


def core_figures(network: Network, data: str, images: int, progress: Progress) -> dict[str, Any]:
    design, target = network.design, target_of(network.design)
    score = evaluate(network, data, progress=progress)
    timed = evaluate(network, data, limit=images, on="rtl", progress=progress)
    pixels, labels = training_set(data, design, limit=images)[0]
    lesson = [Sample(pixels[n], n, Learn.BOTH, int(labels[n]), True) for n in range(len(labels))]
    (learning_cycles,) = mean_cycles(network, [lesson])
    assert timed.cycles_per_sample and timed.link_s_per_sample
    figures = {
        "accuracy": score.accuracy,
        "vote_accuracy": score.vote_accuracy,
        "lanes": target.lanes[0].accumulators,
        "clock_mhz": target.clock_hz / 1e6,
        "inference_cycles": timed.cycles_per_sample,
        "inference_us": timed.cycles_per_sample / target.clock_hz * 1e6,
        "learning_cycles": learning_cycles,
        "learning_us": learning_cycles / target.clock_hz * 1e6,
        "link_ms": timed.link_s_per_sample * 1e3,
        "wire_share": timed.wire_share,
    }
    if counters := timed.counters:
        figures["ram_limit_us"] = counters["weight_reads"] / target.clock_hz * 1e6
        figures["memory_busy"] = counters["weight_reads"] / timed.cycles_per_sample
    return figures


def untrained_accuracy(preset: str, data: str, limit: int | None, progress: Progress) -> float:
    design = load_design(preset, {"training.epochs": 0})
    return evaluate(train(design, data, limit=limit, progress=progress).network, data).accuracy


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
    """Of the largest program that this process has run so far. Windows does not keep it."""
    if sys.platform == "win32":
        return None
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit_bytes / 2**30


def scaling_figures(network: Network, data: str, images: int, picture: Path) -> dict[str, Any]:
    structure, random = quantise(network.design).structure, np.random.default_rng(0)
    steps = network.design.encoder.steps

    def events(count: int) -> Sample:
        places = random.choice(steps * structure.inputs, count, replace=False)
        return Sample(Events.of(np.column_stack(np.divmod(places, structure.inputs))), quiet=True)

    by_events = mean_cycles(network, [[events(n) for _ in range(10)] for n in EVENT_COUNTS])
    pixels = training_set(data, network.design, limit=images)[0].pixels
    batch = [Sample(image, number, quiet=True) for number, image in enumerate(pixels)]
    by_lanes = {}
    for lanes in (-(-structure.first.kernels // rows) for rows in ROW_COUNTS):
        design = with_hardware(network.design, {"hardware.lanes": lanes})
        (by_lanes[lanes],) = mean_cycles(replace(network, design=design), [batch])

    figure, cycle_us = (
        Figure(figsize=(9, 3.6), layout="constrained"),
        1e6 / target_of(design).clock_hz,
    )
    for axes, label, counts, cycles, power in zip(
        figure.subplots(1, 2),
        ("lanes", "input events a sample"),
        (np.array(list(by_lanes)), np.array(EVENT_COUNTS)),
        (np.array(list(by_lanes.values())), np.array(by_events)),
        (-1, 1),
        strict=True,
    ):
        proportional = cycles[-1] * (counts / counts[-1]) ** power
        axes.loglog(counts, cycles * cycle_us, "o-", label="RTL")
        axes.loglog(counts, proportional * cycle_us, ":", color="grey", label="in proportion")
        axes.set_xticks(counts, counts)
        axes.set_xticks([], minor=True)
        axes.set(xlabel=label, ylabel="inference, us")
        axes.legend()
    save_figure(figure, picture, SCALING_PICTURE)
    return {
        "cycles_by_events": dict(zip(EVENT_COUNTS, by_events, strict=True)),
        "cycles_by_lanes": by_lanes,
    }
