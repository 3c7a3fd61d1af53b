"""The connection of `model.network.connections`: from a layer's input spikes to its lanes' work."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.ports import Unit, drive, flow, pass_on, stream_of, taken
from trispike.hdl.network.ports import (
    TASKS,
    Item,
    Task,
    count_bits,
    count_of,
    operation_stream,
    spike_stream,
)
from trispike.hdl.network.runs import Runs
from trispike.hdl.network.spike_store import SpikeStore, entry_layout, is_indexed
from trispike.model.plan.structure import LayerShape, index_bits

ENDS = ("ends_position", "ends_step")  # the marks that an operation takes from its run unchanged


def connection_ports(layer: LayerShape) -> dict[str, wiring.Member]:
    """What a layer needs of either kind of connection."""
    return {
        "spikes": In(spike_stream(layer.connection.most_count)),
        "tasks": Out(TASKS),
        "operations": Out(operation_stream(layer)),
        "busy": Out(1),
    }


class Connection(Unit):
    """Collects each step's input spikes, and lists for each row of lanes the weights to add up.

    It collects one step while the layer works on the step before it. A dense layer that has caught
    up adds up its first row as the spikes come.

    spikes:      the layer's input
    tasks:       for the sequencer: one for each step, and for each START, ASK and END
    operations:  for the sweeper: the work of each UPDATE. They may begin before the sequencer has
                 taken that task
    continues:   this sample goes on from the last, without a reset
    own:         the layer's own spikes, if it is recurrent
    forced:      the neuron of each FORCE, which is passed on only while `layer_is_idle`
    closes:      a step is complete, so that no more of its neurons will be forced
    busy:        a task or some operations have yet to be taken
    """

    def __init__(self, layer: LayerShape, rows: int) -> None:
        self.layer, self.rows = layer, rows
        own = entry_layout(layer.kernels, layer.neuron.most_spikes)
        ports = connection_ports(layer) | {"continues": In(1)}
        if layer.connection.recurrent:
            ports["own"] = In(flow(entry=own))
        if layer.neuron.can_be_forced:
            ports["forced"] = Out(stream_of(index_bits(layer.kernels)))
            ports["layer_is_idle"] = In(1)
            ports["closes"] = Out(1)
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        connection = self.layer.connection
        m.submodules.store = store = SpikeStore(connection)
        m.submodules.runs = runs = Runs(connection, self.rows)
        m.d.comb += pass_on(store, runs, "slot", "size")
        if is_indexed(connection):
            wiring.connect(m, runs.first, store.first)
            wiring.connect(m, runs.last, store.last)
        if self.layer.neuron.can_be_forced:
            m.d.comb += self.closes.eq(store.turn)
        self._collect(m, store, runs)
        self._expand(m, store, runs.runs)
        return m

    def _collect(self, m: Module, store: SpikeStore, runs: Runs) -> None:
        """Stores the spikes of the input, and turns its markers into tasks."""
        spikes, tasks, operations = self.spikes, self.tasks, self.operations
        item = spikes.payload
        step = Signal(self.layer.step_bits, reset_less=True)
        is_forced = Signal()
        is_expanding = Signal()  # the last step's runs are still being turned into operations
        m.d.comb += [self.busy.eq(tasks.valid | is_expanding), store.is_needed.eq(is_expanding)]
        with m.If(tasks.ready):
            m.d.sync += tasks.valid.eq(0)
        with m.If(taken(operations) & operations.payload.ends_row & operations.payload.ends_step):
            m.d.sync += is_expanding.eq(0)
            # A delay reaches no further back than to the last reset.
            with m.If(runs.age != self.layer.connection.longest_delay):
                m.d.sync += runs.age.eq(runs.age + 1)

        def hand_over(kind: Task) -> None:
            m.d.comb += spikes.ready.eq(1)
            m.d.sync += [tasks.valid.eq(1), tasks.payload.kind.eq(kind)]

        with m.If(~self.busy):
            m.d.sync += drive(tasks.payload, value=step, is_forced=is_forced)
        m.d.comb += drive(store.entry, index=item.value, count=item.count)
        is_updated = store.size.any() | is_forced | self.layer.neuron.is_clocked
        with m.If(spikes.valid), m.Switch(item.kind):
            with m.Case(Item.STEP):
                m.d.comb += spikes.ready.eq(1)
                m.d.sync += step.eq(item.value)
            with m.Case(Item.SPIKE):
                m.d.comb += [store.offered.eq(1), spikes.ready.eq(store.has_room)]
            if self.layer.neuron.can_be_forced:
                with m.Case(Item.FORCE), m.If(~self.busy & self.layer_is_idle):
                    m.d.comb += drive(self.forced, valid=1, payload=item.value)
                    m.d.comb += spikes.ready.eq(self.forced.ready)
                    m.d.sync += is_forced.eq(1)
            with m.Case(Item.CLOSE):
                m.d.comb += store.closing.eq(is_updated)
                with m.If(~self.busy & ~is_updated):
                    hand_over(Task.PASS)
                with m.Elif(~self.busy & store.is_whole):
                    hand_over(Task.UPDATE)
                    m.d.comb += [store.turn.eq(1), runs.begin.eq(1)]
                    m.d.sync += [is_expanding.eq(1), is_forced.eq(0)]
            with m.Case(Item.START), m.If(~self.busy):
                hand_over(Task.START)
                with m.If(~self.continues):
                    m.d.sync += runs.age.eq(0)
            for kind, task in ((Item.ASK, Task.ASK), (Item.END, Task.END)):
                with m.Case(kind), m.If(~self.busy):
                    hand_over(task)
                    m.d.sync += tasks.payload.value[0].eq(item.value[0])

    def _expand(self, m: Module, store: SpikeStore, runs: Any) -> None:
        """Turns each run into an operation for each of its spikes.

        Three stages move together: counting through the run, reading the list, and offering the
        operation. An entry that stands for several spikes is offered as many times.
        """
        layer, operations, run = self.layer, self.operations, runs.payload
        connection, operation, reading = layer.connection, operations.payload, store.reading
        most_count = max(
            connection.most_count, layer.neuron.most_spikes if connection.recurrent else 1
        )
        repeats = Signal(count_bits(most_count))
        is_last_repeat = repeats <= 1
        advance = Signal()
        m.d.comb += advance.eq(~operations.valid | (operations.ready & is_last_repeat))

        longest = max(connection.most_active, connection.recurrent)
        is_active, current = Signal(), Signal.like(run, reset_less=True)
        place, left = Signal(range(longest), reset_less=True), Signal(range(longest + 1))
        own_size, own_entry = self._own_list(m, place, advance)
        ends_run = left <= 1
        # The layer's own list is complete once it has taken this step's task.
        may_load = ~(run.is_own & self.tasks.valid) if connection.recurrent else 1
        m.d.comb += runs.ready.eq(advance & (~is_active | ends_run) & may_load)
        with m.If(advance & (~is_active | ends_run)):
            m.d.sync += [is_active.eq(runs.valid & may_load), current.eq(run)]
            m.d.sync += [place.eq(run.place), left.eq(run.size)]
            if connection.recurrent:
                with m.If(run.is_own):
                    m.d.sync += [place.eq(0), left.eq(own_size)]
                    m.d.sync += current.offset.eq(connection.taps * connection.patch)
            if not is_indexed(connection):
                # Each spike of the list that is being filled is a run of its own.
                sent = Signal.like(store.size, name="sent")
                with m.If(~runs.valid):
                    is_waiting = sent != store.size
                    m.d.sync += [is_active.eq(is_waiting), sent.eq(sent + is_waiting)]
                    m.d.sync += [place.eq(sent), left.eq(1)]
                    m.d.sync += drive(current, slot=store.slot, is_own=0, ends_row=0)
                with m.Elif(~run.is_own):
                    m.d.sync += [place.eq(sent), left.eq(run.size - sent), sent.eq(0)]
        with m.Elif(advance):
            m.d.sync += [place.eq(place + 1), left.eq(left - 1)]
        m.d.comb += drive(reading, enable=advance, slot=current.slot, place=place)

        is_read, was_listed = Signal(), Signal()
        read, ends_row = Signal.like(run, reset_less=True), Signal()
        index, count = reading.entry.index, count_of(reading.entry.count)
        if connection.recurrent:
            index = Mux(read.is_own, own_entry.index, index)
            count = Mux(read.is_own, count_of(own_entry.count), count)
        with m.If(advance):
            m.d.sync += [is_read.eq(is_active), was_listed.eq(left.any()), read.eq(current)]
            m.d.sync += read.ends_row.eq(current.ends_row & ends_run)
            m.d.sync += [operations.valid.eq(is_read), ends_row.eq(read.ends_row)]
            m.d.sync += repeats.eq(Mux(was_listed, count, 0))
        with m.Elif(operations.ready):
            m.d.sync += repeats.eq(repeats - 1)
        held = Signal.like(operation, reset_less=True)
        with m.If(advance):
            has_offsets = is_indexed(connection) or connection.recurrent
            m.d.sync += held.source.eq(index + read.offset if has_offsets else index)
            m.d.sync += [held.adds.eq(was_listed), *pass_on(read, held, *ENDS)]
        m.d.comb += [
            *pass_on(held, operation, "source", "adds", *ENDS),
            *drive(operation, is_distinct=is_last_repeat, ends_row=ends_row & is_last_repeat),
        ]

    def _own_list(self, m: Module, place: Signal, advance: Signal) -> tuple[Any, Any]:
        """Keeps a recurrent layer's own spikes: one half of a RAM fills while the other is read.

        Returns the size of the last step's list, and the entry at `place`, which comes a cycle
        later.
        """
        kernels = self.layer.connection.recurrent
        if not kernels:
            return None, None
        half, filled, size = Signal(), Signal(range(kernels + 1)), Signal(range(kernels + 1))
        place_bits = index_bits(kernels)
        store, fetch = memory(m, "own", self.own.entry.shape(), 2 << place_bits)
        m.d.comb += [
            *drive(store, en=self.own.valid, data=self.own.entry),
            store.addr.eq(filled[:place_bits] | half.shift_left(place_bits)),
            *drive(fetch, en=advance, addr=place[:place_bits] | (~half).shift_left(place_bits)),
        ]
        task = self.tasks.payload.kind
        with m.If(taken(self.tasks) & (task == Task.UPDATE)):
            m.d.sync += [half.eq(~half), size.eq(filled), filled.eq(0)]
        with m.Elif(taken(self.tasks) & (task == Task.START) & ~self.continues):
            m.d.sync += filled.eq(0)
        with m.Elif(self.own.valid):
            m.d.sync += filled.eq(filled + 1)
        return size, fetch.data
