"""Randomly drawn networks under cocotb and Icarus, whose unknown bits would show.

The host stalls in both directions, and resets the core in the middle of samples.
"""

from dataclasses import replace

import numpy as np
import pytest
from blocks import run_bench
from cocotb.triggers import ReadOnly
from draws import FOLDED, random_conv_design, random_design, small_design
from networks import random_gated_network, random_network

from trispike.boards.catalogue import target_of
from trispike.hdl.network.core import Core
from trispike.host.tokens import count_classes, responses_of, tokens_of
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Learn
from trispike.model.network.state import loaded_items
from trispike.model.plan.memory_map import LEARNT, memory_map
from trispike.model.plan.quantise import quantise
from trispike.sim.benches.rig import expect_responses
from trispike.sim.stimuli import random_samples, random_state

SETTLE_CYCLES = 64


async def access(block, memory, strobe, items):
    await block.pulse("host_bus_seek", host_bus_data=memory.address)
    for item in items:
        block.set("host_bus_", data=item, **{strobe: 1})
        is_taken = False
        while not is_taken:
            await ReadOnly()
            is_taken = block.host_bus_ready
            await block.tick()
        block.set("host_bus_", **{strobe: 0})
    await block.tick(SETTLE_CYCLES)


async def core_bench(block, plan, state, rounds):
    """Each round is a sample that a reset cuts short, and then samples with their responses."""
    memories = memory_map(plan.structure)
    results = block.collect("host_results", stall=0.7)
    answers = block.collect("host_answer", "data")
    for name, items in loaded_items(plan, state).items():
        await access(block, memories[name], "write", items.ravel())
    for doomed, samples, responses, learnt in rounds:
        await block.send("host_tokens", tokens_of(doomed, plan.structure)[:-1][:60])
        await block.tick(block.random.randrange(40))
        await block.reset()
        results.clear()
        for name, items in loaded_items(plan, state).items():
            if memories[name].registers:
                await access(block, memories[name], "write", items.ravel())
        for sample in samples:
            await block.send("host_tokens", tokens_of(sample, plan.structure))
        while count_classes(np.array(results, np.uint32)) < len(samples):
            await block.tick(20)
        found = responses_of(np.array(results, np.uint32), samples, plan.structure.classes)
        expect_responses(found, responses)
        for name, items in loaded_items(plan, learnt).items():
            if memories[name].field in LEARNT:
                answers.clear()
                await access(block, memories[name], "read", np.zeros(items.size))
                assert answers == items.ravel().tolist(), name


def check(design, seed, folder, count=3):
    plan = quantise(design)
    state = random_state(plan.structure, seed, adaptation_bits=16)
    model, rounds = GoldenModel(plan, state), []
    for number in range(2):
        doomed, first, *others = random_samples(
            target_of(design).built, 1 + count, 2 * seed + number
        )
        samples = [replace(first, continues=False, learn=Learn.BOTH, layer=None), *others]
        responses = model.present_all(samples)
        rounds.append(
            (replace(doomed, learn=Learn.NOTHING), samples, responses, model.read_state())
        )
    assert model.activity()[0].spikes
    run_bench(folder, Core(target_of(design)), core_bench, plan, state, rounds)


SLOW_SEEDS = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6)]
LONG_SEEDS = [pytest.param(seed, marks=pytest.mark.long) for seed in range(6, 12)]


@pytest.mark.parametrize("seed", [0, 1, *SLOW_SEEDS, *LONG_SEEDS])
def test_a_network_of_one_to_four_layers_equals_the_model(seed, tmp_path):
    check(random_network(seed), seed, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_a_network_that_learns_by_errors_equals_the_model(seed, tmp_path):
    check(random_gated_network(seed), seed, tmp_path)


@pytest.mark.parametrize("draw", [random_design, random_conv_design])
def test_a_single_stdp_layer_equals_the_model(draw, tmp_path):
    check(draw(0, device__name="", network__neurons=4, synapse__signed=False), 0, tmp_path)


def test_a_folded_core_equals_the_model(tmp_path):
    check(small_design(**FOLDED), 0, tmp_path)
