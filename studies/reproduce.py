"""Runs a study by its name, and writes its report."""

import importlib
from pathlib import Path

from trispike.sim.simulators import check_can_simulate
from trispike.studies.report import Report
from trispike.studies.study import Study
from trispike.support.errors import InputError, suggest

STUDIES = ("devices", "mnist", "confusable", "temporal", "array", "acoustic", "signals", "tracking")
ON_RTL = ("devices", "temporal", "acoustic", "signals")
ON_RTL_UNLESS_QUICK = ("tracking",)


def checked_name(name: str) -> str:
    if name.lower() not in STUDIES:
        raise InputError(f"no study named {name}; {suggest(name, STUDIES)}")
    return name.lower()


def reproduce(name: str, study: Study) -> tuple[Report, Path]:
    name = checked_name(name)
    if name in ON_RTL or (name in ON_RTL_UNLESS_QUICK and not study.quick):
        check_can_simulate()
    report = importlib.import_module(f"trispike.studies.{name}").run(study)
    study.note_failures(report)
    return report, report.write(study.folder)
