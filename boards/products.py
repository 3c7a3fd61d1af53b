"""What a build leaves in the user's folder, whichever tools made it."""

import shutil
from pathlib import Path
from typing import NamedTuple

from trispike.boards.board import Board
from trispike.hdl.system import TOP
from trispike.support.errors import RunError
from trispike.support.outputs import Kind, check_output, writing

TOOL_LOG = Kind("a tool's log")
BITSTREAM = Kind("a bitstream")


class Build(NamedTuple):
    bitstream: Path | None
    """None only if the board needs Vivado, and this computer does not have it."""
    clock_mhz: float
    fmax_mhz: float | None
    """The highest clock rate at which the bitstream meets timing; None without a bitstream."""
    resources: dict[str, int]
    project: Path | None = None
    """The script of the Vivado project, for a Xilinx board."""
    carried: bool = False
    """The bitstream starts with a network in it."""
    not_carried_because: str | None = None


def check_bitstream_output(board: Board, folder: Path) -> None:
    check_output(_bitstream_path(board, folder), BITSTREAM)


def deliver_bitstream(source: Path, board: Board, folder: Path) -> Path:
    _deliver(source, _bitstream_path(board, folder), BITSTREAM)
    return _bitstream_path(board, folder)


def deliver_logs(names: tuple[str, ...], work: Path, folder: Path) -> None:
    """Copies whichever of these logs the tools got far enough to write."""
    for name in names:
        if (work / name).exists():
            _deliver(work / name, folder / name, TOOL_LOG)


def missed_timing(fmax_mhz: float, clock_mhz: float, report: Path) -> RunError:
    return RunError(
        f"timing is missed: the design reaches {fmax_mhz:.1f} MHz of {clock_mhz:g}; "
        f"lower hardware.clock_hz, or see the critical path in {report}"
    )


def _bitstream_path(board: Board, folder: Path) -> Path:
    return folder / f"{TOP}{board.family.suffix}"


def _deliver(source: Path, target: Path, kind: Kind) -> None:
    with writing(target, kind) as temporary:
        shutil.copyfile(source, temporary)
