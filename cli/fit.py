"""`trispike fit`: from measurement files to a device file."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from trispike.cli.output import JsonOption, report

app = typer.Typer(help="Fit measurements and add them to a device file.", no_args_is_help=True)


class Use(StrEnum):
    EQUATIONS = "equations"
    TABLE = "table"


class Law(StrEnum):
    EXPONENTIAL = "exponential"
    POWER = "power"


class Triplet(StrEnum):
    POST_PRE_POST = "post-pre-post"
    PRE_POST_PRE = "pre-post-pre"


class PulseBranch(StrEnum):
    POTENTIATION = "potentiation"
    DEPRESSION = "depression"


class WindowBranch(StrEnum):
    PLUS = "plus"
    MINUS = "minus"
    POST_PRE_POST = "post-pre-post"
    PRE_POST_PRE = "pre-post-pre"


class SweepBranch(StrEnum):
    RISING = "rising"
    FALLING = "falling"


class Interval(StrEnum):
    POST_PRE = "post-pre"
    PRE_POST = "pre-post"


def _steering(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Choosing the readings")


def _reading(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Reading the files")


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="CSV, TSV, text, Excel or EasyEXPERT files.")
]
Output = Annotated[
    Path,
    typer.Option(
        "-o", "--output", metavar="DEVICE.toml", help="The device file to create or add to."
    ),
]
Plot = Annotated[
    Path | None, typer.Option(help="The picture: .png, .svg or .pdf. By default DEVICE.KIND.png.")
]
CellName = Annotated[
    str | None,
    typer.Option("--cell", help="Take all the files as this one cell, replacing its earlier fit."),
]
UseOption = Annotated[
    Use | None,
    typer.Option("--use", help="By default the equations, or the table if they fit poorly."),
]
Terms = Annotated[
    int | None, typer.Option(min=1, max=2, help="Time constants. By default the data decide.")
]
Start = Annotated[
    float | None,
    typer.Option("--start", metavar="SECONDS", help="Fit from here, not from the peak."),
]
X = Annotated[
    list[str] | None, _reading("--x", "COLUMN", "The x axis, by heading or number from 1.")
]
Y = Annotated[list[str] | None, _reading("--y", "COLUMN", "The readings; may be repeated.")]
XUnit = Annotated[
    str | None, _reading("--x-unit", "UNIT", "Such as ms, where the heading has none.")
]
YUnit = Annotated[str | None, _reading("--y-unit", "UNIT", "Such as uS, nA, kohm or %.")]
ReadVoltage = Annotated[
    float | None, _reading("--read-voltage", "VOLTS", "The readings are currents at this voltage.")
]
Sheet = Annotated[str | None, _reading("--sheet", "NAME", "By default every sheet of numbers.")]
Encoding = Annotated[
    str | None, _reading("--encoding", "NAME", "Of text that is not UTF-8, UTF-16 or cp1252.")
]
Rows = Annotated[
    list[str] | None,
    _steering("--rows", "Only these lines of the files, such as 5-40,62- or up.csv=5-40.", "LINES"),
]
LeaveOut = Annotated[
    list[str] | None,
    _steering("--leave-out", "A cell, sheet or file that the device must not hold.", "NAME"),
]
KeepAll = Annotated[bool, _steering("--keep-all", "Keep readings that look lone or idle.")]


@app.command()
def pulses(
    files: Files,
    output: Output,
    plot: Plot = None,
    cell: CellName = None,
    use: UseOption = None,
    x: X = None,
    y: Y = None,
    y_unit: YUnit = None,
    read_voltage: ReadVoltage = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    rows: Rows = None,
    leave_out: LeaveOut = None,
    keep_all: KeepAll = False,
    reverse: Annotated[
        list[str] | None,
        _steering(
            "--reverse", "A file, sheet, column or range of lines stored last pulse first.", "NAME"
        ),
    ] = None,
    branch: Annotated[
        PulseBranch | None, _steering("--branch", "Fit this direction alone.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Potentiation and depression curves, in one file or two, with any number of cycles.

    Example: trispike fit pulses up.csv down.csv -o mine.toml
    """
    _run("pulses", **locals())


