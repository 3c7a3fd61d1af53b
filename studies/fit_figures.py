"""What a device's file holds, drawn: its measured points, and the curves that it stands for."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from trispike.model.devices.cells import kept_share
from trispike.model.devices.device import Device
from trispike.model.devices.pulses import response_of
from trispike.model.devices.sections import Decay, Ppf, Pulses, Retention, Transfer
from trispike.model.devices.timing import Timing, device_timing
from trispike.studies.plots import curve, panels
from trispike.studies.report import Report

PANELS_PER_ROW = 3
POINTS = 200
MEASURED = {"marker": ".", "linestyle": "", "color": "C0"}
FITTED = {"color": "black", "linewidth": 1}
QUANTITIES = {"S": "conductance", "A": "current", "arbitrary": "reading"}


def draw_device(report: Report, device: Device) -> Figure:
    """A panel for each table. The points go to the report's curves.csv."""
    drawings: list[Callable[[Report, Any], None]] = []
    if device.pulses:
        drawings.append(partial(_pulses, device.pulses))
    if timing := device_timing(device):
        drawings.append(partial(_pairs, device, timing))
    if device.retention:
        drawings.append(partial(_retention, device.retention))
    if device.ppf:
        drawings.append(partial(_facilitation, device.ppf))
    if device.decay:
        drawings.append(partial(draw_decay, device.decay))
    if device.transfer and device.transfer.gate_v:
        drawings.append(partial(draw_transfer, device.transfer))
    rows = math.ceil(len(drawings) / PANELS_PER_ROW)
    figure, places = panels(math.ceil(len(drawings) / rows), rows)
    for draw, axes in zip(drawings, places, strict=False):
        draw(report, axes)
    for axes in places[len(drawings) :]:
        axes.remove()
    return figure


def _label_readings(axes: Any, unit: str) -> None:
    axes.set_ylabel(QUANTITIES[unit])
    if unit != "arbitrary":
        axes.yaxis.set_major_formatter(EngFormatter(unit))


def _pulses(pulses: Pulses, report: Report, axes: Any) -> None:
    response = response_of(pulses)
    ups, downs = response.pulses_up, response.pulses_down
    axes.set(title="Potentiation and depression", xlabel="pulse")
    _label_readings(axes, pulses.unit)
    if pulses.potentiation and pulses.depression:
        up = np.linspace(0, pulses.pulses_up, len(pulses.potentiation))
        down = np.linspace(0, pulses.pulses_down, len(pulses.depression)) + pulses.pulses_up
        measured = [*pulses.potentiation, *pulses.depression]
        curve(report, axes, [*up, *down], measured, "measured", **MEASURED)
    progress = np.linspace(0, 1, POINTS)
    levels = np.append(response.up.travel(progress), 1 - response.down.travel(progress))
    conductances = response.g_min + levels * (response.g_max - response.g_min)
    numbers = np.append(ups * progress, ups + downs * progress)
    curve(report, axes, numbers, conductances, "model", **FITTED)


def _pairs(device: Device, timing: Timing, report: Report, axes: Any) -> None:
    axes.set(title="Pair window", xlabel="t_post - t_pre, s", ylabel="weight change")
    sides = ((-1, device.stdp.minus), (1, device.stdp.plus)) if device.stdp else ()
    tables = [(sign, side) for sign, side in sides if side and side.intervals_s]
    if tables:
        dt_s = np.concatenate([sign * np.array(side.intervals_s[0]) for sign, side in tables])
        dw = np.concatenate([side.dw for _, side in tables])
        curve(report, axes, dt_s, dw, "measured", **MEASURED)
        longest_s = np.abs(dt_s).max()
    else:
        # Without measurements, the axis ends where the timing window has faded to 2% of its peak.
        trials_s = np.geomspace(1e-6, 1e3, POINTS)
        sizes = np.abs(timing.pair(np.outer([-1, 1], trials_s))).max(axis=0)
        longest_s = trials_s[sizes >= 0.02 * sizes.max()].max()
    dt_s = np.linspace(-longest_s, longest_s, POINTS)
    curve(report, axes, dt_s, timing.pair(dt_s), "model", **FITTED)


def _retention(retention: Retention, report: Report, axes: Any) -> None:
    # A power law counts from the write, and its first reading is `reference_s` after that.
    start_s = 0.0 if retention.tau_s else retention.reference_s
    measured_s = start_s + np.array(retention.t_s)
    is_shown = measured_s > 0
    axes.set(title="Retention", xlabel="time, s", ylabel="share left", xscale="log")
    if is_shown.any():
        _label_readings(axes, retention.unit)
        readings = np.array(retention.readings)[is_shown]
        curve(report, axes, measured_s[is_shown], readings, "measured", **MEASURED)
        first_s, last_s = measured_s[is_shown][[0, -1]]
    elif retention.tau_s:
        first_s, last_s = min(retention.tau_s) / 100, max(retention.tau_s) * 10
    else:
        first_s, last_s = start_s, start_s * 1e6
    time_s = np.geomspace(first_s, last_s, POINTS)
    left = kept_share(retention, time_s)
    if is_shown.any():
        left = (retention.baseline or 0) + (retention.amplitude or 1) * left
    curve(report, axes, time_s, left, "model", **FITTED)


def _facilitation(ppf: Ppf, report: Report, axes: Any) -> None:
    axes.set(title="Paired-pulse facilitation", xlabel="interval, s", xscale="log")
    axes.set(ylabel="second response over the first")
    measured_s = [interval_s for interval_s in ppf.t_s if interval_s > 0]
    ends_s = measured_s or [min(ppf.tau_s) / 10, max(ppf.tau_s) * 5]
    interval_s = np.geomspace(ends_s[0], ends_s[-1], POINTS)
    if measured_s:
        curve(report, axes, measured_s, ppf.readings[-len(measured_s) :], "measured", **MEASURED)
    index = ppf.baseline + np.exp(-np.divide.outer(interval_s, ppf.tau_s)) @ ppf.amplitude
    curve(report, axes, interval_s, index, "model", **FITTED)


def draw_decay(decay: Decay, report: Report, axes: Any) -> None:
    axes.set(title=f"Decay with {' and '.join(f'{s:.3g} s' for s in decay.tau_s)}")
    axes.set(xlabel="time, s")
    _label_readings(axes, decay.unit)
    time_s = np.linspace(0, max(decay.t_s, default=5 * max(decay.tau_s)), POINTS)
    left = np.exp(-np.divide.outer(time_s, decay.tau_s)) @ decay.share
    curve(report, axes, decay.t_s, decay.readings, "measured", **MEASURED)
    curve(report, axes, time_s, decay.baseline + decay.amplitude * left, "model", **FITTED)


def draw_transfer(transfer: Transfer, report: Report, axes: Any) -> None:
    axes.set(title=f"Threshold {transfer.threshold_v:.3g} V", xlabel="gate, V", yscale="log")
    _label_readings(axes, transfer.unit)
    curve(report, axes, transfer.gate_v, transfer.readings, "measured", **MEASURED)
