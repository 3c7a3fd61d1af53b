"""Writes a component as Verilog-2005, with the Yosys that is installed with Trispike."""

import tempfile
from pathlib import Path

from amaranth import Value
from amaranth.back import rtlil
from amaranth.lib import wiring

from trispike.hdl.ports import NO_INITIAL_CONTENTS
from trispike.hdl.yowasp import run_tool
from trispike.model.files import cache_folder


def to_rtlil(component: wiring.Component, top: str) -> str:
    """A port is named by its path, as in `rx_valid`; `clk` and `rst` are added."""
    ports = {
        "_".join(map(str, path)): (Value.cast(value), None)
        for path, _, value in component.signature.flatten(component)
    }
    return rtlil.convert(component, name=top, ports=ports, emit_src=False)


def rtlil_to_verilog(netlist: str) -> str:
    script = (
        "read_rtlil design.il; "
        # Half a million lines of zeros would slow every tool that reads the file.
        f"{NO_INITIAL_CONTENTS}; "
        "proc -nomux -norom; memory_collect; write_verilog -norename design.v"
    )
    with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as folder:
        Path(folder, "design.il").write_text(netlist, encoding="utf-8")
        run_tool("yosys", ["-q", "-p", script], Path(folder))
        return Path(folder, "design.v").read_text(encoding="utf-8")


def to_verilog(component: wiring.Component, top: str) -> str:
    return rtlil_to_verilog(to_rtlil(component, top))
