"""A grid over design keys and seeds."""

import itertools
import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trispike.datasets.splits import training_set
from trispike.model.design.file import load_design, parse_overrides
from trispike.studies.runner import Runner
from trispike.studies.statistics import Estimate, estimate
from trispike.studies.study import Arm
from trispike.studies.trial import Data
from trispike.support.csv_file import write_rows
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, check_output

MAX_RUNS = 100_000
RESULTS = Kind("the results of a sweep")


class Point(NamedTuple):
    keys: dict[str, Any]
    accuracy: Estimate


class Sweep(NamedTuple):
    points: list[Point]
    runs: list[dict[str, Any]]
    results: Path


def parse_grid(axes: Sequence[str]) -> dict[str, list[Any]]:
    """From `section.key=A,B,..`. Values that are not TOML are taken as text."""
    grid = {}
    for axis in axes:
        key, _, text = (part.strip() for part in axis.partition("="))
        try:
            values = tomllib.loads(f"values = [{text.removeprefix('[').removesuffix(']')}]")[
                "values"
            ]
        except tomllib.TOMLDecodeError:
            values = [parse_overrides([f"{key}={item}"])[key] for item in text.split(",")]
        if not values:
            raise InputError(f"--grid takes section.key=A,B,.., not {axis}")
        if key in grid or any(values.count(value) > 1 for value in values):
            raise InputError(f"--grid names {key}, or one of its values, twice")
        grid[key] = values
    return grid


def sweep(
    source: str,
    overrides: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
    seeds: int,
    data: Data,
    runner: Runner,
    folder: Path,
) -> Sweep:
    """Every design is checked before the first one runs."""
    if "training.seed" in {*grid, *overrides}:
        raise InputError("a sweep sets training.seed itself, from 1 to --seeds")
    if (count := seeds * math.prod(map(len, grid.values()))) > MAX_RUNS:
        raise InputError(f"{count:,} runs are over the limit of {MAX_RUNS:,}")
    results = folder / "results.csv"
    check_output(results, RESULTS)
    settings = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
    designs = [load_design(source, {**overrides, **keys}) for keys in settings]
    training_set(data.loaded(designs[0]), designs[0], data.classes, data.limit)

    plan = list(itertools.product(range(len(settings)), range(1, seeds + 1)))
    jobs = [Arm(designs[point], data).job(seed, data.validation) for point, seed in plan]
    split = "validation" if data.validation else "test"
    runs: list[dict[str, Any]] = [
        settings[point] | {"seed": seed, "split": split} | outcome.row
        for (point, seed), outcome in zip(plan, runner.run(jobs, "Sweeping"), strict=True)
    ]
    write_rows(results, RESULTS, runs)
    points = [
        Point(keys, estimate(run.get("accuracy") for run in runs[n * seeds : (n + 1) * seeds]))
        for n, keys in enumerate(settings)
    ]
    return Sweep(points, runs, results)
