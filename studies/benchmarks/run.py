"""Runs the benchmarks' parts, and keeps each one's figures as it ends."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trispike.datasets.splits import training_set
from trispike.model.design.file import load_design
from trispike.sim.simulators import check_can_simulate
from trispike.studies.benchmarks import cores, trust
from trispike.studies.benchmarks.brian import model_speed
from trispike.support.errors import InputError, suggest
from trispike.support.outputs import Kind, check_output, write_text
from trispike.support.progress import Progress, no_progress

PRESETS = ("mnist-650", "mnist-conv", "mnist-ice")
PARTS = (*PRESETS, *(f"build-{preset}" for preset in PRESETS), "scaling", "model")
PARTS += ("gates", "faulty-link")
# Published, from each paper's abstract: accuracy on MNIST, and microseconds an image.
PEERS = {
    "TripleBrain 2022": {"accuracy": 0.951, "inference_us": 370, "learning_us": 740},
    "He et al. 2022": {"accuracy": 0.93, "inference_us": 33_000, "learning_us": 44_000},
    "Spiker+": {"accuracy": 0.9385, "inference_us": 780},
}
SLOW_ENGINE_SHARE = 20  # the sequential engine is timed on fewer images
GATES_SHARE = 5  # and its netlist runs fewer still
FIGURES = Kind("a benchmark's figures")


def bench(
    data: str,
    folder: Path,
    parts: Sequence[str] = PARTS,
    images: int = 1000,
    limit: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, dict[str, Any]]:
    for part in parts:
        if part not in PARTS:
            raise InputError(f"no benchmark named {part}; {suggest(part, PARTS)}")
        if part != "model" and not part.startswith("build-"):
            check_can_simulate()
        check_output(folder / f"{part}.json", FIGURES)
    if "scaling" in parts:
        check_output(folder / "scaling.png", cores.SCALING_PICTURE)
    figures = {}
    for part in parts:
        progress(part, 0, 1)
        figures[part] = _measure(part, data, folder, images, limit, progress)
        write_text(folder / f"{part}.json", FIGURES, json.dumps(figures[part], indent=1) + "\n")
    return figures | {name: dict(published) for name, published in PEERS.items()}


def _measure(
    part: str, data: str, folder: Path, images: int, limit: int | None, progress: Progress
) -> dict[str, Any]:
    preset = part.removeprefix("build-") if part.endswith(PRESETS) else PRESETS[0]
    preset = "mnist-ice" if part == "gates" else preset
    design = load_design(preset)
    if part == "faulty-link":
        return trust.faulty_link_figures(design, data, images, progress)
    if part.startswith("build-"):
        return cores.build_figures(design, folder / preset)
    if part == "model":
        return model_speed(design, training_set(data, design, limit=images)[0].pixels)
    network = cores.trained(design, data, folder / f"{preset}.npz", limit, progress)
    if part == "scaling":
        return cores.scaling_figures(network, data, max(1, images // 20), folder / "scaling.png")
    if preset == "mnist-ice":
        images = max(1, images // SLOW_ENGINE_SHARE)
    if part == "gates":
        return trust.gate_figures(network, data, max(1, images // GATES_SHARE))
    untrained = {"untrained_accuracy": cores.untrained_accuracy(preset, data, limit, progress)}
    return cores.core_figures(network, data, images, progress) | untrained
