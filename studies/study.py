"""What every study is given, and how it tunes and scores what it compares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from trispike.model.design.file import load_design, with_keys
from trispike.model.design.keys import Design
from trispike.studies.report import Report
from trispike.studies.runner import Job, Outcome, Result, Runner
from trispike.studies.sources import SOURCES, find_source
from trispike.studies.statistics import Estimate, difference, estimate
from trispike.studies.trial import Data, trial

TUNING_SEED = 0  # no scored run has it
FAILED_ACCURACY = -1  # in tuning, a candidate that failed loses to every other
Keys = Mapping[str, Any]  # values by name, such as {"network.neurons": 100}
Labels = tuple[Any, ...]  # names an arm, with one value for each column of its CSV file


class Arm(NamedTuple):
    """One of the things that a study compares. It becomes a job for each seed."""

    design: Design
    data: Data | None
    function: Callable[..., Result] = trial
    options: Keys = MappingProxyType({})
    """The function's arguments, besides the design and the data."""

    def with_keys(self, keys: Keys) -> "Arm":
        return self._replace(design=with_keys(self.design, keys))

    def with_options(self, **options: Any) -> "Arm":
        return self._replace(options={**self.options, **options})

    def job(self, seed: int, validation: bool = False) -> Job:
        design = with_keys(self.design, {"training.seed": seed})
        data = {"data": self.data._replace(validation=validation)} if self.data else {}
        return Job(self.function, {"design": design, **data, **self.options})


class Scores(NamedTuple):
    """An arm's runs, one for each seed. A `key` names one value of a run's result."""

    outcomes: list[Outcome]

    def values(self, key: str = "accuracy") -> list[Any]:
        """With None for a run that failed."""
        return [outcome.result.get(key) for outcome in self.outcomes]

    def known(self, key: str) -> list[Any]:
        """The values of the runs that did not fail."""
        return [value for value in self.values(key) if value is not None]

    def mean(self, key: str = "accuracy") -> Estimate:
        return estimate(self.values(key))

    def minus(self, other: "Scores", key: str = "accuracy") -> Estimate:
        return difference(self.values(key), other.values(key))


@dataclass
class Study:
    """The user's options, and the record of the runs so far."""

    data: Path | None
    """The folder that holds the data sets' folders."""
    folder: Path
    device: str | None
    quick: bool
    seeds: range
    runner: Runner
    command: str
    raw: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)
    """The rows of each CSV file, by its name without the suffix."""
    failures: list[tuple[str, str]] = field(default_factory=list)
    """Each failed run's name and cause."""

    def new_report(self, title: str, *sources: str) -> Report:
        report = Report(title, self.command)
        report.raw = self.raw
        if self.quick:
            report.notices.append(
                "This is the quick form, with few samples and little tuning. "
                "Take figures and verdicts from the full form."
            )
        if self.device:
            report.notices.append(f"The device is {self.device}, not the paper's.")
        report.heading("Data and method")
        if sources:
            credits = "; ".join(SOURCES[name].credit for name in sources)
            report.text(f"The papers' own data sets are private. This study uses {credits}.")
        report.text(
            f"The seeds are {self.seeds[0]} to {self.seeds[-1]}. A figure with ± is their mean "
            "and its 95% interval (Student's t), which covers the seeds' spread but not the "
            "choice of samples. Differences are taken seed by seed."
        )
        return report

    def note_failures(self, report: Report) -> None:
        if self.failures:
            report.notices.append(
                f"{len(self.failures)} of the runs failed, and are listed at the end. No mean "
                "holds them. The same command repeats only those."
            )
            report.heading("Failed runs")
            report.table(("Run", "Cause"), self.failures)

    def source(self, name: str) -> Data:
        return Data.of(find_source(name, self.data))

    def design(self, preset: str, keys: Keys | None = None) -> Design:
        """The preset, with the user's device if there is one."""
        return load_design(preset, {**(keys or {}), "device.name": self.device or ""})

    def run(self, part: str, jobs: Sequence[Job], labels: Sequence[Keys]) -> list[Outcome]:
        """Each run becomes a row of `part`.csv."""
        outcomes = self.runner.run(jobs, part.capitalize())
        for outcome, names in zip(outcomes, labels, strict=True):
            self.raw.setdefault(part, []).append({**names, **outcome.row})
            if outcome.error:
                name = ", ".join(f"{key} {value}" for key, value in names.items())
                self.failures.append((f"{part}: {name}", outcome.error))
        return outcomes

    def tuned(
        self,
        part: str,
        columns: Sequence[str],
        arms: Mapping[Labels, Arm],
        candidates: Sequence[Keys],
    ) -> dict[Labels, Arm]:
        """Every arm tries the same candidates on validation samples. A tie goes to the earlier."""
        runs = [(labels, keys) for labels in arms for keys in candidates]
        jobs = [
            arms[labels].with_keys(keys).job(TUNING_SEED, validation=True) for labels, keys in runs
        ]
        names = [{**dict(zip(columns, labels, strict=True)), **keys} for labels, keys in runs]
        outcomes = self.run(f"{part}-tuning", jobs, names)
        best: dict[Labels, tuple[float, Keys]] = {}
        for (labels, keys), outcome in zip(runs, outcomes, strict=True):
            accuracy = outcome.result.get("accuracy", FAILED_ACCURACY)
            if labels not in best or accuracy > best[labels][0]:
                best[labels] = accuracy, keys
        return {labels: arm.with_keys(best[labels][1]) for labels, arm in arms.items()}

    def scored(
        self, part: str, columns: Sequence[str], arms: Mapping[Labels, Arm]
    ) -> dict[Labels, Scores]:
        """Trains every arm once for each seed, and scores it on the test samples."""
        runs = [(labels, seed) for labels in arms for seed in self.seeds]
        jobs = [arms[labels].job(seed) for labels, seed in runs]
        names = [
            dict(zip([*columns, "seed"], (*labels, seed), strict=True)) for labels, seed in runs
        ]
        outcomes = iter(self.run(part, jobs, names))
        return {labels: Scores([next(outcomes) for _ in self.seeds]) for labels in arms}
