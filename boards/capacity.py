"""What a design needs of an FPGA, counted from the design's own blocks before any synthesis."""

import math
from functools import lru_cache

from trispike.boards.board import Board, Resources
from trispike.boards.ethernet import STACK_LUTS
from trispike.boards.memories import Placement, place
from trispike.hdl.array.system import ArraySystem
from trispike.hdl.compact.layout import array_words
from trispike.hdl.lib.cached import kept_on_disk
from trispike.hdl.lib.memory import SINGLE_PORT
from trispike.hdl.lib.tally import Tally, tally
from trispike.hdl.system import DatagramSystem, System
from trispike.hdl.target import Target
from trispike.model.array.section import ArraySection

# The count of LUTs is only an estimate, so a design is refused only when it is this far over.
LUT_DOUBT = 1.25
SPRAM_BYTES = 32 << 10  # of one SPRAM block
ENGINE_WORD_BITS = 32
MOST_BITS_PER_LUT = 8  # that a chip could hold if all its LUTs were memory


@lru_cache(maxsize=64)
@kept_on_disk
def _tally(target: Target, array: ArraySection | None) -> Tally:
    if target.address:
        return tally(DatagramSystem(target))
    return tally(ArraySystem(target, array) if array else System(target))


def estimate(target: Target, board: Board, array: ArraySection | None = None) -> Resources:
    counted = _tally(target, array)
    memories = placement(target, board, array)
    fabric = board.family.fabric
    luts = sum(fabric.luts_per_bit[kind] * bits for kind, bits in counted.logic.items())
    if target.address:
        luts += STACK_LUTS
    # Synthesis leaves a product with a single bit to the LUTs.
    multipliers = sum(
        math.prod(math.ceil(bits / fabric.multiplier_bits) for bits in operands)
        for operands in counted.products
        if min(operands) > 1
    )
    single_ports = (ram for ram in counted.rams if ram.style == SINGLE_PORT)
    sprams = sum(math.ceil(ram.depth * ram.bits / 8 / SPRAM_BYTES) for ram in single_ports)
    return Resources(
        memories.block_rams, multipliers, round(luts + memories.luts), sprams * SPRAM_BYTES
    )


def placement(target: Target, board: Board, array: ArraySection | None = None) -> Placement:
    return place(_tally(target, array).rams, board, target.is_folded)


def fits(target: Target, board: Board, array: ArraySection | None = None, doubt: float = 1) -> bool:
    """The estimate of LUTs may be `doubt` times what the board has."""
    if least_memory_bits(target) > memory_bits(board):
        return False
    needed = estimate(target, board, array)
    needed = needed._replace(luts=round(needed.luts / doubt))
    if target.compact:
        needed = needed._replace(spram_bytes=least_memory_bits(target) // 8)
    return all(need <= have for need, have in zip(needed, board.available, strict=True))


def least_memory_bits(target: Target) -> int:
    """The size of all that the host loads. It is quick to find, and rules out huge designs."""
    if target.compact:
        return ENGINE_WORD_BITS * sum(array_words(target.structure).values())
    blocks = (memory.block for memory in target.memories.values())
    return sum(block.rows * block.columns * block.bits for block in blocks)


def memory_bits(board: Board) -> int:
    """The most that the board could hold, even with its LUTs used as memory."""
    if board.family.compact:
        return 8 * board.available.spram_bytes
    block_bits = max(depth * bits for depth, bits in board.family.fabric.ram_shapes)
    return board.available.block_rams * block_bits + MOST_BITS_PER_LUT * board.available.luts
