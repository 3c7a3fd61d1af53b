"""LiteEth from an ECP5's RGMII pins to datagrams, in Migen: it answers ARP and ping by itself.

Its parts are wired here, and not by `LiteEthUDPIPCore`, for two reasons. Only the board's own
subnet may get an answer. And an answer goes to the hardware address that its request came from:
looking that up would hold all else back for most of a second whenever a sender has gone.
"""

import re
from ipaddress import IPv4Interface
from types import SimpleNamespace
from typing import Any

from liteeth import common
from liteeth.core.arp import LiteEthARPRX, LiteEthARPTX
from liteeth.core.icmp import LiteEthICMP
from liteeth.core.ip import LiteEthIP
from liteeth.core.udp import LiteEthUDPRX, LiteEthUDPTX
from liteeth.mac import LiteEthMAC
from liteeth.phy.ecp5rgmii import LiteEthPHYRGMII
from litex.build.lattice.common import lattice_ecp5_trellis_special_overrides
from litex.gen.fhdl.verilog import convert
from litex.soc.interconnect import stream
from migen import Cat, ClockDomain, ClockDomainsRenamer, Constant, If, Module, Mux, Signal
from migen.genlib.resetsync import AsyncResetSynchronizer

from trispike.hdl.lib.cached import kept_on_disk
from trispike.hdl.link.ethernet.datagrams import LENGTH_BITS, PEER
from trispike.hdl.link.ethernet.system import RGMII, STACK_TOP, PhyDelays, mac_address
from trispike.hdl.link.ports import WORD_BYTES
from trispike.model.plan.protocol import UDP_PORT
from trispike.model.plan.registers import WORD_BITS

CROSSING_WORDS = 16  # as deep as a LUT
BACKLOG_WORDS = 64  # a burst of the shortest frames, one a slot, comes faster than it is read
PING_BUFFER_BYTES = 128
LONGEST_PING_BYTES = 104  # with its header; well within the buffer, which must never fill
CREDIT = "// Generated from LiteEth and LiteX, by Florent Kermarrec and others (BSD-2-Clause).\n"


@kept_on_disk
def stack_verilog(address: IPv4Interface, delays: PhyDelays) -> str:
    stack = Stack(address, delays)
    converted = convert(
        stack,
        ios=set(stack.ports),
        name=STACK_TOP,
        special_overrides=lattice_ecp5_trellis_special_overrides,
        regular_comb=False,  # a block for each signal, so that simulators settle
    )
    text = converted.main_source
    # What LiteX puts around the module holds the date.
    module = text[text.index(f"module {STACK_TOP}") : text.rindex("endmodule")]
    return f"{CREDIT}{_with_known_start(module)}endmodule\n"


def _with_known_start(module: str) -> str:
    """For a simulator with unknown values: the memories start at 0, and each block runs once."""
    ports, body = module.split(");", 1)
    body = re.sub(r"^(reg \[\d+:0\] storage\w*_dat\d);", r"\1 = 0;", body, flags=re.M)
    cleared = r"\g<0>\ninitial for (word = 0; word <= \2; word = word + 1) \1[word] = 0;"
    body = re.sub(r"^reg \[\d+:0\] (storage\w*)\[0:(\d+)\];", cleared, body, flags=re.M)
    body = body.replace("always @(*) begin", "always @(*) begin if (at_start) begin end")
    return f"{ports});\ninteger word;\nreg at_start;\ninitial at_start <= 1'b0;{body}"


class Relay(Module):
    """Registers a stream both ways. It leaves out the flag for errors, which nothing reads."""

    def __init__(self, description: Any) -> None:
        self.submodules.buffer = buffer = stream.Buffer(description, pipe_ready=True)
        self.sink = stream.Endpoint(description)
        self.source = buffer.source
        self.comb += self.sink.connect(buffer.sink, omit={"error"})


class Gate(Module):
    """Passes a packet if `admits` holds at its first word, and no more than `most_words` of it."""

    def __init__(self, sink: Any, source: Any, admits: Any, most_words: int | None = None) -> None:
        is_first = Signal(reset=1)
        stays_open = Signal()
        is_open = Mux(is_first, admits, stays_open)
        self.comb += [
            sink.connect(source, omit={"valid", "ready"}),
            source.valid.eq(sink.valid & is_open),
            sink.ready.eq(source.ready | ~is_open),
        ]
        self.sync += If(sink.valid, is_first.eq(sink.ready & sink.last), stays_open.eq(is_open))
        if most_words:
            words = Signal(max=most_words)
            moves = source.valid & source.ready
            self.comb += If(
                (words == most_words - 1) & ~sink.last,
                source.last.eq(1),
                source.last_be.eq(1 << (WORD_BYTES - 1)),
            )
            self.sync += If(
                moves, words.eq(words + 1), If(source.last, words.eq(0), stays_open.eq(0))
            )


