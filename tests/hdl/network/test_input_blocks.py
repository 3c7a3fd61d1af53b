"""The blocks between the host's tokens and the layer, under stalls and resets."""

import cocotb
import numpy as np
from blocks import run_bench
from draws import small_design

from trispike.hdl.network.encoder import RateEncoder
from trispike.hdl.network.intake import Intake
from trispike.hdl.network.queue import StepQueue
from trispike.hdl.network.unpacker import Unpacker
from trispike.host.tokens import tokens_of
from trispike.model.network.encoder import encode
from trispike.model.network.samples import Sample
from trispike.model.plan.protocol import IMAGE_FLAG, Fault, Token
from trispike.model.plan.quantise import quantise

SETUP = quantise(small_design())


async def unpacker_bench(block):
    tokens = block.collect("tokens")
    for density in (0.01, 0.05, 1):
        random = np.random.default_rng(0)
        image = (random.integers(1, 256, 400) * (random.random(400) < density)).astype(np.uint8)
        await block.send("packed", tokens_of(Sample(image)))
        await block.tick(30)
        assert tokens[2:-1] == [
            Token.PIXEL.of(i << 8 | int(image[i])) for i in np.flatnonzero(image)
        ]
        tokens.clear()


def test_unpacker_restores_each_lit_pixel(tmp_path):
    run_bench(tmp_path, Unpacker(), unpacker_bench)


async def intake_bench(block):
    events, pixels = block.collect("events"), block.collect("pixels", "index", "level")
    good = [Token.STEP.of(5), Token.INPUT.of(3), Token.FORCE.of(2)]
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
        assert (events, block.faults, block.tokens_ready) == ([*good, Token.END.of()], fault, 0)
        events.clear()
        await block.pulse("finish")
    await block.send("tokens", [Token.BEGIN.of(), Token.STEP.of(9)])
    await block.reset()
    begin = Token.BEGIN.of(2 << 8 | IMAGE_FLAG | 1)
    await block.send(
        "tokens", [Token.NUMBER.of(77), begin, Token.PIXEL.of(22 << 8 | 9), Token.END.of()]
    )
    await block.tick(2)
    assert (pixels, block.faults) == ([(22, 9)], 0)
    assert (block.sample_number, block.sample_label, block.sample_stdp) == (77, 2, 1)


def test_intake_drops_and_reports_bad_tokens(tmp_path):
    run_bench(tmp_path, Intake(SETUP.structure), intake_bench)


async def encoder_bench(block):
    events, random = block.collect("events", stall=0.8), np.random.default_rng(0)
    for number, (poisson, density) in enumerate(
        [(1, 1), (1, 1), (0, 1), (1, 0), (0, 0.1), (1, 0.5)]
    ):
        registers = SETUP.registers._replace(poisson=poisson)
        image = (random.integers(1, 256, 23) * (random.random(23) < density)).astype(np.uint8)
        block.set_registers(registers)
        for index in np.flatnonzero(image):
            await block.pulse("pixels_valid", pixels_index=index, pixels_level=image[index])
        await block.pulse("encode", number=number)
        if number == 0:
            await block.tick(90)
            await block.reset()
        else:
            while Token.END.of() not in events:
                await block.tick()
            spikes, step = [], None
            for kind, value in (divmod(token, 1 << 28) for token in events[:-1]):
                step = value if kind == Token.STEP else step
                spikes += [[step, value]] * (kind == Token.INPUT)
            assert spikes == encode(image, registers, number).inputs.tolist()
        events.clear()


def test_encoder_loses_no_spike_when_stalled(tmp_path):
    run_bench(tmp_path, RateEncoder(SETUP.structure), encoder_bench)


async def queue_bench(block):
    forced = block.collect("forced")
    steps = {
        n: sorted(block.random.sample(range(23), size))
        for n, size in enumerate([23, 0, 1, 23, 5, 0, 23, 23, 2])
    }
    tokens = [
        t for n, inputs in steps.items() for t in (Token.STEP.of(n), *map(Token.INPUT.of, inputs))
    ]
    tokens += [Token.STEP.of(99), Token.FORCE.of(4), Token.FORCE.of(6), Token.END.of()]
    await block.send("events", tokens[:30])
    await block.reset()
    cocotb.start_soon(block.send("events", tokens, idle=0))
    await block.tick(200)  # long enough for it to fill
    seen = {}
    while not block.drained:
        if block.head_valid:
            seen[block.head_step] = [s for (s,) in await block.read_list("spikes", "source")]
            await block.pulse("release")
        await block.tick()
    assert seen == {n: inputs for n, inputs in steps.items() if inputs} | {99: []}
    await block.tick(20)
    assert forced == [4, 6]


def test_queue_holds_back_when_full_and_skips_empty_steps(tmp_path):
    run_bench(tmp_path, StepQueue(SETUP.structure), queue_bench)
