"""The generated core: tokens in, tokens out, and a bus to its state. This file only wires it.

tokens -> intake -> encoder -> pacer -> layer -> ... -> reporter -> read-out -> reporter -> results
"""

from itertools import zip_longest
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import HOST, Unit, drive, first_valid, pass_on, taken
from trispike.hdl.lib.relay import relayed
from trispike.hdl.network.encoder import RateEncoder
from trispike.hdl.network.intake import Intake
from trispike.hdl.network.layer import HiddenLayer, Layer, probe_channels
from trispike.hdl.network.lobby import Lobby
from trispike.hdl.network.pacer import Pacer
from trispike.hdl.network.patches.layer import PatchLayer
from trispike.hdl.network.ports import Item, connect_registers, probe_port, spike_stream
from trispike.hdl.network.random import Dice
from trispike.hdl.network.readout import Readout
from trispike.hdl.network.register_bank import RegisterBank
from trispike.hdl.network.reporter import Reporter
from trispike.hdl.network.signals import SignalEncoder
from trispike.hdl.network.tutor import Tutor
from trispike.hdl.network.tutored import GatedLayer, TutoredReadout, join_tutor
from trispike.hdl.network.unpacker import Unpacker
from trispike.hdl.target import Target
from trispike.model.plan.protocol import Fault
from trispike.model.plan.structure import LayerShape


def _hidden_layer(target: Target, shape: LayerShape) -> Layer:
    if shape.is_patches:
        return PatchLayer(target)
    if shape.is_gated:
        return GatedLayer(target, shape)
    return HiddenLayer(target, shape)


