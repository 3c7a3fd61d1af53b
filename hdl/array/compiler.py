"""Compiles `Procedures` for the controller's processor, which has one accumulator and no stack.

An expression that names no variable, region or port is a constant, and Python works it out here.
Without a stack, each method has a fixed *frame* of addresses in the scratch region, for its return
address, parameters and variables. So no method may call itself. Frames fill that region from its
start, and constants that are too large for an instruction fill it from its end.
"""

import ast
import inspect
import sys
from array import array
from types import SimpleNamespace
from typing import Any, NamedTuple

from trispike.hdl.array.instructions import OPERAND_BITS, TARGET_BITS, Mode, Op
from trispike.model.array.layout import Layout
from trispike.model.array.procedures import Procedures
from trispike.support.errors import InputError

OPERATORS: dict[type, Op] = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.BitAnd: Op.AND,
    ast.BitOr: Op.OR,
    ast.Mult: Op.MULTIPLY,
    ast.LShift: Op.SHIFT_LEFT,
    ast.RShift: Op.SHIFT_RIGHT,
}


class Operand(NamedTuple):
    mode: Mode
    value: int
    index_at: int = 0
    """The address of the variable whose value an indexed operand adds to `value`."""


class Label:
    """A place in the code, to which a jump may refer before its address is known."""

    address = -1


class Routine(NamedTuple):
    entry: Label
    parameters: list[Operand]
    frame_end: int


class Program(NamedTuple):
    instructions: list[int]
    constants: dict[int, int]
    """The words that the memory must start with, by address."""


def compile_procedures(layout: Layout, source: type[Procedures] = Procedures) -> Program:
    return _Compiler(layout, source).program()


