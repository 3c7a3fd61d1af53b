"""The parts that the front end is built from, each with where its facts were read."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple


class Use(Enum):
    """What a pin does, for the electrical rules check. The values are SKiDL's names."""

    INPUT = "INPUT"
    OUTPUT = "OUTPUT"
    BOTH_WAYS = "BIDIR"
    THREE_STATE = "TRISTATE"
    OPEN_DRAIN = "OPENCOLL"
    PASSIVE = "PASSIVE"
    POWER = "PWRIN"
    UNUSED = "NOCONNECT"


class Part(NamedTuple):
    name: str
    prefix: str
    """The letter of its references, such as the R of R12."""
    maker: str
    number: str
    description: str
    footprint: str
    """In KiCad's library."""
    pins: Mapping[str, Use]
    """By name, in the order of their numbers, from pin 1."""
    source: str
    """Where its pins and ratings were read."""
    unchecked: str = ""
    """What was not read in the maker's own data sheet."""
    value: float = 0.0
    """In ohm or farad."""
    tolerance: float = 0.0


def _pins(names: str, **uses: str) -> dict[str, Use]:
    """`uses` lists the pins that are not passive, as in `power="VCC GND"`."""
    given = {name: Use[use.upper()] for use, listed in uses.items() for name in listed.split()}
    return {name: given.get(name, Use.PASSIVE) for name in names.split()}


DAC = Part(
    "DAC7311",
    "U",
    "Texas Instruments",
    "DAC7311IDCKR",
    "12-bit DAC, SC70-6",
    "Package_TO_SOT_SMD:SOT-363_SC-70-6",
    _pins("SYNC SCLK DIN AVDD GND VOUT", input="SYNC SCLK DIN", power="AVDD GND", output="VOUT"),
    "Data sheet SBAS442D; KiCad's symbol has the same pins",
)
METER = Part(
    "INA226",
    "U",
    "Texas Instruments",
    "INA226AIDGSR",
    "16-bit voltage monitor with I2C, VSSOP-10",
    "Package_SO:VSSOP-10_3x3mm_P0.5mm",
    _pins(
        "A1 A0 ALERT SDA SCL VS GND VBUS IN- IN+",
        input="A1 A0 SCL VBUS IN- IN+",
        open_drain="ALERT",
        both_ways="SDA",
        power="VS GND",
    ),
    "Ratings and addresses: data sheets SBOS547 and SBOS547B. Pins: KiCad's symbol",
    "The pin numbers",
)
SHIFT_OUTPUTS = tuple(f"Q{letter}" for letter in "ABCDEFGH")
SHIFT_REGISTER = Part(
    "74HC595",
    "U",
    "onsemi",
    "MC74HC595ADR2G",
    "8-bit shift register with three-state latches, SOIC-16",
    "Package_SO:SOIC-16_3.9x9.9mm_P1.27mm",
    _pins(
        "QB QC QD QE QF QG QH GND QH' SRCLR SRCLK RCLK OE SER QA VCC",
        three_state=" ".join(SHIFT_OUTPUTS),
        output="QH'",
        input="SRCLR SRCLK RCLK OE SER",
        power="VCC GND",
    ),
    "Data sheet MC74HC595A, revision 8; KiCad's symbol has the same pins",
    "The input levels and the leakage of open outputs",
)

