"""The frames, the UART, and the whole top level at its two pins."""

import cocotb
import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from blocks import PERIOD_NS, run_bench
from cocotb.task import bridge, resume
from cocotb.triggers import ReadOnly, Timer
from cocotbext.uart import UartSink, UartSource
from draws import assert_runs_as_the_model, small_design, structure_of

from trispike.boards.catalogue import target_of
from trispike.hdl.lib.ports import BYTES, Unit
from trispike.hdl.link.frames import FrameReceiver, FrameSender, add_crc
from trispike.hdl.link.serial_link import SerialLink, serial_shape
from trispike.hdl.link.serial_system import SerialSystem
from trispike.hdl.link.slip import SlipDecoder, SlipEncoder
from trispike.hdl.link.uart import Uart, cycles_per_bit
from trispike.hdl.system import System
from trispike.host.driver import Driver
from trispike.host.frames import Frame, payload_of
from trispike.model.network.samples import Learn, Sample
from trispike.model.plan.protocol import Code
from trispike.model.plan.quantise import quantise
from trispike.sim.benches.link import pack
from trispike.sim.stimuli import random_state
from trispike.support.errors import InputError, RunError

CLOCK_HZ = 1e9 / PERIOD_NS
SHAPE = serial_shape(buffer_items=16, slots=1)
AWKWARD = np.array([0xC0DBC0DB, 0xDCDDDBDC, 0, 0xFFFFFFFF, 0xC0], np.uint32)


