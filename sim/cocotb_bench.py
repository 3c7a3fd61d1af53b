"""The cocotb side of `cocotb_run`: the system's byte streams as the driver's transport."""

import pickle
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, First, RisingEdge, Timer

from trispike.model.plan.protocol import REPLY_WITHIN_CYCLES
from trispike.support.errors import InputError, RunError

PERIOD_NS = 10
# cocotb_bench.v reads the first, and writes the others in hexadecimal.
REQUESTS = Path("requests.bin")
REPLIES = Path("replies.txt")
SIGHTINGS = Path("sightings.txt")


class BenchTransport:
    name = "the simulated core"

    def __init__(self, bench: Any) -> None:
        self._bench = bench
        self._bytes_read = {REPLIES: 0, SIGHTINGS: 0}

    def write(self, data: bytes) -> None:
        with REQUESTS.open("ab") as file:
            file.write(data)
            written = file.tell()
        resume(self._serve)(written, len(data))

    def read(self) -> bytes:
        return bytes.fromhex(self._unread(REPLIES))

    def sightings(self) -> list[int]:
        """What the probe has shown since the last call."""
        return [int(line, 16) for line in self._unread(SIGHTINGS).split()]

    def record_waveform(self) -> None:
        resume(self._record)()

    async def _record(self) -> None:
        self._bench.record.value = 1

    async def _serve(self, written: int, new_bytes: int) -> None:
        bench = self._bench
        bench.flush.value = 0
        bench.bytes_written.value = written % (1 << 32)
        patience_cycles = new_bytes + 2 * REPLY_WITHIN_CYCLES
        await First(RisingEdge(bench.is_served), Timer(patience_cycles * PERIOD_NS, "ns"))
        bench.flush.value = 1
        await ClockCycles(bench.clk, 2)

    def _unread(self, path: Path) -> str:
        with path.open("rb") as file:
            file.seek(self._bytes_read[path])
            text = file.read()
        self._bytes_read[path] += len(text)
        return text.decode()


@cocotb.test()
async def run_job(bench: Any) -> None:
    job, arguments = pickle.loads(Path("job").read_bytes())
    Clock(bench.clk, PERIOD_NS, "ns", impl="gpi").start()
    bench.rst.value = 1
    await ClockCycles(bench.clk, 2)
    bench.rst.value = 0
    try:
        outcome = await bridge(job)(BenchTransport(bench), *arguments)
    except (InputError, RunError) as error:
        outcome = error
    Path("outcome").write_bytes(pickle.dumps(outcome))
