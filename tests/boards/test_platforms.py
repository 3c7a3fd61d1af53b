"""Boards that the package does not know."""

import pytest
from command import error

from trispike.boards.catalogue import board_of, target_of
from trispike.model.design_file import load_design

TINY = load_design("tiny")


def test_a_platform_says_all_that_a_build_needs(pytestconfig):
    board = board_of(TINY, f"{pytestconfig.rootpath}/examples/boards/ecpix5.py:ECPIX5")
    assert board.device_arguments == "--um5g-45k --package CABGA554 --speed 8"
    assert (board.crystal_hz, board.loader_arguments) == (100e6, "-b ecpix5")
    assert (board.available.block_rams, target_of(TINY, board).clock_hz) == (108, 75e6)


def test_a_small_ice40_gets_the_sequential_engine():
    board = board_of(TINY, "amaranth_boards.icebreaker:ICEBreakerPlatform")
    assert target_of(TINY, board).compact and board.default_clock_hz == 12e6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["amaranth_boards.arty_a7:ArtyA7_35Platform"], "builds for ECP5 and iCE40UP5K"),
        (["amaranth_boards.orangecrab_r0_2:OrangeCrabR0_2_85FPlatform"], "resource uart 0"),
        (["amaranth_boards.ecpix5:ECPIX5Platform"], "ECPIX5"),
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
