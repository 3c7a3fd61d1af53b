"""The INA226: trigger one conversion, poll until it ends, and read it."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.i2c import I2C_PINS, I2c, Symbol, cycles_of
from trispike.hdl.lib.ports import Unit, drive
from trispike.model.array.circuit import TICK_S, Circuit
from trispike.model.array.ports import FAULT_BITS, Fault, Reading

CONFIGURATION, SHUNT, BUS, FLAGS, MAKER = 0x00, 0x01, 0x02, 0x06, 0xFE
READY_BIT = 3
POLLS = 4
AVERAGES = (1, 4, 16, 64)
# The places in the script where a register's reading starts and ends.
READ, STOP = 6, 13


class Meter(Unit):
    """Takes one reading from the INA226: it triggers a conversion, polls, and fetches.

    It never converts continuously, since a conversion could then span a change of the switches.

    pins:   the I2C lines
    start:  begins a reading
    kind:   a `Reading`, held while `busy`
    busy:   a reading is under way
    value:  the register that was read, once `busy` has fallen
    late:   for one cycle: a poll found the conversion unfinished
    fault:  for one cycle before `busy` falls, or else 0
    """

    def __init__(self, circuit: Circuit, clock_hz: float) -> None:
        self.circuit, self.clock_hz, self.failed = circuit, clock_hz, Signal()
        super().__init__(
            {
                "pins": Out(I2C_PINS),
                "start": In(1),
                "kind": In(3),
                "busy": Out(1),
                "value": Out(signed(16)),
                "late": Out(1),
                "fault": Out(FAULT_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.i2c = i2c = I2c(self.clock_hz)
        wiring.connect(m, i2c.pins, wiring.flipped(self.pins))
        circuit, value, failed = self.circuit, self.value, self.failed
        settling = cycles_of(circuit.settle_ticks * TICK_S, self.clock_hz)
        converting = cycles_of(circuit.before_poll_s, self.clock_hz)
        wait, place = Signal(range(max(settling, converting) + 1)), Signal(range(STOP + 1))
        polling, polls, closing = Signal(), Signal(range(POLLS)), Signal()

        is_current, is_id = self.kind == Reading.CURRENT, self.kind >= Reading.MAKER
        time_code, address = circuit.conversion_code, circuit.section.meter_address << 1
        averages_code = AVERAGES.index(circuit.section.averages)
        setting = 0x4000 | averages_code << 9 | time_code << 6 | time_code << 3
        # The modes that convert once have the numbers of their results' registers.
        result = Mux(is_current, SHUNT, BUS)
        pointer = Mux(polling, FLAGS, Mux(is_id, MAKER | (self.kind == Reading.DIE), result))
        configure = [address, CONFIGURATION, setting >> 8, setting & 0xFF | result]
        point_and_read = [address, pointer, Symbol.START, address | 1, "high", "low"]
        script: list[Any] = [Symbol.START, *configure, Symbol.STOP]
        script += [Symbol.START, *point_and_read, Symbol.STOP]
        refused = Signal()
        with m.Switch(place):
            for number, entry in enumerate(script):
                with m.Case(number):
                    if isinstance(entry, Symbol):
                        m.d.comb += i2c.symbol.eq(entry)
                    elif isinstance(entry, str):
                        m.d.comb += i2c.bits.eq(Cat(entry == "low", Const(0xFF)))
                        with m.If(i2c.done):
                            m.d.sync += value.eq(Cat(i2c.received[1:], value))
                    else:
                        m.d.comb += [i2c.bits.eq(entry << 1 | 1), refused.eq(i2c.received[0])]

        def fail(fault: Fault) -> None:
            m.d.sync += [self.fault.eq(fault), failed.eq(1)]

        m.d.sync += [self.fault.eq(Fault.NONE), self.late.eq(0)]
        with m.If(i2c.stuck):
            fail(Fault.BUS_LOW)
        with m.If(~self.busy):
            m.d.sync += [wait.eq(settling), polls.eq(0), failed.eq(0), closing.eq(0)]
            m.d.sync += [place.eq(Mux(is_id, READ, 0)), polling.eq(~is_id)]
            m.d.sync += self.busy.eq(self.start)
        with m.Elif(closing):
            m.d.sync += self.busy.eq(0)
        with m.Elif(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Elif(~i2c.done):
            m.d.comb += drive(i2c, send=1)
        with m.Elif(place != STOP):
            m.d.sync += place.eq(Mux(failed | refused, STOP, place + 1))
            with m.If(refused & ~failed):
                fail(Fault.NO_ACKNOWLEDGE)
            with m.If(place == READ - 1):
                m.d.sync += wait.eq(converting)
            with m.If(failed & (place == READ - 1)):
                m.d.sync += closing.eq(1)
        with m.Elif(failed | ~polling):
            m.d.sync += closing.eq(1)
            with m.If(is_current & ~failed):
                with m.If((value >= circuit.overrange) | (value <= -circuit.overrange)):
                    fail(Fault.OVERRANGE)
        with m.Else():
            m.d.sync += [place.eq(READ), polls.eq(polls + 1)]
            m.d.sync += [polling.eq(~value[READY_BIT]), self.late.eq(~value[READY_BIT])]
            with m.If(~value[READY_BIT] & (polls == POLLS - 1)):
                fail(Fault.CONVERSION)
                m.d.sync += closing.eq(1)
        return m
