"""Keysight EasyEXPERT exports, in which every line starts with a tag."""

from trispike.support.errors import InputError
from trispike.support.tables.headers import UNIT_OF_ROLE, read_heading
from trispike.support.tables.numbers import Row

MAX_SETUP_ROWS = 5000  # before the first table


def is_easyexpert(rows: list[Row]) -> bool:
    return any(cells[0].lower() == "dataname" and cells[1:] for _, cells in rows[:MAX_SETUP_ROWS])


def easyexpert_blocks(rows: list[Row]) -> list[list[Row]]:
    """A plain table for each record, with units in its header and any stepped voltage added."""
    blocks: list[tuple[dict[str, list[str]], list[Row]]] = []
    settings: dict[str, list[str]] = {}
    for line, (tag, *cells) in rows:
        match tag.lower():
            case "setuptitle":
                settings = {}
            case "testparameter" if cells:
                settings[cells[0]] = cells[1:]
            case "dimension1":
                settings["points"] = cells
            case "dataname" if cells:
                blocks.append((dict(settings), [(line, cells)]))
            case "datavalue" if blocks and cells:
                blocks[-1][1].append((line, cells))
    return [_plain(*block) for block in blocks]


def _plain(settings: dict[str, list[str]], rows: list[Row]) -> list[Row]:
    (line, names), *data = rows
    functions = dict(
        zip(settings.get("Channel.Func", []), settings.get("Channel.VName", []), strict=False)
    )
    stepped = functions.get("VAR2")  # the voltage that changes from one sweep to the next
    if stepped and stepped not in names:
        try:
            start, step, points = (
                float(settings[key][0].replace(",", "."))
                for key in ("Measurement.Secondary.Start", "Measurement.Secondary.Step", "points")
            )
            steps = [f"{start + step * (index // points):e}" for index in range(len(data))]
        except (KeyError, IndexError, ValueError, ZeroDivisionError):
            raise InputError(f"the export steps {stepped} but does not say how") from None
        names = [stepped, *names]
        data = [(at, [value, *cells]) for value, (at, cells) in zip(steps, data, strict=True)]
    return [(line, [_with_unit(name) for name in names]), *data]


def _with_unit(name: str) -> str:
    """Values are in SI units, so a name that tells the quantity tells the unit."""
    heading = read_heading(name)
    is_measured = heading.role not in ("dw", "setting") and heading.unit is None
    unit = UNIT_OF_ROLE.get(heading.role or "") if is_measured else None
    return f"{name} ({unit})" if unit else name
