"""The jobs of the array's study: accuracy on one split with its controls, and write-verify."""

from typing import Any

import numpy as np

from trispike.datasets.images import TEST, TRAIN, Images
from trispike.datasets.sources import Loaded
from trispike.datasets.splits import Dataset, scoring_set
from trispike.flow.train import train
from trispike.lab.array.camera import sense
from trispike.lab.array.programming import write_cells
from trispike.lab.array.station import layout_of, open_station
from trispike.lab.array.synapses import infer
from trispike.lab.array.virtual import section_of
from trispike.model.design.file import changed
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.network.synapse import weights_of
from trispike.studies.trial import Data
from trispike.support.errors import InputError

FOLDS = 5
PER_CLASS = 400  # the later images of each class are for validation, and no split has them
SHOWN_PER_CLASS = 10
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


def split_images(design: Design, data: Data) -> Images:
    """The first `PER_CLASS` images of each class, which each seed splits in its own way."""
    parts = data.loaded(design).parts
    images = parts.get(TEST) or parts[TRAIN]
    images = images.take(np.isin(images.labels, data.classes))
    names, counts = np.unique(images.labels, return_counts=True)
    if len(names) < len(data.classes) or counts.min() < PER_CLASS:
        raise InputError(f"the study needs {PER_CLASS} images of each of {', '.join(data.classes)}")
    return images.take(images.ranks() < PER_CLASS)


def _trained(design: Design, data: Data) -> tuple[Network, Dataset]:
    """The seed chooses the array, and the fifth that is held out."""
    seed = design.training.seed
    images = split_images(design, data)
    is_held = images.ranks() % FOLDS == (seed - 1) % FOLDS
    source = Loaded(data.source, {TRAIN: images.take(~is_held), TEST: images.take(is_held)})
    design = changed(design, {"array": {"seed": seed}})
    network = train(design, source, classes=data.classes, limit=data.limit).network
    return network, scoring_set(source, design, network.history, limit=data.scored)


def _by_class(predicted: np.ndarray, labels: np.ndarray) -> list[float]:
    return (np.bincount(labels, predicted == labels) / np.bincount(labels)).tolist()


def sense_trial(design: Design, data: Data) -> dict[str, Any]:
    """The array as a camera. The control gets no light."""
    network, held_out = _trained(design, data)
    sensed = sense(network, held_out)
    return {
        "accuracy": sensed.answers.accuracy,
        "ideal": sensed.answers.ideal_accuracy,
        "control": sense(network, held_out, dark=True).answers.accuracy,
        "by_class": _by_class(sensed.answers.predicted, held_out.labels),
        "lingering_in_cells": sensed.lingering.in_cells,
        "lingering_in_frame": sensed.lingering.in_frame,
    }


def infer_trial(design: Design, data: Data) -> dict[str, Any]:
    """The array as the network's synapses. The control has its weights shuffled."""
    network, held_out = _trained(design, data)
    inferred = infer(network, held_out).answers
    return {
        "accuracy": inferred.accuracy,
        "ideal": inferred.ideal_accuracy,
        "control": infer(network, held_out, shuffled=True).answers.accuracy,
        "by_class": _by_class(inferred.predicted, held_out.labels),
        "currents_a": _currents_a(network, held_out) if layout_of(design).tiles == 1 else [],
    }


def _currents_a(network: Network, images: Dataset) -> list[Any]:
    """[class, image, column]: the mean current during an image's spike trains."""
    layout = layout_of(network.design)
    with open_station(network.design, network.state) as station:
        instrument, weights = station.instrument, network.state.weights
        top_level = int(weights_of(layout.structure.first.synapse, weights).max())
        instrument.infer(images.pixels[:1], instrument.find_range(), top_level)  # writes the cells
        sums = []
        for label in np.unique(images.labels):
            shown = images.pixels[images.labels == label][:SHOWN_PER_CLASS]
            sums.append([instrument.multiply(image) for image in shown])
    return (np.array(sums) * layout.circuit.step_a / layout.section.spike_steps).tolist()


def writing_trial(design: Design) -> dict[str, Any]:
    """Writes random weights, and measures their errors after the cells have been left to fade."""
    seed = design.training.seed
    with open_station(changed(design, {"array": {"seed": seed}})) as station:
        result = write_cells(station, np.random.default_rng(seed).random(station.instrument.shape))
    errors = np.abs(result.errors)[result.written.status != "stuck"]
    return {
        "healthy_cells": len(errors),
        "cells_ok": int(np.sum(result.written.status == "ok")),
        "worst_error": float(errors.max()),
        "duration_s": float(result.duration_s),
    }
