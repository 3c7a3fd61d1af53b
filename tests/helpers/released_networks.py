"""Makes tests/model/formats/released/ when it is run there with Trispike 0.1.0.

It uses only the public API, so that `behaviour` gives what to expect of any later release.
"""

import hashlib
import json
from pathlib import Path

import numpy as np

import trispike

EXCERPT = Path(__file__).resolve().parents[2] / "datasets" / "mnist_excerpt.npz"
SMALL = {"network.neurons": 6, "network.classes": 3, "hardware.lanes": 2}
LEAKY = {"neuron.leak_tau_s": 0.1, "neuron.refractory_s": 0.012, "neuron.adapt_in_inference": True}
DESIGNS = {
    "plain": ("tiny", SMALL),
    "leaky": (
        "tiny",
        SMALL
        | LEAKY
        | {"neuron.inhibition": "none", "neuron.threshold": 25, "neuron.inference_threshold": 5}
        | {"neuron.adaptation_rise": 0.01, "rule.kind": "pair", "readout.error": "sigmoid-sign"},
    ),
    "signed": (
        "tiny",
        SMALL
        | {"synapse.signed": True, "synapse.initial_high": 0.8, "encoder.kind": "regular"}
        | {"neuron.threshold": 8, "neuron.inference_threshold": 6}
        | {"encoder.bias": True, "network.inputs": 785},
    ),
    "device": ("tiny", SMALL | {"device.name": "li-inse"}),
    "patches": ("mnist-conv", SMALL | {"conv.pool": 8, "training.readout_epochs": 2}),
    "readout": ("tiny", SMALL | {"network.neurons": 0, "device.name": "seo-hybrid"}),
}


def behaviour(network):
    """Its answers to images and to events, and what it learns from them."""
    images = np.load(EXCERPT)["x_test"][:40].reshape(40, -1)
    if network.design.encoder.bias:
        images = np.pad(images, [(0, 0), (0, 1)], constant_values=255)
    gap = 1 if network.design.conv else 9
    events = [
        trispike.Events.of([(step * gap, n) for step in range(4) for n in np.flatnonzero(image)])
        for image in images[:8]
    ]
    stimuli = list(enumerate([*images, *events]))
    with trispike.open_core(network.design, network.state) as core:
        responses = core.present_all([trispike.Sample(each, n) for n, each in stimuli])
        core.present_all(
            [trispike.Sample(each, n, trispike.Learn.BOTH, n % 3) for n, each in stimuli]
        )
        state = core.read_state()
    spikes = str([sorted(response.spikes.tolist()) for response in responses])
    learnt = str([array.tolist() for array in (state.weights, state.adaptation, state.readout)])
    return {
        "predicted": "".join(str(response.predicted) for response in responses),
        "spikes": hashlib.sha256(spikes.encode()).hexdigest()[:16],
        "learnt": hashlib.sha256(learnt.encode()).hexdigest()[:16],
        "accuracy": trispike.evaluate(network, "excerpt", limit=90).accuracy,
    }


def trained(design):
    return trispike.train(design, "excerpt", limit=150, classes=["0", "1", "2"]).network


if __name__ == "__main__":
    networks = {name: trained(trispike.load_design(*given)) for name, given in DESIGNS.items()}
    for name, network in networks.items():
        network.save(f"{name}.npz")
    found = {name: behaviour(network) for name, network in networks.items()}
    Path("behaviour.json").write_text(json.dumps(found, indent=1) + "\n")
