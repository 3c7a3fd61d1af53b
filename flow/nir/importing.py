"""A feed-forward NIR graph as a network, with its weights in the core's integers."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.flow.nir.conventions import SNNTORCH_STEP_S, check_known
from trispike.flow.nir.graph_file import read_chain
from trispike.flow.nir.layers import Dense, Floats, Layers, layers_of
from trispike.model.design.file import with_keys
from trispike.model.design.keys import Design
from trispike.model.network.file import IMPORTED, History, Network
from trispike.model.network.state import State
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import ADAPTATION_BITS, THRESHOLD_RANGE_BITS
from trispike.support.errors import InputError

# What a graph does not say. The step is snnTorch's, and grey levels are rates as in its encoder.
OPEN_KEYS: dict[str, Any] = {
    "network.step_s": SNNTORCH_STEP_S,
    "synapse.weight_bits": 8,
    "readout.weight_bits": 8,
    "encoder.kind": "poisson",
    "encoder.steps": 25,
    "encoder.spikes_per_sample": 1e9,
    "encoder.max_spikes_per_step": 1.0,
}
TABLE_TAUS = 12  # by then a membrane has decayed to under the table's last bit
ALWAYS_FIRES = 2  # thresholds
MAX_TABLE_STEPS, MAX_CLASSES = 65536, 256


class Imported(NamedTuple):
    network: Network
    errors: dict[str, dict[str, float]]
    """By layer: the error's root mean square over the weights', and its largest over theirs."""
    notes: list[str]


def import_nir(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    sum_output: bool = False,
    classes: Sequence[str] = (),
) -> Imported:
    chain, metadata = read_chain(Path(path))
    for key in overrides or {}:
        if key not in (*OPEN_KEYS, "neuron.reset") and not key.startswith(("hardware.", "sensor.")):
            raise InputError(f"{key} cannot be set; only {', '.join(OPEN_KEYS)}, sensor, hardware")
    exported = {key: np.asarray(metadata[key]).tolist() for key in OPEN_KEYS if key in metadata}
    given = exported | dict(overrides or {})
    keys = OPEN_KEYS | {key: value for key, value in given.items() if key != "neuron.reset"}
    # The sensor is checked against the inputs, which are not yet known.
    sensor = {key: keys.pop(key) for key in list(keys) if key.startswith("sensor.")}
    chosen = with_keys(Design(), keys)
    try:
        layers = layers_of(chain, chosen.network.step_s, sum_output)
        check_known(chain, given, is_own_export=bool(exported))
        return _imported(layers, chosen, sensor, classes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _imported(
    layers: Layers, chosen: Design, sensor: dict[str, Any], classes: Sequence[str]
) -> Imported:
    spiking, readout, has_bias = _with_bias_lines(layers)
    names = tuple(classes or map(str, range(readout.shape[1])))
    if len(set(names)) != readout.shape[1] or len(names) != readout.shape[1]:
        raise InputError(f"--classes needs {readout.shape[1]} names, one for each output")
    encoder = chosen.encoder
    is_full_rate = encoder.spikes_per_sample >= encoder.steps * len(spiking)
    if has_bias and not (is_full_rate and encoder.max_spikes_per_step == 1):
        raise InputError("its biases need an input at every step, so no rate may be scaled down")
    bits, is_signed = chosen.synapse.weight_bits, bool((spiking < 0).any())
    if is_signed and bits < 2:
        raise InputError("its weights have signs, which takes a synapse.weight_bits of at least 2")
    # Each neuron's weights fill the range; its threshold of 1 scales with them, as its adaptation.
    most_levels = (1 << THRESHOLD_RANGE_BITS + bits) - 2
    scale = np.minimum(_scale(spiking, bits - is_signed, axis=0), most_levels)
    vote_scale = _scale(readout, chosen.readout.weight_bits - 1, axis=None)
    weights, votes = np.rint(spiking * scale), np.rint(readout * vote_scale)
    sizes = (*spiking.shape, len(names))
    design = with_keys(_design(chosen, layers.kept_share, sizes, is_signed, has_bias), sensor)
    state = State(
        (weights + (is_signed << bits - 1)).astype(np.uint16),
        (scale * 2 ** (ADAPTATION_BITS - THRESHOLD_RANGE_BITS - bits) + 0.5).astype(np.uint32),
        (votes + (1 << chosen.readout.weight_bits - 1)).astype(np.uint16),
    )
    history = History(
        class_names=names, is_subset=bool(classes), source_digest=IMPORTED, samples=1, presented=1
    )
    network = Network(design, state, np.zeros(votes.shape, np.int64), history)
    own = np.s_[:, : len(layers.spiking.bias) if layers.spiking else 0]  # less the bias neuron
    errors = {"spiking": _error(spiking[own], (weights / scale)[own])} if layers.spiking else {}
    errors |= {"readout": _error(readout, votes / vote_scale)} if layers.readout else {}
    notes = {
        "The neurons reset to zero, as the graph says. snnTorch's exporter writes that also for "
        'a network that subtracts: train with reset_mechanism="zero".': layers.kept_share < 1,
        f"Input {len(spiking) - 1} carries the biases. It must spike at every step, as it does "
        "for --data.": has_bias,
        f"The {layers.dropped} is left out: the largest sum wins.": layers.dropped,
        "The graph has no read-out: use its spikes. Of 2 to 256 neurons, the busiest is the "
        "class.": not layers.readout,
    }
    return Imported(network, errors, [note for note, applies in notes.items() if applies])


def _with_bias_lines(layers: Layers) -> tuple[Floats, Floats, bool]:
    """Both layers' weights. A bias is one more input, and for the read-out one more neuron."""
    spiking, readout = layers.spiking, layers.readout
    if readout is None:
        assert spiking
        count = len(spiking.bias)
        votes = np.eye(count) if 2 <= count <= MAX_CLASSES else np.zeros((count, 2))
        readout = Dense(votes, np.zeros(votes.shape[1]))
    votes = np.vstack((readout.weights, readout.bias)) if readout.bias.any() else readout.weights
    if spiking is None:
        return np.empty((len(votes), 0)), votes, bool(readout.bias.any())
    has_bias = bool(spiking.bias.any() or readout.bias.any())
    weights = np.vstack((spiking.weights, spiking.bias)) if has_bias else spiking.weights
    if readout.bias.any():
        always = np.zeros((len(weights), 1))
        always[-1] = ALWAYS_FIRES
        weights = np.hstack((weights, always))
    return weights, votes, has_bias


