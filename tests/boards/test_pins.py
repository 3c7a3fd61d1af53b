"""`--pin`, for the serial link and the array's front end."""

import pytest
from array_rigs import preset
from command import error

from trispike.boards.array_build import SIGNALS, array_places
from trispike.boards.catalogue import board_of
from trispike.support.errors import InputError


def places(board, pins=None):
    return array_places(board_of(preset(), board, pins))


@pytest.mark.parametrize("board", ["arty-a7", "tang-primer-20k", "ecpix5-85f"])
def test_a_board_with_pmods_takes_the_icebreakers_cable(board):
    assert places(board) == places("icebreaker")
    assert places(board)["enable_n"] == "pmod_1:7"


def test_every_ulx3s_has_the_same_pins():
    assert places("amaranth_boards.ulx3s:ULX3S_45F_Platform") == places("ulx3s-85f")


def test_a_named_pin_moves_only_its_signal():
    moved = places("arty-a7", {"Light": "PMOD_3:1", "sda": "v17"})
    assert moved == places("arty-a7") | {"light": "pmod_3:1", "sda": "V17"}


def test_a_board_without_pmods_needs_every_pin_named():
    named = {name: f"A{number}" for number, name in enumerate(SIGNALS, 1)}
    assert places("colorlight-5a-75b", named) == named
    del named["scl"]
    with pytest.raises(InputError, match=r"give --pin SIGNAL=PLACE for scl$"):
        places("colorlight-5a-75b", named)


@pytest.mark.parametrize(
    ("design", "pins", "cause"),
    [
        ("tiny", ["rx"], "takes SIGNAL=PLACE"),
        ("tiny", ["rx=G13"], "needs both its pins"),
        ("tiny", ["rx=G13", "RX=B11"], "two places"),
        ("tiny", ["light=G13"], "the design has none"),
        ("array-6x6", ["ligth=G13"], "did you mean light"),
        ("array-6x6", ["light=pmod_0:5"], "these pins do: 1, 2, 3, 4, 7, 8, 9, 10"),
        ("array-6x6", ["light=pmod_9:1"], "one of pmod_0, pmod_1"),
        ("array-6x6", ["light=G13 [exec ls]"], "neither a pin of the chip"),
        ("array-6x6", ["light="], "neither a pin of the chip"),
    ],
)
def test_a_pin_that_cannot_be_is_refused(design, pins, cause, tmp_path):
    options = [word for each in pins for word in ("--pin", each)]
    assert cause in error("build", design, "--board", "arty-a7", *options, "-o", tmp_path)
    assert not list(tmp_path.iterdir())
