"""Why a network with the error-gated rule has not learnt, and what to change."""

from dataclasses import replace

import numpy as np

from trispike.datasets.inputs import stimuli
from trispike.flow.evaluate import activity_of
from trispike.flow.layer_names import layer_key
from trispike.model.network.file import Network
from trispike.model.network.state import initial_state
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import LayerShape

QUIETEST, BUSIEST = 0.002, 0.4  # the share of a layer's neurons that fire in a step
MOST_PINNED = 0.1  # the share of a layer's weights that may lie near an end of their range
NEAR_BOTTOM, NEAR_TOP = 0.03, 0.97  # of that range
LEAST_MOVED = 0.05  # how far weights must move, as a share of the spread that they began with


def gated_cause(network: Network, probed: np.ndarray) -> str:
    """Compares each layer, on the training inputs `probed`, with what it was before it learnt."""
    design = network.design
    structure = quantise(design).structure
    untrained = replace(network, state=initial_state(design, structure))
    before, after = _firing(untrained, probed), _firing(network, probed)
    for layer in structure.hidden:
        number = layer.number
        name = f"layers.{number}" if design.layers else "the hidden layer"
        amplitude = layer_key(design, number, "rule.a2_plus")
        feedback = layer_key(design, number, "rule.feedback")
        threshold = layer_key(design, number, "neuron.threshold")
        slower = f"lower {amplitude} or {feedback}, to a third at first"
        if after[number] < QUIETEST:
            if layer.is_gated and before[number] >= QUIETEST:
                return f"{name} fell silent as it learnt; {slower}"
            return f"{name} hardly fires; lower {threshold}"
        if after[number] > BUSIEST:
            busy = f"{after[number]:.0%} of the neurons of {name} fire in a step"
            if layer.is_gated and before[number] <= BUSIEST:
                return f"{busy}, against {before[number]:.0%} before it learnt; {slower}"
            return f"{busy}; raise {threshold}"
        if layer.is_gated and _pinned(network, layer) > MOST_PINNED:
            return f"many weights of {name} are at the ends of their range; {slower}"
    if _pinned(network, structure.readout) > MOST_PINNED:
        return "many of the read-out's weights are at the ends of their range; lower readout.rate"
    for layer in structure.gated:
        first, last = _weights(untrained, layer), _weights(network, layer)
        if np.std(last - first) < LEAST_MOVED * np.std(first):
            amplitude = layer_key(design, layer.number, "rule.a2_plus")
            return f"the hidden weights hardly moved; raise {amplitude}, or training.epochs"
    return (
        "the layers fire and learn, so the spikes may not tell the classes apart; try more "
        "connection.taps, another encoder.kind or a lower readout.rate, or let "
        "`trispike init signal --data` choose"
    )


def _firing(network: Network, inputs: np.ndarray) -> list[float]:
    """For each hidden layer, the share of its neurons that fire in a step."""
    presented = stimuli(inputs)
    steps = network.design.encoder.steps * len(inputs)
    if not isinstance(presented, np.ndarray):
        steps = max(1, sum(each.length for each in presented))
    totals = zip(
        quantise(network.design).structure.hidden, activity_of(network, inputs), strict=False
    )
    return [total.spikes / (steps * layer.neurons) for layer, total in totals]


def _weights(network: Network, layer: LayerShape) -> np.ndarray:
    return weights_of(layer.synapse, network.state.layers[layer.number].weights)


def _pinned(network: Network, layer: LayerShape) -> float:
    """The share of the layer's weights that lie near an end of their range."""
    levels = 1 << layer.synapse.weight_bits
    lowest = -0.5 if layer.synapse.signed else 0
    heights = _weights(network, layer) / levels - lowest
    return float(np.mean((heights < NEAR_BOTTOM) | (heights > NEAR_TOP)))
