"""Writes each shape of memory as a Verilog module of its own, which an SRAM macro can replace.

The depth is only a number in the module, and what a memory carries goes into a file beside it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from amaranth import Cat, ClockSignal, Const, Instance

from trispike.hdl.lib.contents import CARRIED, contents_of, memories_of
from trispike.hdl.lib.memory import PLAIN_PREFIX, READ_TOGETHER, SINGLE_PORT, BitMemory
from trispike.hdl.lib.review import UNKNOWN_MACRO, comment, module_head

CONTENTS_SUFFIX = ".mem"
FOLDER_MACRO = "TRISPIKE_MEM_FOLDER"
READS_ITS_FILE = f"""\
  // The file of its initial contents, as seen from where the tool runs or from {FOLDER_MACRO}.
  parameter CONTENTS = "";
`ifdef {FOLDER_MACRO}
  initial if (CONTENTS != "") $readmemh({{`{FOLDER_MACRO}, "/", CONTENTS}}, items);
`else
  initial if (CONTENTS != "") $readmemh(CONTENTS, items);
`endif"""


class RamShape(NamedTuple):
    depth: int
    bits: int
    parts: int
    """How many write enables an item has; 0 for a ROM."""
    packed: int
    """Neighbouring items that a read gives at once."""
    read_ports: int
    is_single_port: bool
    read_takes_a_cycle: bool

    @classmethod
    def of(cls, slices: list[Any]) -> "RamShape":
        """The shape of a memory of `memories_of`."""
        first = slices[0]
        packed = first._attrs.get(READ_TOGETHER, 1)
        return cls(
            depth=first._data.depth,
            bits=sum(len(each._read_ports[0]._data) for each in slices),
            parts=len(_write_enables(slices)),
            packed=packed,
            read_ports=len(first._read_ports) // packed,
            is_single_port=first._attrs.get("ram_style") == SINGLE_PORT,
            read_takes_a_cycle=first._read_ports[0]._domain != "comb",
        )

    @property
    def name(self) -> str:
        words = [f"ram_depth{self.depth}_width{self.bits}"]
        if self.parts > 1:
            words.append(f"parts{self.parts}")
        if self.packed > 1:
            words.append(f"packed{self.packed}")
        if self.is_single_port:
            words.append("single_port")
        return "_".join(words)

    @property
    def packed_bits(self) -> int:
        return (self.packed - 1).bit_length()

    @property
    def readers(self) -> list[str]:
        """What the names of each read port begin with."""
        return ["read"] if self.read_ports == 1 else [f"read{n}" for n in range(self.read_ports)]

    @property
    def ports(self) -> dict[str, int]:
        """The width of each of the module's ports, by name."""
        address_bits = max(1, (self.depth - 1).bit_length())
        ports = {"clk": 1}
        if self.parts:
            address = "address" if self.is_single_port else "write_address"
            ports |= {"write_enable": self.parts, address: address_bits, "write_data": self.bits}
        for reader in self.readers:
            if self.read_takes_a_cycle and not self.is_single_port:
                ports[f"{reader}_enable"] = 1
            if not self.is_single_port:
                ports[f"{reader}_address"] = max(1, address_bits - self.packed_bits)
            ports[f"{reader}_data"] = self.bits * self.packed
        return ports


