"""The front end's circuit, as its three files have it."""

import csv
import subprocess
import sys
from collections import defaultdict

import pytest
from amaranth import Module, Signal
from amaranth.sim import Simulator
from command import error, overrides, result
from simp_sexp import Sexp

from trispike.boards.array_build import RESISTORS, SIGNALS, WIRINGS
from trispike.boards.circuit import parts
from trispike.boards.circuit.description import describe
from trispike.boards.circuit.drawing import Sheet
from trispike.boards.circuit.schematic import draw_sheets
from trispike.boards.circuit.values import values_of
from trispike.hdl.array.loader import setting_layout, switches_of
from trispike.model.array.circuit import Circuit
from trispike.model.array.section import ArraySection

LOW_GAIN = {"min_gate_v": -1.5, "max_gate_v": 1.5, "potentiate_v": 1, "depress_v": -1}
OTHERS = [
    ArraySection(rows=1, columns=1, gate_wiring="global", feedback_ohm=1e4, meter_address=0x4E),
    ArraySection(rows=2, columns=3, gates_per_cell=2, gate_gain=1, **LOW_GAIN),
    ArraySection(rows=3, columns=2, gate_wiring="line", gate_gain=7),
]
# What each of the gateware's pins must reach, by the makers' numbers and pin numbers.
REACHES = {
    "dac_sync_n": {("DAC7311IDCKR", "1")},
    "dac_sclk": {("DAC7311IDCKR", "2")},
    "gate_din": {("DAC7311IDCKR", "3")},
    "read_din": {("DAC7311IDCKR", "3")},
    "sda": {("INA226AIDGSR", "4")},
    "scl": {("INA226AIDGSR", "5")},
    "shift_return": {("MC74HC595ADR2G", "9")},
    "shift_clock": {("MC74HC595ADR2G", "11")},
    "shift_latch": {("MC74HC595ADR2G", "12")},
    "shift_data": {("MC74HC595ADR2G", "14")},
    "enable_n": {("BSS138", "2")},
    "light": {("TSW-103-07-G-S", "1")},
    "trigger": {("TSW-103-07-G-S", "3")},
}


class KicadNetlist:
    """Read from the file, without the code that wrote it."""

    def __init__(self, text):
        def named(node, name):
            return [each for each in node if isinstance(each, list) and each[0] == name]

        def value(node, name):
            return str(named(node, name)[0][1])

        tree = Sexp(text)
        components = named(named(tree, "components")[0], "comp")
        self.values = {value(each, "ref"): value(each, "value") for each in components}
        self.numbers = {
            value(each, "ref"): value(named(each, "libsource")[0], "part") for each in components
        }
        self.pins = {
            value(net, "name"): [(value(n, "ref"), value(n, "pin")) for n in named(net, "node")]
            for net in named(named(tree, "nets")[0], "net")
        }
        self.nets = {pin: net for net, pins in self.pins.items() for pin in pins}

    def on(self, net, number):
        return [pin for pin in self.pins[net] if self.numbers[pin[0]].startswith(number)]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("circuit")
    files = result("array", "circuit", "-o", folder)
    with (folder / "parts.csv").open(encoding="utf-8") as file:
        listed = list(csv.DictReader(file))
    return files, KicadNetlist((folder / "front_end.net").read_text(encoding="utf-8")), listed


def test_the_nets_agree_with_the_gatewares_pin_table(written):
    netlist = written[1]
    plugs = [ref for ref, value in netlist.values.items() if value.startswith("Pmod")]
    for signal, (_, pmod, pin) in zip(SIGNALS, WIRINGS["icebreaker"].places, strict=True):
        net = netlist.nets[plugs[pmod], pin]
        others = [(ref, at) for ref, at in netlist.pins[net] if ref not in plugs]
        assert {(netlist.numbers[r], at) for r, at in others if r[0] != "R"} == REACHES[signal]
        pulls = [
            (netlist.values[ref], netlist.nets[ref, "1" if at == "2" else "2"])
            for ref, at in others
            if ref[0] == "R"
        ]
        ohm, pulls_up = RESISTORS.get(signal, (None, None))
        assert pulls == ([(f"{ohm / 1e3:g}k", "VCC" if pulls_up else "GND")] if ohm else [])
    for plug in plugs:
        assert [netlist.nets[plug, pin] for pin in ("5", "6", "11", "12")] == ["GND", "VCC"] * 2


