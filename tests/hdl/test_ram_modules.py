"""A memory so deep that the generator builds it bit by bit, as the one module that it becomes."""

import numpy as np
from amaranth import Module
from amaranth.hdl import Fragment
from amaranth.lib.wiring import In, Out
from blocks import run_bench

from trispike.hdl.lib.contents import fill
from trispike.hdl.lib.memory import DEEPEST_WHOLE_MEMORY, memory
from trispike.hdl.lib.ports import Unit, drive

DEPTH = DEEPEST_WHOLE_MEMORY + 9
ITEMS = np.random.default_rng(0).integers(0, 64, DEPTH)


class Deep(Unit):
    def __init__(self):
        ports = {"address": In(range(DEPTH)), "enables": In(2), "given": In(6), "shown": Out(6)}
        super().__init__(ports)

    def elaborate(self, platform):
        m = Module()
        store, fetch = memory(m, "deep", 6, DEPTH, parts=2)
        m.d.comb += drive(store, en=self.enables, addr=self.address, data=self.given)
        m.d.comb += [fetch.addr.eq(self.address), self.shown.eq(fetch.data)]
        fragment = Fragment.get(m, platform)
        fill(fragment, "deep", ITEMS)
        return fragment


async def deep_bench(block):
    for address, enables, mask in ((0, 0, 0), (5, 1, 0o07), (DEPTH - 1, 2, 0o70), (77, 3, 0o77)):
        block.set(address=address, enables=enables, given=~ITEMS[address])
        await block.tick()
        block.set(enables=0)
        await block.tick()
        assert block.shown == ITEMS[address] ^ mask


def test_it_starts_with_its_contents_and_writes_each_part_alone(tmp_path):
    run_bench(tmp_path, Deep(), deep_bench)
    assert (tmp_path / "block.v").read_text().count("endmodule") == 2
