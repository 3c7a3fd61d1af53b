"""The microprogram's main loop, which serves the host's tokens and accesses."""

from contextlib import AbstractContextManager

from trispike.hdl.compact.assembler import (
    MAX_INSTRUCTIONS,
    Array,
    Assembler,
    Condition,
    Expression,
    Op,
    Operand,
    Variable,
)
from trispike.hdl.compact.layout import check_supported, field_bits
from trispike.hdl.compact.network import NetworkProgram
from trispike.hdl.compact.processor import Input, Output, Phase, Processor, Status
from trispike.hdl.target import Target
from trispike.model.plan.memory_map import ZONE_SHIFT, Zone
from trispike.model.plan.protocol import (
    CONTINUE_FLAG,
    FAULT_SHIFT,
    GAP_BITS,
    IMAGE_FLAG,
    LABEL_SHIFT,
    VALUE_BITS,
    Fault,
    Token,
)
from trispike.model.plan.structure import LAST_STEP, PIXEL_BITS

ACCESSES = Status.SEEK | Status.READ | Status.WRITE
# The values of `MainLoop.open_sample`.
NO_SAMPLE = 0
SAMPLE_OF_EVENTS = 1
SAMPLE_OF_PIXELS = SAMPLE_OF_EVENTS + IMAGE_FLAG
PAIR_HALF_BITS = GAP_BITS + PIXEL_BITS


def compact_engine(target: Target) -> Processor:
    return Processor(microprogram(target), field_bits(target.structure))


def microprogram(target: Target) -> Assembler:
    check_supported(target.structure)
    code = Assembler()
    MainLoop(code, target).serve()
    if code.here > MAX_INSTRUCTIONS:
        raise OverflowError("the microprogram is too long")
    return code


def _input(port: Input) -> Expression:
    return Expression(Op.INPUT, port.value)


