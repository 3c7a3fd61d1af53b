"""The core's arithmetic against the model's."""

from dataclasses import replace

import numpy as np

from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.state import LayerState, State
from trispike.model.network.synapse import states_of
from trispike.model.plan.registers import register_bits
from trispike.sim.benches.rig import Rig, expect, run_both
from trispike.sim.stimuli import THRESHOLDS, at_extremes, random_numbers, random_state

SAMPLES = 40
ROUNDS = 32
SAMPLES_A_ROUND = 6
LESSON_TURNS = 4
LESSON_STEPS = 200
IMAGE_STEPS = 2100
SHORT_STEPS = 6
LONG_STEPS = 300
FLOOD_STEPS = 100
MANY_SPIKES = 2100


def own_numbers(rig: Rig) -> None:
    """Random samples, with the registers and tables that the design itself has."""
    run_both(*rig.loaded(), rig.samples(SAMPLES))
    rig.run_watched(rig.plan, rig.state(), rig.samples(SAMPLES_A_ROUND, rig.seed + 1))


def batches(rig: Rig) -> None:
    """Images with the same flags overlap in the core, and nothing of one may reach the next."""
    structure = rig.target.built
    random = np.random.default_rng(rig.seed)
    core, model = rig.loaded()
    if not structure.has_encoder:
        return
    for quiet in (True, False):
        densities = random.choice([0, 0.1, 0.5, 1], (SAMPLES, 1))
        levels = random.integers(256, size=(SAMPLES, structure.inputs))
        images = (levels * (random.random(levels.shape) < densities)).astype(np.uint8)
        learns = random.choice([Learn.NOTHING] * 7 + [Learn.BOTH], SAMPLES)
        labels = random.integers(structure.classes, size=SAMPLES).tolist()
        samples = [
            Sample(images[number], number, Learn(int(learns[number])), labels[number], quiet)
            for number in range(SAMPLES)
        ]
        run_both(core, model, samples)


def any_numbers(rig: Rig) -> None:
    """Random registers and tables. A round is short, as they soon drive weights to their ends."""
    for seed in range(rig.seed * ROUNDS, (rig.seed + 1) * ROUNDS):
        samples = rig.samples(SAMPLES_A_ROUND, seed)
        samples[0] = replace(samples[0], learn=Learn.BOTH)
        rig.run_watched(*random_numbers(rig.plan, seed, rig.target.most_steps), samples)


def evidence(rig: Rig) -> None:
    """One class's weights of either sign are evidence enough; a blank or zero weights are none."""
    structure = rig.target.built
    core, model = rig.loaded()
    shape, classes = structure.readout.synapse, structure.classes
    blanks = [Sample(Events.of()), Sample(Events.of(steps=2))]
    lit = Sample(Events.from_raster(np.ones((2, structure.inputs), bool)))
    if structure.has_encoder:
        blanks[1] = Sample(np.zeros(structure.inputs, np.uint8))
        lit = Sample(np.full(structure.inputs, 255, np.uint8))
    zero = 1 << (shape.weight_bits - 1)
    for target, level in ((0, zero + 1), (classes - 1, 0), (0, zero)):
        levels = np.full(model.state.readout.shape, zero)
        levels[:, target] = level
        state = model.state._replace(readout=states_of(shape, levels))
        core.write_state(state)
        model.write_state(state)
        _, *unanswered = run_both(core, model, [lit, *blanks])
        expect("the classes of blanks", [each.predicted for each in unanswered], [None, None])


def long_samples(rig: Rig) -> None:
    """Traces and counts grow large, queues fill, and the spikes overflow a reply."""
    structure = rig.target.built
    random = np.random.default_rng(rig.seed)
    if not structure.has_streams:
        return
    steps = LONG_STEPS // (4 if rig.target.compact else 1)
    inputs, forced = (
        np.argwhere(random.random((steps, count)) < np.linspace(0.1, 1, count))
        for count in (structure.inputs, structure.forceable)
    )
    samples = [
        Sample(Events.of(inputs, forced), 1, Learn.BOTH, 1),
        Sample(Events.of(inputs), 2, Learn.READOUT),
        Sample(Events.of((), forced), 3),
    ]
    if structure.forceable and not rig.target.compact:
        one_neuron = [(step, 0) for step in range(MANY_SPIKES)]
        samples.append(Sample(Events.of((), one_neuron), 5, Learn.READOUT, quiet=True))
    core, model = rig.loaded()
    run_both(core, model, samples)
    if structure.has_encoder:
        image = random.integers(0, 256, structure.inputs, np.uint8)
        plan = rig.plan.with_shared(steps=4 * steps)
        run_both(*rig.loaded(plan), [Sample(image, 4, Learn.READOUT)])


