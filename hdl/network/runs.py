"""Which parts of the stored lists each row of lanes has to add up.

A run is a stretch of one list. A dense layer's row takes the whole of a list for each delay tap. A
convolution's takes one run for each line of its kernel, because the spikes under such a line are
neighbours in the list. An entry's index plus the run's offset is its source.
"""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import odometer, times
from trispike.hdl.lib.memory import Queue
from trispike.hdl.lib.pipeline import Pipeline, Staged, at_least_zero, flag
from trispike.hdl.lib.ports import Unit, drive, stream_of, taken
from trispike.hdl.network.spike_store import index_port, is_indexed, slot_count
from trispike.model.plan.structure import Connection, index_bits

RUNS_AHEAD = 16


def run_layout(connection: Connection) -> data.StructLayout:
    return data.StructLayout(
        {
            "slot": range(slot_count(connection)),
            "place": range(connection.most_active),
            "size": range(connection.most_active + 1),
            "offset": index_bits(connection.sources),
            "is_own": 1,  # the run is the layer's own last spikes, and the fields above are unused
            "ends_row": 1,
            "ends_position": 1,
            "ends_step": 1,
        }
    )


class Runs(Unit):
    """Lists the runs of one step, for each position and row in turn.

    begin:  a pulse for the step whose list has this `slot` and `size`
    age:    steps since the last reset, up to the longest delay
    first:  looks up in the store's index where a run begins
    last:   looks up where it ends
    runs:   the result. An empty run is left out, unless it ends a row
    """

    def __init__(self, connection: Connection, rows: int) -> None:
        self.connection, self.rows = connection, rows
        ports = {
            "begin": In(1),
            "slot": In(range(slot_count(connection))),
            "size": In(range(connection.most_active + 1)),
            "age": In(range(connection.longest_delay + 1)),
            "runs": Out(stream_of(run_layout(connection))),
        }
        if is_indexed(connection):
            ports |= {"first": Out(index_port(connection)), "last": Out(index_port(connection))}
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        connection = self.connection
        is_listing, advance = Signal(), Signal()
        own_taps = 1 if connection.recurrent else 0
        self._slot, self._size = Signal.like(self.slot), Signal.like(self.size)
        line, tap, row, across, down = odometer(
            m,
            advance,
            line=connection.down.kernel,
            tap=connection.taps + own_taps,
            row=self.rows,
            across=connection.across.positions,
            down=connection.down.positions,
        )
        with m.If(self.begin):
            m.d.sync += [is_listing.eq(1), self._slot.eq(self.slot), self._size.eq(self.size)]
        with m.Elif(advance & down.ends):
            m.d.sync += is_listing.eq(0)
        marks = {
            "is_own": tap.value == connection.taps,
            "ends_row": tap.ends,
            "ends_position": row.ends,
            "ends_step": down.ends,
        }
        if not is_indexed(connection):
            m.d.comb += [self.runs.valid.eq(is_listing), advance.eq(taken(self.runs))]
            m.d.comb += drive(self.runs.payload, slot=self._slot, size=self._size, **marks)
            return m

        m.submodules.pipe = pipe = Pipeline()
        m.submodules.ahead = ahead = Queue(run_layout(connection), RUNS_AHEAD)
        wiring.connect(m, ahead.items, wiring.flipped(self.runs))
        fields = self._look_up(pipe, *(Staged(digit.value) for digit in (line, tap, across, down)))
        fields |= {name: Staged(mark) for name, mark in marks.items()}
        stage = fields["size"].stage
        run = ahead.push.payload
        m.d.comb += drive(run, **{name: pipe.at(field, stage) for name, field in fields.items()})
        is_wanted = run.size.any() | run.ends_row
        m.d.comb += ahead.push.valid.eq(pipe.at(flag(advance), stage) & is_wanted)
        has_room = Signal()
        m.d.sync += has_room.eq(ahead.level < RUNS_AHEAD - stage - 2)
        m.d.comb += advance.eq(is_listing & has_room)
        return m

    def _look_up(
        self, pipe: Pipeline, line: Staged, tap: Staged, column: Staged, row: Staged
    ) -> dict[str, Staged]:
        """The fields of the run under one `line` of the kernel, at position (`row`, `column`)."""
        connection, slots = self.connection, slot_count(self.connection)
        grid, down, across = connection.grid, connection.down, connection.across

        # The line begins at pixel (y, x) of the input. With padding, that may be outside it.
        y = pipe.step(
            "y", lambda row, line: times(row, down.stride) + line - down.padding, row, line
        )
        x = pipe.step("x", lambda column: times(column, across.stride) - across.padding, column)
        delay = pipe.step(
            "delay", lambda tap: times(tap, connection.tap_steps) + connection.delay_steps, tap
        )

        line_start = pipe.step("line_start", lambda y: times(y, grid.width), y)
        left = pipe.step("left", at_least_zero, x)
        right = pipe.step(
            "right", lambda x: Mux(x + across.kernel > grid.width, grid.width, x + across.kernel), x
        )
        exists = pipe.step(
            "exists", lambda y, delay: (y >= 0) & (y < grid.height) & (delay <= self.age), y, delay
        )
        back = pipe.step("back", lambda delay: self._slot - delay, delay)
        slot = pipe.step(
            "slot", lambda back: Mux(back < 0, back + slots, back)[: len(self.slot)], back
        )

        def spikes_before(port: Any, x_within: Staged) -> Staged:
            pixel = pipe.step(
                "pixel", lambda start, x: (start + x)[: len(port.pixel)], line_start, x_within
            )
            pipe.drive(port.slot, slot)
            pipe.drive(port.pixel, pixel)
            return pipe.step("before", lambda count: count, Staged(port.before, pixel.stage + 1))

        def offset(first_source: Value, corner: Value) -> Value:
            return (first_source - times(corner, grid.channels))[: index_bits(connection.sources)]

        def size_of(exists: Value, first: Value, last: Value) -> Value:
            return Mux(exists, (last - first)[: len(self.size)], 0)

        first, last = spikes_before(self.first, left), spikes_before(self.last, right)
        line_sources = across.kernel * grid.channels
        first_source = pipe.step(
            "first_source",
            lambda tap, line: times(tap, connection.patch) + times(line, line_sources),
            tap,
            line,
        )
        corner = pipe.step("corner", lambda start, x: start + x, line_start, x)
        size = pipe.step("size", size_of, exists, first, last)
        return {
            "slot": slot,
            "place": first,
            "size": size,
            "offset": pipe.step("offset", offset, first_source, corner),
        }
