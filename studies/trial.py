"""The job of a sweep or a study: train one design, and score it on held-out samples."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.datasets.sources import Loaded, read_parts, reading_design
from trispike.datasets.splits import (
    Unseen,
    scoring_set,
    training_set,
    unseen_samples,
    with_validation,
)
from trispike.flow.backends import USUAL_BATCH
from trispike.flow.devices import aged
from trispike.flow.evaluate import evaluate, score
from trispike.flow.train import train
from trispike.model.design.keys import Design
from trispike.model.network.encoder import encode
from trispike.model.network.file import Network
from trispike.model.network.perceptrons import WidrowHoff
from trispike.model.network.random import shuffled
from trispike.model.plan.quantise import quantise

TRAINING_ACCURACY = "training_accuracy"
ENERGY_KEYS = ("reads", "pulses", "read_j", "write_j", "energy_j", "most_pulses", "endurance")


class Data(NamedTuple):
    """Names the samples of a run, so that a worker can read them by itself."""

    source: str
    stamp: str
    """Changes when the files do."""
    classes: tuple[str, ...] = ()
    limit: int | None = None
    """At most this many samples are trained on."""
    scored: int | None = None
    """At most this many samples are scored."""
    validation: bool = False
    """Score a fifth of the training part, and leave the test part alone."""

    @classmethod
    def of(cls, source: str | Path, classes: Sequence[str] = ()) -> "Data":
        path = Path(source).absolute()
        files = [file for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
        facts = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        stamp = hashlib.sha256(repr(facts).encode()).hexdigest()
        return cls(str(path if path.exists() else source), stamp, tuple(classes))

    def loaded(self, design: Design) -> Loaded:
        # Given only the keys that reading depends on, a process reads once for all its runs.
        whole = self.read(reading_design(design))
        return with_validation(whole, design) if self.validation else whole

    def read(self, reader: Design) -> Loaded:
        """A subclass overrides this for a layout that `--data` does not know."""
        return _read(self.source, self.stamp, reader)


@lru_cache(maxsize=6)
def _read(source: str, stamp: str, reader: Design) -> Loaded:
    return Loaded(source, read_parts(source, reader))


def trial(
    design: Design,
    data: Data,
    on: str = "model",
    curve: bool = False,
    ages_s: Sequence[float] = (),
    scores_training: bool = False,
    with_energy: bool = False,
) -> dict[str, Any]:
    """Trains and scores the design. Each option adds to the result.

    curve: "curve" has the accuracy after each batch, as rows of (presentations, accuracy).
    ages_s: "aged" has the accuracy at each of these times after training.
    scores_training: `TRAINING_ACCURACY` has the accuracy on the training samples.
    with_energy: "training" and "scoring" have the device's energy, and "forgetting" its warning.
    """
    source = data.loaded(design)
    points = []

    def observe(network: Network) -> None:
        history = network.history.model_copy(update={"presented": network.presentations})
        so_far = evaluate(replace(network, history=history), source, limit=data.scored)
        points.append((network.history.presented, so_far.accuracy))

    training = train(
        design,
        source,
        classes=data.classes,
        limit=data.limit,
        on=on,
        observe=observe if curve else None,
    )
    network = training.network
    unseen = unseen_samples(source, design, network.history, limit=data.scored)
    held_out = score(network, unseen, on)
    result: dict[str, Any] = {
        "accuracy": held_out.accuracy,
        "vote_accuracy": held_out.vote_accuracy,
        "trained_on": network.history.samples,
        "scored": held_out.samples,
        "dead_neurons": training.dead_neurons,
        "collapsed": training.collapse is not None,
        "state_digest": network.state_digest,
        "curve": points,
        "aged": [score(aged(network, age_s), unseen, on).accuracy for age_s in ages_s],
    }
    if scores_training:
        lessons, _ = training_set(source, design, data.classes, data.limit)
        seen = Unseen(lessons, left_out=0, names=np.arange(len(lessons.labels)))
        result[TRAINING_ACCURACY] = score(network, seen, on).accuracy
    if with_energy:
        for phase, energy in (("training", training.energy), ("scoring", held_out.energy)):
            result[phase] = {key: getattr(energy, key) for key in ENERGY_KEYS} if energy else None
        result["forgetting"] = training.forgetting
    return result


def perceptron_trial(design: Design, data: Data, curve: bool = False) -> dict[str, Any]:
    """A `trial` of the software baseline, on the spike counts that the read-out would get."""
    source = data.loaded(design)
    shared = quantise(design).shared
    lessons, history = training_set(source, design, data.classes, data.limit)
    held_out = scoring_set(source, design, history, limit=data.scored)
    network = WidrowHoff(design)
    points = []
    presented = 0

    def counts(image: np.ndarray, number: int) -> np.ndarray:
        return np.bincount(encode(image, shared, number).inputs[:, 1], minlength=len(image))

    def accuracy() -> float:
        found = [network.present(counts(image, n), n) for n, image in enumerate(held_out.pixels)]
        return float(np.mean(np.array(found) == held_out.labels))

    for epoch in range(design.training.readout_epochs):
        for done, index in enumerate(shuffled(history.samples, design.training.seed, epoch), 1):
            image, label = lessons.pixels[index], int(lessons.labels[index])
            network.present(counts(image, presented), presented, label)
            presented += 1
            if curve and (done % USUAL_BATCH == 0 or done == history.samples):
                points.append((presented, accuracy()))
    sizes = {"trained_on": history.samples, "scored": len(held_out.labels)}
    return {"accuracy": accuracy(), **sizes, "curve": points}