def switches_closed(section, **setting):
    """The places in the chain at which the gateware sends a one."""
    circuit, m, found = Circuit(section), Module(), []
    chain = Signal(circuit.chain_bits)
    m.d.comb += chain.eq(switches_of(circuit, Signal(setting_layout(circuit), init=setting)))

    async def look(context):
        found.extend(at for at in range(len(chain)) if context.get(chain[at]))

    simulator = Simulator(m)
    simulator.add_testbench(look)
    simulator.run()
    return found


@pytest.mark.parametrize(
    ("section", "gates", "gate"),
    [
        (ArraySection(rows=3, columns=4), 1, "G1_2"),
        (OTHERS[1], 2, "H1_2"),
        (ArraySection(rows=2, columns=3, gate_wiring="line"), 1, "G_COL2"),
    ],
)
def test_the_gatewares_selection_reaches_the_cell_that_it_means(section, gates, gate):
    netlist, selects, net = KicadNetlist(describe(section).netlist.for_kicad()), [], "SHIFT_DATA"
    while net != "SHIFT_RETURN":
        (register,) = [ref for ref, pin in netlist.on(net, "MC74HC595") if pin == "14"]
        selects += [netlist.nets.get((register, str(pin))) for pin in (15, 1, 2, 3, 4, 5, 6, 7)]
        net = netlist.nets[register, "9"]
    # For each select's pin, those of its switch's line, its high way and its low way.
    ways = {"1": (3, 2, 4), "10": (8, 9, 7), "11": (13, 12, 14), "20": (18, 19, 17)}
    joined = set()
    for place in switches_closed(section, rows=0b10, columns=0b100, gates=gates, drive=1):
        ((switch, pin),) = netlist.on(selects[place], ("TMUX1134", "ADG1434"))
        joined.add(tuple(netlist.nets[switch, str(way)] for way in ways[pin]))
    assert joined == {
        ("ROW1", "READ", "REF"),
        ("COL2", "SUM", "REF"),
        (gate, "GATE_DRIVE", "GATE_REST"),
    }
    assert all(netlist.on(line, "SSW") for line, _, _ in joined)


def test_the_parts_list_has_every_part_once_with_its_number_and_source(written):
    files, netlist, listed = written
    references = [(ref, row["part number"]) for row in listed for ref in row["references"].split()]
    assert sorted(references) == sorted(netlist.numbers.items())
    assert sum(int(row["quantity"]) for row in listed) == files["part_count"]
    assert all(row["maker"] and row["source"] and ":" in row["footprint"] for row in listed)


@pytest.mark.parametrize(
    ("part", "number"),
    [
        (parts.resistor(24.9e3, is_precise=True), "RT0603BRD0724K9L"),
        (parts.resistor(2e6, is_precise=True), "RC0603FR-072ML"),
        (parts.resistor(100), "RC0603FR-07100RL"),
        (parts.capacitor(100e-12), "C0603C101J5GACTU"),
        (parts.capacitor(4.7e-12), "C0603C479J5GACTU"),
        (parts.capacitor(10e-6), "C1206C106K3RACTU"),
    ],
)
def test_part_numbers_follow_the_makers_codes(part, number):
    assert part.number == number


