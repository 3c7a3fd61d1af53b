"""The core's arithmetic against the model's."""

from dataclasses import replace

import numpy as np

from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.synapse import states_of
from trispike.sim.benches.rig import Rig, expect, run_both
from trispike.sim.stimuli import random_numbers, random_samples

SAMPLES, ROUNDS, SAMPLES_A_ROUND = 40, 24, 6
LONG_STEPS, MANY_SPIKES = 300, 2100


def own_numbers(rig: Rig) -> None:
    run_both(*rig.loaded(), random_samples(rig.design, SAMPLES, rig.seed))


def any_numbers(rig: Rig) -> None:
    """Few samples a round: extreme numbers soon drive every weight to an end of its range."""
    for seed in range(rig.seed * ROUNDS, (rig.seed + 1) * ROUNDS):
        samples = random_samples(rig.design, SAMPLES_A_ROUND, seed)
        samples[0] = replace(samples[0], learn=Learn.BOTH)
        run_both(*rig.loaded(*random_numbers(rig.design, seed)), samples)


def evidence(rig: Rig) -> None:
    """One class's weights of either sign are evidence enough; a blank or zero weights are none."""
    shape, (core, model) = rig.target.structure.readout, rig.loaded()
    pixels = rig.target.structure.pixels
    blanks = [Sample(np.zeros(pixels, np.uint8)), Sample(Events.of())]
    lit = Sample(np.full(pixels, 255, np.uint8))
    zero, classes = 1 << shape.weight_bits - 1, rig.target.structure.classes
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
    structure, random = rig.target.structure, np.random.default_rng(rig.seed)
    if structure.is_conv:
        return
    steps = LONG_STEPS // (4 if rig.target.compact else 1)
    inputs, forced = (
        np.argwhere(random.random((steps, count)) < np.linspace(0.1, 1, count))
        for count in (structure.inputs, structure.neurons)
    )
    samples = [
        Sample(Events.of(inputs, forced), 1, Learn.BOTH, 1),
        Sample(Events.of(inputs), 2, Learn.READOUT),
        Sample(Events.of((), forced), 3),
    ]
    if structure.neurons and not rig.target.compact:
        one_neuron = [(step, 0) for step in range(MANY_SPIKES)]
        samples.append(Sample(Events.of((), one_neuron), 5, Learn.READOUT, quiet=True))
    core, model = rig.loaded()
    run_both(core, model, samples)
    plan = model.plan._replace(registers=model.plan.registers._replace(steps=4 * steps))
    image = random.integers(0, 256, structure.inputs, np.uint8)
    run_both(*rig.loaded(plan), [Sample(image, 4, Learn.READOUT)])
