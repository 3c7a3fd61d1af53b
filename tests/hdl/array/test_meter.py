"""The meter's I2C against cocotbext-i2c, a peer that is not ours."""

from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, with_timeout
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner
from cocotbext.i2c import I2cDevice

WRAPPER = """
module bench(input clk, rst, start, input [2:0] kind, input scl_o, sda_o,
             output busy, output [15:0] value, output scl, sda);
  wire scl_pull, sda_pull;
  assign scl = scl_o & !scl_pull, sda = sda_o & !sda_pull;
  meter meter(.clk(clk), .rst(rst), .start(start), .kind(kind), .busy(busy), .value(value),
              .pins_scl_pull(scl_pull), .pins_sda_pull(sda_pull), .pins_scl(scl), .pins_sda(sda));
endmodule
"""


class Registers(I2cDevice):
    addr, words = 0x45, {0x01: 0xFE0C, 0x02: 0x0528, 0x06: 0x0008, 0xFE: 0x5449}

    def handle_start(self):
        self.is_first, self.sent = True, 0

    async def handle_write(self, data):
        self.written.append(data)
        self.pointer, self.is_first = data if self.is_first else self.pointer, False

    async def handle_read(self):
        self.sent += 1
        return self.words[self.pointer].to_bytes(2, "big")[self.sent - 1]


@cocotb.test()
async def readings(dut):
    cocotb.start_soon(Clock(dut.clk, 80, "ns").start())
    dut.rst.value, dut.start.value = 1, 0
    peer = Registers(sda=dut.sda, sda_o=dut.sda_o, scl=dut.scl, scl_o=dut.scl_o)
    await ClockCycles(dut.clk, 3)
    dut.rst.value = 0
    for kind, written, value in (
        (1, [0x00, 0x42, 0x01, 0x06, 0x01], -500),
        (2, [0x00, 0x42, 0x02, 0x06, 0x02], 0x0528),
        (4, [0xFE], 0x5449),
    ):
        peer.written, dut.kind.value, dut.start.value = [], kind, 1
        await ClockCycles(dut.clk, 2)
        dut.start.value = 0
        await with_timeout(FallingEdge(dut.busy), 2, "ms")
        assert (peer.written, dut.value.value.to_signed()) == (written, value)


def test_an_independent_peer_understands_the_meter(tmp_path, monkeypatch):
    from trispike.hdl.array.meter import Meter
    from trispike.hdl.lib.verilog import to_files
    from trispike.model.array.circuit import Circuit
    from trispike.model.array.section import ArraySection
    from trispike.sim.cocotb_run import simulator_environment

    meter = Meter(Circuit(ArraySection(meter_address=0x45, averages=4)), 12.5e6)
    source = tmp_path / "bench.v"
    source.write_text(to_files(meter, "meter")["meter.v"] + WRAPPER)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    with simulator_environment("iverilog"):
        runner = get_runner("icarus")
        places = {"hdl_toplevel": "bench", "build_dir": tmp_path}
        runner.build(sources=[source], build_args=["-g2005"], timescale=("1ns", "1ns"), **places)
        results = runner.test(test_module=Path(__file__).stem, test_dir=tmp_path, **places)
    assert get_results(results) == (1, 0)
