"""The report of `compare`: one page, with each figure as an SVG file and each table as CSV."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from trispike.flow.energy import LEFT_OUT, READ_KEYS, WRITE_KEYS, joules
from trispike.lab.device_report import FAULT_NAMES
from trispike.lab.fitting.report import TABLE_KEYS
from trispike.model.devices.cells import retention_of
from trispike.model.devices.device import TABLES, Device
from trispike.studies import plots
from trispike.studies.compare import Comparison
from trispike.studies.fit_figures import draw_device
from trispike.studies.report import Report
from trispike.studies.statistics import Estimate
from trispike.studies.study import Study

NAMES = {
    "device": "the device",
    "ideal": "the ideal synapse",
    "device_without_normalisation": "the device, without normalisation",
    "untrained": "the device, without STDP",
    "none": "identical, faultless cells",
    **FAULT_NAMES,
    "nonlinearity": "nonlinearity",
    "states": "few states",
    "windows": "timing windows",
}
MENDED_BY = {
    "retention": "scoring at once, and not after {age}",
    "nonlinearity": "straight curves",
    "states": "128 pulses across the range",
    "windows": "the design's own rule",
    "on_off": "no conductance when off",
}
TIME_UNITS_S = {"years": 31_557_600, "d": 86_400, "h": 3600, "min": 60, "s": 1}
ONLY_IN_TRAINING = ("pulses", "write_j", "most_pulses", "endurance")
NEEDED_DEVICE_KEYS = {"read_j": READ_KEYS, "write_j": WRITE_KEYS, "endurance": "pulses.endurance"}
ENERGY_ROWS = {
    "reads": "Reads of a cell, per sample",
    "pulses": "Pulses, per sample",
    "read_j": "Energy of the reads, per sample",
    "write_j": "Energy of the pulses, per sample",
    "energy_j": "Energy in all, per sample",
    "most_pulses": "Most pulses on one cell",
    "endurance": "Pulses that a cell survives",
}


def duration(seconds: float) -> str:
    unit = next((unit for unit, size in TIME_UNITS_S.items() if seconds >= 2 * size), "s")
    return f"{seconds / TIME_UNITS_S[unit]:.3g} {unit}"


def verdict(found: Comparison) -> str:
    """Which property limits the device most, in a sentence."""
    if found.limiting is None:
        if found.accuracy["device"].runs < 2:
            return "One seed cannot show which property limits this device."
        return "No single property limits this device by more than the seeds' spread."
    gain = found.gains[found.limiting].in_points()
    when = f", after {duration(found.after_s)}" if found.limiting == "retention" else ""
    return f"What limits this device most: {NAMES[found.limiting]}{when}. Mending it gives {gain}."


def warnings(found: Comparison) -> Iterator[str]:
    if found.forgetting:
        yield f"The device would forget faster than it learns: {found.forgetting}."
    most = found.energy["training"].get("most_pulses")
    endurance = found.energy["training"].get("endurance")
    if most and endurance and most > endurance:
        yield (
            f"The busiest cell got {most:,.0f} pulses, and would have worn out after "
            f"{endurance:,.0f}. The accuracies leave that out."
        )


def build_page(study: Study, found: Comparison, data_name: str) -> Report:
    device = found.design.device.content
    assert device is not None
    report = Report(f"{device.name} in a spiking network", study.command)
    report.raw = study.raw
    report.notices += warnings(found)
    _summary(report, study, found, data_name)
    _device(report, device)
    _faults(report, found)
    _limits(report, found)
    _time(report, found, device)
    _energy(report, found)
    study.note_failures(report)
    return report


def _csv_rows(column: str, estimates: Mapping[Any, Estimate], what: str = "accuracy") -> list[Any]:
    return [{column: name, **each.as_fields(what)} for name, each in estimates.items()]


def _summary(report: Report, study: Study, found: Comparison, data_name: str) -> None:
    report.text(
        f"The network scores {found.accuracy['device']} with this device, and "
        f"{found.accuracy['ideal']} with an ideal synapse. {verdict(found)}"
    )
    report.text(
        f"Each network was trained on {found.trained_on:,} samples of {data_name}, and scored on "
        f"{found.scored:,} that it had not seen. The seeds are {study.seeds[0]} to "
        f"{study.seeds[-1]}; each draws its own cells. A figure with ± is their mean and its 95% "
        "interval (Student's t), and differences are taken seed by seed. The cells are simulated "
        "from the device's file, in the integer arithmetic of the hardware."
    )
    rows = [(NAMES[name], accuracy) for name, accuracy in found.accuracy.items()]
    report.table(("Trained with", "Accuracy"), rows)
    report.raw["accuracy"] = _csv_rows("variant", found.accuracy)
    report.text(
        f"From the device: {'; '.join(found.use.from_device) or 'nothing'}. "
        f"Not from the device: {'; '.join(found.use.not_from_device)}."
    )


def _device(report: Report, device: Device) -> None:
    report.heading("The device")
    report.figure(
        draw_device(report, device),
        "The nominal cell. Points are its measured curves, as the device's file keeps them: "
        "averaged over cells, cycles and neighbouring readings. Lines are the model.",
        "fits",
    )
    values = list(_stated_values(device))
    report.raw["device"] = [{"key": key, "value": value} for key, value in values]
    report.table(("Key of the device's file", "Value"), values)
    fits = [record for record in device.fits if not record.superseded]
    if not fits:
        report.text("No value was fitted by `trispike fit`: the file says where each comes from.")
        return
    report.raw["fits"] = [
        {"section": record.section, "cell": record.cell, "key": key, "value": value}
        | {"error": error, "residual": record.residual, "poor": record.poor}
        for record in fits
        for key, value, error in _fitted(record.values, record.errors)
    ]
    sections: dict[str, list[Any]] = {}
    for record in fits:
        sections.setdefault(record.section, []).append(record)
    report.table(
        ("Fit", "Cells", "Largest residual, of the range", "Poor", "Not identified"),
        [
            (
                section,
                len(records),
                f"{max(record.residual or 0 for record in records):.1%}",
                sum(record.poor for record in records),
                sum(bool(record.unidentified) for record in records),
            )
            for section, records in sections.items()
        ],
    )


def _stated_values(device: Device) -> Iterator[tuple[str, str]]:
    """The file's keys and values, without its curves and a phototransistor's many parameters."""

    def flattened(prefix: str, table: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield from flattened(f"{prefix}{key}.", value)
            elif key not in TABLE_KEYS:
                shown = (f"{x:.4g}" if isinstance(x, float) else str(x) for x in np.ravel(value))
                yield prefix + key, ", ".join(shown)

    tables = set(TABLES) - {"phototransistor"}
    yield from flattened("", device.model_dump(include=tables, exclude_defaults=True))


def _fitted(values: Mapping[str, Any], errors: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each fitted number's name, value and error. A list gives a row for each of its terms."""
    for key, value in values.items():
        if key in TABLE_KEYS:
            continue
        if not isinstance(value, list | tuple):
            yield key, value, errors.get(key)
            continue
        own_errors = errors.get(key) or [None] * len(value)
        for term, pair in enumerate(zip(value, own_errors, strict=True)):
            yield f"{key}[{term}]", *pair


