"""A Verilog bench with the golden model's vectors in it.

Icarus would take an hour to load a large network. So the samples light only a few inputs, and the
bench loads only the synapses that they touch.
"""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trispike.hdl.lib.verilog import BANNER
from trispike.hdl.link.axi.addresses import address_bits, regions
from trispike.hdl.target import Target
from trispike.host.driver import longest_sample_cycles
from trispike.host.tokens import class_token, tokens_of
from trispike.model.design.keys import Design
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Learn, Response, Sample
from trispike.model.network.state import State, loaded_items
from trispike.model.plan.memory_map import Window
from trispike.model.plan.protocol import VALUE_BITS, Token
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import Plan
from trispike.sim.stimuli import random_state

TEMPLATE = Path(__file__).with_suffix(".v")
LIT_INPUTS, EVENT_STEPS = 6, 6
LEARNING = (Learn.BOTH, Learn.BOTH, Learn.READOUT, Learn.NOTHING)
MOST_READ_BACK = 48  # changed items of each memory
THRESHOLD_FALL = 0.85
ALL_BITS, KIND_BITS = 0xFFFFFFFF, 0xF << VALUE_BITS


def self_checking_bench(design: Design, target: Target) -> str:
    random = np.random.default_rng(0)
    lit = np.sort(random.permutation(design.network.inputs)[:LIT_INPUTS])
    samples, state = _samples(design, lit, random), random_state(design, 0, adaptation_bits=16)
    model, responses = _run_until_it_fires(quantise(design), state, samples)
    placed = regions(target)
    before, after = (loaded_items(model.plan, held) for held in (state, model.state))

    def accesses(task: str, window: Window, items: NDArray[np.uint32], at: NDArray) -> list[str]:
        address = placed[window].address
        return [f"{task}('h{address(r, c):x}, 'h{items[r, c]:x});" for r, c in at.tolist()]

    identity = np.array([list(target.identity.values())])
    lines = accesses("read", Window.IDENTITY, identity, np.argwhere(identity >= 0))
    for window, items in before.items():
        touched = _touched(window, items.shape, model.plan, lit, responses)
        lines += accesses("write", window, items, np.argwhere(touched))
    sends = [f"send('h{token:08x});" for sample in samples for token in tokens_of(sample)]
    receives = [line for response in responses for line in _receives(response)]
    lines += ["fork", *_block(sends), *_block(receives), "join", "repeat (16) @(negedge aclk);"]
    for window, items in after.items():
        changed = random.permutation(np.argwhere(items != before[window]))
        lines += accesses("read", window, items, changed[:MOST_READ_BACK])

    patience = min(longest_sample_cycles(model.plan, target.compact), 1 << 30)
    return BANNER + (
        TEMPLATE.read_text(encoding="utf-8")
        .replace("@ADDRESS_BITS@", str(address_bits(target)))
        .replace("@PATIENCE_CYCLES@", str(patience))
        .replace("@VECTORS@", textwrap.indent("\n".join(lines), "    "))
    )


def _samples(design: Design, lit: NDArray[np.int64], random: np.random.Generator) -> list[Sample]:
    """Images and raw events take turns."""
    samples = []
    for number, learn in enumerate(LEARNING):
        image = np.zeros(design.network.inputs, np.uint8)
        image[lit] = random.integers(64, 256, len(lit))
        steps = min(EVENT_STEPS, design.encoder.steps)
        spikes = [
            (step, source) for step in range(steps) for source in lit if random.random() < 0.7
        ]
        label = int(random.integers(design.network.classes))
        samples.append(Sample(Events.of(spikes) if number % 2 else image, number, learn, label))
    return samples


def _run_until_it_fires(
    plan: Plan, state: State, samples: list[Sample]
) -> tuple[GoldenModel, list[Response]]:
    """With so few inputs, the thresholds have to come down."""
    threshold = (1 << plan.structure.neuron.threshold_bits) - 1
    while True:
        registers = plan.registers._replace(
            learning_threshold=threshold, inference_threshold=threshold
        )
        model = GoldenModel(plan._replace(registers=registers), state)
        responses = model.present_all(samples)
        if not threshold or all(len(response.spikes) for response in responses[::2]):
            return model, responses
        threshold = int(threshold * THRESHOLD_FALL)


def _touched(
    window: Window,
    shape: tuple[int, ...],
    plan: Plan,
    lit: NDArray[np.int64],
    responses: list[Response],
) -> NDArray[np.bool_]:
    structure, touched = plan.structure, np.zeros(shape, bool)
    fired = [response.spikes[:, 1] for response in responses]
    if window == Window.WEIGHTS and not structure.is_conv:
        learners = [
            ones for ones, learn in zip(fired, LEARNING, strict=True) if Learn.STDP in learn
        ]
        touched[lit] = touched[:, np.concatenate(learners)] = True
    elif window == Window.READOUT:
        touched[np.concatenate(fired) if structure.neurons else lit] = True
    else:
        touched[:] = True
    return touched


def _receives(response: Response) -> Iterator[str]:
    for step, neuron in response.spikes.tolist():
        for token in (Token.STEP.of(step), Token.SPIKE.of(neuron)):
            yield f"receive('h{token:08x}, 'h{ALL_BITS:x}, 0);"
    yield f"receive('h{Token.CYCLES.of():08x}, 'h{KIND_BITS:x}, 0);"  # the model has no cycles
    yield f"receive('h{class_token(response.predicted):08x}, 'h{ALL_BITS:x}, 1);"


def _block(lines: list[str]) -> list[str]:
    return ["  begin", *(f"    {line}" for line in lines), "  end"]
