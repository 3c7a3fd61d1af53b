"""Designs with Ethernet: their pins, their Verilog, and what is refused."""

import re

import pytest
from command import error, overrides, result
from draws import SMALL

from trispike.boards.capacity import estimate
from trispike.boards.catalogue import board_of, target_of
from trispike.boards.top import Top, status_leds
from trispike.hdl.link.ethernet.system import EthernetSystem
from trispike.lab.array.station import open_station
from trispike.model.design.file import load_design
from trispike.support import extras
from trispike.support.errors import InputError

ETHERNET = {"hardware.link": "ethernet"}
ON_ECPIX = ETHERNET | {"hardware.board": "ecpix5-85f"}
PLATFORM = """
from amaranth_boards.ecpix5 import ECPIX545Platform

class Board(ECPIX545Platform):
    resources = [each for each in ECPIX545Platform.resources if each.name != "uart"]
    rgmii_delays_s = {}
"""


# As in litex-boards: clock, control and data, received and then sent; and the delays' taps.
@pytest.mark.parametrize(
    ("name", "wanted", "reset", "delayed"),
    [
        ("ecpix5-85f", "E11 A11 B11 A10 B10 A9 A12 C9 D8 C8 B8 A8", "C13", ["tx_clk"]),
        (
            "colorlight-5a-75b",
            "M1 N6 N1 M5 N5 M6 M2 M3 L1 L3 P2 L4",
            None,
            ["rx_ctl", *["rx_data"] * 4],
        ),
    ],
)
def test_a_board_has_its_pins_and_delays(name, wanted, reset, delayed):
    design = load_design("tiny", SMALL | ETHERNET | {"hardware.board": name})
    board, target = board_of(design), target_of(design)
    top = Top(board, target.clock_hz, EthernetSystem(target, board.phy.delays), status_leds)
    files = board.platform().prepare(top, "top").files
    constraints = files["top.lpf"]
    pins = dict(re.findall(r'COMP "rgmii_0__(\w+__io\S*)" SITE "(\w+)"', constraints))
    ports = ["clk__io", "ctl__io", *(f"data__io[{bit}]" for bit in range(4))]
    assert [pins[f"{way}_{port}"] for way in ("rx", "tx") for port in ports] == wanted.split()
    assert pins.get("rst_n__io") == reset and "uart" not in constraints
    assert re.search(r'FREQUENCY PORT "rgmii_0__rx_clk__io" 125000000', constraints)
    assert len(re.findall(r"rx_data\S+ .*PULLMODE=UP", constraints)) == (4 if reset else 0)
    cells = re.findall(r"DELAYG #\(.*?\n\);", files["trispike_liteeth.v"], re.S)
    found = [re.search(r"rgmii_(\w+)", each)[1] for each in cells if "7'd80" in each]
    assert len(cells) == 11 and sorted(found) == delayed


def test_generate_writes_the_top_and_its_stack(tmp_path):
    generated = result("generate", "tiny", *overrides(SMALL | ON_ECPIX), "-o", tmp_path)
    assert generated["top"] == "trispike_ethernet"
    assert "trispike_liteeth stack" in (tmp_path / "trispike_ethernet.v").read_text()
    stack = (tmp_path / "trispike_liteeth.v").read_text()
    assert "module trispike_liteeth" in stack and not re.search(r"\d{4}-\d\d-\d\d", stack)


def test_the_estimate_counts_liteeth():
    serial, ethernet = (
        estimate(target_of(design), board_of(design))
        for design in (load_design("tiny", SMALL), load_design("tiny", SMALL | ON_ECPIX))
    )
    assert 2500 < ethernet.luts - serial.luts < 5500
    assert ethernet.block_rams <= serial.block_rams


@pytest.mark.parametrize(
    ("preset", "keys", "cause"),
    [
        ("tiny", ETHERNET, "the ulx3s-85f has none"),
        ("mnist-ice", ETHERNET, "the icebreaker has none"),
        ("array-6x6", ON_ECPIX, "cannot have Ethernet"),
        ("tiny", ON_ECPIX | {"hardware.clock_hz": 25e6}, "at least 40e6"),
        ("tiny", ON_ECPIX | {"hardware.baud": 9600}, "hardware.baud has no effect"),
        ("tiny", {"hardware.address": "10.0.0.2/24"}, "hardware.address has no effect"),
        ("tiny", ON_ECPIX | {"hardware.address": "10.0.0.2"}, "a prefix from /8 to /30"),
        ("tiny", ON_ECPIX | {"hardware.address": "10.0.0.2/0"}, "a prefix from /8 to /30"),
        ("tiny", ON_ECPIX | {"hardware.address": "board.local"}, "an IPv4 address"),
        ("tiny", ON_ECPIX | {"hardware.address": "10.0.0.255/24"}, "not one that a host can"),
        ("tiny", ON_ECPIX | {"hardware.address": "224.0.0.2/24"}, "not one that a host can"),
    ],
)
def test_what_cannot_have_ethernet_is_refused(preset, keys, cause, tmp_path):
    for command in ("build", "generate"):
        assert cause in error(command, preset, *overrides(keys), "-o", tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_array_is_never_reached_over_ethernet():
    with pytest.raises(InputError, match="never on Ethernet"):
        with open_station(load_design("array-6x6"), on="udp://"):
            pass


def test_axi_and_ethernet_exclude_each_other(tmp_path):
    arguments = ["generate", "tiny", *overrides(SMALL | ON_ECPIX), "-o", tmp_path]
    assert "two ways to the core" in error(*arguments, "--interface", "axi")


def test_the_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    for command in ("build", "generate"):
        assert "[ethernet]" in error(command, "tiny", *overrides(SMALL | ON_ECPIX), "-o", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_users_board_needs_no_uart(tmp_path):
    file = tmp_path / "board.py"
    arguments = ["build", "tiny", "-o", tmp_path, "--board", f"{file}:Board"]
    file.write_text(PLATFORM.format("(0, 1e-9)"))
    design = load_design("tiny", SMALL | ETHERNET)
    board = board_of(design, f"{file}:Board")
    assert board.phy.delays == (0, 1e-9) and target_of(design, board).address
    assert "has no resource uart 0" in error(*arguments)
    file.write_text(PLATFORM.format("(2, 0)"))
    assert "rgmii_delays_s must be two times" in error(*arguments)


@pytest.mark.long
def test_tiny_meets_timing_on_the_colorlight(tmp_path):
    arguments = ["tiny", *overrides(ETHERNET), "--board", "colorlight-5a-75b", "-o", tmp_path]
    built = result("build", *arguments)
    assert built["fmax_mhz"] >= built["clock_mhz"] and (tmp_path / "trispike.bit").exists()
