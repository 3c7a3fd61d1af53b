"""Unbounded proofs of a module's assertions, by the property-directed reachability of ABC."""

from types import SimpleNamespace

from amaranth import Module, ResetSignal, Signal, Value
from amaranth.back import rtlil
from amaranth.hdl import Assert, Assume
from amaranth.lib.wiring import In

from trispike.hdl.lib.yowasp import yosys_output

TIME_LIMIT_S = 400
# YoWASP has no ABC program, but its Yosys runs any ABC script while it maps some gate.
SCRIPT = (
    "read_rtlil top.il; prep -flatten -top top; memory_map; async2sync; chformal -lower; "
    "opt -keepdc -fast; techmap; opt -keepdc -fast; dffunmap; aigmap; opt_clean; "
    "setundef -undriven -anyseq; write_aiger -zinit top.aig; "
    "design -reset; read_verilog gate.v; techmap; abc -script prove.abc"
)
FILES = {
    "gate.v": "module gate(input a, b, output y); assign y = a & b; endmodule",
    "prove.abc": "write_blif gate.blif; read_aiger top.aig; fold; orpos; strash; dc2; "
    f"pdr -T {TIME_LIMIT_S}; write_status status; read_blif gate.blif; strash; map\n",
}


class Proof:
    """The monitors in `m` are never reset. `inputs` take any value in any cycle."""

    def __init__(self):
        self.m, self.inputs = Module(), []
        self.assume(~ResetSignal())
        # ABC's prover wants a claim about registers that it cannot simplify away.
        ring = Signal(2, init=1)
        self.m.d.sync += ring.eq(ring.rotate_left(1))
        self.claim(ring.xor())

    def holds(self):
        """Whether every claim does, in every state that can be reached."""
        files = FILES | {"top.il": rtlil.convert(self.m, ports=self.inputs)}
        verdict = yosys_output(SCRIPT, files, "status").split()[0]
        assert verdict in ("snl_UNSAT", "snl_SAT"), f"the prover gave up: {verdict}"
        return verdict == "snl_UNSAT"

    def claim(self, fact, when=1):
        with self.m.If(when):
            self.m.d.comb += Assert(fact)

    def assume(self, fact, when=1):
        with self.m.If(when):
            self.m.d.comb += Assume(fact)

    def any_value(self, shape):
        self.inputs.append(Signal(shape))
        return self.inputs[-1]

    def any_inputs(self, component, flow=In):
        members = component.signature.flatten(component)
        self.inputs += [Value.cast(value) for _, member, value in members if member.flow == flow]

    def any_memory(self, address_shape, data_shape):
        """A read port that gives anything."""
        return SimpleNamespace(addr=Signal(address_shape), data=self.any_value(data_shape))

    def any_block(self, kind):
        """A stand-in for a component's class, whose outputs do anything."""
        proof = self

        class Anything(kind):
            made = None

            def elaborate(self, platform):
                Anything.made = self
                proof.any_inputs(self, In.flip())
                return Module()

        return Anything

    def past(self, value, init=0):
        delayed = Signal(value.shape(), init=init)
        self.m.d.sync += delayed.eq(value)
        return delayed
