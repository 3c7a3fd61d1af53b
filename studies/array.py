"""Li et al.'s Fig. 5: a 6x6 array's variation, its currents, and its accuracy by class."""

from typing import Any, NamedTuple

import numpy as np

from trispike.lab.array.virtual import (
    HEADROOM,
    device_of,
    feedback_ohm_for,
    section_of,
    with_cells_of,
)
from trispike.lab.curves.transfer import fit_transfer
from trispike.model.array.cells import PULSE_S, follows_equations
from trispike.model.design.file import changed, load_design
from trispike.model.design.keys import Design
from trispike.model.devices.device import Device, load_device
from trispike.model.devices.phototransistor_array import PhototransistorArray
from trispike.model.devices.pulses import pulse_response
from trispike.studies import array_trials, plots
from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.statistics import Estimate, difference, estimate
from trispike.studies.study import Arm, Labels, Scores, Study
from trispike.support.errors import InputError

CLASSES = ("8", "B", "2", "Z")
PAPER_FORM, TILED, CAMERA = "synapses, the paper's form", "synapses, 48 tiles", "camera"
# By the key of a transfer curve's fit: its axis label, and the published spread.
SPREADS = {"threshold_v": ("threshold, V", 0.0489), "on_off_ratio": ("on/off ratio", 0.0976)}
MOST_LOSS = 0.1  # published: the accuracy that the array loses against the simulation
CELLS = 36


class Plan(NamedTuple):
    limit: int | None
    scored: int | None
    retentions_s: tuple[float, ...]


FULL = Plan(limit=None, scored=None, retentions_s=(1e2, 3e2, 1e3, 3e3, 1e4, 1e5))
QUICK = Plan(limit=400, scored=40, retentions_s=(1e2, 1e4))


def run(study: Study) -> Report:
    plan = QUICK if study.quick else FULL
    design = _design(study.device)
    device = device_of(design)
    data = study.source("emnist")._replace(classes=CLASSES, limit=plan.limit, scored=plan.scored)
    array_trials.split_images(design, data)  # too few images fail here, not in every run
    if study.device:
        variation = "the variation in its file"
    else:
        variation = "10% variation of conductance, response and time constants"
    report = study.new_report("The 6x6 array (Li et al. 2025, Fig. 5)", "emnist")
    report.text(
        f"The array is simulated: {device.name} behind the controller's golden model, with "
        f"{variation}. The images are the first "
        f"{array_trials.PER_CLASS} each of 8, B, 2 and Z. Each seed has its own array and holds "
        "out another fifth; the networks were tuned on later images. Chance is 25%."
    )
    _variation(study, report, device)
    arms: dict[Labels, Arm] = {
        (PAPER_FORM,): Arm(array_trials.paper_form(design), data, array_trials.infer_trial),
        (TILED,): Arm(design, data, array_trials.infer_trial),
    }
    if follows_equations(device) or device.decay:
        arms[CAMERA,] = Arm(design, data, array_trials.sense_trial)
    scores = {name: found for (name,), found in study.scored("accuracy", ["form"], arms).items()}
    _currents(study, report, scores[PAPER_FORM])
    _accuracy(report, scores)
    _writing(study, report, design, plan)
    return report


def _design(name: str | None) -> Design:
    """For a device that is known by its pulses, the front end is sized to it."""
    design = load_design("array-6x6")
    section = section_of(design)
    device = load_device(name or section.device)
    keys: dict[str, Any] = {}
    if name:
        # The device itself goes into the design, so that a result kept for an earlier fit in the
        # same file is not taken for this one's.
        design = with_cells_of(design, device)
        keys["variation"] = None
    if not follows_equations(device):
        pulses, response = device.pulses, pulse_response(device)
        if pulses is None or response is None:
            raise InputError(f"{name} cannot hold weights; add curves with `trispike fit pulses`")
        pulse_s = pulses.condition.width_s or PULSE_S
        ramp_s = max(response.pulses_up, response.pulses_down) * pulse_s
        keys |= {
            "gates_per_cell": response.channels,
            "feedback_ohm": feedback_ohm_for(section, device),
            "crossing_s": ramp_s,
            "full_swing_s": HEADROOM * ramp_s,
        }
    return changed(design, {"array": keys})


def _cells(device: Device, seeds: range) -> list[dict[str, Any]]:
    """The measured cells of a fitted file, or else a gate sweep of 36 simulated cells a seed."""
    measured = [fit for fit in device.fits if fit.section == "transfer" and not fit.superseded]
    if measured or not device.phototransistor:
        return [{"cell": fit.cell} | {key: fit.values[key] for key in SPREADS} for fit in measured]
    gate_v = np.linspace(-1, 1, 101) * device.phototransistor.gate.reference_v
    cells = []
    for seed in seeds:
        # An instant sweep, which charges no trap.
        curves = PhototransistorArray(device, (CELLS,), seed=seed).record_s(0.0, gate_v)
        for cell, curve in enumerate(curves.T):
            fitted = fit_transfer(gate_v, curve).values
            cells.append({"seed": seed, "cell": cell} | {k: float(fitted[k]) for k in SPREADS})
    return cells


