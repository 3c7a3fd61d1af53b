"""Li et al.'s Figs. 2d-f and 3: the timing windows of pairs, and the map of triplets.

As in the paper, E is a pulse on the gate, the pre spike, and L a pulse of light, the post spike.
"""

from typing import Any

import numpy as np

from trispike.lab.curves.result import FlatError
from trispike.lab.curves.stdp import fit_branch
from trispike.model.design.file import load_design, with_keys
from trispike.model.devices.device import Device
from trispike.model.devices.protocols import SimulatedTiming
from trispike.model.devices.timing import Timing, device_timing
from trispike.model.plan.device_rule import finest_step_s
from trispike.studies.plots import curve, panels
from trispike.studies.report import Claim, Report, Verdict

# Published: the intervals that were measured, the strong light, and the pair window's span.
PAIRS_S = np.linspace(0.01, 0.1, 10)
TRIPLETS_S = np.linspace(0.03, 0.1, 8)
STRONG_LIGHT_MW_CM2 = 987.82
PAPER_SPAN_S = 0.6
LEAST_CHANGE = 1e-6  # of a weight; anything smaller counts as none


def draw(report: Report, device: Device) -> None:
    timing = device_timing(device)
    assert timing
    # A measured device may be far faster or slower than the paper's.
    design = with_keys(load_design("tiny"), {"device.name": device.name})
    simulated = timing if isinstance(timing, SimulatedTiming) else None
    if simulated:
        span_s = PAPER_SPAN_S
    else:
        span_s = finest_step_s(design, timing) * design.device.interval_steps
    stretch = span_s / PAPER_SPAN_S

    figure, axes = panels(3 if simulated else 1)
    _timing_window(report, axes[0], "Classical", timing, stretch)
    report.claims.append(_time_constants(timing, stretch, simulated is not None))
    if simulated:
        _other_timing_windows(report, axes[1:], simulated)
    report.heading("Pair windows (Li et al., Fig. 2d-f)")
    report.figure(
        figure, "The gate pulse (E) is the pre spike and the light pulse (L) the post spike."
    )
    if timing.has_triplets:
        _triplets(report, timing, TRIPLETS_S * stretch)


def _timing_window(
    report: Report, axes: Any, title: str, timing: Timing, stretch: float = 1
) -> None:
    dt_s = np.linspace(0.01, 0.3, 30) * stretch
    axes.set(title=title, xlabel="t_post - t_pre, ms", ylabel="weight change")
    curve(report, axes, dt_s * 1e3, timing.pair(dt_s), "E-L", marker=".")
    curve(report, axes, -dt_s * 1e3, timing.pair(-dt_s), "L-E", marker=".")
    axes.axhline(0, color="grey", linewidth=0.5)


def _time_constants(timing: Timing, stretch: float, is_simulated: bool) -> Claim:
    intervals_s = np.linspace(0.01, 0.5, 25) * stretch
    found = []
    for branch, sign in (("plus", 1), ("minus", -1)):
        try:
            fit = fit_branch(branch, intervals_s[:, None], timing.pair(sign * intervals_s))
            found.append(f"{fit.values['tau_s'][0] * 1e3:.4g} ms")
        except FlatError:
            found.append("flat")
    why = "the model's lifetimes are inputs" if is_simulated else "it is another device"
    paper = "The classical window has time constants of 150 ms and 60 ms"
    return Claim(paper, f"{' and '.join(found)}; {why}", Verdict.NOT_TESTABLE)


def _other_timing_windows(report: Report, axes: list[Any], timing: SimulatedTiming) -> None:
    def under(**keys: float) -> SimulatedTiming:
        stimuli = timing.device.stimuli.model_copy(update=keys)
        return SimulatedTiming(timing.device.model_copy(update={"stimuli": stimuli}))

    symmetric = under(trailing_gate_v=timing.device.stimuli.leading_gate_v)
    atypical = under(light_mw_cm2=STRONG_LIGHT_MW_CM2)
    _timing_window(report, axes[0], "Symmetric: a negative gate", symmetric)
    axes[1].set(title="Atypical: strong light", xlabel="t_post - t_pre, ms", ylabel="weight change")
    dw = atypical.pair(-PAIRS_S)
    curve(report, axes[1], -PAIRS_S * 1e3, dw, "L-E", marker=".")
    report.claims += [
        Claim(
            "Other stimuli give a symmetric window",
            "at -10 and +10 ms: {:+.2f} and {:+.2f}".format(*symmetric.pair([-0.01, 0.01])),
            Verdict.of(bool(np.all(symmetric.pair([PAIRS_S, -PAIRS_S]) > LEAST_CHANGE))),
        ),
        Claim(
            "Under strong light, L-E changes least near 10 ms and more at longer intervals",
            f"{dw[0]:+.3f} at 10 ms and {dw[-1]:+.3f} at 100 ms",
            Verdict.of(bool(abs(dw).argmin() == 0 and abs(dw[-1]) > LEAST_CHANGE)),
        ),
    ]


def _triplets(report: Report, timing: Timing, intervals_s: np.ndarray) -> None:
    figure, (equal, later, *maps) = panels(2, 2)
    intervals_ms = intervals_s * 1e3
    sizes = []
    equal.set(title="Equal intervals", xlabel="interval, ms", ylabel="weight change")
    later.set(title=f"First interval {intervals_ms[2]:.3g} ms", xlabel="second interval, ms")
    kinds = (("L-E-L", timing.post_pre_post, 1), ("E-L-E", timing.pre_post_pre, -1))
    for axes, (name, triplet, sign) in zip(maps, kinds, strict=True):
        dw = triplet(intervals_s[:, None], intervals_s)
        curve(report, equal, intervals_ms, np.diagonal(dw), name, marker="o")
        curve(report, later, intervals_ms, dw[2], name, marker="o")
        top = abs(dw).max()
        mesh = axes.pcolormesh(intervals_ms, intervals_ms, dw.T, cmap="RdBu_r", vmin=-top, vmax=top)
        figure.colorbar(mesh, label="weight change")
        axes.set(title=name, xlabel="first interval, ms", ylabel="second interval, ms")
        sizes.append(sign * dw)
        report.raw.setdefault("triplets", []).extend(
            {"kind": name, "dt1_s": intervals_s[first], "dt2_s": intervals_s[second], "dw": value}
            for (first, second), value in np.ndenumerate(dw)
        )
    report.heading("Triplets (Li et al., Fig. 3)")
    report.figure(figure, "The change at the third pulse, over the two successive intervals.")
    size = np.array(sizes)  # [kind, first interval, second interval], positive if as in the paper
    # The share of the change that is lost as one interval grows from the shortest to the longest.
    by_first = 1 - size[:, -1, 0] / size[:, 0, 0]
    by_second = 1 - size[:, 0, -1] / size[:, 0, 0]
    report.claims += [
        Claim(
            "L-E-L potentiates and E-L-E depresses",
            f"{size[0, 0, 0]:+.2f} and {-size[1, 0, 0]:+.2f} at the shortest intervals",
            Verdict.of(bool(np.all(size > LEAST_CHANGE))),
        ),
        Claim(
            "Both fade as either interval grows, and the later interval dominates",
            f"from {intervals_ms[0]:.3g} to {intervals_ms[-1]:.3g} ms they lose "
            f"{by_first[0]:.0%} and {by_first[1]:.0%} by the first interval, and "
            f"{by_second[0]:.0%} and {by_second[1]:.0%} by the second",
            Verdict.of(bool(np.all((by_second > by_first) & (by_first > 0)))),
        ),
    ]
