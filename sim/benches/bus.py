"""The identity, the registers, the memories and the counters against the register map."""

from dataclasses import replace

import numpy as np

from trispike.host.driver import Driver
from trispike.host.frames import END
from trispike.model.network.encoder import encode
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Learn, Readings, Sample
from trispike.model.network.signals import SignalEncoder
from trispike.model.network.state import loaded_items
from trispike.model.plan.memory_map import LEARNT, ZONE_SHIFT, Memory, Zone
from trispike.model.plan.protocol import OFFSET_BITS, Code
from trispike.model.plan.registers import Plan
from trispike.sim.benches.rig import Rig, expect, expect_between, expect_state, run_both

SLACK_CYCLES = 8  # a sample's, between the counters and its CYCLES token
PAIRS_OF_FLIPS = 16
LONG_EVENTS = 34_000
STALL_CYCLES = 140_000
FRAMES_CYCLES = 300  # the most that the frames around a stall add to it
ONES = np.full(3, 0xFFFFFFFF, np.uint32)


def registers(rig: Rig) -> None:
    """Each register holds any value of its width, the identity none, and HELLO clears them."""
    core, model = rig.loaded()
    random = np.random.default_rng(rig.seed)
    facts = list(rig.target.identity.values())
    request = core.link.request
    request(Code.WRITE, Zone.IDENTITY.base, np.ones(4, np.uint32))
    expect("the identity", request(Code.READ, asked=len(facts)).items, facts)
    banks = _readable_banks(rig)
    masks = [np.array([(1 << each.bits) - 1 for each in bank.registers]) for bank in banks]
    values = [random.integers(1 << 32, size=len(mask), dtype=np.uint32) for mask in masks]
    for written in (values, [~value for value in values]):
        held = [items & mask for items, mask in zip(written, masks, strict=True)]
        # The sequential engine keeps whole words.
        for bank, items in zip(banks, held if rig.target.compact else written, strict=True):
            core.write(bank.name, items.astype(np.uint32))
        for _ in range(2):  # no read may change them
            for bank, items in zip(banks, held, strict=True):
                expect(bank.name, request(Code.READ, bank.address, asked=len(items)).items, items)
            expect_state(core, model)
    request(Code.HELLO)
    if rig.target.compact:  # its registers are in a memory, which HELLO leaves alone
        return
    for bank in banks:
        cleared = request(Code.READ, bank.address, asked=len(bank.registers)).items
        expect(f"{bank.name} after HELLO", cleared.any(), False)


def _readable_banks(rig: Rig) -> list[Memory]:
    if rig.target.is_folded:
        return []
    return [each for each in rig.target.memories.values() if each.registers]


def zones(rig: Rig) -> None:
    """An access may start anywhere, and what lies outside every memory is dropped."""
    core, model = rig.loaded()
    random = np.random.default_rng(rig.seed)
    request = core.link.request
    memories = rig.target.memories.values()
    held = loaded_items(model.plan, model.state)
    for memory in (each for each in memories if each.field in LEARNT):
        items = held[memory.name].ravel()
        for place in (*random.integers(len(items), size=4), len(items) - 1):
            address = memory.address_of(*divmod(int(place), memory.block.columns))
            reply = request(Code.READ, address, asked=9)
            expect(f"a part of {memory.name}", reply.items, items[place : place + 9])
    _access_outside_memories(rig, core, random)
    if not rig.target.compact:
        _access_padding(rig, core)
    for bank in _readable_banks(rig):
        found = request(Code.READ, bank.address, asked=len(bank.registers)).items
        expect(bank.name, found, held[bank.name].ravel())
    run_both(core, model, [replace(each, learn=Learn.BOTH) for each in rig.samples(6)])


def _access_outside_memories(rig: Rig, core: Driver, random: np.random.Generator) -> None:
    """At the start of each unused zone, and one or two bits away from each memory's address."""
    request = core.link.request
    memories = rig.target.memories.values()

    def is_outside(address: int) -> bool:
        return not any(
            0 <= address - each.address < 1 << each.block.offset_bits for each in memories
        )

    flips = [1 << bit for bit in range(32)]
    flips += [
        first | second for first, second in random.choice(flips, (PAIRS_OF_FLIPS, 2)).tolist()
    ]
    near = [each.address ^ flip for each in memories for flip in flips]
    zone_starts = [number << ZONE_SHIFT for number in range(16)]
    for address in filter(is_outside, {*near, *zone_starts}):
        starts_a_zone = address in zone_starts
        if rig.target.compact and not starts_a_zone:
            continue  # the sequential engine looks only at the zone
        request(Code.WRITE, address, ONES)
        if starts_a_zone:
            expect("a read outside the memories", request(Code.READ, address, asked=2).length, 0)


