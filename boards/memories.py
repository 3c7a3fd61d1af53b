"""Decides which memories become block RAMs, and tells synthesis, so that their count is known."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from trispike.boards.board import Board, Family
from trispike.hdl.lib.memory import NO_INITIAL_CONTENTS
from trispike.hdl.lib.tally import Ram
from trispike.hdl.network.patches.partial_sums import table_shapes
from trispike.hdl.network.weights import addresses
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape

# A memory that would take this many LUTs for each of its blocks gets them, so long as no more than
# this share of the board's is then in use. The last blocks lie far from the logic, and the largest
# memories would be too slow without any.
SHARES_BY_WORTH = {45: 0.5, 120: 1, 400: math.inf}
FOLDED_SHARES = {15: 1, 400: math.inf}
MOST_SHALLOW_DEPTH = 32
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
    in_blocks: list[Ram]
    in_luts: list[Ram]
    block_rams: int
    luts: float
    is_folded: bool
    """Then synthesis must put size before speed."""
    have_contents: bool = False
    """They carry a network."""


def place(rams: Iterable[Ram], board: Board, is_folded: bool) -> Placement:
    family, counts = board.family, Counter(ram for ram in rams if not ram.style)
    in_blocks, in_luts, block_rams, luts = [], [], 0, 0.0
    shares = FOLDED_SHARES if is_folded else SHARES_BY_WORTH
    for ram in sorted(counts, key=lambda each: -_luts_per_block(each, family)):
        copies, worth = counts[ram] * ram.read_ports, _luts_per_block(ram, family)
        with_these = block_rams + copies * _blocks(ram, family)
        share = max((most for least, most in shares.items() if worth >= least), default=0)
        if with_these <= share * board.available.block_rams:
            in_blocks.append(ram)
            block_rams = with_these
        else:
            in_luts.append(ram)
            luts += copies * family.ram_luts(ram)
    return Placement(in_blocks, in_luts, block_rams, luts, is_folded)


def synthesis_overrides(family: Family, placement: Placement) -> dict[str, str]:
    """For Amaranth's Yosys script. A memory is known there by its shape."""
    styles = dict.fromkeys(placement.in_blocks, "block")
    styles |= {
        ram: family.small_ram_style if ram.written_parts else "logic" for ram in placement.in_luts
    }
    after_read = family.synthesis["script_after_read"]
    if placement.have_contents:
        after_read = after_read.replace(NO_INITIAL_CONTENTS, "")
    commands = [after_read, HIDE_INDEXED_NAMES, "proc", "memory_collect"]
    for ram, style in styles.items():
        shape = {"SIZE": ram.depth, "WIDTH": ram.bits, "WR_PORTS": min(1, ram.written_parts)}
        selection = " ".join(f"r:{name}={value} %i" for name, value in shape.items())
        commands.append(f'setattr -set ram_style "{style}" t:$mem_v2 {selection}')
    if placement.is_folded:
        commands += SMALLEST_LOGIC
    return family.synthesis | {"script_after_read": "; ".join(commands)}


def weight_blocks(layer: LayerShape, lanes: Lanes, board: Board) -> int:
    """The block RAMs that a layer's lanes would take. Shallow memories need none."""
    depth, family = len(addresses(layer, lanes)), board.family
    tables = 0
    if layer.is_patches:
        sums = table_shapes(layer.as_dense, lanes)
        tables = sum(_blocks(Ram(*shape, 1, 1, ""), family) for shape in sums)
    if depth <= MOST_SHALLOW_DEPTH:
        return tables
    memories = lanes.units * math.ceil(lanes.per_unit / lanes.clustered) * lanes.learners
    ram = Ram(depth * lanes.packed, layer.synapse.word_bits, 1, 1, "", lanes.packed)
    return tables + memories * _blocks(ram, family)


def packed_for(layer: LayerShape, lanes: Lanes, board: Board) -> int:
    """The least packing that takes the fewest block RAMs. A packed memory is only one of them."""
    if not board.family.packs_lanes:
        return 1
    depths = [
        depth
        for depth, bits in board.family.ram_shapes
        if layer.synapse.word_bits <= bits <= MOST_PACKED_BITS
    ]
    deep_enough = [depth for depth in depths if depth >= len(addresses(layer, lanes))]
    options = [max(depths) // depth for depth in deep_enough] or [1]
    return min(options, key=lambda n: weight_blocks(layer, lanes._replace(packed=n), board))


def _blocks(ram: Ram, family: Family) -> int:
    """In the shape that synthesis takes. It lays a deep memory's slices side by side."""
    if ram.packed > 1:  # the port that writes is the narrow one
        holding = [depth for depth, bits in family.ram_shapes if bits >= ram.bits]
        return math.ceil(ram.depth / max(holding))
    options = []
    for depth, bits in family.ram_shapes:
        slices = math.ceil(ram.depth / depth)
        # What is written apart cannot share one of the block's write enables.
        unit = min(bits, family.ram_byte_bits) if ram.written_parts else 1
        parts = max(1, ram.written_parts)
        padded = parts * math.ceil(ram.bits / parts / unit) * unit
        blocks = math.ceil(slices * padded / bits)
        options.append((blocks * family.block_price + (slices - 1) * ram.bits, blocks))
    return min(options)[1]


def _luts_per_block(ram: Ram, family: Family) -> float:
    return family.ram_luts(ram) / _blocks(ram, family)
