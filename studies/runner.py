"""Runs jobs on local processes or a Dask cluster, and keeps every result that it gets."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trispike.support.errors import InputError
from trispike.support.outputs import Kind, write_text, writing
from trispike.support.progress import Progress, no_progress
from trispike.support.workers import Workers, dask_workers, local_workers, own_worker

Result = dict[str, Any]
IN_THIS_PROCESS = 0  # in place of a number of worker processes
PACKAGE = Path(__file__).parents[1]
# A kept result is used again only while this code and the file of the job's function are unchanged.
TRAINING_CODE = (
    "model/**/*.py",
    "datasets/**/*.py",
    "flow/**/*.py",
    "hdl/**/*.py",
    "host/**/*.py",
    "lab/array/*.py",
    "studies/trial.py",
    "studies/signal_tasks.py",
)
NAME_DIGITS = 24  # of the hexadecimal digest that names a kept file
# No file of the user's has such a name, so whatever has it may be replaced.
RUN_RESULT = Kind("the result of a run", recognises=lambda path: True)


class Job(NamedTuple):
    """A call that a worker makes."""

    function: Callable[..., Result]
    """It must be at a module's top level, for a worker to import, and return plain JSON values."""
    arguments: dict[str, Any]

    @property
    def key(self) -> str:
        """The name of the result's file. It changes with the arguments and with the code."""
        module = self.function.__module__
        text = json.dumps(
            [(module, self.function.__name__), _code_digest(module), self.arguments],
            default=lambda section: section.model_dump(),
            sort_keys=True,
        )
        return hashlib.sha256(text.encode()).hexdigest()[:NAME_DIGITS]


class Outcome(NamedTuple):
    result: Result
    """Empty if the run failed."""
    error: str | None = None

    @property
    def row(self) -> Result:
        """The run as a row of a CSV file, which has no room for lists or tables."""
        values = {
            key: value for key, value in self.result.items() if not isinstance(value, list | dict)
        }
        return {"status": "failed" if self.error else "ok", **values, "error": self.error}


class Runner:
    def __init__(self, folder: Path, workers: Workers, progress: Progress = no_progress) -> None:
        self.folder = folder
        self.workers = workers
        self.progress = progress
        self.reused = 0
        """How many results were in the folder already."""

    def run(self, jobs: Sequence[Job], activity: str = "Running") -> list[Outcome]:
        """A failed run is not kept, so that the next attempt repeats it."""
        keys = [job.key for job in jobs]
        outcomes = {}
        for key in keys:
            with suppress(OSError, ValueError):
                outcomes[key] = Outcome(json.loads((self.folder / f"{key}.json").read_bytes()))
        waiting = {key: job for key, job in zip(keys, jobs, strict=True) if key not in outcomes}
        self.reused += len(outcomes)
        total = len(set(keys))  # equal jobs run once
        self.progress(activity, len(outcomes), total)
        for key, text, error in self.workers(_as_json, waiting):
            if text is not None:
                write_text(self.folder / f"{key}.json", RUN_RESULT, text)
            outcomes[key] = Outcome(json.loads(text or "{}"), error)
            self.progress(activity, len(outcomes), total)
        return [outcomes[key] for key in keys]

    def keep_arrays(self, arrays: Mapping[str, ArrayLike]) -> Path:
        """Writes an .npz for the workers to read. Its name is a digest of its content."""
        plain: dict[str, Any] = {key: np.asarray(values) for key, values in arrays.items()}
        digest = hashlib.sha256()
        for key, values in plain.items():
            if values.dtype.hasobject:
                raise InputError(f"{key} must be an array of numbers or of text")
            digest.update(f"{key} {values.dtype} {values.shape}".encode() + values.tobytes())
        path = self.folder / f"{digest.hexdigest()[:NAME_DIGITS]}.npz"
        if not path.exists():
            with writing(path, RUN_RESULT) as temporary, temporary.open("wb") as file:
                np.savez(file, **plain)
        return path


@contextmanager
def open_runner(
    folder: Path,
    processes: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Iterator[Runner]:
    """Results are kept in `folder`/runs."""
    place: AbstractContextManager[Workers] = nullcontext(own_worker)
    if scheduler:
        place = dask_workers(scheduler)
    elif processes != IN_THIS_PROCESS:
        place = local_workers(processes)
    with place as workers:
        yield Runner(folder / "runs", workers, progress)


def _as_json(job: Job) -> str:
    return json.dumps(job.function(**job.arguments), allow_nan=False)


@cache
def _code_digest(module: str) -> str:
    paths = [path for pattern in TRAINING_CODE for path in sorted(PACKAGE.glob(pattern))]
    paths.append(Path(str(sys.modules[module].__file__)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
