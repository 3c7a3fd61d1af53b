"""The cells of `model.network.cells`: how each synapse of a device differs from the nominal one.

The learner works out a cell's own weight whenever it changes the cell, and keeps that in the same
word as the state, so that the lanes need only read it. A cell's other traits follow from a random
word of its place, and take no memory.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from amaranth import Cat, Const, Module, Mux, signed

from trispike.hdl.lib.arithmetic import saturated
from trispike.hdl.lib.pipeline import Operand, Pipeline, Staged
from trispike.hdl.lib.ports import drive
from trispike.hdl.network.ports import loaded_table
from trispike.hdl.network.random import own_random_word, purpose_in
from trispike.hdl.network.rule import OwnPace
from trispike.hdl.network.synapse import level_of, updated
from trispike.model.network.random import Purpose
from trispike.model.plan.structure import (
    CURVE_KIND_BITS,
    GAIN_BITS,
    GAIN_FRACTION_BITS,
    KIND_BITS,
    STUCK_BITS,
    LayerShape,
)

SYNAPSE_REGISTERS = (
    "bursts_per_range",
    "cycle_spread",
    "refresh",
    "cell_seed",
    "stuck_off",
    "stuck_on",
)


class Cells:
    """Applies nudges to the synapses that pass through `pipe`, each from `source` to `kernel`.

    `learner` is the block that has the `layer`, its `registers` and the host's `access`. Each
    learner of a layer has its own copy of the tables, whose number is `copy`.
    """

    def __init__(
        self,
        m: Module,
        pipe: Pipeline,
        learner: Any,
        source: Staged,
        kernel: Operand,
        copy: int = 0,
    ) -> None:
        self._m, self._pipe, self._learner, self._copy = m, pipe, learner, copy
        self.source, self.kernel = source, kernel
        self._layer: LayerShape = learner.layer

    def own_pace(self, draw: Callable[[], Staged]) -> OwnPace | None:
        """How fast time passes for this cell; None if it does so for all cells alike.

        The pace is rounded at random, so this calls `draw` for the synapse's random word.
        """
        if not self._layer.synapse.has_own_pace:
            return None
        factor = self._pipe.look_up("pace", self._table("paces"), self._curve_kind)
        return OwnPace(factor, draw())

    def written(self, word: Staged, nudge: Staged, random: Staged) -> Staged:
        """The memory's word after the nudge."""
        pipe, shape = self._pipe, self._layer.synapse
        deltas = self._table("deltas") if shape.channels else None
        ratio_of = self._own_ratio if shape.has_own_steps else None
        state = pipe.wire(lambda w: w[: shape.state_bits], word) if shape.spare_bits else word
        new = updated(pipe, shape, self._learner.registers, deltas, state, nudge, random, ratio_of)
        return pipe.wire(Cat, new, self._own_weight(new)) if shape.spare_bits else new

    def write_back(self, is_changed: Staged, place: Staged, new: Staged) -> int:
        """Writes a changed word through the learner's `synapses`, and shows it as its `change`.

        Returns the stage at which it does so.
        """
        m, poke, stage = self._m, self._learner.synapses.poke, new.stage + 1
        m.d.sync += drive(
            poke, valid=is_changed.value, place=self._pipe.at(place, new.stage), states=new.value
        )
        m.submodules.probe = probe = Pipeline()
        row, column = probe.at(self.source, stage), probe.at(self.kernel, stage)
        m.d.comb += drive(
            self._learner.change, valid=poke.valid, row=row, column=column, value=poke.states[0]
        )
        return stage

    @cached_property
    def _word(self) -> Staged:
        """The cell's own random word, which never changes."""
        purpose = purpose_in(self._layer, Purpose.CELL)
        key = self._learner.registers.cell_seed, 0, purpose, 0
        name = f"cell_dice{self._copy}"
        return own_random_word(self._m, self._pipe, name, key, self.source, self.kernel)

    @cached_property
    def _curve_kind(self) -> Staged:
        return self._pipe.wire(lambda word: word[:CURVE_KIND_BITS], self._word)

    def _table(self, name: str) -> Any:
        return loaded_table(self._m, self._layer, self._learner.access, name, copy=self._copy)

    def _own_ratio(self, level: Staged, up: Staged) -> Staged:
        """The cell's step over the nominal one, from this level and in this direction."""
        pipe, shape = self._pipe, self._layer.synapse
        segment = pipe.wire(lambda each: each[shape.weight_bits - shape.segment_bits :], level)
        place = pipe.wire(Cat, segment, up, self._curve_kind)
        return pipe.look_up("ratio", self._table("ratios"), place)

    def _own_weight(self, state: Staged) -> Staged:
        """The level times the cell's gain, plus its offset; if stuck, an end of the range."""
        pipe, shape, registers = self._pipe, self._layer.synapse, self._learner.registers
        stuck_draw = pipe.wire(lambda word: word[STUCK_BITS:], self._word)
        is_off = pipe.step("is_stuck_off", lambda each: each < registers.stuck_off, stuck_draw)
        is_on = pipe.step("is_stuck_on", lambda each: ~each < registers.stuck_on, stuck_draw)

        level = pipe.step("own_level", lambda each: level_of(shape, each), state)
        kind = pipe.wire(lambda word: word[:KIND_BITS], self._word)
        read_stage = max(kind.stage, level.stage - 2)
        line = pipe.look_up("line", self._table("lines"), pipe.delayed(kind, read_stage))
        gain = pipe.wire(lambda each: each[:GAIN_BITS], line)
        offset = pipe.wire(lambda each: each[GAIN_BITS:].as_signed(), line)
        shift = GAIN_FRACTION_BITS - shape.fraction_bits
        weight = pipe.step(
            "own_weight",
            lambda product, added: product[shift:] + product[shift - 1] + added,
            pipe.multiply("gained", level, gain),
            offset,
        )

        weight_shape = signed(shape.read_bits)
        centre = 1 << (shape.weight_bits - 1) if shape.signed else 0
        top = (1 << shape.weight_bits) - 1
        lowest = Const(-centre << shape.fraction_bits, weight_shape)
        highest = Const((top - centre) << shape.fraction_bits, weight_shape)
        return pipe.step(
            "read_weight",
            lambda off, on, own: Mux(off, lowest, Mux(on, highest, saturated(own, weight_shape))),
            is_off,
            is_on,
            weight,
        )
