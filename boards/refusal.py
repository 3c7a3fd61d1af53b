"""Refuses a design that is too large for its board, and says what would fit."""

import bisect
from collections.abc import Iterator
from functools import partial

from trispike.boards.board import Board
from trispike.boards.capacity import (
    LUT_DOUBT,
    estimate,
    fits,
    least_memory_bits,
    memory_bits,
)
from trispike.boards.catalogue import smallest_target, target_of
from trispike.hdl.compact.layout import check_supported
from trispike.hdl.target import Target
from trispike.model.design.file import with_keys
from trispike.model.design.keys import Design
from trispike.support.errors import InputError

RESOURCE_NAMES = ("block RAMs", "multipliers", "LUTs")


def checked_target(design: Design, board: Board) -> Target:
    """As `target_of`, but the design must fit the board."""
    target = target_of(design, board)
    if target.compact:
        check_supported(target.structure)
    if fits(target, board, design.array, LUT_DOUBT):
        return target
    smallest = smallest_target(design, board)
    layers = smallest.structure.hidden or smallest.structure.layers
    largest = max(layers, key=lambda each: each.connection.sources * each.kernels + each.neurons)
    whose = f", most of it for layers.{largest.number}" if design.layers else ""
    remedies = list(_remedies(design, board, smallest, largest.number))
    shortage = _shortage(design, smallest, board)
    way_out = ", or with ".join(remedies) or "smaller layers, and fewer network.inputs"
    raise InputError(
        f"the design is too large for the {board.name}: it needs {shortage}{whose}. "
        f"It would fit with {way_out}"
    )


def _shortage(design: Design, target: Target, board: Board) -> str:
    needed_bits = least_memory_bits(target)
    available_bits = memory_bits(board)
    if needed_bits > available_bits:
        return f"{needed_bits // 8:,} bytes of memory of {available_bits // 8:,}"
    needed = zip(
        RESOURCE_NAMES, estimate(target, board, design.array), board.available, strict=False
    )
    return " and ".join(f"{need} {name} of {have}" for name, need, have in needed if need > have)


def _remedies(design: Design, board: Board, target: Target, number: int) -> Iterator[str]:
    """Settings for the layer of this number, each of which would make the design fit."""
    if not target.structure.hidden:
        return
    layer = target.structure.layers[number]
    entry = f"layers.{number}." if design.layers else ""
    present = {
        f"{entry}neurons" if entry else "network.neurons": layer.kernels,
        f"{entry}synapse.weight_bits": layer.synapse.weight_bits,
        f"{entry}hardware.lanes": target.lanes[number].accumulators,
    }
    for key, value in present.items():
        is_too_large = partial(_is_too_large_with, design, board, key)
        # The values that fit come first and start at 1, so their count is also the largest one.
        largest = bisect.bisect(range(1, value), False, key=is_too_large)
        if largest:
            yield f"{key} = {largest}"


def _is_too_large_with(design: Design, board: Board, key: str, value: int) -> bool:
    try:
        target = smallest_target(with_keys(design, {key: value}), board)
    except InputError:
        return True
    return not fits(target, board, design.array)
