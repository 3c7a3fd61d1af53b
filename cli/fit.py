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


class Triplet(StrEnum):
    POST_PRE_POST = "post-pre-post"
    PRE_POST_PRE = "pre-post-pre"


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
    as_json: JsonOption = False,
) -> None:
    """Potentiation and depression curves, in one file or two, with any number of cycles."""
    _run("pulses", **locals())


@app.command()
def decay(
    files: Files,
    output: Output,
    terms: Annotated[
        int | None, typer.Option(min=1, max=2, help="Time constants. By default the data decide.")
    ] = None,
    start_s: Annotated[
        float | None,
        typer.Option("--start", metavar="SECONDS", help="Fit from here, not from the peak."),
    ] = None,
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
    as_json: JsonOption = False,
) -> None:
    """Photocurrent against time, with one or two time constants."""
    _run("decay", **locals())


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
    as_json: JsonOption = False,
) -> None:
    """Pairs (dt, dw), with dt = t_post - t_pre, and triplets (dt1, dt2, dw)."""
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
    as_json: JsonOption = False,
) -> None:
    """Threshold voltage, on/off ratio and hysteresis from a gate sweep."""
    _run("transfer", **locals())


def _run(
    kind: str,
    files: list[Path],
    output: Path,
    plot: Path | None,
    as_json: bool,
    x: list[str] | None,
    y: list[str] | None,
    y_unit: str | None,
    sheet: str | None,
    encoding: str | None,
    x_unit: str | None = None,
    read_voltage: float | None = None,
    **choices: Any,
) -> None:
    # Imported here, so that the other commands start without SciPy and Matplotlib.
    from trispike.tasks.fitting.files import FITTERS
    from trispike.tasks.fitting.merge import require_device_file
    from trispike.tasks.fitting.report import save_fits
    from trispike.tasks.measurements.columns import ReadOptions

    require_device_file(output)
    options = ReadOptions(x or (), y or (), x_unit, y_unit, read_voltage, sheet, encoding)
    choices = {k: v.name.lower() if isinstance(v, StrEnum) else v for k, v in choices.items()}
    cells = FITTERS[kind](files, options, **choices)
    report(as_json, *save_fits(cells, output, plot or output.with_suffix(f".{kind}.png")))
