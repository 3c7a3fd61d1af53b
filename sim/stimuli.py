"""Random states, numbers and samples that reach the corners of the model."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design
from trispike.model.network.golden import Setup, State
from trispike.model.network.samples import Events, Learn, Sample, Stimulus
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import Registers, Tables, Window, blocks, register_bits
from trispike.model.plan.structure import ADAPTATION_BITS, BURST_BITS, LAST_STEP, SAMPLE_BITS

SILENCES = (1, 1, 1, 2, 9, 70, 400_000)  # in steps
MOST_STEPS = 20
THRESHOLDS = ("learning_threshold", "inference_threshold")


def random_state(design: Design, seed: int, adaptation_bits: int = 20) -> State:
    random, structure = np.random.default_rng(seed), quantise(design).structure
    shapes = (structure.inputs, structure.neurons), (structure.features, structure.classes)
    adaptation = random.integers(0, 1 << adaptation_bits, structure.neurons, np.uint32)
    weights, readout = (
        random.integers(0, 1 << synapse.state_bits, shape, np.uint16)
        for synapse, shape in zip((structure.synapse, structure.readout), shapes, strict=True)
    )
    return State(weights, adaptation, readout)


def random_samples(design: Design, count: int, seed: int) -> list[Sample]:
    """Images and raw events, with blank ones, long silences and forced spikes among them."""
    random, network = np.random.default_rng(seed), design.network
    samples = []
    for _ in range(count):
        density = random.choice([0, 0.1, 0.5, 0.5, 1])
        stimulus: Stimulus
        if random.random() < 0.6:
            lit = random.random(network.inputs) < density
            stimulus = (
                random.integers(random.choice([1, 1, 200]), 256, network.inputs) * lit
            ).astype(np.uint8)
        else:
            stimulus = _random_events(design, density, random)
        number, label = (
            int(random.integers(1 << SAMPLE_BITS)),
            int(random.integers(network.classes)),
        )
        learn = Learn(int(random.integers(4)))
        samples.append(Sample(stimulus, number, learn, label, random.random() < 0.2))
    return samples


def _random_events(design: Design, density: float, random: np.random.Generator) -> Events:
    network, steps = design.network, np.cumsum(random.choice(SILENCES, 12)) - 1
    if design.conv:
        steps = np.arange(design.encoder.steps)
    elif random.random() < 0.5:  # a gap of any size, so that every bit of a step matters
        steps[random.integers(len(steps)) :] += any_size(LAST_STEP - steps[-1], random)
    inputs = np.argwhere(random.random((len(steps), network.inputs)) < density)
    forced = np.argwhere(random.random((len(steps), network.neurons)) < 0.05 * (not design.conv))
    for rows in (inputs, forced):
        rows[:, 0] = steps[rows[:, 0]]
    return Events.of(inputs, forced)


def random_numbers(design: Design, seed: int) -> tuple[Setup, State]:
    """Registers, tables and a state over their whole ranges, which no sensible design reaches."""
    random, (structure, usual, tables) = np.random.default_rng(seed), quantise(design)
    values = {
        name: any_size((1 << bits) - 1, random) if random.random() < 0.6 or bits == 1 else value
        for value, (name, bits) in zip(usual, register_bits(structure).items(), strict=True)
    }
    values["seed"] = int(random.integers(1 << 32))
    values["steps"] = structure.conv.steps or int(random.integers(1, MOST_STEPS))
    values["patch_mask"] = (1 << int(random.integers(4))) - 1
    for name in THRESHOLDS:  # mostly within the inputs' reach
        if random.random() < 0.8:
            values[name] = any_size(2 * getattr(usual, name) + 1, random)
    contents = tables._asdict()
    for window, block in blocks(structure).items():
        if (name := window.name.lower()) in contents and random.random() < 0.6:
            contents[name] = _random_table(window, block.columns, block.bits, random)
    state = random_state(design, seed, int(random.choice([16, 20, 24, ADAPTATION_BITS])))
    state = state._replace(
        weights=_skewed(state.weights, structure.synapse.state_bits, random),
        readout=_skewed(state.readout, structure.readout.state_bits, random),
    )
    return Setup(structure, Registers(**values), Tables(**contents)), state


def _skewed(
    states: NDArray[np.uint16], bits: int, random: np.random.Generator
) -> NDArray[np.uint16]:
    """As they are; or all near the top, for the largest sums; or nearly equal, for close races."""
    low_bits, top = states & (3 if bits > 2 else 1), (1 << bits) - 1
    common = int(random.integers(top + 1))
    return (states, top ^ low_bits, common ^ low_bits)[random.integers(3)].astype(np.uint16)


def any_size(most: int, random: np.random.Generator) -> int:
    """From 0 to `most`: half the time evenly, and otherwise as often short as long."""
    bits = int(most).bit_length()
    return int(random.integers(most + 1)) >> int(random.integers(2) * random.integers(bits))


def _random_table(
    window: Window, length: int, bits: int, random: np.random.Generator
) -> NDArray[np.int64]:
    if window == Window.INTERVALS:
        return random.integers(-1 << bits - 1, 1 << bits - 1, length)
    if window in (Window.SYNAPSE_DELTAS, Window.READOUT_DELTAS):
        steps = random.integers(0, 1 << bits, length) >> random.integers(0, 4, length)
        steps.reshape(2, 1 << BURST_BITS, -1)[:, 0] = 0  # no burst moves nothing
        return steps
    # A decay is at most one, and ends at zero.
    return np.append(random.integers(0, (1 << bits - 1) + 1, length - 1), 0)
