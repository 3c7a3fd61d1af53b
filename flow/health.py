"""Tells a network that has learnt from one that has not."""

import numpy as np

from trispike.flow.evaluate import activity_of
from trispike.flow.gated_health import gated_cause
from trispike.model.design.layers import hidden_layers
from trispike.model.network.file import Network
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise

MIN_WATCHED = 50  # fewer samples say little about accuracy
MIN_SKILL = 0.3  # of the way from guessing to perfect
MIN_LIVE_SHARE = 0.2
SAMPLES_A_NEURON = 20  # with fewer, many neurons have not had their turn yet
PROBED_SAMPLES = 50


def last_neurons(network: Network) -> int:
    """Those of the last hidden layer, or its kernels."""
    hidden = hidden_layers(network.design)
    return hidden[-1].network.neurons if hidden else 0


def dead_neurons(network: Network) -> int:
    """Those of the last hidden layer that never fired in the read-out's last pass."""
    neurons = last_neurons(network)
    spikes = network.votes.sum(axis=1).reshape(-1, neurons or 1)
    return int(np.count_nonzero(spikes.sum(axis=0)[:neurons] == 0))


def collapse(network: Network, inputs: np.ndarray | None = None) -> str | None:
    """With the `inputs` that trained it, a silence is traced to the layer in which it begins."""
    history, neurons = network.history, last_neurons(network)
    hidden = quantise(network.design).structure.hidden
    if hidden and hidden[-1].is_gated:
        # Few neurons may be enough for it, so only its answers count.
        symptom = _poor_accuracy(network)
        if symptom and inputs is not None:
            return f"{symptom}: {gated_cause(network, _probed(inputs))}"
        return symptom
    for shape, learnt in zip(hidden, network.state.layers, strict=False):
        weights = weights_of(shape.synapse, learnt.weights)
        commonest = np.unique(weights, return_counts=True)[1].max()
        if shape.learns and weights.size > 1 and commonest > 0.98 * weights.size:
            where = _within(network, shape.number)
            return f"nearly every weight{where} has the same value; lower the rule's amplitudes"
    if neurons and history.silent > history.watched / 2:
        return _silence(network, inputs)
    live = neurons - dead_neurons(network)
    if live < MIN_LIVE_SHARE * min(neurons, history.samples / SAMPLES_A_NEURON):
        last = hidden[-1]
        way_out = "raise {}adaptation_rise" if last.learns else "lower {}threshold"
        return (
            f"only {live} of {neurons} neurons{_within(network, last.number)} fire; "
            + way_out.format(_neuron_table(network, last.number))
        )
    return _poor_accuracy(network)


def _poor_accuracy(network: Network) -> str | None:
    history = network.history
    chance = 1 / len(history.class_names)
    if history.watched >= MIN_WATCHED and network.design.readout.error != "none":
        accuracy = history.correct / history.watched
        if accuracy < chance + MIN_SKILL * (1 - chance):
            return f"only {accuracy:.0%} of the training samples are right; chance is {chance:.0%}"
    return None


def _silence(network: Network, inputs: np.ndarray | None) -> str:
    history, hidden = network.history, quantise(network.design).structure.hidden
    layer = hidden[-1]
    if inputs is not None and len(hidden) > 1:
        probed = _probed(inputs)
        totals = zip(hidden, activity_of(network, probed), strict=False)
        layer = next((shape for shape, total in totals if total.spikes < len(probed) / 2), layer)
    way_out = "threshold"
    if layer.learns and not layer.neuron.has_thresholds:
        way_out = "inference_threshold, or the rule's depression"
    share = f"{history.silent / history.watched:.0%}" if layer is hidden[-1] else "most"
    return (
        f"{share} of the samples cause no spike{_within(network, layer.number)}; "
        f"lower {_neuron_table(network, layer.number)}{way_out}"
    )


def _probed(inputs: np.ndarray) -> np.ndarray:
    return inputs[:: len(inputs) // PROBED_SAMPLES + 1]


def _within(network: Network, layer: int) -> str:
    return f" in layers.{layer}" if network.design.layers else ""


def _neuron_table(network: Network, layer: int) -> str:
    return f"layers.{layer}.neuron." if network.design.layers else "neuron."