SWITCH_CHANNELS = 4
# A low select joins D to B, and a high one to A.
_QUAD_SWITCH = _pins(
    "SEL1 S1A D1 S1B VSS GND S2B D2 S2A SEL2 SEL3 S3A D3 S3B NC VDD S4B D4 S4A SEL4",
    input="SEL1 SEL2 SEL3 SEL4",
    power="VSS GND VDD",
    unused="NC",
)
LINE_SWITCH = Part(
    "TMUX1134",
    "U",
    "Texas Instruments",
    "TMUX1134PWR",
    "Four changeover switches of low leakage, up to 5.5 V, TSSOP-20",
    "Package_SO:TSSOP-20_4.4x6.5mm_P0.65mm",
    _QUAD_SWITCH,
    "Pins and truth table: a published design that cites data sheet SCDS412B",
    "The pin numbers, the truth table and all ratings",
)
GATE_SWITCH = Part(
    "ADG1434",
    "U",
    "Analog Devices",
    "ADG1434YRUZ",
    "Four changeover switches for supplies up to ±16.5 V, TSSOP-20",
    "Package_SO:TSSOP-20_4.4x6.5mm_P0.65mm",
    _QUAD_SWITCH,
    "Pins, truth table and ratings: a published design that cites revision E of the data sheet, "
    "whose INx are SELx here. KiCad's MAX333A has its supplies on the same pins",
    "The pin numbers, the truth table and all ratings",
)
READ_AMPLIFIER = Part(
    "OPA2320",
    "U",
    "Texas Instruments",
    "OPA2320AIDR",
    "Two amplifiers with 0.9 pA of input current, up to 5.5 V, SOIC-8",
    "Package_SO:SOIC-8_3.9x4.9mm_P1.27mm",
    _pins(
        "OUTA -INA +INA V- +INB -INB OUTB V+",
        input="-INA +INA +INB -INB",
        output="OUTA OUTB",
        power="V- V+",
    ),
    "Ratings: data sheet SBOS513F. Pins: two published designs, as on any dual amplifier",
    "The pin numbers",
)
GATE_AMPLIFIER = Part(
    "OPA192",
    "U",
    "Texas Instruments",
    "OPA192IDBVR",
    "Amplifier for supplies up to ±18 V, SOT-23-5",
    "Package_TO_SOT_SMD:SOT-23-5",
    _pins("OUT V- +IN -IN V+", input="+IN -IN", output="OUT", power="V- V+"),
    "Data sheet SBOS620E",
)
SIGNAL_DIODE = Part(
    "1N4148W",
    "D",
    "Diodes Incorporated",
    "1N4148W-7-F",
    "Silicon diode, SOD-123",
    "Diode_SMD:D_SOD-123",
    _pins("K A"),
    "Data sheet BAV16W/1N4148W. Leakage: that of the 1N4148WS. Pins: KiCad's symbol",
    "The leakage",
)
SCHOTTKY_DIODE = Part(
    "MBR0540",
    "D",
    "onsemi",
    "MBR0540T1G",
    "Schottky diode, 40 V, 0.5 A, SOD-123",
    "Diode_SMD:D_SOD-123",
    _pins("K A"),
    "KiCad's symbol",
    "All ratings",
)
TRANSISTOR = Part(
    "BSS138",
    "Q",
    "onsemi",
    "BSS138",
    "N-channel MOSFET with a threshold of 0.8 to 1.5 V, SOT-23",
    "Package_TO_SOT_SMD:SOT-23",
    _pins("G S D"),
    "Ratings: distributors' copies of the data sheet's table. Pins: KiCad's symbol",
    "The pin numbers and all ratings",
)

_LISTED_ELSEWHERE = "Published parts lists"
SUPPLY_TERMINAL = Part(
    "Gate supplies",
    "J",
    "Phoenix Contact",
    "1715734",
    "Screw terminal MKDS 1,5/3-5,08",
    "TerminalBlock_Phoenix:TerminalBlock_Phoenix_MKDS-1,5-3-5.08_1x03_P5.08mm_Horizontal",
    _pins("V+ GND V-"),
    _LISTED_ELSEWHERE,
    "The part number",
)
LIGHT_HEADER = Part(
    "Light and trigger",
    "J",
    "Samtec",
    "TSW-103-07-G-S",
    "Header, 1 x 3, 2.54 mm",
    "Connector_PinHeader_2.54mm:PinHeader_1x03_P2.54mm_Vertical",
    _pins("LIGHT GND TRIGGER"),
    "The pattern of this series' numbers in published parts lists",
    "The part number",
)
PMOD_GROUND_PINS, PMOD_SUPPLY_PINS = ("5", "11"), ("6", "12")
PMOD_PLUG = Part(
    "Pmod",
    "J",
    "Samtec",
    "TSW-106-08-G-D-RA",
    "Right-angle header, 2 x 6, 2.54 mm",
    # KiCad's headers count across the two rows, and a Pmod along them.
    "Pmod:Pmod_2x06_Plug",
    _pins(" ".join(map(str, range(1, 13)))),
    "Pins: Digilent's Pmod Interface Specification. Number: published parts lists",
    "The part number. The footprint is not in KiCad's library: draw it with pins 1 to 6 in one row",
)


