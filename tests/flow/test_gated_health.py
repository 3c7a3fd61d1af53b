"""When the error-gated rule fails, the message names the cause."""

import numpy as np
import pytest

from trispike.flow.train import train
from trispike.model.design.file import load_design

KEYS = {"network.inputs": 16, "network.neurons": 16, "network.classes": 2, "training.epochs": 3}


def loud_or_soft(is_telling):
    random = np.random.default_rng(0)
    return [(random.normal(0, 1 + 2 * (n % 2) * is_telling, (30, 2)), n % 2) for n in range(240)]


@pytest.mark.parametrize(
    ("keys", "is_telling", "cause"),
    [
        ({"neuron.threshold": 0.6}, True, None),
        ({"neuron.threshold": 20}, True, "hardly fires; lower neuron.threshold"),
        ({"neuron.threshold": 0.6, "neuron.bias": 2}, False, "raise neuron.threshold"),
        ({"neuron.threshold": 0.6, "rule.a2_plus": 0.5}, False, "lower rule.a2_plus"),
        ({"neuron.threshold": 0.6}, False, "may not tell the classes apart"),
    ],
)
def test_the_cause_is_named(keys, is_telling, cause):
    found = train(load_design("signal", KEYS | keys), loud_or_soft(is_telling)).collapse
    assert cause in found if cause else found is None
