"""`compare` and `sweep`, as the Python API and the command line call them."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trispike.model.design.effect import check_effect
from trispike.model.design.keys import MAX_AGE_S, Design
from trispike.studies.compare import Comparison, compare_device
from trispike.studies.compare_page import build_page
from trispike.studies.report import REPORT, REPORT_NAME
from trispike.studies.runner import IN_THIS_PROCESS, Runner, open_runner
from trispike.studies.study import Study
from trispike.studies.sweep import Sweep, sweep_grid
from trispike.studies.trial import Data
from trispike.studies.variants import TRAINED_AND_SCORED, design_with
from trispike.support.errors import InputError
from trispike.support.outputs import check_output
from trispike.support.progress import Progress, no_progress

Samples = str | Path | Mapping[str, ArrayLike]
"""What `--data` takes, or the arrays of an .npz by their names."""
MAX_SEEDS = 1000


def compare(
    design: str | Path | Design,
    data: Samples,
    output: str | Path | None = None,
    *,
    device: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    classes: Sequence[str] = (),
    limit: int | None = None,
    seeds: int = 3,
    after_s: float | None = None,
    workers: int | None = IN_THIS_PROCESS,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    command: str = "trispike.compare",
) -> Comparison:
    """With `output`, writes the report into that folder, and goes on from the runs there."""
    chosen = design_with(design, _with_device(overrides, device))
    check_effect(chosen, overrides or (), use=TRAINED_AND_SCORED)
    _check_seeds_and_ages(seeds, [] if after_s is None else [after_s])
    if output:
        check_output(Path(output, REPORT_NAME), REPORT)
    with _runner_for(output, workers, scheduler, progress) as runner:
        samples = _samples(data, runner, classes)._replace(limit=limit)
        study = Study(
            data=None,
            folder=runner.folder.parent,
            device=None,  # the design already has it
            quick=False,
            seeds=range(chosen.training.seed, chosen.training.seed + seeds),
            runner=runner,
            command=command,
        )
        found = compare_device(study, chosen, samples, after_s)
    report = build_page(study, found, str(data) if isinstance(data, str | Path) else "the arrays")
    found.figures, found.failures = report.figures, study.failures
    found.page = report.write(Path(output)) if output else None
    return found


def sweep(
    design: str | Path | Design,
    data: Samples,
    grid: Mapping[str, ArrayLike | Sequence[Any]],
    output: str | Path | None = None,
    *,
    device: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    classes: Sequence[str] = (),
    limit: int | None = None,
    seeds: int = 5,
    after_s: ArrayLike = (),
    test: bool = False,
    workers: int | None = IN_THIS_PROCESS,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Sweep:
    """`grid` has the values of each axis, under a key of the design or of its device."""
    axes = {key: _plain_values(key, values) for key, values in grid.items()}
    ages_s = np.asarray(after_s, float).ravel().tolist()
    _check_seeds_and_ages(seeds, ages_s)
    with _runner_for(output, workers, scheduler, progress) as runner:
        samples = _samples(data, runner, classes)._replace(limit=limit, validation=not test)
        folder = Path(output) if output else None
        keys = _with_device(overrides, device)
        return sweep_grid(design, keys, axes, ages_s, seeds, samples, runner, folder)


def _with_device(overrides: Mapping[str, Any] | None, device: str | Path | None) -> dict[str, Any]:
    keys = dict(overrides or {})
    if device:
        keys["device.name"] = str(device)
    return keys


def _plain_values(key: str, values: Any) -> list[Any]:
    """An axis's values as Python's own numbers and text, since a design takes no NumPy types."""
    values = list(values) if np.iterable(values) and not isinstance(values, str) else []
    if not values:
        raise InputError(f"the axis {key} needs a list of values")
    plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    plain = [str(value) if isinstance(value, Path) else value for value in plain]
    if any(plain.count(value) > 1 for value in plain):
        raise InputError(f"the axis {key} names one of its values twice")
    return plain


def _check_seeds_and_ages(seeds: int, ages_s: Sequence[float]) -> None:
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds must be from 1 to {MAX_SEEDS}, not {seeds}")
    if not all(0 <= age_s <= MAX_AGE_S for age_s in ages_s) or len(set(ages_s)) < len(ages_s):
        raise InputError(f"--after takes seconds from 0 to {MAX_AGE_S:g}, each once")


def _samples(data: Samples, runner: Runner, classes: Sequence[str]) -> Data:
    if isinstance(data, str | Path):
        return Data.of(data, classes)
    if not isinstance(data, Mapping):
        raise InputError(
            "the data must be a path, or a dictionary of arrays such as x_train, y_train, x_test "
            "and y_test"
        )
    return Data.of(runner.keep_arrays(data), classes)


@contextmanager
def _runner_for(
    output: str | Path | None, workers: int | None, scheduler: str | None, progress: Progress
) -> Iterator[Runner]:
    """Without an output folder, the runs' results are kept in a temporary one."""
    with ExitStack() as held:
        folder = output or held.enter_context(tempfile.TemporaryDirectory(prefix="trispike-"))
        yield held.enter_context(open_runner(Path(folder), workers, scheduler, progress))