def socket(name: str, pins: list[str]) -> Part:
    """For a carrier that holds the array. `pins` has an even length."""
    pairs = len(pins) // 2
    return Part(
        name,
        "J",
        "Samtec",
        f"SSW-1{pairs:02}-01-G-D",
        f"Socket, 2 x {pairs}, 2.54 mm",
        f"Connector_PinSocket_2.54mm:PinSocket_2x{pairs:02}_P2.54mm_Vertical",
        dict.fromkeys(pins, Use.PASSIVE),
        "The pattern of this series' numbers in published parts lists",
        "The part number",
    )


LARGEST_PRECISE_OHM = 1e6  # assumed, for thin film of size 0603


def resistor(ohm: float, is_precise: bool = False) -> Part:
    """Thin film of 0.1% if it is to be precise and that is made, or else thick film of 1%."""
    is_thin = is_precise and ohm <= LARGEST_PRECISE_OHM
    series, tolerance = ("RT0603BRD07", 0.001) if is_thin else ("RC0603FR-07", 0.01)
    # In an ordering code, the prefix stands in place of the decimal point: 24K9 is 24.9 kohm.
    if ohm >= 1e6:
        letter, scale = "M", 1e6
    elif ohm >= 1e3:
        letter, scale = "K", 1e3
    else:
        letter, scale = "R", 1
    whole, _, fraction = f"{ohm / scale:.3g}".partition(".")
    return Part(
        f"{with_prefix(ohm)} 0.1%" if is_thin else with_prefix(ohm),
        "R",
        "Yageo",
        f"{series}{whole}{letter}{fraction}L",
        f"Resistor, {with_prefix(ohm, 'ohm')}, {tolerance * 100:g}%, 0603",
        "Resistor_SMD:R_0603_1608Metric",
        _pins("1 2"),
        f"The ordering code in the data sheet of the {series[:2]} series",
        "That this value is stocked",
        ohm,
        tolerance,
    )


def capacitor(farad: float) -> Part:
    """C0G up to 10 nF, where the value matters, and X7R for decoupling."""
    zeros = math.floor(math.log10(farad / 1e-12) + 1e-9) - 1
    # Two digits and the zeros that follow, in picofarad. A 9 stands for a tenth.
    code = f"{round(farad / 1e-12 / 10**zeros)}{zeros % 10}"
    if farad <= 10e-9:
        size, grade, kind, tolerance = "0603", "J5G", "50 V, C0G, 5%", 0.05
    elif farad <= 100e-9:
        size, grade, kind, tolerance = "0603", "K5R", "50 V, X7R, 10%", 0.1
    else:
        size, grade, kind, tolerance = "1206", "K3R", "25 V, X7R, 10%", 0.1
    metric = {"0603": "1608", "1206": "3216"}[size]
    return Part(
        with_prefix(farad, "F").replace(" ", ""),
        "C",
        "KEMET",
        f"C{size}C{code}{grade}ACTU",
        f"Capacitor, {with_prefix(farad, 'F')}, {kind}, {size}",
        f"Capacitor_SMD:C_{size}_{metric}Metric",
        _pins("1 2"),
        "The pattern of this series' numbers in published parts lists",
        "The part number",
        farad,
        tolerance,
    )


def with_prefix(value: float, unit: str = "") -> str:
    """Such as "24.9k" or "100 pF"."""
    prefixes = {-4: "p", -3: "n", -2: "u", -1: "m", 0: "", 1: "k", 2: "M", 3: "G"}
    thousands = min(max(math.floor(math.log10(value) / 3 + 1e-9), -4), 3)
    number = float(f"{value / 1000**thousands:.3g}")
    space = " " if unit else ""
    return f"{number:g}{space}{prefixes[thousands]}{unit}"