def extremes(rig: Rig) -> None:
    """Every input spikes into the largest weights, and then the smallest, with nothing to leak.

    At the lowest threshold every neuron fires as often as it can. At the highest, potentials and
    scores climb until they stop.
    """
    structure = rig.target.built
    steps = rig.steps(FLOOD_STEPS // (4 if rig.target.compact else 1))
    flood = Sample(Events.from_raster(np.ones((steps, structure.inputs), bool)), quiet=True)
    for busy_layers in range(len(structure.layers)):
        for is_positive in (True, False):
            plan = rig.plan
            layers = []
            for layer, learnt in zip(rig.plan.layers, rig.state().layers, strict=True):
                is_busy = layer.shape.number < busy_layers
                plan = plan.with_layer(at_extremes(layer, is_busy, is_busy or is_positive))
                top = (1 << layer.shape.synapse.state_bits) - 1 if is_busy or is_positive else 0
                weights = np.full_like(learnt.weights, top)
                weights[0] = learnt.weights[0]  # so that the neurons differ
                layers.append(LayerState(weights, np.zeros_like(learnt.adaptation)))
            rig.run_watched(plan, State.of(layers), [flood, replace(flood, learn=Learn.BOTH)])


def threshold_bits(rig: Rig) -> None:
    """Each bit of each layer's thresholds in turn, while the layers before it fire freely."""
    structure = rig.target.built
    random = np.random.default_rng(rig.seed)
    steps = rig.steps(SHORT_STEPS)
    events = Events.from_raster(random.random((steps, structure.inputs)) < 0.7)
    samples = [Sample(events), Sample(events, learn=Learn.STDP)]
    plan = rig.plan
    state = random_state(structure, rig.seed, adaptation_bits=12)
    for layer in structure.hidden:
        names = [name for name in THRESHOLDS if name in register_bits(layer)]
        for bit in range(layer.neuron.threshold_bits):
            walking = plan.with_registers(layer.number, **dict.fromkeys(names, 1 << bit))
            rig.run_watched(walking, state, samples)
        plan = plan.with_registers(layer.number, **dict.fromkeys(names, 0))


def long_lessons(rig: Rig) -> None:
    """A nudge's lowest bits decide once in thousands of updates, so this makes many thousands.

    The amplitudes are small enough to keep the weights off the ends of their range.
    """
    structure = rig.target.built
    random = np.random.default_rng(rig.seed)
    learners = [layer for layer in structure.hidden if layer.learns]
    steps = rig.steps(LESSON_STEPS)
    lessons = LESSON_STEPS // steps // (8 if structure.first.is_patches else 1)
    if not learners or rig.target.compact:
        return
    for turn in range(LESSON_TURNS):
        plan = rig.plan
        for layer in learners:
            usual = rig.plan.layers[layer.number].registers._asdict()
            varied = {}
            for name, bits in register_bits(layer).items():
                if bits > 1 and name != "patch_mask":
                    lowered = int(usual[name] * random.uniform(0.3, 1))
                    # Every other turn flips the lowest bit.
                    varied[name] = min(lowered ^ (turn & 1), (1 << bits) - 1)
            eager = {"learning_threshold": 0, "adaptation_rise": 0}
            plan = plan.with_registers(layer.number, **varied | eager)
        rasters = random.random((lessons, steps, structure.inputs)) < 0.4
        samples = [
            Sample(Events.from_raster(each), n, Learn.BOTH) for n, each in enumerate(rasters)
        ]
        rig.run_watched(plan, random_state(structure, turn, adaptation_bits=1), samples)


def long_images(rig: Rig) -> None:
    """The regular code's phase moves a spike by a step only now and then."""
    structure = rig.target.built
    random = np.random.default_rng(rig.seed)
    if structure.has_encoder and structure.has_streams and not rig.target.compact:
        image = random.integers(1, 256, structure.inputs, np.uint8)
        asked = int(random.integers(300, 700))
        plan = rig.plan.with_shared(poisson=0, steps=IMAGE_STEPS, spikes_per_step=asked)
        rig.run_watched(plan, rig.state(), [Sample(image)])
