"""A grid over the keys of a design and of its device, over ages, and over seeds."""

import itertools
import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from trispike.datasets.splits import training_set
from trispike.model.design.effect import check_effect
from trispike.model.design.faults import faults_in_effect
from trispike.model.design.file import parse_overrides
from trispike.model.design.keys import Design
from trispike.studies.report import save_svg
from trispike.studies.runner import Outcome, Runner
from trispike.studies.statistics import Estimate, estimate
from trispike.studies.study import Arm
from trispike.studies.sweep_figure import draw_sweep
from trispike.studies.trial import Data
from trispike.studies.variants import TRAINED_AND_SCORED, design_with
from trispike.support.csv_file import write_rows
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, check_output, free_path

MAX_RUNS = 100_000
AGE = "after_s"
RESULTS = Kind("the results of a sweep")


class Point(NamedTuple):
    keys: dict[str, Any]
    accuracy: Estimate


class Sweep(NamedTuple):
    points: list[Point]
    runs: list[dict[str, Any]]
    figure: Figure
    results: Path | None
    picture: Path | None
    reused: int
    """How many runs were in the folder already."""


def parse_grid(axes: Sequence[str]) -> dict[str, list[Any]]:
    """Reads axes such as `section.key=A,B,..`. Values that are not TOML are taken as text."""
    grid = {}
    for axis in axes:
        key, _, text = (part.strip() for part in axis.partition("="))
        try:
            items = text.removeprefix("[").removesuffix("]")
            values = tomllib.loads(f"values = [{items}]")["values"]
        except tomllib.TOMLDecodeError:
            values = [parse_overrides([f"{key}={item}"])[key] for item in text.split(",")]
        if not values:
            raise InputError(f"--grid takes section.key=A,B,.., not {axis}")
        if key in grid or any(values.count(value) > 1 for value in values):
            raise InputError(f"--grid names {key}, or one of its values, twice")
        grid[key] = values
    return grid


def sweep_grid(
    source: str | Path | Design,
    overrides: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
    ages_s: Sequence[float],
    seeds: int,
    data: Data,
    runner: Runner,
    folder: Path | None,
) -> Sweep:
    """Every design is checked before the first one runs. Each is trained once for all its ages."""
    if "training.seed" in {*grid, *overrides}:
        raise InputError("a sweep sets training.seed itself, from 1 to --seeds")
    if (count := seeds * math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise InputError(f"{count:,} runs are over the limit of {MAX_RUNS:,}")
    results = folder / "results.csv" if folder else None
    if results:
        check_output(results, RESULTS)
    combinations = itertools.product(*grid.values())
    settings = [dict(zip(grid, values, strict=True)) for values in combinations]
    designs = _designs(source, overrides, settings)
    if ages_s and not any("retention" in faults_in_effect(design) for design in designs):
        raise InputError(
            "--after has no effect, as no design of the sweep has a device that forgets"
        )
    # Bad data fails here, and not in every run.
    training_set(data.loaded(designs[0]), designs[0], data.classes, data.limit)

    jobs = [
        Arm(design, data)
        .with_options(ages_s=_own_ages_s(design, ages_s))
        .job(seed, data.validation)
        for design in designs
        for seed in range(1, seeds + 1)
    ]
    outcomes = iter(runner.run(jobs, "Sweeping"))
    split = "validation" if data.validation else "test"
    age_keys: list[dict[str, Any]] = [{AGE: age_s} for age_s in ages_s] if ages_s else [{}]
    points, runs = [], []
    for keys in settings:
        by_seed = [next(outcomes) for _ in range(seeds)]
        for place, age in enumerate(age_keys):
            rows: list[dict[str, Any]] = [
                keys | age | {"seed": seed, "split": split} | _at_age(outcome, place)
                for seed, outcome in enumerate(by_seed, 1)
            ]
            points.append(Point(keys | age, estimate(row.get("accuracy") for row in rows)))
            runs += rows
    figure = draw_sweep(points)
    picture = None
    if results:
        write_rows(results, RESULTS, runs)
        summary = [keys | accuracy.as_fields() for keys, accuracy in points]
        write_rows(free_path(results.with_stem("points"), RESULTS), RESULTS, summary)
        picture = save_svg(figure, results.with_name("sweep.svg"))
    return Sweep(points, runs, figure, results, picture, runner.reused)


def _designs(
    source: str | Path | Design, overrides: Mapping[str, Any], settings: list[dict[str, Any]]
) -> list[Design]:
    """A key need not take effect at every point, as where another axis switches its fault off."""
    designs = [design_with(source, {**overrides, **keys}) for keys in settings]
    for key in (*overrides, *settings[0]):
        if not any(_takes_effect(design, key) for design in designs):
            check_effect(designs[0], [key], use=TRAINED_AND_SCORED)  # raises, and says why
    return designs


def _takes_effect(design: Design, key: str) -> bool:
    try:
        check_effect(design, [key], use=TRAINED_AND_SCORED)
    except InputError:
        return False
    return True


def _own_ages_s(design: Design, ages_s: Sequence[float]) -> list[float]:
    return list(ages_s) if "retention" in faults_in_effect(design) else []


def _at_age(outcome: Outcome, place: int) -> dict[str, Any]:
    """A network that never forgets has the same accuracy at every age."""
    if aged := outcome.result.get("aged"):
        return outcome.row | {"accuracy": aged[place], "vote_accuracy": None}
    return outcome.row