class Core(Unit):
    """The spiking network: it takes samples as tokens, learns from them, and answers with a class.

    host:   the tokens, the results, and the bus to the registers and memories
    probe:  every spike and every change to what has been learnt, for `verify`
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        channels = sum(map(probe_channels, target.built.layers, target.lanes))
        super().__init__({"host": In(HOST), "probe": Out(probe_port(channels))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, host = self.target.built, wiring.flipped(self.host)
        m.submodules.bank = bank = RegisterBank(self.target)
        m.submodules.pacer = pacer = Pacer(structure.is_clocked)
        m.submodules.reporter = reporter = Reporter(
            structure.readout.connection.most_count, structure.first.step_bits
        )
        wiring.connect(m, host.bus, bank.bus)
        wiring.connect(m, reporter.results, host.results)
        self._streams_between: list[Any] = [pacer.spikes]  # the streams in which an item may wait
        self._tutor = Tutor(structure) if structure.learns_by_error else None
        is_arriving, intake, running = self._take_in(m, bank)
        events, encoder = self._encode(m, bank, intake, running)
        wiring.connect(m, self._relayed(m, "to_pacer", events), pacer.events)
        layers = self._layers(m, bank, running.sample, pacer, reporter)
        self._dice(m, bank, running.sample, encoder, layers)

        sample = running.sample
        is_saturated = Signal()
        saturates = Cat(layer.saturates for layer in layers).any()
        m.d.sync += is_saturated.eq((is_saturated | saturates) & ~reporter.finish)
        is_open, is_closed = intake.open, intake.closed
        if running is not intake:
            is_open |= running.open
            is_closed |= running.owes_class
        waiting = (each.valid for each in self._streams_between)
        is_busy = Cat(is_closed, is_arriving, *waiting, *(each.busy for each in layers))
        faults = running.faults | Mux(is_saturated, Fault.SATURATED, 0)
        if self._tutor:
            is_busy = Cat(is_busy, self._tutor.busy)
            faults |= Mux(self._tutor.is_refused, Fault.OUT_OF_RANGE, 0)
        m.d.comb += [
            *drive(host, in_sample=is_open | is_arriving, owes_class=is_closed | is_arriving),
            *drive(running, finish=reporter.finish),
            *drive(pacer, continues=sample.continues),
            *drive(
                reporter,
                is_quiet=sample.is_quiet if structure.hidden else 1,
                is_starved=~is_busy.any() | (~is_open & ~is_arriving),
                faults=faults,
            ),
            self.probe.valid.eq(Cat(layer.probe.valid for layer in layers)),
            self.probe.payload.eq(Cat(layer.probe.payload for layer in layers)),
        ]
        m.d.sync += first_valid(host.answer, [*(layer.answer for layer in layers), bank.answer])
        m.d.sync += drive(
            bank.counted,
            input_events=taken(pacer.spikes) & (pacer.spikes.payload.kind == Item.SPIKE),
            weight_reads=layers[0].activity.reads,
            learning=Cat(layer.activity.learns for layer in layers).any(),
            updates=Cat(layer.activity.updates for layer in layers).any(),
            host_stalls=is_open & ~reporter.working,
        )
        return m

    def _relayed(self, m: Module, name: str, source: Any) -> Any:
        self._streams_between.append(relayed(m, name, source, self.target.is_spread))
        return self._streams_between[-1]

    def _take_in(self, m: Module, bank: RegisterBank) -> tuple[Any, Intake, Intake | Lobby]:
        """Adds the blocks that check the host's tokens.

        Returns whether a token is on its way to the intake, the intake itself, and the block that
        holds the running sample: the lobby if there is one, and otherwise the intake again.
        """
        structure, preloads = self.target.built, self.target.preloads
        m.submodules.unpacker = unpacker = Unpacker(
            structure.inputs, structure.has_encoder, preloads
        )
        m.submodules.intake = intake = Intake(structure, takes_pairs=preloads)
        tokens, is_arriving = wiring.flipped(self.host).tokens, unpacker.tokens.valid
        if structure.signal.channels:
            m.submodules.signals = signals = SignalEncoder(structure.first)
            wiring.connect(m, bank.access0, signals.access)
            wiring.connect(m, tokens, signals.readings)
            tokens, is_arriving = signals.tokens, is_arriving | signals.busy
        wiring.connect(m, tokens, unpacker.packed)
        wiring.connect(m, unpacker.tokens, intake.tokens)
        wiring.connect(m, unpacker.second, intake.second)
        if not preloads:
            return is_arriving, intake, intake
        m.submodules.lobby = lobby = Lobby(structure, self.target.overlaps)
        wiring.connect(m, intake.sample, lobby.waiting)
        wiring.connect(m, intake.events, lobby.arrivals)
        m.d.comb += drive(lobby, intake_closed=intake.closed, intake_faults=intake.faults)
        m.d.comb += intake.finish.eq(lobby.releases)
        return is_arriving, intake, lobby

    def _encode(
        self, m: Module, bank: RegisterBank, intake: Intake, running: Intake | Lobby
    ) -> tuple[Any, RateEncoder | None]:
        """Returns one stream of the encoder's spikes and the host's own, and the encoder if any."""
        if not self.target.built.has_encoder:
            return running.events, None
        m.submodules.encoder = encoder = RateEncoder(
            self.target.built, self.target.drawers, self.target.is_folded
        )
        connect_registers(m, bank.shared, encoder)
        wiring.connect(m, intake.pixels, encoder.pixels)
        m.d.comb += encoder.encode.eq(running.encode)
        if running is not intake:
            is_end = encoder.events.payload.kind == Item.END
            m.d.sync += running.is_encoded.eq(taken(encoder.events) & is_end)
        events = spike_stream().create(path=("events",))
        # An image's START has long passed when the encoder begins.
        with m.If(running.events.valid):
            wiring.connect(m, running.events, wiring.flipped(events))
        with m.Else():
            wiring.connect(m, encoder.events, wiring.flipped(events))
        return events, encoder

    def _dice(
        self,
        m: Module,
        bank: RegisterBank,
        sample: Any,
        encoder: RateEncoder | None,
        layers: list[Layer],
    ) -> None:
        """Gives dice to each block that draws random numbers.

        The encoder, the first layer that learns and the read-out share theirs: the encoder gives
        way to that layer, and the read-out learns only when both have finished. Any other layer has
        its own.
        """
        learning = [each for each in layers[:-1] if each.layer.learns]
        sharing: list[Any] = learning[:1]
        if encoder:
            sharing.insert(0, encoder)
            for layer in learning[:1]:
                m.d.comb += encoder.dice_are_claimed.eq(layer.claims_dice)
                m.d.comb += layer.dice_are_busy.eq(encoder.holds_dice)
        if layers[-1].layer.learns:
            sharing.append(layers[-1])
        shared = zip_longest(*(user.draws for user in sharing))
        sets = [[draw for draw in draws if draw] for draws in shared]
        sets += [[draw] for layer in learning[1:] for draw in layer.draws]
        for number, draws in enumerate(sets):
            m.submodules[f"dice{number}"] = dice = Dice(len(draws), self.target.is_folded)
            m.d.comb += drive(dice, seed=bank.shared.seed, number=sample.number)
            for ends in zip(draws, dice.draws, strict=True):
                wiring.connect(m, *ends)

    def _layers(
        self, m: Module, bank: RegisterBank, sample: Any, pacer: Pacer, reporter: Reporter
    ) -> list[Layer]:
        """Chains the hidden layers and the read-out, through the tutor if there is one."""
        layers: list[Layer] = []
        spikes, tutor = pacer.spikes, self._tutor
        if tutor:
            wiring.connect(m, spikes, tutor.paced)
            spikes = tutor.spikes
        for shape in self.target.built.hidden:
            layer = _hidden_layer(self.target, shape)
            m.submodules[f"layer{shape.number}"] = layer
            wiring.connect(m, self._relayed(m, f"to_layer{shape.number}", spikes), layer.spikes)
            layers.append(layer)
            spikes = layer.outputs
        readout = TutoredReadout(self.target) if tutor else Readout(self.target)
        m.submodules.readout = readout
        verdicts = readout.verdicts
        if tutor:
            wiring.connect(m, spikes, tutor.outputs)
            wiring.connect(m, verdicts, tutor.judged)
            spikes, verdicts = tutor.features, tutor.verdicts
        wiring.connect(m, self._relayed(m, "to_readout", spikes), reporter.spikes)
        wiring.connect(m, reporter.passed, readout.spikes)
        wiring.connect(m, verdicts, reporter.verdicts)
        layers.append(readout)

        for number, each in enumerate(layers):
            connect_registers(m, getattr(bank, f"registers{number}"), each)
            wiring.connect(m, getattr(bank, f"access{number}"), each.access)
            m.d.comb += pass_on(sample, each.sample, *each.sample.signature.members)
            m.d.comb += each.is_learning.eq(sample.learners[number])
        if tutor:
            m.submodules.tutor = tutor
            join_tutor(m, tutor, sample, layers)
        return layers
