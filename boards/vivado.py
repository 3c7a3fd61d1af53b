"""A Xilinx board's Vivado project, and its bitstream if this computer has Vivado."""

import json
import logging
import shutil
import subprocess
from pathlib import Path

from trispike.boards.products import (
    TOOL_LOG,
    Build,
    deliver_bitstream,
    deliver_logs,
    missed_timing,
)
from trispike.boards.top import Top
from trispike.hdl.lib.verilog import BANNER
from trispike.hdl.lib.yowasp import yosys_output
from trispike.hdl.system import TOP
from trispike.support.cache import scratch_folder
from trispike.support.errors import RunError
from trispike.support.outputs import Kind, check_output, write_text

PROJECT = Kind("part of a Vivado project")
PROJECT_FOLDER = "vivado"  # apart from what `generate` writes, whose Verilog has the same name
VERILOG = f"{TOP}.v"
CONSTRAINTS = f"{TOP}.xdc"
SCRIPT = f"{TOP}.tcl"
FILES = (VERILOG, CONSTRAINTS, SCRIPT)
TIMING_REPORT = f"{TOP}_timing.rpt"
LOGS = ("vivado.log", TIMING_REPORT)
ARGUMENTS = f"-mode batch -source {SCRIPT}"
SUMMARY = "summary.json"
# Vivado would write a bitstream that misses timing, with a mere warning.
TIMING_GATE = f"""\
set setup_ns [get_property SLACK [get_timing_paths -setup]]
set hold_ns [get_property SLACK [get_timing_paths -hold]]
proc count_cells {{pattern}} {{
    return [llength [get_cells -quiet -hierarchical -filter "REF_NAME =~ $pattern"]]
}}
set summary [open {SUMMARY} w]
puts $summary "{{\\"setup_ns\\": $setup_ns, \\"hold_ns\\": $hold_ns,"
puts $summary "\\"luts\\": [count_cells LUT*], \\"flip_flops\\": [count_cells FD*],"
puts $summary "\\"block_rams\\": [expr {{[count_cells RAMB18*] + 2 * [count_cells RAMB36*]}}],"
puts $summary "\\"multipliers\\": [count_cells DSP48*]}}"
close $summary
if {{$setup_ns < 0 || $hold_ns < 0}} {{
    error "Timing is missed, so no bitstream is written. See {TIMING_REPORT}."
}}
"""

log = logging.getLogger(__name__)


def find_vivado() -> str | None:
    return shutil.which("vivado")


def check_outputs(folder: Path) -> None:
    for name in FILES:
        check_output(folder / PROJECT_FOLDER / name, PROJECT)
    for name in LOGS:
        check_output(folder / name, TOOL_LOG)


def project_files(top: Top, script_after_read: str) -> dict[str, str]:
    """The text of each of the project's files, by its name.

    The script and the constraints are Amaranth's, with whatever the platform adds to them.
    `script_after_read` has Yosys mark what each memory is to be made of.
    """
    kind = top.board.platform
    # Amaranth would look for a Yosys of its own to write Verilog, so it is made to write RTLIL.
    templates = kind().file_templates | {"{{name}}.v": "{{emit_rtlil()}}"}
    platform = type(kind.__name__, (kind,), {"file_templates": templates})()
    files = platform.prepare(top, TOP, emit_src=False).files
    commands = [
        "read_rtlil design.il",
        script_after_read,
        "setattr -unset ram_style r:WR_PORTS=0",  # Vivado has other words for a ROM
        "attrmap -remove generator -remove top; attrmap -modattr -remove generator -remove top",
        "write_verilog design.v",
    ]
    verilog = yosys_output("\n".join(commands), {"design.il": files[VERILOG]}, "design.v")
    before, command, after = files[SCRIPT].partition("\nwrite_bitstream")
    return {
        VERILOG: BANNER + verilog.partition("\n")[2],
        CONSTRAINTS: files[CONSTRAINTS] + "\n",
        SCRIPT: f"{before}\n{TIMING_GATE.rstrip()}{command}{after}\n",
    }


def build(files: dict[str, str], top: Top, folder: Path) -> Build:
    clock_mhz = top.clock_hz / 1e6
    project = folder / PROJECT_FOLDER
    for name, text in files.items():
        write_text(project / name, PROJECT, text)
    vivado = find_vivado()
    if vivado is None:
        return Build(None, clock_mhz, None, {}, project / SCRIPT)

    log.info("Running Vivado.")
    with scratch_folder() as work:  # it writes and replaces dozens of files
        for name, text in files.items():
            (work / name).write_text(text, encoding="utf-8")
        try:
            run = _run(vivado, work)
        finally:
            deliver_logs(LOGS, work, folder)

        if not (work / SUMMARY).exists():
            raise _failure(run.stdout)
        summary = json.loads((work / SUMMARY).read_text(encoding="utf-8"))
        setup_ns, hold_ns = summary.pop("setup_ns"), summary.pop("hold_ns")
        shortest_period_ns = 1e3 / clock_mhz - setup_ns
        fmax_mhz = 1e3 / shortest_period_ns
        if setup_ns < 0:
            raise missed_timing(fmax_mhz, clock_mhz, folder / TIMING_REPORT)
        if hold_ns < 0:
            raise RunError(f"a hold time is missed by {-hold_ns} ns; see {folder / TIMING_REPORT}")
        if run.returncode or not (work / f"{TOP}.bit").exists():
            raise _failure(run.stdout)
        bitstream = deliver_bitstream(work / f"{TOP}.bit", top.board, folder)
    return Build(bitstream, clock_mhz, round(fmax_mhz, 2), summary, project / SCRIPT)


def _run(vivado: str, work: Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [vivado, *ARGUMENTS.split()],
            cwd=work,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise RunError(f"cannot start {vivado}: {error.strerror}") from None


def _failure(output: str) -> RunError:
    lines = output.strip().splitlines()
    errors = [line for line in lines if line.startswith("ERROR")] or lines[-1:]
    return RunError(f"Vivado failed: {errors[0] if errors else 'it said nothing'}")
