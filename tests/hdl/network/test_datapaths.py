"""The random numbers, the rule and the synapse, one item a cycle, against the model."""

import numpy as np
import pytest
from amaranth import Module, signed
from amaranth.lib.wiring import In, Out
from blocks import run_bench
from draws import small_design

from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit
from trispike.hdl.network import random as hdl_random
from trispike.hdl.network import rule as hdl_rule
from trispike.hdl.network import synapse as hdl_synapse
from trispike.hdl.network.ports import access_port, loaded_table, registers_port
from trispike.model.network import rule, synapse
from trispike.model.network.random import random_word
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import CLOCK_BITS


class Datapath(Unit):
    """Gives ports to a function that builds a pipeline."""

    def __init__(self, layer, build, **inputs):
        self.build = build
        super().__init__(
            {
                "registers": In(registers_port(layer)),
                "access": In(access_port(layer)),
                "go": In(1),
                **{name: In(shape) for name, shape in inputs.items()},
                "out_valid": Out(1),
                "out_first": Out(96),
                "out_second": Out(96),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        results = self.build(m, pipe, self)
        stage = max(result.stage for result in results)
        m.d.comb += self.out_valid.eq(pipe.at(flag(self.go), stage))
        for port, result in zip((self.out_first, self.out_second), [*results, 0], strict=False):
            m.d.comb += port.eq(pipe.at(result, stage))
        return m


def first_layer(**keys):
    return quantise(small_design(**keys)).layers[0]


async def datapath_bench(block, plan, batches):
    """Each batch has the inputs that hold still, and (inputs, results) for each item."""
    block.set_registers(plan.registers)
    await block.load(plan.shape, plan.tables._asdict())
    outputs = block.collect("out", "first", "second")
    for held, items in batches:
        block.set(**held)
        await block.pulse("go")
        await block.reset()  # which must drop that item
        for inputs, _ in items:
            await block.pulse("go", **inputs)
            await block.tick(block.random.choice([0, 0, 0, 2]))
        await block.tick(40)
        assert outputs == [tuple(int(value) % 2**96 for value in wanted) for _, wanted in items]
        outputs.clear()


def test_random_words_and_wide_products(tmp_path):
    plan, draw = first_layer(), np.random.default_rng(0).integers

    def build(m, pipe, ports):
        m.submodules.dice = dice = hdl_random.Dice(2)
        m.d.comb += [dice.seed.eq(0xDEADBEEF), dice.number.eq(ports.number)]
        counters = [ports.step, Staged(ports.source), Staged(ports.target)]
        word = hdl_random.random_word(pipe, dice.draws[1], flag(ports.go), 2, *counters)
        return word, pipe.multiply("product", Staged(ports.left), Staged(ports.right))

    items, number, step = [], 0xABCDEF1, 0xFEDCBA
    for _ in range(200):
        source, target, right = (int(draw(1 << bits)) for bits in (15, 13, 35))
        left = int(draw(-(1 << 39), 1 << 39))
        inputs = {"source": source, "target": target, "left": left, "right": right}
        items.append(
            (inputs, (random_word(0xDEADBEEF, 2, number, step, source, target), left * right))
        )
    ports = {"number": 28, "step": 24, "source": 15, "target": 13, "left": signed(40), "right": 35}
    block = Datapath(plan.shape, build, **ports)
    run_bench(tmp_path, block, datapath_bench, plan, [({"number": number, "step": step}, items)])


@pytest.mark.parametrize(
    "keys", [{}, {"device__name": "li-inse", "device__interval_steps": 16, "network__step_s": 0.04}]
)
def test_rule(tmp_path, keys):
    plan, random = first_layer(**keys), np.random.default_rng(0)
    (layer, registers, tables), step = plan, 1_000_000
    shape, bits = layer.rule, hdl_rule.history_layout(layer).size

    def build(m, pipe, p):
        held = hdl_rule.PassInputs(p.registers, p.access, p.step, p.on_post)
        return hdl_rule.apply_rule(m, pipe, layer, held, [Staged(p.pre)], Staged(p.post))[0]

    def packed(history):
        last, fast, slow, _ = history.item()
        traces = fast | (slow << shape.trace_bits)
        return (last | (traces << CLOCK_BITS)) % (1 << bits)

    batches = []
    for on_post, ask, own in ((0, rule.on_pre, "pre"), (1, rule.on_post, "post")):
        items = []
        for _ in range(200):
            histories = np.zeros(2, rule.HISTORY)
            histories["last"] = step - random.choice([0, 1, 2, 3, 9, 15, 62, 63, 64, 99_999], 2)
            histories["fast"], histories["slow"] = random.integers(
                1 << shape.trace_bits, size=(2, 2)
            )
            inputs = {"pre": packed(histories[0]), "post": packed(histories[1])}
            nudge = ask(shape, registers, tables, step, *histories)
            decays = (getattr(tables, f"{own}_{speed}") for speed in ("fast", "slow"))
            rule.record_spike(shape, registers, *decays, step, histories[on_post])
            items.append((inputs, (nudge, packed(histories[on_post]))))
        assert len({nudge for _, (nudge, _) in items}) > 5
        batches.append(({"step": step, "on_post": on_post}, items))
    block = Datapath(layer, build, step=CLOCK_BITS, on_post=1, pre=bits, post=bits)
    run_bench(tmp_path, block, datapath_bench, plan, batches)


@pytest.mark.parametrize("device", ["", "seo-wse2", "seo-hybrid"])
def test_synapse(tmp_path, device):
    plan, random = first_layer(device__name=device, device__readout=False), np.random.default_rng(0)
    plan = plan._replace(registers=plan.registers._replace(cycle_spread=200))
    layer, registers, tables = plan
    shape = layer.synapse

    def build(m, pipe, p):
        deltas = loaded_table(m, layer, p.access, "deltas") if device else None
        operands = (Staged(port) for port in (p.state, p.nudge, p.word))
        return [hdl_synapse.updated(pipe, shape, p.registers, deltas, *operands)]

    items = []
    for _ in range(600):
        state, word = int(random.integers(1 << shape.state_bits)), int(random.integers(1 << 32))
        nudge = int(random.integers(-(1 << 22), 1 << 22) >> random.integers(23))
        new = synapse.updated(shape, registers, tables.deltas, state, nudge, word)
        items.append(({"state": state, "nudge": nudge, "word": word}, (new, 0)))
    block = Datapath(layer, build, state=shape.state_bits, nudge=signed(23), word=32)
    run_bench(tmp_path, block, datapath_bench, plan, [({}, items)])
