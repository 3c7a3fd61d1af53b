import pytest
from amaranth.sim import Simulator

from trispike.hdl.array.loader import Loader
from trispike.model.array.circuit import Circuit
from trispike.model.array.section import ArraySection


@pytest.mark.parametrize(
    ("wiring", "gates", "expected"),
    [
        # From the FPGA's end: 2 rows, 3 columns, and the gates.
        ("cell", 1, "01 101 000101 000000 0000000"),
        ("cell", 2, "01 101 000000 000101 0000000"),
        ("line", 2, "01 101 000 101 00000"),
        ("global", 1, "01 101 1 0 0"),
    ],
)
def test_what_reaches_the_chips(wiring, gates, expected):
    section = ArraySection(rows=2, columns=3, gate_wiring=wiring, gates_per_cell=2)
    loader, chain, frames = Loader(Circuit(section), 12e6), [], ["", ""]
    pins = loader.pins

    async def bench(ctx):
        setting = {"rows": 0b10, "columns": 0b101, "code": -1552, "gates": gates, "drive": 1}
        ctx.set(loader.setting, setting)
        ctx.set(loader.start, 1)
        shift_clock, dac_sclk = 0, 1
        while not ctx.get(loader.done):
            await ctx.tick()
            if ctx.get(pins.shift_clock) > shift_clock:
                chain.insert(0, str(ctx.get(pins.shift_data)))
            if ctx.get(pins.dac_sclk) < dac_sclk and not ctx.get(pins.dac_sync_n):
                frames[0] += str(ctx.get(pins.gate_din))
                frames[1] += str(ctx.get(pins.read_din))
            shift_clock, dac_sclk = ctx.get(pins.shift_clock), ctx.get(pins.dac_sclk)

    simulator = Simulator(loader)
    simulator.add_clock(1 / 12e6)
    simulator.add_testbench(bench)
    simulator.run()
    assert "".join(chain[:-2]) == expected.replace(" ", "")
    # -5 V behind a gain of 4 is 0.4 V of 3.3; the read voltage is 0.1 V above the middle.
    assert [int(frame, 2) for frame in frames] == [496 << 2, 2172 << 2]
