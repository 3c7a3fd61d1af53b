"""Saving fitted cells, and saying what was found, for a program and for a person."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from trispike.lab.curves.cells import assumed_values, mean_values
from trispike.lab.curves.result import Fit
from trispike.lab.fitting.cell import Cell, described
from trispike.lab.fitting.merge import DEVICE_FILE, Merged, merge_cells, require_device_file
from trispike.lab.fitting.plot import draw_fits, require_picture_name
from trispike.lab.fitting.stdp_files import TRIPLETS
from trispike.model.devices.merit import figures_of_merit
from trispike.model.devices.pulses import response_of
from trispike.model.devices.sections import FitRecord, Pulses
from trispike.support.cache import cache_lock
from trispike.support.outputs import Kind, check_output, free_path, write_text, writing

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


def check_outputs(
    output: Path | None, plot: Path | None, kind: str, inputs: Sequence[Path]
) -> Path | None:
    """Refuses now what could not be written later. Returns where the picture goes."""
    if output:
        require_device_file(output)
        plot = plot or free_path(output.with_suffix(f".{kind}.png"), FIT_PICTURE)
    if plot:
        require_picture_name(plot)
        check_output(plot, FIT_PICTURE, output, *inputs)
    return plot


def save_fits(
    cells: Sequence[Cell], output: Path | None, plot: Path | None, leave_out: Sequence[str] = ()
) -> tuple[dict[str, Any], list[str], Figure]:
    """Writes the device file and the picture, both or neither.

    Returns the result, its lines and the picture.
    """
    with ExitStack() as held:
        if output:  # Two fits at once would each drop the other's cells.
            held.enter_context(cache_lock(str(output.resolve())))
        merged = merge_cells(output, cells, leave_out)
        reasons = [_reason(record, merged) for record in merged.records]
        figure = draw_fits(cells, [reason is not None for reason in reasons])
        if plot:
            figure.savefig(held.enter_context(writing(plot, FIT_PICTURE)), dpi=110)
        if output:
            write_text(output, DEVICE_FILE, merged.text)

    entries: list[dict[str, Any]] = []
    lines = []
    for cell in cells:
        lines += [f"Read {source}" for source in cell.sources if cell.fits]
        for fit in cell.fits:
            entries.append(_entry(fit, merged.records[len(entries)], reasons[len(entries)]))
            lines += _lines(entries[-1])
        indent = "  " if cell.fits else ""
        lines += [f"{indent}Left out {described(left_out)}" for left_out in cell.left_out]
        lines += [f"  Note: {note}" for note in cell.notes if cell.fits]

    result = _result(cells, merged, entries)
    result.update(device=str(output) if output else None, plot=str(plot) if plot else None)
    lines += [f"Note: {note}" for note in merged.notes]
    if variation := result["variation"]:
        lines.append("Variation: " + ", ".join(f"{key} {x:.1%}" for key, x in variation.items()))
    count = f"{result['cells']} cells" if result["cells"] > 1 else "1 cell"
    if output:
        lines.append(f"Wrote {output} ({count}) and {plot}")
    return result, lines, figure


def _reason(record: FitRecord, merged: Merged) -> str | None:
    """Why the device leaves a fit out, if it does."""
    return next(
        (why for other, why in merged.members[record.section].others if other == record), None
    )


def _result(cells: Sequence[Cell], merged: Merged, entries: list[dict[str, Any]]) -> dict[str, Any]:
    """What --json prints.

    Its main values are the mean of those cells just fitted that are in the device. If none of
    them is, they are the first cell's.
    """
    counted = []
    for section in dict.fromkeys(record.section for record in merged.records):
        own = [index for index, entry in enumerate(entries) if entry["section"] == section]
        counted += [index for index in own if entries[index]["in_device"]] or own[:1]
    left_out = [one for cell in cells for one in cell.left_out]
    return _headline([merged.records[index] for index in counted]) | {
        "residual": float(np.sqrt(np.mean([entries[index]["residual"] ** 2 for index in counted]))),
        "poor": any(entry["poor"] for entry in entries),
        "unidentified": list(
            dict.fromkeys(name for entry in entries for name in entry["unidentified"])
        ),
        "assumed": merged.assumed,
        "fits": entries,
        "cells": max(_cell_count(found.kept) for found in merged.members.values()),
        "variation": merged.device.variation.model_dump(exclude_defaults=True),
        "left_out": left_out,
        "notes": [
            *dict.fromkeys(note for cell in cells for note in cell.notes),
            *(f"left out {described(one)}" for one in left_out),
            *merged.notes,
        ],
    }


def _cell_count(records: Sequence[FitRecord]) -> int:
    """Not simply the number of records: a cell's two pulse curves may have one each."""
    curves = [sum(key in record.values for record in records) for key in ("beta_p", "beta_d")]
    return max(curves) or len(records)


