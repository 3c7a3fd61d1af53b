"""Proofs for all time and any input. Each is shown to fail once the design is weakened."""

import inspect
import zlib

import pytest
from amaranth import Cat, ClockSignal, Const, DomainRenamer, Mux, Signal, signed
from amaranth.hdl import Fragment
from amaranth.lib import wiring
from draws import small_design
from proofs import Proof

from trispike.boards.catalogue import target_of
from trispike.hdl.lib.pipeline import Pipeline, Staged
from trispike.hdl.lib.ports import BYTES
from trispike.hdl.lib.relay import Relay
from trispike.hdl.link import frames, slip
from trispike.hdl.link.axi import system as axi
from trispike.hdl.link.request_queue import RequestQueue
from trispike.hdl.link.serial_link import serial_shape
from trispike.hdl.network import neurons, rule
from trispike.hdl.network.core import Core
from trispike.hdl.network.emitter import Emitter
from trispike.hdl.network.encoder import RateEncoder
from trispike.hdl.network.intake import Intake
from trispike.hdl.network.lanes import drive_shape
from trispike.hdl.network.pacer import Pacer
from trispike.hdl.network.ports import registers_port
from trispike.hdl.network.reporter import Reporter
from trispike.hdl.network.unpacker import Unpacker
from trispike.hdl.target import Lanes
from trispike.model.plan.protocol import BUFFER_ITEMS, FRAME_END
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import CLOCK_BITS, RuleShape

LEAK_BITS = 2
NEVER = Const(0)
SMALLEST = {"network__inputs": 2, "network__neurons": 2, "synapse__weight_bits": 1}


def structure_of(**keys):
    return quantise(small_design(**SMALLEST | keys)).structure


def weakened(thing, sound, broken):
    """A class or function as it would be after one edit to its file."""
    source, names = inspect.getsource(inspect.getmodule(thing)), {}
    assert sound in source
    exec(source.replace(sound, broken), names)
    return names[thing.__name__]


def keeps_its_offer(proof, valid, ready, *payload, excused=NEVER):
    """The rule of a handshake: an offer stands, unchanged, until it is taken."""
    waiting = proof.past(valid & ~ready & ~excused)
    return valid & (Cat(payload) == proof.past(Cat(payload))), waiting


def stream_proof(component, name, excuse=lambda component: NEVER):
    proof = Proof()
    proof.m.submodules.block, port = component, getattr(component, name)
    proof.any_inputs(component)
    excused = excuse(component)
    proof.claim(*keeps_its_offer(proof, port.valid, port.ready, port.payload, excused=excused))
    return proof


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: Unpacker(2), "tokens"),
        (lambda: Intake(structure_of()), "events"),
        (lambda: RateEncoder(structure_of()), "events"),
        (lambda: RateEncoder(structure_of(), drawers=2), "events"),
        (lambda: Pacer(is_clocked=True), "spikes"),
        (lambda: Emitter(structure_of().first, Lanes(2, 2)), "spikes"),
        (lambda: Reporter(most_count=3), "results"),
        (lambda: frames.FrameSender(serial_shape(16, 1)), "bytes"),
        (lambda: Relay(BYTES), "outlet"),
    ],
    ids=[
        "unpacker",
        "intake",
        "encoder",
        "drawers",
        "pacer",
        "emitter",
        "reporter",
        "sender",
        "relay",
    ],
)
def test_a_stream_keeps_its_offer(make, name):
    assert stream_proof(make(), name).holds()


def test_a_requests_items_keep_their_offer_while_they_are_fed():
    proof, queue = Proof(), RequestQueue(serial_shape(8, 2))
    proof.m.submodules.queue, words = queue, queue.contents.words
    proof.any_inputs(queue)
    excused = ~queue.contents.feed
    proof.claim(*keeps_its_offer(proof, words.valid, words.ready, words.payload, excused=excused))
    assert proof.holds()


def test_a_stream_that_ignores_back_pressure_fails():
    hasty = weakened(Unpacker, "~tokens.valid | tokens.ready", "~tokens.valid | packed.valid")
    assert not stream_proof(hasty(2), "tokens").holds()


