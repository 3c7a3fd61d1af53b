"""Tells a network that has learnt from one that has not."""

import numpy as np

from trispike.flow.evaluate import activity_of
from trispike.flow.gated_health import gated_cause
from trispike.flow.layer_names import in_layer, layer_key
from trispike.model.design.layers import hidden_layers
from trispike.model.network.file import Network
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise

MIN_WATCHED = 50  # fewer samples say little about accuracy
MIN_SKILL = 0.3  # of the way from guessing to perfect
MIN_LIVE_SHARE = 0.2  # of the neurons must fire
MAX_EQUAL_SHARE = 0.98  # of a layer's weights may have one value
SAMPLES_A_NEURON = 20  # with fewer, many neurons have not had their turn yet
PROBED_SAMPLES = 50


def last_layer_neurons(network: Network) -> int:
    """How many neurons the last hidden layer has, or in a convolution how many kernels."""
    hidden = hidden_layers(network.design)
    return hidden[-1].network.neurons if hidden else 0


def dead_neurons(network: Network) -> int:
    """How many neurons of the last hidden layer never fired in the read-out's last pass."""
    neurons = last_layer_neurons(network)
    if not neurons:
        return 0
    spikes = network.votes.sum(axis=1).reshape(-1, neurons)  # [position, kernel]
    return int(np.count_nonzero(spikes.sum(axis=0) == 0))


def collapse(network: Network, inputs: np.ndarray) -> str | None:
    """Why learning has failed and what to change, or None. `inputs` are those that trained it."""
    history = network.history
    neurons = last_layer_neurons(network)
    hidden = quantise(network.design).structure.hidden
    if hidden and hidden[-1].is_gated:
        # Few neurons may be enough for it, so only its answers count.
        symptom = _poor_accuracy(network)
        if symptom:
            return f"{symptom}: {gated_cause(network, _probed(inputs))}"
        return None
    for shape, learnt in zip(hidden, network.state.layers, strict=False):
        weights = weights_of(shape.synapse, learnt.weights)
        commonest = np.unique(weights, return_counts=True)[1].max()
        if shape.learns and weights.size > 1 and commonest > MAX_EQUAL_SHARE * weights.size:
            where = in_layer(network.design, shape.number)
            return f"nearly every weight{where} has the same value; lower the rule's amplitudes"
    if neurons and history.silent > history.watched / 2:
        return _silence(network, inputs)
    live = neurons - dead_neurons(network)
    if live < MIN_LIVE_SHARE * min(neurons, history.samples / SAMPLES_A_NEURON):
        last = hidden[-1]
        verb, key = ("raise", "adaptation_rise") if last.learns else ("lower", "threshold")
        return (
            f"only {live} of {neurons} neurons{in_layer(network.design, last.number)} fire; "
            f"{verb} {layer_key(network.design, last.number, f'neuron.{key}')}"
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


def _silence(network: Network, inputs: np.ndarray) -> str:
    """Names the first layer that hardly fires, since all after it then lack their input."""
    design, history = network.design, network.history
    hidden = quantise(design).structure.hidden
    layer = hidden[-1]
    if len(hidden) > 1:
        probed = _probed(inputs)
        totals = zip(hidden, activity_of(network, probed), strict=False)
        layer = next((shape for shape, total in totals if total.spikes < len(probed) / 2), layer)
    way_out = layer_key(design, layer.number, "neuron.threshold")
    if layer.learns and not layer.neuron.has_thresholds:
        key = layer_key(design, layer.number, "neuron.inference_threshold")
        way_out = f"{key}, or the rule's depression"
    share = f"{history.silent / history.watched:.0%}" if layer is hidden[-1] else "most"
    return f"{share} of the samples cause no spike{in_layer(design, layer.number)}; lower {way_out}"


def _probed(inputs: np.ndarray) -> np.ndarray:
    return inputs[:: len(inputs) // PROBED_SAMPLES + 1]
