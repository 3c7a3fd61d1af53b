"""Where each part of the front end goes on the schematic's sheets."""

from pathlib import Path

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages

from trispike.boards.array_build import RESISTORS
from trispike.boards.circuit import parts
from trispike.boards.circuit.description import PMOD_NAMES, FrontEnd
from trispike.boards.circuit.drawing import DOWN, LEFT, RIGHT, UP, Point, Sheet
from trispike.model.array.circuit import Circuit

SWITCHES_A_SHEET = 5
REGISTERS_ACROSS, REGISTERS_DOWN = 4, 3


def write_schematic(front_end: FrontEnd, path: Path) -> None:
    # TrueType keeps the text searchable, and without a date the same design gives the same file.
    with (
        matplotlib.rc_context({"pdf.fonttype": 42}),
        PdfPages(path, metadata={"CreationDate": None}) as pages,
    ):
        for sheet in draw_sheets(front_end):
            pages.savefig(sheet.figure)


def draw_sheets(front_end: FrontEnd) -> list[Sheet]:
    sheets = [
        _analogue_sheet(front_end),
        _supply_sheet(front_end),
        *_register_sheets(front_end),
        *_switch_sheets(front_end, "line switch", "Row and column switches"),
        *_switch_sheets(front_end, "gate switch", "Gate switches"),
        _socket_sheet(front_end),
    ]
    section = front_end.section
    for number, sheet in enumerate(sheets, 1):
        sheet.finish(
            f"Trispike: the front end of a {section.rows} x {section.columns} array. Blue names "
            f"that are the same are one net, on all sheets. Sheet {number} of {len(sheets)}"
        )
    return sheets


def _roles(front_end: FrontEnd, name: str) -> list[str]:
    """The roles of the parts called "NAME 1", "NAME 2" and so on."""
    return [role for role in front_end.netlist.placed if role.rpartition(" ")[0] == name]


def _decoupling(sheet: Sheet, front_end: FrontEnd, role: str, at: Point) -> None:
    placed = front_end.netlist.placed
    possible = [f"{role} {net} decoupling" for net in ("VCC", "VPOS", "VNEG")]
    found = [name for name in possible if name in placed]
    for number, name in enumerate(found):
        sheet.passive(name, (at[0] + 18 * number, at[1]), DOWN)


def _analogue_sheet(front_end: FrontEnd) -> Sheet:
    sheet = Sheet("Converters and amplifiers", front_end.netlist.placed)
    _draw_gate_stage(sheet, front_end)
    _draw_reference(sheet, front_end)
    _draw_meter(sheet, front_end)
    return sheet


def _draw_gate_stage(sheet: Sheet, front_end: FrontEnd) -> None:
    section = front_end.section
    sheet.heading(
        (15, 18),
        "Gate voltage and read voltage",
        f"GATE_DRIVE - REF = {section.gate_gain:g} x (GATE_DAC - REF), and READ - REF = "
        f"{section.read_v:g} V. The meter checks both DACs at MONITOR.",
    )
    for name, y in (("gate", 65), ("read", 110)):
        sheet.box(f"{name} DAC", (50, y), 30, ("SYNC", "SCLK", "DIN"), ("VOUT", "AVDD", "GND"))
        _decoupling(sheet, front_end, f"{name} DAC", (105, y + 14))
    sheet.passive("gate monitor", (135, 75), DOWN)
    sheet.passive("read monitor", (135, 110), UP)
    sheet.wire(("gate monitor", "2"), ("read monitor", "2"))
    sheet.wire(("gate monitor", "2"), (135, 92.5), (150, 92.5), label=RIGHT)
    sheet.wire(("read DAC", "VOUT"), (150, 115), label=RIGHT)
    sheet.wire(("read monitor", "1"), (135, 115))

    sheet.passive("gate input", (170, 70))
    sheet.wire(("gate DAC", "VOUT"), ("gate input", "1"))
    sheet.wire(("gate monitor", "1"), (135, 70), (135, 66), label=UP)
    sheet.amplifier("gate amplifier", (265, 65))
    sheet.wire(("gate input", "2"), (205, 70), ("gate amplifier", "+IN"))
    if front_end.values.attenuator_ohm:
        sheet.passive("gate attenuator", (205, 75), DOWN)
        sheet.wire(("gate attenuator", "1"), (205, 70))
    sheet.passive("gain lower", (200, 42))
    sheet.passive("gain upper", (242, 42))
    sheet.wire(("gain lower", "2"), ("gain upper", "1"))
    sheet.wire(("gate amplifier", "-IN"), (228, 42))
    sheet.passive("gate isolation", (290, 65))
    sheet.wire(("gate amplifier", "OUT"), ("gate isolation", "1"))
    sheet.wire(("gain upper", "2"), (278, 65))
    _decoupling(sheet, front_end, "gate amplifier", (345, 58))


