# amaranth: UnusedElaboratable=no
"""Compiled Python on the processor against Python itself."""

from array import array
from types import SimpleNamespace

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib.memory import Memory
from amaranth.sim import Simulator
from array_rigs import preset

from trispike.hdl.array.compiler import compile_procedures
from trispike.hdl.array.processor import Processor
from trispike.hdl.array.timebase import Timebase
from trispike.lab.array.station import layout_of
from trispike.model.array.procedures import Procedures
from trispike.support.errors import InputError

COUNT = 6


class Exercises(Procedures):
    def main(self):
        for at in range(0, 2 * COUNT, 2):
            a, b = self.buffer[at], self.buffer[at + 1]
            self.put(0, a - (b >> 3) + 70000 | 5)
            self.put(0, (a & 0x7FFF) * (b & 0xFFFF))
            self.put(0, -a << (b & 3))
            self.put(0, self.compare(a, b) + self.compare(a, a))
            a, self.buffer[at] = b, a + 1
            self.put(0, self.buffer[self.buffer[at] & 7] - a)
        self.put(1, 0)

    def compare(self, a, b):
        found = 0
        if a < b or a == -1:
            found += 1
        elif a >= b + 9 and not b & 1:
            found += 2
        else:
            found += 4
        while a <= b and a != b + 1 and found < 40:
            found += 8
        if a > b:
            return -found
        return found


class Divides(Procedures):
    def main(self):
        self.put(0, self.buffer[0] // 3)


@pytest.mark.parametrize("seed", range(3))
def test_every_construct(seed):
    layout, expected, found = layout_of(preset()), [], []
    words, start = [0] * 1024, layout.regions["buffer"].start
    words[start : start + 2 * COUNT] = (
        np.random.default_rng(seed).integers(-9999, 9999, 12).tolist()
    )
    ports = SimpleNamespace(put=lambda port, value: expected.append(value), get=None)
    Exercises(layout, memoryview(array("i", words)), ports).main()

    program, m = compile_procedures(layout, Exercises), Module()
    contents = [program.constants.get(at, word) % 2**32 for at, word in enumerate(words)]
    m.submodules.processor = processor = Processor(program.instructions, 1024)
    m.submodules.memory = memory = Memory(shape=32, depth=1024, init=contents)
    store, fetch, access = memory.write_port(), memory.read_port(), processor.memory
    m.d.comb += [store.addr.eq(access.address), store.data.eq(access.data)]
    m.d.comb += [store.en.eq(access.write), fetch.addr.eq(access.address)]
    m.d.comb += [access.answer.eq(fetch.data), processor.ready.eq(1)]
    m.d.sync += processor.run.eq(1)

    async def bench(ctx):
        for _ in range(6000):
            await ctx.tick()
            if ctx.get(processor.port.write):
                found.append(ctx.get(processor.port.data.as_signed()))
                if ctx.get(processor.port.number):
                    return

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert found == expected


def test_what_the_processor_cannot_do_is_refused():
    with pytest.raises(SyntaxError, match="// 3"):
        compile_procedures(layout_of(preset()), Divides)


@pytest.mark.parametrize("clock_hz", [6e6, 12_345_678])
def test_a_clock_that_cannot_make_the_tick_is_refused(clock_hz):
    with pytest.raises(InputError, match=r"hardware.clock_hz"):
        Timebase(clock_hz)
