"""Counts what a design is made of, from its own statements, so that nothing lists it again."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from amaranth.hdl import Const, Elaboratable, Fragment, MemoryInstance, Signal, Value
from amaranth.hdl import _ast as ast  # Amaranth has no public way to read a design

from trispike.hdl.lib.memory import READ_TOGETHER

UNCOUNTED = "probe"  # a block of this name drives only the probe, which a board leaves open
CARRY_CHAINS = ("+", "-", "<", "<=", ">", ">=")
TESTS = ("==", "!=", "b", "r|", "r&", "r^")  # the last four are bool(), any(), all() and xor()


class Ram(NamedTuple):
    depth: int
    bits: int
    read_ports: int
    written_parts: int
    """How many write enables an item has; 0 for a ROM."""
    style: str
    """Its `ram_style`: the kind of RAM that it asks for, if any."""
    packed: int = 1
    """Items that a read gives at once."""


@dataclass
class Tally:
    rams: list[Ram] = field(default_factory=list)
    products: list[tuple[int, int]] = field(default_factory=list)
    """The widths of each multiplication's operands."""
    logic: Counter[str] = field(default_factory=Counter)
    """Bits of "carry", "gate", "test", "choice" and "register"."""


def tally(design: Elaboratable) -> Tally:
    reader = _Reader()
    reader.read(Fragment.get(design, None))
    return reader.tally


class _Reader:
    """Walks through a design's statements. An expression that is used twice counts once."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.seen: set[int] = set()
        self._assigned: set[tuple[int, Any]] = set()

    def read(self, fragment: Any) -> None:
        if isinstance(fragment, MemoryInstance) and len(fragment._read_ports[0]._data):
            data, ports = fragment._data, fragment._read_ports
            parts = max((len(port._en) for port in fragment._write_ports), default=0)
            style = fragment._attrs.get("ram_style", "")
            packed = fragment._attrs.get(READ_TOGETHER, 1)
            bits = len(ports[0]._data)
            self.tally.rams.append(
                Ram(data.depth, bits, len(ports) // packed, parts, style, packed)
            )
        for domain, statements in fragment.statements.items():
            self._statements(statements, is_clocked=domain != "comb")
        for inner, name, _ in fragment.subfragments:
            if name != UNCOUNTED:
                self.read(inner)

    def _statements(self, statements: Iterable[Any], is_clocked: bool) -> None:
        for statement in statements:
            if isinstance(statement, ast.Assign):
                self._assignment(statement.lhs, statement.rhs, is_clocked)
            elif isinstance(statement, ast.Switch):
                self._value(statement.test)
                for _, inner, _ in statement.cases:
                    self.tally.logic["test"] += 2
                    self._statements(inner, is_clocked)

    def _assignment(self, target: Any, value: Any, is_clocked: bool) -> None:
        """Each further value that a signal can be given takes a multiplexer."""
        self._value(value, len(target))
        key = (id(target), None)
        if isinstance(target, ast.Slice):
            key = (id(target.value), target.start)
        if key in self._assigned and not isinstance(value, Const):
            self.tally.logic["choice"] += min(len(target), len(value))
        elif key not in self._assigned and is_clocked:
            self.tally.logic["register"] += len(target)
        self._assigned.add(key)

    def _value(self, value: Any, used_bits: int | None = None) -> None:
        if isinstance(value, Const | Signal) or id(value) in self.seen:
            return
        self.seen.add(id(value))
        logic = self.tally.logic
        bits = min(len(value), used_bits or len(value))
        operands: list[Value] = []
        if isinstance(value, ast.Operator):
            operands = list(value.operands)
            self._operator(value.operator, operands, bits)
        elif isinstance(value, ast.SwitchValue):
            choices = [choice for _, choice in value.cases]
            varying = sum(min(len(each), bits) for each in choices if not isinstance(each, Const))
            logic["choice"] += max(varying - bits, varying // 4)
            operands = [value.test, *choices]
        elif isinstance(value, ast.Slice):
            self._value(value.value, value.stop)
        elif isinstance(value, ast.Part):
            logic["choice"] += len(value.value)
            operands = [value.value, value.offset]
        elif isinstance(value, ast.Concat):
            operands = list(value.parts)
        for operand in operands:
            self._value(operand)

    def _operator(self, name: str, operands: list[Value], bits: int) -> None:
        widest = max(len(operand) for operand in operands)
        varying = [len(operand) for operand in operands if not isinstance(operand, Const)]
        if name == "*" and len(varying) == 2:
            self.tally.products.append((varying[0], varying[1]))
        elif name in CARRY_CHAINS:
            self.tally.logic["carry"] += min(widest, bits) if name in "+-" else widest
        elif name in ("&", "|", "^") and len(varying) == 2:
            self.tally.logic["gate"] += min(*varying, bits)
        elif name in TESTS:
            self.tally.logic["test"] += sum(varying)
