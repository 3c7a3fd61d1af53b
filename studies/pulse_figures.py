"""Seo et al.'s Figs. 1 and 3: conductance under trains of pulses."""

from typing import Any

import numpy as np

from trispike.model.devices.device import Device, load_device
from trispike.model.devices.merit import DRIFT_PULSES, Merit, figures_of_merit
from trispike.model.devices.pulses import PulseResponse, pulse_response
from trispike.model.devices.synapse_array import SynapseArray
from trispike.model.devices.variation import scatter
from trispike.studies.plots import curve, panels
from trispike.studies.pulse_conditions import CONDITIONS, with_pulses
from trispike.studies.report import Claim, Report, Verdict

PRESETS = {"WSe2": "seo-wse2", "MoS2": "seo-mos2", "hybrid": "seo-hybrid"}
# For each figure of merit: its published values in the order of `PRESETS`, and its format.
PAPER = {
    "symmetricity": ((2.13, 3.82, 13.26), ".2f"),
    "effective_states": ((0.4375, 0.6914, 0.8594), ".1%"),
    "drift": ((-0.329, 0.251, 0.0116), "+.1%"),
}
CYCLES = 15  # published
MOST_CYCLED_PULSES = 256
AGREES_WITHIN = 0.1  # as a share of the published value


def _response(device: Device) -> PulseResponse:
    response = pulse_response(device)
    assert response
    return response


def draw(report: Report, own: Device | None) -> None:
    devices = {name: load_device(preset) for name, preset in PRESETS.items()}
    if own:
        devices["your device"] = own
    merits = {name: figures_of_merit(_response(device)) for name, device in devices.items()}
    figure, (ramps, steps, cycles) = panels(3)
    ramps.set(
        title="Up, then down", xlabel="share of each ramp's pulses", ylabel="share of the range"
    )
    steps.set(title="Four up, four down", xlabel="pulse", ylabel="change, share of the range")
    for name, device in devices.items():
        response = _response(device)
        share = np.linspace(0, 1, 129)
        levels = np.concatenate((response.up.travel(share), 1 - response.down.travel(share)))
        curve(report, ramps, np.concatenate((share, 1 + share)), levels, name)
        synapse = SynapseArray(device, device_variation=False, cycle_variation=False)
        levels = [0.5]
        for direction in [1] * DRIFT_PULSES + [-1] * DRIFT_PULSES:
            synapse.pulse(direction)
            levels.append(float(synapse.level))
        curve(report, steps, range(len(levels)), np.array(levels) - 0.5, name, marker=".")
    _cycles(report, cycles, own or devices["hybrid"])
    report.heading("Pulse trains (Seo et al., Figs. 1 and 3b)")
    report.figure(figure, "From the update equations. The hybrid's ramps are each one channel's.")
    _merits(report, merits)
    _conditions(report, own or devices["hybrid"])


def _cycles(report: Report, axes: Any, device: Device) -> None:
    """Ramps up and down, with their variation from pulse to pulse."""
    response = _response(device)
    random = np.random.default_rng(1)
    levels = [np.zeros(CYCLES)]
    for sign, pulses in ((1, response.pulses_up), (-1, response.pulses_down)):
        bursts = min(pulses, MOST_CYCLED_PULSES)
        spread = response.cycle_variation * np.sqrt(bursts / pulses)
        for _ in range(bursts):
            strength = scatter(random, spread, (CYCLES,))
            levels.append(response.after(levels[-1], sign * strength * pulses / bursts))
    axes.plot(np.linspace(0, 2, len(levels)), levels, linewidth=0.5, color="C2")
    axes.set(title=f"{CYCLES} cycles, {response.cycle_variation:.1%} a pulse", xlabel="ramps")


def _merits(report: Report, merits: dict[str, Merit]) -> None:
    def shown(key: str, place: int, merit: Merit) -> str:
        published, form = PAPER[key]
        beside = f" ({published[place]:{form}})" if place < len(published) else ""
        return f"{getattr(merit, key):{form}}{beside}"

    rows = []
    for place, (name, merit) in enumerate(merits.items()):
        nonlinearity = f"{merit.nonlinearity_p:.3g} / {merit.nonlinearity_d:.3g}"
        rows.append((name, nonlinearity, *(shown(key, place, merit) for key in PAPER)))
    columns = ("Device", "Nonlinearity up / down", "Symmetricity", "Effective states", "Drift")
    report.table(columns, rows)
    report.text(
        "The paper's values are in brackets; the nonlinearities are its own. Its text does not "
        "define symmetricity: ours is one over the mean squared gap between the two ramps. Our "
        "drift, after four pulses up and four down, is a share of the range."
    )
    report.raw["merits"] = [{"device": name} | vars(merit) for name, merit in merits.items()]
    ours = [merits[name] for name in PRESETS]
    wse2, mos2, hybrid = ours
    drifts_least = wse2.drift < -abs(hybrid.drift) and abs(hybrid.drift) < mos2.drift
    in_order = all(
        getattr(wse2, key) < getattr(mos2, key) < getattr(hybrid, key)
        for key in ("symmetricity", "effective_states")
    )
    report.claims.append(
        Claim(
            "The hybrid is the most symmetric, has the most effective states and drifts least",
            "from the published nonlinearities alone, in the next three rows",
            Verdict.of(in_order and drifts_least),
        )
    )
    for key, (published, form) in PAPER.items():
        found = [getattr(merit, key) for merit in ours]
        paper = ", ".join(f"{value:{form}}" for value in published)
        here = ", ".join(f"{value:{form}}" for value in found)
        words = f"{key.replace('_', ' ').capitalize()} of WSe2, MoS2 and the hybrid: {paper}"
        agrees = np.allclose(found, published, rtol=AGREES_WITHIN, atol=0)
        report.claims.append(Claim(words, here, Verdict.of(agrees)))


def _conditions(report: Report, device: Device) -> None:
    assert device.pulses
    scaled_keys = [key for key in CONDITIONS if getattr(device.pulses.scaling, key)]
    if not scaled_keys:
        return
    figure, axes = panels(len(scaled_keys), 2)
    figure.set_figheight(5)
    for top, bottom, key in zip(axes, axes[len(scaled_keys) :], scaled_keys, strict=False):
        label, values, symmetricity, range_ns = CONDITIONS[key]
        merits = [figures_of_merit(_response(with_pulses(device, {key: v}))) for v in values]
        for panel, name, ours, published in (
            (top, "symmetricity", [m.symmetricity for m in merits], symmetricity),
            (bottom, "range, nS", [m.dynamic_range * 1e9 for m in merits], range_ns),
        ):
            panel.set(xlabel=label, ylabel=name, xticks=values)
            curve(report, panel, values, ours, "model", marker="o")
            curve(report, panel, (values[0], values[-1]), published, "paper", marker="x", ls="")
            panel.set_ylim(bottom=0)
    report.heading("Pulse conditions (Seo et al., Fig. 3c-f)")
    report.figure(
        figure,
        "The model starts from the device of Fig. 1 and takes only the ratios from Fig. 3, whose "
        "panels disagree with each other at the same pulses.",
    )
    report.claims.append(
        Claim(
            "Stronger, longer or faster pulses widen the range and lower the symmetricity",
            "the model's power laws are fitted to those figures",
            Verdict.NOT_TESTABLE,
        )
    )
