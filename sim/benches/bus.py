"""The identity, the registers, the windows and the counters against the register map."""

import numpy as np

from trispike.host.tokens import tokens_of
from trispike.model.network.encoder import encode
from trispike.model.network.samples import Events, Learn
from trispike.model.network.state import loaded_items
from trispike.model.plan.memory_map import Window
from trispike.model.plan.protocol import Code
from trispike.model.plan.registers import register_bits
from trispike.sim.benches.rig import Rig, expect, expect_state, run_both
from trispike.sim.stimuli import random_samples

SLACK_CYCLES = 8  # a sample's, between the counters and its CYCLES token


def registers(rig: Rig) -> None:
    (core, model), random = rig.loaded(), np.random.default_rng(rig.seed)
    facts, request = list(rig.target.identity.values()), core.link.request
    request(Code.WRITE, Window.IDENTITY.base, np.ones(4, np.uint32))
    expect("the identity", request(Code.READ, asked=len(facts)).items, facts)
    masks = np.array([(1 << bits) - 1 for bits in register_bits(model.plan.structure).values()])
    values = random.integers(1 << 32, size=len(masks)) & masks
    for written in (values, values ^ masks):
        core.write(Window.REGISTERS, written.astype(np.uint32))
        for _ in range(2):  # no read may change them
            held = request(Code.READ, Window.REGISTERS.base, asked=len(masks)).items
            expect("the registers", held, written)
            expect_state(core, model)


def windows(rig: Rig) -> None:
    """An access may start anywhere, and what lies outside a window is dropped."""
    (core, model), random = rig.loaded(), np.random.default_rng(rig.seed)
    request, ones = core.link.request, np.full(3, 0xFFFFFFFF, np.uint32)
    held = loaded_items(model.plan, model.state)
    for window in (Window.WEIGHTS, Window.ADAPTATION, Window.READOUT):
        if (block := rig.target.windows.get(window)) is None:
            continue
        items = held[window].ravel()
        for place in (*random.integers(len(items), size=4), len(items) - 1):
            row, column = divmod(int(place), block.columns)
            reply = request(Code.READ, window.base | row << block.column_bits | column, asked=9)
            expect(f"a part of the {window.name.lower()}", reply.items, items[place : place + 9])
        for bit in range((block.rows - 1).bit_length(), 12):
            request(Code.WRITE, window.base | 1 << bit + block.column_bits, ones)
    for number in set(range(16)) - set(rig.target.windows):
        request(Code.WRITE, number << 28, ones)
        expect("a read outside the windows", request(Code.READ, number << 28, asked=2).length, 0)
    run_both(core, model, random_samples(rig.design, 4, rig.seed))


def counters(rig: Rig) -> None:
    if not rig.target.counters:
        return
    (core, model), structure = rig.loaded(), rig.target.structure
    expect("the counters after HELLO", sum(core.read_counters().values()), 0)
    rows = -(-structure.neurons // rig.target.lanes)
    for sample in random_samples(rig.design, 24, rig.seed):
        before, weights = core.read_counters(), model.state.weights.copy()
        (response,) = run_both(core, model, [sample])
        counted = {name: count - before[name] for name, count in core.read_counters().items()}
        events = sample.stimulus
        if not isinstance(events, Events):
            events = encode(events, model.plan.registers, sample.number)
        expect("input_events", counted["input_events"], len(events.inputs))
        if not structure.is_conv:
            expect("weight_reads", counted["weight_reads"], len(events.inputs) * rows)
        cycles, changed = counted["cycles"], np.count_nonzero(weights != model.state.weights)
        learns = Learn.STDP in sample.learn and structure.neurons > 0
        bounds = {
            "cycles": (response.cycles, (response.cycles or 0) + SLACK_CYCLES),
            "updates": (changed, counted["learning"]),
            "learning": (0, cycles * learns),
            "integrating": (counted["weight_reads"] * 0.9, cycles - counted["learning"]),
            "reading_out": (structure.classes * bool(len(response.spikes)), cycles),
            "host_stalls": (0, 4 * (len(tokens_of(sample)) + SLACK_CYCLES)),
        }
        for name, (least, most) in bounds.items():
            expect(name, counted[name], np.clip(counted[name], least, most))
