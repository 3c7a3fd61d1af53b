"""Finds the plain memories of an elaborated block, and gives them initial contents."""

import re
from typing import Any

import numpy as np
from amaranth.hdl import MemoryData, MemoryInstance, Signal
from amaranth.hdl import _ast as ast  # Amaranth has no public way to read a design
from numpy.typing import NDArray

from trispike.hdl.lib.memory import PLAIN_PREFIX

CARRIED = (
    "carried"  # the attribute of a memory, or of a register in place of one, once it is filled
)


def memories_of(block: Any) -> dict[str, list[Any]]:
    """A fragment's own, by name. One that is built from a memory for each bit has them all."""
    found: dict[str, list[Any]] = {}
    for inner, name, _ in block.subfragments:
        if isinstance(inner, MemoryInstance):
            found.setdefault(re.sub(r"_bit\d+$", "", name), []).append(inner)
    return found


def registers_of(block: Any, name: str) -> list[Any]:
    """The registers that stand for the fragment's plain memory of this name and of one item."""
    assigned = (
        statement.lhs
        for statement in block.statements.get("sync", ())
        if isinstance(statement, ast.Assign) and isinstance(statement.lhs, Signal)
    )
    return [each for each in assigned if each.name == name and each.reset_less]


def fill(block: Any, name: str, items: NDArray[np.integer]) -> None:
    """Fills the fragment's plain memory of this name, if it has one, with as many items as fit."""
    unused_bits = np.asarray(items, np.int64)
    for part in memories_of(block).get(PLAIN_PREFIX + name, ()):
        depth, bits = part._data.depth, len(part._read_ports[0]._data)
        own_bits = unused_bits[:depth] & (1 << bits) - 1
        part._data = MemoryData(shape=bits, depth=depth, init=own_bits.tolist())
        part._attrs = part._attrs | {CARRIED: 1}
        unused_bits = unused_bits >> bits
    for register in registers_of(block, name):
        register._init = int(items[0]) & (1 << len(register)) - 1
        register.attrs[CARRIED] = 1


def contents_of(parts: list[Any]) -> list[int]:
    """The initial items of a memory of `memories_of`."""
    items, low_bits = [0] * parts[0]._data.depth, 0
    for part in parts:
        items = [
            item | own << low_bits for item, own in zip(items, part._data.init[:], strict=True)
        ]
        low_bits += len(part._read_ports[0]._data)
    return items