def _faults(report: Report, found: Comparison) -> None:
    steps = {"ideal": found.accuracy["ideal"], **found.faults}
    labels = [NAMES[name] if name in ("ideal", "none") else f"+ {NAMES[name]}" for name in steps]
    figure, axes = plots.rows(labels, list(steps.values()))
    axes.set_xlabel("held-out accuracy, %")
    report.heading("Each fault in turn")
    report.figure(
        figure,
        "Each row adds one fault to those above it, in training and in scoring. The last row is "
        "the device. Bars are 95% intervals.",
        "faults",
    )
    report.table(("Trained with", "Accuracy"), zip(labels, steps.values(), strict=True))
    report.raw["faults"] = _csv_rows("added", steps)
    missing = [NAMES[name] for name in ("spread", "read_noise", "stuck") if name not in steps]
    if missing:
        report.text(
            f"These figures leave out {', '.join(missing)}: the device's file gives no value, or "
            "the design switches it off. Real cells may do worse."
        )


def _limits(report: Report, found: Comparison) -> None:
    report.heading("What limits the device")
    report.text(verdict(found))
    if not found.gains:
        return
    figure, axes = plots.rows([NAMES[name] for name in found.gains], list(found.gains.values()))
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_xlabel("accuracy gained by mending it, points")
    report.figure(
        figure,
        "Each row makes one property ideal, and leaves the others as they are. Faults act "
        "together, so the gains need not add up. A gain can be negative, since the design's rates "
        "and thresholds are not tuned again for each row.",
        "limits",
    )
    age = duration(found.after_s)
    report.table(
        ("Property", "Mended by", "Gain"),
        [
            (NAMES[name], MENDED_BY.get(name, "switching it off").format(age=age), gain.in_points())
            for name, gain in found.gains.items()
        ],
    )
    report.raw["limits"] = _csv_rows("mended", found.gains, "gain")


def _time(report: Report, found: Comparison, device: Device) -> None:
    report.heading("Accuracy against time")
    if not found.aged:
        advice = "" if retention_of(device) else " `trispike fit retention` adds it."
        report.text(f"No retention is in effect, so these cells never forget.{advice}")
        return
    figure, (axes,) = plots.panels(1)
    plots.line(axes, list(found.aged), list(found.aged.values()), "aged")
    axes.axhline(100 * found.accuracy["device"].mean, color="grey", linestyle=":", label="at once")
    axes.set(xlabel="time since training, s", xscale="log" if min(found.aged) else "symlog")
    measured_s = device.retention.t_s[-1] if device.retention and device.retention.t_s else None
    if measured_s and measured_s < max(found.aged):
        axes.axvspan(measured_s, max(found.aged), color="0.93", zorder=0, label="extrapolated")
    axes.legend()
    report.figure(
        figure,
        "The trained cells fade, and nothing else changes: no threshold is adjusted, and no cell "
        "is written again. The band is the 95% interval.",
        "time",
    )
    report.table(("After", "Accuracy"), [(duration(s), each) for s, each in found.aged.items()])
    report.raw["time"] = _csv_rows("after_s", found.aged)


def _energy(report: Report, found: Comparison) -> None:
    def shown(spent: Mapping[str, float | None], key: str) -> str:
        if (value := spent[key]) is None:
            return "unknown"
        return joules(value) if key.endswith("_j") else f"{value:,.0f}"

    report.heading("Energy")
    training, scoring = found.energy["training"], found.energy["scoring"]
    if not (training and scoring):
        report.text("No weight is held in the device, so it costs nothing here.")
        return
    report.table(
        ("", "Training", "Scoring"),
        [
            (words, shown(training, key), "" if key in ONLY_IN_TRAINING else shown(scoring, key))
            for key, words in ENERGY_ROWS.items()
        ],
    )
    report.text(f"This is the devices' own energy. It leaves out {LEFT_OUT}.")
    for key, needs in NEEDED_DEVICE_KEYS.items():
        if training[key] is None:
            report.text(f"{ENERGY_ROWS[key]}: for this, the device's file needs {needs}.")
    report.raw["energy"] = [{"phase": phase, **values} for phase, values in found.energy.items()]
