"""`array self-test`, `scan`, `program` and `measure`. Each imports its work late."""

import re
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trispike.cli.array_options import (
    CSV_OPTION,
    PRESET,
    CellsDeviceOption,
    CsvOption,
    DesignOption,
    array_design,
    cell_names,
    files_written,
)
from trispike.cli.options import OnOption, SetOption, split_list
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError, RunError

if TYPE_CHECKING:
    from trispike.model.design.keys import Design


def _is_calibrated(design: "Design") -> bool:
    return bool(design.array and design.array.calibrated_for)


def self_test(
    design: DesignOption = PRESET,
    on: OnOption = "model",
    assignments: SetOption = None,
    device: CellsDeviceOption = None,
    chips_only: Annotated[bool, typer.Option("--chips-only", help="Close no switch.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Name a missing or miswired chip. No gate is driven.

    Example: trispike array self-test --on /dev/ttyUSB0
    """
    from trispike.lab.array.scanning import check_wiring
    from trispike.lab.array.station import open_station

    passed = ["the INA226", "the gate DAC7311", "the read DAC7311", "the 74HC595 chain"]
    with open_station(array_design(design, assignments, device, on), on=on) as station:
        if not chips_only:
            check_wiring(station)
            passed += ["the amplifier", "every row and column"]
    report(as_json, {"passed": passed}, [f"OK: {part}" for part in passed])


def scan(
    output: CsvOption = None,
    design: DesignOption = PRESET,
    on: OnOption = "model",
    assignments: SetOption = None,
    device: CellsDeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read every cell. With -o, write the readings and a heat map.

    Example: trispike array scan -o scan.csv
    """
    from trispike.lab.array.scanning import scan

    chosen = array_design(design, assignments, device, on)
    found_s, files = scan(chosen, output, on)
    title = "Conductance, uS, calibrated:" if _is_calibrated(chosen) else "Conductance, uS:"
    lines = [title]
    for row_s in found_s:
        lines.append(" ".join(f"{cell_s * 1e6:9.4g}" for cell_s in row_s))
    result = {"conductance_s": found_s.tolist(), "readings": files[0] if files else None}
    report(as_json, result | {"calibrated": _is_calibrated(chosen)}, lines + files_written(files))


def program(
    weights: Annotated[
        Path, typer.Argument(help="Weights from 0 to 1, conductances, or a backup to restore.")
    ],
    output: CsvOption = None,
    unit: Annotated[str | None, typer.Option(help="The table's unit, such as uS.")] = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Reset both channels of hybrid synapses first.")
    ] = False,
    design: DesignOption = PRESET,
    on: OnOption = "model",
    assignments: SetOption = None,
    device: CellsDeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Back up, write and verify every cell. Fails if one ends off a target that it can reach.

    Example: trispike array program weights.csv -o written.csv
    """
    import numpy as np

    from trispike.lab.array.programming import program
    from trispike.lab.array.station import layout_of

    chosen = array_design(design, assignments, device, on)
    layout = layout_of(chosen)
    with progress_bar("Programming"):
        done, backup, files = program(chosen, weights, output, unit=unit, refresh=refresh, on=on)
    written, reach, errors, duration_s, is_shared = done
    failed = {
        name: np.argwhere(written.status == name).tolist()
        for name in ("stuck", "not reached", "drifted", "out of reach")
    }
    cells_ok = int(np.sum(written.status == "ok"))
    worst = float(np.abs(errors[~reach.stuck]).max())
    range_s = [end * layout.circuit.step_s for end in (reach.low, reach.high)]
    result = {
        "cells_ok": cells_ok,
        "cells_failed": written.status.size - cells_ok,
        **{name.replace(" ", "_"): cells for name, cells in failed.items()},
        "worst_error": worst,
        "range_s": range_s,
        "hold_s": layout.section.hold_s,
        "pulses": written.pulses,
        "duration_s": duration_s,
        "readings": files[0] if files else None,
        "backup": backup,
        "calibrated": _is_calibrated(chosen),
    }
    whose = "that all cells reach" if is_shared else "of the narrowest cell"
    lines = [
        f"Range {whose}: {range_s[0] * 1e6:.4g} to {range_s[1] * 1e6:.4g} uS",
        f"{cells_ok} of {written.status.size} cells are within {layout.section.tolerance:.1%} of "
        f"it after a hold of {layout.section.hold_s:g} s; the largest error is {worst:.1%}",
        f"{written.pulses} pulses in {duration_s:.0f} s",
        *(f"{name.capitalize()}: {cell_names(cells)}" for name, cells in failed.items() if cells),
        f"The cells' earlier values are in {backup}",
        *files_written(files),
    ]
    report(as_json, result, lines)
    if missed := len(failed["not reached"]) + len(failed["drifted"]):
        raise RunError(f"{missed} cells that are not stuck ended off their targets")


def measure(
    protocol: Annotated[
        str,
        typer.Argument(help="pairs, triplets, ppf, pulses, decay, retention, transfer or list."),
    ],
    output: Annotated[Path, CSV_OPTION],
    cells: Annotated[
        list[str] | None,
        typer.Option(
            "--cell",
            metavar="ROW,COLUMN",
            help="A cell to measure, or all; repeatable. Left out, it is 0,0, except that pairs, "
            "triplets and ppf take the mean of the array.",
        ),
    ] = None,
    width: Annotated[
        float | None, typer.Option(min=1e-4, help="A pulse's width, in seconds.")
    ] = None,
    gate: Annotated[float | None, typer.Option(help="The gate pulses' size, in volts.")] = None,
    intervals: Annotated[
        str, typer.Option(metavar="MS,..", help="From one spike's onset to the next, in ms.")
    ] = "",
    points: Annotated[
        int | None, typer.Option(min=2, max=10_000, help="How many pulses, readings or voltages.")
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(min=1e-3, help="How long a decay or a retention is read, in seconds."),
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(min=1, max=100, help="How often the whole protocol runs.")
    ] = None,
    steps: Annotated[Path | None, typer.Option(help="For list: a table of steps.")] = None,
    design: DesignOption = PRESET,
    on: OnOption = "model",
    assignments: SetOption = None,
    device: CellsDeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a timed protocol, and write a file that `trispike fit` reads.

    Example: trispike array measure retention -o retention.csv
    """
    from trispike.lab.array.measure import measure
    from trispike.lab.array.protocols import Options
    from trispike.lab.array.virtual import section_of

    chosen = array_design(design, assignments, device, on)
    places: list[tuple[int, int]] = []
    for text in cells or ():
        if text.lower() == "all":
            places += product(range(section_of(chosen).rows), range(section_of(chosen).columns))
        elif match := re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)\s*", text):
            places.append((int(match[1]), int(match[2])))
        else:
            raise InputError(f"--cell takes ROW,COLUMN or all, not {text}")
    try:
        intervals_s = [float(item) / 1e3 for item in split_list(intervals)]
    except ValueError:
        raise InputError(f"--intervals takes milliseconds, not {intervals}") from None
    options = Options(width, gate, intervals_s, points, duration, repeats, steps)
    with progress_bar() as progress:
        rows, readings, duration_s, files = measure(
            chosen, protocol, output, cells=places, options=options, on=on, progress=progress
        )
    result = {
        "file": files[0],
        "raw_file": files[-1],
        "points": len(rows),
        "calibrated": _is_calibrated(chosen),
        "readings": readings,
        "duration_s": duration_s,
    }
    report(as_json, result, [f"{readings} readings in {duration_s:.1f} s", *files_written(files)])
