"""Adding fitted cells to a device file, which keeps all that it held, comments included."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from trispike.model.cache import cache_lock
from trispike.model.devices.device import FORMAT_VERSION, Device, load_device
from trispike.model.devices.sections import FitRecord
from trispike.model.errors import InputError
from trispike.model.fitting.cells import comparable, mean_values, spread
from trispike.model.fitting.result import Fit
from trispike.model.outputs import Kind, write_text
from trispike.model.schema import MAX_TOML_BYTES, validate
from trispike.tasks.fitting.files import Cell

EARLIER = "values that this file held before"
DIGITS = 7
CRAMPED_TABLE = re.compile(r"^(\w+ = .*\n)(?=\[+[a-z_.]+\]+$)", re.M)
"""A value with a table's heading right below it, as tomlkit leaves them."""


@dataclass(frozen=True)
class Merged:
    device: Device
    records: list[FitRecord]
    """Those of the new cells."""
    notes: list[str]


def _is_device_file(path: Path) -> bool:
    try:
        load_device(path)
    except InputError:
        return False
    return True


DEVICE_FILE = Kind("a device file", _is_device_file)


def require_device_file(path: Path) -> None:
    """Refuses a path that `merge_cells` must not write to."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"cannot write {path}: the name of a device file ends in .toml")
    if _has_content(path):
        try:
            load_device(path)
        except InputError as error:
            raise InputError(f"{error}; it is left as it is, so choose another output") from None


def merge_cells(path: Path, cells: Sequence[Cell]) -> Merged:
    """Creates or extends a device file. A cell fitted again replaces its earlier fit."""
    target = path.resolve()
    with cache_lock(str(target)):  # Two fits at once would each drop the other's cells.
        require_device_file(path)
        if _has_content(path):
            old, text = load_device(path).fits, path.read_text(encoding="utf-8-sig")
        else:
            old, text = (), tomlkit.dumps({"format_version": FORMAT_VERSION, "name": path.stem})
        document = tomlkit.parse(text)
        new = [_record(cell, fit, target.parent) for cell in cells for fit in cell.fits]
        try:
            notes = _add(document, old, new)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{path}: a [[fits]] record has been edited and no longer reads"
            ) from None
        text = CRAMPED_TABLE.sub("\\1\n", tomlkit.dumps(document))
        if len(text.encode()) > MAX_TOML_BYTES:
            raise InputError(f"{path}: would pass the limit of {MAX_TOML_BYTES >> 20} MB")
        device = validate(Device, document.unwrap(), str(path))
        write_text(target, DEVICE_FILE, text)
    return Merged(device, new, notes)


def _has_content(path: Path) -> bool:
    return path.exists() and (not path.is_file() or path.stat().st_size > 0)


def _record(cell: Cell, fit: Fit, folder: Path) -> FitRecord:
    def relative(path: Path) -> str:
        same_drive = path.resolve().drive == folder.drive
        return Path(os.path.relpath(path.resolve(), folder) if same_drive else path).as_posix()

    parts = (
        ", ".join(filter(None, (relative(s.table.path), s.table.part, s.cell))) for s in cell.series
    )
    return FitRecord.model_validate(
        {
            "section": fit.section,
            "cell": cell.name or " + ".join(sorted(set(parts))),
            "files": list(dict.fromkeys(relative(series.table.path) for series in cell.series)),
            "digest": cell.digest,
            "residual": _plain(fit.residual),
            "poor": fit.poor,
            "unidentified": fit.unidentified,
            "cycle_variation": _plain(fit.cycle_variation),
            "values": _plain(fit.values),
            "errors": _plain(fit.errors),
        }
    )


def _add(document: Any, old: Sequence[FitRecord], new: Sequence[FitRecord]) -> list[str]:
    notes, records = [], list(old)
    entries = document.pop("fits", tomlkit.aot())  # They go back below the device's own tables.
    for record in new:
        for index in reversed(range(len(records))):
            earlier = records[index]
            if earlier.superseded or earlier.section != record.section:
                continue
            if earlier == record:
                break
            if earlier.cell == record.cell or earlier.digest == record.digest:
                records[index] = earlier.model_copy(update={"superseded": True})
                entries[index]["superseded"] = True
                notes.append(
                    f"supersedes the earlier fit of {earlier.cell}, which stays in the file"
                )
        else:
            records.append(record)
            entries.append(_entry(record))

    sections = dict.fromkeys(record.section for record in new)
    for name in sections:
        live = [record for record in records if record.section == name and not record.superseded]
        used = comparable(live)
        if others := [record.cell for record in live if record not in used]:
            notes.append(
                f"[{name}] leaves out {', '.join(others)}, whose time constants are not "
                "identified or differ in number from the other cells'"
            )

    before, after = _summary(old), _summary(records)
    for section in [*sections, "variation"]:
        values, previous = after.get(section, {}), before.get(section, {})
        if section == "variation":
            # A value that the new cells do not bear on is not theirs to change.
            values = {key: value for key, value in values.items() if previous.get(key) != value}
        stale = previous.keys() - after.get(section, {}).keys()
        if not values and not stale:
            continue
        table = _table(document, section)
        held = table.unwrap()
        by_hand = {
            key: held[key]
            for key in [*values, *stale]
            if key in held and held[key] not in (previous.get(key), values.get(key))
        }
        if section == "pulses" and "condition" in held:
            # The condition is relative to the curves that are being replaced.
            by_hand |= {key: held[key] for key in ("condition", "scaling") if key in held}
            stale |= by_hand.keys() - values.keys()
        if by_hand:
            kept = {"section": section, "cell": EARLIER, "superseded": True, "values": by_hand}
            entries.append(_entry(FitRecord.model_validate(kept)))
            notes.append(
                f"replaces {', '.join(by_hand)} in [{section}]; the old values stay under [[fits]]"
            )
        for key in stale & held.keys():
            del table[key]
        for key, value in values.items():
            if held.get(key) != value:
                table[key] = tomlkit.item(value).comment("fitted: see [[fits]]")
    document["fits"] = entries
    return list(dict.fromkeys(notes))


def _summary(records: Sequence[FitRecord]) -> dict[str, dict[str, Any]]:
    """The tables of the device file, as far as these records fill them."""
    live = [record for record in records if not record.superseded]
    sections = dict.fromkeys(record.section for record in live)
    means = {name: mean_values([r for r in live if r.section == name]) for name in sections}
    return _plain(means | {"variation": spread(live)})


def _table(document: Any, section: str) -> Any:
    *parents, name = section.split(".")
    for parent in parents:
        document = document.setdefault(parent, tomlkit.table(is_super_table=True))
    return document.setdefault(name, tomlkit.table())


def _entry(record: FitRecord) -> dict[str, Any]:
    return record.model_dump(mode="json", exclude_defaults=True)


def _plain(value: Any) -> Any:
    """Python's own types, rounded to more digits than any meter has."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(inner) for inner in value]
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value
