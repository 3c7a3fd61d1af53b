"""Li et al.'s Fig. 2b-c: a phototransistor's response to light and to its gate."""

from typing import Any

import numpy as np
from scipy.signal import welch  # type: ignore[attr-defined]

from trispike.model.devices.device import Device, load_device
from trispike.model.devices.phototransistor_array import PhototransistorArray
from trispike.studies.fit_figures import draw_decay, draw_transfer
from trispike.studies.plots import curve, panels
from trispike.studies.report import Claim, Report, Verdict

DEVICES = 20  # as many as the paper measured
PERSISTS_ABOVE = 0.1  # the share of its peak that a response must keep
# Three doses of light of each kind: mW/cm2 (published), seconds a pulse and pulses (both ours).
DOSES = {"intensity": (0.26, 1, 2.63), "width": (0.1, 1, 5), "count": (1, 5, 20)}


def _nominal(device: Device, shape: tuple[int, ...] = (), **switches: Any) -> PhototransistorArray:
    """Cells without variation or noise, except what `switches` turns on."""
    off = {"device_variation": False, "cycle_variation": False, "read_noise": False}
    return PhototransistorArray(device, shape, **(off | switches))


def draw(report: Report, device: Device, seeds: range) -> None:
    figure, axes = panels(3, 2)
    control = load_device("li-inse-hbn")
    _transfer(report, axes[0], device)
    _persistence(report, axes[1], device, control)
    _variation(report, axes[2], device, seeds)
    _long_term(report, axes[3], device)
    _erasure(report, axes[4], device)
    _noise(report, axes[5], device, control)
    report.heading("Light and gate (Li et al., Fig. 2b-c)")
    report.figure(figure, f"{device.name}, beside the control with an h-BN layer.")
    cell = _nominal(device)
    cell.read_s()
    energy = f"{cell.read_energy_j * 1e15:.1f} fJ; the read's width is an input of the model"
    report.claims.append(Claim("A read costs 8 fJ", energy, Verdict.NOT_TESTABLE))


def _transfer(report: Report, axes: Any, device: Device) -> None:
    cell = _nominal(device)
    up_v = np.linspace(-1, 1, 81) * cell.physics.gate.reference_v
    gate_v = np.concatenate((up_v, up_v[::-1]))
    axes.set(title="Transfer curves", xlabel="gate, V", ylabel="conductance, S", yscale="log")
    dark_s = _nominal(device).record_s(0.2, gate_v, 0.0)
    lit_s = _nominal(device).record_s(0.2, gate_v, cell.physics.stimuli.light_mw_cm2)
    curve(report, axes, gate_v, dark_s, "dark")
    curve(report, axes, gate_v, lit_s, "light")
    # The gate voltage at which each sweep crosses half the highest conductance in the dark.
    level_s = dark_s.max() / 2
    dark_up_v = np.interp(level_s, dark_s[: len(up_v)], up_v)
    dark_down_v = np.interp(level_s, dark_s[len(up_v) :][::-1], up_v)
    lit_up_v = np.interp(level_s, lit_s[: len(up_v)], up_v)
    report.claims.append(
        Claim(
            "The transfer loop is clockwise, and light shifts it to negative voltage",
            f"a loop of {dark_down_v - dark_up_v:+.1f} V, "
            f"and a shift of {lit_up_v - dark_up_v:+.1f} V",
            Verdict.of(bool(dark_down_v > dark_up_v > lit_up_v)),
        )
    )


def _persistence(report: Report, axes: Any, device: Device, control: Device) -> None:
    time_s = np.arange(1, 201) / 10
    is_lit = (time_s > 2) & (time_s <= 7)
    kept = []
    axes.set(title="Five seconds of light", xlabel="time, s", ylabel="change over its peak")
    for label, each in (("device", device), ("h-BN control", control)):
        cell = _nominal(each)
        dark_s = cell.conductance_s()
        light_mw_cm2 = np.where(is_lit, cell.physics.stimuli.light_mw_cm2, 0.0)
        change_s = cell.record_s(0.1, light_mw_cm2=light_mw_cm2) - dark_s
        curve(report, axes, time_s, change_s / change_s.max(), label)
        kept.append(change_s[-1] / change_s.max())
    report.claims.append(
        Claim(
            "The photoconductance persists, but not with an h-BN layer",
            f"13 s after the light, {kept[0]:.0%} is left; with h-BN {abs(kept[1]):.0%}",
            Verdict.of(kept[0] > PERSISTS_ABOVE > abs(kept[1])),
        )
    )


