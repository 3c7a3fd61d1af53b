"""What the numbers of a table of cells are: weights, or conductances in some unit.

A title, a heading, a row of units, each cell and `--unit` may all say so. They must agree.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trispike.lab.array.sheet import BRACKETS
from trispike.support.errors import InputError
from trispike.support.tables.headers import Heading, Unit, read_unit

LARGEST_PLAIN_S = 1e-3  # a table without a unit that stays below this is in siemens
SYMBOLS = ("S", "A", "ohm", "%")
PHYSICAL_ROLES = ("conductance", "resistance", "current")
PHYSICAL_WORDS = re.compile(r"(?i:conduct|resist|current(?! weight)|siemens|mho)|\bG\b")
RELATIVE_WORDS = re.compile(r"share|normali[sz]ed|fraction", re.I)
NUMBER = r"[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
# Neither "10 ms pulses" nor "Compliance (uA): 100" gives the unit of the table.
AMOUNT = re.compile(rf"(?<![\w.^-])({NUMBER})\s*([^\W\d]+\b|%)", re.I)
SETTING = re.compile(rf".*[)\]:=][\s,;]*{NUMBER}", re.I)
FACTOR = re.compile(r"(?<!\w)[x\u00d7*] ?10|10\^|\de-\d|units of", re.I)
# A short word such as "us" or "A" is a unit only by its case, or by where it stands.
WORD = re.compile(r"(?i:(\b(?:in|units?)\b[\s:=]*|/\s*))?([^\W\d_]+|%)")
PLAINLY_A_UNIT = re.compile(
    r"[fpnu\u03bcm][SA]|.*\u03a9|%|(micro|nano|milli)[SA]|"
    r"(?i:\u03bc[sa]|.*(siemens|ohms?|percent)|.{4,}amp(ere)?s?)"
)
PERHAPS_A_UNIT = re.compile(r"S|A|(?i:[nu]s)")


@dataclass
class Statements:
    """All that a file and its user say about the whole table."""

    units: list[tuple[str, Unit]] = field(default_factory=list)
    """Each stated unit, after the text that states it."""
    physical: str = ""
    """A text that calls the values conductances, resistances or currents."""
    doubt: str = ""
    """A text with a unit or a factor, which may or may not be the table's."""
    is_weights: bool = False
    volts: list[float] = field(default_factory=list)
    """Voltages in the titles, at which currents may have been read."""

    def add_option(self, text: str) -> None:
        unit = read_unit(text, "S")
        if unit is None or unit.symbol not in SYMBOLS:
            raise InputError(f"--unit {text} is not a unit such as uS, nA, kohm or %")
        self.units.append((f"--unit {text}", unit))

    def add_heading(self, heading: Heading) -> None:
        """Notes what a heading calls the values. Its unit applies only to its own column."""
        if RELATIVE_WORDS.search(heading.text) or "weight" in heading.name:
            self.is_weights = True
        elif heading.role in PHYSICAL_ROLES and not re.fullmatch(r"[ri]\d+", heading.name):
            self.physical = f"the {heading.role} {heading.text!r}"

    def add_title(self, text: str) -> None:
        where, units = repr(text[:60]), _units_in(text)
        if SETTING.fullmatch(text):
            if any(unit.symbol in ("S", "ohm") for unit in units):
                self.doubt = where
            return
        if PHYSICAL_WORDS.search(text) and not RELATIVE_WORDS.search(text):
            self.physical = where
        elif RELATIVE_WORDS.search(text) or "weight" in text.lower():
            self.is_weights = True
        for number, word in AMOUNT.findall(text):
            unit = read_unit(word)
            if unit and unit.symbol in ("S", "ohm"):
                self.doubt = where
            elif unit and unit.symbol == "V":
                self.volts.append(abs(float(number.replace(",", ".")) * unit.scale))
        if "\u03bcS" in text:  # also where a wrong encoding has garbled the word around it
            self.doubt = where
        if units and FACTOR.search(_without_bracketed_units(text)):
            raise InputError(f"{where} may scale its unit; give the values in a plain one")
        self.units += [(where, unit) for unit in units]


