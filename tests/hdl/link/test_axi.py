"""The AXI wrapper against cocotbext-axi, at the addresses of the register map."""

import itertools
import logging

import cocotb
import numpy as np
import pytest
from blocks import run_bench
from cocotbext.axi import (
    AxiLiteBus,
    AxiLiteMaster,
    AxiResp,
    AxiStreamBus,
    AxiStreamSink,
    AxiStreamSource,
)
from draws import small_design, structure_of

from trispike.boards.catalogue import target_of
from trispike.flow.handover.register_map import register_map
from trispike.hdl.link.axi.system import AxiSystem
from trispike.hdl.target import Carried
from trispike.host.tokens import responses_of, tokens_of
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.state import loaded_items
from trispike.model.plan.protocol import Token
from trispike.model.plan.quantise import quantise
from trispike.sim.benches.rig import expect_responses
from trispike.sim.stimuli import random_state

SIZES = {"network__inputs": 5, "network__neurons": 3, "encoder__steps": 4}
SHORT = {"network__step_s": 0.3, "network__table_steps": 4, "neuron__threshold": 0.8}
SAMPLES = [
    Sample(np.array([200, 0, 90, 255, 7], np.uint8), 1, Learn.BOTH, 2),
    Sample(Events.of([(0, 1), (0, 4), (9, 0), (9, 1)], [(3, 2)]), 2, Learn.BOTH, 1),
    Sample(np.zeros(5, np.uint8), 3),
    Sample(np.full(5, 255, np.uint8), 4, Learn.STDP),
]
STATUS, CONTROL, ENABLE, PENDING = 0, 4, 0x10, 0x14
CLASSIFIED, FAULT, RESULT_WAITS = 1, 2, 4


class Peer:
    def __init__(self, block, design):
        logging.getLogger("cocotb.block").setLevel(logging.WARNING)
        wires = block.top, block.clock, block.top.aresetn

        def attach(kind, bus, prefix, **more):
            return kind(bus.from_prefix(wires[0], prefix), *wires[1:], False, **more)

        self.lite = lite = attach(AxiLiteMaster, AxiLiteBus, "s_axil")
        self.source = attach(AxiStreamSource, AxiStreamBus, "s_axis", byte_size=32)
        self.sink = attach(AxiStreamSink, AxiStreamBus, "m_axis", byte_size=32)
        writes, reads = lite.write_if, lite.read_if
        channels = writes.aw_channel, writes.w_channel, writes.b_channel
        for channel in (*channels, reads.ar_channel, reads.r_channel, self.source, self.sink):
            channel.set_pause_generator(block.random.random() < 0.5 for _ in itertools.count())
        self.model = GoldenModel(quantise(design), random_state(structure_of(design), 0))
        self.map = register_map(target_of(design), self.model.plan, on_axi=True)
        self.memories = {row["name"]: row for row in self.map["memories"]}

    def tokens(self, sample):
        return tokens_of(sample, self.model.plan.structure).tolist()

    def address(self, name, row, column):
        memory = self.memories[name]
        return memory["address"] + row * memory["row_stride"] + column * memory["column_stride"]

    async def write(self, address, value):
        return (await self.lite.write(address, int(value).to_bytes(4, "little"))).resp

    async def read(self, address):
        reply = await self.lite.read(address, 4)
        return (
            int.from_bytes(reply.data, "little") if reply.resp == AxiResp.OKAY else reply.resp.name
        )

    async def load_registers(self):
        for register in self.map["registers"]:
            assert await self.write(register["address"], register["value"]) == AxiResp.OKAY

    async def load(self):
        await self.load_registers()
        for name, items in list(loaded_items(self.model.plan, self.model.state).items())[1:]:
            for (row, column), item in np.ndenumerate(items):
                address = self.address(name, row, column)
                assert await self.write(address, item) == AxiResp.OKAY

    async def expect(self, sample):
        """A packet ends with TLAST, and so must be one whole response."""
        tokens = np.array((await self.sink.recv()).tdata, np.uint32)
        found = responses_of(tokens, [sample], self.model.plan.structure.classes)
        expect_responses(found, [self.model.present(sample)])

    async def expect_state(self):
        for name in ("weights", "adaptation", "readout"):
            wanted = getattr(self.model.state, name)
            for (row, column), item in np.ndenumerate(np.atleast_2d(wanted)):
                assert await self.read(self.address(name, row, column)) == item


async def learning_bench(block, design):
    peer = Peer(block, design)
    for fact in peer.map["identity"]:
        assert await peer.read(fact["address"]) == fact["value"]
    await peer.load()
    for sample in SAMPLES:
        await peer.source.send(peer.tokens(sample))
    for sample in SAMPLES:
        await peer.expect(sample)
    while await peer.read(STATUS):
        pass
    assert (peer.model.state.weights != random_state(structure_of(design), 0).weights).any()
    await peer.expect_state()


