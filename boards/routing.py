"""Runs nextpnr, and again from another placement if one turns out badly."""

import json
import logging
import re
import statistics
from pathlib import Path
from typing import Any

from trispike.hdl.lib.yowasp import run_tool
from trispike.support.errors import RunError

LOG = "routing.log"
REPORT = "report.json"
# The usual router gives faster clocks, so it goes first. router2 copes better with a crowded spot.
AFTER_A_STALL = ["--seed", "2", "--router", "router2"]
AFTER_A_NEAR_MISS = ["--seed", "2"]
NEAR_MISS = 0.92  # of the clock; placements of one design differ by about as much
# A line of the usual router's progress, with the seconds that its last 1,000 tries took.
PROGRESS = re.compile(r"^Info: +\d+ \|[^|]*\|[^|]*\|[^|]*\| *([\d.]+) +[\d.]+\|$", re.M)
# Routing has stalled if so many lines in a row took so many times the usual time, and this long.
STALLED_LINES = 3
STALLED_SLOWDOWN = 25
LEAST_STALLED_S = 10

log = logging.getLogger(__name__)


def place_and_route(
    router: str, arguments: list[str], work: Path, is_hurried: bool
) -> dict[str, Any]:
    """Returns nextpnr's report, which may still miss timing."""
    arguments = ["--quiet", "--log", LOG, "--report", REPORT, "--timing-allow-fail", *arguments]

    def attempt(*options: str) -> dict[str, Any] | None:
        """The report, or None if the routing stalled."""
        (work / LOG).write_text("")  # so that an earlier attempt's lines are not judged
        has_ended = run_tool(
            router,
            [*arguments, *options],
            work,
            gives_up=lambda: is_stalled((work / LOG).read_text(errors="replace")),
        )
        return json.loads((work / REPORT).read_text(encoding="utf-8")) if has_ended else None

    if is_hurried:
        report = attempt("--no-tmdriv")
        if report and _share_of_clock(report) >= 1:
            return report
    report = attempt()
    if report is None:
        log.info("The routing has stalled at a crowded spot. Trying another placement.")
        report = attempt(*AFTER_A_STALL)
    elif NEAR_MISS <= _share_of_clock(report) < 1:
        log.info("Timing is narrowly missed. Trying another placement.")
        report = attempt(*AFTER_A_NEAR_MISS) or report
    if report is None:
        raise RunError("the design is too crowded to route; try fewer hardware.lanes")
    return report


def is_stalled(routing_log: str) -> bool:
    """A stalled routing goes on for hours without getting nearer to its end."""
    times_s = [float(seconds) for seconds in PROGRESS.findall(routing_log)]
    if len(times_s) < STALLED_LINES:
        return False
    too_slow_s = max(STALLED_SLOWDOWN * statistics.median(times_s), LEAST_STALLED_S)
    return min(times_s[-STALLED_LINES:]) > too_slow_s


def _share_of_clock(report: dict[str, Any]) -> float:
    """The rate reached over the rate needed, for the clock that does worst."""
    return min(clock["achieved"] / clock["constraint"] for clock in report["fmax"].values())