def axi_proof(monkeypatch, bridge=axi.LiteBridge):
    """Whatever the core does, so long as its results keep their offer, as the reporter's do."""
    proof, target = Proof(), target_of(small_design(**SMALLEST))
    core = proof.any_block(Core)
    monkeypatch.setattr(axi, "make_core", core)
    monkeypatch.setattr(axi, "LiteBridge", bridge)
    system = axi.AxiSystem(target)
    proof.m.submodules.system = Fragment.get(DomainRenamer("axi")(system), None)
    bus, results, sink = system.s_axil, core.made.host.results, system.m_axis
    proof.any_inputs(system)
    proof.inputs = [port for port in proof.inputs if port is not system.aclk]
    proof.m.d.comb += system.aclk.eq(ClockSignal())
    proof.assume(system.aresetn)
    proof.assume(*keeps_its_offer(proof, results.valid, results.ready, results.payload))
    for valid, ready in (
        (bus.awvalid, bus.awready),
        (bus.wvalid, bus.wready),
        (bus.arvalid, bus.arready),
    ):
        proof.assume(*keeps_its_offer(proof, valid, ready))
    proof.claim(*keeps_its_offer(proof, sink.tvalid, sink.tready, sink.tdata, sink.tlast))
    proof.claim(*keeps_its_offer(proof, bus.bvalid, bus.bready, bus.bresp))
    proof.claim(*keeps_its_offer(proof, bus.rvalid, bus.rready, bus.rdata, bus.rresp))
    # One reply to each request, and none before it.
    for asked, answer, answered in (
        (bus.awvalid & bus.awready, bus.bvalid, bus.bready),
        (bus.wvalid & bus.wready, bus.bvalid, bus.bready),
        (bus.arvalid & bus.arready, bus.rvalid, bus.rready),
    ):
        owed = Signal()
        proof.m.d.sync += owed.eq((owed | asked) & ~(answer & answered))
        proof.claim(owed, when=answer)
        proof.claim(~owed, when=asked)
    host = core.made.host
    proof.assume(~host.answer.valid, when=host.bus.write)
    proof.claim(*keeps_its_offer(proof, host.tokens.valid, host.tokens.ready, host.tokens.payload))
    proof.claim(~host.tokens.valid, when=host.bus.seek | host.bus.read | host.bus.write)
    return proof


def test_the_axi_ports_keep_the_protocol(monkeypatch):
    assert axi_proof(monkeypatch).holds()


def test_a_bridge_that_lets_tokens_pass_an_access_fails(monkeypatch):
    hasty = weakened(axi.LiteBridge, "~self.token_waits & may_follow", "may_follow")
    assert not axi_proof(monkeypatch, hasty).holds()


def decoder_proof(make_receiver):
    proof, decoder = Proof(), slip.SlipDecoder()
    receiver, line = make_receiver(serial_shape(BUFFER_ITEMS, 1)), decoder.line
    proof.m.submodules.decoder, proof.m.submodules.receiver = decoder, receiver
    arrivals = receiver.arrivals
    frames.add_crc(proof.m, "crc", receiver.crc)
    wiring.connect(proof.m, decoder.frames, receiver.bytes)
    proof.any_inputs(decoder)
    proof.m.d.comb += arrivals.listen.eq(proof.any_value(1))
    ended = proof.past(line.valid & (line.payload == FRAME_END))
    progress = Cat(decoder.is_escaped, receiver.is_spoilt, receiver.length, receiver.place)
    proof.claim(line.ready)
    proof.claim(~progress.any() & (receiver.crc.crc == zlib.crc32(b"")), when=ended)
    proof.claim(arrivals.position == 0, when=ended)
    proof.claim(ended, when=arrivals.received)
    proof.claim(arrivals.position < BUFFER_ITEMS, when=arrivals.written_bytes.any())
    return proof


def test_an_end_byte_always_returns_the_decoder_to_idle():
    assert decoder_proof(frames.FrameReceiver).holds()


def test_a_decoder_that_stays_spoilt_fails():
    stubborn = weakened(frames.FrameReceiver, "self.is_spoilt.eq(0)", "[]")
    assert not decoder_proof(stubborn).holds()


class Unclocked(Pipeline):
    """The same arithmetic within one cycle."""

    def _register(self, name, value, reset_less):
        return value


