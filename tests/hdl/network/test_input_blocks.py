"""The blocks between the host's tokens and the layer, under stalls and resets."""

import numpy as np
import pytest
from blocks import run_bench
from draws import small_design

from trispike.hdl.network.intake import Intake
from trispike.hdl.network.pacer import Pacer
from trispike.hdl.network.ports import Item
from trispike.hdl.network.unpacker import Unpacker
from trispike.host.tokens import tokens_of
from trispike.model.network.samples import Sample
from trispike.model.plan.protocol import IMAGE_FLAG, Fault, Token
from trispike.model.plan.quantise import quantise

STRUCTURE = quantise(small_design()).structure
WIDE = quantise(small_design(network__inputs=400)).structure


def item(kind, value=0):
    return value << 3 | kind.value


async def unpacker_bench(block):
    tokens = block.collect("tokens")
    for density in (0.01, 0.05, 1):
        random = np.random.default_rng(0)
        image = (random.integers(1, 256, 400) * (random.random(400) < density)).astype(np.uint8)
        await block.send("packed", tokens_of(Sample(image), WIDE))
        await block.tick(30)
        assert tokens[2:-1] == [
            Token.PIXEL.of(i << 8 | int(image[i])) for i in np.flatnonzero(image)
        ]
        tokens.clear()


def test_unpacker_restores_each_lit_pixel(tmp_path):
    run_bench(tmp_path, Unpacker(WIDE.inputs), unpacker_bench)


async def intake_bench(block):
    events, pixels = block.collect("events"), block.collect("pixels", "given")
    good = [Token.STEP.of(5), Token.INPUT.of(3), Token.FORCE.of(2)]
    passed = [item(Item.STEP, 5), item(Item.SPIKE, 3), item(Item.FORCE, 2)]
    for bad, fault in (
        (Token.INPUT.of(3), Fault.OUT_OF_ORDER),
        (Token.FORCE.of(1), Fault.OUT_OF_ORDER),
        (Token.STEP.of(5), Fault.OUT_OF_ORDER),
        (Token.INPUT.of(23), Fault.OUT_OF_RANGE),
        (Token.FORCE.of(7), Fault.OUT_OF_RANGE),
        (Token.STEP.of((1 << 24) - 1), Fault.OUT_OF_RANGE),
        (Token.PIXEL.of(9), Fault.MISPLACED),
        (Token.BEGIN.of(), Fault.MISPLACED),
        (Token.CLASS.of(), Fault.MISPLACED),
    ):
        await block.send("tokens", [Token.BEGIN.of(), *good, bad, Token.END.of()])
        await block.tick(20)
        assert events == [item(Item.START), *passed, item(Item.END)]
        assert (block.faults, block.tokens_ready) == (fault, 0)
        events.clear()
        await block.pulse("finish")
    await block.send("tokens", [Token.BEGIN.of(), Token.STEP.of(9)])
    await block.reset()
    begin = Token.BEGIN.of(2 << 8 | IMAGE_FLAG | 1)
    await block.send(
        "tokens", [Token.NUMBER.of(77), begin, Token.PIXEL.of(22 << 8 | 9), Token.END.of()]
    )
    await block.tick(2)
    assert (pixels, block.faults) == ([22 << 8 | 9], 0)
    assert (block.sample_number, block.sample_label, block.sample_learners) == (77, 2, 1)


def test_intake_drops_and_reports_bad_tokens(tmp_path):
    run_bench(tmp_path, Intake(STRUCTURE), intake_bench)


async def pacer_bench(block, wanted):
    spikes = block.collect("spikes")
    given = [(Item.START, 0), (Item.STEP, 1), (Item.SPIKE, 7), (Item.STEP, 3), (Item.END, 0)]
    await block.send("events", [item(*each) for each in given])
    await block.tick(30)
    kinds = [Item(each & 7).name for each in spikes]
    shown = [
        f"{kind}{each >> 3}" if kind == "STEP" else kind
        for kind, each in zip(kinds, spikes, strict=True)
    ]
    assert " ".join(shown) == wanted


@pytest.mark.parametrize(
    ("is_clocked", "wanted"),
    [
        (False, "START STEP1 SPIKE CLOSE STEP3 CLOSE END"),
        (True, "START STEP0 CLOSE STEP1 SPIKE CLOSE STEP2 CLOSE STEP3 CLOSE END"),
    ],
)
def test_pacer_closes_each_step_and_gives_a_clocked_network_all(tmp_path, is_clocked, wanted):
    run_bench(tmp_path, Pacer(is_clocked), pacer_bench, wanted)
