"""Decides which memories become block RAMs, and tells synthesis, so that their count is known."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from trispike.boards.board import Board, Family
from trispike.boards.families.fabric import Fabric
from trispike.hdl.lib.memory import NO_INITIAL_CONTENTS
from trispike.hdl.lib.tally import Ram
from trispike.hdl.network.patches.partial_sums import table_shapes
from trispike.hdl.network.weights import addresses
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape

# A memory's worth is the LUTs that each of its block RAMs would save. From each worth up, a memory
# gets block RAMs while at most this share of the board's is then in use. The last blocks lie far
# from the logic, so they go only to large memories. The largest would be too slow in LUTs, and get
# blocks even if the design then does not fit.
SHARES_BY_WORTH = {45: 0.5, 120: 1, 400: math.inf}
FOLDED_SHARES = {15: 1, 400: math.inf}
MOST_SHALLOW_DEPTH = 32  # weights in a memory no deeper than this need no block RAM
MOST_PACKED_BITS = 18  # of a block RAM whose two ports differ in width
# Yosys 0.71 can take a wire named like `drives[0]` for a bit of another, and then crashes.
HIDE_INDEXED_NAMES = "rename -hide w:*]"
SMALLEST_LOGIC = [
    # A comparison takes fewer cells as gates than as a carry chain.
    "flatten; opt_expr; opt_clean; wreduce; techmap t:$lt t:$gt t:$le t:$ge",
    'scratchpad -set abc9.script "+&scorr;&sweep;&dc2;&dch,-f;&if,-a,-W,250;&mfs;'
    '&st;&dch,-f;&if,-a,-W,250;&mfs"',
]


class Placement(NamedTuple):
    """Which memories are built of block RAMs and which of LUTs, and how many of each that takes."""

    in_blocks: list[Ram]
    in_luts: list[Ram]
    block_rams: int
    luts: float
    is_folded: bool
    """The core is the folded one, so synthesis must put size before speed."""
    have_contents: bool = False
    """The memories start with a network in them."""


def place(rams: Iterable[Ram], board: Board, is_folded: bool) -> Placement:
    """Gives block RAMs to the memories that gain most, of those that ask for no style."""
    fabric = board.family.fabric
    shares = FOLDED_SHARES if is_folded else SHARES_BY_WORTH
    counts = Counter(ram for ram in rams if not ram.style)
    in_blocks, in_luts = [], []
    block_rams, luts = 0, 0.0
    for ram in sorted(counts, key=lambda each: -_worth(each, fabric)):
        copies = counts[ram] * ram.read_ports
        with_these = block_rams + copies * _blocks(ram, fabric)
        worth = _worth(ram, fabric)
        share = max((most for least, most in shares.items() if worth >= least), default=0)
        if with_these <= share * board.available.block_rams:
            in_blocks.append(ram)
            block_rams = with_these
        else:
            in_luts.append(ram)
            luts += copies * fabric.ram_luts(ram)
    return Placement(in_blocks, in_luts, block_rams, luts, is_folded)


def synthesis_overrides(family: Family, placement: Placement) -> dict[str, str]:
    """The family's overrides for Amaranth's Yosys script, with each memory's placement added."""
    styles = dict.fromkeys(placement.in_blocks, "block")
    for ram in placement.in_luts:
        styles[ram] = family.fabric.small_ram_style if ram.written_parts else "logic"
    after_read = family.synthesis["script_after_read"]
    if placement.have_contents:
        after_read = after_read.replace(NO_INITIAL_CONTENTS, "")
    commands = [after_read, HIDE_INDEXED_NAMES, "proc", "memory_collect"]
    for ram, style in styles.items():  # the script finds a memory by its shape
        shape = {"SIZE": ram.depth, "WIDTH": ram.bits, "WR_PORTS": min(1, ram.written_parts)}
        selection = " ".join(f"r:{name}={value} %i" for name, value in shape.items())
        commands.append(f'setattr -set ram_style "{style}" t:$mem_v2 {selection}')
    if placement.is_folded:
        commands += SMALLEST_LOGIC
    return family.synthesis | {"script_after_read": "; ".join(commands)}


def weight_blocks(layer: LayerShape, lanes: Lanes, board: Board) -> int:
    """The block RAMs that a layer's lanes would take. Shallow memories need none."""
    fabric = board.family.fabric
    depth = len(addresses(layer, lanes))
    table_blocks = 0
    if layer.is_patches:
        for table_depth, table_bits in table_shapes(layer.as_dense, lanes):
            table_blocks += _blocks(_plain_ram(table_depth, table_bits), fabric)
    if depth <= MOST_SHALLOW_DEPTH:
        return table_blocks
    memories = lanes.units * math.ceil(lanes.per_unit / lanes.clustered) * lanes.learners
    ram = _plain_ram(depth * lanes.packed, layer.synapse.word_bits, lanes.packed)
    return table_blocks + memories * _blocks(ram, fabric)


def packed_for(layer: LayerShape, lanes: Lanes, board: Board) -> int:
    """How many lanes should share a memory, so that the weights take the fewest block RAMs.

    A shared memory must fit in a single block RAM.
    """
    fabric = board.family.fabric
    if not fabric.packs_lanes:
        return 1
    depths = [
        depth
        for depth, bits in fabric.ram_shapes
        if layer.synapse.word_bits <= bits <= MOST_PACKED_BITS
    ]
    deep_enough = [depth for depth in depths if depth >= len(addresses(layer, lanes))]
    options = [max(depths) // depth for depth in deep_enough] or [1]
    return min(options, key=lambda n: weight_blocks(layer, lanes._replace(packed=n), board))


def _plain_ram(depth: int, bits: int, packed: int = 1) -> Ram:
    return Ram(depth, bits, read_ports=1, written_parts=1, style="", packed=packed)


def _blocks(ram: Ram, fabric: Fabric) -> int:
    """The block RAMs of one copy of a memory, in the shape that synthesis will find cheapest."""
    if ram.packed > 1:  # the port that writes is the narrow one
        holding = [depth for depth, bits in fabric.ram_shapes if bits >= ram.bits]
        return math.ceil(ram.depth / max(holding))
    prices_and_blocks = []
    for depth, bits in fabric.ram_shapes:
        # Parts that are written apart cannot share one of the block's write enables.
        enable_bits = min(bits, fabric.ram_byte_bits) if ram.written_parts else 1
        parts = max(1, ram.written_parts)
        padded_bits = parts * math.ceil(ram.bits / parts / enable_bits) * enable_bits
        # A deeper memory is cut into slices, which lie side by side and need multiplexers.
        slices = math.ceil(ram.depth / depth)
        blocks = math.ceil(slices * padded_bits / bits)
        multiplexers = (slices - 1) * ram.bits
        prices_and_blocks.append((blocks * fabric.block_price + multiplexers, blocks))
    _, blocks = min(prices_and_blocks)
    return blocks


def _worth(ram: Ram, fabric: Fabric) -> float:
    return fabric.ram_luts(ram) / _blocks(ram, fabric)
