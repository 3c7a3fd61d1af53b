"""The front end's circuit, described once. Every output is read back from this SKiDL circuit."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from amaranth.lib.wiring import Out

from trispike.boards.array_build import RESISTORS, SIGNALS, WIRINGS
from trispike.boards.circuit import parts
from trispike.boards.circuit.netlist import Netlist
from trispike.boards.circuit.parts import Use, capacitor, resistor
from trispike.boards.circuit.values import GATE_INPUT_OHM, Values, values_of
from trispike.hdl.array.front_end import PINS
from trispike.model.array.circuit import MONITOR_OHM, Circuit
from trispike.model.array.section import ArraySection

PMOD_NAMES = ("1A", "1B")
ADDRESS_NETS = ("GND", "VCC", "SDA", "SCL")  # at A0 or A1 of the INA226, they count 0 to 3
SUPPLY_NETS = ("GND", "VCC", "VPOS", "VNEG")
# From each line to the reference, since an unpowered switch is open. A column's must not load the
# amplifier, and a gate's must let it keep up with the reference when VPOS comes on.
BLEEDER_OHM = {"line switch": 10e6, "gate switch": 2e6}


class FrontEnd(NamedTuple):
    section: ArraySection
    values: Values
    netlist: Netlist
    lines: list[str]
    """The nets of the array's rows, columns and gates, in the order of the 74HC595s' outputs."""


def describe(section: ArraySection) -> FrontEnd:
    section = Circuit(section).built  # without any calibration of an earlier board
    values, netlist = values_of(section), Netlist(SUPPLY_NETS)
    rows = [f"ROW{row}" for row in range(section.rows)]
    columns = [f"COL{column}" for column in range(section.columns)]
    banks = gate_nets(section)
    gates = [net for bank in banks for net in bank]

    _connect_fpga(netlist)
    _supply(netlist)
    _reference(netlist)
    _dacs(netlist)
    _gate_amplifier(netlist, values)
    _meter(netlist, values, section.meter_address)
    _shift_registers(netlist, rows + columns + gates)
    active = dict.fromkeys(rows, "READ") | dict.fromkeys(columns, "SUM")
    _switches(netlist, "line switch", parts.LINE_SWITCH, active, "REF", ("VCC", "GND"))
    active = dict.fromkeys(gates, "GATE_DRIVE")
    _switches(netlist, "gate switch", parts.GATE_SWITCH, active, "GATE_REST", ("VPOS", "VNEG"))
    _socket(netlist, "line socket", "Rows and columns", [*rows, *columns, "GND"])
    for number, bank in enumerate(banks, 1):
        name = "Gates" if number == 1 else "Second gates"
        _socket(netlist, f"gate socket {number}", name, bank)
    return FrontEnd(section, values, netlist, rows + columns + gates)


def gate_nets(section: ArraySection) -> list[list[str]]:
    """A list for each gate of a cell. G2_3 is the gate of row 2 and column 3, and H its second."""
    places = {
        "cell": [f"{r}_{c}" for r in range(section.rows) for c in range(section.columns)],
        "line": [f"_COL{column}" for column in range(section.columns)],
        "global": ["_ALL"],
    }[section.gate_wiring]
    return [[letter + place for place in places] for letter in "GH"[: section.gates_per_cell]]


def _decouple(netlist: Netlist, role: str, *supplies: str) -> None:
    for supply in supplies:
        if supply != "GND":
            netlist.between(f"{role} {supply} decoupling", capacitor(100e-9), supply, "GND")


def _connect_fpga(netlist: Netlist) -> None:
    """The plugs' pins act as the FPGA's do, so that the rules check sees who drives each net."""
    places = dict(zip(SIGNALS, WIRINGS["icebreaker"].places, strict=True))
    for pmod, name in enumerate(PMOD_NAMES):
        signals = {pin: signal for signal, (_, number, pin) in places.items() if number == pmod}
        uses = {pin: _use_of(signal) for pin, signal in signals.items()}
        plug = parts.PMOD_PLUG._replace(name=f"Pmod {name}", pins={**parts.PMOD_PLUG.pins, **uses})
        nets = {pin: signal.upper() for pin, signal in signals.items()}
        nets |= dict.fromkeys(parts.PMOD_GROUND_PINS, "GND")
        nets |= dict.fromkeys(parts.PMOD_SUPPLY_PINS, "VCC")
        netlist.add(f"pmod {name}", plug, dict.fromkeys(plug.pins) | nets)
    for signal, (ohm, pulls_up) in RESISTORS.items():
        ends = ("VCC", signal.upper()) if pulls_up else (signal.upper(), "GND")
        netlist.between(f"{signal} pull", resistor(ohm), *ends)
    netlist.add("light header", parts.LIGHT_HEADER, {pin: pin for pin in parts.LIGHT_HEADER.pins})


def _use_of(signal: str) -> Use:
    if f"{signal}_pull" in PINS.members:
        return Use.BOTH_WAYS
    is_output = signal in PINS.members and PINS.members[signal].flow == Out
    return Use.OUTPUT if is_output else Use.INPUT


def _supply(netlist: Netlist) -> None:
    netlist.add(
        "supply terminal", parts.SUPPLY_TERMINAL, {"V+": "VPOS", "GND": "GND", "V-": "VNEG"}
    )
    for supply in ("VCC", "VPOS", "VNEG"):
        netlist.between(f"{supply} reservoir", capacitor(10e-6), supply, "GND")
    # With one gate supply off, the other would pull its rail past ground through the chips.
    netlist.add("VPOS clamp", parts.SCHOTTKY_DIODE, {"K": "VPOS", "A": "GND"})
    netlist.add("VNEG clamp", parts.SCHOTTKY_DIODE, {"K": "GND", "A": "VNEG"})
    netlist.between("VNEG load", resistor(4.7e3), "VNEG", "GND")
    # The interlock. Without VPOS, the reference is low and the gate switches are dead, so the
    # FPGA's enable must not reach the 74HC595s.
    netlist.between("VPOS upper load", resistor(2.4e3), "VPOS", "VPOS_HALF")
    netlist.between("VPOS lower load", resistor(2.4e3), "VPOS_HALF", "GND")
    netlist.add("interlock", parts.TRANSISTOR, {"G": "VPOS_HALF", "S": "ENABLE_N", "D": "OE_N"})
    netlist.between("interlock pull", resistor(47e3), "VCC", "OE_N")


def _reference(netlist: Netlist) -> None:
    # No capacitor: the DACs follow the supply's noise at once, and so must the reference.
    netlist.between("reference upper", resistor(10e3, is_precise=True), "VCC", "HALF")
    netlist.between("reference lower", resistor(10e3, is_precise=True), "HALF", "GND")
    # Unpowered gate switches hold the gates near ground. This takes the channels there too.
    netlist.add("reference clamp", parts.SIGNAL_DIODE, {"A": "HALF", "K": "VPOS"})
    buffer = {"+INA": "HALF", "-INA": "REF_SENSE", "OUTA": "REF_AMP"}
    converter = {"+INB": "REF", "-INB": "SUM", "OUTB": "CURRENT"}
    power = {"V+": "VCC", "V-": "GND"}
    netlist.add("read amplifier", parts.READ_AMPLIFIER, buffer | converter | power)
    _decouple(netlist, "read amplifier", "VCC")
    # These three keep the buffer stable with the capacitance of every idle line.
    netlist.between("reference isolation", resistor(47), "REF_AMP", "REF")
    netlist.between("reference sense", resistor(4.7e3), "REF_SENSE", "REF")
    netlist.between("reference compensation", capacitor(220e-12), "REF_SENSE", "REF_AMP")
    # The charge of gates that return from a pulse goes here, and not into the idle gates.
    netlist.between("gate rest isolation", resistor(100), "REF", "GATE_REST")
    netlist.between("gate rest reservoir", capacitor(100e-9), "GATE_REST", "GND")


def _dacs(netlist: Netlist) -> None:
    shared = {"SYNC": "DAC_SYNC_N", "SCLK": "DAC_SCLK", "AVDD": "VCC", "GND": "GND"}
    for name, output in (("gate", "GATE_DAC"), ("read", "READ")):
        own = {"DIN": f"{name.upper()}_DIN", "VOUT": output}
        netlist.add(f"{name} DAC", parts.DAC, shared | own)
        _decouple(netlist, f"{name} DAC", "VCC")
        netlist.between(f"{name} monitor", resistor(MONITOR_OHM[name]), output, "MONITOR")


def _gate_amplifier(netlist: Netlist, values: Values) -> None:
    nets = {"+IN": "GATE_IN", "-IN": "GATE_SENSE", "OUT": "GATE_AMP", "V+": "VPOS", "V-": "VNEG"}
    netlist.add("gate amplifier", parts.GATE_AMPLIFIER, nets)
    _decouple(netlist, "gate amplifier", "VPOS", "VNEG")
    # It also limits the current into the amplifier while that has no supply.
    netlist.between("gate input", resistor(GATE_INPUT_OHM, is_precise=True), "GATE_DAC", "GATE_IN")
    if values.attenuator_ohm:
        attenuator = resistor(values.attenuator_ohm, is_precise=True)
        netlist.between("gate attenuator", attenuator, "GATE_IN", "REF")
    upper, lower = (resistor(ohm, is_precise=True) for ohm in values.gain_ohm)
    netlist.between("gain upper", upper, "GATE_SENSE", "GATE_AMP")
    netlist.between("gain lower", lower, "REF", "GATE_SENSE")
    netlist.between("gate isolation", resistor(100), "GATE_AMP", "GATE_DRIVE")


def _meter(netlist: Netlist, values: Values, address: int) -> None:
    nets = ["SUM", *["FEEDBACK"] * (len(values.feedback_ohm) - 1), "CURRENT"]
    for number, (ohm, ends) in enumerate(zip(values.feedback_ohm, pairwise(nets), strict=True), 1):
        # A second resistor only trims the first, so its own tolerance hardly counts.
        netlist.between(f"feedback {number}", resistor(ohm, is_precise=number == 1), *ends)
    netlist.between("feedback capacitor", capacitor(values.feedback_f), "SUM", "CURRENT")
    pins = {"IN+": "REF", "IN-": "CURRENT", "VBUS": "MONITOR", "SDA": "SDA", "SCL": "SCL"}
    pins |= {"A0": ADDRESS_NETS[address & 3], "A1": ADDRESS_NETS[(address >> 2) & 3]}
    netlist.add("meter", parts.METER, {**pins, "VS": "VCC", "GND": "GND", "ALERT": None})
    _decouple(netlist, "meter", "VCC")


def _shift_registers(netlist: Netlist, lines: list[str]) -> None:
    width = len(parts.SHIFT_OUTPUTS)
    groups = [lines[at : at + width] for at in range(0, len(lines), width)]
    links = ["SHIFT_DATA", *(f"CHAIN{number}" for number in range(1, len(groups))), "SHIFT_RETURN"]
    shared = {"SRCLK": "SHIFT_CLOCK", "RCLK": "SHIFT_LATCH", "OE": "OE_N"}
    shared |= {"SRCLR": "VCC", "VCC": "VCC", "GND": "GND"}
    for number, group in enumerate(groups, 1):
        nets: dict[str, str | None] = dict.fromkeys(parts.SHIFT_OUTPUTS)
        nets.update({pin: f"SEL_{line}" for pin, line in zip(nets, group, strict=False)})
        nets.update({**shared, "SER": links[number - 1], "QH'": links[number]})
        netlist.add(f"shift register {number}", parts.SHIFT_REGISTER, nets)
        _decouple(netlist, f"shift register {number}", "VCC")


def _switches(
    netlist: Netlist,
    name: str,
    part: parts.Part,
    active: Mapping[str, str],
    rest: str,
    supplies: tuple[str, str],
) -> None:
    """Each line rests on the net `rest`, and goes to its net in `active` while it is selected."""
    lines = list(active)
    for number, at in enumerate(range(0, len(lines), parts.SWITCH_CHANNELS), 1):
        nets: dict[str, str | None] = dict.fromkeys(part.pins, "GND")  # for channels left over
        nets.update({"VDD": supplies[0], "VSS": supplies[1], "NC": None})
        for channel, line in enumerate(lines[at : at + parts.SWITCH_CHANNELS], 1):
            nets.update({f"SEL{channel}": f"SEL_{line}", f"D{channel}": line})
            nets.update({f"S{channel}A": active[line], f"S{channel}B": rest})
            netlist.between(f"{line} select pull", resistor(10e3), f"SEL_{line}", "GND")
            netlist.between(f"{line} bleeder", resistor(BLEEDER_OHM[name]), line, "REF")
        netlist.add(f"{name} {number}", part, nets)
        _decouple(netlist, f"{name} {number}", *supplies)


def _socket(netlist: Netlist, role: str, name: str, nets: list[str]) -> None:
    pins = {net: net for net in nets}
    if len(nets) % 2:  # A socket has two rows of pins.
        pins["SHIELD"] = "GND"
    netlist.add(role, parts.socket(name, list(pins)), pins)
