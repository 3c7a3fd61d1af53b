"""The parallel core: tokens in, tokens out, and a bus to its state. This file only wires it."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import HOST, PROBE, Unit, connect_registers, drive, pass_on
from trispike.hdl.network.dense_layer import DenseLayer
from trispike.hdl.network.encoder import RateEncoder
from trispike.hdl.network.input_counter import InputCounter
from trispike.hdl.network.intake import Intake
from trispike.hdl.network.patches.layer import ConvLayer
from trispike.hdl.network.readout import Readout
from trispike.hdl.network.register_bank import RegisterBank
from trispike.hdl.network.reporter import Reporter
from trispike.hdl.network.unpacker import Unpacker
from trispike.hdl.target import Target
from trispike.model.plan.protocol import VALUE_BITS, Probe, Token


class Core(Unit):
    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__({"host": In(HOST), "probe": Out(PROBE)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, host = self.target.structure, wiring.flipped(self.host)
        kind = ConvLayer if structure.is_conv else DenseLayer
        layer = kind(structure, self.target.lanes) if structure.neurons else InputCounter(structure)
        m.submodules.bank = bank = RegisterBank(self.target)
        m.submodules.unpacker = unpacker = Unpacker()
        m.submodules.intake = intake = Intake(structure)
        m.submodules.encoder = encoder = RateEncoder(structure)
        m.submodules.layer = layer
        m.submodules.readout = readout = Readout(structure)
        m.submodules.reporter = reporter = Reporter(structure)
        sample = intake.sample

        connect_registers(m, bank.registers, encoder, layer, readout)
        for ends in (
            (host.bus, bank.bus),
            (bank.access, layer.access, readout.access),
            (host.tokens, unpacker.packed),
            (unpacker.tokens, intake.tokens),
            (intake.pixels, encoder.pixels),
            (layer.spikes, reporter.spikes),
            (layer.features, readout.features),
            (reporter.results, host.results),
        ):
            wiring.connect(m, *ends)
        for source, chosen in ((encoder.events, sample.image), (intake.events, ~sample.image)):
            with m.If(chosen):
                wiring.connect(m, source, layer.events)

        unpacking = unpacker.tokens.valid
        m.d.comb += [
            *drive(host, in_sample=intake.open | unpacking, owes_class=intake.closed | unpacking),
            *drive(intake, finish=reporter.finish),
            *drive(encoder, number=sample.number, encode=intake.encode),
            *drive(layer, number=sample.number, learning=sample.stdp, begin=intake.begin),
            *drive(readout, number=sample.number, label=sample.label, learning=sample.readout),
            *drive(readout, classify=reporter.classify),
            *drive(
                reporter,
                begin=intake.begin,
                quiet=sample.quiet,
                layer_busy=layer.busy,
                starved=layer.waiting & ~intake.closed & ~unpacking,
                readout_busy=readout.busy,
                predicted=readout.predicted,
                has_evidence=readout.has_evidence,
                faults=intake.faults,
            ),
        ]

        m.d.sync += host.answer.valid.eq(0)
        for answer in (bank.answer, layer.answer, readout.answer):
            with m.If(answer.valid):
                m.d.sync += pass_on(answer, host.answer, "valid", "data")
        m.d.sync += pass_on(layer.probe, self.probe, *PROBE.members)
        with m.If(readout.change.valid):
            m.d.sync += self.probe.signal.eq(Probe.READOUT)
            m.d.sync += pass_on(readout.change, self.probe, *readout.change.signature.members)

        events, activity, has_read = layer.events, layer.activity, Signal()
        m.d.sync += has_read.eq(layer.busy & (has_read | activity.reads))
        m.d.sync += drive(
            bank.counted,
            cycles=reporter.working,
            input_events=events.valid & events.ready & (events.payload[VALUE_BITS:] == Token.INPUT),
            integrating=reporter.working & (has_read | activity.reads) & ~activity.learns,
            weight_reads=activity.reads,
            learning=activity.learns,
            updates=layer.probe.valid & (layer.probe.signal == Probe.WEIGHTS),
            reading_out=readout.busy,
            host_stalls=intake.open & ~reporter.working,
        )
        return m
