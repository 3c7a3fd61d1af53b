"""Adding fitted cells to a device file, which keeps all that it held, comments included."""

import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from trispike.lab.curves.cells import Values, assumed_values, mean_values, spread
from trispike.lab.curves.membership import Members, MismatchError, members
from trispike.lab.curves.result import Fit
from trispike.lab.fitting.cell import Cell
from trispike.lab.fitting.comments import ASSUMED, FITTED, with_lost_comments
from trispike.lab.fitting.groups import answers_to
from trispike.lab.measurements.options import is_named
from trispike.model.devices.device import FORMAT_VERSION, Device, load_device
from trispike.model.devices.sections import FitRecord
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, check_output
from trispike.support.schema import MAX_TOML_BYTES, validate
from trispike.support.text import read_text

EARLIER = "values that this file held before"
DIGITS = 7
CRAMPED_TABLE = re.compile(r"^(\w+ = .*\n)(?=\[+[a-z_.]+\]+$)", re.M)
"""A value with a table's heading right below it, as tomlkit leaves them."""


@dataclass(frozen=True)
class Merged:
    text: str
    device: Device
    records: list[FitRecord]
    """The records of the new cells."""
    members: dict[str, Members]
    """For each table that the cells bear on, the records that it is made of, and the others."""
    assumed: list[str]
    """The keys of [pulses] that no fit has measured."""
    notes: list[str]


@dataclass
class _Change:
    """What a fit changes in one table of the device file."""

    values: Values
    previous: Values
    """What the earlier fits had put there."""
    stale: set[str]
    """The keys to remove."""
    comments: dict[str, str]
    """New comments for the keys that are assumed, or that were assumed until this fit."""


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
    check_output(path, DEVICE_FILE)


def merge_cells(path: Path | None, cells: Sequence[Cell], leave_out: Sequence[str] = ()) -> Merged:
    """The device file with these cells added, or without a path a new one. Nothing is written.

    A cell fitted again replaces its earlier fit.
    `leave_out` names cells, among these or in the file, that the device must not hold.
    """
    if path:
        require_device_file(path)
    if path and _has_content(path):
        old, old_text = load_device(path).fits, read_text(path)
    else:
        path, old = path or Path("device"), ()
        old_text = tomlkit.dumps({"format_version": FORMAT_VERSION, "name": path.stem})
    target, document = path.resolve(), tomlkit.parse(old_text)
    new = [_record(cell, fit, target.parent) for cell in cells for fit in cell.fits]
    dropped = _dropped(old, cells, leave_out, target.parent)
    try:
        found, assumed, notes = _add(document, old, new, dropped)
        text = with_lost_comments(old_text, CRAMPED_TABLE.sub("\\1\n", tomlkit.dumps(document)))
        content = tomllib.loads(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{path}: cannot be added to: a [[fits]] record has been edited and no longer reads, "
            "or a table is written in braces instead of under a [heading]"
        ) from None
    if len(text.encode()) > MAX_TOML_BYTES:
        raise InputError(f"{path}: would pass the limit of {MAX_TOML_BYTES >> 20} MB")
    device = validate(Device, content, str(path))
    return Merged(text, device, new, found, assumed, notes)


def _has_content(path: Path) -> bool:
    return path.exists() and (not path.is_file() or path.stat().st_size > 0)


def _relative(path: Path, folder: Path) -> str:
    """The path as seen from `folder`. Readings from arrays have only a name, which stays."""
    is_near = path.exists() and path.resolve().drive == folder.drive
    return Path(os.path.relpath(path.resolve(), folder) if is_near else path).as_posix()


def _name(cell: Cell, folder: Path) -> str:
    """The cell's name in the device file, such as "a.csv, sheet 2 + b.csv, sheet 2"."""
    if cell.name:
        return cell.name
    names = set()
    for series in cell.series:
        parts = (_relative(series.table.path, folder), series.table.part, series.cell)
        names.add(", ".join(filter(None, parts)))
    return " + ".join(sorted(names))