class Stack(Module):
    """The PHY's logic, the MAC, ARP, ping and UDP. `EthernetSystem` connects its ports."""

    def __init__(self, address: IPv4Interface, delays: PhyDelays) -> None:
        self.ports: list[Any] = []
        self.address = address
        self.ip_address = int(address.ip)
        self.mac_address = mac_address(address)
        self._add_clocks()
        self._add_mac(delays)
        self._add_arp()
        # LiteEth's ARP table has these two ports.
        self.neighbour = SimpleNamespace(
            request=stream.Endpoint(common.arp_table_request_layout),
            response=stream.Endpoint(common.arp_table_response_layout),
        )
        self.submodules.ip = LiteEthIP(
            self.mac,
            self.mac_address,
            self.ip_address,
            self.neighbour,
            with_broadcast=False,
            dw=WORD_BITS,
        )
        pinger = self._add_ping()
        peer = self._add_udp()
        is_ping = self.ip.tx.buffer.source.protocol == common.icmp_protocol
        self.comb += [
            self.neighbour.request.ready.eq(1),
            self.neighbour.response.valid.eq(1),
            self.neighbour.response.mac_address.eq(Mux(is_ping, pinger, peer)),
        ]

    def _port(self, name: str, bits: int = 1) -> Any:
        self.ports.append(Signal(bits, name_override=name))
        return self.ports[-1]

    def _in_subnet(self, ip_address: Any) -> Any:
        """The address with the subnet's prefix in place of its own: constants need no logic."""
        subnet = self.address.network
        host_bits = subnet.max_prefixlen - subnet.prefixlen
        prefix = Constant(int(subnet.network_address) >> host_bits, subnet.prefixlen)
        return Cat(ip_address[:host_bits], prefix)

    def _is_neighbour(self, ip_address: Any) -> Any:
        """Whether it is a host of the subnet, and so neither its first nor its last address."""
        subnet = self.address.network
        inside = self._in_subnet(ip_address)
        first = int(subnet.network_address)
        last = int(subnet.broadcast_address)
        return (ip_address == inside) & (inside != first) & (inside != last)

    def _add_clocks(self) -> None:
        self.clock_domains.cd_sys = ClockDomain("sys")
        self.clock_domains.cd_core = ClockDomain("core")
        self.comb += [
            self.cd_sys.clk.eq(self._port("stack_clk")),
            self.cd_core.clk.eq(self._port("clk")),
            self.cd_core.rst.eq(self._port("rst")),
        ]
        self.specials += AsyncResetSynchronizer(self.cd_sys, self.cd_core.rst)

    def _add_mac(self, delays: PhyDelays) -> None:
        pins = {
            name: self._port(f"rgmii_{name}", each.shape) for name, each in RGMII.members.items()
        }
        self.submodules.phy = LiteEthPHYRGMII(
            SimpleNamespace(rx=pins["rx_clk"], tx=pins["tx_clk"]),
            SimpleNamespace(**pins),
            tx_delay=delays.tx_s,
            rx_delay=delays.rx_s,
            with_inband_status=False,
        )
        self.submodules.mac = LiteEthMAC(
            self.phy,
            WORD_BITS,
            tx_cdc_depth=CROSSING_WORDS,
            tx_cdc_buffered=True,
            rx_cdc_depth=BACKLOG_WORDS,
            rx_cdc_buffered=True,
        )
        # Without these, `ready` passes all stages in a cycle, and misses 125 MHz on a slow chip.
        self._add_relays(self.mac.core.tx_datapath.pipeline, "eth_tx", after=slice(1, -1))
        self._add_relays(self.mac.core.rx_datapath.pipeline, "eth_rx", after=slice(1, -2))
        self._add_relays(self.mac.core.rx_datapath.pipeline, "sys", after=slice(-2, -1))
        self.sender_mac_address = self.mac.depacketizer.source.sender_mac

    def _add_relays(self, stages: list[Any], domain: str, after: slice) -> None:
        """Puts a relay behind each stage of a LiteEth pipeline that the slice `after` selects."""
        for stage in stages[after]:
            relay = ClockDomainsRenamer(domain)(Relay(stage.source.description))
            self.submodules += relay
            stages.insert(stages.index(stage) + 1, relay)

    def _add_arp(self) -> None:
        own = (self.mac_address, self.ip_address, WORD_BITS)
        self.submodules.arp_rx = arp_rx = LiteEthARPRX(*own)
        self.submodules.arp_tx = arp_tx = LiteEthARPTX(*own)
        port = self.mac.crossbar.get_port(common.ethernet_type_arp, WORD_BITS)
        self.comb += [port.source.connect(arp_rx.sink), arp_tx.source.connect(port.sink)]
        question, answer = arp_rx.source, arp_tx.sink
        is_asked = question.valid & question.request & self._is_neighbour(question.ip_address)
        self.comb += answer.reply.eq(1)
        self.sync += If(answer.valid, answer.valid.eq(~answer.ready)).Else(
            answer.valid.eq(is_asked),
            answer.ip_address.eq(self._in_subnet(question.ip_address)),
            answer.mac_address.eq(question.mac_address),
        )

    def _add_ping(self) -> Any:
        """Returns the hardware address of the host that is being answered."""
        port = self.ip.crossbar.get_port(common.icmp_protocol, WORD_BITS)
        gated = SimpleNamespace(sink=port.sink, source=stream.Endpoint(port.source.description))
        ip = SimpleNamespace(crossbar=SimpleNamespace(get_port=lambda *_: gated))
        self.submodules.icmp = icmp = LiteEthICMP(ip, self.ip_address, WORD_BITS, PING_BUFFER_BYTES)
        # The IP header stands for many cycles before its payload, while its sum is checked.
        is_welcome = Signal()
        is_short = port.source.length <= LONGEST_PING_BYTES
        self.sync += is_welcome.eq(is_short & self._is_neighbour(port.source.ip_address))
        # One that comes while the last is unanswered is dropped, so that nothing waits behind it.
        admits = is_welcome & ~icmp.echo.source.valid
        self.submodules += Gate(port.source, gated.source, admits, LONGEST_PING_BYTES // WORD_BYTES)
        pinger = Signal.like(self.sender_mac_address)
        self.sync += If(gated.source.valid, pinger.eq(self.sender_mac_address))
        return pinger

    def _add_udp(self) -> Any:
        """Returns the hardware address that the next datagram is for."""
        self.submodules.udp_rx = udp_rx = LiteEthUDPRX(self.ip_address, WORD_BITS)
        self.submodules.udp_tx = udp_tx = LiteEthUDPTX(self.ip_address, WORD_BITS)
        port = self.ip.crossbar.get_port(common.udp_protocol, WORD_BITS)
        self.comb += [port.source.connect(udp_rx.sink), udp_tx.source.connect(port.sink)]

        received = udp_rx.source
        arriving = self._crossing("rx", "sys", "core").sink
        is_ours = (received.dst_port == UDP_PORT) & self._is_neighbour(received.ip_address)
        sender = (self._in_subnet(received.ip_address), received.src_port, self.sender_mac_address)
        self.comb += [
            arriving.valid.eq(received.valid & is_ours),
            received.ready.eq(arriving.ready),
            arriving.word.eq(received.data),
            arriving.is_last.eq(received.last),
            arriving.peer.eq(Cat(*sender)),
        ]

        sent = udp_tx.sink
        leaving = self._crossing("tx", "core", "sys", ("length_words", LENGTH_BITS)).source
        peer = {name: leaving.peer[at.offset : at.offset + at.width] for name, at in PEER}
        self.comb += [
            leaving.connect(sent, keep={"valid", "ready"}),
            sent.data.eq(leaving.word),
            sent.last.eq(leaving.is_last),
            sent.last_be.eq(leaving.is_last << (WORD_BYTES - 1)),
            sent.length.eq(leaving.length_words * WORD_BYTES),
            sent.src_port.eq(UDP_PORT),
            sent.dst_port.eq(peer["port"]),
            sent.ip_address.eq(self._in_subnet(peer["ip_address"])),
        ]
        return peer["mac_address"]

    def _crossing(self, name: str, origin: str, goal: str, *more: tuple[str, int]) -> Any:
        """A queue between two clocks. Its end in the core's clock becomes the ports `name`_*."""
        fields = [("word", WORD_BITS), ("is_last", 1), ("peer", PEER.size), *more]
        crossing = stream.ClockDomainCrossing(fields, origin, goal, CROSSING_WORDS, buffered=True)
        self.submodules += crossing
        is_output = goal == "core"
        end = crossing.source if is_output else crossing.sink
        for field, bits in (("valid", 1), ("ready", 1), *fields):
            inner = getattr(end, field)
            outer = self._port(f"{name}_{field}", bits)
            leaves_the_stack = not is_output if field == "ready" else is_output
            self.comb += outer.eq(inner) if leaves_the_stack else inner.eq(outer)
        return crossing
