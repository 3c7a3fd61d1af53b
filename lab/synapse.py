"""What a rule does to one synapse, for given spike times."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.flow.backends import open_core
from trispike.model.design.device_keys import Use
from trispike.model.design.effect import check_device_keys
from trispike.model.design.file import load_design
from trispike.model.design.keys import Design
from trispike.model.devices.device import DEVICE_PRESETS
from trispike.model.devices.timing import Timing
from trispike.model.network.golden import Backend
from trispike.model.network.reference import PUBLISHED_RULES, device_updates, triplet_updates
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.state import State
from trispike.model.plan.device_rule import device_rule, finest_step_s, timing_of
from trispike.model.plan.structure import LAST_STEP
from trispike.support.errors import InputError, suggest

WEIGHT_BITS = 16
MAX_SPIKES = 100_000
MAX_TIME_S = 1e9
TABLE_STEPS = 65536
TRACE_BITS = 14
INTERVAL_STEPS = 256
FINEST_STEP_S = 1e-4
USUAL_STEP_S = 1e-3
LARGEST_SWING = 0.2
"""The weight starts in the middle of its range, and is scaled to move by at most this fraction."""
AMPLITUDES = ("a2_plus", "a3_plus", "a2_minus", "a3_minus")
# One ideal synapse, fine enough to measure with, on a neuron that fires only when it is made to.
PROBE: dict[str, Any] = {
    "network.inputs": 1,
    "network.neurons": 1,
    "network.classes": 2,
    "neuron.threshold": 1000,
    "neuron.adaptation_rise": 0,
    "neuron.leak_tau_s": 1e-12,
    "synapse.weight_bits": WEIGHT_BITS,
    "synapse.signed": False,
    "normalisation.enabled": False,
    "device.synapse": False,
    "device.readout": False,
}


class WeightChange(NamedTuple):
    dw: float
    """In the units of the published amplitudes, or of the device's measurements."""
    step_s: float | None = None
    """The integer rules round each spike time to this."""


class _Experiment(NamedTuple):
    design: Design
    """A `PROBE` with the rule in integers."""
    updates: list[float]
    """What the rule does at each spike, in floating point."""
    ranges_per_unit: float
    """The factor from those updates to the design's weight ranges."""


def synapse(
    rule: str | Path,
    pre_s: Sequence[float],
    post_s: Sequence[float],
    on: str = "float",
    overrides: dict[str, Any] | None = None,
) -> WeightChange:
    """The change of weight that these spike times cause.

    `rule` is "cortex", "hippocampus", a device preset or a fitted file.
    """
    times_s = np.array([*pre_s, *post_s], float)
    if not 0 < len(times_s) <= MAX_SPIKES or not (abs(times_s) < MAX_TIME_S).all():
        raise InputError(f"give from 1 to {MAX_SPIKES} finite spike times")
    name, overrides = str(rule), overrides or {}
    if name.lower() in PUBLISHED_RULES:
        prepare = _published
    elif name.lower() in DEVICE_PRESETS or Path(name).suffix or Path(name).exists():
        prepare = _device
    else:
        choices = (*PUBLISHED_RULES, *DEVICE_PRESETS)
        raise InputError(f"no rule or device file named {name}; {suggest(name, choices)}")
    # The longest step that every spike time falls on.
    grid_ns = math.gcd(*(round(t * 1e9) for t in times_s - times_s.min()))
    grid_s = grid_ns * 1e-9 if grid_ns else USUAL_STEP_S
    design, updates, ranges_per_unit = prepare(name, overrides, grid_s, pre_s, post_s)
    if on.lower() == "float":
        return WeightChange(math.fsum(updates))

    step_s = design.network.step_s
    if np.ptp(times_s) / step_s > LAST_STEP:
        raise InputError(f"the spikes span more than {LAST_STEP} steps of {step_s:g} s")
    pre, post = ([round((t - times_s.min()) / step_s) for t in side] for side in (pre_s, post_s))
    with open_core(design, on=on) as core:
        return WeightChange(measure(core, pre, post) / ranges_per_unit, step_s)