def _draw_reference(sheet: Sheet, front_end: FrontEnd) -> None:
    sheet.heading(
        (15, 162),
        "Reference",
        "REF is half of VCC. Idle rows, columns and gates rest there.\n"
        "While VPOS is off, the diode takes REF down with the gates.",
    )
    sheet.passive("reference upper", (25, 210), DOWN)
    sheet.passive("reference lower", (25, 235), DOWN)
    sheet.passive("reference clamp", (52, 210), DOWN)
    sheet.amplifier("read amplifier", (115, 225), "A")
    _decoupling(sheet, front_end, "read amplifier", (100, 252))
    sheet.wire(("reference upper", "2"), ("reference lower", "1"))
    sheet.wire(("read amplifier", "+INA"), (25, 230))
    sheet.wire(("reference clamp", "A"), (52, 230))
    sheet.passive("reference isolation", (132, 225))
    sheet.passive("reference compensation", (92, 202))
    sheet.passive("reference sense", (92, 188))
    sheet.wire(("read amplifier", "-INA"), (78, 188), ("reference sense", "1"))
    sheet.wire(("reference compensation", "1"), (78, 202))
    sheet.wire(("read amplifier", "OUTA"), ("reference isolation", "1"))
    sheet.wire(("reference compensation", "2"), (124, 225))
    sheet.wire(("reference sense", "2"), (155, 225))
    sheet.passive("gate rest isolation", (155, 230), DOWN)
    sheet.passive("gate rest reservoir", (155, 254), DOWN)
    sheet.wire(("gate rest isolation", "1"), (155, 225))
    sheet.wire(("gate rest isolation", "2"), ("gate rest reservoir", "1"))
    sheet.wire(("gate rest isolation", "2"), (155, 250), (168, 250), label=RIGHT)
    sheet.wire(("reference isolation", "2"), (168, 225), label=RIGHT)


def _draw_meter(sheet: Sheet, front_end: FrontEnd) -> None:
    section = front_end.section
    step = parts.with_prefix(Circuit(section).step_a, "A")
    sheet.heading(
        (210, 162),
        "Column current",
        "The selected column is held at REF, and its current flows from SUM to CURRENT.\n"
        f"A step of the meter is {step}. Its I2C address is 0x{section.meter_address:X}.",
    )
    sheet.amplifier("read amplifier", (280, 225), "B", powered=False)
    resistors = [f"feedback {at + 1}" for at in range(len(front_end.values.feedback_ohm))]
    for number, role in enumerate(resistors):
        sheet.passive(role, (247 + 23 * number, 188))
    if len(resistors) == 2:
        sheet.wire((resistors[0], "2"), (resistors[1], "1"))
    sheet.passive("feedback capacitor", (258, 202))
    sheet.wire(("read amplifier", "-INB"), (225, 220), label=LEFT)
    sheet.wire((resistors[0], "1"), (240, 220))
    sheet.wire(("feedback capacitor", "1"), (240, 202))
    left = ("IN-", "IN+", "", "VBUS", "", "VS", "GND")
    sheet.box("meter", (330, 220), 30, left, ("SCL", "SDA", "", "A0", "A1", "", "ALERT"))
    sheet.wire(("read amplifier", "OUTB"), ("meter", "IN-"))
    sheet.wire((resistors[-1], "2"), (295, 225))
    sheet.wire(("feedback capacitor", "2"), (295, 202), (302, 202), label=RIGHT)
    _decoupling(sheet, front_end, "meter", (388, 232))


