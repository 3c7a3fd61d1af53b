"""The papers' device figures from the device models, and the triplet rule's own from the RTL."""

from typing import Any

import numpy as np

from trispike.lab.synapse import synapse
from trispike.model.devices.device import load_device
from trispike.model.devices.timing import device_timing
from trispike.studies import light_figures, plots, pulse_figures, timing_figures
from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.runner import Job
from trispike.studies.study import Study

PAIRINGS = 60
RATES_HZ = (0.1, 10, 20, 40, 50)
# Published: Sjostrom et al. 2001, as mean and standard error, by t_post - t_pre in seconds.
CORTEX = {
    0.01: ((-0.04, 0.05), (0.14, 0.10), (0.29, 0.14), (0.53, 0.11), (0.56, 0.26)),
    -0.01: ((-0.29, 0.08), (-0.41, 0.11), (-0.34, 0.10), (0.56, 0.32), (0.75, 0.19)),
}
PUBLISHED_ERROR = 0.33  # of Pfister and Gerstner's fit to those data
AGREES_WITHIN = 0.1  # as a share of that error


def run(study: Study) -> Report:
    own = load_device(study.device) if study.device else None
    report = study.new_report("The devices of Li et al. 2025 and Seo et al. 2020")
    report.text(
        "The papers' measurements are private, so every curve comes from a device model. Where a "
        "preset's values were set to give a published number, getting it back tests nothing, and "
        "the verdict says so. The behaviours that count as reproduced come from one set of "
        "equations, whose trap parameters were chosen to give them."
    )
    optical = own or load_device("li-inse")
    if optical.phototransistor:
        light_figures.draw(report, optical, study.seeds)
    if optical.decay or optical.transfer:
        light_figures.draw_fitted(report, optical)
    if device_timing(optical):
        timing_figures.draw(report, optical)
    if own is None or own.pulses:
        pulse_figures.draw(report, own)
    _frequency_curves(study, report)
    return report


def pairing(rate_hz: float, dt_s: float, on: str) -> dict[str, Any]:
    """The job that gives one synapse `PAIRINGS` pairs of spikes, and returns its change."""
    pre_s = np.arange(PAIRINGS) / rate_hz
    return {"dw": synapse("cortex", pre_s.tolist(), (pre_s + dt_s).tolist(), on).dw}


def _frequency_curves(study: Study, report: Report) -> None:
    points = [{"rate_hz": hz, "dt_s": dt_s, "on": "rtl"} for dt_s in CORTEX for hz in RATES_HZ]
    outcomes = study.run("pairing", [Job(pairing, point) for point in points], points)
    on_rtl = np.reshape([each.result.get("dw", np.nan) for each in outcomes], (len(CORTEX), -1))
    figure, (axes,) = plots.panels(1)
    rates_hz = np.linspace(0.1, 50, 26)
    rows = []
    misses = []
    for (dt_s, measured), changes, colour in zip(CORTEX.items(), on_rtl, ("C0", "C3"), strict=True):
        name = f"{dt_s * 1e3:+g} ms"
        means, errors = np.transpose(measured)
        curve = [pairing(hz, dt_s, "float")["dw"] for hz in rates_hz]
        axes.plot(rates_hz, curve, color=colour, label=f"{name}: floating point")
        axes.plot(RATES_HZ, changes, "o", color=colour, label=f"{name}: RTL")
        axes.errorbar(RATES_HZ, means, errors, fmt="_", color=colour, alpha=0.5, capsize=3)
        misses += list(((changes - means) / errors) ** 2)
        rows += [
            (
                name,
                hz,
                f"{mean:+.2f} ± {error:.2f}",
                f"{pairing(hz, dt_s, 'float')['dw']:+.4f}",
                "failed" if np.isnan(change) else f"{change:+.4f}",
            )
            for hz, mean, error, change in zip(RATES_HZ, means, errors, changes, strict=True)
        ]
    axes.set(xlabel="pairing rate, Hz", ylabel=f"weight change after {PAIRINGS} pairs")
    axes.legend(fontsize=8)
    report.heading("The triplet rule's frequency dependence (Pfister and Gerstner 2006)")
    report.figure(figure, "The rule cortex. The bars are the measurements of Sjöström et al. 2001.")
    report.table(("t_post - t_pre", "Rate, Hz", "Measured", "Floating point", "RTL"), rows)
    report.claims.append(_cortex_claim(float(np.mean(misses))))


def _cortex_claim(error: float) -> Claim:
    """`error` is NaN if a run failed."""
    paper = (
        f"The triplet rule fits the cortex data with an error of {PUBLISHED_ERROR} "
        "(Pfister and Gerstner)"
    )
    if np.isnan(error):
        return Claim(paper, "a run on the RTL failed", Verdict.NOT_TESTABLE)
    ours = f"{error:.3f} on the RTL, as the mean of ((data - rule) / standard error)²"
    return Claim(paper, ours, Verdict.of(abs(error / PUBLISHED_ERROR - 1) < AGREES_WITHIN))
