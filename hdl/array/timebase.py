"""The controller's time: the tick of 100 us, and durations as cycles of the clock."""

import math
from typing import Any

from amaranth import Module, Mux
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit
from trispike.model.array.circuit import LEAST_CLOCK_HZ, TICK_S
from trispike.support.errors import InputError


def cycles_of(duration_s: float, clock_hz: float) -> int:
    """The fewest cycles that last at least this long."""
    return math.ceil(round(duration_s * clock_hz, 6))


class Timebase(Unit):
    """Divides the clock down to the tick of 100 us, on which every step starts.

    tick:  high for one cycle of each period
    left:  cycles until the next tick
    skip:  brings that tick forward to this cycle. Only a simulation connects it
    """

    def __init__(self, clock_hz: float) -> None:
        self.period = round(clock_hz * TICK_S)
        if clock_hz < LEAST_CLOCK_HZ or abs(self.period - clock_hz * TICK_S) > 1e-6:
            raise InputError(
                f"the array needs a hardware.clock_hz of at least {LEAST_CLOCK_HZ / 1e6:g}e6, "
                f"and a multiple of {1 / TICK_S:.0f}"
            )
        super().__init__({"skip": In(1), "tick": Out(1), "left": Out(range(self.period))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += self.tick.eq((self.left == 0) | self.skip)
        m.d.sync += self.left.eq(Mux(self.tick, self.period - 1, self.left - 1))
        return m