def _record(cell: Cell, fit: Fit, folder: Path) -> FitRecord:
    files = (_relative(series.table.path, folder) for series in cell.series)
    return FitRecord.model_validate(
        {
            "section": fit.section,
            "cell": _name(cell, folder),
            "files": list(dict.fromkeys(files)),
            "digest": cell.digest,
            "residual": _plain(fit.residual),
            "poor": fit.poor,
            "unidentified": fit.unidentified,
            "cycle_variation": _plain(fit.cycle_variation),
            "values": _plain(fit.values),
            "errors": _plain(fit.errors),
        }
    )


def _dropped(
    old: Sequence[FitRecord], cells: Sequence[Cell], leave_out: Sequence[str], folder: Path
) -> list[FitRecord]:
    """The file's fits of this kind that the user leaves out."""
    kind = next(fit.section for cell in cells for fit in cell.fits).split(".")[0]
    live = [record for record in old if record.section.startswith(kind) and not record.superseded]
    dropped = []
    for name in leave_out:
        given = [c for c in cells if any(answers_to(name, s.table, s.cell) for s in c.series)]
        if given:
            # Another file's cell of the same name is another cell.
            own = tuple(f"{_name(cell, folder)}, " for cell in given)
            found = [record for record in live if _is_within(record, own)]
        else:
            found = [record for record in live if _record_answers_to(name, record, folder)]
        if not given and not found:
            known = dict.fromkeys(
                [*(_name(cell, folder) for cell in cells), *(r.cell for r in live)]
            )
            raise InputError(
                f"--leave-out {name}: no cell has that name; there are {'; '.join(known)}"
            )
        dropped += found
    return dropped


def _is_within(record: FitRecord, prefixes: tuple[str, ...]) -> bool:
    """Whether the name of one of the record's sources starts with one of these."""
    return any(f"{source}, ".startswith(prefixes) for source in record.cell.split(" + "))


def _record_answers_to(name: str, record: FitRecord, folder: Path) -> bool:
    parts = [record.cell, *re.split(r", | \+ ", record.cell)]
    return is_named(name, parts) or any(is_named(name, [], folder / file) for file in record.files)


def _add(
    document: Any, old: Sequence[FitRecord], new: Sequence[FitRecord], dropped: Sequence[FitRecord]
) -> tuple[dict[str, Members], list[str], list[str]]:
    """Edits the document. Returns `Merged.members`, `Merged.assumed` and `Merged.notes`."""
    entries = document.pop("fits", tomlkit.aot())  # They go back below the device's own tables.
    records, notes = _add_records(entries, old, new, dropped)
    sections: list[str] = list(dict.fromkeys(record.section for record in (*new, *dropped)))
    found = {name: members(_live(records, name)) for name in sections if _live(records, name)}
    for name, (_, others) in found.items():
        notes += [f"[{name}] leaves out {record.cell}: {reason}" for record, reason in others]

    before, after = _summary(old), _summary(records)
    assumed: Values = {}
    for section in [*sections, "variation"]:
        values, previous = after.get(section, {}), before.get(section, {})
        change = _Change(values, previous, set(previous) - set(values), {})
        if section == "variation":
            # A value that the new cells do not bear on is not theirs to change.
            change.values = {key: x for key, x in values.items() if previous.get(key) != x}
        if section == "pulses":
            assumed = _assume_missing_curve(change, _table(document, section).unwrap())
        if change.values or change.stale:
            notes += _fill(document, entries, section, change)
    if assumed:
        notes.append(
            f"only one direction was measured; {', '.join(assumed)} are assumed, as its mirror "
            "image, until a fit of the other replaces them"
        )
    document["fits"] = entries
    return found, list(assumed), list(dict.fromkeys(notes))


