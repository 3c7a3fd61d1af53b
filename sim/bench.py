"""The cocotb side of `cocotb_run`: the system's byte streams as the driver's transport."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, FallingEdge, First, RisingEdge, Timer

from trispike.model.plan.protocol import REPLY_WITHIN_CYCLES
from trispike.support.errors import InputError, RunError

PERIOD_NS = 10
SIGHTINGS = Path("sightings.txt")  # which the wrapper writes


class BenchTransport:
    """Drives and samples on falling edges, away from the design's own."""

    name = "the simulated core"

    def __init__(self, bench: Any) -> None:
        self._bench, self._unread = bench, bytearray()
        self._sightings_read = 0
        self._watch(bench.tx_valid, lambda: self._unread.append(int(bench.tx_payload.value)))

    def write(self, data: bytes) -> None:
        resume(self._exchange)(data)

    def read(self) -> bytes:
        data, self._unread = bytes(self._unread), bytearray()
        return data

    def sightings(self) -> list[int]:
        """What the probe has shown since the last call."""
        with SIGHTINGS.open("rb") as file:
            file.seek(self._sightings_read)
            text = file.read()
        self._sightings_read += len(text)
        return [int(line, 16) for line in text.split()]

    def record_waveform(self) -> None:
        resume(self._record)()

    async def _record(self) -> None:
        self._bench.record.value = 1

    async def _exchange(self, data: bytes) -> None:
        bench, edge = self._bench, FallingEdge(self._bench.clk)
        for byte in data:
            await edge
            bench.rx.value = 256 | byte
        await edge
        bench.rx.value = 0
        if not bench.idle.value:
            await First(RisingEdge(bench.idle), Timer(2 * REPLY_WITHIN_CYCLES * PERIOD_NS, "ns"))

    def _watch(self, valid: Any, take: Callable[[], None]) -> None:
        async def watch() -> None:
            edge = FallingEdge(self._bench.clk)
            while True:
                await RisingEdge(valid)
                await edge
                while valid.value:
                    take()
                    await edge

        cocotb.start_soon(watch())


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
