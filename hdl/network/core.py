"""The generated core: tokens in, tokens out, and a bus to its state. This file only wires it.

tokens -> intake -> encoder -> pacer -> layer -> ... -> reporter -> read-out -> reporter -> results
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import HOST, Unit, drive, pass_on, taken
from trispike.hdl.lib.relay import relayed
from trispike.hdl.network.encoder import RateEncoder
from trispike.hdl.network.intake import Intake
from trispike.hdl.network.layer import PROBE_CHANNELS, HiddenLayer, Layer
from trispike.hdl.network.pacer import Pacer
from trispike.hdl.network.ports import Item, connect_registers, probe_port, spike_stream
from trispike.hdl.network.random import Dice
from trispike.hdl.network.readout import Readout
from trispike.hdl.network.register_bank import RegisterBank
from trispike.hdl.network.reporter import Reporter
from trispike.hdl.network.unpacker import Unpacker
from trispike.hdl.target import Target
from trispike.model.plan.protocol import Fault


class Core(Unit):
    """host:   the link's or the AXI wrapper's way in
    probe:  every spike and every change to what has been learnt, for `verify`
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        channels = PROBE_CHANNELS * len(target.structure.layers)
        super().__init__({"host": In(HOST), "probe": Out(probe_port(channels))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, host = self.target.structure, wiring.flipped(self.host)
        m.submodules.bank = bank = RegisterBank(self.target)
        m.submodules.intake = intake = Intake(structure)
        m.submodules.pacer = pacer = Pacer(structure.is_clocked)
        m.submodules.reporter = reporter = Reporter(structure.readout.connection.most_count)
        wiring.connect(m, host.bus, bank.bus)
        wiring.connect(m, reporter.results, host.results)
        self._between: list[Any] = [pacer.spikes]  # the streams in which an item may wait
        events = spike_stream().create(path=("events",))
        is_arriving, encoder = self._feed(m, bank, intake, events)
        wiring.connect(m, self._relayed(m, "to_pacer", events), pacer.events)
        layers = self._layers(m, bank, intake, pacer, reporter)
        self._dice(m, bank, intake, encoder, layers)

        is_saturated, sample = Signal(), intake.sample
        saturates = Cat(layer.saturates for layer in layers).any()
        m.d.sync += is_saturated.eq((is_saturated | saturates) & ~reporter.finish)
        waiting = (each.valid for each in self._between)
        is_busy = Cat(intake.closed, is_arriving, *waiting, *(each.busy for each in layers))
        m.d.comb += [
            *drive(
                host, in_sample=intake.open | is_arriving, owes_class=intake.closed | is_arriving
            ),
            *drive(intake, finish=reporter.finish),
            *drive(pacer, continues=sample.continues),
            *drive(
                reporter,
                is_quiet=sample.is_quiet if structure.hidden else 1,
                is_starved=~is_busy.any() | ~intake.open & ~is_arriving,
                faults=intake.faults | Mux(is_saturated, Fault.SATURATED, 0),
            ),
            self.probe.valid.eq(Cat(layer.probe.valid for layer in layers)),
            self.probe.payload.eq(Cat(layer.probe.payload for layer in layers)),
        ]
        m.d.sync += pass_on(bank.answer, host.answer, "valid", "data")
        for layer in layers:
            with m.If(layer.answer.valid):
                m.d.sync += pass_on(layer.answer, host.answer, "valid", "data")
        m.d.sync += drive(
            bank.counted,
            input_events=taken(pacer.spikes) & (pacer.spikes.payload.kind == Item.SPIKE),
            weight_reads=layers[0].activity.reads,
            learning=Cat(layer.activity.learns for layer in layers).any(),
            updates=Cat(layer.activity.updates for layer in layers).any(),
            host_stalls=intake.open & ~reporter.working,
        )
        return m

    def _relayed(self, m: Module, name: str, source: Any) -> Any:
        self._between.append(relayed(m, name, source, self.target.is_spread))
        return self._between[-1]

    def _feed(
        self, m: Module, bank: RegisterBank, intake: Intake, events: Any
    ) -> tuple[Any, RateEncoder | None]:
        """From the host's tokens to `events`. Also gives whether a token awaits the intake."""
        tokens = wiring.flipped(self.host).tokens
        m.submodules.unpacker = unpacker = Unpacker(self.target.structure.has_encoder)
        wiring.connect(m, tokens, unpacker.packed)
        wiring.connect(m, unpacker.tokens, intake.tokens)
        if not self.target.structure.has_encoder:
            wiring.connect(m, intake.events, wiring.flipped(events))
            return unpacker.tokens.valid, None
        m.submodules.encoder = encoder = RateEncoder(self.target.structure)
        connect_registers(m, bank.shared, encoder)
        wiring.connect(m, intake.pixels, encoder.pixels)
        m.d.comb += encoder.encode.eq(intake.encode)
        # An image's START has long passed when the encoder begins.
        with m.If(intake.events.valid):
            wiring.connect(m, intake.events, wiring.flipped(events))
        with m.Else():
            wiring.connect(m, encoder.events, wiring.flipped(events))
        return unpacker.tokens.valid, encoder

    def _dice(
        self,
        m: Module,
        bank: RegisterBank,
        intake: Intake,
        encoder: RateEncoder | None,
        layers: list[Layer],
    ) -> None:
        """The encoder gives way to the first learner, and the read-out learns after both."""
        learners = [each for each in layers[:-1] if each.layer.learns]
        sharing: list[Any] = learners[:1]
        if encoder:
            sharing.insert(0, encoder)
            m.d.comb += [encoder.dice_are_claimed.eq(each.claims_dice) for each in learners[:1]]
        if layers[-1].layer.learns:
            sharing.append(layers[-1])
        for number, users in enumerate(filter(None, [sharing, *([each] for each in learners[1:])])):
            m.submodules[f"dice{number}"] = dice = Dice(len(users))
            m.d.comb += drive(dice, seed=bank.shared.seed, number=intake.sample.number)
            for user, draw in zip(users, dice.draws, strict=True):
                wiring.connect(m, user.draw, draw)

    def _layers(
        self, m: Module, bank: RegisterBank, intake: Intake, pacer: Pacer, reporter: Reporter
    ) -> list[Layer]:
        structure, lanes = self.target.structure, self.target.lanes
        layers: list[Layer] = []
        spikes = pacer.spikes
        for shape in structure.hidden:
            layer = HiddenLayer(
                shape, lanes[shape.number], structure.classes, self.target.is_spread
            )
            m.submodules[f"layer{shape.number}"] = layer
            wiring.connect(m, self._relayed(m, f"to_layer{shape.number}", spikes), layer.spikes)
            layers.append(layer)
            spikes = layer.outputs
        m.submodules.readout = readout = Readout(
            structure.readout, lanes[-1], self.target.is_spread
        )
        wiring.connect(m, self._relayed(m, "to_readout", spikes), reporter.spikes)
        wiring.connect(m, reporter.passed, readout.spikes)
        wiring.connect(m, readout.verdicts, reporter.verdicts)
        layers.append(readout)

        for number, each in enumerate(layers):
            connect_registers(m, getattr(bank, f"registers{number}"), each)
            wiring.connect(m, getattr(bank, f"access{number}"), each.access)
            m.d.comb += [
                *pass_on(
                    intake.sample, each.sample, "number", "label", "continues", "wants_scores"
                ),
                each.is_learning.eq(intake.sample.learners[number]),
            ]
        return layers