def _without_bracketed_units(text: str) -> str:
    return BRACKETS.sub(lambda bracket: " " if read_unit(bracket[1]) else bracket[0], text)


def _units_in(text: str) -> list[Unit]:
    # In a title about conductance, "us" means microsiemens and not microseconds.
    expected = "S" if PHYSICAL_WORDS.search(text) else None
    found = [read_unit(word, expected) for word in BRACKETS.findall(text) if word not in ("a", "s")]
    rest = AMOUNT.sub(" ", _without_bracketed_units(text))
    rest = re.sub(r"(?i)\b(micro|milli|nano|pico|kilo|mega)[ -]", r"\1", rest)
    for introduction, word in WORD.findall(rest):
        stands_out = introduction or word == text or (expected and len(word) > 1)
        if PLAINLY_A_UNIT.fullmatch(word) or (stands_out and PERHAPS_A_UNIT.fullmatch(word)):
            found.append(read_unit(word, "S"))
    return [unit for unit in found if unit and unit.symbol in SYMBOLS]


def in_si(
    values: np.ndarray,
    own_units: Sequence[Sequence[Unit | None]],
    said: Statements,
    read_v: np.ndarray | float,
) -> tuple[np.ndarray, bool]:
    """The values as conductances in siemens (True), or else as weights (False).

    `own_units` has, for each value, the units of its headings and its cell.
    """
    units = [_agreed_unit(own, said) for own in own_units]
    if not any(units):
        return values, _are_plain_siemens(values, said)
    # A bare 0 is the same in every unit.
    counted = [unit for unit, value in zip(units, values, strict=True) if unit or value]
    symbols = {unit.symbol if unit else None for unit in counted}
    if len(symbols) > 1:
        raise InputError("only some of its values have a unit, or theirs differ in kind; give one")
    symbol = symbols.pop()
    values = values * [unit.scale if unit else 1 for unit in units]
    if symbol == "%":
        return values, False
    if symbol == "ohm":
        if values.min() <= 0:
            raise InputError(f"holds a resistance of {values.min():g} ohm")
        return 1 / values, True
    if symbol == "A":
        return _conductances_s(values, read_v, said), True
    if symbol != "S":
        raise InputError(f"its values are in {symbol}; give weights, conductances or currents")
    return values, True


def _agreed_unit(own: Sequence[Unit | None], said: Statements) -> Unit | None:
    stated = said.units + [("a heading or a cell", unit) for unit in own if unit]
    for where, unit in stated[1:]:
        first_where, first = stated[0]
        if unit.symbol != first.symbol or not math.isclose(unit.scale, first.scale):
            raise InputError(
                f"{first_where} gives the unit {first.scale:g} {first.symbol}, but {where} gives "
                f"{unit.scale:g} {unit.symbol}; keep one"
            )
    return stated[0][1] if stated else None


def _are_plain_siemens(values: np.ndarray, said: Statements) -> bool:
    is_other = re.search(r"resist|current", said.physical, re.I)
    if 0 < values.max() < LARGEST_PLAIN_S and not is_other:
        return True
    hint = said.physical or ("" if said.is_weights else said.doubt)
    if hint:
        raise InputError(
            f"{hint} suggests that these are no weights, but gives them no unit; write "
            "'Conductance (uS)', 'Weights' or the like in its place"
        )
    return False


def _conductances_s(
    currents_a: np.ndarray, read_v: np.ndarray | float, said: Statements
) -> np.ndarray:
    for volts in said.volts:
        if not np.allclose(np.abs(read_v), volts, rtol=0.01):
            raise InputError(
                f"its currents would be taken at a read voltage of {np.median(read_v):g} V, but "
                f"its title speaks of {volts:g} V; give conductances instead"
            )
    if not np.all(read_v):
        raise InputError("holds a read voltage of 0")
    values = currents_a / read_v
    # Meters differ in the sign that they give a current.
    return -values if np.median(values) < 0 else values
