"""A device's spike-timing behaviour, whether simulated or measured."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from trispike.model.devices.device import Device
from trispike.model.devices.protocols import SimulatedTiming
from trispike.model.devices.sections import Branch, Stdp

# Beyond a table, the fitted time constant takes over, but a wild one must not prolong the window.
MAX_TAIL_IN_TABLE_LENGTHS = 2.0


class Timing(Protocol):
    """Each method gives the update made at the last spike. Intervals run from onset to onset."""

    @property
    def has_triplets(self) -> bool: ...

    def pair(self, dt_s: ArrayLike) -> np.ndarray:
        """dt = t_post - t_pre. At dt = 0 the post spike is the last."""

    def post_pre_post(self, dt1_s: ArrayLike, dt2_s: ArrayLike) -> np.ndarray:
        """The two successive intervals, both >= 0."""

    def pre_post_pre(self, dt1_s: ArrayLike, dt2_s: ArrayLike) -> np.ndarray:
        """The two successive intervals, both >= 0."""


def device_timing(device: Device) -> Timing | None:
    """The measured timing windows, or else those that a phototransistor's equations give."""
    if device.stdp is not None and any(branch for _, branch in device.stdp):
        return MeasuredTiming(device.stdp)
    return SimulatedTiming(device.phototransistor) if device.phototransistor else None


@dataclass(frozen=True)
class MeasuredTiming:
    stdp: Stdp

    @property
    def has_triplets(self) -> bool:
        return bool(self.stdp.post_pre_post or self.stdp.pre_post_pre)

    def pair(self, dt_s: ArrayLike) -> np.ndarray:
        dt = np.asarray(dt_s, float)
        return np.where(
            dt >= 0, _update(self.stdp.plus, abs(dt)), _update(self.stdp.minus, abs(dt))
        )

    def post_pre_post(self, dt1_s: ArrayLike, dt2_s: ArrayLike) -> np.ndarray:
        return _update(self.stdp.post_pre_post or self.stdp.plus, dt1_s, dt2_s)

    def pre_post_pre(self, dt1_s: ArrayLike, dt2_s: ArrayLike) -> np.ndarray:
        return _update(self.stdp.pre_post_pre or self.stdp.minus, dt1_s, dt2_s)


def _update(branch: Branch | None, *intervals_s: ArrayLike) -> np.ndarray:
    intervals = np.broadcast_arrays(*(np.asarray(dt, float) for dt in intervals_s))
    if branch is None:
        return np.zeros_like(intervals[0])
    evaluate = branch_table if branch.use == "table" else branch_equation
    return evaluate(branch, *intervals[-len(branch.tau_s) :])


def branch_equation(branch: Branch, *intervals_s: np.ndarray) -> np.ndarray:
    decays = [np.exp(-dt / tau) for dt, tau in zip(intervals_s, branch.tau_s, strict=True)]
    if len(decays) == 1:
        return decays[0] * branch.amplitude
    first, second = decays
    return second * (branch.pair_amplitude + branch.amplitude * first)


def branch_table(branch: Branch, *intervals_s: np.ndarray) -> np.ndarray:
    """Linear between the table's points, level outside them, and fading with the last interval."""
    axes = branch.intervals_s
    table = np.reshape(branch.dw, [len(axis) for axis in axes])
    neighbours = []
    for dt, axis in zip(intervals_s, axes, strict=True):
        # The points on either side of dt, each with its weight.
        onward, below = np.modf(np.interp(dt, axis, np.arange(len(axis))))
        above = np.minimum(below + 1, len(axis) - 1)
        neighbours.append([(below.astype(int), 1 - onward), (above.astype(int), onward)])
    inside = sum(
        table[tuple(index for index, _ in corner)] * prod(weight for _, weight in corner)
        for corner in product(*neighbours)
    )
    end_s = axes[-1][-1]
    tail_s = min(branch.tau_s[-1], MAX_TAIL_IN_TABLE_LENGTHS * end_s or np.inf)
    return inside * np.exp(-np.maximum(intervals_s[-1] - end_s, 0) / tail_s)