def trace_proof(monkeypatch, apply_rule):
    """For any history and any decay of at most one, a spike gives the exact sum or the top."""
    proof, pipe, shape = Proof(), Unclocked(), RuleShape.of(table_steps=16, fraction_bits=4)
    layer, one, factors = structure_of().first._replace(rule=shape), 1 << shape.fraction_bits, []

    def any_decay(*_, **__):
        bits = shape.fraction_bits + 1
        both = proof.any_memory(4, 2 * bits)
        for which in range(2):
            factors.append(both.data.word_select(which, bits))
            proof.assume(factors[-1] <= one)
        return both

    monkeypatch.setitem(apply_rule.__globals__, "loaded_table", any_decay)
    registers = registers_port(layer, rule.RULE_REGISTERS).create()
    on_post, nearest = (proof.any_value(1) for _ in range(2))
    proof.m.d.comb += registers.nearest.eq(nearest)
    histories = [Staged(proof.any_value(rule.history_layout(layer).size)) for _ in range(2)]
    held = rule.PassInputs(registers, None, Const(0, CLOCK_BITS), on_post)
    ((_, new),) = apply_rule(proof.m, pipe, layer, held, histories[:1], histories[1])
    top = (1 << shape.trace_bits) - 1
    for side, history in enumerate(histories):
        for which in range(2):
            old, written = (
                staged.value[CLOCK_BITS:].word_select(which, shape.trace_bits)
                for staged in (history, new)
            )
            factor = factors[2 * (1 - side) + which]  # the rule reads the post side's table first
            decayed = (old * factor + one // 2) >> shape.fraction_bits
            exact = Mux(nearest, 0, decayed) + one
            proof.claim(written == Mux(exact > top, top, exact), when=on_post == side)
    proof.m.submodules.pipe = pipe
    return proof


def test_a_trace_saturates_and_never_wraps(monkeypatch):
    assert trace_proof(monkeypatch, rule.apply_rule).holds()


def test_a_trace_without_its_limit_fails(monkeypatch):
    wrapping = weakened(rule.apply_rule, "saturated(t, unsigned(trace_bits))", "t[:trace_bits]")
    assert not trace_proof(monkeypatch, wrapping).holds()


def potential_proof(monkeypatch, keys, integrate=neurons.integrate, lost_bits=0):
    """One update from any state that the last can leave."""
    proof, pipe, layer = Proof(), Unclocked(), structure_of(**keys).first
    potential_bits = layer.neuron.potential_bits - lost_bits
    layer = layer._replace(neuron=layer.neuron._replace(potential_bits=potential_bits))
    neuron, shape = layer.neuron, neurons.potential_shape(layer)
    monkeypatch.setitem(integrate.__globals__, "DECAY_BITS", LEAK_BITS)
    leak, bias = proof.any_value(LEAK_BITS + 1), proof.any_value(neuron.threshold_bits)
    before, drive = proof.any_value(shape), proof.any_value(drive_shape(layer))
    proof.assume(leak <= 1 << LEAK_BITS)
    own = {"potential_decays": Staged(leak), "biases": Staged(bias)} if neuron.is_clocked else {}
    common = neurons.Common(None, None, leak, None)
    state, is_saturated = integrate(
        pipe, layer, common, {"potential": Staged(before)}, own, Staged(drive)
    )
    proof.m.submodules.pipe = pipe

    is_leaky = neuron.has_leak or neuron.leak_steps
    exact = (before * leak >> LEAK_BITS if is_leaky else before) + (drive << neuron.fraction_bits)
    exact += bias.as_signed() if neuron.has_bias else Const(0, signed(1))
    floor, top = -(1 << neuron.threshold_bits), (1 << potential_bits) - 1
    exact = Mux(exact < floor, floor, exact)
    if neuron.is_clocked:
        proof.claim(is_saturated.value == (exact > top))
        exact = Mux(exact > top, top, exact)
    else:  # a neuron above the highest threshold and adaptation has fired, and been reset
        proof.assume(before <= 2 * ((1 << neuron.threshold_bits) - 1))
    proof.claim(state["potential"].value == exact)
    return proof


PLAIN = {"synapse__signed": True, "synapse__weight_bits": 2}
CLOCKED = PLAIN | {"neuron__bias": 0.1, "neuron__leak_tau_s": 0.03}


@pytest.mark.parametrize("keys", [{}, PLAIN, {"neuron__leak_tau_s": 0.03}, CLOCKED])
def test_a_potential_is_exact_or_stops_and_says_so(keys, monkeypatch):
    assert potential_proof(monkeypatch, keys).holds()


def test_a_potential_that_is_too_narrow_fails(monkeypatch):
    assert not potential_proof(monkeypatch, PLAIN, lost_bits=1).holds()


def test_a_potential_that_wraps_fails(monkeypatch):
    wrapping = weakened(neurons.integrate, "saturated(v, shape), value", "fitted(v, shape), value")
    assert not potential_proof(monkeypatch, CLOCKED, wrapping).holds()
