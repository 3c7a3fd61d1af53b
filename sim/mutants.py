"""A netlist with many faults in it, each behind a switch, from Yosys's `mutate`."""

import re
from pathlib import Path
from typing import NamedTuple

from trispike import hdl
from trispike.hdl.lib.memory import NO_INITIAL_CONTENTS
from trispike.hdl.lib.verilog import to_rtlil
from trispike.hdl.lib.yowasp import yosys_output
from trispike.hdl.system import TOP, System
from trispike.hdl.target import Target

PREPARE = (
    f"read_rtlil design.il; {NO_INITIAL_CONTENTS}; setattr -mod -unset keep_hierarchy; "
    f"prep -flatten -top {TOP}; opt -full; wreduce; opt_clean; "
)
# What synthesis would keep. The probe's own logic stays sound, so that the benches can watch it.
ON_A_BOARD = "o:* o:probe_* %d %ci*"
SWITCH_BITS = 16
# A clock fault is no fault of logic, and the other ports are not in use.
SPARED_PORTS = ("CLK", "RD_CLK", "WR_CLK", "RD_ARST", "RD_SRST")
KINDS = {
    "inv": "inverted",
    "const0": "stuck at 0",
    "const1": "stuck at 1",
    "cnot0": "inverted while bit {} is 0",
    "cnot1": "inverted while bit {} is 1",
}


class Mutation(NamedTuple):
    cell: str
    port: str
    bit: int
    kind: str
    wire: str
    source: str


def with_faults(target: Target, count: int, seed: int) -> tuple[str, list[Mutation]]:
    """Verilog whose input `fault` picks a mutation, from 1; at 0 there is none."""
    # Yosys spreads the faults over the source's lines, so these must not depend on the machine.
    netlist = to_rtlil(System(target), TOP, with_lines=True)
    netlist = netlist.replace(f"{Path(hdl.__path__[0]).parent}/", "")
    files = {"design.il": re.sub(r'"[^"]*/(amaranth/)', r'"\1', netlist)}
    choosing = f"mutate -list {2 * count} -seed {seed} -o list {ON_A_BOARD}"
    listing = yosys_output(PREPARE + choosing, files, "list")
    found = {line: _mutation(line) for line in listing.splitlines()}
    lines = [line for line, mutation in found.items() if mutation.port not in SPARED_PORTS][:count]
    planting = ""
    for number, line in enumerate(lines, 1):
        command = line.partition(" -wire ")[0].partition(" -src ")[0]  # the rest only describes it
        planting += f"{command} -ctrl fault {SWITCH_BITS} {number}\n"
    script = f"{PREPARE}\n{planting}opt_clean; write_verilog -noattr design.v"
    return yosys_output(script, files, "design.v"), [found[line] for line in lines]


def _mutation(line: str) -> Mutation:
    options = dict(re.findall(r"-(\w+) (\S+)", line))
    sources = re.findall(r"-src (hdl/\S+)", line)
    return Mutation(
        options["cell"].replace("$flatten", "").replace("\\", ""),
        options["port"],
        int(options["portbit"]),
        KINDS[options["mode"]].format(options.get("ctrlbit")),
        f"{options['wire']}[{options['wirebit']}]" if "wire" in options else "",
        " ".join(sorted(sources)),
    )
