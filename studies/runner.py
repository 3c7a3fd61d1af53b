"""Runs jobs on local processes or a Dask cluster, and keeps every result that it gets."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from trispike.support.outputs import Kind, write_text
from trispike.support.progress import Progress, no_progress
from trispike.support.workers import Workers, dask_workers, local_workers

Result = dict[str, Any]
PACKAGE = Path(__file__).parents[1]
# With a job's own file, all the code that its result can depend on.
TRAINING_CODE = (
    "model/**/*.py",
    "datasets/*.py",
    "flow/*.py",
    "lab/array/*.py",
    "studies/trial.py",
)
# Its name is a digest of the run, which no other file has.
RUN_RESULT = Kind("the result of a run", recognises=lambda path: True)


class Job(NamedTuple):
    function: Callable[..., Result]
    """At the top level of a module. It returns plain JSON values."""
    arguments: dict[str, Any]

    @property
    def key(self) -> str:
        """Changes with anything that could change the result."""
        name = (self.function.__module__, self.function.__name__)
        text = json.dumps(
            [name, _code_digest(name[0]), self.arguments],
            default=lambda section: section.model_dump(),
            sort_keys=True,
        )
        return hashlib.sha256(text.encode()).hexdigest()[:24]


class Outcome(NamedTuple):
    result: Result
    """Empty if the run failed."""
    error: str | None = None

    @property
    def row(self) -> Result:
        """For a CSV file."""
        values = {key: value for key, value in self.result.items() if not isinstance(value, list)}
        return {"status": "failed" if self.error else "ok", **values, "error": self.error}


class Runner:
    def __init__(self, folder: Path, workers: Workers, progress: Progress = no_progress) -> None:
        self.folder, self.workers, self.progress = folder, workers, progress
        self.ran = self.reused = 0

    def run(self, jobs: Sequence[Job], activity: str = "Running") -> list[Outcome]:
        """A failed run is not kept, so that the next attempt repeats it."""
        keys, outcomes = [job.key for job in jobs], {}
        for key in keys:
            with suppress(OSError, ValueError):
                outcomes[key] = Outcome(json.loads((self.folder / f"{key}.json").read_bytes()))
        waiting = {key: job for key, job in zip(keys, jobs, strict=True) if key not in outcomes}
        self.reused, total = self.reused + len(outcomes), len(set(keys))
        self.progress(activity, len(outcomes), total)
        for key, text, error in self.workers(_as_json, waiting):
            if text is not None:
                write_text(self.folder / f"{key}.json", RUN_RESULT, text)
            outcomes[key] = Outcome(json.loads(text or "{}"), error)
            self.ran += 1
            self.progress(activity, len(outcomes), total)
        return [outcomes[key] for key in keys]


@contextmanager
def open_runner(
    folder: Path,
    processes: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Iterator[Runner]:
    """Results are kept in `folder`/runs."""
    with dask_workers(scheduler) if scheduler else local_workers(processes) as workers:
        yield Runner(folder / "runs", workers, progress)


def _as_json(job: Job) -> str:
    return json.dumps(job.function(**job.arguments), allow_nan=False)


@cache
def _code_digest(module: str) -> str:
    paths = [path for pattern in TRAINING_CODE for path in sorted(PACKAGE.glob(pattern))]
    paths.append(Path(str(sys.modules[module].__file__)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