@pytest.mark.parametrize("section", OTHERS)
def test_other_arrays_pass_the_rules_check_and_have_every_pin_drawn(section):
    front_end = describe(section)
    assert front_end.netlist.rule_violations() == []
    drawn = [terminal for sheet in draw_sheets(front_end) for terminal in sheet.ends]
    placed = front_end.netlist.placed
    assert sorted(drawn) == sorted((role, pin) for role in placed for pin in placed[role].nets)
    supplies = defaultdict(int)
    for each in placed.values():
        if each.part.prefix == "U":
            for pin, use in each.part.pins.items():
                supplies[each.nets[pin]] += use == parts.Use.POWER
        elif each.part.name == "100nF":
            supplies[each.nets["1"]] -= 1
    assert [supplies[net] for net in ("VCC", "VPOS", "VNEG")] == [0, 0, 0]


def test_the_meter_is_strapped_to_its_address():
    meter = describe(OTHERS[0]).netlist.placed["meter"].nets
    assert (meter["A1"], meter["A0"]) == ("SCL", "SDA")  # 1001110 in the data sheet's table


def test_the_rules_check_finds_a_clash_and_a_forgotten_pin():
    netlist = describe(OTHERS[0]).netlist
    netlist.add("third", parts.DAC, {"VOUT": "READ", "AVDD": "VCC", "GND": "GND"})
    found = " ".join(netlist.rule_violations())
    assert "conflict on net READ" in found and "Unconnected pin" in found


def test_a_drawing_cannot_join_two_nets():
    sheet = Sheet("", describe(OTHERS[0]).netlist.placed)
    sheet.passive("gain upper", (0, 0))
    with pytest.raises(AssertionError, match="not on one net"):
        sheet.wire(("gain upper", "1"), ("gain upper", "2"))


@pytest.mark.parametrize("gain", [0.1, 0.5, 1, 1.49, 1.5, 3.3, 4, 7.4])
@pytest.mark.parametrize("feedback_ohm", [1234, 25e3, 777e3])
def test_real_values_come_close_to_the_designs(gain, feedback_ohm):
    limits = dict.fromkeys(LOW_GAIN, 0)
    section = ArraySection(gate_gain=gain, feedback_ohm=feedback_ohm, settle_s=1e-4, **limits)
    values = values_of(section)
    made = 1 + values.gain_ohm[0] / values.gain_ohm[1]
    if values.attenuator_ohm:
        made *= values.attenuator_ohm / (values.attenuator_ohm + 10e3)
    assert made == pytest.approx(gain, rel=2e-3)
    assert sum(values.feedback_ohm) == pytest.approx(feedback_ohm, rel=5e-4)
    assert 10 * feedback_ohm * values.feedback_f <= 1.000001e-4
    assert values.gate_supply_v >= 1.65 * (1 + gain) + 1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"gate_gain": 25, "max_gate_v": 40, "min_gate_v": -40}, "no listed part can switch"),
        ({"feedback_ohm": 1e9}, "largest listed resistor"),
        ({"feedback_ohm": 100}, "would drop more than 1%"),
        ({"feedback_ohm": 5e6}, "must be at least 5e-05"),
        ({"settle_s": 0}, "too short"),
        ({"seed": 2}, "no bearing"),
    ],
)
def test_values_that_no_part_can_meet_are_refused(tmp_path, keys, cause):
    keys = {f"array.{key}": value for key, value in keys.items()}
    assert cause in error("array", "circuit", "-o", tmp_path / "out", *overrides(keys))
    assert not list(tmp_path.iterdir())


def test_an_edited_file_stops_all_three(tmp_path):
    (tmp_path / "parts.csv").write_text("my own prices")
    assert "would be lost" in error("array", "circuit", "-o", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["parts.csv"]
    assert "no [array] table" in error("array", "circuit", "--design", "tiny", "-o", tmp_path)


def test_skidl_leaves_the_working_folder_and_the_terminal_alone(tmp_path):
    script = "from trispike.boards.circuit.netlist import Netlist; Netlist([]).rule_violations()"
    (tmp_path / "mine.py").write_text(script)
    (tmp_path / "mine.log").write_text("my notes")
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.log", "mine.py"]
    assert (tmp_path / "mine.log").read_text() == "my notes"
