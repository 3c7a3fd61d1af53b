from pathlib import Path

import pytest
from array_rigs import digits, preset

from trispike.boards.array_build import SIGNALS, WIRINGS, build_array
from trispike.model.design.file import changed
from trispike.support.errors import InputError


@pytest.mark.parametrize(
    "board",
    [
        pytest.param("icebreaker", marks=pytest.mark.slow),
        pytest.param("ulx3s-85f", marks=pytest.mark.long),
    ],
)
def test_a_bitstream_that_carries_a_network_meets_timing(board, tmp_path):
    built = build_array(changed(preset(), {"hardware": {"board": board}}), tmp_path, digits()[0])
    assert built.bitstream.stat().st_size > 50_000
    assert built.fmax_mhz >= built.clock_mhz
    assert built.resources["block_rams"] >= 3  # the program and the memory are not logic


def test_a_network_that_the_memory_cannot_carry_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"array.memory_words must be at least"):
        build_array(preset(memory_words=512), tmp_path, digits()[0])


def test_the_manual_has_the_pins_of_the_build():
    manual = (Path(__file__).parents[2] / "docs/guides/array-hardware.md").read_text()
    for name, (_, pmod, pin), (_, _, pair) in zip(
        SIGNALS, WIRINGS["icebreaker"].places, WIRINGS["ulx3s-85f"].places, strict=True
    ):
        header = f"G{'P' if pair[-1] == '+' else 'N'}{pair[:-1]}"
        assert f"| `{name}` | 1{'AB'[pmod]}.{pin} | {header} |" in manual
