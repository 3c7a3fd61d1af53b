"""The sizes, threshold and rates of a layer with the error-gated rule, for some samples."""

import math
from typing import NamedTuple

import numpy as np

from trispike.datasets.inputs import stimuli
from trispike.flow.choosing.trials import Keys, significant
from trispike.model.design.keys import Design
from trispike.model.network.batches import Batch
from trispike.model.network.golden import GoldenModel
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise

# All were chosen on validation splits of touch, muscle, heart and speech recordings.
FIRING_SHARE = 0.07  # of the neurons in a step, before any learning
PROBED_STEPS = 3000  # in which that share is measured
THRESHOLD_RANGE = (0.7, 20.0)
BISECTIONS = 6
MOST_SYNAPSES = 150_000  # which leaves room on a ULX3S
FAST_TAU_STEPS, SLOW_TAU_STEPS = 4, 7  # of the leak and the input's trace

# With one label for a sample. A score sums over the sample, so these follow its count of steps.
MARGIN_A_ROOT_STEP = 1.6
READOUT_RATE_TIMES_STEPS = 0.035
AMPLITUDE_TIMES_ROOT_STEPS = 0.006
SHORTEST_STEPS = 16  # shorter samples count as this long

# With a label for each step.
BY_STEP = {
    "readout.margin": 11,
    "readout.initial_spread": 0.35,
    "synapse.initial_low": 0.41,
    "synapse.initial_high": 0.59,
}
BY_STEP_READOUT_RATE = 6e-4
BY_STEP_AMPLITUDE = 3e-4
BY_STEP_READOUT_TAU_STEPS = 14

# Training makes enough passes for this many presentations, within the other two limits.
PRESENTATIONS = 25_000
MOST_LEARNT_STEPS = 6_000_000
EPOCH_RANGE = (5, 60)


class Timing(NamedTuple):
    step_s: float
    taps: int
    tap_steps: int


def lengths_of(inputs: np.ndarray) -> list[int]:
    return [each.length for each in inputs]


def timing_keys(timing: Timing, by_step: bool) -> Keys:
    step_s = timing.step_s
    tau_steps = FAST_TAU_STEPS if by_step or timing.tap_steps == 1 else SLOW_TAU_STEPS
    tau_s = significant(tau_steps * step_s)
    keys: Keys = {
        "network.step_s": step_s,
        "connection.taps": timing.taps,
        "neuron.leak_tau_s": tau_s,
        "rule.tau_plus_s": tau_s,
        "rule.tau_y_s": 2 * tau_s,
    }
    if timing.taps > 1:
        keys["connection.tap_s"] = significant(timing.tap_steps * step_s, 12)
    if by_step:
        keys |= BY_STEP | {"readout.leak_tau_s": significant(BY_STEP_READOUT_TAU_STEPS * step_s)}
    return keys


def rate_keys(lengths: list[int], by_step: bool, rate_factor: float) -> Keys:
    """`lengths` are the training samples' steps, and `rate_factor` multiplies the rates."""
    keys: Keys = {}
    if by_step:
        rate, amplitude = BY_STEP_READOUT_RATE, BY_STEP_AMPLITUDE
    else:
        steps = max(float(np.mean(lengths)), SHORTEST_STEPS)
        rate = READOUT_RATE_TIMES_STEPS / steps
        amplitude = AMPLITUDE_TIMES_ROOT_STEPS / math.sqrt(steps)
        keys["readout.margin"] = significant(MARGIN_A_ROOT_STEP * math.sqrt(steps), 2)
    epochs = min(PRESENTATIONS // len(lengths), MOST_LEARNT_STEPS // sum(lengths))
    return keys | {
        "readout.rate": significant(rate * rate_factor, 2),
        "rule.a2_plus": significant(amplitude * rate_factor, 2),
        "training.epochs": int(np.clip(epochs, *EPOCH_RANGE)),
    }


def threshold(design: Design, inputs: np.ndarray, lengths: list[int]) -> float:
    """The threshold at which the untrained layer fires with `FIRING_SHARE`, found by bisection."""
    every = math.ceil(sum(lengths) / PROBED_STEPS)
    probed = stimuli(inputs[:: min(every, math.ceil(len(inputs) / 4))])
    chances = sum(each.length for each in probed) * design.network.neurons
    state = initial_state(design, quantise(design).structure)
    low, high = THRESHOLD_RANGE
    for _ in range(BISECTIONS):
        middle = math.sqrt(low * high)
        neuron = design.neuron.model_copy(update={"threshold": middle})
        model = GoldenModel(quantise(design.model_copy(update={"neuron": neuron})), state)
        model.present_all(Batch(probed, np.arange(len(probed)), quiet=True))
        if model.activity()[0].spikes > FIRING_SHARE * chances:
            low = middle
        else:
            high = middle
    return significant(math.sqrt(low * high), 2)
