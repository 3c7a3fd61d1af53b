"""The leaky network that both accelerators run: its training, its input, and our design of it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design
from trispike.model.network.state import LayerState, State

# The defaults of the spikerplus package: its network's size and leak, and its steps for MNIST.
HIDDEN, STEPS, LEAK_SHIFT = 128, 100, 4
WEIGHT_BITS = 4
HIGHEST_WEIGHT = 2 ** (WEIGHT_BITS - 1) - 1
LOWEST_WEIGHT = -HIGHEST_WEIGHT - 1
THRESHOLD = 64  # in weight levels
WHITE = 255

EPOCHS, BATCH, LEARNING_RATE = 2, 128, 0.1
LEAK_PER_STEP = THRESHOLD / (1 << LEAK_SHIFT)  # about what the leak takes from a neuron that fires
LEVELS_PER_LOGIT = 2


class Weights(NamedTuple):
    """Each is [source, neuron], in signed levels."""

    hidden: NDArray[np.int64]
    output: NDArray[np.int64]


def trained_weights(pixels: NDArray[np.uint8], labels: np.ndarray, classes: int) -> Weights:
    """By backpropagation through the neurons' mean rates, with the weights rounded to levels."""
    import torch

    torch.manual_seed(0)
    images, targets = torch.tensor(pixels) / WHITE, torch.tensor(labels).long()
    shapes = ((pixels.shape[1], HIDDEN), (HIDDEN, classes))
    hidden, output = (torch.randn(shape, requires_grad=True) for shape in shapes)
    optimiser = torch.optim.Adam([hidden, output], LEARNING_RATE)

    def levels(weights: torch.Tensor) -> torch.Tensor:
        rounded = weights.round().clamp(LOWEST_WEIGHT, HIGHEST_WEIGHT)
        return weights + (rounded - weights).detach()  # the gradient passes the rounding by

    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            rates = ((images[batch] @ levels(hidden) - LEAK_PER_STEP) / THRESHOLD).clamp(0, 1)
            logits = rates @ levels(output) / LEVELS_PER_LOGIT
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, targets[batch]).backward()
            optimiser.step()
    return Weights(*(levels(each).detach().round().long().numpy() for each in (hidden, output)))


def rate_coded(pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """[image, step, pixel]. A pixel's grey level is its chance of a spike in each step."""
    shape = (len(pixels), STEPS, pixels.shape[1])
    return np.random.default_rng(0).integers(WHITE, size=shape, dtype=np.uint8) < pixels[:, None]


def our_design(inputs: int, neurons: int, classes: int) -> Design:
    step_s = 1e-3
    leak_tau_s = -step_s / math.log(1 - 2**-LEAK_SHIFT)
    layer = {
        "neurons": neurons,
        "neuron": {
            "threshold": THRESHOLD / 2**WEIGHT_BITS,
            "leak_tau_s": leak_tau_s,
            "inhibition": "none",
            "reset": "subtract",
        },
        "synapse": {"signed": True, "weight_bits": WEIGHT_BITS},
        "rule": {"kind": "none"},
    }
    return Design.model_validate(
        {
            "network": {"inputs": inputs, "classes": classes, "step_s": step_s},
            "encoder": {"kind": "spikes"},
            "layers": [layer],
            "readout": {"error": "none", "weight_bits": WEIGHT_BITS, "leak_tau_s": leak_tau_s},
        }
    )


def our_state(weights: Weights) -> State:
    return State.of([LayerState((each - LOWEST_WEIGHT).astype(np.uint16)) for each in weights])
