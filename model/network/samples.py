"""What goes into the core for one presentation, and what comes out."""

from dataclasses import dataclass
from enum import IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trispike.model.plan.structure import LAST_STEP, SAMPLE_BITS, Structure
from trispike.support.errors import InputError

NO_EVENTS = np.empty((0, 2), np.int64)


class Learn(IntFlag):
    NOTHING = 0
    STDP = 1
    READOUT = 2
    BOTH = 3


class Events(NamedTuple):
    """Address events. Build them with `Events.of`, which sorts and checks them."""

    inputs: NDArray[np.int64]
    """Rows of (step, input)."""
    forced: NDArray[np.int64]
    """Rows of (step, neuron): spikes that happen whatever the potential."""

    @classmethod
    def of(cls, inputs: ArrayLike = (), forced: ArrayLike = ()) -> "Events":
        return cls(_sorted_rows(inputs, "input"), _sorted_rows(forced, "neuron"))


def _sorted_rows(pairs: ArrayLike, line: str) -> NDArray[np.int64]:
    rows = np.asarray(pairs)
    if rows.size == 0:
        return NO_EVENTS
    if rows.ndim != 2 or rows.shape[1] != 2 or rows.dtype.kind not in "iu":
        raise InputError(f"events must be pairs of whole numbers: (step, {line})")
    if rows.min() < 0 or rows[:, 0].max() > LAST_STEP:
        raise InputError(f"events need steps from 0 to {LAST_STEP} and no negative {line}")
    unique, counts = np.unique(rows.astype(np.int64), axis=0, return_counts=True)
    if counts.max() > 1:
        step, index = unique[counts.argmax()]
        raise InputError(f"{line} {index} spikes twice in step {step}; use a shorter step")
    return np.ascontiguousarray(unique)


Stimulus = NDArray[np.uint8] | Events


@dataclass(frozen=True)
class Sample:
    stimulus: Stimulus
    number: int = 0
    """Selects the random numbers."""
    learn: Learn = Learn.NOTHING
    label: int = 0
    quiet: bool = False
    """Leaves the spikes out of the response, which saves time on a serial link."""

    def check(self, structure: Structure) -> None:
        if isinstance(self.stimulus, Events):
            for rows, line, count in (
                (self.stimulus.inputs, "input", structure.pixels),
                (self.stimulus.forced, "neuron", structure.neurons),
            ):
                if len(rows) and rows[:, 1].max() >= count:
                    raise InputError(f"an event names {line} {rows[:, 1].max()}; there are {count}")
            steps, forced = self.stimulus.inputs[:, 0], self.stimulus.forced
            if structure.is_conv and (len(forced) or steps.max(initial=0) >= structure.conv.steps):
                raise InputError(
                    f"a convolutional layer takes steps below {structure.conv.steps} "
                    "and no forced spikes"
                )
        elif self.stimulus.shape != (structure.pixels,) or self.stimulus.dtype != np.uint8:
            raise InputError(
                f"an image must be a flat uint8 array of {structure.pixels} pixels, "
                f"not {self.stimulus.dtype} of shape {self.stimulus.shape}"
            )
        if not 0 <= self.label < structure.classes:
            raise InputError(f"label {self.label} is outside the {structure.classes} classes")
        if not 0 <= self.number < 1 << SAMPLE_BITS:
            raise InputError(f"sample number {self.number} does not fit {SAMPLE_BITS} bits")


class Response(NamedTuple):
    predicted: int | None
    """None for a sample that gives no evidence: every class's score is zero."""
    spikes: NDArray[np.int64]
    """Rows of (step, neuron), in the order of firing; if convolutional, (position, feature)."""
    cycles: int | None = None
    """The core's busy cycles; the model has none."""
