"""What a design needs of an FPGA, counted from the design's own blocks before any synthesis."""

import math
from functools import lru_cache

from trispike.boards.board import Board, Family, Resources
from trispike.hdl.array.system import ArraySystem
from trispike.hdl.compact.layout import array_words
from trispike.hdl.lib.tally import Ram, Tally, tally
from trispike.hdl.system import System
from trispike.hdl.target import Target
from trispike.model.array.section import ArraySection

# The count of LUTs is only an estimate, so a design is refused only when it is this far over.
LUT_DOUBT = 1.25


@lru_cache(maxsize=64)
def _blocks(target: Target, array: ArraySection | None) -> dict[tuple[str, ...], Tally]:
    return tally(ArraySystem(target, array) if array else System(target))


def estimate(target: Target, board: Board, array: ArraySection | None = None) -> Resources:
    return _resources(sum(_blocks(target, array).values(), Tally()), board.family)


def estimate_by_layer(target: Target, board: Board) -> list[Resources]:
    """Of the generated core's layers, the read-out's last."""
    names = [f"layer{layer.number}" for layer in target.structure.hidden] + ["readout"]
    blocks = _blocks(target, None)
    parts = ([each for path, each in blocks.items() if path[1:2] == (name,)] for name in names)
    return [_resources(sum(part, Tally()), board.family) for part in parts]


def fits(target: Target, board: Board, array: ArraySection | None = None, doubt: float = 1) -> bool:
    if least_memory_bits(target) > memory_bits(board):
        return False
    needed = estimate(target, board, array)
    needed = needed._replace(luts=round(needed.luts / doubt))
    if target.compact:
        needed = needed._replace(spram_bytes=least_memory_bits(target) // 8)
    return all(need <= have for need, have in zip(needed, board.available, strict=True))


def least_memory_bits(target: Target) -> int:
    """What the host loads. It is quickly known, and rules out the largest designs."""
    if target.compact:
        return 32 * sum(array_words(target.structure).values())
    blocks = (memory.block for memory in target.memories.values())
    return sum(block.rows * block.columns * block.bits for block in blocks)


def memory_bits(board: Board) -> int:
    """At the very most: with every LUT as memory too."""
    if board.family.compact:
        return 8 * board.available.spram_bytes
    block_bits = max(depth * bits for depth, bits in board.family.ram_shapes)
    return board.available.block_rams * block_bits + 8 * board.available.luts


def _resources(counted: Tally, family: Family) -> Resources:
    block_rams, luts = (
        0,
        sum(family.luts_per_bit[kind] * bits for kind, bits in counted.logic.items()),
    )
    for ram in counted.rams:
        blocks, ram_luts = ram_cost(ram, family)
        block_rams, luts = block_rams + blocks, luts + ram_luts
    # Synthesis leaves a product with a single bit to the LUTs.
    multipliers = sum(
        math.prod(math.ceil(bits / family.multiplier_bits) for bits in operands)
        for operands in counted.products
        if min(operands) > 1
    )
    return Resources(block_rams, multipliers, round(luts))


def ram_cost(ram: Ram, family: Family) -> tuple[int, float]:
    """Block RAMs, or else LUTs. Like synthesis, this takes whichever it reckons the cheaper."""
    if ram.style == "huge":
        return 0, 0
    blocks = min(
        math.ceil(ram.depth / depth) * math.ceil(ram.bits / bits)
        for depth, bits in family.ram_shapes
    )
    small = family.small_ram(ram)
    if small.price < blocks * family.block_ram_price:
        return 0, small.luts * ram.read_ports
    return blocks * ram.read_ports, 0
