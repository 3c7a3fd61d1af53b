"""The microprogram's main loop, which serves the host's tokens and accesses."""

from trispike.hdl.compact.assembler import (
    MAX_INSTRUCTIONS,
    Assembler,
    Condition,
    Expression,
    Op,
    Operand,
    Variable,
)
from trispike.hdl.compact.layout import check_supported, field_bits
from trispike.hdl.compact.network import NetworkProgram
from trispike.hdl.compact.processor import Input, Output, Processor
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

SEEK, READ, WRITE = 2, 4, 8  # in the status


def compact_engine(target: Target) -> Processor:
    return Processor(microprogram(target), field_bits(target.structure))


def microprogram(target: Target) -> Assembler:
    check_supported(target.structure)
    code = Assembler()
    Server(code, target).serve()
    if code.here > MAX_INSTRUCTIONS:
        raise OverflowError("the microprogram is too long")
    return code


def _input(port: Input) -> Expression:
    return Expression(Op.INPUT, port.value)


class Server:
    def __init__(self, code: Assembler, target: Target) -> None:
        self.code, self.target, self.structure = code, target, target.structure
        self.network = NetworkProgram(code, target.structure)
        self.is_open, self.in_step, self.kind, self.value, self.index = code.variables(5)
        self.lowest_step, self.lowest_input, self.lowest_neuron = code.variables(3)
        self.after_pixel, self.address, self.end, self.zone = code.variables(4)

    def serve(self) -> None:
        code, network, status = self.code, self.network, self.code.variables(1)[0]
        for place, value in enumerate(self.target.identity.values()):
            network.arrays.identity[place] = value
        for variable in (self.is_open, self.in_step, network.faults, network.sample, self.end):
            variable.set(0)
        self.top = code.here
        status.set(_input(Input.STATUS))
        with code.when((status & SEEK + READ + WRITE).differs()):
            self._access(status)
            code.emit(Op.OUTPUT, 0, 0, Output.END_ACCESS)
            code.jump(self.top)
        self.value.set(_input(Input.TOKEN))
        code.jump(self.top, unless=(status & 1).differs())
        # The link withdraws a token when it has to reply, and offers it again later.
        code.jump(self.top, unless=(_input(Input.STATUS) & 1).differs())
        self._token()

    def _access(self, status: Variable) -> None:
        code, arrays, data, address = self.code, self.network.arrays, self.value, self.address
        data.set(_input(Input.BUS))
        with code.when((status & SEEK).differs()):
            self.zone.set(data >> ZONE_SHIFT)
            self.end.set(0)
            address.set(data.low(ZONE_SHIFT))
            for name, memory in self.target.memories.items():
                with code.when(self.zone.equals(memory.address >> ZONE_SHIFT)):
                    base, block = getattr(arrays, name).base, memory.block
                    if block.rows > 1:
                        row = address >> block.column_bits
                        address.set(row * block.columns + address.low(block.column_bits))
                    address.add(base)
                    self.end.set(base + block.rows * block.columns)
        with code.otherwise(), code.when(address < self.end):
            is_weight = self.zone.equals(Zone.WEIGHTS.value)
            with code.when((status & READ).differs()):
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
        code, network, structure, value = self.code, self.network, self.structure, self.value
        over, exits = code.jump(), {}
        for fault in (Fault.MISPLACED, Fault.OUT_OF_RANGE, Fault.OUT_OF_ORDER):
            exits[fault] = code.here
            network.raise_fault(fault)
            code.emit(Op.OUTPUT, 0, 0, Output.TAKE_TOKEN)
            code.jump(self.top)
        over.target = code.here

        def check(placed: Condition, index: Expression, count: int, lowest: Operand = 0) -> None:
            code.jump(exits[Fault.MISPLACED], unless=placed)
            code.jump(exits[Fault.OUT_OF_RANGE], unless=index < count)
            code.jump(exits[Fault.OUT_OF_ORDER], unless=index >= lowest)

        def done() -> None:
            code.emit(Op.OUTPUT, 0, 0, Output.TAKE_TOKEN)
            code.jump(self.top)

        def add_pixel() -> None:
            index = self.index >> PIXEL_BITS
            self.after_pixel.set(index + 1)
            check(self.is_open.equals(1 + IMAGE_FLAG), index, structure.inputs, self.lowest_input)
            self.lowest_input.set(self.after_pixel)
            network.arrays.lit[network.lit] = self.index
            network.lit.add(1)
            network.brightness.add(self.index.low(PIXEL_BITS))

        pixel = code.routine(add_pixel)
        self.kind.set(value >> VALUE_BITS)
        value.set(value.low(VALUE_BITS))
        with code.when(self.kind.equals(Token.PAIR.value)):
            for half in (value.low(GAP_BITS + PIXEL_BITS), value >> GAP_BITS + PIXEL_BITS):
                self.index.set((self.after_pixel << PIXEL_BITS) + half)
                pixel()
            done()
        with code.when(self.kind.equals(Token.PIXEL.value)):
            self.index.set(value)
            pixel()
            done()
        for token, count, lowest, events, length in (
            (Token.INPUT, structure.inputs, self.lowest_input, "spiking", network.spiking),
            (Token.FORCE, structure.forceable, self.lowest_neuron, "forced", network.forced),
        ):
            with code.when(self.kind.equals(token.value)):
                check(self.in_step.differs(), value, count, lowest)
                lowest.set(value + 1)
                getattr(network.arrays, events)[length] = value
                length.add(1)
                done()
        with code.when(self.kind.equals(Token.STEP.value)):
            check(self.is_open.equals(1), value, LAST_STEP + 1, self.lowest_step)
            code.emit(Op.OUTPUT, 0, 0, Output.TAKE_TOKEN)
            code.emit(Op.OUTPUT, 3, 0, Output.PHASE)  # the last step's spikes are owed
            network.run_step()
            code.emit(Op.OUTPUT, 1, 0, Output.PHASE)
            network.step.set(value)
            self.lowest_step.set(value + 1)
            self.lowest_input.set(0)
            self.lowest_neuron.set(0)
            self.in_step.set(1)
            code.jump(self.top)
        with code.when(self.kind.equals(Token.NUMBER.value)):
            code.jump(exits[Fault.MISPLACED], unless=self.is_open.equals(0))
            network.sample.set(value)
            done()
        with code.when(self.kind.equals(Token.BEGIN.value)):
            check(self.is_open.equals(0), value >> LABEL_SHIFT, structure.classes)
            # It cannot run as a stream.
            code.jump(exits[Fault.OUT_OF_RANGE], unless=(value & CONTINUE_FLAG).equals(0))
            code.emit(Op.OUTPUT, 1, 0, Output.PHASE)
            code.emit(Op.OUTPUT, 0, 0, Output.TAKE_TOKEN)
            network.flags.set(value)
            network.label.set(value >> LABEL_SHIFT)
            self.is_open.set((value & IMAGE_FLAG) + 1)
            for variable in (self.lowest_step, self.lowest_input, self.after_pixel):
                variable.set(0)
            network.begin()
            code.jump(self.top)
        code.jump(exits[Fault.MISPLACED], unless=self.kind.equals(Token.END.value))
        check(self.is_open.differs(), value, 1)
        code.emit(Op.OUTPUT, 3, 0, Output.PHASE)
        code.emit(Op.OUTPUT, 0, 0, Output.TAKE_TOKEN)
        network.finish()
        network.report(Token.CYCLES, _input(Input.CYCLES))
        network.report(Token.CLASS, (network.faults << FAULT_SHIFT) + network.predicted)
        for variable in (self.is_open, self.in_step, network.faults):
            variable.set(0)
        code.emit(Op.OUTPUT, 0, 0, Output.PHASE)
        code.jump(self.top)