class Receiver(Unit):
    def __init__(self):
        super().__init__({"line": In(BYTES), "arrivals": Out(SHAPE.arrivals)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.decoder = decoder = SlipDecoder()
        m.submodules.receiver = receiver = FrameReceiver(SHAPE)
        wiring.connect(m, wiring.flipped(self.line), decoder.line)
        add_crc(m, "crc", receiver.crc)
        wiring.connect(m, decoder.frames, receiver.bytes)
        wiring.connect(m, receiver.arrivals, wiring.flipped(self.arrivals))
        return m


class Sender(Unit):
    def __init__(self):
        super().__init__({"departures": In(SHAPE.departures), "line": Out(BYTES)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.sender = sender = FrameSender(SHAPE)
        m.submodules.encoder = encoder = SlipEncoder()
        wiring.connect(m, wiring.flipped(self.departures), sender.departures)
        add_crc(m, "crc", sender.crc)
        wiring.connect(m, sender.bytes, encoder.frames)
        wiring.connect(m, encoder.line, wiring.flipped(self.line))
        return m


async def receiver_bench(block):
    slot = np.full((16, 4), 0xFF, np.uint8)
    block.set(arrivals_listen=1)

    async def store():
        while True:
            await ReadOnly()
            for lane in range(4):
                if block.arrivals_written_bytes >> lane & 1:
                    slot[block.arrivals_position, lane] = block.arrivals_word >> 8 * lane & 255
            await block.tick()

    async def accepted(data):
        await block.send("line", data[:-1])
        await block.send("line", data[-1:], idle=0)
        return block.arrivals_received

    cocotb.start_soon(store())
    for width in (4, 3, 2, 1):
        frame = Frame(0xC0, 2, width, 5, 0xDB00C0DB, payload_of(AWKWARD, width))
        data = pack(frame)
        for place in block.random.sample(range(1, len(data) - 1), 6):
            assert not await accepted(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
            assert not await accepted(data[:place] + data[place + 1 :])
        await block.send("line", data[:12])
        assert await accepted(data)
        assert block.arrivals_sequence == 0xC0
        assert block.arrivals_operation == 2 | width << 8 | 5 << 16
        assert slot.view("<u4").ravel()[:6].tolist() == [frame.argument, *frame.items]
    assert await accepted(pack(Frame(1, 2, 1, 11, 0, bytes(11))))
    assert not await accepted(pack(Frame(1, 2, 1, 12, 0, bytes(12))))
    block.set(arrivals_listen=0)
    assert not await accepted(data)


def test_receiver_takes_only_whole_frames(tmp_path):
    run_bench(tmp_path, Receiver(), receiver_bench)


async def sender_bench(block):
    sent = block.collect("line")
    for width, count in ((1, 5), (4, 5), (3, 0)):
        block.set("departures_", sequence=0xDB, code=3, item_bytes=width, count=count)
        await block.pulse("departures_send", departures_argument=0xC0C0)
        while block.departures_busy or block.line_valid:
            block.set(departures_item=AWKWARD[block.departures_position % 5])
            await block.tick()
        frame = Frame(0xDB, 3, width, count, 0xC0C0, payload_of(AWKWARD[:count], width))
        assert bytes(sent) == pack(frame)
        sent.clear()


def test_sender_matches_the_hosts_framing(tmp_path):
    run_bench(tmp_path, Sender(), sender_bench)


async def one_slot_bench(block):
    """Its receiver and sender share a CRC. A repeat may begin at any moment of the reply."""
    sent, request = block.collect("tx", stall=0), pack(Frame(7, Code.HELLO, 4, 0, 0))
    reply = pack(Frame(7, Code.HELLO, 4, 0, 1 << 16 | SHAPE.most_items))
    counts = []
    for delay in range(40):
        await block.send("rx", request, idle=0)
        await block.tick(delay)
        await block.send("rx", request, idle=0)
        await block.tick(40)
        counts.append(len(sent) // len(reply))
        assert bytes(sent) == counts[-1] * reply
        sent.clear()
    assert counts == sorted(counts) and set(counts) == {1, 2}


def test_with_one_slot_a_request_is_dropped_or_answered_whole(tmp_path):
    run_bench(tmp_path, SerialLink(16, slots=1), one_slot_bench)


async def uart_bench(block):
    received, data = block.collect("received", stall=0), bytes([0, 255, 0x55, 0xC0, 1, 128])
    await block.tick(5)
    block.set(rx=0)
    await block.tick(3)  # a glitch
    block.set(rx=1)
    await block.tick(40)
    for error in (0.975, 1.025):
        source, sink = (
            kind(pin, baud=int(4e6 * error))
            for kind, pin in ((UartSource, block.top.rx), (UartSink, block.top.tx))
        )
        source.write_nowait(data)
        await block.send("send", data)
        await block.tick(400)
        assert bytes(received) == bytes(sink.read_nowait()) == data
        received.clear()


def test_uart_talks_to_a_peer_that_is_off_its_rate(tmp_path):
    run_bench(tmp_path, Uart(CLOCK_HZ, 4_000_000), uart_bench)


def test_uart_refuses_a_rate_that_it_cannot_make():
    with pytest.raises(InputError, match=r"hardware\.baud"):
        cycles_per_bit(25e6, 3_000_000)


class Pins:
    name = "the pins"

    def __init__(self, block, baud):
        self.source, self.sink = (
            UartSource(block.top.rx, baud=baud),
            UartSink(block.top.tx, baud=baud),
        )
        self.source.log.setLevel("WARNING")
        self.sink.log.setLevel("WARNING")

    @resume
    async def write(self, data):
        self.source.write_nowait(data)

    @resume
    async def read(self):
        for _ in range(100):
            if not self.sink.empty():
                break
            await Timer(200 * PERIOD_NS, "ns")
        return bytes(self.sink.read_nowait())


async def pins_bench(block, design):
    pins, state = Pins(block, int(CLOCK_HZ / 8)), random_state(structure_of(design), 0)
    samples = [Sample(np.array([200, 0, 90], np.uint8), n, Learn.BOTH, n % 2) for n in range(3)]
    await pins.source.write(b"\xc0half a frame")
    driver = await bridge(Driver)(pins, quantise(design), state)
    responses = await bridge(assert_runs_as_the_model)(driver, design, state, samples)
    assert all(len(response.spikes) for response in responses) and not driver.link.retries
    await block.reset()
    with pytest.raises(RunError, match="was reset"):
        await bridge(driver.present_all)(samples)


def test_top_level_learns_through_its_uart_pins(tmp_path):
    sizes = {
        "network__inputs": 3,
        "network__neurons": 2,
        "network__classes": 2,
        "encoder__steps": 3,
    }
    design = small_design(
        **sizes, network__step_s=0.3, network__table_steps=4, neuron__threshold=0.5
    )
    system = SerialSystem(System(target_of(design)), CLOCK_HZ, int(CLOCK_HZ / 8))
    run_bench(tmp_path, system, pins_bench, design)