@pytest.mark.parametrize("board", ["ulx3s-85f", pytest.param("icebreaker", marks=pytest.mark.slow)])
def test_it_learns_as_the_model_does_under_back_pressure(board, tmp_path):
    design = small_design(**SIZES, **SHORT, hardware__board=board)
    run_bench(tmp_path, AxiSystem(target_of(design)), learning_bench, design)


async def sharing_bench(block, design):
    peer = Peer(block, design)
    await peer.load()
    seed, weight = peer.map["registers"][0]["address"], peer.address("weights", 4, 2)
    outside = [8, peer.address("weights", 5, 0), peer.address("weights", 0, 3)]
    for address in (*outside, peer.map["registers"][-1]["address"] + 4):
        assert (await peer.read(address), await peer.write(address, 1)) == (
            "SLVERR",
            AxiResp.SLVERR,
        )
    assert await peer.read(peer.address("pre_fast", 0, 0)) == "SLVERR"
    for address in (STATUS, peer.map["identity"][0]["address"]):
        assert await peer.write(address, 1) == AxiResp.SLVERR
    assert (await peer.lite.write(seed, b"\x07")).resp == AxiResp.SLVERR

    # A read that follows a write sees it, and neither direction starves the other.
    for value in (3, 12, peer.model.state.weights[4, 2]):
        rival = cocotb.start_soon(peer.read(seed))
        await peer.write(weight, value)
        assert (await peer.read(weight), await rival) == (value, design.training.seed)

    # Within a sample the state is refused, and HOLD lets that sample end but no other begin.
    first, second = (peer.tokens(sample) for sample in SAMPLES[:2])
    await peer.source.send(first[:-1])
    await peer.source.wait()
    assert (await peer.read(STATUS), await peer.read(weight)) == (1, "SLVERR")
    assert await peer.write(weight, 0) == AxiResp.SLVERR
    await peer.write(CONTROL, 1)
    await peer.source.send([Token.END.of(), *second])
    await peer.expect(SAMPLES[0])
    await block.tick(200)
    assert (await peer.read(STATUS), await peer.read(CONTROL)) == (0, 1)
    await peer.expect_state()
    await peer.write(CONTROL, 0)
    await peer.expect(SAMPLES[1])

    # A reset abandons a sample, and keeps the memories.
    await peer.source.send(peer.tokens(Sample(SAMPLES[3].stimulus))[:-1])
    await peer.source.wait()
    await block.reset()
    await peer.load_registers()
    await peer.source.send(first)
    await peer.expect(SAMPLES[0])


def test_the_bus_and_the_stream_share_the_core_safely(tmp_path):
    design = small_design(**SIZES, **SHORT)
    run_bench(tmp_path, AxiSystem(target_of(design)), sharing_bench, design)


async def carrying_bench(block, design):
    peer = Peer(block, design)
    seed = peer.map["registers"][0]
    await peer.source.send(peer.tokens(SAMPLES[0]))
    await peer.expect(SAMPLES[0])

    # The interrupt stays low until it is enabled, and a class stays pending until it is cleared.
    assert (await peer.read(PENDING), block.irq) == (CLASSIFIED, 0)
    await peer.write(ENABLE, CLASSIFIED)
    assert (await peer.read(ENABLE), block.irq) == (CLASSIFIED, 1)
    await peer.write(PENDING, CLASSIFIED)
    assert (await peer.read(PENDING), block.irq) == (0, 0)

    # It can be served within a sample, whose results wait, and which has a misplaced token.
    peer.sink.clear_pause_generator()
    peer.sink.pause = True
    await peer.write(ENABLE, RESULT_WAITS)
    *opening, end = peer.tokens(SAMPLES[2])
    await peer.source.send([*opening, Token.INPUT.of(0), end])
    await block.until("irq")
    assert (await peer.read(PENDING), await peer.read(STATUS)) == (RESULT_WAITS, 1)
    await peer.write(ENABLE, FAULT)
    peer.sink.pause = False
    await peer.sink.recv()
    assert (await peer.read(PENDING), block.irq) == (CLASSIFIED | FAULT, 1)

    # A reset brings back the carried registers, and keeps what has been learnt.
    await peer.write(seed["address"], 77)
    assert await peer.read(seed["address"]) == 77
    await block.reset()
    assert (await peer.read(seed["address"]), block.irq) == (seed["value"], 0)
    await peer.source.send(peer.tokens(SAMPLES[3]))
    await peer.expect(SAMPLES[3])
    await peer.expect_state()


def test_a_carried_network_runs_from_reset_and_raises_the_interrupt(tmp_path):
    design = small_design(**SIZES, **SHORT, training__seed=5)
    items = loaded_items(quantise(design), random_state(structure_of(design), 0))
    core = AxiSystem(target_of(design)._replace(carried=Carried(items)))
    run_bench(tmp_path, core, carrying_bench, design)
