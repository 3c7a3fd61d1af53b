"""Why a network with the error-gated rule has not learnt, and what to change."""

from dataclasses import replace

import numpy as np

from trispike.datasets.inputs import stimuli
from trispike.flow.evaluate import activity_of
from trispike.model.network.file import Network
from trispike.model.network.state import initial_state
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import LayerShape

QUIETEST, BUSIEST = 0.002, 0.4  # the share of a layer's neurons that fire in a step
MOST_PINNED = 0.1  # of a layer's weights, near an end of their range
LEAST_MOVED = 0.05  # of the spread that they began with


def gated_cause(network: Network, probed: np.ndarray) -> str:
    """Holds each layer, on these training inputs, against what it was before it learnt."""
    structure = quantise(network.design).structure
    untrained = replace(network, state=initial_state(network.design, structure))
    before, after = (_firing(each, probed) for each in (untrained, network))
    for layer in structure.hidden:
        number = layer.number
        own = f"layers.{number}." if network.design.layers else ""
        name = f"layers.{number}" if own else "the hidden layer"
        slower = f"lower {own}rule.a2_plus or {own}rule.feedback, to a third at first"
        if after[number] < QUIETEST:
            if layer.is_gated and before[number] >= QUIETEST:
                return f"{name} fell silent as it learnt; {slower}"
            return f"{name} hardly fires; lower {own}neuron.threshold"
        if after[number] > BUSIEST:
            busy = f"{after[number]:.0%} of the neurons of {name} fire in a step"
            if layer.is_gated and before[number] <= BUSIEST:
                return f"{busy}, against {before[number]:.0%} before it learnt; {slower}"
            return f"{busy}; raise {own}neuron.threshold"
        if layer.is_gated and _pinned(network, layer) > MOST_PINNED:
            return f"many weights of {name} are at the ends of their range; {slower}"
    if _pinned(network, structure.readout) > MOST_PINNED:
        return "many of the read-out's weights are at the ends of their range; lower readout.rate"
    for layer in structure.gated:
        first, last = (_weights(each, layer) for each in (untrained, network))
        if np.std(last - first) < LEAST_MOVED * np.std(first):
            own = f"layers.{layer.number}." if network.design.layers else ""
            return f"the hidden weights hardly moved; raise {own}rule.a2_plus, or training.epochs"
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
    levels = 1 << layer.synapse.weight_bits
    shares = _weights(network, layer) / levels + layer.synapse.signed / 2
    return float(np.mean((shares < 0.03) | (shares > 0.97)))