def _variation(study: Study, report: Report, device: Device) -> None:
    report.heading("Variation")
    cells = _cells(device, study.seeds)
    if len(cells) < 2:
        report.text("The device's file has fewer than two cells' transfer curves.")
        return
    study.raw["cells"] = list(cells)
    figure, panels = plots.panels(2)
    spreads = []
    for axes, (key, (label, published)) in zip(panels, SPREADS.items(), strict=True):
        values = np.array([cell[key] for cell in cells])
        mean, deviation = values.mean(), values.std(ddof=1)
        spreads.append(deviation / abs(mean))
        axes.hist(values, 15, density=True, alpha=0.7)
        if spreads[-1] > 1e-3:
            z = np.linspace(-3.5, 3.5, 100)
            density = np.exp(-(z**2) / 2) / (deviation * np.sqrt(2 * np.pi))
            axes.plot(mean + deviation * z, density, color="black")
        axes.set(xlabel=label, yticks=[], title=f"{spreads[-1]:.2%}; the paper: {published:.2%}")
    report.figure(figure, f"After Fig. 5c: {len(cells)} cells, and the deviation over the mean.")
    report.claims.append(
        Claim(
            "The cells vary by 4.89% in threshold and 9.76% in on/off ratio",
            "{:.2%} and {:.2%}; ".format(*spreads) + "the spreads are inputs of the device's file",
            Verdict.NOT_TESTABLE,
        )
    )


def _currents(study: Study, report: Report, scores: Scores) -> None:
    """Draws the first run's currents."""
    runs = scores.known("currents_a")
    if not runs:
        return
    figure, panels = plots.panels(len(CLASSES), same_y=True)
    for axes, name, currents_a in zip(panels, CLASSES, runs[0], strict=True):
        # An image's mean over the columns only says how bright it is.
        leads_na = 1e9 * (np.array(currents_a) - np.mean(currents_a, axis=1, keepdims=True))
        columns = range(leads_na.shape[1])
        axes.bar(columns, leads_na.mean(axis=0), alpha=0.6)
        axes.plot(leads_na.T, ".", color="black", markersize=3)
        axes.set(title=f"{name}: mean {1e9 * np.mean(currents_a):.0f} nA", xlabel="column")
        axes.set(ylabel="current above the mean, nA", xticks=columns)
        axes.label_outer()
        study.raw.setdefault("currents", []).extend(
            {"class": name, "image": image, "column": column, "current_a": current_a}
            for (image, column), current_a in np.ndenumerate(currents_a)
        )
    report.heading("Currents")
    report.figure(
        figure,
        "After Fig. 5e, in the paper's form: the 36 cells are written once, and each image's "
        "rows are six spike trains. A dot is one held-out image, and the highest column wins.",
    )


def _class_accuracies(scores: Scores) -> list[Estimate]:
    runs = scores.values("by_class")
    return [estimate(run[place] if run else None for run in runs) for place in range(len(CLASSES))]


def _accuracy(report: Report, scores: dict[str, Scores]) -> None:
    by_class = {form: _class_accuracies(found) for form, found in scores.items()}
    figure, (axes,) = plots.panels(1)
    plots.bars(axes, CLASSES, by_class)
    report.heading("Accuracy")
    report.figure(figure, "After Fig. 5f.")
    report.table(
        ("The array as", "Through it", "Ideal devices", "Control", *CLASSES),
        [
            (form, found.mean(), found.mean("ideal"), found.mean("control"), *by_class[form])
            for form, found in scores.items()
        ],
    )
    report.text(
        "The control has its weights shuffled, or for the camera no light, "
        "which leaves a frame without an answer."
    )
    for form in (PAPER_FORM, TILED):
        found = scores[form]
        change = difference(found.values(), found.values("ideal"))
        report.claims.append(
            Claim(
                "The array loses under 10% of the simulated accuracy on 8, B, 2 and Z",
                f"as {form}: {found.mean()}, which is {change.in_points()} from ideal devices",
                Verdict.of(change.mean > -MOST_LOSS, change),
            )
        )


def _writing(study: Study, report: Report, design: Design, plan: Plan) -> None:
    arm = Arm(design, None, array_trials.writing_trial)
    arms: dict[Labels, Arm] = {
        (retention_s,): arm.with_keys({"array.retention_s": retention_s})
        for retention_s in plan.retentions_s
    }
    rows = []
    for (retention_s,), found in study.scored("writing", ["retention_s"], arms).items():
        within = f"{sum(found.known('cells_ok'))} of {sum(found.known('healthy_cells'))}"
        errors = found.known("worst_error")
        rows.append((f"{retention_s:,.0f} s", within, f"{max(errors):.1%}" if errors else "failed"))
    report.heading("Write-verify against retention")
    report.table(
        ("Retention time constant", "Healthy cells within 2% after the hold", "Largest error"), rows
    )
    report.text("The paper gives no retention time. The preset assumes 10,000 s.")
