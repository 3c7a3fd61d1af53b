"""Turns a device's timing windows into the rule's tables, and says what that loses."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design
from trispike.model.devices.device import Device
from trispike.model.devices.timing import Timing, device_timing
from trispike.model.plan.structure import NUDGE_FRACTION_BITS
from trispike.support.errors import InputError

MAX_ERROR = 0.05  # of the peak
FITTED_TAIL = 0.02  # a fitted step length cuts the window off where it has fallen this far
MAX_LOSS_PER_GAIN = 0.3
PROBE_INTERVALS_S = np.concatenate(([0], np.geomspace(1e-8, 1e5, 521)))
SLOW_TAUS_IN_SPANS = np.geomspace(0.01, 0.2, 14)  # so that a slow trace ends within its table


class DeviceRule(NamedTuple):
    amplitudes: dict[str, float]
    """By register name, in weight ranges."""
    tables: dict[str, NDArray[np.int64]]
    windows: NDArray[np.float64]
    """The device's updates as shares of their peak: [on post, first interval, second interval].

    The intervals are in steps. The last row is the pair window, with no first spike.
    """
    peak: float
    """The largest update, in the device's own units."""
    error: float
    """The largest difference between the rule's update and the device's, over the peak."""


def timing_of(design: Design) -> Timing | None:
    device = design.device
    is_used = device.rule != "off" and design.rule.kind != "none"
    is_used &= bool(design.network.neurons or design.layers)
    return _timing(device.content) if device.content and is_used else None


_timing = lru_cache(maxsize=8)(device_timing)


def fitted_step_s(design: Design) -> float | None:
    """The shortest step at which an active input gains much more from a post spike than it loses.

    The table rule potentiates once a post spike, but depresses at every pre spike after it. With
    steps much shorter than the depression window, inputs that cause a spike would weaken.
    """
    timing = timing_of(design)
    if timing is None:
        return None
    finest_s = finest_step_s(design, timing)
    lags = np.arange(design.device.interval_steps - 1)
    intervals_s, sizes = _pair_sizes(design, timing)
    for step_s in finest_s * np.geomspace(1, len(lags), 64):
        if sizes[intervals_s >= step_s].max(initial=0) < 3 * MAX_ERROR:
            break  # so long a step would pass over nearly the whole timing window
        # For an input that spikes in half of the steps.
        gain = timing.pair(lags * step_s) @ 0.5 ** (lags + 1)
        loss = -timing.pair(-lags[1:] * step_s).sum() / 2
        if loss <= MAX_LOSS_PER_GAIN * gain:
            return float(f"{step_s:.2g}")
    return finest_s


def finest_step_s(design: Design, timing: Timing) -> float:
    """The step at which the table just spans the device's pair window."""
    intervals_s, sizes = _pair_sizes(design, timing)
    span_s = intervals_s[min(np.flatnonzero(sizes > FITTED_TAIL)[-1] + 1, len(sizes) - 1)]
    return float(f"{span_s / (design.device.interval_steps - 2):.2g}")