def _variation(report: Report, axes: Any, device: Device, seeds: range) -> None:
    changes_s = []
    for seed in seeds:
        cells = _nominal(device, (DEVICES,), device_variation=True, seed=seed)
        dark_s = cells.conductance_s()
        cells.apply(5.0, light_mw_cm2=cells.physics.stimuli.light_mw_cm2)
        changes_s += list(cells.conductance_s() - dark_s)
    report.raw["responses"] = [{"change_s": change_s} for change_s in changes_s]
    spread = np.std(changes_s, ddof=1) / np.mean(changes_s)
    axes.hist(np.array(changes_s) * 1e9, 12)
    axes.set(
        title=f"{len(changes_s)} devices: {spread:.1%}", xlabel="response, nS", ylabel="devices"
    )
    ours = f"{spread:.1%}; the spread is an input of the model"
    report.claims.append(Claim("Devices vary by 9.5%", ours, Verdict.NOT_TESTABLE))


def _long_term(report: Report, axes: Any, device: Device) -> None:
    def retained(intensity: float = 2.63, width: float = 0.5, count: float = 1) -> float:
        cell = _nominal(device)
        dark_s = cell.conductance_s()
        for _ in range(int(count)):
            cell.apply(0.1)
            cell.apply(width, light_mw_cm2=intensity)
        peak_s = cell.conductance_s() - dark_s
        cell.apply(2.0)
        return float((cell.conductance_s() - dark_s) / peak_s)

    axes.set(title="Short-term to long-term", xlabel="dose, over the smallest", xscale="log")
    axes.set(ylabel="share left after 2 s", yscale="log")
    shares = {key: [retained(**{key: dose}) for dose in doses] for key, doses in DOSES.items()}
    for key, doses in DOSES.items():
        curve(report, axes, np.divide(doses, doses[0]), shares[key], key, marker="o")
    report.claims.append(
        Claim(
            "More intensity, width or pulses turn short-term into long-term plasticity",
            "the share left after 2 s grows with "
            + ", ".join(f"{key} from {s[0]:.2%} to {s[-1]:.2%}" for key, s in shares.items()),
            Verdict.of(bool(np.all(np.diff(list(shares.values())) > 0))),
        )
    )


def _erasure(report: Report, axes: Any, device: Device) -> None:
    cell = _nominal(device)
    time_s = np.arange(1, 161) / 10
    dark_s = cell.conductance_s()
    changes_s = []
    for now_s in time_s:
        light_mw_cm2 = cell.physics.stimuli.light_mw_cm2 if 1 < now_s <= 3 else 0.0
        gate_v = cell.physics.gate.reference_v if 7 < now_s <= 12 else 0.0
        cell.apply(0.1, gate_v, light_mw_cm2)
        cell.apply(0.0)  # read with the gate grounded
        changes_s.append(cell.conductance_s() - dark_s)
    axes.set(title="Light, then a positive gate", xlabel="time, s", ylabel="change, nS")
    curve(report, axes, time_s, np.array(changes_s) * 1e9, "device")


def _noise(report: Report, axes: Any, device: Device, control: Device) -> None:
    axes.set(title="Read noise", xlabel="frequency, Hz", ylabel="S / I², 1/Hz")
    axes.set(xscale="log", yscale="log")
    for label, each in (("device", device), ("h-BN control", control)):
        cells = _nominal(each, (32,), read_noise=True)
        relative = cells.record_s(1e-3, np.zeros(2048)) / cells.conductance_s()
        f_hz, density = welch(relative, 1e3, nperseg=1024, axis=0)
        curve(report, axes, f_hz[2:100], density[2:100].mean(axis=1), label)
    ours = "the spectrum and both amplitudes are inputs of the model"
    report.claims.append(Claim("The noise is 1/f, and lower with h-BN", ours, Verdict.NOT_TESTABLE))


def draw_fitted(report: Report, device: Device) -> None:
    """What a fitted file holds of the same measurements."""
    figure, axes = panels(bool(device.transfer) + bool(device.decay))
    if device.transfer:
        draw_transfer(device.transfer, report, axes[0])
    if device.decay:
        draw_decay(device.decay, report, axes[-1])
    report.heading("Gate sweep and decay (Li et al., Fig. 2b-c)")
    report.figure(figure, f"From the fits of {device.name}.")
