"""What a carrying core starts with, against what the RTL itself makes of a host's writes."""

import pytest
from amaranth.hdl import Fragment, Value
from amaranth.sim import Simulator
from draws import random_conv_design, small_design
from networks import random_network

from trispike.boards.catalogue import target_of
from trispike.hdl.lib.contents import memories_of, registers_of
from trispike.hdl.lib.ports import SETTLE_CYCLES
from trispike.hdl.system import make_core
from trispike.hdl.target import Carried, Lanes
from trispike.model.design.file import load_design
from trispike.model.network.state import loaded_items
from trispike.model.plan.quantise import quantise
from trispike.sim.stimuli import random_state

# Two rows, two units, and clusters of two learners' packed memories of which the last has spares.
INTRICATE = Lanes(accumulators=12, units=2, learners=2, packed=2)
SIGNAL = {"network.inputs": 16, "network.neurons": 3}


def stores(block, path=""):
    """Each plain memory and each register without a reset, by its place."""
    for name, slices in memories_of(block).items():
        yield from ((f"{path}.{name}[{n}]", each._data) for n, each in enumerate(slices))
    names = {getattr(getattr(s, "lhs", None), "name", "") for s in block.statements.get("sync", ())}
    for name in names:
        yield from ((f"{path}.{name}", each) for each in registers_of(block, name)[:1])
    for inner, name, _ in block.subfragments:
        yield from stores(inner, f"{path}.{name}")


def differences(design, first_lanes=None):
    target, plan = target_of(design), quantise(design)
    if first_lanes:
        target = target._replace(lanes=(first_lanes, *target.lanes[1:]))
    items = loaded_items(plan, random_state(plan.structure, 1, adaptation_bits=26))
    carried = dict(stores(Fragment.get(make_core(target._replace(carried=Carried(items))), None)))
    core = make_core(target)
    fragment, bus, differing = Fragment.get(core, None), core.host.bus, []

    async def load_and_compare(sim):
        for name, rows in items.items():
            accesses = [(bus.seek, target.memories[name].address)]
            for strobe, data in accesses + [(bus.write, item) for item in rows.ravel().tolist()]:
                sim.set(strobe, 1)
                sim.set(bus.data, data)
                await sim.tick()
                sim.set(strobe, 0)
            await sim.tick().repeat(SETTLE_CYCLES)
        for place, store in stores(fragment):
            if "[" in place and "copies" not in place:
                written = [sim.get(Value.cast(store[at])) for at in range(store.depth)]
                differing.extend([place] * (written != list(carried[place].init._raw)))
            elif "[" not in place and stands_for_a_table(place, items):
                differing.extend([place] * (sim.get(store) != carried[place].init))

    simulator = Simulator(fragment)
    simulator.add_clock(1e-6)
    simulator.add_testbench(load_and_compare)
    simulator.run()
    return differing


def stands_for_a_table(place, items):
    *_, block, name = place.split(".")
    field, is_staged = name.rstrip("0123456789"), block.startswith(("pipe", "loading"))
    return not is_staged and any(f"_{each}".endswith(f"_{field}") for each in items)


def test_weights_tables_and_their_copies_lie_where_a_host_would_put_them():
    design = small_design(network__inputs=5, network__neurons=19, network__table_steps=64)
    assert differences(design, INTRICATE) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        lambda: random_conv_design(3),
        lambda: random_network(1),
        lambda: load_design("signal", SIGNAL),
    ],
    ids=["patches", "layers", "signal"],
)
def test_so_they_do_in_the_other_kinds_of_layer(design):
    assert differences(design()) == []
