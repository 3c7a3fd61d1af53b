"""The files of an array command. Whatever ends it, what has been read is kept."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from trispike.lab.array.station import On, Station, is_real
from trispike.model.array.section import ArraySection
from trispike.support.csv_file import write_rows
from trispike.support.errors import InputError, RunError
from trispike.support.interrupts import deferred_stop, uninterrupted
from trispike.support.outputs import Kind, check_output, free_path

Row = dict[str, Any]
BACKUP = Kind("a backup of an array", is_replaceable=False)
PARTIAL = Kind("the readings of a run that stopped", is_replaceable=False)
RELATIVE_COMMANDS = ("sense", "infer")  # their results are the same with and without calibration

log = logging.getLogger(__name__)


class Records:
    """`output` is the name that the user chose. The other files take free names beside it."""

    def __init__(
        self,
        output: Path | None,
        command: str,
        section: ArraySection,
        on: On,
        *inputs: Path | None,
    ) -> None:
        self.output, self.command, self.is_real = output, command, is_real(on)
        self.readings: list[Row] = []
        self.points: list[Row] = []
        """The output's rows so far, where each sums up many readings."""
        self.backup: Path | None = None
        self.is_saved = False
        is_calibrated = section.calibrated_for is not None
        self._calibrated = {"calibrated": "yes" if is_calibrated else "no"}
        self._is_exact = not (self.is_real or section.resistor_tolerance)
        if output and output.suffix.lower() != ".csv":
            raise InputError(f"-o takes a .csv file, not {output}")
        if output:
            check_output(output, self._kind("output"), section.cells, *inputs)
        if not (self._is_exact or is_calibrated or command in RELATIVE_COMMANDS):
            log.warning("These readings are not calibrated; see `trispike array calibrate --help`.")

    def _kind(self, part: str) -> Kind:
        """A real array's files are never replaced: its devices may not read the same again."""
        if self.is_real:
            return Kind(f"the {part} of a real array", is_replaceable=False)
        return Kind(f"the {part} of `array {self.command}` on a virtual array")

    @contextmanager
    def keeping(self, station: Station) -> Iterator[None]:
        """Saves what has been read if the block fails, and adds the files' names to the error.

        Within it, Ctrl-C or `kill` stops the controller, and not the program that holds the data.
        """
        controller = station.instrument.controller
        earlier_must_stop = controller.must_stop
        with deferred_stop(bool(self.output) or self.is_real) as stop:
            controller.must_stop = stop.is_set
            try:
                yield
            except BaseException as error:
                notes = self._keep()
                if not notes:
                    raise
                if not isinstance(error, InputError | RunError | KeyboardInterrupt):
                    error.add_note(". ".join(notes))
                    raise
                failure = InputError if isinstance(error, InputError) else RunError
                raise failure(". ".join([str(error) or "interrupted", *notes])) from error
            finally:
                controller.must_stop = earlier_must_stop  # A session goes on with this station.

    def _keep(self) -> list[str]:
        """Writes the partial files, and returns a sentence on each file that the user now has."""
        notes = []
        with uninterrupted():
            for name, suffix, rows in (
                ("readings", ".partial.csv", self.readings),
                ("points", ".partial-points.csv", self.points),
            ):
                if self.output and rows and not self.is_saved:
                    path = self._write_beside(self.output.with_suffix(suffix), PARTIAL, rows)
                    notes.append(f"The {len(rows)} {name} so far are in {path}")
        if self.backup:
            notes.append(f"The cells' earlier values are in {self.backup}, for `array program`")
        return notes

    def save(self, rows: Sequence[Row], raw: Sequence[Row] = ()) -> list[Path]:
        """Writes the output and any raw file, under other names if theirs are taken by now."""
        if self.output is None:
            return []
        with uninterrupted():
            self.output = self._write_beside(self.output, self._kind("output"), rows)
            paths = [self.output]
            if raw:
                raw_path = self.output.with_suffix(".raw.csv")
                paths.append(self._write_beside(raw_path, self._kind("raw readings"), raw))
            self.is_saved = True
        return paths

    def save_backup(self, path: Path, rows: Sequence[Row]) -> None:
        with uninterrupted():
            self.backup = self._write_beside(path, BACKUP, rows)

    def save_maps(
        self, maps: Mapping[str, np.ndarray], crossed: np.ndarray | None = None
    ) -> list[Path]:
        if self.output is None:
            return []
        kind = self._kind("heat map")
        path = free_path(self.output.with_suffix(".png"), kind)
        _draw_maps(path, kind, maps, crossed)
        return [path]

    def _write_beside(self, wanted: Path, kind: Kind, rows: Sequence[Row]) -> Path:
        """Each conductance says whether it is calibrated, unless the front end is exact."""
        if not self._is_exact:
            rows = [row | self._calibrated if "G (S)" in row else row for row in rows]
        path = free_path(wanted, kind)
        write_rows(path, kind, rows)
        return path


def _draw_maps(
    path: Path, kind: Kind, maps: Mapping[str, np.ndarray], crossed: np.ndarray | None
) -> None:
    """One heat map for each title. The cells in `crossed` are marked."""
    from matplotlib.figure import Figure

    from trispike.flow.pictures import save_figure

    figure = Figure(figsize=(4.4 * len(maps), 4.1), layout="constrained")
    panels = figure.subplots(1, len(maps), squeeze=False)[0]
    for axes, (title, values) in zip(panels, maps.items(), strict=True):
        figure.colorbar(axes.imshow(values, cmap="viridis"))
        rows, columns = values.shape
        axes.set(
            title=title, xlabel="column", ylabel="row", xticks=range(columns), yticks=range(rows)
        )
        if crossed is not None:
            crossed_rows, crossed_columns = np.nonzero(crossed)
            axes.scatter(crossed_columns, crossed_rows, marker="x", color="red")
    save_figure(figure, path, kind)
