"""Runs a block's Verilog under cocotb and Icarus. A bench is a coroutine beside its test."""

import inspect
import pickle
import random
import runpy
from pathlib import Path

import cocotb
import numpy as np
from amaranth.lib.wiring import In
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge, ReadOnly, with_timeout
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from trispike.hdl.lib.plain_names import KEYWORDS
from trispike.hdl.lib.verilog import to_files
from trispike.model.plan.memory_map import layer_blocks
from trispike.sim.cocotb_run import simulator_environment

PERIOD_NS = 10
MAX_CYCLES = 300_000


def run_bench(folder, component, bench, *arguments, sources=()):
    for file, text in to_files(component, "block").items():
        (folder / file).write_text(text)
    inputs = {
        "_".join(path): member.init or 0
        for path, member, _ in component.signature.flatten(component)
        if member.flow == In
    }
    job = (inspect.getfile(bench), bench.__name__, inputs, arguments)
    (folder / "job").write_bytes(pickle.dumps(job))
    with simulator_environment("iverilog"):
        runner = get_runner("icarus")
        runner.build(
            sources=[*sources, folder / "block.v"],
            hdl_toplevel="block",
            build_args=["-g2012"],
            build_dir=folder,
            timescale=("1ns", "1ps"),
        )
        results = runner.test(test_module="blocks", hdl_toplevel="block", build_dir=folder)
    assert get_results(results) == (1, 0)


class Block:
    """Ports read as attributes. Time moves from one falling edge to the next."""

    def __init__(self, top):
        self.top, self.random = top, random.Random(1)
        self.on_axi = hasattr(top, "aclk")
        self.clock = top.aclk if self.on_axi else top.clk

    def __getattr__(self, port):
        return int(self._port(port).value)

    def _port(self, name):
        return getattr(self.top, f"{name}_" if name in KEYWORDS else name)

    def set(self, prefix="", /, **values):
        for name, value in values.items():
            port = self._port(prefix + name)
            port.value = int(value) % (1 << len(port))

    def set_registers(self, registers):
        known = {
            k: v for k, v in registers._asdict().items() if hasattr(self.top, f"registers_{k}")
        }
        self.set("registers_", **known)

    async def tick(self, cycles=1):
        for _ in range(cycles):
            await FallingEdge(self.clock)

    async def pulse(self, strobe, **values):
        self.set(**{strobe: 1}, **values)
        await self.tick()
        self.set(**{strobe: 0})

    def set_reset(self, active):
        self.set(**{"aresetn": not active} if self.on_axi else {"rst": active})

    async def reset(self):
        await self.tick()
        self.set_reset(True)
        await self.tick()
        self.set_reset(False)

    async def until(self, port, value=1):
        while getattr(self, port) != value:
            await self.tick()

    async def send(self, stream, words, idle=0.3):
        for word in words:
            while self.random.random() < idle:
                await self.tick()
            self.set(f"{stream}_", valid=1, payload=word)
            taken = False
            while not taken:
                await ReadOnly()
                taken = getattr(self, f"{stream}_ready")
                await self.tick()
            self.set(f"{stream}_", valid=0)

    def collect(self, stream, *fields, stall=0.4):
        """A list that fills in the background, under back-pressure if the port allows any."""
        items, has_ready = [], hasattr(self.top, f"{stream}_ready")

        async def run():
            while True:
                ready = not has_ready or self.random.random() >= stall
                if has_ready:
                    self.set(f"{stream}_", ready=ready)
                await ReadOnly()
                if ready and getattr(self, f"{stream}_valid"):
                    values = tuple(getattr(self, f"{stream}_{f}") for f in fields or ["payload"])
                    items.append(values if len(values) > 1 else values[0])
                await self.tick()

        cocotb.start_soon(run())
        return items

    async def load(self, layer, contents):
        """Writes a layer's tables and state through its `access` port."""
        for name, block in layer_blocks(layer).items():
            for place, value in enumerate(np.ravel(contents.get(name, ()))):
                row, column = divmod(place, block.columns)
                self.set("access_", write=1, row=row, column=column, data=value)
                await self.pulse(f"access_{name}")
        await self.tick(40)

    async def read_back(self, layer, name, answers):
        block = layer_blocks(layer)[name]
        answers.clear()
        for place in range(block.rows * block.columns):
            row, column = divmod(place, block.columns)
            self.set("access_", write=0, row=row, column=column)
            await self.pulse(f"access_{name}")
        await self.tick(40)
        return list(answers)

    async def read_list(self, name, *fields):
        entries = []
        for position in range(getattr(self, f"{name}_size")):
            self.set(f"{name}_", position=position)
            await self.tick(2)
            entries.append(tuple(getattr(self, f"{name}_{field}") for field in fields))
        return entries


@cocotb.test()
async def run_job(top):
    file, name, inputs, arguments = pickle.loads(Path("job").read_bytes())
    block = Block(top)
    block.set(**inputs)
    block.set_reset(True)
    Clock(block.clock, PERIOD_NS, "ns", impl="gpi").start()
    await block.tick(3)
    block.set_reset(False)
    await with_timeout(runpy.run_path(file)[name](block, *arguments), MAX_CYCLES * PERIOD_NS, "ns")
