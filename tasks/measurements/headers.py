"""What a column's heading says: the column's role and its unit, in any letter case."""

import re
import unicodedata
from dataclasses import dataclass

PREFIXES = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3}
# No synapse has milliohms, so there m is mega even in a heading put into lower case.
OHM_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
SPELLINGS = {
    "\u03bc": "u",
    "micro": "u",
    "milli": "m",
    "nano": "n",
    "pico": "p",
    "kilo": "k",
    "mega": "m",
    r"\u03c9|ohms": "ohm",
    r"amp(ere)?s?": "a",
    "volts?": "v",
    "percent|pct": "%",
}

ROLES = {
    "spread": r".*(std(ev)?|sem|err(or)?|sigma|uncertainty)|(std|sd|err(or)?|sigma).*",
    "setting": r".*(width|duration|period|temp(erature)?|compliance|range|status)",
    "derived": r"gm\d*(max)?|.*transconductance.*|(log|ln|sqrt)(10)?(abs)?([igr](ds?)?|current)",
    "dt1": r"(d?t|interval)1|firstinterval",
    "dt2": r"(d?t|interval)2|secondinterval",
    "dt": r"dt.*|.*(interval|delay|timing|timedifference).*|tposttpre|tpretpost",
    "dw": r"d[wg].*|.*(weight|change).*|w",
    "pulse": r"(pulse|spike)s?(n|no|nr|num|number|index|idx|count|id)?|(number|no|n)(of)?pulses?"
    r"|n|no|nr|number|index|idx|steps?|point|sample",
    "cell": r"(cell|device|dev|dut)(id|no|number|name)?|row|col|column",
    "label": r"cycle(no|number)?|ramp|run|sweep|repeat|direction|phase|mode|type|kind|protocol"
    r"|sequence|order|polarity|operation|branch",
    "time": r"t|.*time(stamp)?|elapsed",
    "light": r"(light|laser|led|illumination|intensity|optical).*",
    "gate": r"[vu](b|t)?gs?|vgate|(back|top)?gate(v|voltage|bias)?",
    "read": r"[vu](ds?|sd|read|r|bias)|(drain|read|bias)(v|voltage)|bias",
    "voltage": r"[vu]\d?|.*(voltage|amplitude)|v(pulse|write|prog|set|reset|p)|pulsev",
    "leak": r"i(b|t)?gs?|is|igate|(gate|source|leakage|dark)(i|current)|leakage",
    "conductance": r"g\d*|g(p|d|up|down|ltp|ltd|pot|dep|read|ds|mean)\d*|.*conductance.*",
    "current": r"(abs)?i(ds?|sd|ph|photo|read|drain)?\d*|draini|[ei]?psc|.*current.*",
    "resistance": r"r\d*|rread|.*resistance.*",
    "reading": r"(ltp|ltd|up|down|set|reset|pot|dep|potentiation|depression)\d*",
}
UNIT_OF_ROLE = {
    **dict.fromkeys(("dt1", "dt2", "dt", "time", "setting"), "s"),
    **dict.fromkeys(("gate", "read", "voltage"), "V"),
    **dict.fromkeys(("leak", "current"), "A"),
    **dict.fromkeys(("conductance", "reading"), "S"),
    "resistance": "ohm",
    "dw": "%",
}
ROLE_OF_UNIT = {
    "s": "time",
    "V": "voltage",
    "A": "current",
    "S": "conductance",
    "ohm": "resistance",
    "%": "dw",
}
ROLES_IN_ANY_UNIT = ("spread", "light", "dw", "setting", "derived")
MAX_HEADING_LENGTH = 300  # the patterns would take long on more, which is no heading anyway
POWER_OF_TEN = re.compile(r"[x\u00d7*]?(?:10\^|10(?=-)|1e)([-+]?\d\d?)(.+)")
CELL_NAME = re.compile(
    r"(?<![a-z])(?:cell|device|dev|dut)(?:[\s_#-]*(\d\w*)|[\s_#-]+([a-z])\b)", re.I
)


@dataclass(frozen=True)
class Unit:
    symbol: str
    """s, V, A, S, ohm or %."""
    scale: float


@dataclass(frozen=True)
class Heading:
    text: str
    name: str
    """Without the unit, in lower case, letters and digits only."""
    role: str | None
    unit: Unit | None
    cell: str | None
    """From headings such as "G cell 3"."""
    sign: int
    """-1 for t_pre - t_post, the opposite of dt."""


def read_heading(text: str) -> Heading:
    plain = unicodedata.normalize("NFKC", text[:MAX_HEADING_LENGTH]).strip()
    cell = None
    if match := CELL_NAME.search(plain):
        cell, plain = f"cell {match[1] or match[2]}", plain.replace(match[0], " ")
    bracketed = re.findall(r"[(\[{]([^)\]}]*)[)\]}]", plain)
    outside = re.sub(r"[(\[{][^)\]}]*[)\]}]", " ", plain).strip(" _")
    readings = [(outside, unit, True) for unit in bracketed]
    if suffix := re.fullmatch(r"(.*?)(?:\s+in)?\s*([/_ ,]|(?=%))\s*([^/_ ,]+)", outside):
        # Without brackets or a slash, the s of V_s is no unit; only a fitting one is believed.
        readings.append((suffix[1], suffix[3], suffix[2] == "/" or len(suffix[3]) > 1))
    for words, symbol, certain in readings:
        name, role = _name_and_role(words)
        unit = read_unit(symbol, UNIT_OF_ROLE.get(role or ""))
        if unit and unit.symbol == UNIT_OF_ROLE.get(role or ""):
            role = ROLE_OF_UNIT[unit.symbol] if role == "reading" else role
            break
        if unit and certain:
            role = role if role in ROLES_IN_ANY_UNIT else ROLE_OF_UNIT[unit.symbol]
            break
    else:
        (name, role), unit = _name_and_role(outside), None
    sign = -1 if "tpretpost" in _name_and_role(plain)[0] else 1
    return Heading(text, name, "pulse" if plain == "#" else role, unit, cell, sign)


def read_unit(text: str, expected: str | None = None) -> Unit | None:
    """`expected` decides between seconds and siemens; failing that, the letter's case does."""
    word = "".join(unicodedata.normalize("NFKC", text).lower().replace("\u2212", "-").split())
    if power := POWER_OF_TEN.fullmatch(word):
        unit = read_unit(power[2][:-1] + text.strip()[-1], expected)
        return unit and Unit(unit.symbol, unit.scale * 10.0 ** int(power[1]))
    for spelling, symbol in SPELLINGS.items():
        word = re.sub(spelling, symbol, word)
    if word == "%":
        return Unit("%", 0.01)
    if seconds := {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}.get(word):
        return Unit("s", seconds)
    match = re.fullmatch(r"([a-z]?)(s|secs?|seconds?|siemens|a|v|ohm)", word)
    if not match:
        return None
    prefix, base = match.groups()
    scale = (OHM_PREFIXES if base == "ohm" else PREFIXES).get(prefix)
    if base == "s":
        symbol = expected if expected in ("s", "S") else text.strip()[-1]
    else:
        symbol = {"a": "A", "v": "V", "ohm": "ohm", "siemens": "S"}.get(base, "s")
    return Unit(symbol, scale) if scale else None


def is_unit(text: str) -> bool:
    return read_unit(text.strip("()[]")) is not None


def _name_and_role(words: str) -> tuple[str, str | None]:
    name = re.sub(r"[^a-z0-9]", "", re.sub("[\u03b4\u2206]|delta", "d", words.lower()))
    return name, next((role for role, names in ROLES.items() if re.fullmatch(names, name)), None)
