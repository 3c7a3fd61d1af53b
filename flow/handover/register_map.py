"""The register map as data and as a page, at the addresses of either interface."""

from typing import Any

from trispike.hdl.link.axi.addresses import CONTROL, ITEM_BYTES, READABLE, STATUS, regions
from trispike.hdl.target import Target
from trispike.model.plan.memory_map import Window
from trispike.model.plan.registers import Registers, register_bits, register_specs

RegisterMap = dict[str, list[dict[str, Any]]]
WRAPPER = [
    {"address": STATUS, "name": "status", "meaning": "Bit 0: a sample is under way"},
    {"address": CONTROL, "name": "control", "meaning": "Bit 0: begin no new sample"},
]


def register_map(target: Target, registers: Registers, on_axi: bool) -> RegisterMap:
    structure, specs, placed = target.structure, register_specs(), regions(target)
    item_size = ITEM_BYTES if on_axi else 1

    def address(window: Window, column: int = 0) -> int:
        return (placed[window].base if on_axi else window.base) + item_size * column

    tables: RegisterMap = {
        "wrapper": WRAPPER * on_axi,
        "identity": [
            {"address": address(Window.IDENTITY, column), "name": name, "value": value}
            for column, (name, value) in enumerate(target.identity.items())
        ],
        "counters": [
            {"address": address(Window.IDENTITY, column), "name": name, "meaning": meaning}
            for column, (name, meaning) in enumerate(target.counters.items(), len(target.identity))
        ],
        "registers": [
            {"address": address(Window.REGISTERS, column), "name": name, "bits": bits}
            | {"value": getattr(registers, name), "meaning": specs[name].meaning}
            for column, (name, bits) in enumerate(register_bits(structure).items())
        ],
        "memories": [
            {"address": address(window), "name": window.name.lower()}
            | {"row_stride": item_size << block.column_bits, "column_stride": item_size}
            | {"readable": window in READABLE}
            | block._asdict()
            for window, block in blocks(structure).items()
        ],
    }
    return {title: rows for title, rows in tables.items() if rows}


def markdown(tables: RegisterMap) -> str:
    lines = [
        "# Register map",
        "",
        "Item [row, column] is at address + row x row_stride + column x column_stride.",
    ]
    for title, rows in tables.items():
        cells = [list(rows[0]), ["---"] * len(rows[0])]
        cells += [[f"0x{row['address']:08X}", *map(str, list(row.values())[1:])] for row in rows]
        lines += ["", f"## {title.capitalize()}", "", *(f"| {' | '.join(row)} |" for row in cells)]
    return "\n".join(lines) + "\n"