class _Compiler:
    def __init__(self, layout: Layout, source: type[Procedures]) -> None:
        self.regions = layout.regions
        self.scratch = layout.regions["scratch"]
        memory = memoryview(array("i", [0] * layout.section.memory_words))
        no_ports: Any = SimpleNamespace(put=None, get=None)
        module = sys.modules[source.__module__]
        self.namespace = vars(module) | {"self": source(layout, memory, no_ports)}
        definition: Any = ast.parse(inspect.getsource(source)).body[0]
        self.methods = {f.name: f for f in definition.body if isinstance(f, ast.FunctionDef)}
        self.run_time_names = {
            f"self.{name}" for name in (*self.regions, *self.methods, "get", "put")
        }
        self.routines: dict[str, Routine] = {}
        self.code: list[tuple[Op, Operand | Label]] = []
        self.constant_addresses: dict[int, int] = {}
        self.variables: dict[str, Operand] = {}
        self.next_free = self.frame_end = self.scratch.start
        # What the two registers are known to hold, so that they are not loaded with it again.
        self.in_accumulator: Operand | None = None
        self.in_index: int | None = None

    def program(self) -> Program:
        start = Label()
        self.emit(Op.JUMP, start)
        main = self.routine("main")
        start.address = main.entry.address
        if main.frame_end + len(self.constant_addresses) > self.scratch.stop:
            raise OverflowError("the procedures' variables outgrow the scratch region")
        words = []
        for op, operand in self.code:
            if isinstance(operand, Label):
                words.append((op << TARGET_BITS) | operand.address)
            elif operand.value >> OPERAND_BITS:
                raise InputError("network.classes is too large for the array's controller")
            else:
                words.append((op << TARGET_BITS) | (operand.mode << OPERAND_BITS) | operand.value)
        return Program(
            words, {address: value for value, address in self.constant_addresses.items()}
        )

    def routine(self, name: str) -> Routine:
        """Compiles a method, once. Its frame lies above those of the methods that it calls.

        Methods that never run at the same time thus share their addresses.
        """
        if name not in self.routines:
            method = self.methods[name]
            called = [self.routine(callee) for callee in self.callees(method)]
            start = max([self.scratch.start, *(routine.frame_end for routine in called)])
            parameters = [argument.arg for argument in method.args.args[1:]]
            assigned = [
                node.id
                for node in ast.walk(method)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            ]
            names = dict.fromkeys(["return", *parameters, *assigned])
            self.variables = {
                variable: Operand(Mode.DIRECT, address)
                for address, variable in enumerate(names, start)
            }
            self.next_free = self.frame_end = start + len(names)
            entry = self.place(Label())
            self.emit(Op.STORE, self.variables["return"])
            self.block(method.body)
            if self.code[-1][0] != Op.RETURN or not isinstance(method.body[-1], ast.Return):
                self.emit(Op.RETURN, self.variables["return"])
            places = [self.variables[parameter] for parameter in parameters]
            self.routines[name] = Routine(entry, places, self.frame_end)
        return self.routines[name]

    def callees(self, node: ast.AST) -> list[str]:
        match node:
            case ast.If(test=test, orelse=otherwise) if self.is_never(test):
                return [name for child in otherwise for name in self.callees(child)]
            case ast.Attribute(value=ast.Name(id="self"), attr=name) if name in self.methods:
                return [name]
        return [name for child in ast.iter_child_nodes(node) for name in self.callees(child)]

    def is_never(self, test: ast.expr) -> bool:
        """Whether the design rules a condition out, as it may `self.is_hybrid and ...`."""
        first = test.values[0] if isinstance(test, ast.BoolOp) else test
        is_and = not isinstance(test, ast.BoolOp) or isinstance(test.op, ast.And)
        named = {node.id for node in ast.walk(first) if isinstance(node, ast.Name)}
        return is_and and named == {"self"} and self.constant(first) == 0

    def emit(self, op: Op, operand: Operand | Label) -> None:
        if isinstance(operand, Operand):
            if op == Op.LOAD and operand == self.in_accumulator:
                return
            if operand.mode == Mode.INDEXED and operand.index_at != self.in_index:
                self.code.append((Op.INDEX, Operand(Mode.DIRECT, operand.index_at)))
                self.in_index = operand.index_at
            if op == Op.STORE and operand == Operand(Mode.DIRECT, self.in_index or -1):
                self.in_index = None
        self.code.append((op, operand))
        if op in (Op.LOAD, Op.STORE) and isinstance(operand, Operand):
            self.in_accumulator = operand if operand.mode in (Mode.DIRECT, Mode.IMMEDIATE) else None
        elif op not in (Op.IF_ZERO, Op.IF_NOT_ZERO, Op.IF_NOT_NEGATIVE):
            self.in_accumulator = None
        if op == Op.CALL:
            self.in_index = None

    def place(self, label: Label) -> Label:
        """Puts the label here. A jump may arrive with anything in the registers."""
        label.address = len(self.code)
        self.in_accumulator = self.in_index = None
        return label

    def constant(self, node: ast.expr) -> int | None:
        """The expression's value, or None if it is only known when the program runs."""
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and part.id in self.variables:
                return None
            if isinstance(part, ast.Attribute) and ast.unparse(part) in self.run_time_names:
                return None
        return int(eval(ast.unparse(node), self.namespace))

    def number(self, value: int) -> Operand:
        if 0 <= value < (1 << OPERAND_BITS):
            return Operand(Mode.IMMEDIATE, value)
        next_address = self.scratch.stop - 1 - len(self.constant_addresses)
        return Operand(Mode.DIRECT, self.constant_addresses.setdefault(value, next_address))

    def spilled(self, node: ast.expr) -> Operand:
        """Works the value out, and stores it in a word that is kept until the statement ends."""
        self.load(node)
        place = Operand(Mode.DIRECT, self.next_free)
        self.next_free += 1
        self.frame_end = max(self.frame_end, self.next_free)
        self.emit(Op.STORE, place)
        return place

    def operand(self, node: ast.expr) -> Operand:
        """Where the value is. Working that out may use the accumulator."""
        if (value := self.constant(node)) is not None:
            return self.number(value)
        match node:
            case ast.Name(id=name):
                return self.variables[name]
            case ast.Subscript(value=ast.Attribute(attr=region), slice=index):
                base = self.regions[region].start
                if (offset := self.constant(index)) is not None:
                    return Operand(Mode.DIRECT, base + offset)
                if (
                    isinstance(index, ast.BinOp)
                    and isinstance(index.op, ast.Add)
                    and (offset := self.constant(index.right))
                ):
                    base += offset
                    index = index.left
                return Operand(Mode.INDEXED, base, self.operand(index).value)
        return self.spilled(node)

    def load(self, node: ast.expr) -> None:
        if self.constant(node) is not None or isinstance(node, ast.Name | ast.Subscript):
            return self.emit(Op.LOAD, self.operand(node))
        match node:
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                self.combine(left, OPERATORS[type(op)], right)
            case ast.UnaryOp(op=ast.USub(), operand=right):
                self.combine(ast.Constant(0), Op.SUBTRACT, right)
            case ast.Call(func=ast.Attribute(attr="get"), args=[port]):
                self.emit(Op.LOAD, Operand(Mode.PORT, self.operand(port).value))
            case ast.Call(func=ast.Attribute(attr="put"), args=[port, value]):
                self.load(value)
                self.emit(Op.STORE, Operand(Mode.PORT, self.operand(port).value))
            case ast.Call(func=ast.Attribute(attr=name), args=arguments):
                if len(arguments) > 1 and any(map(self.callees, arguments)):
                    raise SyntaxError(f"a call within one of several arguments of {name}")
                for argument, place in zip(arguments, self.routines[name].parameters, strict=True):
                    self.load(argument)
                    self.emit(Op.STORE, place)
                self.emit(Op.CALL, self.routines[name].entry)
            case _:
                raise SyntaxError(f"the processor cannot work out {ast.unparse(node)}")

    def combine(self, left: ast.expr, op: Op, right: ast.expr) -> None:
        """Leaves `left op right` in the accumulator."""
        is_plain = isinstance(right, ast.Name | ast.Subscript) or self.constant(right) is not None
        if op in (Op.ADD, Op.AND, Op.OR) and not is_plain:
            left, right = right, left  # so that the right side need not be spilled
        operand = self.operand(right)
        self.load(left)
        changes_nothing = operand == self.number(0) and op not in (Op.AND, Op.MULTIPLY)
        if not changes_nothing:
            self.emit(op, operand)

    def branch(self, test: ast.expr, when: bool, target: Label) -> None:
        """Jumps if the test's truth is `when`."""
        if (value := self.constant(test)) is not None:
            if bool(value) == when:
                self.emit(Op.JUMP, target)
            return
        match test:
            case ast.UnaryOp(op=ast.Not(), operand=inner):
                self.branch(inner, not when, target)
            case ast.BoolOp(op=op, values=[*earlier, last]):
                decisive = isinstance(op, ast.Or)  # One true part decides `or`, one false `and`.
                skip = Label()
                for part in earlier:
                    self.branch(part, decisive, target if decisive == when else skip)
                self.branch(last, when, target)
                self.place(skip)
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                if isinstance(op, ast.Gt | ast.LtE):
                    left, right = right, left
                self.combine(left, Op.SUBTRACT, right)
                if isinstance(op, ast.Eq | ast.NotEq):
                    on_zero = isinstance(op, ast.Eq) == when
                    self.emit(Op.IF_ZERO if on_zero else Op.IF_NOT_ZERO, target)
                elif isinstance(op, ast.GtE | ast.LtE) == when:
                    self.emit(Op.IF_NOT_NEGATIVE, target)
                else:
                    skip = Label()  # The processor has no jump "if negative".
                    self.emit(Op.IF_NOT_NEGATIVE, skip)
                    self.emit(Op.JUMP, target)
                    self.place(skip)
            case _:
                self.load(test)
                self.emit(Op.IF_NOT_ZERO if when else Op.IF_ZERO, target)

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            next_free = self.next_free
            self.statement(statement)
            self.next_free = next_free

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value=ast.Constant()):
                pass
            case ast.Expr(value=value):
                self.load(value)
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                self.assign_together(targets, values)
            case ast.Assign(targets=[target], value=value):
                self.assign_together([target], [value])
            case ast.AugAssign(target=target, op=op, value=value):
                self.assign_together([target], [ast.BinOp(target, op, value)])
            case ast.Return(value=value):
                if value:
                    self.load(value)
                self.emit(Op.RETURN, self.variables["return"])
            case ast.If(test=test, orelse=otherwise) if self.is_never(test):
                self.block(otherwise)
            case ast.If(test=test, body=body, orelse=otherwise):
                other, end = Label(), Label()
                self.branch(test, False, other)
                self.block(body)
                if otherwise:
                    self.emit(Op.JUMP, end)
                self.place(other)
                if otherwise:
                    self.block(otherwise)
                    self.place(end)
            case ast.While(test=test, body=body, orelse=[]):
                again = self.place(Label())
                end = Label()
                self.branch(test, False, end)
                self.block(body)
                self.emit(Op.JUMP, again)
                self.place(end)
            case ast.For(target=target, iter=ast.Call(args=limits), body=body, orelse=[]):
                self.for_loop(self.operand(target), limits, body)
            case _:
                raise SyntaxError(f"the processor cannot do {ast.unparse(node)}")

    def assign_together(self, targets: list[ast.expr], values: list[ast.expr]) -> None:
        written = [ast.unparse(target) for target in targets]
        # A value that reads an earlier target is worked out first, as in a swap.
        early = {}
        for number, value in enumerate(values):
            read = [ast.unparse(part) for part in ast.walk(value) if isinstance(part, ast.expr)]
            if set(read) & set(written[:number]):
                early[number] = self.spilled(value)
        for number, (target, value) in enumerate(zip(targets, values, strict=True)):
            place = self.operand(target)
            if number in early:
                self.emit(Op.LOAD, early[number])
            else:
                self.load(value)
            self.emit(Op.STORE, place)

    def for_loop(self, variable: Operand, limits: list[ast.expr], body: list[ast.stmt]) -> None:
        """A loop over a rising range, whose end the body must not change."""
        start, stop = limits[:2] if len(limits) > 1 else (ast.Constant(0), limits[0])
        bound = self.operand(stop)
        self.load(start)
        again = self.place(Label())
        self.emit(Op.STORE, variable)
        self.emit(Op.SUBTRACT, bound)
        end = Label()
        self.emit(Op.IF_NOT_NEGATIVE, end)
        self.block(body)
        self.emit(Op.LOAD, variable)
        self.emit(Op.ADD, self.operand(limits[2]) if len(limits) == 3 else self.number(1))
        self.emit(Op.JUMP, again)
        self.place(end)
