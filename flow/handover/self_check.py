"""A Verilog bench with the golden model's vectors in it."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.inputs import stimuli
from trispike.datasets.splits import Dataset
from trispike.hdl.lib.verilog import BANNER
from trispike.hdl.link.axi.addresses import (
    INTERRUPT_ENABLE,
    INTERRUPT_PENDING,
    Interrupt,
    address_bits,
    regions,
)
from trispike.hdl.target import Target
from trispike.host.driver import longest_silence_cycles
from trispike.host.tokens import class_token, tokens_of
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.network.golden import GoldenModel, Update
from trispike.model.network.runtime import INDEX
from trispike.model.network.samples import Events, Learn, Response, Sample
from trispike.model.network.state import State, loaded_items
from trispike.model.plan.memory_map import Memory
from trispike.model.plan.protocol import VALUE_BITS, Token
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import Plan
from trispike.model.plan.structure import Structure
from trispike.sim.stimuli import random_state

TEMPLATE = Path(__file__).with_suffix(".v")
# How many inputs a made-up sample uses. A bench that need not load their synapses can use more.
LIT_INPUTS, CARRIED_LIT_INPUTS = 6, 100
DIMMEST_PIXEL = 64
EVENT_STEPS = 6
SPIKE_CHANCE = 0.7  # of a lit input in a step
LEARNING = (Learn.BOTH, Learn.BOTH, Learn.READOUT, Learn.NOTHING)  # one for each made-up sample
MOST_READ_BACK = 48  # changed items of each memory
MOST_PATIENCE_CYCLES = 1 << 30  # within a Verilog integer
THRESHOLD_FALL = 0.85
TOKEN_MASK = 0xFFFFFFFF
KIND_MASK = 0xF << VALUE_BITS
Items = dict[str, NDArray[np.uint32]]


class Run(NamedTuple):
    model: GoldenModel
    responses: list[Response]
    fired: list[set[int]]
    """The neurons of each layer that fired at all."""


class Script:
    """The calls of the template's tasks, in their order."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.placed = regions(target)
        self.lines: list[str] = []
        self.access("read", "identity", np.array([list(target.identity.values())]))

    def access(self, task: str, name: str, items: NDArray, at: NDArray | None = None) -> None:
        """Reads or writes the items of a memory that are `at` these places, or else all."""
        address = self.placed[name].address
        for row, column in np.ndindex(items.shape) if at is None else at.tolist():
            self.lines.append(f"{task}('h{address(row, column):x}, 'h{items[row, column]:x});")

    def exchange(self, samples: list[Sample], receives: list[str], scores: bool) -> None:
        tokens = [tokens_of(sample, self.target.structure, scores) for sample in samples]
        sends = [f"send('h{token:08x});" for token in np.concatenate(tokens)]
        self.lines += ["fork", *_block(sends), *_block(receives), "join"]
        self.lines.append("repeat (16) @(negedge aclk);")

    def read_changes(self, before: Items, after: Items, random: np.random.Generator) -> None:
        for name, items in after.items():
            changed = random.permutation(np.argwhere(items != before[name]))
            self.access("read", name, items, changed[:MOST_READ_BACK])

    def verilog(self, plan: Plan, event_steps: int = 0) -> str:
        silence_cycles = longest_silence_cycles(plan, self.target.compact, event_steps)
        patience = min(silence_cycles, MOST_PATIENCE_CYCLES)
        return BANNER + (
            TEMPLATE.read_text(encoding="utf-8")
            .replace("@ADDRESS_BITS@", str(address_bits(self.target)))
            .replace("@PATIENCE_CYCLES@", str(patience))
            .replace("@VECTORS@", textwrap.indent("\n".join(self.lines), "    "))
        )


def loading_bench(design: Design, target: Target) -> str:
    """The bench for a core that starts empty.

    Icarus would take an hour to load a large network. So the samples light only a few inputs, and
    the bench loads only the synapses that they touch.
    """
    random = np.random.default_rng(0)
    structure = target.structure
    lit = np.sort(random.permutation(structure.inputs)[:LIT_INPUTS])
    samples = _samples(design, lit, random)
    state = random_state(structure, 0, adaptation_bits=16)
    run = _run_until_it_fires(quantise(design), state, samples)
    plan = run.model.plan
    before = loaded_items(plan, state)
    after = loaded_items(plan, run.model.state)
    script = Script(target)

    for name, items in before.items():
        touched = _touched(target.memories[name], structure, lit, run)
        script.access("write", name, items, np.argwhere(touched))
    classified = f"'h{Interrupt.CLASSIFIED:x}"
    script.lines += [f"write('h{INTERRUPT_ENABLE:x}, {classified});", "see_irq(0);"]
    receives = [line for response in run.responses for line in _receives(response, scores=False)]
    script.exchange(samples, receives, scores=False)
    script.lines += ["see_irq(1);", f"write('h{INTERRUPT_PENDING:x}, {classified});", "see_irq(0);"]
    script.read_changes(before, after, random)
    return script.verilog(plan)


