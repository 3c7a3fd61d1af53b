"""From a design to a bitstream that meets timing, with Yosys and nextpnr."""

import json
import logging
import shutil
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from amaranth.build import ResourceError

from trispike.boards.board import Board
from trispike.boards.capacity import placement
from trispike.boards.catalogue import board_of
from trispike.boards.memories import Placement, synthesis_overrides
from trispike.boards.refusal import checked_target
from trispike.boards.top import Top, status_leds
from trispike.hdl.lib.yowasp import run_tool
from trispike.hdl.link.ethernet.system import EthernetSystem
from trispike.hdl.link.serial_system import SerialSystem
from trispike.hdl.system import TOP, System
from trispike.model.design.keys import Design
from trispike.support.cache import scratch_folder
from trispike.support.errors import InputError, RunError
from trispike.support.outputs import Kind, check_output, writing

SYNTHESIS_LOG, ROUTING_LOG = "synthesis.log", "routing.log"
ETHERNET_CLOCKS = ("rgmii", "stack")  # in the names of their nets
TOOL_LOG, BITSTREAM = Kind("a tool's log"), Kind("a bitstream")

log = logging.getLogger(__name__)


class Build(NamedTuple):
    bitstream: Path
    clock_mhz: float
    fmax_mhz: float
    resources: dict[str, int]


def build(
    design: Design, folder: str | Path, board: str | None = None, *, is_hurried: bool = False
) -> Build:
    """Leaves the tools' logs in `folder`, and the bitstream only if it meets timing.

    A hurried build first tries without regard to timing, which is quicker and suits a slow clock.
    """
    chosen = board_of(design, board)
    target = checked_target(design, chosen)
    chosen.pll_setting(target.clock_hz)
    check_build_outputs(chosen, Path(folder))  # before any block is made that would go unused
    system: SerialSystem | EthernetSystem
    if target.address and chosen.phy:
        system = EthernetSystem(target, chosen.phy.delays)
    else:
        system = SerialSystem(System(target), target.clock_hz, target.baud)
    top = Top(chosen, target.clock_hz, system, status_leds)
    return build_top(top, Path(folder), placement(target, chosen), is_hurried)


def check_build_outputs(board: Board, folder: Path) -> None:
    check_output(_bitstream_path(board, folder), BITSTREAM)
    for name in (SYNTHESIS_LOG, ROUTING_LOG):
        check_output(folder / name, TOOL_LOG)


def _bitstream_path(board: Board, folder: Path) -> Path:
    return folder / f"{TOP}{board.family.suffix}"


def build_top(top: Top, folder: Path, memories: Placement, is_hurried: bool = False) -> Build:
    board, family, clock_mhz = top.board, top.board.family, top.clock_hz / 1e6
    check_build_outputs(board, folder)
    try:
        plan = board.platform().prepare(top, TOP, **synthesis_overrides(family, memories))
    except ResourceError as error:
        raise InputError(f"cannot use the pins of {board.name}: {error}") from None
    routing = (
        f"--quiet --log {ROUTING_LOG} --report report.json --timing-allow-fail --freq {clock_mhz} "
        f"--json {TOP}.json {board.device_arguments} {family.router_arguments}"
    )
    with scratch_folder() as work:
        plan.extract(work)
        try:
            log.info("Synthesising.")
            run_tool("yosys", ["-q", "-l", SYNTHESIS_LOG, f"{TOP}.ys"], work)
            log.info("Placing and routing.")
            if is_hurried:
                run_tool(family.router, [*routing.split(), "--no-tmdriv"], work)
            if not is_hurried or _misses_timing(_report(work)):
                run_tool(family.router, routing.split(), work)
        finally:
            for name in (SYNTHESIS_LOG, ROUTING_LOG):
                if (work / name).exists():
                    _deliver(work / name, folder / name, TOOL_LOG)

        report = _report(work)
        used = {name: report["utilization"][cell]["used"] for name, cell in family.cells.items()}
        fmax_mhz = _checked_fmax_mhz(report["fmax"], clock_mhz, folder / ROUTING_LOG)
        run_tool(family.packer, family.packer_arguments.split(), work)
        bitstream = _bitstream_path(board, folder)
        _deliver(work / "bitstream", bitstream, BITSTREAM)
    return Build(bitstream, clock_mhz, round(fmax_mhz, 2), used)


def _report(work: Path) -> dict[str, Any]:
    return json.loads((work / "report.json").read_text(encoding="utf-8"))


def _misses_timing(report: dict[str, Any]) -> bool:
    return any(clock["achieved"] < clock["constraint"] for clock in report["fmax"].values())


def _checked_fmax_mhz(clocks: dict[str, Any], clock_mhz: float, routing_log: Path) -> float:
    """The core's. Ethernet has two more clocks, which must each meet their own rate."""
    ethernet = {name: clocks[name] for name in clocks if any(w in name for w in ETHERNET_CLOCKS)}
    fmax_mhz = min(clock["achieved"] for name, clock in clocks.items() if name not in ethernet)
    if fmax_mhz < clock_mhz:
        raise RunError(
            f"timing is missed: the design reaches {fmax_mhz:.1f} MHz of {clock_mhz:g}; "
            f"lower hardware.clock_hz, or see the critical path in {routing_log}"
        )
    for clock in ethernet.values():
        if clock["achieved"] < clock["constraint"]:
            raise RunError(
                f"timing is missed: Ethernet reaches {clock['achieved']:.1f} MHz of "
                f"{clock['constraint']:.1f}; try fewer hardware.lanes, or see the critical path "
                f"in {routing_log}"
            )
    return float(fmax_mhz)


def _deliver(source: Path, target: Path, kind: Kind) -> None:
    with writing(target, kind) as temporary:
        shutil.copyfile(source, temporary)


def find_programmer(board: Board) -> str:
    if not board.loader_arguments:
        raise InputError(
            f"--program needs openFPGALoader's arguments for {board.name}; give its class an "
            'attribute such as openfpgaloader = "-b ecpix5"'
        )
    programmer = shutil.which("openFPGALoader")
    if programmer is None:
        raise InputError("--program needs openFPGALoader on PATH; most systems have a package")
    return programmer


def program(board: Board, bitstream: Path) -> None:
    command = [find_programmer(board), *board.loader_arguments.split(), str(bitstream.absolute())]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        raise RunError(f"openFPGALoader failed: {(run.stderr or run.stdout).strip()[-500:]}")
