"""The software perceptron with which Seo et al. compare their devices. It has no hardware."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from trispike.model.design.keys import Design
from trispike.model.network.readout import best_class

Counts = NDArray[np.int64]
SATURATED = 4.6  # the sigmoid is within 1% of its end here, which we put at the margin


class WidrowHoff:
    """Unbounded floating-point weights that move with the error's size."""

    def __init__(self, design: Design) -> None:
        self.readout = design.readout
        self.weights = np.zeros((design.network.classes, design.network.inputs))

    def present(self, counts: Counts, number: int, label: int | None = None) -> int | None:
        scores = self.weights @ counts
        if label is not None:
            errors = -expit(scores * (SATURATED / self.readout.margin))
            errors[label] += 1
            self.weights += np.outer(self.readout.rate * errors, counts)
        return best_class(scores)