def _scalars(section: str, values: dict[str, Any]) -> dict[str, Any]:
    """The fitted values without their tables, and the figures of merit that follow from them."""
    found = {key: np.asarray(x).tolist() for key, x in values.items() if key not in TABLE_KEYS}
    if section == "retention":
        law = "exponential" if "tau_s" in found else "power"
        found = {"law": law, "tau_s": [], "drift_exponent": None} | found
    elif section == "pulses" and assumed_values(values):
        # The other figures compare the two curves.
        found |= dict.fromkeys(("symmetricity", "effective_states", "drift"))
        found["dynamic_range"] = float(values["g_max"] - values["g_min"])
    elif section == "pulses":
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
        assumed = assumed_values(mean_values(records))
        return means[records[0].section] | {k: x for k, x in assumed.items() if k not in TABLE_KEYS}
    headline: dict[str, Any] = {}
    for side in ("plus", "minus"):
        branch = means.get(f"stdp.{side}")  # type: ignore[call-overload]
        headline[f"tau_{side}_s"] = branch["tau_s"][0] if branch else None
        headline[f"a_{side}"] = branch["amplitude"] if branch else None
    for section, values in means.items():
        if section.removeprefix("stdp.") in TRIPLETS:
            headline[section.removeprefix("stdp.")] = values
    return headline


def _entry(fit: Fit, record: FitRecord, left_out_because: str | None) -> dict[str, Any]:
    values = _scalars(fit.section, record.values) | fit.figures
    if fit.section == "pulses":
        values["cycle_variation"] = record.cycle_variation
    return {
        "cell": record.cell,
        "section": fit.section,
        "values": values,
        "errors": record.errors,
        "residual": record.residual,
        "poor": record.poor,
        "in_device": left_out_because is None,
        "left_out_because": left_out_because,
        "unidentified": [_headline_key(fit.section, name) for name in record.unidentified],
    }


def _headline_key(section: str, name: str) -> str:
    side = section.partition(".")[2]
    if side in ("plus", "minus"):
        return f"tau_{side}_s"
    return f"{side}.{name}" if side else name


def _lines(entry: dict[str, Any]) -> list[str]:
    values = entry["values"]
    lines = [f"  {TITLES[entry['section']]}:"] if entry["section"] in TITLES else []
    indent = "  " * (1 + len(lines))
    for key, value in values.items():
        if _is_worth_a_line(key, value):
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
    if not entry["in_device"]:
        lines.append(f"{indent}LEFT OUT OF THE DEVICE: {entry['left_out_because']}.")
    elif "use" in values and (entry["poor"] or entry["unidentified"] or values["use"] == "table"):
        other = "equations" if values["use"] == "table" else "table"
        what = "the measured table" if values["use"] == "table" else "the equations"
        lines.append(f"{indent}The device uses {what}; --use {other} changes that.")
    return lines


def _is_worth_a_line(key: str, value: Any) -> bool:
    if key in ("unit", "use"):
        return False
    if key == "cycle_variation":
        return True  # Without a value, its line says what is needed for one.
    if key in ("offset", "pair_amplitude"):
        return bool(value != 0)
    return value not in (None, [])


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
    if key == "swing_v_per_decade":
        return f"{text} V"
    unit = symbol if key in IN_READING_UNIT else {"_s": "s", "_v": "V"}.get(key[-2:], "")
    return f"{text} {unit}".rstrip()