def _supply_sheet(front_end: FrontEnd) -> Sheet:
    sheet = Sheet("FPGA and supplies", front_end.netlist.placed)
    sheet.heading(
        (15, 18),
        "To the FPGA board",
        f"Pins count as on a Pmod. VCC is the board's own {front_end.section.supply_v:g} "
        "V: never give the front end another.",
    )
    numbers = list(parts.PMOD_PLUG.pins)
    for at, name in enumerate(PMOD_NAMES):
        sheet.box(f"pmod {name}", (55 + 105 * at, 45), 20, numbers[:6], numbers[6:])
    sheet.heading(
        (270, 18),
        "Light and trigger",
        "LIGHT goes to the driver of the light source,\nwhich must stay off up to 0.4 V.",
    )
    sheet.box("light header", (280, 50), 25, (), list(parts.LIGHT_HEADER.pins))

    sheet.heading(
        (15, 105),
        "Levels without a bitstream",
        "These outweigh the pulls of an unconfigured FPGA.\n"
        "Those on ENABLE_N and LIGHT protect the devices: do not fit larger ones.",
    )
    for at, signal in enumerate(RESISTORS):
        sheet.passive(f"{signal} pull", (30 + 32 * at, 135), DOWN)

    sheet.heading(
        (230, 105), "Interlock", "No switch can be selected unless VPOS is on and ENABLE_N is low."
    )
    sheet.passive("VPOS upper load", (245, 132), DOWN)
    sheet.passive("VPOS lower load", (245, 163), DOWN)
    sheet.transistor("interlock", (275, 155))
    sheet.passive("interlock pull", (287, 123), DOWN)
    sheet.wire(("VPOS upper load", "2"), ("VPOS lower load", "1"))
    sheet.wire(("interlock", "G"), (245, 155))
    sheet.wire(("interlock pull", "2"), ("interlock", "D"))
    sheet.wire(("interlock", "D"), (287, 142), (310, 142), label=RIGHT)

    supply_v = front_end.values.gate_supply_v
    sheet.heading(
        (15, 200),
        "Supplies",
        f"VPOS = +{supply_v:g} V and VNEG = -{supply_v:g} V come from a bench supply. The diodes "
        "keep either from reversing while only the other is on.",
    )
    sheet.box("supply terminal", (25, 232), 25, (), list(parts.SUPPLY_TERMINAL.pins))
    roles = ("VPOS reservoir", "VPOS clamp", "VNEG reservoir", "VNEG clamp", "VNEG load")
    for at, role in enumerate((*roles, "VCC reservoir")):
        is_reversed = role == "VNEG clamp"
        start = 95 + 35 * at, 250 if is_reversed else 235
        sheet.passive(role, start, UP if is_reversed else DOWN)
    return sheet


def _register_sheets(front_end: FrontEnd) -> list[Sheet]:
    sheets = []
    for number, role in enumerate(_roles(front_end, "shift register")):
        row, column = divmod(number % (REGISTERS_ACROSS * REGISTERS_DOWN), REGISTERS_ACROSS)
        if not (row or column):
            sheet = Sheet("Selection", front_end.netlist.placed)
            sheets.append(sheet)
            sheet.heading(
                (15, 18),
                "The chain of shift registers",
                "It runs from SHIFT_DATA to SHIFT_RETURN. While OE_N is high the outputs are open, "
                "and the resistors at the switches pull every select low.",
            )
        x, y = 48 + 98 * column, 40 + 80 * row
        left = ("SER", "SRCLK", "RCLK", "OE", "", "SRCLR", "VCC", "GND")
        sheet.box(role, (x, y), 26, left, (*parts.SHIFT_OUTPUTS, "", "QH'"))
        _decoupling(sheet, front_end, role, (x - 24, y + 50))
    return sheets


def _switch_sheets(front_end: FrontEnd, name: str, title: str) -> list[Sheet]:
    placed = front_end.netlist.placed
    sheets = []
    for number, role in enumerate(_roles(front_end, name)):
        row = number % SWITCHES_A_SHEET
        if not row:
            sheet = Sheet(title, placed)
            sheets.append(sheet)
            sheet.heading(
                (15, 16),
                title,
                "Each is drawn at rest, with its select low. The resistor to REF holds a line "
                "while its switch has no supply.",
            )
        y = 36 + 49 * row
        for channel in range(1, parts.SWITCH_CHANNELS + 1):
            x = 42 + 80 * (channel - 1)
            line = placed[role].nets[f"D{channel}"]
            sheet.changeover(role, channel, (x, y))
            if line in front_end.lines:
                sheet.passive(f"{line} select pull", (x - 8, y + 19), DOWN)
                sheet.wire((role, f"SEL{channel}"), (x - 11, y + 15), label=LEFT)
                sheet.wire((f"{line} select pull", "1"), (x - 8, y + 15))
                sheet.passive(f"{line} bleeder", (x + 24, y + 12), DOWN)
                sheet.wire((role, f"D{channel}"), (x + 28, y + 6), label=RIGHT)
                sheet.wire((f"{line} bleeder", "1"), (x + 24, y + 6))
        sheet.box(role, (345, y), 14, ("VDD", "GND", "VSS", "NC"), ())
        _decoupling(sheet, front_end, role, (374, y + 5))
    return sheets


def _socket_sheet(front_end: FrontEnd) -> Sheet:
    placed = front_end.netlist.placed
    sheet = Sheet("Sockets for the array", placed)
    sheet.heading(
        (15, 18),
        "To the carrier that holds the array",
        "A cell's drain goes to its ROW and its source to its COL. G2_3 is the gate of the cell in "
        "row 2 and column 3; a name with H is a second gate.\n"
        "To calibrate, fit a carrier with resistors in place of the cells, and "
        "one more from COL0 to GND.",
    )
    for at, role in enumerate(("line socket", *_roles(front_end, "gate socket"))):
        pins = list(placed[role].part.pins)
        sheet.box(role, (55 + 120 * at, 50), 40, pins[0::2], pins[1::2])
    return sheet
