"""Randomly drawn networks of several layers, of every kind."""

import numpy as np

from trispike.model.design.file import load_design
from trispike.support.errors import InputError

STEP_S = 0.01


def random_network(seed, layers=None):
    """Of one to four layers, the read-out aside."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    height, width, channels = pick(1, 4, 7), pick(5, 6, 8), pick(1, 2, 3)
    keys = {
        "network.inputs": height * width * channels,
        "network.classes": pick(2, 3, 5),
        "network.step_s": STEP_S,
        "network.table_steps": 64,
        "encoder.kind": pick("poisson", "regular", "spikes"),
        "encoder.steps": pick(3, 9),
        "encoder.spikes_per_sample": height * width * channels * 3,
        "device.name": pick("", "", "", "li-inse", "seo-hybrid"),
        "readout.error": pick("margin", "sigmoid-sign", "none"),
        "readout.weight_bits": pick(5, 7),
        "readout.rate": 0.02,
        "readout.leak_tau_s": pick(0, 0, 0.03),
        "readout.current_tau_s": pick(0, 0, 0, 0.02),
        "readout.bias": pick(0, 0, 0, -0.05),
        "training.seed": int(random.integers(1 << 32)),
    }
    if keys["encoder.kind"] != "spikes":
        keys["hardware.drawers"] = 1 << seed % 3
    count = layers or 1 + seed % 4
    convolutions, entries = int(random.integers(min(count, 2) + 1)), []
    for number in range(count):
        conv = {"width": width, "channels": channels} if not number else {}
        while True:
            entry = _entry(
                random, pick, conv if number < convolutions else None, keys["device.name"]
            )
            try:
                design = load_design("tiny", keys | {"layers": [*entries, entry]})
            except InputError:  # its kernel does not fit what is left of the image
                continue
            entries.append(entry)
            break
    return design


def _entry(random, pick, conv, device):
    neurons, is_signed = pick(1, 2, 3, 5, 8, 11), pick(False, True)
    lanes, units = pick((1, 1), (2, 1), (2, 2), (3, 1), (3, 3), (4, 2), (6, 3), (6, 2), (16, 4))

    learners = 1 << (neurons + lanes + units) % 3

    def values(low, high):
        return pick(float(random.uniform(low, high)), random.uniform(low, high, neurons).tolist())

    reach = 0.4 if is_signed else 2
    neuron = {
        "inhibition": pick("winner", "none", "none"),
        "threshold": values(0.1 * reach, reach),
        "adaptation_rise": 0.02,
        "adapt_in_inference": pick(False, True),
        "leak_tau_s": pick(0, 0.03),
        "refractory_s": pick(0, 0, 0.02),
    }
    connection = {}
    if pick(False, True):  # clocked
        neuron |= {
            "leak_tau_s": pick(0, values(0.01, 0.1)),
            "current_tau_s": pick(0, values(0.01, 0.05)),
            "bias": pick(0, values(-0.1, 0.2)),
        }
        neuron |= pick({}, {"fatigue_rise": 0.3, "fatigue_tau_s": values(0.01, 0.1)})
        if neuron["inhibition"] == "none":
            neuron |= pick(
                {},
                {"reset": "subtract-late"},
                {"reset": "subtract", "spikes_per_step": pick(1, 3, 7)},
            )
        connection = pick({}, {"taps": 3, "tap_s": 2 * STEP_S}, {"delay_s": STEP_S})
        connection |= {"recurrent": conv is None and pick(False, True)}
    entry = {
        "neurons": neurons,
        "connection": connection,
        "neuron": neuron,
        "rule": {"kind": pick("none", "pair", "triplet"), "a2_plus": 0.1, "a2_minus": 0.05},
        "synapse": {"weight_bits": pick(5, 6) if device else pick(2, 4, 9), "signed": is_signed},
        "hardware": {"lanes": lanes, "units": units, "learners": learners},
    }
    if conv is not None:
        entry["conv"] = conv | {
            "kernel": pick(1, 2, 3, [1, 3], [2, 1]),
            "stride": pick(1, 1, 2, [1, 3]),
            "padding": pick(0, 0, 1, [0, 1]),
            "pool": pick(1, 2, [1, 2]),
            "pooling": pick("sum", "average"),
        }
    return entry


def random_gated_network(seed):
    """Of no gated layer up to three, perhaps behind a fixed one, and with any encoder."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    kind, gated = ("levels", "delta", "spikes", "poisson")[seed % 4], (1, 2, 1, 3, 0)[seed % 5]
    device = pick("", "", "li-inse", "seo-hybrid")
    keys = {
        "network.inputs": pick(6, 18, 36),
        "network.classes": pick(2, 3, 5),
        "network.step_s": STEP_S,
        "network.table_steps": 64,
        "encoder.kind": kind,
        "encoder.steps": 9 if kind == "poisson" else 400,
        "device.name": device,
        "device.rule": pick("table", "trace"),
        "hardware.most_steps": 0,
        "readout.error": pick("softmax", "softmax", "sigmoid-sign") if gated else "softmax",
        "readout.weight_bits": pick(5, 7),
        "readout.rate": 0.02,
        "readout.margin": pick(0.5, 4),
        "readout.leak_tau_s": pick(0, 0.03),
        "training.seed": int(random.integers(1 << 32)),
    }
    if kind == "levels":
        keys["encoder.edges"] = pick([0], [-1, 1], [-900, -1, 0, 0, 700])
    entries = [_entry(random, pick, None, device) for _ in range(gated + pick(0, 0, 1) or 1)]
    for entry in entries[: len(entries) - gated if gated else 0]:
        entry["rule"] = {"kind": "none"}
    for entry in entries[len(entries) - gated :]:
        entry["rule"] = {"kind": pick("pair", "triplet"), "gate": "error", "a2_plus": 0.1}
        entry["rule"] |= {"a3_plus": 0.05, "near": pick(0.2, 0.6), "feedback": pick(1, 8)}
        entry["neuron"]["inhibition"] = "none"
        entry["hardware"].pop("learners", None)
    return load_design("tiny", keys | {"layers": entries})