def _access_padding(rig: Rig, core: Driver) -> None:
    """Just past each memory's last row, and past the last column of its first."""
    for memory in rig.target.memories.values():
        block = memory.block
        past_rows = block.rows << block.column_bits
        past_columns = block.columns
        for offset, bits in ((past_rows, block.offset_bits), (past_columns, block.column_bits)):
            if offset < 1 << bits:  # it is padding, and no other item
                core.link.request(Code.WRITE, memory.address + offset, ONES)
                reply = core.link.request(Code.READ, memory.address + offset, asked=2)
                expect("a read past the end", reply.length, 0)


def counters(rig: Rig) -> None:
    if not rig.target.counters:
        return
    core, model = rig.loaded()
    expect("the counters after HELLO", sum(core.read_counters().values()), 0)
    for sample in rig.samples(24):
        _count_one(rig, core, model, replace(sample, continues=False))


def long_counts(rig: Rig) -> None:
    """Carries reach the counters' higher bits."""
    structure = rig.target.structure
    if not rig.target.counters:
        return
    core, model = rig.loaded()
    steps = rig.steps(LONG_EVENTS // structure.inputs)
    steps = min(steps, structure.kept_steps or steps)
    flood = Events.from_raster(np.ones((steps, structure.inputs), bool))
    _count_one(rig, core, model, Sample(flood, learn=Learn.BOTH, quiet=True))

    # Bytes between frames are only time.
    before = core.read_counters()["host_stalls"]
    tokens = rig.tokens(Sample(Events.of()))
    core.link.request(Code.STREAM, core.tokens_sent % (1 << OFFSET_BITS), tokens[:-1])
    core.tokens_sent += len(tokens) - 1
    rig.board.write(END * STALL_CYCLES)
    core.stream(tokens[-1:], owed=1)
    beyond = core.read_counters()["host_stalls"] - before - STALL_CYCLES
    expect_between("host_stalls", beyond, -structure.inputs, FRAMES_CYCLES)


def _input_spikes(plan: Plan, sample: Sample) -> int:
    """How many spikes the sample gives the first layer, after a reset."""
    stimulus = sample.stimulus
    if isinstance(stimulus, Events):
        return len(stimulus.inputs)
    if isinstance(stimulus, Readings):
        return len(SignalEncoder(plan.layers[0]).encode(stimulus).inputs)
    return len(encode(stimulus, plan.shared, sample.number).inputs)


def _count_one(rig: Rig, core: Driver, model: GoldenModel, sample: Sample) -> None:
    """Runs a sample, and checks by how much each counter has risen."""
    structure, first = rig.target.structure, rig.target.structure.first
    before = core.read_counters()
    learnt = model.read_state()
    work = model.activity()[0]
    started = rig.board.cycles
    (response,) = core.present_all([sample])
    elapsed = rig.board.cycles - started
    model.present(sample)
    counted = {name: count - before[name] for name, count in core.read_counters().items()}

    expect("input_events", counted["input_events"], _input_spikes(model.plan, sample))
    if not first.is_patches:
        operations = model.activity()[0].synaptic_operations - work.synaptic_operations
        reads = operations // first.kernels * rig.target.lanes[0].rows(first)
        expect("weight_reads", counted["weight_reads"], reads)

    changed = [
        np.count_nonzero(old.weights != new.weights)
        for old, new in zip(learnt.layers[:-1], model.state.layers, strict=False)
    ]
    learns = Learn.STDP in sample.learn and any(layer.learns for layer in structure.hidden)
    cycles = response.cycles or 0
    most_learners = max(each.learners for each in rig.target.lanes)
    bounds = {
        "updates": (int(max(changed, default=0)) // most_learners, counted["learning"]),
        "learning": (0, cycles if learns else 0),
        "host_stalls": (0, elapsed - cycles + SLACK_CYCLES),
    }
    for name, (least, most) in bounds.items():
        expect_between(name, counted[name], least, most)
    least = max(counted["weight_reads"], counted["learning"], counted["input_events"])
    if not sample.quiet:  # the layers work on while a reported spike waits for the host
        least -= counted["host_stalls"]
    expect_between("CYCLES", cycles, least, elapsed)
