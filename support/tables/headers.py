"""What a column's heading says: the column's role and its unit, in any letter case."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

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

# What a column may hold, and the pattern of a `Heading.name` that says so. The first match counts.
ROLES = {
    "spread": r".*(std(ev)?|sem|err(or)?|sigma|uncertainty)|(std|sd|err(or)?|sigma).*",
    "setting": r".*(width|duration|period|temp(erature)?|compliance|range|status)",
    "derived": r"gm\d*(max)?|.*(transconductance|derivative).*|d[ig]d?d[vt]g?"
    r"|(log|lg|ln|sqrt)(10)?(abs)?([igr](ds?)?|.*(current|conductance|resistance).*)",
    "dt1": r"(d?t|interval)1|firstinterval",
    "dt2": r"(d?t|interval)2|secondinterval",
    "dt": r"dt.*|.*(interval|delay|timing|timedifference).*|tposttpre|tpretpost",
    "dw": r"d[wg].*|.*(weight|change).*|w",
    "pulse": r"(?![vugirt](pulse|spike)|.*(conduct|current|resist|volt|time|per|after|paired))"
    r".*(pulse|spike)s?(n|no|nr|num|number|index|idx|count|id)?"
    r"|n|no|nr|number|index|idx|steps?|point|sample|count",
    "cell": r"(cell|device|dev|dut)(id|no|number|name)?|row|col|column",
    "label": r"cycles?(no|num|number|index)?|stage|segment|ramp|run|sweep|repeat|direction"
    r"|phase|mode|type|kind|protocol|sequence|order|polarity|operation|branch",
    "time": r"t|.*time(stamp)?\d*|elapsed",
    "light": r"(light|laser|led|illumination|intensity|optical).*",
    "gate": r"[vu](b|t)?gs?\d?|vgate|(back|top)?gate(source)?(v|voltage|bias)?",
    "read": r"[vu](ds?|sd|read|r|bias)|vdrain|(drain(source)?|read|bias)(v|voltage|bias)|bias",
    "voltage": r"[vu]\d?|.*(voltage|amplitude)|v(pulse|write|prog|set|reset|p|s|source|app|applied)"
    r"|(pulse|source|write|applied|[abc]|smu\d)v[hl]?",
    "leak": r"i(b|t)?gs?|is|igate|isource|(gate(source)?|source|dark)(i|current)|.*leak.*",
    "conductance": r"g\d*|g(p|d|up|down|ltp|ltd|pot|dep|read|ds|mean)\d*|.*conductance.*",
    "current": r"(abs)?i(ds?|sd|ph|photo|read|drain)?\d*|(drain|read|[abc]|smu\d)i"
    r"|[ei]?psc|.*current.*",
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
"""A unit that does not fit overrules any other role."""
TREATMENT = re.compile(
    r"(smooth|filter|denois|savgol|spline|interpol|moving|rolling|norm|scaled|relative|theor"
    r"|predict|simul|model|ideal|averag|median|envelope)[a-z]*"
    r"|(?<![a-z])(fit(s|ted|ting)?|avg|ave|mean|min|max|sim|calc|upper|lower|abs|trend|ratio)(?![a-z])"
)
STEP = re.compile("delta|\u03b4|\u2206|step|diff|increment")
PLAIN_WORDS = ("min", "amp", "amps", "second")
"""After a name and without brackets, these are units only where the name calls for them."""
MAX_HEADING_LENGTH = 300  # the patterns would take long on more, which is no heading anyway
POWER_OF_TEN = re.compile(r"[x\u00d7*]?(?:10\^|10(?=-)|1e)([-+]?\d\d?)(.+)")
BRACKETED = re.compile(r"[(\[{]([^)\]}]*)[)\]}]")
BRACKETED_OR_CONDITION = re.compile(r"[(\[{][^)\]}]*[)\]}]|(@|\bat )\s*[-+.\d].*")  # "at 0.1 V"
UNIT_AT_END = re.compile(r"(.*?)(?:\s+in)?\s*([/_ ,]|(?=%))\s*([^/_ ,]+)")  # "G/uS", "time in ms"
QUOTIENTS = {"i/v": "conductance", "v/i": "resistance"}
LONG_TIMES_S = {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}
CELL_NAME = re.compile(
    r"(?<![a-z])(?:cell|device|dev|dut|sample|synapse)(?:[\s_#-]*(\d\w*)|[\s_#-]+([a-z])\b)", re.I
)


@dataclass(frozen=True)
class Unit:
    symbol: str
    """s, V, A, S, ohm or %."""
    scale: float
    """The factor to the SI unit, such as 1e-3 for mV."""


@dataclass(frozen=True)
class Heading:
    text: str
    name: str
    """Without the unit, in lower case, letters and digits only."""
    role: str | None
    """A key of `ROLES`."""
    unit: Unit | None
    cell: str | None
    """The device that a heading such as "G cell 3" names."""
    is_treated: bool
    """Whether it says that its numbers are smoothed, fitted, averaged or the like."""


@lru_cache(maxsize=4096)  # the files of a data set all have the same
def read_heading(text: str) -> Heading:
    plain = unicodedata.normalize("NFKC", text[:MAX_HEADING_LENGTH]).strip()
    cell = None
    if match := CELL_NAME.search(plain):
        cell, plain = f"cell {match[1] or match[2]}", plain.replace(match[0], " ")
    plain = re.sub(r"(?i)(pulse|spike|cycle|step|point)\(s\)", r"\1s", plain)
    name, role, unit = _name_role_and_unit(plain)
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", plain).lower()
    is_step = role in ("conductance", "current", "resistance") and STEP.search(spaced)
    is_treated = bool(TREATMENT.search(spaced) or is_step)
    if unit is None and role == "dw" and re.search("%|percent", spaced):
        unit = Unit("%", 0.01)
    return Heading(text, name, "pulse" if plain == "#" else role, unit, cell, is_treated)


def _name_role_and_unit(plain: str) -> tuple[str, str | None, Unit | None]:
    bracketed = BRACKETED.findall(plain)
    outside = BRACKETED_OR_CONDITION.sub(" ", plain).strip(" _")
    outside = QUOTIENTS.get(outside.lower(), outside)

    # The ways to part the heading: its words, what may be a unit, and whether that surely is one.
    partings = [(outside, symbol, True) for symbol in bracketed]
    if ending := UNIT_AT_END.fullmatch(outside):
        words, joiner, symbol = ending.groups()
        # Without brackets or a slash, the s of V_s is no unit; only a fitting one is believed.
        may_be_word = len(symbol) == 1 or symbol.lower() in PLAIN_WORDS
        partings.append((words, symbol, joiner == "/" or not may_be_word))
    for words, symbol, is_certain in partings:
        name, role = _name_and_role(words)
        expected = UNIT_OF_ROLE.get(role or "")
        unit = read_unit(symbol, expected)
        if unit is None:
            continue
        if unit.symbol == expected:
            return name, ROLE_OF_UNIT[unit.symbol] if role == "reading" else role, unit
        names_a_device = symbol == "A" and role in ("conductance", "resistance")  # as in "G (A)"
        if is_certain and not names_a_device:
            if role == "gate" and unit.symbol == "A":
                return name, "leak", unit
            return name, role if role in ROLES_IN_ANY_UNIT else ROLE_OF_UNIT[unit.symbol], unit

    name, role = _name_and_role(outside)
    is_temperature = name == "t" and any(
        symbol.strip("\u00b0 ").upper() in ("K", "C") for symbol in bracketed
    )
    return name, "setting" if is_temperature else role, None


def read_unit(text: str, expected: str | None = None) -> Unit | None:
    """`expected` decides between seconds and siemens; failing that, the letter's case does."""
    word = "".join(unicodedata.normalize("NFKC", text).lower().replace("\u2212", "-").split())
    if power := POWER_OF_TEN.fullmatch(word):
        exponent, rest = power.groups()
        unit = read_unit(rest[:-1] + text.strip()[-1], expected)  # its last letter keeps its case
        return Unit(unit.symbol, unit.scale * 10.0 ** int(exponent)) if unit else None
    for spelling, symbol in SPELLINGS.items():
        word = re.sub(spelling, symbol, word)
    if word == "%":
        return Unit("%", 0.01)
    if word in LONG_TIMES_S:
        return Unit("s", LONG_TIMES_S[word])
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
    # "G smoothed" has the role of "G".
    untreated = re.sub(r"[^a-z0-9]", "", TREATMENT.sub("", words.lower()))
    return name, _role(name) or _role(untreated)


def _role(name: str) -> str | None:
    return next((role for role, names in ROLES.items() if re.fullmatch(names, name)), None)
