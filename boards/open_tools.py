"""Yosys, nextpnr and a family's packer, from Amaranth's plan to the bitstream."""

import logging
from pathlib import Path
from typing import Any

from amaranth.build.run import BuildPlan

from trispike.boards import routing
from trispike.boards.board import OpenTools
from trispike.boards.products import (
    TOOL_LOG,
    Build,
    deliver_bitstream,
    deliver_logs,
    missed_timing,
)
from trispike.boards.top import Top
from trispike.hdl.lib.yowasp import PACKAGES, run_tool
from trispike.hdl.system import TOP
from trispike.support.cache import scratch_folder
from trispike.support.errors import RunError
from trispike.support.extras import require
from trispike.support.outputs import check_output

SYNTHESIS_LOG = "synthesis.log"
LOGS = (SYNTHESIS_LOG, routing.LOG)
ETHERNET_CLOCKS = ("rgmii", "stack")  # words by which the names of their nets are known

log = logging.getLogger(__name__)


def check_installed(tools: OpenTools, board_name: str) -> None:
    if tools.extra:
        require(tools.extra, f"a bitstream for the {board_name}", PACKAGES[tools.router])


def check_outputs(folder: Path) -> None:
    for name in LOGS:
        check_output(folder / name, TOOL_LOG)


def build(plan: BuildPlan, tools: OpenTools, top: Top, folder: Path, is_hurried: bool) -> Build:
    platform = top.board.platform()
    clock_mhz = top.clock_hz / 1e6
    arguments = f"--freq {clock_mhz} {tools.router_arguments(platform)}".split()
    with scratch_folder() as work:
        plan.extract(work)
        try:
            log.info("Synthesising.")
            run_tool("yosys", ["-q", "-l", SYNTHESIS_LOG, f"{TOP}.ys"], work)
            log.info("Placing and routing.")
            report = routing.place_and_route(tools.router, arguments, work, is_hurried)
        finally:
            deliver_logs(LOGS, work, folder)

        used = {name: report["utilization"][cell]["used"] for name, cell in tools.cells.items()}
        fmax_mhz = _checked_fmax_mhz(report["fmax"], clock_mhz, folder / routing.LOG)
        run_tool(tools.packer, tools.packer_arguments(platform).split(), work)
        bitstream = deliver_bitstream(work / "bitstream", top.board, folder)
    return Build(bitstream, clock_mhz, round(fmax_mhz, 2), used)


def _checked_fmax_mhz(clocks: dict[str, Any], clock_mhz: float, routing_log: Path) -> float:
    """The highest rate of the core's clock. Ethernet's two clocks must meet their rates too."""
    ethernet = {name: clock for name, clock in clocks.items() if _is_ethernet_clock(name)}
    fmax_mhz = min(clock["achieved"] for name, clock in clocks.items() if name not in ethernet)
    if fmax_mhz < clock_mhz:
        raise missed_timing(fmax_mhz, clock_mhz, routing_log)
    for clock in ethernet.values():
        if clock["achieved"] < clock["constraint"]:
            raise RunError(
                f"timing is missed: Ethernet reaches {clock['achieved']:.1f} MHz of "
                f"{clock['constraint']:.1f}; try fewer hardware.lanes, or see the critical path "
                f"in {routing_log}"
            )
    return float(fmax_mhz)


def _is_ethernet_clock(net: str) -> bool:
    return any(word in net for word in ETHERNET_CLOCKS)
