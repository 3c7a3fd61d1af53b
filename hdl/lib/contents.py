"""Finds the plain memories of an elaborated fragment, and gives them initial contents."""

import re
from typing import Any

import numpy as np
from amaranth.hdl import MemoryData, MemoryInstance, Signal
from amaranth.hdl import _ast as ast  # Amaranth has no public way to read a design
from numpy.typing import NDArray

from trispike.hdl.lib.memory import PLAIN_PREFIX

# The attribute of a memory, or of a register in place of one, once it is filled.
CARRIED = "carried"


def memories_of(fragment: Any) -> dict[str, list[Any]]:
    """A fragment's own memories by name, each as the list of its slices, the lowest bits first.

    A very deep memory has a slice for each bit. Any other is a single slice.
    """
    found: dict[str, list[Any]] = {}
    for inner, name, _ in fragment.subfragments:
        if isinstance(inner, MemoryInstance):
            found.setdefault(re.sub(r"_bit\d+$", "", name), []).append(inner)
    return found


def registers_of(fragment: Any, name: str) -> list[Any]:
    """The registers that `memory` made in place of a memory of this name, if it has one item."""
    assigned = (
        statement.lhs
        for statement in fragment.statements.get("sync", ())
        if isinstance(statement, ast.Assign) and isinstance(statement.lhs, Signal)
    )
    return [each for each in assigned if each.name == name and each.reset_less]


def fill(fragment: Any, name: str, items: NDArray[np.integer]) -> None:
    """Fills the fragment's plain memory of this name, if it has one, with as many items as fit."""
    remaining_bits = np.asarray(items, np.int64)
    for bit_slice in memories_of(fragment).get(PLAIN_PREFIX + name, ()):
        depth = bit_slice._data.depth
        bits = len(bit_slice._read_ports[0]._data)
        own_bits = remaining_bits[:depth] & ((1 << bits) - 1)
        bit_slice._data = MemoryData(shape=bits, depth=depth, init=own_bits.tolist())
        bit_slice._attrs = bit_slice._attrs | {CARRIED: 1}
        remaining_bits = remaining_bits >> bits
    for register in registers_of(fragment, name):
        register._init = int(items[0]) & ((1 << len(register)) - 1)
        register.attrs[CARRIED] = 1


def contents_of(bit_slices: list[Any]) -> list[int]:
    """The initial items of a memory, given its slices."""
    items = [0] * bit_slices[0]._data.depth
    low_bits = 0
    for bit_slice in bit_slices:
        items = [
            item | (own << low_bits)
            for item, own in zip(items, bit_slice._data.init[:], strict=True)
        ]
        low_bits += len(bit_slice._read_ports[0]._data)
    return items
