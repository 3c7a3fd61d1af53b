"""The chips' models object to what their data sheets forbid."""

import pytest
from array_rigs import bare_board, hybrid

from trispike.sim.array.board import PIN_ORDER, Defects, RuleError

IDLE = dict.fromkeys(PIN_ORDER, 0) | {"dac_sclk": 1, "dac_sync_n": 1, "enable_n": 1}


def dac_frame(half_ns=30, word=0x2000, bits=16):
    changes = [(200, {"dac_sync_n": 0})]
    for bit in range(15, 15 - bits, -1):
        level = word >> bit & 1
        changes.append((half_ns, {"dac_sclk": 1, "gate_din": level, "read_din": level}))
        changes.append((half_ns, {"dac_sclk": 0}))
    return [*changes, (half_ns, {"dac_sync_n": 1, "dac_sclk": 1})]


def i2c_bits(low_ns=1300, high_ns=1200, hold_ns=600):
    changes = [(5000, {"sda_pull": 1}), (hold_ns, {"scl_pull": 1})]
    return changes + [(low_ns, {"scl_pull": 0}), (high_ns, {"scl_pull": 1})] * 2


LATCH = [(300, {"shift_latch": 1}), (300, {"shift_latch": 0})]
CLOSE = [(20_000, {"enable_n": 0})]
STOP = [(1300, {"scl_pull": 0}), (600, {"sda_pull": 0})]
CASES = [
    (dac_frame() + LATCH + CLOSE + i2c_bits() + STOP + [(1300, {"sda_pull": 1})], None),
    (dac_frame(half_ns=20), "SCLK .* under 25 ns"),
    (dac_frame(word=0x6000), "powered down"),
    ([*dac_frame(), (40, {"dac_sync_n": 0})], "SYNC high"),
    (LATCH + CLOSE, "before the DACs settled"),
    (dac_frame(bits=15) + LATCH + CLOSE, "before the DACs settled"),
    (dac_frame() + LATCH + [(10_000, {"enable_n": 0})], "before the DACs settled"),
    (dac_frame() + CLOSE, "before they were selected"),
    (dac_frame(word=0) + LATCH + CLOSE, "over the limit"),
    (dac_frame() + LATCH + CLOSE + LATCH, "no break"),
    (dac_frame() + LATCH + CLOSE + dac_frame(), "no break"),
    ([(300, {"shift_data": 1}), (50, {"shift_clock": 1})], "74HC595: data set-up"),
    (i2c_bits(low_ns=1250, high_ns=1250), "SCL low"),
    (i2c_bits(low_ns=2000, high_ns=500), "SCL high"),
    (i2c_bits(low_ns=1300, high_ns=700), "above 400 kHz"),
    (i2c_bits(hold_ns=500), "start held"),
    (i2c_bits() + STOP + [(1000, {"sda_pull": 1})], "bus free"),
]


@pytest.mark.parametrize(("changes", "rule"), CASES)
def test_waveforms(changes, rule):
    def play():
        levels, time_ns = dict(IDLE), 10**9
        for delay_ns, change in changes:
            levels, time_ns = levels | change, time_ns + delay_ns
            board.force_pins(time_ns / 1e9, levels)

    with bare_board(hybrid()) as (board, _):
        if rule is None:
            play()
        else:
            with pytest.raises(RuleError, match=rule):
                play()


def test_the_controller_at_too_fast_a_clock_breaks_a_rule():
    with bare_board(hybrid(), Defects(clock_factor=1.05)) as (_, instrument):
        with pytest.raises(RuleError, match=r"INA226|settled"):
            instrument.scan()