def _add_records(
    entries: Any, old: Sequence[FitRecord], new: Sequence[FitRecord], dropped: Sequence[FitRecord]
) -> tuple[list[FitRecord], list[str]]:
    """Edits the [[fits]] entries. Returns all the file's records, and notes on the changes."""
    records = list(old)
    notes: list[str] = []

    def supersede(index: int, note: str) -> None:
        records[index] = records[index].model_copy(update={"superseded": True})
        entries[index]["superseded"] = True
        notes.append(f"{note} the earlier fit of {records[index].cell}, which stays in the file")

    for index in [index for index, record in enumerate(old) if record in dropped]:
        supersede(index, "leaves out")
    for record in new:
        for index in reversed(range(len(records))):
            earlier = records[index]
            if earlier == record:
                break
            if not earlier.superseded and _is_same_measurement(earlier, record):
                supersede(index, "supersedes")
        else:
            records.append(record)
            entries.append(_entry(record))
    return records, notes


def _is_same_measurement(earlier: FitRecord, record: FitRecord) -> bool:
    is_same_cell = earlier.cell == record.cell or earlier.digest == record.digest
    # One cell's two pulse curves may be fitted one by one.
    shared = {"potentiation", "depression"} & earlier.values.keys() & record.values.keys()
    is_same_curve = record.section != "pulses" or bool(shared)
    return earlier.section == record.section and is_same_cell and is_same_curve


def _assume_missing_curve(change: _Change, held: Values) -> Values:
    """Adds the mirror image of a curve that has one direction only, and returns those values.

    `held` is the table as the file has it. An assumption never replaces what the user wrote.
    """
    earlier = _plain(assumed_values(change.previous))
    missing = _plain(assumed_values(change.values))
    change.previous = change.previous | earlier
    change.stale -= missing.keys()
    assumed = {k: x for k, x in missing.items() if held.get(k) in (None, change.previous.get(k))}
    change.comments = dict.fromkeys(earlier, FITTED) | dict.fromkeys(assumed, ASSUMED)
    change.values = change.values | assumed
    return assumed


def _fill(document: Any, entries: Any, section: str, change: _Change) -> list[str]:
    """Writes one table of the device, and moves what was written by hand below [[fits]]."""
    values, previous, stale = change.values, change.previous, change.stale
    table = _table(document, section)
    held = table.unwrap()
    by_hand = {
        key: held[key]
        for key in [*values, *stale]
        if key in held and held[key] not in (previous.get(key), values.get(key))
    }
    outdated = (_outdated(section, held) & held.keys()) - previous.keys() - values.keys()
    if outdated:
        by_hand |= {key: held[key] for key in sorted(outdated)}
        stale = stale | outdated
    for key in stale & held.keys():
        del table[key]
    for key, value in values.items():
        if held.get(key) != value or key in change.comments:
            table[key] = tomlkit.item(value).comment(change.comments.get(key, FITTED))
    if section.startswith("stdp.") and not values:
        del document["stdp"][section.removeprefix("stdp.")]
    if not by_hand:
        return []
    kept = {"section": section, "cell": EARLIER, "superseded": True, "values": by_hand}
    entries.append(_entry(FitRecord.model_validate(kept)))
    return [f"replaces {', '.join(by_hand)} in [{section}]; the old values stay under [[fits]]"]


def _outdated(section: str, held: Values) -> set[str]:
    """The keys that would contradict a new fit, or are relative to the curves that it replaces."""
    if section == "pulses":
        return {"on_off_ratio"} | ({"condition", "scaling"} if "condition" in held else set())
    return {"tau_s", "share", "drift_exponent", "reference_s"} if section == "retention" else set()


def _live(records: Sequence[FitRecord], section: str) -> list[FitRecord]:
    """The section's records that no later fit has superseded."""
    return [record for record in records if record.section == section and not record.superseded]


def _summary(records: Sequence[FitRecord]) -> dict[str, Values]:
    """The tables of the device file, as far as these records fill them."""
    kept = {}
    for section in dict.fromkeys(record.section for record in records if not record.superseded):
        try:
            kept[section] = members(_live(records, section)).kept
        except MismatchError:  # A file may hold such a mean already, until a fit of that kind.
            kept[section] = _live(records, section)
    means = {section: mean_values(own) for section, own in kept.items()}
    return _plain(means | {"variation": spread([r for own in kept.values() for r in own])})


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
