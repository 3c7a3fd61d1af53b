"""A task whose patterns differ only in third-order timing. Times are in steps.

Each neuron in turn is made to fire at `POST`. Every input then fires twice: once 10 steps before a
post spike, and once 30 steps after one. Only the neuron's own group does both with the same spike.
"""

from typing import Any

import numpy as np

from trispike.flow.backends import open_core
from trispike.model.design.keys import Design
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.state import initial_state
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise

GROUPS, GROUP_INPUTS = 4, 4
INPUTS = GROUPS * GROUP_INPUTS
# The steps of one period in which the neuron, its own group and the other groups fire. All inputs
# meet the two intervals in the same order, which a weight at its limit would remember.
POST = (0, 40, 2000, 4000)
OWN = (30, 6000)
OTHERS = (2030, 3990)
PERIOD_STEPS = 8000
REPEATS = 10
JITTER_STEPS = 3
STRAY_SPIKES_PER_STEP = 2e-4  # of each input
# Only the rule moves the weights, and only the forced spikes fire.
KEYS: dict[str, Any] = {
    "network.inputs": INPUTS,
    "network.neurons": GROUPS,
    "network.classes": GROUPS,
    "network.table_steps": 1024,
    "synapse.weight_bits": 8,
    "synapse.initial_low": 0.48,
    "synapse.initial_high": 0.52,
    "normalisation.enabled": False,
    "neuron.threshold": 1000,
    "neuron.adaptation_rise": 0,
    "hardware.lanes": 1,
    "device.readout": False,
}


def lesson(neuron: int, random: np.random.Generator) -> Events:
    """The input spikes and the forced spikes that teach one neuron its group."""
    starts = PERIOD_STEPS * (np.arange(REPEATS)[:, None] + 0.5)
    inputs = []
    for source in range(INPUTS):
        times = starts + (OWN if source // GROUP_INPUTS == neuron else OTHERS)
        times = times + JITTER_STEPS * random.standard_normal(times.shape)
        span = PERIOD_STEPS * (REPEATS + 1)
        stray = random.integers(0, span, random.poisson(STRAY_SPIKES_PER_STEP * span))
        inputs += [(step, source) for step in np.union1d(np.rint(times).astype(int), stray)]
    return Events.of(inputs, [(int(step), neuron) for step in (starts + POST).flat])


def triplet_trial(design: Design, rounds: int, on: str = "model") -> dict[str, Any]:
    """A group is learnt if its own neuron, and no other, weights it most. There is no read-out."""
    random = np.random.default_rng(design.training.seed)
    structure = quantise(design).structure
    start = initial_state(design, structure)
    learnt = []
    with open_core(design, on=on) as core:
        for number in range(0, rounds * GROUPS, GROUPS):
            shuffled = random.permutation(start.weights.ravel()).reshape(start.weights.shape)
            core.write_state(start._replace(weights=shuffled))
            lessons = [Sample(lesson(n, random), number + n, Learn.STDP) for n in range(GROUPS)]
            core.present_all(lessons)
            learnt.append(weights_of(structure.first.synapse, core.read_state().weights))
    # [round, group, neuron]
    sums = np.reshape(learnt, (rounds, GROUPS, GROUP_INPUTS, GROUPS)).sum(axis=2)
    # A tie earns its share, so that equal weights score chance.
    leaders = sums == sums.max(axis=2, keepdims=True)
    credit = np.diagonal(leaders, axis1=1, axis2=2) / leaders.sum(axis=2)
    return {"accuracy": float(credit.mean()), "weights": np.array(learnt).tolist()}
