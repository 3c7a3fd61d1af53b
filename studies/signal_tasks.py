"""The four signals of the study `signals`: how each is read, and the network that learns it.

Each design's values were chosen on validation splits of its training part, with the pair rule.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.io import loadmat

from trispike.datasets.images import TEST, TRAIN
from trispike.datasets.sources import Loaded, loaded
from trispike.flow.choosing.choose import choose_design
from trispike.model.design.keys import Design
from trispike.studies.trial import Data
from trispike.support.errors import InputError

Pairs = dict[str, list[tuple[np.ndarray, Any]]]  # each part's signals, with their labels
MYO_CHANNELS, MYO_GESTURES, MYO_FILES = 8, 7, 28
MYO_WINDOW, MYO_HOP = 52, 10  # readings
MYO_SESSIONS = {TRAIN: ("training0",), TEST: ("Test0", "Test1")}


class Task(NamedTuple):
    title: str
    step_s: float
    keys: dict[str, Any] | None
    """The keys that it changes in the preset `signal`. With None, `init` chooses the design."""
    published: str
    """The best accuracy in the literature."""


def _timing(step_s: float, *, tap: float, leak: float, r1: float, o2: float) -> dict[str, float]:
    """The keys for times that are given in steps. `r1` and `o2` are traces of the rule."""
    return {
        "network.step_s": step_s,
        "connection.tap_s": tap * step_s,
        "neuron.leak_tau_s": leak * step_s,
        "rule.tau_plus_s": r1 * step_s,
        "rule.tau_y_s": o2 * step_s,
    }


BRAILLE = _timing(0.005, tap=6, leak=6.5, r1=7, o2=10) | {
    "encoder.kind": "spikes",
    "network.inputs": 12,
    "network.neurons": 128,
    "connection.taps": 16,
    "neuron.threshold": 1.1,
    "synapse.initial_low": 0.43,
    "synapse.initial_high": 0.57,
    "rule.near": 0.4,
    "rule.a2_plus": 0.00033,
    "readout.rate": 0.00011,
    "readout.margin": 32,
    "readout.tolerance": 0.1,
    "training.epochs": 40,
    "hardware.clock_hz": 75e6,
}
FSDD = _timing(0.01, tap=3, leak=7.5, r1=6, o2=10) | {
    "audio.features": "bands",
    "audio.bands": 24,
    "audio.range_db": 50,
    "encoder.kind": "delta",
    "network.inputs": 48,
    "network.neurons": 128,
    "network.classes": 10,
    "connection.taps": 8,
    "neuron.threshold": 1.9,
    "rule.near": 0.27,
    "rule.feedback": 1.4,
    "rule.a2_plus": 0.0003,
    "readout.rate": 0.003,
    "readout.margin": 14,
    "readout.initial_spread": 0.3,
    "training.epochs": 14,
}
QTDB = _timing(0.004, tap=5, leak=5, r1=3.6, o2=10) | {
    "readout.leak_tau_s": 15 * 0.004,
    "encoder.kind": "spikes",
    "network.inputs": 4,
    "network.neurons": 160,
    "network.classes": 6,
    "connection.taps": 40,
    "neuron.threshold": 1.3,
    "synapse.initial_low": 0.41,
    "synapse.initial_high": 0.59,
    "rule.near": 0.3,
    "rule.feedback": 1.7,
    "rule.a2_plus": 0.0003,
    "readout.rate": 0.0005,
    "readout.margin": 14,
    "readout.initial_spread": 0.35,
    "training.epochs": 8,
    "training.halvings": 4,
}
TASKS = {
    "braille": Task("Braille", 0.005, BRAILLE, "97.1% by backpropagation (L2MU), on another split"),
    "fsdd": Task("FSDD", 0.01, FSDD, "none cited"),
    "myo": Task("Myo", 0.005, None, "98.3% by a ConvNet with transfer (Cote-Allard et al. 2019)"),
    "qtdb": Task("QTDB", 0.004, QTDB, "85.9% by backpropagation (Yin et al. 2021)"),
}


class MyoData(Data):
    """One person's folder."""

    def read(self, reader: Design) -> Loaded:
        return _read(myo_windows, self.source, reader)


class QtdbData(Data):
    """The folder with the QT Database's two MATLAB files."""

    def read(self, reader: Design) -> Loaded:
        return _read(qtdb_strips, self.source, reader)


def data_of(name: str, folder: Path) -> list[Data]:
    """The data of each network that the task needs: Myo has a network for each person."""
    if name == "myo":
        people = sorted(each.parent for each in folder.glob("*/training0"))
        if not people:
            raise InputError(f"{folder} holds no person's folder with training0 in it")
        return [MyoData(*Data.of(person)) for person in people]
    if name == "qtdb":
        return [QtdbData(*Data.of(folder))]
    return [Data.of(folder / "braille.npz" if name == "braille" else folder)]


def chosen_design(data: Data) -> dict[str, Any]:
    """The job that does what `init signal` does, with nothing set."""
    design = choose_design("signal", myo_windows(Path(data.source))).design
    return {"design": design.model_dump_json(exclude_none=True)}


@lru_cache(maxsize=2)
def _read(pairs_in: Callable[[Path], Pairs], folder: str, reader: Design) -> Loaded:
    return loaded(pairs_in(Path(folder)), reader)


def myo_windows(person: Path) -> Pairs:
    def windows(session: str, number: int) -> list[tuple[np.ndarray, int]]:
        readings = np.fromfile(person / session / f"classe_{number}.dat", "<i2")
        readings = readings.reshape(-1, MYO_CHANNELS)
        starts = range(0, len(readings) - MYO_WINDOW + 1, MYO_HOP)
        return [(readings[start : start + MYO_WINDOW], number % MYO_GESTURES) for start in starts]

    pairs: Pairs = {part: [] for part in MYO_SESSIONS}
    for part, sessions in MYO_SESSIONS.items():
        for session in sessions:
            for number in range(MYO_FILES):
                pairs[part] += windows(session, number)
    return pairs


def qtdb_strips(folder: Path) -> Pairs:
    """Only a 1 is a spike: a -1 marks each strip's last step."""
    files = {part: loadmat(folder / f"QTDB_{part}.mat") for part in (TRAIN, TEST)}
    return {part: list(zip(each["x"] > 0, each["y"], strict=True)) for part, each in files.items()}
