"""The layers and their parts, against the model."""

from collections import Counter

import cocotb
import numpy as np
import pytest
from blocks import run_bench
from draws import random_conv_design, small_design

from trispike.hdl.network.adaptation import Adaptation
from trispike.hdl.network.dense_layer import DenseLayer
from trispike.hdl.network.fired import FiredList
from trispike.hdl.network.lanes import NeuronLanes
from trispike.hdl.network.patches.layer import ConvLayer
from trispike.hdl.network.readout import Readout
from trispike.host.tokens import tokens_of
from trispike.model.network.golden import GoldenModel
from trispike.model.network.readout import read_out
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.plan.memory_map import Window
from trispike.model.plan.quantise import quantise
from trispike.sim.stimuli import random_samples, random_state

SETUP = quantise(small_design())


async def fired_bench(block):
    for count in (30, 3, 12):
        await block.pulse("begin")
        spikes = [block.random.randrange(7) for _ in range(count)]
        for index, neuron in enumerate(spikes):
            await block.pulse("record", neuron=neuron)
            await block.until("busy", 0)
            assert block.latest_is_new == (neuron not in spikes[:index])
        assert await block.read_list("entries", "index", "value") == list(Counter(spikes).items())


def test_fired_list_forgets_earlier_samples(tmp_path):
    run_bench(tmp_path, FiredList(7), fired_bench)


async def adaptation_bench(block):
    answers, values = (
        block.collect("answer", "data"),
        np.array([0, 1, 1 << 16, 3 << 30, 2**32 - 9, 77, 5 << 20]),
    )
    block.set("registers_", adaptation_rise=1000, adaptation_decay=4096)
    await block.load(SETUP.structure, {"adaptation": values})
    for neuron in (4, 0, 0):
        await block.pulse("rise", neuron=neuron)
        await block.until("busy", 0)
    values[[0, 4]] = 2000, 2**32 - 1
    assert await block.read_back(SETUP.structure, Window.ADAPTATION, answers) == values.tolist()
    await block.pulse("decay")
    await block.until("busy", 0)
    decayed = values - values // 65536 * 4096
    assert await block.read_back(SETUP.structure, Window.ADAPTATION, answers) == decayed.tolist()


def test_adaptation_saturates_and_decays(tmp_path):
    run_bench(tmp_path, Adaptation(SETUP.structure), adaptation_bench)


async def lanes_bench(block):
    weights = np.random.default_rng(0).integers(13, 16, (23, 7))  # close, so that there are ties
    for (source, neuron), state in np.ndenumerate(weights):
        await block.pulse("poke_valid", poke_source=source, poke_neuron=neuron, poke_state=state)
    block.set(registers_inference_threshold=29, operation_fresh=1)
    await block.tick(20)
    for size in [1, 2, 2, 2, 3, 3, 3, 23]:
        sources = block.random.sample(range(23), size)
        for first_neuron in (0, 3, 6):
            for place, source in enumerate(sources):
                flags = {"restart": place == 0, "add": 1, "commit": place == size - 1}
                block.set("operation_", neuron=first_neuron, source=source, **flags)
                await block.tick()
        block.set("operation_", restart=0, add=0, commit=0)
        await block.until("searching", 0)
        drives = weights[sources].sum(axis=0)
        assert block.strongest_valid == (drives.max() > 29)
        if block.strongest_valid:
            assert (block.strongest_neuron, block.strongest_margin) == (
                drives.argmax(),
                drives.max() - 29,
            )


def test_lanes_find_the_lowest_of_the_strongest(tmp_path):
    run_bench(tmp_path, NeuronLanes(SETUP.structure, 3), lanes_bench)


async def readout_bench(block, state):
    structure, registers, tables = SETUP
    answers, features = block.collect("answer", "data"), []

    async def serve_features():
        while True:
            position = block.features_position
            await block.tick()
            cocotb.start_soon(show(features[position] if position < len(features) else (0, 0)))

    async def show(feature):
        await block.tick()
        block.set("features_", index=feature[0], value=feature[1])

    cocotb.start_soon(serve_features())
    await block.load(structure, {"readout": state})
    for number in range(24):
        neurons = block.random.sample(range(7), block.random.randrange(8))
        features[:] = [(neuron, block.random.choice([1, 2, 9, 10**6])) for neuron in neurons]
        values = np.array([dict(features).get(neuron, 0) for neuron in range(7)])
        chosen, label = registers._replace(sigmoid_sign=number % 2), number % 3
        block.set_registers(chosen)
        await block.pulse(
            "classify", number=number, label=label, learning=1, features_size=len(features)
        )
        await block.until("busy", 0)
        wanted = read_out(
            structure.readout, chosen, tables.readout_deltas, state, values, number, label
        )
        assert (block.predicted if block.has_evidence else None) == wanted
    assert await block.read_back(structure, Window.READOUT, answers) == state.ravel().tolist()


def test_readout_scores_and_learns(tmp_path):
    run_bench(
        tmp_path, Readout(SETUP.structure), readout_bench, random_state(small_design(), 0).readout
    )


async def layer_bench(block, plan, state, samples):
    structure, model = plan.structure, GoldenModel(plan, state)
    spikes, answers = (
        block.collect("spikes", "step", "index", stall=0.8),
        block.collect("answer", "data"),
    )
    block.set_registers(plan.registers)
    await block.load(structure, plan.tables._asdict() | state._asdict())
    await block.pulse("begin")
    await block.send("events", tokens_of(samples[0])[2:9])
    await block.reset()
    spikes.clear()
    for sample in samples:
        await block.pulse("begin", number=sample.number, learning=Learn.STDP in sample.learn)
        await block.send("events", tokens_of(sample)[2:])
        await block.until("busy", 0)
        wanted = model.present(sample).spikes
        assert spikes == [tuple(row) for row in wanted.tolist()]
        counts = dict(await block.read_list("features", "index", "value"))
        assert counts == Counter(wanted[:, 1].tolist())
        spikes.clear()
    assert (model.state.weights != state.weights).any()
    for window in (Window.WEIGHTS, Window.ADAPTATION):
        held = await block.read_back(structure, window, answers)
        assert held == getattr(model.state, window.name.lower()).ravel().tolist()


@pytest.mark.parametrize("layer", [DenseLayer, ConvLayer])
def test_layer_with_its_sequencer_sweeper_and_learner(tmp_path, layer):
    design = small_design(
        neuron__leak_tau_s=0.05, neuron__refractory_s=0.01, network__inputs=9, neuron__threshold=2
    )
    if layer is ConvLayer:
        design = random_conv_design(0, device__name="", network__neurons=4, synapse__signed=False)
    events = [s for s in random_samples(design, 30, 3) if isinstance(s.stimulus, Events)]
    lit = [sample.stimulus for sample in events if len(sample.stimulus.inputs) > 8][:3]
    samples = [Sample(stimulus, n, Learn(n != 1)) for n, stimulus in enumerate(lit)]
    plan = quantise(design)
    run_bench(
        tmp_path, layer(plan.structure, 3), layer_bench, plan, random_state(design, 0), samples
    )
