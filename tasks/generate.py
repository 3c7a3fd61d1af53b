"""Writes a design's Verilog and its register map."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from trispike.boards.catalogue import target_of
from trispike.hdl.array.system import ArraySystem
from trispike.hdl.system import TOP, System
from trispike.hdl.verilog import to_verilog
from trispike.model.design import Design
from trispike.model.files import check_writable, write_text
from trispike.model.golden import Setup
from trispike.model.quantise import quantise
from trispike.model.registers import (
    Window,
    blocks,
    register_bits,
    register_specs,
)


class Generated(NamedTuple):
    verilog: Path
    top: str
    register_map: Path


def system_verilog(design: Design) -> str:
    return to_verilog(System(target_of(design)), TOP)


def generate(design: Design, folder: str | Path) -> Generated:
    result = Generated(Path(folder, f"{TOP}.v"), TOP, Path(folder, "registers.json"))
    check_writable(result.verilog)
    write_text(result.verilog, system_verilog(design))
    if design.array:
        with_array = to_verilog(ArraySystem(target_of(design), design.array), f"{TOP}_array")
        write_text(Path(folder, f"{TOP}_array.v"), with_array)
    tables = register_map(design, quantise(design))
    write_text(result.register_map, json.dumps(tables, indent=1) + "\n")
    write_text(result.register_map.with_suffix(".md"), _markdown(tables))
    return result


def register_map(design: Design, setup: Setup) -> dict[str, list[dict[str, Any]]]:
    structure, specs = setup.structure, register_specs()
    return {
        "identity": [
            {"address": address, "name": name, "value": value}
            for address, (name, value) in enumerate(target_of(design).identity.items())
        ],
        "registers": [
            {"address": address, "name": name, "bits": bits}
            | {"value": getattr(setup.registers, name), "meaning": specs[name].meaning}
            for address, (name, bits) in enumerate(
                register_bits(structure).items(), Window.REGISTERS.base
            )
        ],
        "memories": [
            {"address": window.base, "name": window.name.lower(), "column_bits": block.column_bits}
            | block._asdict()
            for window, block in blocks(structure).items()
        ],
    }


def _markdown(tables: dict[str, list[dict[str, Any]]]) -> str:
    lines = [
        "# Register map",
        "",
        "Item [row, column] is at address + (row << column_bits) + column.",
    ]
    for title, rows in tables.items():
        cells = [list(rows[0]), ["---"] * len(rows[0])]
        cells += [[f"0x{row['address']:08X}", *map(str, list(row.values())[1:])] for row in rows]
        lines += ["", f"## {title.capitalize()}", "", *(f"| {' | '.join(row)} |" for row in cells)]
    return "\n".join(lines) + "\n"
