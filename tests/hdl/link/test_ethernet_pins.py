"""The generated system at its RGMII pins, against cocotbext-eth. Packets follow their RFCs."""

import struct
from ipaddress import IPv4Address
from pathlib import Path

import numpy as np
import pytest
from blocks import run_bench
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import Timer
from cocotbext.eth import GmiiFrame, RgmiiSink, RgmiiSource
from draws import assert_runs_as_the_model, small_design, structure_of

from trispike.boards.catalogue import target_of
from trispike.hdl.link.ethernet.system import EthernetSystem, PhyDelays
from trispike.host.datagram_link import DatagramLink
from trispike.host.driver import Driver
from trispike.host.frames import DATAGRAM
from trispike.model.network.samples import Learn, Sample
from trispike.model.plan.protocol import DATAGRAM_ITEMS, DATAGRAM_REPLY_ITEMS, UDP_PORT, Code, Token
from trispike.model.plan.quantise import quantise
from trispike.sim.stimuli import random_state

BOARD_IP, BOARD_MAC = "10.1.2.77", bytes.fromhex("02540a01024d")
HOST_IP, HOST_MAC, HOST_PORT = "10.1.2.65", bytes.fromhex("02aabbccdd01"), 40001
OTHER_IP, OTHER_MAC = "10.1.2.126", bytes.fromhex("02aabbccdd02")
# The subnet is 10.1.2.64/26.
OUTSIDERS = ("10.1.2.63", "10.1.2.129", "11.1.2.65", "10.1.2.64", "10.1.2.127")
ARP, IP, ICMP, UDP = 0x806, 0x800, 1, 17
KNOCK = DATAGRAM.pack(1, Code.KNOCK, 4, 0, 0)


def checksum(data):
    total = sum(np.frombuffer(data + bytes(len(data) % 2), ">u2").tolist())
    return (-total % 0xFFFF).to_bytes(2)


def arp(operation, mac, ip, target_mac, target_ip):
    head = struct.pack("!HHHBBH", ARP, 1, IP, 6, 4, operation)
    return head + mac + IPv4Address(ip).packed + target_mac + IPv4Address(target_ip).packed


def ip_packet(protocol, payload, sender=HOST_IP, receiver=BOARD_IP):
    head = struct.pack("!BBHIBB", 0x45, 0, 20 + len(payload), 0, 128, protocol)
    addresses = IPv4Address(sender).packed + IPv4Address(receiver).packed
    return IP.to_bytes(2) + head + checksum(head + addresses) + addresses + payload


def ping(kind, data):
    rest = b"\x12\x34\x00\x07" + data
    return bytes([kind, 0]) + checksum(bytes([kind, 0]) + rest) + rest


def udp(payload, sender_port=HOST_PORT, port=UDP_PORT):
    return struct.pack("!HHHH", sender_port, port, 8 + len(payload), 0) + payload


class Wire:
    name = "the pins"

    def __init__(self, top):
        self.source = RgmiiSource(top.rgmii_rx_data, top.rgmii_rx_ctl, top.rgmii_rx_clk)
        self.sink = RgmiiSink(top.rgmii_tx_data, top.rgmii_tx_ctl, top.rgmii_tx_clk)
        self.source.log.setLevel("WARNING")
        self.sink.log.setLevel("WARNING")

    def put(self, packet, mac=HOST_MAC, to=BOARD_MAC):
        self.source.send_nowait(GmiiFrame.from_payload(to + mac + packet))

    async def take(self, within_us=3):
        await self.source.wait()
        for _ in range(10 * within_us):
            if not self.sink.empty():
                frame = self.sink.recv_nowait()
                assert frame.check_fcs() and len(frame.get_payload()) >= 60
                return bytes(frame.get_payload())
            await Timer(100, "ns")
        return b""

    async def expect(self, packet, mac=HOST_MAC):
        wanted = mac + BOARD_MAC + packet
        assert (await self.take())[: len(wanted)] == wanted

    @resume
    async def send(self, datagram):
        self.put(ip_packet(UDP, udp(datagram)))

    @resume
    async def receive(self, timeout_s):
        frame = await self.take(within_us=400)
        datagram = frame[42 : 34 + int.from_bytes(frame[38:40])]
        packet = ip_packet(UDP, udp(datagram, UDP_PORT, HOST_PORT), BOARD_IP, HOST_IP)
        assert frame.startswith(HOST_MAC + BOARD_MAC + packet)
        return datagram


async def started(block):
    Clock(block.top.rgmii_rx_clk, 8, "ns", impl="gpi").start()
    Clock(block.top.stack_clk, 25, "ns", impl="gpi").start()
    await block.until("rgmii_rst_n")
    await block.tick(20)
    return Wire(block.top)


