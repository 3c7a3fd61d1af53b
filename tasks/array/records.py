"""Readings as CSV files and heat maps."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from trispike.model.errors import InputError, RunError
from trispike.model.outputs import Kind, check_output, free_path
from trispike.tasks.csv_file import write_rows

Row = dict[str, Any]
READINGS, HEAT_MAP = Kind("readings"), Kind("a heat map")
KEPT_READINGS = Kind("a backup", is_replaceable=False)


def check_readings_path(path: Path | None, *inputs: Path | None) -> None:
    if path and path.suffix.lower() != ".csv":
        raise InputError(f"-o takes a .csv file, not {path}")
    if path:
        check_output(path, READINGS, *inputs)


@contextmanager
def kept_on_failure(path: Path | None, rows: Sequence[Row]) -> Iterator[None]:
    """What was read before a fault or Ctrl-C goes beside `path`, and leaves an earlier file be."""
    try:
        yield
    except (RunError, KeyboardInterrupt) as error:
        if not (path and rows):
            raise
        partial = free_path(path.with_suffix(".partial.csv"), KEPT_READINGS)
        write_rows(partial, KEPT_READINGS, rows)
        cause = str(error) or "interrupted"
        raise RunError(f"{cause}. The {len(rows)} readings so far are in {partial}") from error


def draw_maps(
    path: Path, maps: Mapping[str, np.ndarray], crossed: np.ndarray | None = None
) -> None:
    """One heat map for each title. The cells in `crossed` are marked."""
    from matplotlib.figure import Figure

    from trispike.tasks.pictures import save_figure

    figure = Figure(figsize=(4.4 * len(maps), 3.8), layout="constrained")
    for axes, (title, values) in zip(
        figure.subplots(1, len(maps), squeeze=False)[0], maps.items(), strict=True
    ):
        figure.colorbar(axes.imshow(values, cmap="viridis"))
        rows, columns = values.shape
        axes.set(
            title=title, xlabel="column", ylabel="row", xticks=range(columns), yticks=range(rows)
        )
        if crossed is not None:
            axes.scatter(*np.argwhere(crossed).T[::-1], marker="x", color="red")
    save_figure(figure, path, HEAT_MAP)