class MainLoop:
    """Assembles the loop that waits for an access or a token, and serves it."""

    def __init__(self, code: Assembler, target: Target) -> None:
        self.code, self.target, self.structure = code, target, target.structure
        self.network = NetworkProgram(code, target.structure)
        self.open_sample, self.in_step = code.variables(2)
        self.kind, self.value = code.variables(2)  # of the token in hand
        self.pixel = code.variable()  # as a PIXEL token has it: its index above its grey level
        # Steps, inputs and forced neurons must ascend. These are the lowest that may come next.
        self.lowest_step, self.lowest_input, self.lowest_neuron = code.variables(3)
        self.after_pixel = code.variable()  # the index that a PAIR's gap counts from
        # Where the host's next access goes, where that array ends, and its zone on the bus.
        self.address, self.end, self.zone = code.variables(3)

    def serve(self) -> None:
        code = self.code
        network = self.network
        status = self.code.variable()
        for place, value in enumerate(self.target.identity.values()):
            network.arrays.identity[place] = value
        for variable in (self.open_sample, self.in_step, network.faults, network.sample, self.end):
            variable.set(0)
        self.top = code.here
        status.set(_input(Input.STATUS))
        with code.when((status & ACCESSES.value).is_nonzero()):
            self._access(status)
            code.emit(Op.OUTPUT, 0, 0, Output.END_ACCESS)
            code.jump(self.top)
        self.value.set(_input(Input.TOKEN))
        code.jump(self.top, unless=(status & Status.TOKEN.value).is_nonzero())
        # The link withdraws a token when it has to reply, and offers it again later.
        code.jump(self.top, unless=(_input(Input.STATUS) & Status.TOKEN.value).is_nonzero())
        self._token()

    def _access(self, status: Variable) -> None:
        """Serves a seek, a read or a write. One beyond the end of its array does nothing."""
        code, arrays, data, address = self.code, self.network.arrays, self.value, self.address
        data.set(_input(Input.BUS))
        with code.when((status & Status.SEEK.value).is_nonzero()):
            self.zone.set(data >> ZONE_SHIFT)
            self.end.set(0)
            address.set(data.low(ZONE_SHIFT))
            for name, memory in self.target.memories.items():
                with code.when(self.zone.equals(memory.address >> ZONE_SHIFT)):
                    base = getattr(arrays, name).base
                    block = memory.block
                    if block.rows > 1:
                        row = address >> block.column_bits
                        address.set(row * block.columns + address.low(block.column_bits))
                    address.add(base)
                    self.end.set(base + block.rows * block.columns)
        with code.otherwise(), code.when(address < self.end):
            is_weight = self.zone.equals(Zone.WEIGHTS.value)
            with code.when((status & Status.READ.value).is_nonzero()):
                data.set(Expression(Op.LOAD, address))
                with code.when(is_weight):
                    data.set(Expression(Op.LOAD_STATE, address))
                code.emit(Op.OUTPUT, data, 0, Output.ANSWER)
            with code.otherwise():
                with code.when(is_weight):
                    code.emit(Op.STORE_STATE, address, data)
                with code.otherwise(), code.when(self.zone.differs(Zone.IDENTITY.value)):
                    code.emit(Op.STORE, address, data)
            address.add(1)

    def _token(self) -> None:
        """Serves the token in `value`. Every way out leads back to the top of the loop."""
        code, network, structure, value = self.code, self.network, self.structure, self.value
        self._add_fault_exits()
        add_pixel = code.routine(self._add_pixel)
        self.kind.set(value >> VALUE_BITS)
        value.set(value.low(VALUE_BITS))
        with self._when_kind(Token.PAIR):
            for half in (value.low(PAIR_HALF_BITS), value >> PAIR_HALF_BITS):
                self.pixel.set((self.after_pixel << PIXEL_BITS) + half)
                add_pixel()
            self._next_token()
        with self._when_kind(Token.PIXEL):
            self.pixel.set(value)
            add_pixel()
            self._next_token()
        arrays = network.arrays
        with self._when_kind(Token.INPUT):
            self._add_event(
                structure.inputs, self.lowest_input, arrays.spiking, network.spiking_count
            )
        with self._when_kind(Token.FORCE):
            self._add_event(
                structure.forceable, self.lowest_neuron, arrays.forced, network.forced_count
            )
        with self._when_kind(Token.STEP):
            self._begin_step()
        with self._when_kind(Token.NUMBER):
            self._require(self.open_sample.equals(NO_SAMPLE), Fault.MISPLACED)
            network.sample.set(value)
            self._next_token()
        with self._when_kind(Token.BEGIN):
            self._begin_sample()
        self._require(self.kind.equals(Token.END.value), Fault.MISPLACED)
        self._end_sample()

    def _when_kind(self, kind: Token) -> AbstractContextManager[None]:
        return self.code.when(self.kind.equals(kind.value))

    def _add_fault_exits(self) -> None:
        """For each fault of a token, code that notes the fault and drops the token."""
        over = self.code.jump()
        self._fault_exits: dict[Fault, int] = {}
        for fault in (Fault.MISPLACED, Fault.OUT_OF_RANGE, Fault.OUT_OF_ORDER):
            self._fault_exits[fault] = self.code.here
            self.network.raise_fault(fault)
            self._next_token()
        over.target = self.code.here

    def _require(self, condition: Condition, fault: Fault) -> None:
        self.code.jump(self._fault_exits[fault], unless=condition)

    def _check(
        self, is_placed: Condition, index: Expression, count: int, lowest: Operand = 0
    ) -> None:
        """Drops the token unless it is in its place, and lowest <= index < count."""
        self._require(is_placed, Fault.MISPLACED)
        self._require(index < count, Fault.OUT_OF_RANGE)
        self._require(index >= lowest, Fault.OUT_OF_ORDER)

    def _take_token(self) -> None:
        self.code.emit(Op.OUTPUT, 0, 0, Output.TAKE_TOKEN)

    def _next_token(self) -> None:
        self._take_token()
        self.code.jump(self.top)

    def _set_phase(self, phase: Phase) -> None:
        self.code.emit(Op.OUTPUT, phase.value, 0, Output.PHASE)

    def _add_pixel(self) -> None:
        network = self.network
        index = self.pixel >> PIXEL_BITS
        self.after_pixel.set(index + 1)
        is_placed = self.open_sample.equals(SAMPLE_OF_PIXELS)
        self._check(is_placed, index, self.structure.inputs, self.lowest_input)
        self.lowest_input.set(self.after_pixel)
        network.arrays.lit[network.lit_count] = self.pixel
        network.lit_count.add(1)
        network.brightness.add(self.pixel.low(PIXEL_BITS))

    def _add_event(self, count: int, lowest: Variable, events: Array, length: Variable) -> None:
        """Appends the token's value, an input or a neuron, to a list of this step's events."""
        self._check(self.in_step.is_nonzero(), self.value, count, lowest)
        lowest.set(self.value + 1)
        events[length] = self.value
        length.add(1)
        self._next_token()

    def _begin_step(self) -> None:
        """The step before it is complete only now, and so runs first."""
        step = self.value
        is_placed = self.open_sample.equals(SAMPLE_OF_EVENTS)
        self._check(is_placed, step, LAST_STEP + 1, self.lowest_step)
        self._take_token()
        self._set_phase(Phase.OWES_RESULTS)  # so that the link waits for that step's spikes
        self.network.run_step()
        self._set_phase(Phase.IN_SAMPLE)
        self.network.step.set(step)
        self.lowest_step.set(step + 1)
        self.lowest_input.set(0)
        self.lowest_neuron.set(0)
        self.in_step.set(1)
        self.code.jump(self.top)

    def _begin_sample(self) -> None:
        network, flags = self.network, self.value
        label = flags >> LABEL_SHIFT
        self._check(self.open_sample.equals(NO_SAMPLE), label, self.structure.classes)
        self._require((flags & CONTINUE_FLAG).equals(0), Fault.OUT_OF_RANGE)  # it has no streams
        self._set_phase(Phase.IN_SAMPLE)
        self._take_token()
        network.flags.set(flags)
        network.label.set(label)
        self.open_sample.set((flags & IMAGE_FLAG) + SAMPLE_OF_EVENTS)
        for variable in (self.lowest_step, self.lowest_input, self.after_pixel):
            variable.set(0)
        network.begin()
        self.code.jump(self.top)

    def _end_sample(self) -> None:
        code, network, value = self.code, self.network, self.value
        self._check(self.open_sample.differs(NO_SAMPLE), value, count=1)
        self._set_phase(Phase.OWES_RESULTS)
        self._take_token()
        network.finish()
        network.report(Token.CYCLES, _input(Input.CYCLES))
        network.report(Token.CLASS, (network.faults << FAULT_SHIFT) + network.predicted)
        for variable in (self.open_sample, self.in_step, network.faults):
            variable.set(0)
        self._set_phase(Phase.IDLE)
        code.jump(self.top)
