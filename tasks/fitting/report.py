"""Saving fitted cells, and saying what was found, for a program and for a person."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from trispike.model.devices.merit import figures_of_merit
from trispike.model.devices.pulses import response_of
from trispike.model.devices.sections import FitRecord, Pulses
from trispike.model.fitting.cells import mean_values
from trispike.model.fitting.result import Fit
from trispike.model.outputs import Kind, check_output, writing
from trispike.tasks.fitting.files import Cell
from trispike.tasks.fitting.merge import merge_cells
from trispike.tasks.fitting.plot import draw_fits, require_picture_name

TABLE_KEYS = ("potentiation", "depression", "t_s", "gate_v", "readings", "intervals_s", "dw")
TITLES = {
    "stdp.plus": "pre, then post",
    "stdp.minus": "post, then pre",
    "stdp.post_pre_post": "post-pre-post",
    "stdp.pre_post_pre": "pre-post-pre",
}
IN_READING_UNIT = ("g_min", "g_max", "dynamic_range", "amplitude", "baseline")
FRACTIONS = ("effective_states", "drift", "cycle_variation", "share", "mean_ramp_residual")
FIT_PICTURE = Kind("a picture of a fit")


def save_fits(cells: Sequence[Cell], output: Path, plot: Path) -> tuple[dict[str, Any], list[str]]:
    """Writes the device file and the picture, both or neither. Returns the result and its lines."""
    require_picture_name(plot)
    check_output(plot, FIT_PICTURE)
    with writing(plot, FIT_PICTURE) as picture:
        draw_fits(cells).savefig(picture, dpi=110)
        merged = merge_cells(output, cells)

    records = iter(merged.records)
    entries, lines = [], []
    for cell in cells:
        lines += [f"Read {source}" for source in cell.sources]
        for fit in cell.fits:
            entries.append(_entry(fit, next(records)))
            lines += _lines(entries[-1])
        lines += [f"  Note: {note}" for note in cell.notes]

    sections = dict.fromkeys(record.section for record in merged.records)
    live = [fit for fit in merged.device.fits if not fit.superseded]
    cell_count = max(sum(fit.section == section for fit in live) for section in sections)
    variation = merged.device.variation.model_dump(exclude_defaults=True)
    result = _headline(merged.records) | {
        "residual": float(np.sqrt(np.mean([entry["residual"] ** 2 for entry in entries]))),
        "poor": any(entry["poor"] for entry in entries),
        "unidentified": list(
            dict.fromkeys(name for entry in entries for name in entry["unidentified"])
        ),
        "fits": entries,
        "cells": cell_count,
        "variation": variation,
        "notes": [*(note for cell in cells for note in cell.notes), *merged.notes],
        "device": str(output),
        "plot": str(plot),
    }
    lines += [f"Note: {note}" for note in merged.notes]
    if variation:
        lines.append("Variation: " + ", ".join(f"{key} {x:.1%}" for key, x in variation.items()))
    lines.append(f"Wrote {output} ({cell_count} cell{'s' * (cell_count > 1)}) and {plot}")
    return result, lines


def _scalars(section: str, values: dict[str, Any]) -> dict[str, Any]:
    """The fitted values without their tables, and the figures of merit that follow from them."""
    found = {key: np.asarray(x).tolist() for key, x in values.items() if key not in TABLE_KEYS}
    if section == "pulses":
        merit = asdict(figures_of_merit(response_of(Pulses.model_validate(values))))
        found |= {
            key: merit[key]
            for key in ("symmetricity", "dynamic_range", "effective_states", "drift")
        }
    return found


def _headline(records: Sequence[FitRecord]) -> dict[str, Any]:
    """The mean of the cells just fitted."""
    means = {
        section: _scalars(section, mean_values([r for r in records if r.section == section]))
        for section in dict.fromkeys(record.section for record in records)
    }
    if not records[0].section.startswith("stdp"):
        return means[records[0].section]
    headline: dict[str, Any] = {}
    for side in ("plus", "minus"):
        branch = means.get(f"stdp.{side}")  # type: ignore[call-overload]
        headline[f"tau_{side}_s"] = branch and branch["tau_s"][0]
        headline[f"a_{side}"] = branch and branch["amplitude"]
    return headline | {name[5:]: means[name] for name in means if "_" in name}


def _entry(fit: Fit, record: FitRecord) -> dict[str, Any]:
    values = _scalars(fit.section, record.values) | fit.figures
    if fit.section == "pulses":
        values["cycle_variation"] = record.cycle_variation
    side = fit.section.removeprefix("stdp.")
    return {
        "cell": record.cell,
        "section": fit.section,
        "values": values,
        "errors": record.errors,
        "residual": record.residual,
        "poor": record.poor,
        "unidentified": [
            f"tau_{side}_s"
            if side in ("plus", "minus")
            else f"{side}.{name}".removeprefix("decay.")
            for name in record.unidentified
        ],
    }


def _lines(entry: dict[str, Any]) -> list[str]:
    values = entry["values"]
    lines = [f"  {TITLES[entry['section']]}:"] if entry["section"] in TITLES else []
    indent = "  " * (1 + len(lines))
    for key, value in values.items():
        if key not in ("unit", "use") and not (key in ("offset", "pair_amplitude") and value == 0):
            shown = _shown(key, value, entry["errors"].get(key), values.get("unit"))
            lines.append(f"{indent}{key:<20}{shown}")
    lines.append(f"{indent}{'residual':<20}{entry['residual']:.1%} of the range")
    if entry["unidentified"]:
        lines.append(
            f"{indent}NOT IDENTIFIED: {', '.join(entry['unidentified'])}. Measure from well below "
            "one time constant out to five, with each interval varied on its own."
        )
    if entry["poor"]:
        lines.append(f"{indent}POOR FIT: the equations do not describe these readings.")
    if entry["poor"] or entry["unidentified"] or values["use"] == "table":
        other = "equations" if values["use"] == "table" else "table"
        what = "the measured table" if values["use"] == "table" else "the equations"
        lines.append(f"{indent}The device uses {what}; --use {other} changes that.")
    return lines


def _shown(key: str, value: Any, error: Any, reading_unit: str | None) -> str:
    if value is None:
        return "not resolved: it needs 3 or more cycles that differ by more than read noise"
    if isinstance(value, list):
        errors = error or [None] * len(value)
        return ", ".join(
            _shown(key, *pair, reading_unit) for pair in zip(value, errors, strict=True)
        )
    if key in FRACTIONS:
        return f"{value:.1%}"
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    if error is not None:
        text += f" +- {error:.2g}"
    symbol = reading_unit if reading_unit in ("S", "A") else ""
    if key == "slope_per_v":
        return f"{text} {symbol}/V"
    unit = symbol if key in IN_READING_UNIT else {"_s": "s", "_v": "V"}.get(key[-2:], "")
    return f"{text} {unit}".rstrip()