def _pair_sizes(design: Design, timing: Timing) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Intervals, and at each the larger side of the pair window as a share of its peak."""
    sizes = np.maximum(abs(timing.pair(PROBE_INTERVALS_S)), abs(timing.pair(-PROBE_INTERVALS_S)))
    if not sizes.any():
        raise InputError(f"device {design.device.name} has a flat pair window: it cannot learn")
    return PROBE_INTERVALS_S, sizes / sizes.max()


def device_rule(design: Design) -> DeviceRule | None:
    timing = timing_of(design)
    if timing is None or design.device.content is None:
        return None
    device, step_s = design.device, design.network.step_s
    one = 1 << design.rule.trace_bits
    triplets = timing.has_triplets and design.rule.kind == "triplet"
    windows = _sampled(device.content, step_s, device.interval_steps, triplets)
    peak = float(abs(windows).max()) or 1
    windows = windows / peak
    intervals_s, sizes = _pair_sizes(design, timing)
    cut_off = sizes[intervals_s >= (device.interval_steps - 1) * step_s].max(initial=0)
    if cut_off > MAX_ERROR:
        raise InputError(
            f"the window of {device.name} is still at {cut_off:.0%} of its peak where the table "
            f"ends; raise device.interval_steps ({device.interval_steps}) or network.step_s "
            f"({step_s:g}; {fitted_step_s(design):g} would do)"
        )
    if sizes[intervals_s >= step_s].max(initial=0) < MAX_ERROR:
        raise InputError(
            f"the window of {device.name} is over within one step; lower network.step_s "
            f"({step_s:g}; {fitted_step_s(design):g} would do)"
        )

    table = np.rint(windows * one).astype(np.int64)
    rounding = float(abs(table / one - windows).max())
    nudge_units = device.amplitude * 2 ** (design.synapse.weight_bits + NUDGE_FRACTION_BITS)
    if rounding > MAX_ERROR / 2:
        raise InputError(
            f"rounding moves the window of {device.name} by {rounding:.0%} of its peak; "
            f"raise rule.trace_bits ({design.rule.trace_bits})"
        )
    if nudge_units < 2 / MAX_ERROR:
        raise InputError(
            f"device.amplitude = {device.amplitude:g} is too small to shape a window; "
            f"raise it or synapse.weight_bits ({design.synapse.weight_bits})"
        )
    if device.rule == "trace":
        return _trace_rule(design, windows, peak)
    table[:, :, -1] = 0  # the last column stands for every longer interval too
    amplitudes = {"a2_plus": device.amplitude, "a2_minus": device.amplitude}
    return DeviceRule(
        amplitudes | {"a3_plus": 0, "a3_minus": 0},
        {"intervals": table.ravel()},
        windows,
        peak,
        _largest(table / one - windows),
    )


@lru_cache(maxsize=8)
def _sampled(device: Device, step_s: float, steps: int, triplets: bool) -> NDArray[np.float64]:
    timing = _timing(device)
    assert timing is not None
    intervals_s = np.arange(steps) * step_s
    windows = np.empty((2, steps, steps))
    windows[0], windows[1] = timing.pair(-intervals_s), timing.pair(intervals_s)
    if triplets:
        first_s, second_s = np.meshgrid(intervals_s[:-1], intervals_s, indexing="ij")
        windows[0, :-1] = timing.pre_post_pre(first_s, second_s)
        windows[1, :-1] = timing.post_pre_post(first_s, second_s)
    return windows * _reachable(steps)


def _reachable(steps: int) -> NDArray[np.bool_]:
    """The table's entries that can occur. Within a step the pre spike is first, never the post."""
    mask = np.ones((2, steps, steps), np.bool_)
    mask[0, :, 0] = mask[1, 0, :] = False
    return mask


def _largest(differences: NDArray[np.float64]) -> float:
    return float(abs(differences[_reachable(differences.shape[-1])]).max())


def _trace_rule(design: Design, windows: NDArray[np.float64], peak: float) -> DeviceRule:
    """The nearest-spike trace rule that comes closest to the pairs and the triplets together."""
    from scipy.optimize import nnls

    steps, length = design.device.interval_steps, design.network.table_steps
    one = 1 << design.rule.trace_bits
    if length < steps:
        raise InputError(f"raise network.table_steps ({length}) to device.interval_steps ({steps})")
    spans = np.add.outer(np.arange(steps), np.arange(steps))
    is_pair = (np.arange(steps) == steps - 1)[:, None]
    # The one row of pairs weighs as much as all the triplets.
    weights = _reachable(steps) * np.where(is_pair, np.sqrt(steps - 1), 1)
    amplitudes, tables, fitted = {}, {}, np.empty_like(windows)
    for on_post, sign, side, fast_name, slow_name in (
        (0, -1, "minus", "post_fast", "pre_slow"),
        (1, 1, "plus", "pre_fast", "post_slow"),
    ):
        wanted = sign * windows[on_post]
        if wanted[-1].min() < -MAX_ERROR:
            raise InputError(
                f"the pair window of {design.device.name} has a sign that the trace rule cannot "
                'give; use device.rule = "table"'
            )
        fast = np.zeros(length)
        fast[: steps - 1] = np.maximum(wanted[-1, :-1], 0) / (wanted[-1].max() or 1)
        fast = np.rint(fast * one)
        fits = []
        for tau_steps in SLOW_TAUS_IN_SPANS * length:
            slow = np.rint(one * np.exp(-np.arange(length) / tau_steps))
            slow[-1] = 0
            pair_term = np.broadcast_to(fast[:steps] / one, spans.shape)
            triplet_term = pair_term * ~is_pair * slow.take(spans, mode="clip") / one
            terms = np.stack((pair_term, triplet_term))
            weighted_terms = (terms * weights[on_post]).reshape(2, -1).T
            sizes, residual = nnls(weighted_terms, (wanted * weights[on_post]).ravel())
            fits.append((residual, sizes, slow, np.tensordot(sizes, terms, 1)))
        _, sizes, slow, updates = min(fits, key=lambda fit: fit[0])
        fitted[on_post] = sign * updates
        amplitudes[f"a2_{side}"], amplitudes[f"a3_{side}"] = sizes * design.device.amplitude
        tables[fast_name], tables[slow_name] = fast.astype(np.int64), slow.astype(np.int64)
    return DeviceRule(amplitudes, tables, windows, peak, _largest(fitted - windows))