def carried_bench(network: Network, target: Target, data: Dataset | None) -> str:
    """The bench for a core that carries its network, and so needs nothing written.

    It classifies the samples of `data`, and then learns the first. Without data it makes some up.
    """
    random = np.random.default_rng(0)
    plan = quantise(network.design)
    labels: list[int] = []
    if data is None:
        lit = np.sort(random.permutation(target.structure.inputs)[:CARRIED_LIT_INPUTS])
        samples = _samples(network.design, lit, random)
    else:
        inputs, labels = data.pixels, data.labels.tolist()
        samples = [Sample(stimulus, number) for number, stimulus in enumerate(stimuli(inputs))]
        # A class that the network does not know has a label below zero.
        samples.append(replace(samples[0], learn=Learn.BOTH, label=max(0, labels[0])))
    script = Script(target)
    model = GoldenModel(plan, network.state)
    before = loaded_items(plan, network.state)

    for name, items in before.items():
        if target.memories[name].registers:
            script.access("read", name, items)
    receives: list[str] = []
    for number, sample in enumerate(samples):
        receives += _receives(model.present(sample), scores=True)
        if number < len(labels):
            receives.append(f"report({number}, {labels[number]});")
    script.exchange(samples, receives, scores=True)
    script.read_changes(before, loaded_items(plan, model.state), random)
    return script.verilog(plan, max(getattr(each.stimulus, "length", 0) for each in samples))


def _samples(design: Design, lit: NDArray[np.int64], random: np.random.Generator) -> list[Sample]:
    """Images and raw events take turns, if the network takes images."""
    samples = []
    for number, learn in enumerate(LEARNING):
        image = np.zeros(design.network.inputs, np.uint8)
        image[lit] = random.integers(DIMMEST_PIXEL, 256, len(lit))
        steps = min(EVENT_STEPS, design.encoder.steps)
        spikes = [
            (step, source)
            for step in range(steps)
            for source in lit
            if random.random() < SPIKE_CHANCE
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
                "learning_threshold": threshold if layer.learns else 0,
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
        fired[update.layer].update(update.spikes[:, INDEX].tolist())

    return Run(model, [model.present(sample, note) for sample in samples], fired)


def _touched(
    memory: Memory, structure: Structure, lit: NDArray[np.int64], run: Run
) -> NDArray[np.bool_]:
    """The items that the bench must load.

    Of a dense layer's weights, they are the rows of the inputs that spiked and the columns of the
    neurons that learnt. Of any other memory, they are all.
    """
    touched = np.ones((memory.block.rows, memory.block.columns), bool)
    if memory.layer is None or memory.field != "weights":
        return touched
    layer = structure.layers[memory.layer]
    if layer.rule.by_error:  # errors go back through all of them
        return touched
    connection = layer.connection
    if layer.number == 0:
        spiked = lit
    elif layer == structure.readout:
        spiked = np.concatenate([response.spikes[:, INDEX] for response in run.responses])
    elif structure.layers[layer.number - 1].connection.is_dense:
        spiked = np.array(sorted(run.fired[layer.number - 1]), np.int64)
    else:
        return touched
    if connection.is_dense:
        touched[: connection.taps * connection.patch] = False
        for tap in range(connection.taps):
            touched[tap * connection.patch + spiked] = True
        if layer.learns:
            touched[:, sorted(run.fired[layer.number])] = True
    return touched


def _receives(response: Response, scores: bool) -> Iterator[str]:
    for step, neuron in response.spikes.tolist():
        yield _receive(Token.STEP.of(step))
        yield _receive(Token.SPIKE.of(neuron))
    if scores:
        for score in response.scores.tolist():
            yield from map(_receive, _score_tokens(score))
    yield _receive(Token.CYCLES.of(), KIND_MASK)  # the model has no cycles to compare
    yield _receive(class_token(response), is_last=True)


def _receive(token: int, mask: int = TOKEN_MASK, is_last: bool = False) -> str:
    return f"receive('h{token:08x}, 'h{mask:x}, {int(is_last)});"


def _score_tokens(score: int) -> Iterator[int]:
    """A score that is too wide for one token has its upper bits sent first."""
    value_mask = (1 << VALUE_BITS) - 1
    half_range = 1 << (VALUE_BITS - 1)
    if not -half_range <= score < half_range:
        yield Token.SCORE_TOP.of((score >> VALUE_BITS) & value_mask)
    yield Token.SCORE.of(score & value_mask)


def _block(lines: list[str]) -> list[str]:
    return ["  begin", *(f"    {line}" for line in lines), "  end"]
