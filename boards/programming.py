"""Loads a bitstream onto a board with openFPGALoader."""

import shutil
import subprocess
from pathlib import Path

from trispike.boards.board import Board
from trispike.boards.vivado import find_vivado
from trispike.support.errors import InputError, RunError

PROGRAMMER = "openFPGALoader"
TO_SRAM = ("-m", "--write-sram")
TO_FLASH = "-f"
COMPLAINT_CHARACTERS = 500  # from the end of what the tool said


def check_can_program(board: Board, to_flash: bool = False) -> None:
    """Call this before the build, so that its minutes are not spent in vain."""
    option = "--flash" if to_flash else "--program"
    if not board.loader_arguments:
        raise InputError(
            f"{option} needs openFPGALoader's arguments for {board.name}; give its class an "
            'attribute such as openfpgaloader = "-b ecpix5"'
        )
    if not board.family.tools and not find_vivado():
        raise InputError(
            f"{option} needs a bitstream, which for the {board.name} takes Vivado, and vivado is "
            f"not on PATH; source its settings64.sh, or leave out {option} to get only the project"
        )
    if not shutil.which(PROGRAMMER):
        raise InputError(f"{option} needs {PROGRAMMER} on PATH; most systems have a package")


def program(board: Board, bitstream: Path, to_flash: bool = False) -> None:
    """From its flash, the board loads the bitstream by itself at every power-up."""
    arguments = board.loader_arguments.split()
    if to_flash:  # the tool refuses to be asked for both
        arguments = [word for word in arguments if word not in TO_SRAM] + [TO_FLASH]
    command = [PROGRAMMER, *arguments, str(bitstream.absolute())]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        complaint = (run.stderr or run.stdout).strip()[-COMPLAINT_CHARACTERS:]
        raise RunError(f"{PROGRAMMER} failed to load {bitstream}: {complaint}")
