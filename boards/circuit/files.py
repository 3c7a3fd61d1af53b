"""`array circuit`: the netlist, the parts list and the schematic, in one folder."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from trispike.boards.circuit.description import FrontEnd
from trispike.boards.circuit.netlist import Placed
from trispike.boards.circuit.schematic import write_schematic
from trispike.support.csv_file import write_rows
from trispike.support.errors import RunError
from trispike.support.outputs import Kind, check_output, write_text, writing

NETLIST = Kind("a front end's netlist")
PARTS = Kind("a front end's parts list")
SCHEMATIC = Kind("a front end's schematic")


class CircuitFiles(NamedTuple):
    netlist: Path
    parts: Path
    schematic: Path


def write_circuit(front_end: FrontEnd, folder: Path) -> CircuitFiles:
    """Writes all three or none, so that no folder mixes two circuits."""
    files = CircuitFiles(folder / "front_end.net", folder / "parts.csv", folder / "schematic.pdf")
    for path, kind in zip(files, (NETLIST, PARTS, SCHEMATIC), strict=True):
        check_output(path, kind)
    if violations := front_end.netlist.rule_violations():
        raise RunError(f"the circuit fails its electrical rules check: {violations[0]}")
    netlist = front_end.netlist.for_kicad()
    with writing(files.schematic, SCHEMATIC) as temporary:
        write_schematic(front_end, temporary)
        write_text(files.netlist, NETLIST, netlist)
        write_rows(files.parts, PARTS, parts_list(front_end))
    return files


def parts_list(front_end: FrontEnd) -> list[dict[str, Any]]:
    """A row for each maker's number: chips first, then the other kinds, each by its value."""
    alike = defaultdict[str, list[Placed]](list)
    for placed in front_end.netlist.placed.values():
        alike[placed.part.number].append(placed)

    def order(group: list[Placed]) -> tuple[int, float]:
        return "UQDJRC".index(group[0].part.prefix), group[0].part.value

    rows = []
    for group in sorted(alike.values(), key=order):
        part = group[0].part
        rows.append(
            {
                "references": " ".join(placed.reference for placed in group),
                "quantity": len(group),
                "maker": part.maker,
                "part number": part.number,
                "description": part.description,
                "footprint": part.footprint,
                "source": part.source,
                "not checked in the maker's data sheet": part.unchecked,
            }
        )
    return rows
