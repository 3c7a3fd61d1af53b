"""Boards that the package does not know."""

import re

import pytest
from command import error
from draws import SMALL

from trispike.boards.catalogue import board_of, target_of
from trispike.boards.top import Top, status_leds
from trispike.boards.usb_serial import check_baud
from trispike.hdl.link.serial_system import SerialSystem
from trispike.hdl.system import System
from trispike.model.design.file import load_design
from trispike.support.errors import InputError

TINY = load_design("tiny")


def test_a_platform_says_all_that_a_build_needs(pytestconfig):
    board = board_of(TINY, f"{pytestconfig.rootpath}/examples/boards/ecpix5.py:ECPIX5")
    arguments = board.family.tools.router_arguments(board.platform())
    assert "--um5g-45k --package CABGA554 --speed 8" in arguments
    assert (board.crystal_hz, board.loader_arguments) == (100e6, "-b ecpix5")
    assert (board.available.block_rams, target_of(TINY, board).clock_hz) == (108, 75e6)


def test_a_small_ice40_gets_the_sequential_engine():
    board = board_of(TINY, "amaranth_boards.icebreaker:ICEBreakerPlatform")
    assert target_of(TINY, board).compact and board.default_clock_hz == 12e6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["amaranth_boards.atlys:AtlysPlatform"], "GW2A-18 and Xilinx 7 series"),
        (["amaranth_boards.microzed_z010:MicroZedZ010Platform"], "has no clock"),
        (["amaranth_boards.orangecrab_r0_2:OrangeCrabR0_2_85FPlatform"], "resource uart 0"),
        (["amaranth_boards.ecpix5:ECPIX5Platform"], "ECPIX5"),
        (["amaranth_boards.tang_nano:TangNanoPlatform"], "has the FPGA GW1N-"),
        (["missing.py:Board"], "cannot load missing.py"),
        (["amaranth_boards.ecpix5:ECPIX585Platform", "--program"], "openfpgaloader = "),
    ],
)
def test_what_a_platform_lacks_is_named(options, cause, tmp_path):
    assert cause in error("build", "tiny", "-o", tmp_path, "--board", *options)


def test_a_design_file_cannot_run_code(tmp_path):
    (tmp_path / "board.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "d.toml").write_text(f'[hardware]\nboard = "{tmp_path}/board.py:Board"')
    assert "after build --board" in error("build", tmp_path / "d.toml", "-o", tmp_path)
    assert not (tmp_path / "ran").exists()


def prepared(board_name, baud=1_000_000):
    """The top module's netlist and constraints, with a core of no interest in it."""
    design = load_design("tiny", SMALL | {"hardware.baud": baud, "hardware.clock_hz": 75e6})
    board = board_of(design, board_name)
    target = target_of(design, board)
    system = SerialSystem(System(target), target.clock_hz, baud)
    plan = board.platform().prepare(Top(board, target.clock_hz, system, status_leds), "top")
    pins = {
        pin: port for port, pin in re.findall(r'COMP "(\S+)" SITE "(\w+)"', plan.files["top.lpf"])
    }
    return plan.files["top.il"], pins


@pytest.mark.parametrize("name", ["ulx3s-85f", "amaranth_boards.ulx3s:ULX3S_45F_Platform"])
def test_the_ulx3s_keeps_its_esp32_from_reloading_the_fpga(name):
    netlist, pins = prepared(name)
    assert (pins["L2"], pins["F1"]) == ("held_high_0__io[0]", "held_high_0__io[1]")
    buffer = netlist.partition("module \\top.held_high\n")[2].partition("\nend\n")[0]
    assert re.search(r"^connect \\o\S* 2'11\nconnect \\oe 1'1", buffer, re.M)


def test_an_led_gives_way_to_the_uart_on_its_pin():
    _, pins = prepared("amaranth_boards.colorlight_5a75b_r7_0:Colorlight_5A75B_R70Platform")
    assert pins["P11"] == "uart_0__tx__io" and "L2" not in pins


@pytest.mark.parametrize(
    ("chip", "baud", "advice"),
    [
        ("FT231X", 2_500_000, "2000000 or 3000000"),
        ("FT231X", 1_750_000, "1500000 or 2000000"),
        ("FT231X", 1_450_000, "1411765 or 1500000"),
        ("FT2232H", 2_950_000, "2909091 or 3000000"),
    ],
)
def test_a_baud_rate_that_the_usb_chip_cannot_make_is_refused(chip, baud, advice):
    with pytest.raises(InputError, match=advice):
        check_baud(chip, baud)
    for usual in (9600, 115_200, 921_600, 1_000_000, 1_500_000, 2_000_000, 3_000_000):
        check_baud(chip, usual)


@pytest.mark.parametrize("preset", ["tiny", "array-6x6"])
def test_build_checks_the_usb_chip(preset, tmp_path):
    keys = ["--set", "hardware.baud=2500000", "--board", "ulx3s-85f"]
    assert "FT231X, cannot make" in error("build", preset, *keys, "-o", tmp_path)
