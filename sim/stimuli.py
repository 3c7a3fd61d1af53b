"""Random states, numbers and samples that reach the corners of the model."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.samples import UNLABELLED, Events, Learn, Readings, Sample, Stimulus
from trispike.model.network.state import LayerState, State
from trispike.model.plan.memory_map import LEARNT, layer_blocks, neuron_blocks
from trispike.model.plan.registers import LayerPlan, Plan, register_bits, shared_bits
from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    BURST_BITS,
    GAIN_BITS,
    LAST_STEP,
    READING_BITS,
    SAMPLE_BITS,
    SLOWING_BITS,
    Structure,
)

# The gaps between steps that have events. A clocked network runs through every step of a gap.
GAPS = (1, 1, 1, 2, 9, 70, 400_000)
CLOCKED_GAPS = (1, 1, 1, 1, 2, 5)
MOST_STEPS = 20
THRESHOLDS = ("learning_threshold", "inference_threshold", "fatigue_rise", "reach")


def random_state(structure: Structure, seed: int, adaptation_bits: int = 20) -> State:
    random = np.random.default_rng(seed)
    layers = []
    for layer in structure.layers:
        shape = (layer.connection.sources, layer.kernels)
        adapting = layer.kernels if layer.neuron.has_adaptation else 0
        layers.append(
            LayerState(
                random.integers(0, 1 << layer.synapse.state_bits, shape, np.uint16),
                random.integers(0, 1 << adaptation_bits, adapting, np.uint32),
            )
        )
    return State.of(layers)


def random_samples(
    structure: Structure, count: int, seed: int, streams: bool = True
) -> list[Sample]:
    """Images and raw events, with blank ones, long silences and forced spikes among them.

    With `streams`, some go on from the one before, and some ask for answers on the way.
    """
    random = np.random.default_rng(seed)
    samples = []
    asks = streams and not structure.first.is_patches
    streams &= structure.has_streams
    for _ in range(count):
        density = random.choice([0, 0.1, 0.5, 0.5, 1])
        stimulus: Stimulus
        if structure.has_encoder and random.random() < 0.6:
            levels = random.integers(random.choice([1, 1, 200]), 256, structure.inputs)
            stimulus = (levels * (random.random(structure.inputs) < density)).astype(np.uint8)
        elif structure.signal.channels and random.random() < 0.7:
            stimulus = _random_readings(structure, random)
        else:
            stimulus = _random_events(structure, density, random)
        layer = int(random.integers(2 * len(structure.hidden) + 1))
        sample = Sample(
            stimulus,
            number=int(random.integers(1 << SAMPLE_BITS)),
            learn=Learn(int(random.integers(4))),
            label=int(random.integers(structure.classes)),
            quiet=random.random() < 0.2,
            layer=layer if layer < len(structure.hidden) else None,
            continues=streams and random.random() < 0.3,
        )
        if asks and isinstance(stimulus, Events) and stimulus.length and random.random() < 0.5:
            near = np.append(stimulus.inputs[:, 0], random.integers(stimulus.length, size=3))
            sample = replace(sample, asks=np.unique(random.choice(near, 3)))
        elif isinstance(stimulus, Readings) and stimulus.length and random.random() < 0.5:
            sample = replace(sample, asks=np.unique(random.integers(stimulus.length, size=3)))
        if structure.learns_by_error:
            sample = _with_lesson(structure, sample, random)
        samples.append(sample)
    return samples


def _with_lesson(structure: Structure, sample: Sample, random: np.random.Generator) -> Sample:
    """Adds what the error-gated rule needs: slowed rates, and for some a label for each ask.

    A sample that is too long for a second pass must have those labels.
    """
    sample = replace(sample, slowing=any_size((1 << SLOWING_BITS) - 1, random) // 2)
    steps = 0 if isinstance(sample.stimulus, np.ndarray) else sample.stimulus.length
    if not steps or (steps <= structure.kept_steps and random.random() < 0.6):
        return replace(sample, continues=False)
    if not structure.gated and random.random() < 0.5:
        return sample
    asks = np.flatnonzero(random.random(steps) < random.choice([0.3, 0.9]))
    asks = np.union1d(asks, random.integers(steps, size=1))
    labels = random.integers(UNLABELLED, structure.classes, len(asks))
    return replace(sample, asks=asks, ask_labels=labels)


def _random_readings(structure: Structure, random: np.random.Generator) -> Readings:
    """Readings up to the ends of their range, or so small that they often equal an edge."""
    most = random.choice([2, 2048, 1 << 16])
    values = random.integers(-most, most, (random.integers(MOST_STEPS), structure.signal.channels))
    half_range = 1 << (READING_BITS - 1)
    return Readings.of(values.clip(-half_range, half_range - 1))


def _random_events(structure: Structure, density: float, random: np.random.Generator) -> Events:
    gaps = random.choice(CLOCKED_GAPS if structure.is_clocked else GAPS, 12)
    steps = np.cumsum(gaps) - 1
    length = None
    if structure.first.is_patches:
        steps = np.arange(structure.most_steps)
    elif structure.first.is_bounded:
        steps = np.unique(random.integers(structure.most_steps, size=len(steps)))
    elif not structure.is_clocked and random.random() < 0.5:
        # A gap of any size, so that every bit of a step matters.
        steps[random.integers(len(steps)) :] += any_size(LAST_STEP - steps[-1], random)
    elif random.random() < 0.5:
        length = steps[-1] + int(random.integers(1, 6))
    inputs = np.argwhere(random.random((len(steps), structure.inputs)) < density)
    forced = np.argwhere(
        random.random((len(steps), structure.forceable)) < random.choice([0, 0.05])
    )
    for rows in (inputs, forced):
        rows[:, 0] = steps[rows[:, 0]]
    return Events.of(inputs, forced, length)


def random_numbers(plan: Plan, seed: int, most_steps: int = 0) -> tuple[Plan, State]:
    """Registers, tables and a state over their whole ranges, which no sensible design reaches."""
    random = np.random.default_rng(seed)
    structure = plan.structure
    shared = _random_registers(shared_bits(structure), plan.shared._asdict(), random)
    shared["seed"] = int(random.integers(1 << 32))
    shared["steps"] = structure.first.connection.patch_steps or int(random.integers(1, MOST_STEPS))
    shared["steps"] = min(shared["steps"], structure.kept_steps or shared["steps"])
    if most_steps:
        shared["steps"] = min(shared["steps"], most_steps)
    layers = tuple(_random_layer(layer, random) for layer in plan.layers)
    state = random_state(structure, seed, int(random.choice([16, 20, 24, ADAPTATION_BITS])))
    skewed = [
        learnt._replace(weights=_skewed(learnt.weights, layer.synapse.state_bits, random))
        for learnt, layer in zip(state.layers, structure.layers, strict=True)
    ]
    return plan._replace(layers=layers).with_shared(**shared), State.of(skewed)


def _random_registers(
    widths: dict[str, int], usual: dict[str, int], random: np.random.Generator
) -> dict[str, int]:
    """Some keep their usual values, so that the network still does something."""
    registers = {}
    for name, bits in widths.items():
        is_drawn = random.random() < 0.6 or bits == 1
        registers[name] = any_size((1 << bits) - 1, random) if is_drawn else usual[name]
    return registers


def _random_layer(layer: LayerPlan, random: np.random.Generator) -> LayerPlan:
    usual = layer.registers._asdict()
    widths = register_bits(layer.shape)
    registers = _random_registers(widths, usual, random)
    if "patch_mask" in registers:
        registers["patch_mask"] = (1 << int(random.integers(4))) - 1
    for name in (name for name in THRESHOLDS if name in widths):
        if random.random() < 0.8:  # mostly within the inputs' reach
            registers[name] = any_size(min(2 * usual[name] + 1, (1 << widths[name]) - 1), random)
    tables = {
        name: _random_table(name, getattr(layer.tables, name), block.bits, random)
        for name, block in layer_blocks(layer.shape).items()
        if name not in LEARNT and random.random() < 0.6
    }
    return LayerPlan(
        layer.shape, layer.registers._replace(**registers), layer.tables._replace(**tables)
    )


def at_extremes(layer: LayerPlan, fires: bool, is_positive: bool) -> LayerPlan:
    """With no decay, the largest bias of this sign, and the lowest thresholds or the highest."""
    widths = register_bits(layer.shape)
    registers = {
        name: 0 if fires else (1 << widths[name]) - 1 for name in THRESHOLDS if name in widths
    }
    tables = {}
    for name in ("pre_fast", "pre_slow", "post_fast", "post_slow", "leak"):
        usual = getattr(layer.tables, name)
        if len(usual):
            tables[name] = np.append(np.full(len(usual) - 1, usual[0]), 0)
    for name, block in neuron_blocks(layer.shape).items():
        half = 1 << (block.bits - 1)
        levels = {
            "thresholds": 0 if fires else 2 * half - 1,
            "biases": half - 1 if is_positive else -half,
        }
        tables[name] = np.full(block.rows * block.columns, levels.get(name, half))
    return LayerPlan(
        layer.shape, layer.registers._replace(**registers), layer.tables._replace(**tables)
    )


def _skewed(
    states: NDArray[np.uint16], bits: int, random: np.random.Generator
) -> NDArray[np.uint16]:
    """As they are; or all near an end, for the largest sums; or nearly equal, for close races."""
    low_bits = states & (3 if bits > 2 else 1)
    top = (1 << bits) - 1
    common = int(random.integers(top + 1))
    choices = (states, states, top ^ low_bits, top ^ low_bits, low_bits, common ^ low_bits)
    return choices[random.integers(len(choices))].astype(np.uint16)


def any_size(most: int, random: np.random.Generator) -> int:
    """A number from 0 to `most`. Half the draws are even, and half spread over its bit lengths."""
    bits = int(most).bit_length()
    value = int(random.integers(most + 1))
    is_shortened = random.integers(2)
    shift = int(random.integers(bits))
    return value >> shift if is_shortened else value


def _random_table(
    name: str, usual: NDArray[np.int64], bits: int, random: np.random.Generator
) -> NDArray[np.int64]:
    length = len(usual)
    half = 1 << (bits - 1)
    if name == "intervals":
        return random.integers(-half, half, length)
    if name == "edges":  # the delta encoder's have no sign
        lowest = -half if bits == READING_BITS else 0
        return random.integers(lowest, lowest + 2 * half, length) >> random.integers(bits)
    if name == "deltas":
        steps = random.integers(0, 1 << bits, length) >> random.integers(0, 4, length)
        steps.reshape(2, 1 << BURST_BITS, -1)[:, 0] = 0  # no burst moves nothing
        return steps
    if name == "lines":  # each half has any size, and the offset either sign
        gains, offsets = random.integers(0, 1 << GAIN_BITS, (2, length))
        gains = gains >> random.integers(8)
        offsets = offsets.astype(np.int16) >> random.integers(12)
        twos_complement = offsets.astype(np.uint16).astype(np.int64)
        return gains | (twos_complement << GAIN_BITS)
    if name in ("ratios", "paces", "noises"):
        return np.maximum(random.integers(0, 1 << bits, length) >> random.integers(bits // 2), 1)
    if name in ("biases", "thresholds"):
        low, high = (-half, half) if name == "biases" else (0, 2 * half)
        return random.integers(low, high, length) >> random.integers(0, bits // 2, length)
    # A decay is at most one, and one by elapsed steps ends at zero.
    shares = np.minimum(random.integers(0, half + half // 4, length), half)
    return shares if name.endswith("_decays") else np.append(shares[:-1], 0)
