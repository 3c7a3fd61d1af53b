"""The INA226: trigger one conversion, poll until it ends, and read it."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.i2c import I2C_PINS, I2c, Symbol
from trispike.hdl.array.timebase import cycles_of
from trispike.hdl.lib.ports import Unit, drive
from trispike.model.array.circuit import TICK_S, Circuit
from trispike.model.array.ports import FAULT_BITS, Fault, Reading

# The INA226's registers. That of the die's id follows the maker's.
CONFIGURATION, SHUNT, BUS, FLAGS, MAKER = 0x00, 0x01, 0x02, 0x06, 0xFE
READY_BIT = 3  # of FLAGS
AVERAGES = (1, 4, 16, 64)  # by their codes in CONFIGURATION
POLLS = 4  # after these, a conversion counts as never ending

# The meter goes through a script of I2C symbols, which first starts a conversion and then reads a
# register. The second part is repeated for each poll, and once more for the result.
READ_PLACE, LAST_PLACE = 6, 13
HIGH_BYTE, LOW_BYTE = "high", "low"  # in the script: a byte that the INA226 sends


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
        self.circuit, self.clock_hz = circuit, clock_hz
        self.failed = Signal()  # This reading has had a fault.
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
        wait = Signal(range(max(settling, converting) + 1))
        place = Signal(range(LAST_PLACE + 1))
        polling = Signal()  # The register that is read is FLAGS, and not yet the result.
        polls = Signal(range(POLLS))
        closing = Signal()  # the last cycle of `busy`

        is_current = self.kind == Reading.CURRENT
        is_id = self.kind >= Reading.MAKER
        address = circuit.section.meter_address << 1  # Its lowest bit is 1 for a read.
        averages_code = AVERAGES.index(circuit.section.averages)
        time_code = circuit.conversion_code  # for the bus input and the shunt input alike
        configuration = 0x4000 | (averages_code << 9) | (time_code << 6) | (time_code << 3)
        high_byte, low_byte = divmod(configuration, 1 << 8)
        # The modes that convert once have the numbers of their results' registers.
        result = Mux(is_current, SHUNT, BUS)
        id_register = MAKER | (self.kind == Reading.DIE)
        pointer = Mux(polling, FLAGS, Mux(is_id, id_register, result))
        configure = [address, CONFIGURATION, high_byte, low_byte | result]
        point_and_read = [address, pointer, Symbol.START, address | 1, HIGH_BYTE, LOW_BYTE]
        script: list[Any] = [Symbol.START, *configure, Symbol.STOP]
        script += [Symbol.START, *point_and_read, Symbol.STOP]
        refused = Signal()  # The INA226 has not acknowledged a byte.
        with m.Switch(place):
            for number, entry in enumerate(script):
                with m.Case(number):
                    if isinstance(entry, Symbol):
                        m.d.comb += i2c.symbol.eq(entry)
                    elif isinstance(entry, str):
                        is_last = entry == LOW_BYTE  # which the master does not acknowledge
                        m.d.comb += i2c.bits.eq(Cat(is_last, Const(0xFF)))
                        with m.If(i2c.done):
                            m.d.sync += value.eq(Cat(i2c.received[1:], value))
                    else:
                        m.d.comb += [i2c.bits.eq((entry << 1) | 1), refused.eq(i2c.received[0])]

        def fail(fault: Fault) -> None:
            m.d.sync += [self.fault.eq(fault), failed.eq(1)]

        m.d.sync += [self.fault.eq(Fault.NONE), self.late.eq(0)]
        with m.If(i2c.stuck):
            fail(Fault.BUS_LOW)
        with m.If(~self.busy):
            m.d.sync += [wait.eq(settling), polls.eq(0), failed.eq(0), closing.eq(0)]
            m.d.sync += [place.eq(Mux(is_id, READ_PLACE, 0)), polling.eq(~is_id)]
            m.d.sync += self.busy.eq(self.start)
        with m.Elif(closing):
            m.d.sync += self.busy.eq(0)
        with m.Elif(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Elif(~i2c.done):
            m.d.comb += drive(i2c, send=1)
        with m.Elif(place != LAST_PLACE):  # After a fault, only a stop is still sent.
            m.d.sync += place.eq(Mux(failed | refused, LAST_PLACE, place + 1))
            with m.If(refused & ~failed):
                fail(Fault.NO_ACKNOWLEDGE)
            with m.If(place == READ_PLACE - 1):
                m.d.sync += wait.eq(converting)
            with m.If(failed & (place == READ_PLACE - 1)):
                m.d.sync += closing.eq(1)
        with m.Elif(failed | ~polling):
            m.d.sync += closing.eq(1)
            with m.If(is_current & ~failed):
                with m.If((value >= circuit.overrange) | (value <= -circuit.overrange)):
                    fail(Fault.OVERRANGE)
        with m.Else():  # A poll has ended.
            m.d.sync += [place.eq(READ_PLACE), polls.eq(polls + 1)]
            m.d.sync += [polling.eq(~value[READY_BIT]), self.late.eq(~value[READY_BIT])]
            with m.If(~value[READY_BIT] & (polls == POLLS - 1)):
                fail(Fault.CONVERSION)
                m.d.sync += closing.eq(1)
        return m
