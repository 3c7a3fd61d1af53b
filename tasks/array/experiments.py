"""Accuracy over several splits, with its controls, and write-verify against retention."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from trispike.model.array.images import shrunk
from trispike.model.design import Design
from trispike.model.errors import InputError
from trispike.model.files import cache_folder
from trispike.model.network import Network
from trispike.tasks.array.bench import changed, open_bench, section_of
from trispike.tasks.array.camera import sense
from trispike.tasks.array.lab import write_cells
from trispike.tasks.array.synapses import infer
from trispike.tasks.backends import Progress, no_progress
from trispike.tasks.data.images import TEST, TRAIN, Images
from trispike.tasks.data.splits import Dataset, read_parts
from trispike.tasks.train import train

FOLDS = 5
PER_CLASS = 400  # the later images of each class are for validation, and no split has them
RETENTIONS_S = (1e2, 3e2, 1e3, 3e3, 1e4, 1e5)
# One spike train for each row of the image and one neuron for each column. Tuned on validation.
PAPER_FORM = {
    "encoder": {"spikes_per_sample": 60},
    "neuron": {"threshold": 16, "inference_threshold": 3, "adaptation_rise": 0.02},
    "normalisation": {"target_rms": 0.65, "cap": 0.01},
}


def paper_form(design: Design) -> Design:
    """The network that fits the array in one programming."""
    section = section_of(design)
    sizes = {"network": {"inputs": section.rows, "neurons": section.columns}}
    return changed(design, PAPER_FORM | sizes)


def splits(
    design: Design, data: str | Path, classes: Sequence[str], count: int
) -> Iterator[tuple[Network, Dataset]]:
    """Each trained on four fifths, with its own seed and its own array; and the last fifth."""
    parts = read_parts(data, design)
    images = parts.get(TEST) or parts[TRAIN]
    images = images.take(np.isin(images.labels, classes))
    names, counts = np.unique(images.labels, return_counts=True)
    if len(names) < len(classes) or counts.min() < PER_CLASS:
        raise InputError(f"the study needs {PER_CLASS} images of each of {', '.join(classes)}")
    ranks = images.ranks()
    order = np.argsort(ranks, kind="stable")[: PER_CLASS * len(classes)]
    pixels = shrunk(images.pixels[order], section_of(design), design.network.inputs)
    images, folds = Images(pixels, images.labels[order]), ranks[order] % FOLDS
    for fold in range(count):
        seeded = changed(design, {"training": {"seed": fold + 1}, "array": {"seed": fold + 1}})
        known, held_out = images.take(folds != fold), images.take(folds == fold)
        with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as scratch:
            path = Path(scratch, "split.npz")
            np.savez(
                path,
                x_train=known.pixels,
                y_train=known.labels,
                x_test=held_out.pixels,
                y_test=held_out.labels,
            )
            network = train(seeded, path, classes=classes).network
        labels = np.array([list(classes).index(name) for name in held_out.labels])
        yield network, Dataset(held_out.pixels, labels)


def accuracies(
    design: Design,
    data: str | Path,
    classes: Sequence[str],
    count: int = FOLDS,
    progress: Progress = no_progress,
) -> dict[str, list[float]]:
    """On the golden model: a value for each split."""
    found: dict[str, list[float]] = {}
    forms = (splits(form, data, classes, count) for form in (design, paper_form(design)))
    for done, (tiled, single) in enumerate(zip(*forms, strict=True)):
        progress("Splits", done, count)
        sensed = sense(*tiled)
        figures = {
            "sense": sensed.accuracy,
            "sense_ideal": sensed.ideal_accuracy,
            "sense_dark": sense(*tiled, dark=True).accuracy,
            "lingering_in_cells": sensed.lingering.in_cells,
            "lingering_in_frame": sensed.lingering.in_frame,
        }
        for name, split in (("tiled", tiled), ("paper", single)):
            inferred = infer(*split)
            figures[name], figures[f"{name}_ideal"] = inferred.accuracy, inferred.ideal_accuracy
            figures[f"{name}_shuffled"] = infer(*split, shuffled=True).accuracy
        for name, value in figures.items():
            found.setdefault(name, []).append(value)
    return found


def retention_table(design: Design, count: int = FOLDS) -> list[dict[str, float]]:
    """Random weights, written into `count` arrays for each retention time."""
    table = []
    for retention_s in RETENTIONS_S:
        results = []
        for seed in range(1, count + 1):
            keys = {"array": {"seed": seed, "retention_s": retention_s}}
            with open_bench(changed(design, keys)) as bench:
                weights = np.random.default_rng(seed).random(bench.instrument.shape)
                results.append(write_cells(bench, weights))
        status = np.array([result.written.status for result in results])
        errors = np.abs([result.errors for result in results])[status != "stuck"]
        table.append(
            {
                "retention_s": retention_s,
                "healthy_cells": len(errors),
                "cells_ok": int(np.sum(status == "ok")),
                "worst_error": float(errors.max()),
                "duration_s": float(np.mean([result.duration_s for result in results])),
            }
        )
    return table
