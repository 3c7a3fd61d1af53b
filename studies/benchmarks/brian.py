"""The golden model's training speed beside Brian2's, on the same network and input spikes."""

import importlib
import statistics
import time
from typing import Any

import numpy as np

from trispike.model.design.keys import Design
from trispike.model.network.batches import Batch
from trispike.model.network.encoder import encode
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Learn
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.support.cache import cache_folder, scratch_folder
from trispike.support.extras import require

REPEATS = 5  # the model's run is so short that one pause of Python's could triple its time
NEURON = """
v : 1
theta : 1
squares : 1
margin = v - threshold - theta : 1
best : 1 (linked)
do1/dt = -o1 / tau_minus : 1
do2/dt = -o2 / tau_y : 1
"""
INPUT = """
dr1/dt = -r1 / tau_plus : 1
dr2/dt = -r2 / tau_x : 1
"""
POTENTIATE = """
shrink = clip((squares_post / target - 1) / band, 0, 1) * cap
w = clip(w + r1_traces * (a2_plus + a3_plus * o2_post) - shrink * w, 0, 1)
"""


def check_can_run() -> None:
    require("brian2", "the part `model`", "brian2")


def model_speed(design: Design, pixels: np.ndarray) -> dict[str, Any]:
    """Processor times, without compiling. Only the model's includes encoding and the read-out."""
    plan = quantise(design)
    state = initial_state(design, plan.structure)
    samples = Batch(pixels, np.arange(len(pixels)), Learn.STDP)
    GoldenModel(plan, state).present(samples[0])  # compiles the model's loops
    times_s = []
    for _ in range(REPEATS):
        started_s = time.process_time()
        responses = GoldenModel(plan, state).present_all(samples)
        times_s.append(time.process_time() - started_s)
    model_s = statistics.median(times_s)

    events = [encode(image, plan.shared, number).inputs for number, image in enumerate(pixels)]
    steps = np.concatenate([rows[:, 0] + n * design.encoder.steps for n, rows in enumerate(events)])
    sources = np.concatenate([rows[:, 1] for rows in events])
    weights = state.weights / 2**design.synapse.weight_bits
    figures = {
        "model_ms": model_s / len(samples) * 1e3,
        "model_spikes": float(np.mean([len(response.spikes) for response in responses])),
    }
    for target in ("cython", "cpp_standalone"):
        brian_s, spikes = _brian_run(design, weights, steps, sources, len(samples), target)
        figures[f"{target}_ms"] = brian_s / len(samples) * 1e3
        figures[f"{target}_spikes"] = spikes / len(samples)
        figures[f"times_as_fast_as_{target}"] = brian_s / model_s
    return figures


def _brian_run(
    design: Design,
    weights: np.ndarray,
    steps: np.ndarray,
    sources: np.ndarray,
    count: int,
    target: str,
) -> tuple[float, int]:
    """Brian2's processor time for `count` samples, and how many spikes its neurons fire."""
    brian: Any = importlib.import_module("brian2")

    brian.BrianLogger.suppress_hierarchy("brian2.codegen")  # a maximum does not depend on the order
    brian.prefs.devices.cpp_standalone.extra_make_args_unix = ["-j2"]
    brian.prefs.codegen.target = "cython"
    brian.prefs.codegen.runtime.cython.cache_dir = str(cache_folder("brian2"))
    brian.set_device("runtime" if target == "cython" else target, build_on_run=False)
    brian.defaultclock.dt = step = design.network.step_s * brian.second
    rule, neuron, normalisation = design.rule, design.neuron, design.normalisation
    inputs, neurons = weights.shape
    sample = step * design.encoder.steps
    constants = rule.model_dump(include={"a2_plus", "a3_plus", "a2_minus", "a3_minus"}) | {
        **{
            f"tau_{n}": getattr(rule, f"tau_{n}_s") * brian.second
            for n in ("plus", "minus", "x", "y")
        },
        **normalisation.model_dump(include={"cap", "band"}),
        "target": inputs * normalisation.target_rms**2,
        "threshold": neuron.threshold,
        "rise": neuron.adaptation_rise,
        "kept": np.exp(-1 / neuron.adaptation_tau_samples),
    }

    # Traces sit on the neurons, and one arbiter finds the winner: the cheapest way in Brian2.
    spikes = brian.SpikeGeneratorGroup(inputs, sources, steps * step, when="start")
    traces = brian.NeuronGroup(inputs, INPUT, method="exact", name="traces")
    arbiter = brian.NeuronGroup(1, "best : 1", name="arbiter")
    layer = brian.NeuronGroup(
        neurons,
        NEURON,
        threshold="margin > 0 and margin >= best - 1e-9",
        reset="o1 += 1; o2 += 1; theta += rise; squares = 0",
        events={"above": "margin > 0"},
        method="exact",
        name="layer",
    )
    layer.best = brian.linked_var(arbiter, "best", index=np.zeros(neurons, int))
    layer.set_event_schedule("above", when="before_thresholds", order=1)
    bids = brian.Synapses(
        layer,
        arbiter,
        on_pre="best_post = clip(margin_pre, best_post, inf)",
        on_event="above",
        name="bids",
    )
    bids.pre.when, bids.pre.order = "before_thresholds", 2
    bids.connect()
    depress = "v_post += w; w = clip(w - o1_post * (a2_minus + a3_minus * r2_traces), 0, 1)"
    synapses = brian.Synapses(
        spikes,
        layer,
        "w : 1",
        on_pre=depress,
        on_post={"measure": "squares_post += w * w", "potentiate": POTENTIATE},
        name="synapses",
    )
    for name in ("r1", "r2"):
        synapses.variables.add_reference(f"{name}_traces", traces, name, index="_presynaptic_idx")
    synapses.pre.when, synapses.potentiate.order = "before_thresholds", 2
    synapses.connect()
    synapses.w = weights.ravel()
    bumps = brian.Synapses(spikes, traces, on_pre="r1_post += 1; r2_post += 1", name="bumps")
    bumps.pre.when, bumps.pre.order = "before_thresholds", 1
    bumps.connect(j="i")
    layer.run_regularly("v *= int(best <= 0)", when="after_resets")
    arbiter.run_regularly("best = 0", when="end")
    layer.run_regularly("v = 0; o1 = 0; o2 = 0; theta *= kept", dt=sample)
    traces.run_regularly("r1 = 0; r2 = 0", dt=sample)
    monitor = brian.SpikeMonitor(layer, record=False)

    network = brian.Network(spikes, traces, arbiter, layer, bids, synapses, bumps, monitor)
    if target == "cython":
        marks_s = []  # Brian2 reports as the first step starts and as the last one ends

        def mark(*_: Any) -> None:
            marks_s.append(time.process_time())

        network.run(count * sample, mark, 1e6 * brian.second, namespace=constants)
        return marks_s[-1] - marks_s[0], int(monitor.num_spikes)
    network.run(count * sample, namespace=constants)
    with scratch_folder() as folder:
        brian.device.build(directory=folder, with_output=False)
        return float(brian.device._last_run_time), int(monitor.num_spikes)
