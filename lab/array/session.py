"""The array in Python. Unlike the commands, one session keeps its virtual cells throughout."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trispike.datasets.sources import Source
from trispike.datasets.splits import scoring_set
from trispike.lab.array import camera, measure, programming, scanning, synapses
from trispike.lab.array.answers import Answers
from trispike.lab.array.choosing import array_design, array_network
from trispike.lab.array.protocols import Options
from trispike.lab.array.station import Station, open_station
from trispike.lab.array.virtual import PRESET
from trispike.model.design.keys import Design
from trispike.model.network.file import Network

File = str | Path | None


class WrittenCells(NamedTuple):
    """The arrays are [row, column], as they were after the hold."""

    status: np.ndarray
    conductance_s: np.ndarray
    errors: np.ndarray
    """Each cell's miss, as a share of the range."""
    pulses: int
    backup: Path | None


class Array:
    """An open array, as `open_array` gives it."""

    def __init__(self, design: Design, station: Station) -> None:
        self.design, self._station = design, station

    def self_test(self) -> None:
        """Raises `RunError` for a miswired row, column or amplifier. No gate is driven."""
        scanning.check_wiring(self._station)

    def scan(self, output: File = None) -> np.ndarray:
        """Each cell's conductance in siemens, as [row, column]."""
        return scanning.scan(self.design, _path(output), self._station).conductance_s

    def program(
        self,
        targets: str | Path | ArrayLike,
        output: File = None,
        *,
        unit: str | None = None,
        refresh: bool = False,
    ) -> WrittenCells:
        """Weights from 0 to 1, or conductances in `unit`. The old values go to a backup first."""
        table = Path(targets) if isinstance(targets, str | Path) else np.asarray(targets)
        done, backup, _ = programming.program(
            self.design, table, _path(output), unit=unit, refresh=refresh, on=self._station
        )
        written = done.written
        conductance_s = written.scan.readings * self._station.instrument.circuit.step_s
        return WrittenCells(written.status, conductance_s, done.errors, written.pulses, backup)

    def measure(
        self,
        protocol: str,
        output: File = None,
        *,
        cells: Sequence[tuple[int, int]] = (),
        width_s: float | None = None,
        gate_v: float | None = None,
        intervals_s: ArrayLike = (),
        points: int | None = None,
        duration_s: float | None = None,
        repeats: int | None = None,
        steps: File = None,
    ) -> dict[str, np.ndarray]:
        """The columns of the file that `array measure` writes, which `fit` takes as they are."""
        intervals = np.asarray(intervals_s, float).ravel().tolist()
        options = Options(width_s, gate_v, intervals, points, duration_s, repeats, _path(steps))
        rows = measure.measure(
            self.design, protocol, _path(output), cells=cells, options=options, on=self._station
        ).rows
        headings = dict.fromkeys(heading for row in rows for heading in row)
        return {name: np.array([row.get(name, np.nan) for row in rows]) for name in headings}


@contextmanager
def open_array(
    design: str | Path = PRESET,
    overrides: Mapping[str, Any] | None = None,
    *,
    device: File = None,
    on: str = "model",
) -> Iterator[Array]:
    """`design` is a preset, or a design or network file. `device` is for a virtual array."""
    chosen = array_design(design, overrides or {}, device, on)
    with open_station(chosen, on=on) as station:
        yield Array(chosen, station)


def classify_on_array(
    network: Network | str | Path,
    data: Source,
    output: File = None,
    *,
    as_camera: bool = False,
    classes: Sequence[str] = (),
    limit: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: File = None,
    on: str = "model",
) -> Answers:
    """As `array infer`, which overwrites the cells, or with `as_camera` as `array sense`."""
    trained = array_network(network, overrides or {}, device, on)
    images = scoring_set(data, trained.design, trained.history, classes, limit)
    if as_camera:
        return camera.sense(trained, images, _path(output), on=on).answers
    return synapses.infer(trained, images, _path(output), on=on).answers


def _path(file: File) -> Path | None:
    return Path(file) if file else None
