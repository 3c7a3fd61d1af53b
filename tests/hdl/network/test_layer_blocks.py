"""What a learner keeps, against values worked out on paper."""

from collections import Counter

import numpy as np
from blocks import run_bench
from draws import small_design

from trispike.hdl.network.adaptation import Adaptation
from trispike.hdl.network.fired import FiredList, ListShape
from trispike.model.plan.quantise import quantise

LAYER = quantise(small_design()).structure.first


async def fired_bench(block):
    for count in (30, 3, 12):
        await block.pulse("clear")
        spikes = [block.random.randrange(7) for _ in range(count)]
        for index, neuron in enumerate(spikes):
            await block.pulse("record", index=neuron)
            await block.until("busy", 0)
            assert block.latest_is_new == (neuron not in spikes[:index])
        assert await block.read_list("entries", "index", "tally") == list(Counter(spikes).items())


def test_fired_list_forgets_earlier_samples(tmp_path):
    run_bench(tmp_path, FiredList(ListShape(7, most_listed=7, tally_bits=8)), fired_bench)


async def adaptation_bench(block):
    answers, values = (
        block.collect("answer", "data"),
        np.array([0, 1, 1 << 16, 3 << 30, 2**32 - 9, 77, 5 << 20]),
    )
    block.set("registers_", adaptation_rise=1000, adaptation_decay=4096)
    await block.load(LAYER, {"adaptation": values})
    for neuron in (4, 0, 0):
        await block.pulse("rise", kernel=neuron)
        await block.until("busy", 0)
    values[[0, 4]] = 2000, 2**32 - 1
    assert await block.read_back(LAYER, "adaptation", answers) == values.tolist()
    await block.pulse("decay")
    await block.until("busy", 0)
    decayed = values - values // 65536 * 4096
    assert await block.read_back(LAYER, "adaptation", answers) == decayed.tolist()


def test_adaptation_saturates_and_decays(tmp_path):
    run_bench(tmp_path, Adaptation(LAYER), adaptation_bench)
