"""The sizes, threshold and rates of a layer with the error-gated rule, for some samples."""

import math
from typing import NamedTuple

import numpy as np

from trispike.datasets.inputs import stimuli
from trispike.flow.choosing.trials import Keys, Template, significant
from trispike.model.design.keys import Design
from trispike.model.network.batches import Batch
from trispike.model.network.golden import GoldenModel
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise

# The preset's margin and rates suit samples of this length.
PRESET_STEPS = 52
FIRING_SHARE = 0.08  # of the neurons in a step, before any learning
PROBED_STEPS, BISECTIONS = 3000, 7
THRESHOLDS = (0.05, 30)
MOST_SYNAPSES = 150_000  # which leaves room on a ULX3S
LEARNT_STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 4_000_000, 8, 60


class Timing(NamedTuple):
    step_s: float
    taps: int
    tap_steps: int


def lengths_of(inputs: np.ndarray) -> list[int]:
    return [each.length for each in inputs]


def timing_keys(template: Template, timing: Timing) -> Keys:
    """The preset's time constants last as many steps as they do there."""
    preset, step_s = template.design, timing.step_s
    stretch = step_s / preset.network.step_s
    keys: Keys = {
        "network.step_s": step_s,
        "connection.taps": timing.taps,
        "neuron.leak_tau_s": significant(float(np.mean(preset.neuron.leak_tau_s)) * stretch),
    }
    for name in ("tau_plus_s", "tau_y_s"):
        keys[f"rule.{name}"] = significant(getattr(preset.rule, name) * stretch)
    if timing.taps > 1:
        keys["connection.tap_s"] = significant(timing.tap_steps * step_s, 12)
    return keys


def learning_keys(
    template: Template,
    design: Design,
    inputs: np.ndarray,
    lengths: list[int],
    by_step: bool,
    haste: float,
) -> Keys:
    """`design` has its sizes and encoder already. `haste` multiplies the rates."""
    preset = template.design
    threshold = template.given("neuron.threshold", None) or _threshold(design, inputs, lengths)
    steps = 1 if by_step else float(np.mean(lengths))
    longer = steps / PRESET_STEPS
    keys: Keys = {
        "neuron.threshold": threshold,
        "readout.margin": significant(min(255, preset.readout.margin * longer)),
        "readout.rate": significant(preset.readout.rate * haste / max(longer, 0.25)),
        "rule.a2_plus": significant(preset.rule.a2_plus * haste / max(longer, 0.25)),
        "training.epochs": int(np.clip(LEARNT_STEPS // sum(lengths), FEWEST_EPOCHS, MOST_EPOCHS)),
    }
    return keys


def _threshold(design: Design, inputs: np.ndarray, lengths: list[int]) -> float:
    """That at which the untrained layer fires as often as it should."""
    every = math.ceil(sum(lengths) / PROBED_STEPS)
    probed = stimuli(inputs[:: min(every, math.ceil(len(inputs) / 4))])
    chances = sum(each.length for each in probed) * design.network.neurons
    state = initial_state(design, quantise(design).structure)
    low, high = THRESHOLDS
    for _ in range(BISECTIONS):
        middle = math.sqrt(low * high)
        neuron = design.neuron.model_copy(update={"threshold": middle})
        model = GoldenModel(quantise(design.model_copy(update={"neuron": neuron})), state)
        model.present_all(Batch(probed, np.arange(len(probed)), quiet=True))
        is_busy = model.activity()[0].spikes > FIRING_SHARE * chances
        low, high = (middle, high) if is_busy else (low, middle)
    return significant(math.sqrt(low * high), 2)
