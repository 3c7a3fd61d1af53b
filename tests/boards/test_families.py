"""The PLLs of the Gowin and Xilinx families against their makers' limits, and the Gowin's flow."""

import importlib.util

import pytest
from amaranth import Cat, Elaboratable, Module, Signal
from command import error
from litex.soc.cores.clock.gowin_gw2a import GW2APLL
from litex.soc.cores.clock.xilinx_s7 import S7MMCM

from trispike.boards.build import build_top
from trispike.boards.catalogue import BOARDS
from trispike.boards.families import gowin, xilinx
from trispike.boards.memories import place
from trispike.boards.top import Top, status_leds
from trispike.hdl.lib.memory import memory
from trispike.support import extras


def is_within(value, ends):
    return ends[0] <= value <= ends[1]


@pytest.mark.parametrize("crystal_hz", [12e6, 25e6, 33.333e6, 100e6, 125e6, 156e6, 200e6])
def test_every_setting_of_the_mmcm_is_within_litexs_limits(crystal_hz):
    limits = S7MMCM(speedgrade=-1)
    for clock_hz, setting in xilinx.clocks(crystal_hz).items():
        reference_hz = crystal_hz / setting.crystal_divider
        assert is_within(reference_hz, limits.clkin_freq_range)
        assert is_within(reference_hz * setting.multiple, limits.vco_freq_range)
        assert setting.multiple in range(*limits.clkfbout_mult_frange)
        assert setting.divider in range(*limits.clkout_divide_range)
        assert clock_hz == pytest.approx(reference_hz * setting.multiple / setting.divider)


def test_every_setting_of_the_rpll_is_within_litexs_limits():
    device = "GW2A-LV18PG256C8/I7"
    clocks = gowin.clocks(27e6)
    assert {27e6, 54e6, 72e6, 81e6} <= clocks.keys()
    for clock_hz, setting in clocks.items():
        assert is_within(27e6 / setting.crystal_divider, GW2APLL.get_pfd_freq_range(device))
        assert is_within(clock_hz * setting.oscillator_ratio, GW2APLL.get_vco_freq_range(device))
        assert clock_hz == pytest.approx(27e6 * setting.multiple / setting.crystal_divider)


def test_the_gowin_extra_is_asked_for_before_any_work(monkeypatch, tmp_path):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    message = error("build", "tiny", "--board", "tang-primer-20k", "-o", tmp_path)
    assert 'pip install ".[gowin]"' in message and "Estimate" not in message


class OneOfEach(Elaboratable):
    """In place of a system, whose routing takes minutes: a block RAM and a multiplier."""

    def __init__(self):
        self.rx, self.tx, self.busy = Signal(), Signal(), Signal()

    def elaborate(self, platform):
        m, bits, product = Module(), Signal(30), Signal(32)
        store, fetch = memory(m, "items", 16, 1024)
        m.d.comb += [store.addr.eq(bits), store.data.eq(bits[10:]), store.en.eq(bits[-1])]
        m.d.comb += fetch.addr.eq(bits[5:])
        m.d.sync += [bits.eq(Cat(self.rx, bits)), product.eq(fetch.data * bits[:16])]
        m.d.sync += self.tx.eq(product.xor())
        return m


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("apycula"), reason="needs the gowin extra")
def test_the_gowin_tools_make_a_bitstream(tmp_path):
    board = BOARDS["tang-primer-20k"]
    top = Top(board, board.default_clock_hz, OneOfEach(), status_leds)
    built = build_top(top, tmp_path, place([], board, is_folded=False))
    assert (built.resources["block_rams"], built.resources["multipliers"]) == (1, 1)
    gw2a_18_idcode = f"{0x0000081B:032b}"  # as openFPGALoader knows the chip
    assert gw2a_18_idcode in "".join(built.bitstream.read_text().splitlines()[:10])