class RamModules:
    """Replaces a design's memories by instances, and collects their modules and their files."""

    def __init__(self, top: str) -> None:
        self.top = top
        self.files: dict[str, str] = {}
        self._places: dict[RamShape, list[str]] = {}  # where each shape of plain memory is used
        self._carrying: set[RamShape] = set()  # the shapes that must be able to read a file
        self._fixed: list[str] = []  # the modules of memories whose contents are in the Verilog

    def take_from(self, block: Any, path: str) -> None:
        """Puts an instance in the place of each memory of this fragment, and of those within it."""
        memories = memories_of(block)
        taken = {id(part) for slices in memories.values() for part in slices}
        block.subfragments = [each for each in block.subfragments if id(each[0]) not in taken]
        for inner, name, _ in block.subfragments:
            self.take_from(inner, f"{path}_{name}")
        for name, slices in memories.items():
            has_bits = len(slices[0]._read_ports[0]._data) > 0
            if has_bits:
                block.add_subfragment(self._instance(slices, name, path), name)

    @property
    def verilog(self) -> str:
        replaceable = [self._replaceable(shape) for shape in sorted(self._places)]
        return "".join(f"\n{module}" for module in self._fixed + replaceable)

    def _instance(self, slices: list[Any], name: str, path: str) -> Instance:
        shape = RamShape.of(slices)
        place = f"{path}_{name.removeprefix(PLAIN_PREFIX)}"
        wires = _wires(shape, slices)
        ports: list[Any] = [
            ("o" if _is_output(port) else "i", port, wires[port]) for port in shape.ports
        ]
        if not name.startswith(PLAIN_PREFIX):
            self._fixed.append(_with_fixed_contents(place, shape, contents_of(slices)))
            return Instance(place, *ports)
        self._places.setdefault(shape, []).append(place.removeprefix(f"{self.top}_"))
        if CARRIED in slices[0]._attrs:
            file = place + CONTENTS_SUFFIX
            digits = -(-shape.bits // 4)
            self.files[file] = "".join(f"{item:0{digits}x}\n" for item in contents_of(slices))
            self._carrying.add(shape)
            ports.append(("p", "CONTENTS", file))
        return Instance(f"{self.top}_{shape.name}", *ports)

    def _replaceable(self, shape: RamShape) -> str:
        """The module of a plain memory, behind a macro that leaves it out."""
        name = f"{self.top}_{shape.name}"
        macro = f"{name.upper()}_IS_EXTERNAL"
        about = [
            _description(shape),
            "No item is used that was read in the cycle that wrote it, and none before it has "
            "been written. To put your own memory in its place, define the macro below and "
            "supply a module of this name with these ports.",
            f"Used as: {', '.join(self._places[shape])}",
        ]
        # Yosys would otherwise add logic that decides what a colliding read gives.
        style = f'ram_style = "{SINGLE_PORT}"' if shape.is_single_port else "no_rw_check"
        start = [READS_ITS_FILE] if shape in self._carrying else []
        module = _module(name, shape, f"(* {style} *) ", start)
        return f"`ifndef {macro}\n{comment(*about)}{module}`endif\n"


def _is_output(port: str) -> bool:
    return port.startswith("read") and port.endswith("_data")


def _wires(shape: RamShape, slices: list[Any]) -> dict[str, Any]:
    """What the design has at each port. The slices of a memory share their addresses."""
    wires: dict[str, Any] = {"clk": ClockSignal()}
    if shape.parts:
        writes = [each._write_ports[0] for each in slices]
        wires["write_enable"] = _write_enables(slices)
        wires["write_data"] = Cat(port._data for port in writes)
        wires["write_address"] = wires["address"] = _at_least_one_bit(writes[0]._addr)
    for number, reader in enumerate(shape.readers):
        own = slice(number * shape.packed, (number + 1) * shape.packed)
        reads = [port for each in slices for port in each._read_ports[own]]
        wires[f"{reader}_enable"] = reads[0]._en
        wires[f"{reader}_address"] = _at_least_one_bit(reads[0]._addr[shape.packed_bits :])
        wires[f"{reader}_data"] = Cat(port._data for port in reads)
    return wires


def _write_enables(slices: list[Any]) -> Any:
    """One for each part of an item, although each slice has its own."""
    origin = slices[0].origins[0]
    parts = origin.parts if isinstance(origin, BitMemory) else 1
    first_of_each_part = slices[:: len(slices) // parts]
    return Cat(port._en for each in first_of_each_part for port in each._write_ports)


def _at_least_one_bit(address: Any) -> Any:
    return address if len(address) else Const(0, 1)


def _description(shape: RamShape) -> str:
    sentences = [f"A memory of {shape.depth} items of {shape.bits} bits."]
    if shape.parts > 1:
        sentences.append(
            f"Each bit of write_enable writes {shape.bits // shape.parts} of them, from the lowest."
        )
    if shape.packed > 1:
        sentences.append(
            f"A write takes one item. A read gives {shape.packed}, from the item at "
            f"{shape.packed} x read_address on, with the first in the lowest bits."
        )
    if shape.is_single_port:
        sentences.append("It reads in every cycle in which it does not write.")
    if shape.read_takes_a_cycle:
        sentences.append("What is read comes with the clock's edge, and stays until the next read.")
    else:
        sentences.append("What is read follows its address at once.")
    return " ".join(sentences)


def _with_fixed_contents(name: str, shape: RamShape, items: list[int]) -> str:
    """The module of a memory that is not plain: a program, its constants, or a short queue."""
    start = [
        "  integer item;",
        "  initial begin",
        f"    for (item = 0; item < {shape.depth}; item = item + 1) items[item] = 0;",
        *(f"    items[{at}] = {shape.bits}'h{item:x};" for at, item in enumerate(items) if item),
        "  end",
    ]
    if not any(items):
        start = [f"`ifndef {UNKNOWN_MACRO}", *start, "`endif"]
    about = comment(_description(shape), "It starts with the contents that are listed below.")
    return about + _module(name, shape, "", start)


def _module(name: str, shape: RamShape, attributes: str, start: list[str]) -> str:
    output = "output reg" if shape.read_takes_a_cycle else "output"
    lines = [module_head(name, shape.ports)]
    for port, bits in shape.ports.items():
        span = f" [{bits - 1}:0]" if bits > 1 else ""
        lines.append(f"  {output if _is_output(port) else 'input'}{span} {port};")
    lines.append(f"  {attributes}reg [{shape.bits - 1}:0] items [0:{shape.depth - 1}];")
    lines += [*start, "  always @(posedge clk) begin"]
    lines += [f"    {statement}" for statement in _clocked_statements(shape)]
    lines.append("  end")
    if not shape.read_takes_a_cycle:
        lines += [f"  assign {each}_data = items[{each}_address];" for each in shape.readers]
    return "\n".join([*lines, "endmodule", ""])


def _clocked_statements(shape: RamShape) -> Iterator[str]:
    written = "items[address]" if shape.is_single_port else "items[write_address]"
    if shape.parts == 1:
        yield f"if (write_enable) {written} <= write_data;"
    else:
        for part in range(shape.parts):
            span = _span(part, shape.bits // shape.parts)
            yield f"if (write_enable[{part}]) {written}{span} <= write_data{span};"
    if shape.is_single_port:
        yield "if (write_enable == 0) read_data <= items[address];"
    elif shape.packed > 1:
        for place in range(shape.packed):
            item = f"items[{{read_address, {shape.packed_bits}'d{place}}}]"
            yield f"if (read_enable) read_data{_span(place, shape.bits)} <= {item};"
    elif shape.read_takes_a_cycle:
        for reader in shape.readers:
            yield f"if ({reader}_enable) {reader}_data <= items[{reader}_address];"


def _span(place: int, bits: int) -> str:
    """The Verilog range of the field at this place, where each field has `bits` bits."""
    return f"[{(place + 1) * bits - 1}:{place * bits}]"