def _scale(weights: Floats, bits: int, axis: int | None) -> Floats:
    return ((1 << bits) - 1) / np.maximum(abs(weights).max(axis), 1e-30)


def _error(exact: Floats, rounded: Floats) -> dict[str, float]:
    error = rounded - exact
    return {
        "rms": float(np.linalg.norm(error) / (np.linalg.norm(exact) or 1)),
        "largest": float(abs(error).max() / (abs(exact).max() or 1)),
    }


def _design(
    chosen: Design, kept_share: float, sizes: tuple[int, ...], is_signed: bool, has_bias: bool
) -> Design:
    step_s = chosen.network.step_s
    tau_steps = -1 / math.log(max(kept_share, 1e-9)) if kept_share < 1 else 0
    keys = {
        **dict(zip(("network.inputs", "network.neurons", "network.classes"), sizes, strict=True)),
        "network.table_steps": min(max(8, math.ceil(TABLE_TAUS * tau_steps)), MAX_TABLE_STEPS),
        "encoder.bias": has_bias,
        **dict.fromkeys(("neuron.threshold", "neuron.inference_threshold"), 0),
        "neuron.adapt_in_inference": True,
        "neuron.leak_tau_s": tau_steps * step_s,
        "neuron.inhibition": "none",
        "synapse.signed": is_signed,
        # A graph has no rule, so STDP changes nothing.
        **{f"rule.{name}": 0 for name in ("a2_plus", "a3_plus", "a2_minus", "a3_minus")},
        **{f"rule.tau_{name}_s": step_s for name in ("plus", "minus", "x", "y")},
        **dict.fromkeys(("neuron.adaptation_rise", "neuron.adaptation_tau_samples"), 0),
        "normalisation.enabled": False,
        "training.epochs": 0,
    }
    design = with_keys(chosen, keys, "as a design")
    quantise(design)
    return design
