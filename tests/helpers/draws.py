"""Randomly drawn designs and samples that reach the model's corners."""

import re

import numpy as np

from trispike.model.design.file import load_design
from trispike.model.network.golden import GoldenModel
from trispike.model.plan.quantise import quantise
from trispike.sim.benches.rig import run_both

SMALL = {
    "network.inputs": 23,
    "network.neurons": 7,
    "network.classes": 3,
    "network.step_s": 0.01,
    "network.table_steps": 64,
    "encoder.steps": 12,
    "encoder.spikes_per_sample": 80,
    "neuron.threshold": 5,
    "neuron.inference_threshold": 4,
    "neuron.adaptation_rise": 0.2,
    "neuron.adaptation_tau_samples": 20,
    "rule.a2_plus": 0.05,
    "rule.a2_minus": 0.02,
    "rule.a3_minus": 0.01,
    "readout.rate": 0.02,
    "hardware.lanes": 3,
}
FOLDED = {"hardware__board": "icebreaker", "hardware__most_steps": 3, "hardware__lanes": None}
FOLDED |= {"encoder__steps": 3, "encoder__spikes_per_sample": 30, "network__table_steps": 16}
FOLDED |= {"network__step_s": 0.1, "rule__trace_bits": 4}
FOLDED |= {"neuron__threshold": 3, "neuron__inference_threshold": 2}


def structure_of(design):
    return quantise(design).structure


def small_design(**keys):
    """A key is written with two underscores for its dot."""
    return load_design("tiny", SMALL | {key.replace("__", "."): v for key, v in keys.items()})


def random_design(seed, **fixed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    inputs, neurons, signed = pick(1, 2, 5, 16, 33), pick(1, 2, 7, 16, 21), pick(False, False, True)
    device = pick("", "", "", "li-inse", "seo-mos2", "seo-hybrid")
    is_compact = fixed.get("hardware__board") == "icebreaker"
    widths = (1, 2, 4, 5, 8) if is_compact else (1, 2, 4, 5, 8, 13, 16)
    if device.startswith("seo"):
        widths = (4, 6)
    keys = {
        "network__inputs": inputs,
        "network__neurons": neurons,
        "network__classes": pick(2, 3, 4, 11),
        "network__table_steps": pick(64, 71),
        "encoder__kind": pick("poisson", "regular"),
        "encoder__steps": pick(1, 7, 20),
        "encoder__spikes_per_sample": inputs * pick(1, 4, 40),
        "encoder__max_spikes_per_step": pick(0.4, 1.0),
        "neuron__threshold": inputs * pick(0, 0.05, 0.4) / (5 if signed else 1),
        "neuron__inference_threshold": inputs * pick(0, 0.05, 0.4) / (5 if signed else 1),
        "neuron__adapt_in_inference": pick(False, True),
        "neuron__adaptation_rise": pick(0, 0.05, 0.5),
        "neuron__leak_tau_s": pick(0, 0.03),
        "neuron__refractory_s": pick(0, 0.02),
        "neuron__inhibition": pick("winner", "none"),
        "rule__kind": pick("pair", "triplet", "triplet"),
        "rule__interaction": pick("all-to-all", "nearest"),
        "rule__a2_plus": pick(0.01, 0.2, 0.9),
        "rule__a3_plus": pick(0.01, 0.2),
        "rule__a2_minus": pick(0.01, 0.2, 0.9),
        "rule__trace_bits": pick(6, 10, 14),
        "rule__tuning_factor": pick(0, 0.06),
        "synapse__weight_bits": pick(*widths),
        "synapse__signed": signed,
        "normalisation__enabled": pick(False, True, True),
        "normalisation__target_rms": pick(0.1, 0.4),
        "readout__error": pick("margin", "sigmoid-sign"),
        "readout__weight_bits": pick(4, 7) if device.startswith("seo") else pick(2, 8, 16),
        "readout__rate": pick(0.01, 0.3),
        "device__name": device,
        "device__rule": pick("table", "table", "trace"),
        "training__seed": int(random.integers(1 << 32)),
        "hardware__lanes": pick(1, 2, 3, 5, 16, 40),
        "hardware__learners": pick(1, 2, 4, 8),
        "hardware__drawers": pick(1, 2, 4),
    }
    if is_compact and device == "li-inse":  # the iCEBreaker's cores have identical cells
        keys |= {"faults__spread": False, "faults__cycle": False}
    return small_design(**keys | fixed)


def random_folded_design(seed, **fixed):
    """Its limit of steps just needs three bits, or just fills them."""
    keys = {f"hardware__{key}": None for key in ("lanes", "learners", "drawers")}
    keys |= {"hardware__board": "icebreaker", "hardware__most_steps": 7 if seed % 2 else 4}
    return random_design(seed, **keys | {"encoder__steps": 4} | fixed)


def random_conv_design(seed, **fixed):
    random = np.random.default_rng(seed)
    kernel, stride, pool, channels = (int(random.integers(1, top)) for top in (4, 3, 3, 3))
    width, height = (kernel + stride * (pool * int(random.integers(1, 4)) - 1) for _ in range(2))
    keys = {
        "network__inputs": width * height * channels,
        "conv__width": width,
        "conv__channels": channels,
        "conv__kernel": kernel,
        "conv__stride": stride,
        "conv__pool": pool,
        "conv__learn_every": int(random.choice([1, 2, 4])),
        "encoder__steps": int(random.integers(1, 6)),
        "encoder__spikes_per_sample": width * height * channels,
        "neuron__inhibition": "winner",
        "neuron__threshold": 0.1 * kernel,
        "neuron__inference_threshold": 0.1 * kernel,
    }
    return random_design(seed, **keys | fixed)


def assert_runs_as_the_model(core, design, state, samples):
    return run_both(core, GoldenModel(quantise(design), state), samples)


def with_planted_fault(verilog):
    """Every weight moves the wrong way."""
    faulty, count = re.subn(r"\+ (\$signed\(\\pipe\.levels )", r"- \1", verilog)
    assert count
    return faulty
