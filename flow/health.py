"""Tells a network that has learnt from one that has not."""

import numpy as np

from trispike.model.network.file import Network
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise

MIN_WATCHED = 50  # fewer samples say little about accuracy
MIN_SKILL = 0.3  # of the way from guessing to perfect
MIN_LIVE_SHARE = 0.2
SAMPLES_A_NEURON = 20  # with fewer, many neurons have not had their turn yet


def dead_neurons(network: Network) -> int:
    """Those that never fired in the read-out's last pass."""
    neurons = network.design.network.neurons
    spikes = network.votes.sum(axis=1).reshape(-1, neurons or 1)
    return int(np.count_nonzero(spikes.sum(axis=0)[:neurons] == 0))


def collapse(network: Network) -> str | None:
    history, neurons = network.history, network.design.network.neurons
    weights = weights_of(quantise(network.design).structure.synapse, network.state.weights)
    if weights.size > 1 and np.unique(weights, return_counts=True)[1].max() > 0.98 * weights.size:
        return "nearly every weight has the same value; lower the rule's amplitudes"
    if neurons and history.silent > history.watched / 2:
        return (
            f"{history.silent / history.watched:.0%} of the images cause no spike; "
            "lower neuron.inference_threshold, or the rule's depression"
        )
    live = neurons - dead_neurons(network)
    if live < MIN_LIVE_SHARE * min(neurons, history.samples / SAMPLES_A_NEURON):
        return f"only {live} of {neurons} neurons fire; raise neuron.adaptation_rise"
    chance = 1 / len(history.class_names)
    if history.watched >= MIN_WATCHED:
        accuracy = history.correct / history.watched
        if accuracy < chance + MIN_SKILL * (1 - chance):
            return (
                f"only {accuracy:.0%} of the training images come out right; chance is {chance:.0%}"
            )
    return None