async def answers_arp_and_ping(wire):
    wire.put(arp(1, HOST_MAC, HOST_IP, bytes(6), BOARD_IP), to=b"\xff" * 6)
    await wire.expect(arp(2, BOARD_MAC, BOARD_IP, HOST_MAC, HOST_IP))
    for size in (0, 32, 56, 57, 96):
        data = bytes(range(size))
        wire.put(ip_packet(ICMP, ping(8, data), OTHER_IP), OTHER_MAC)
        await wire.expect(ip_packet(ICMP, ping(0, data), BOARD_IP, OTHER_IP), OTHER_MAC)


async def answers_nothing_else(wire):
    for outsider in OUTSIDERS:
        wire.put(arp(1, HOST_MAC, outsider, bytes(6), BOARD_IP))
        wire.put(ip_packet(ICMP, ping(8, bytes(32)), outsider))
        wire.put(ip_packet(UDP, udp(KNOCK), outsider))
    wire.put(arp(1, HOST_MAC, HOST_IP, bytes(6), OTHER_IP))
    wire.put(arp(2, HOST_MAC, HOST_IP, BOARD_MAC, BOARD_IP))
    for receiver in (OTHER_IP, "10.1.2.127", "255.255.255.255"):
        wire.put(ip_packet(UDP, udp(KNOCK), receiver=receiver))
    wire.put(ip_packet(UDP, udp(KNOCK, port=UDP_PORT + 1)))
    for payload in (b"", b"?", KNOCK[:-1] + b"?", KNOCK + b"more"):
        wire.put(ip_packet(UDP, udp(payload)))
    wire.put(ip_packet(6, bytes(40)))
    wire.put(ip_packet(ICMP, ping(8, bytes(200))))
    wire.put(b"\x86\xdd" + bytes(60))  # IPv6
    assert not await wire.take()


async def outlives_damage(wire):
    """A frame that is cut short may take the next with it, but no more."""
    whole = ip_packet(ICMP, ping(8, bytes(56)))
    for size in (1, 11, 25, 29, 40):
        wire.source.send_nowait(GmiiFrame.from_raw_payload(BOARD_MAC + HOST_MAC + whole[:size]))
        wire.put(whole)
    wire.put(whole + bytes(200))  # longer than it says
    for _ in range(4):
        wire.put(whole)
    while await wire.take():
        pass


async def pins_bench(block, design):
    wire, state = await started(block), random_state(structure_of(design), 0)
    await answers_arp_and_ping(wire)
    await answers_nothing_else(wire)
    await outlives_damage(wire)
    await answers_arp_and_ping(wire)

    driver = await bridge(Driver)(DatagramLink(wire), quantise(design), state)
    samples = [Sample(np.array([200, 0, 90], np.uint8), n, Learn.BOTH, n % 2) for n in range(3)]
    responses = await bridge(assert_runs_as_the_model)(driver, design, state, samples)
    assert all(len(response.spikes) for response in responses)

    # The longest requests back to back, and the longest reply.
    sample = [Token.BEGIN.of(), Token.END.of()]
    tokens = [Token.NUMBER.of()] * 3 * DATAGRAM_ITEMS + sample * (DATAGRAM_REPLY_ITEMS // 2 + 1)
    owed = DATAGRAM_REPLY_ITEMS // 2 + 1
    assert len(await bridge(driver.stream)(np.array(tokens, np.uint32), owed)) == 2 * owed
    # The shortest, likewise.
    assert len(await bridge(driver._exchange)([(Code.READ, 0, 1)] * 16)) == 16 * 4
    assert not driver.link.retries

    wire.put(ip_packet(UDP, udp(KNOCK), OTHER_IP), OTHER_MAC)
    busy = DATAGRAM.pack(1, Code.BUSY, 4, 0, int(IPv4Address(HOST_IP)))
    await wire.expect(ip_packet(UDP, udp(busy, UDP_PORT, HOST_PORT), BOARD_IP, OTHER_IP), OTHER_MAC)


@pytest.mark.slow
def test_the_pins_answer_arp_ping_and_the_driver(tmp_path):
    design = small_design(
        network__inputs=3,
        network__neurons=2,
        network__classes=2,
        network__step_s=0.3,
        network__table_steps=4,
        encoder__steps=3,
        neuron__threshold=0.5,
        hardware__board="ecpix5-85f",
        hardware__link="ethernet",
        hardware__address=f"{BOARD_IP}/26",
    )
    # cocotbext-eth stands for a PHY that delays what it sends, as the ECPIX-5's does.
    system = EthernetSystem(target_of(design), PhyDelays(tx_s=2e-9, rx_s=0))
    (tmp_path / "stack.v").write_text(system.stack_verilog())
    sources = [Path(__file__).with_name("ecp5_pads.v"), tmp_path / "stack.v"]
    run_bench(tmp_path, system, pins_bench, design, sources=sources)
