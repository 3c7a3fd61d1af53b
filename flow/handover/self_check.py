"""A Verilog bench with the golden model's vectors in it.

Icarus would take an hour to load a large network. So the samples light only a few inputs, and the
bench loads only the synapses that they touch.
"""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.hdl.lib.verilog import BANNER
from trispike.hdl.link.axi.addresses import address_bits, regions
from trispike.hdl.target import Target
from trispike.host.driver import longest_silence_cycles
from trispike.host.tokens import class_token, tokens_of
from trispike.model.design.keys import Design
from trispike.model.network.golden import GoldenModel, Update
from trispike.model.network.samples import Events, Learn, Response, Sample
from trispike.model.network.state import State, loaded_items
from trispike.model.plan.memory_map import Memory
from trispike.model.plan.protocol import VALUE_BITS, Token
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import Plan
from trispike.model.plan.structure import Structure
from trispike.sim.stimuli import random_state

TEMPLATE = Path(__file__).with_suffix(".v")
LIT_INPUTS, EVENT_STEPS = 6, 6
LEARNING = (Learn.BOTH, Learn.BOTH, Learn.READOUT, Learn.NOTHING)
MOST_READ_BACK = 48  # changed items of each memory
THRESHOLD_FALL = 0.85
ALL_BITS, KIND_BITS = 0xFFFFFFFF, 0xF << VALUE_BITS


class Run(NamedTuple):
    model: GoldenModel
    responses: list[Response]
    fired: list[set[int]]
    """The neurons of each layer that fired at all."""


def self_checking_bench(design: Design, target: Target) -> str:
    random, structure = np.random.default_rng(0), target.structure
    lit = np.sort(random.permutation(structure.inputs)[:LIT_INPUTS])
    samples, state = _samples(design, lit, random), random_state(structure, 0, adaptation_bits=16)
    run = _run_until_it_fires(quantise(design), state, samples)
    placed, plan = regions(target), run.model.plan
    before, after = (loaded_items(plan, held) for held in (state, run.model.state))

    def accesses(task: str, name: str, items: NDArray[np.uint32], at: NDArray) -> list[str]:
        address = placed[name].address
        return [f"{task}('h{address(r, c):x}, 'h{items[r, c]:x});" for r, c in at.tolist()]

    identity = np.array([list(target.identity.values())])
    lines = accesses("read", "identity", identity, np.argwhere(identity >= 0))
    for name, items in before.items():
        touched = _touched(placed[name].memory, structure, lit, run)
        lines += accesses("write", name, items, np.argwhere(touched))
    tokens = np.concatenate([tokens_of(sample, structure, scores=False) for sample in samples])
    sends = [f"send('h{token:08x});" for token in tokens]
    receives = [line for response in run.responses for line in _receives(response)]
    lines += ["fork", *_block(sends), *_block(receives), "join", "repeat (16) @(negedge aclk);"]
    for name, items in after.items():
        changed = random.permutation(np.argwhere(items != before[name]))
        lines += accesses("read", name, items, changed[:MOST_READ_BACK])

    patience = min(longest_silence_cycles(plan, target.compact), 1 << 30)
    return BANNER + (
        TEMPLATE.read_text(encoding="utf-8")
        .replace("@ADDRESS_BITS@", str(address_bits(target)))
        .replace("@PATIENCE_CYCLES@", str(patience))
        .replace("@VECTORS@", textwrap.indent("\n".join(lines), "    "))
    )


def _samples(design: Design, lit: NDArray[np.int64], random: np.random.Generator) -> list[Sample]:
    """Images and raw events take turns, if the network takes images."""
    samples = []
    for number, learn in enumerate(LEARNING):
        image = np.zeros(design.network.inputs, np.uint8)
        image[lit] = random.integers(64, 256, len(lit))
        steps = min(EVENT_STEPS, design.encoder.steps)
        spikes = [
            (step, source) for step in range(steps) for source in lit if random.random() < 0.7
        ]
        label = int(random.integers(design.network.classes))
        is_image = number % 2 == 0 and design.encoder.takes_images
        samples.append(Sample(image if is_image else Events.of(spikes), number, learn, label))
    return samples


def _run_until_it_fires(plan: Plan, state: State, samples: list[Sample]) -> Run:
    """With so few inputs, the thresholds have to come down, in one layer after another."""
    run = _run(plan, state, samples)
    for layer in plan.structure.hidden:
        tables = plan.layers[layer.number].tables
        tables = tables._replace(thresholds=np.zeros_like(tables.thresholds))
        plan = plan.with_tables(layer.number, tables)
        threshold = (1 << layer.neuron.threshold_bits) - 1
        while True:
            both = {
                "learning_threshold": threshold * layer.learns,
                "inference_threshold": threshold,
            }
            plan = plan.with_registers(layer.number, **both)
            run = _run(plan, state, samples)
            is_last = layer == plan.structure.hidden[-1]
            fires_enough = (
                all(len(response.spikes) for response in run.responses[::2])
                if is_last
                else len(run.fired[layer.number]) >= min(LIT_INPUTS, layer.kernels)
            )
            if fires_enough or not threshold:
                break
            threshold = int(threshold * THRESHOLD_FALL)
    return run


def _run(plan: Plan, state: State, samples: list[Sample]) -> Run:
    model = GoldenModel(plan, state)
    fired: list[set[int]] = [set() for _ in plan.layers]

    def note(update: Update) -> None:
        fired[update.layer].update(update.spikes[:, 1].tolist())

    return Run(model, [model.present(sample, note) for sample in samples], fired)


def _touched(
    memory: Memory, structure: Structure, lit: NDArray[np.int64], run: Run
) -> NDArray[np.bool_]:
    """Of a dense layer's weights: the rows of what spiked, and the columns of what learnt."""
    touched = np.ones(memory.block[:2], bool)
    if memory.layer is None or memory.field != "weights":
        return touched
    layer = structure.layers[memory.layer]
    if layer.rule.by_error:  # errors go back through all of them
        return touched
    connection, own = layer.connection, sorted(run.fired[layer.number])
    if layer.number == 0:
        spiked = lit
    elif layer == structure.readout:
        spiked = np.concatenate([response.spikes[:, 1] for response in run.responses])
    elif structure.layers[layer.number - 1].connection.is_dense:
        spiked = np.array(sorted(run.fired[layer.number - 1]), np.int64)
    else:
        return touched
    if connection.is_dense:
        touched[: connection.taps * connection.patch] = False
        for tap in range(connection.taps):
            touched[tap * connection.patch + spiked] = True
        touched[:, own] |= layer.learns
    return touched


def _receives(response: Response) -> Iterator[str]:
    for step, neuron in response.spikes.tolist():
        for token in (Token.STEP.of(step), Token.SPIKE.of(neuron)):
            yield f"receive('h{token:08x}, 'h{ALL_BITS:x}, 0);"
    yield f"receive('h{Token.CYCLES.of():08x}, 'h{KIND_BITS:x}, 0);"  # the model has no cycles
    yield f"receive('h{class_token(response):08x}, 'h{ALL_BITS:x}, 1);"


def _block(lines: list[str]) -> list[str]:
    return ["  begin", *(f"    {line}" for line in lines), "  end"]