def measure(core: Backend, pre_steps: Sequence[int], post_steps: Sequence[int]) -> float:
    """The change of a `PROBE` synapse from the middle of its range, in weight ranges."""
    levels = 1 << WEIGHT_BITS
    middle = levels // 2
    weights = np.full((1, 1), middle, np.uint16)
    core.write_state(State(weights, np.zeros(1, np.uint32), np.zeros((1, 2), np.uint16)))
    events = Events.of([(step, 0) for step in pre_steps], [(step, 0) for step in post_steps])
    core.present_all([Sample(events, learn=Learn.STDP)])
    return (int(core.read_state().weights[0, 0]) - middle) / levels


def device_probe(keys: dict[str, Any]) -> tuple[Timing, float]:
    """The timing windows of the device that `keys` name, and the finest step that spans them."""
    design = load_design("tiny", keys)
    check_device_keys(design, keys.keys() - PROBE.keys(), Use.HARDWARE)
    timing = timing_of(design)
    if timing is None:
        name = design.device.name
        raise InputError(f"{name} has no timing windows; add them with `trispike fit stdp`")
    return timing, finest_step_s(design, timing)


def _scale(updates: list[float], largest_amplitude: float) -> float:
    """Weight ranges per unit, so that the weight stays clear of both ends."""
    return LARGEST_SWING / max(float(abs(np.cumsum(updates)).max()), largest_amplitude, 1e-300)


def _published(
    name: str,
    overrides: dict[str, Any],
    grid_s: float,
    pre_s: Sequence[float],
    post_s: Sequence[float],
) -> _Experiment:
    values = PUBLISHED_RULES[name.lower()].model_dump() | {"trace_bits": TRACE_BITS}
    step_s = FINEST_STEP_S
    if grid_s >= FINEST_STEP_S:
        steps_per_grid = math.ceil(round(grid_s / USUAL_STEP_S, 6))
        step_s = grid_s / steps_per_grid
    keys = {"network.step_s": step_s, "network.table_steps": TABLE_STEPS} | PROBE
    keys |= {f"rule.{key}": value for key, value in values.items()} | overrides
    design = load_design("tiny", keys)
    check_device_keys(design, overrides, Use.HARDWARE)
    rule = design.rule
    updates = triplet_updates(rule, pre_s, post_s)
    scale = _scale(updates, max(getattr(rule, key) for key in AMPLITUDES))
    scaled = {f"rule.{key}": getattr(rule, key) * scale for key in AMPLITUDES}
    return _Experiment(load_design("tiny", keys | scaled), updates, scale)


def _device(
    name: str,
    overrides: dict[str, Any],
    grid_s: float,
    pre_s: Sequence[float],
    post_s: Sequence[float],
) -> _Experiment:
    keys = {
        "device.name": name,
        "device.interval_steps": INTERVAL_STEPS,
        "rule.trace_bits": TRACE_BITS,
    } | PROBE
    timing, finest_s = device_probe(keys | overrides)
    keys["network.step_s"] = grid_s / (grid_s // finest_s) if finest_s <= grid_s else finest_s
    design = load_design("tiny", keys | overrides)
    windows = device_rule(design)
    assert windows is not None
    # How far back the table looks for a triplet's first spike. The pair rule does not look.
    span_s = 0.0
    if design.rule.kind == "triplet":
        span_s = (design.device.interval_steps - 1.5) * design.network.step_s
    updates = [u * design.rule.gain for u in device_updates(timing, span_s, pre_s, post_s)]
    scale = _scale(updates, windows.peak)
    scaled = {"device.amplitude": scale * windows.peak}
    return _Experiment(load_design("tiny", keys | overrides | scaled), updates, scale)
