"""`trispike fit`: from measurement files to a device file."""

import inspect
from collections.abc import Sequence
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


REQUIRED = inspect.Parameter.empty
KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY
DT_SIGNS = {Interval.POST_PRE: 1, Interval.PRE_POST: -1}


def _choosing(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Choosing the readings")


def _reading(name: str, text: str, metavar: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Reading the files")


def _option(name: str, kind: Any, option: Any, default: Any = None) -> inspect.Parameter:
    """A parameter of a command. Its name is the one that `lab.fitting.fit` takes."""
    annotation = Annotated[kind, option]
    return inspect.Parameter(name, KEYWORD_ONLY, default=default, annotation=annotation)


SHARED_OPTIONS = [
    _option(
        "files",
        list[Path],
        typer.Argument(metavar="FILE...", help="CSV, TSV, text, Excel or EasyEXPERT files."),
        REQUIRED,
    ),
    _option(
        "output",
        Path,
        typer.Option(
            "-o", "--output", metavar="DEVICE.toml", help="The device file to create or add to."
        ),
        REQUIRED,
    ),
    _option(
        "plot",
        Path | None,
        typer.Option(help="The picture: .png, .svg or .pdf. By default DEVICE.KIND.png."),
    ),
    _option(
        "cell",
        str | None,
        typer.Option(
            "--cell", help="Take all the files as this one cell, replacing its earlier fit."
        ),
    ),
    _option(
        "x", list[str] | None, _reading("--x", "The x axis, by heading or number from 1.", "COLUMN")
    ),
    _option("y", list[str] | None, _reading("--y", "The readings; may be repeated.", "COLUMN")),
    _option(
        "x_unit",
        str | None,
        _reading("--x-unit", "The x axis's unit, such as ms, where the heading has none.", "UNIT"),
    ),
    _option(
        "y_unit",
        str | None,
        _reading("--y-unit", "The readings' unit, such as uS, nA, kohm or %.", "UNIT"),
    ),
    _option(
        "read_voltage_v",
        float | None,
        _reading("--read-voltage", "The readings are currents at this voltage.", "VOLTS"),
    ),
    _option(
        "sheet",
        str | None,
        _reading("--sheet", "Read this sheet alone. By default every sheet of numbers.", "NAME"),
    ),
    _option(
        "encoding",
        str | None,
        _reading("--encoding", "The encoding of text that is not UTF-8, UTF-16 or cp1252.", "NAME"),
    ),
    _option(
        "rows",
        list[str] | None,
        _choosing(
            "--rows", "Only these lines of the files, such as 5-40,62- or up.csv=5-40.", "LINES"
        ),
    ),
    _option(
        "leave_out",
        list[str] | None,
        _choosing("--leave-out", "A cell, sheet or file that the device must not hold.", "NAME"),
    ),
    _option(
        "keep_all", bool, _choosing("--keep-all", "Keep readings that look lone or idle."), False
    ),
]
USE = _option(
    "use",
    Use | None,
    typer.Option(
        "--use",
        help="What the device follows. By default the equations, or the table if they fit poorly.",
    ),
)
TERMS = _option(
    "terms",
    int | None,
    typer.Option(min=1, max=2, help="How many time constants. By default the data decide."),
)
START = _option(
    "start_s",
    float | None,
    typer.Option("--start", metavar="SECONDS", help="Fit from here, not from the peak."),
)
LAW = _option(
    "law", Law | None, typer.Option(help="The equation to fit. By default the data decide.")
)
TRIPLET = _option(
    "triplet",
    Triplet | None,
    typer.Option(help="The order of triplets whose intervals are all positive."),
)
REVERSE = _option(
    "reverse",
    list[str] | None,
    _choosing(
        "--reverse", "A file, sheet, column or range of lines stored last pulse first.", "NAME"
    ),
)
DT = _option(
    "dt_sign",
    Interval | None,
    _choosing("--dt", "The file's dt is t_post - t_pre, or t_pre - t_post."),
)
JSON = inspect.Parameter("as_json", KEYWORD_ONLY, default=False, annotation=JsonOption)


def _branch(choices: type[StrEnum], text: str) -> inspect.Parameter:
    return _option("branch", choices | None, _choosing("--branch", text))


def _add_command(
    kind: str,
    summary: str,
    example_files: str,
    own: Sequence[inspect.Parameter],
    without: Sequence[str] = (),
) -> None:
    """Adds `trispike fit KIND`, with its `own` options and the shared ones not in `without`."""

    def command(files: list[Path], output: Path, as_json: bool, **options: Any) -> None:
        # Imported here, so that the other commands start without SciPy and Matplotlib.
        from trispike.lab.fitting.fit import fit

        given = {name: _api_value(value) for name, value in options.items()}
        fitted = fit(kind, list(files), output, **given)
        report(as_json, fitted.values, fitted.lines)

    shared = [option for option in SHARED_OPTIONS if option.name not in without]
    parameters = [*shared, *own, JSON]
    # Typer takes a command's options from its signature and its annotations.
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    example = f"trispike fit {kind} {example_files} -o mine.toml"
    app.command(kind, help=f"{summary}\n\nExample: {example}")(command)


def _api_value(value: Any) -> Any:
    if isinstance(value, Interval):
        return DT_SIGNS[value]
    return value.name.lower() if isinstance(value, StrEnum) else value


_add_command(
    "pulses",
    "Potentiation and depression curves, in one file or two, with any number of cycles.",
    "up.csv down.csv",
    [USE, REVERSE, _branch(PulseBranch, "Fit this direction alone.")],
    without=["x_unit"],
)
_add_command(
    "decay",
    "The fading response to light, with one or two time constants.",
    "photocurrent.csv",
    [TERMS, START, USE],
)
_add_command(
    "retention",
    "How a written conductance fades: by exponentials, or by a power law.",
    "retention.csv",
    [LAW, TERMS, START],
)
_add_command(
    "ppf",
    "Paired-pulse facilitation: the second response over the first, against their interval.",
    "ppf.csv",
    [TERMS],
    without=["read_voltage_v"],
)
_add_command(
    "stdp",
    "Pairs (dt, dw), with dt = t_post - t_pre, and triplets (dt1, dt2, dw).",
    "pairs.csv triplets.csv",
    [TRIPLET, USE, DT, _branch(WindowBranch, "Fit this branch alone.")],
    without=["read_voltage_v"],
)
_add_command(
    "transfer",
    "Thresholds, on/off ratio, hysteresis and subthreshold swing from a gate sweep.",
    "sweep.csv",
    [USE, _branch(SweepBranch, "Fit only the sweeps in which the gate goes this way.")],
)
