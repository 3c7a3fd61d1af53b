"""From a design to a bitstream that meets timing, with Yosys, nextpnr and ecppack."""

import json
import logging
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from amaranth_boards.ulx3s import ULX3S_85F_Platform

from trispike.boards.capacity import ECP5_85F, check_fits, weight_block_rams
from trispike.boards.ulx3s import Pll, Ulx3sTop
from trispike.hdl.ports import LOADED_PREFIX
from trispike.hdl.system import TOP
from trispike.hdl.yowasp import run_tool
from trispike.model.design import Design
from trispike.model.errors import InputError, RunError, suggest
from trispike.model.files import atomic_path, cache_folder, output_folder
from trispike.model.quantise import quantise

BOARDS = ("ulx3s-85f",)
CELLS = {
    "luts": "TRELLIS_COMB",
    "flip_flops": "TRELLIS_FF",
    "block_rams": "DP16KD",
    "multipliers": "MULT18X18D",
}
LOGS = ("synthesis.log", "routing.log")
# Without this Yosys adds logic to settle what a read sees of a write in the same cycle.
NO_COLLISIONS = f"setparam -set COLLISION_X_MASK 1'b1 r:MEMID=*{LOADED_PREFIX}* t:$memrd_v2 %i"

log = logging.getLogger(__name__)


class Build(NamedTuple):
    bitstream: Path
    clock_mhz: float
    fmax_mhz: float
    resources: dict[str, int]


def build(design: Design, folder: str | Path, board: str = BOARDS[0]) -> Build:
    """Leaves the tools' logs in `folder`, and the bitstream only if it meets timing."""
    if board.lower() not in BOARDS:
        raise InputError(f"unknown board {board}; {suggest(board, BOARDS)}")
    check_fits(design, board, ECP5_85F)
    structure, pll = quantise(design).structure, Pll.at_most(design.hardware.clock_hz)
    top = Ulx3sTop(structure, design.lanes, pll, design.hardware.baud)
    folder = output_folder(Path(folder))
    plan = ULX3S_85F_Platform().prepare(top, TOP, script_after_read=NO_COLLISIONS)
    with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as scratch:
        work = Path(scratch)
        plan.extract(work)
        try:
            log.info("Synthesising.")
            run_tool("yosys", ["-q", "-l", LOGS[0], f"{TOP}.ys"], work)
            log.info("Placing and routing.")
            run_tool(
                "nextpnr_ecp5",
                [
                    *(
                        "--quiet",
                        "--log",
                        LOGS[1],
                        "--85k",
                        "--package",
                        "CABGA381",
                        "--speed",
                        "6",
                    ),
                    *("--json", f"{TOP}.json", "--lpf", f"{TOP}.lpf", "--textcfg", f"{TOP}.config"),
                    *("--report", "report.json", "--timing-allow-fail"),
                ],
                work,
            )
        finally:
            for name in LOGS:
                if (work / name).exists():
                    _deliver(work / name, folder / name)

        report = json.loads((work / "report.json").read_text(encoding="utf-8"))
        resources = {name: report["utilization"][cell]["used"] for name, cell in CELLS.items()}
        if resources["block_rams"] < weight_block_rams(structure, design.lanes):
            raise RunError(f"synthesis built weights from logic; see {folder / LOGS[0]}")
        clock_mhz = pll.clock_hz / 1e6
        fmax_mhz = min(clock["achieved"] for clock in report["fmax"].values())
        if fmax_mhz < clock_mhz:
            raise RunError(
                f"timing is missed: the design reaches {fmax_mhz:.1f} MHz of {clock_mhz:.1f}; "
                f"lower hardware.clock_hz, or see the critical path in {folder / LOGS[1]}"
            )
        run_tool("ecppack", ["--compress", "--input", f"{TOP}.config", "--bit", "out.bit"], work)
        _deliver(work / "out.bit", folder / f"{TOP}.bit")
    return Build(folder / f"{TOP}.bit", clock_mhz, round(fmax_mhz, 2), resources)


def _deliver(source: Path, target: Path) -> None:
    with atomic_path(target) as temporary:
        shutil.copyfile(source, temporary)


def find_programmer() -> str:
    programmer = shutil.which("openFPGALoader")
    if programmer is None:
        raise InputError(
            "--program needs openFPGALoader on PATH; install it with your system's packages"
        )
    return programmer


def program(bitstream: Path) -> None:
    """Loads the FPGA's SRAM. The board's flash is left as it is."""
    command = [find_programmer(), "-b", "ulx3s", "-m", str(bitstream.absolute())]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        raise RunError(f"openFPGALoader failed: {(run.stderr or run.stdout).strip()[-500:]}")