@app.command()
def decay(
    files: Files,
    output: Output,
    terms: Terms = None,
    start_s: Start = None,
    plot: Plot = None,
    cell: CellName = None,
    use: UseOption = None,
    x: X = None,
    y: Y = None,
    x_unit: XUnit = None,
    y_unit: YUnit = None,
    read_voltage: ReadVoltage = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    rows: Rows = None,
    leave_out: LeaveOut = None,
    keep_all: KeepAll = False,
    as_json: JsonOption = False,
) -> None:
    """The fading response to light, with one or two time constants.

    Example: trispike fit decay photocurrent.csv -o mine.toml
    """
    _run("decay", **locals())


@app.command()
def retention(
    files: Files,
    output: Output,
    law: Annotated[Law | None, typer.Option(help="By default the data decide.")] = None,
    terms: Terms = None,
    start_s: Start = None,
    plot: Plot = None,
    cell: CellName = None,
    x: X = None,
    y: Y = None,
    x_unit: XUnit = None,
    y_unit: YUnit = None,
    read_voltage: ReadVoltage = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    rows: Rows = None,
    leave_out: LeaveOut = None,
    keep_all: KeepAll = False,
    as_json: JsonOption = False,
) -> None:
    """How a written conductance fades: by exponentials, or by a power law.

    Example: trispike fit retention retention.csv -o mine.toml
    """
    _run("retention", **locals())


@app.command()
def ppf(
    files: Files,
    output: Output,
    terms: Terms = None,
    plot: Plot = None,
    cell: CellName = None,
    x: X = None,
    y: Y = None,
    x_unit: XUnit = None,
    y_unit: YUnit = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    rows: Rows = None,
    leave_out: LeaveOut = None,
    keep_all: KeepAll = False,
    as_json: JsonOption = False,
) -> None:
    """Paired-pulse facilitation: the second response over the first, against their interval.

    Example: trispike fit ppf ppf.csv -o mine.toml
    """
    _run("ppf", **locals())


@app.command()
def stdp(
    files: Files,
    output: Output,
    triplet: Annotated[
        Triplet | None, typer.Option(help="The order of triplets whose intervals are all positive.")
    ] = None,
    plot: Plot = None,
    cell: CellName = None,
    use: UseOption = None,
    x: X = None,
    y: Y = None,
    x_unit: XUnit = None,
    y_unit: YUnit = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    rows: Rows = None,
    leave_out: LeaveOut = None,
    keep_all: KeepAll = False,
    dt: Annotated[
        Interval | None, _steering("--dt", "The file's dt is t_post - t_pre, or t_pre - t_post.")
    ] = None,
    branch: Annotated[WindowBranch | None, _steering("--branch", "Fit this branch alone.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Pairs (dt, dw), with dt = t_post - t_pre, and triplets (dt1, dt2, dw).

    Example: trispike fit stdp pairs.csv triplets.csv -o mine.toml
    """
    _run("stdp", **locals())


@app.command()
def transfer(
    files: Files,
    output: Output,
    plot: Plot = None,
    cell: CellName = None,
    use: UseOption = None,
    x: X = None,
    y: Y = None,
    x_unit: XUnit = None,
    y_unit: YUnit = None,
    read_voltage: ReadVoltage = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    rows: Rows = None,
    leave_out: LeaveOut = None,
    keep_all: KeepAll = False,
    branch: Annotated[
        SweepBranch | None,
        _steering("--branch", "Fit only the sweeps in which the gate goes this way."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Thresholds, on/off ratio, hysteresis and subthreshold swing from a gate sweep.

    Example: trispike fit transfer sweep.csv -o mine.toml
    """
    _run("transfer", **locals())


def _run(
    kind: str,
    files: list[Path],
    output: Path,
    as_json: bool,
    dt: Interval | None = None,
    read_voltage: float | None = None,
    **options: Any,
) -> None:
    # Imported here, so that the other commands start without SciPy and Matplotlib.
    from trispike.lab.fitting.fit import fit

    given = {
        key: value.name.lower() if isinstance(value, StrEnum) else value
        for key, value in options.items()
    }
    dt_sign = {None: None, Interval.POST_PRE: 1, Interval.PRE_POST: -1}[dt]
    fitted = fit(kind, list(files), output, read_voltage_v=read_voltage, dt_sign=dt_sign, **given)
    report(as_json, fitted.values, fitted.lines)
