"""The register map as data and as a page, at the addresses of either interface."""

from typing import Any

from trispike.hdl.link.axi.addresses import (
    CONTROL,
    INTERRUPT_ENABLE,
    INTERRUPT_PENDING,
    ITEM_BYTES,
    STATUS,
    regions,
)
from trispike.hdl.target import Target
from trispike.model.plan.registers import Plan

RegisterMap = dict[str, list[dict[str, Any]]]
CAUSES = "Bit 0: a class has been taken; 1: it had a fault; 2: a result waits"
WRAPPER = [
    {"address": STATUS, "name": "status", "meaning": "Bit 0: a sample is under way"},
    {"address": CONTROL, "name": "control", "meaning": "Bit 0: begin no new sample"},
    {"address": INTERRUPT_ENABLE, "name": "interrupt_enable", "meaning": CAUSES},
    {
        "address": INTERRUPT_PENDING,
        "name": "interrupt_pending",
        "meaning": "The same bits. Writing 1 clears bit 0 or 1",
    },
]


def register_map(target: Target, plan: Plan, on_axi: bool) -> RegisterMap:
    memories, placed = target.memories, regions(target)
    item_size = ITEM_BYTES if on_axi else 1

    def address(name: str, column: int = 0) -> int:
        return (placed[name].base if on_axi else memories[name].address) + item_size * column

    tables: RegisterMap = {
        "wrapper": WRAPPER if on_axi else [],
        "identity": [
            {"address": address("identity", column), "name": name, "value": value}
            for column, (name, value) in enumerate(target.identity.items())
        ],
        "counters": [
            {"address": address("identity", column), "name": name, "meaning": meaning}
            for column, (name, meaning) in enumerate(target.counters.items(), len(target.identity))
        ],
        "registers": [
            {
                "address": address(name, column),
                "name": register.name,
                "bits": register.bits,
                "value": register.value_in(plan),
                "meaning": register.meaning,
            }
            for name, bank in memories.items()
            for column, register in enumerate(bank.registers)
        ],
        "memories": [
            {
                "address": address(name),
                "name": name,
                "row_stride": item_size << memory.block.column_bits,
                "column_stride": item_size,
                "readable": memory.is_readable,
                **memory.block._asdict(),
            }
            for name, memory in memories.items()
            if memory.layer is not None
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
        headings = list(rows[0])
        lines += ["", f"## {title.capitalize()}", ""]
        lines += [_table_row(headings), _table_row(["---"] * len(headings))]
        for row in rows:
            address, *others = row.values()
            lines.append(_table_row([f"0x{address:08X}", *others]))
    return "\n".join(lines) + "\n"


def _table_row(cells: list[Any]) -> str:
    return f"| {' | '.join(map(str, cells))} |"
