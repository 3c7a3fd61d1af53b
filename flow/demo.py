"""The whole flow, on the digits that ship with Trispike."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from trispike.boards.build import build, check_build_outputs, check_can_build
from trispike.boards.catalogue import board_of
from trispike.boards.products import Build
from trispike.flow.evaluate import Evaluation, evaluate
from trispike.flow.generate import generate
from trispike.flow.pictures import (
    CONFUSION,
    RECEPTIVE_FIELDS,
    draw_confusion,
    draw_receptive_fields,
)
from trispike.flow.train import train
from trispike.flow.verify import verify
from trispike.model.design.file import commented_toml, load_design, with_hardware
from trispike.model.design.keys import Design
from trispike.model.network.file import NETWORK_FILE
from trispike.sim.compare import Comparison
from trispike.sim.simulators import check_can_simulate
from trispike.support.outputs import Kind, check_output, write_text
from trispike.support.progress import Progress, no_progress

PRESET = "tiny"
# The clock, unless the user sets a hardware key. A hurried build meets it, in a fifth less time.
EASY_CLOCK_HZ = 50e6
DESIGN = Kind("the demo's design")


class Demo(NamedTuple):
    evaluation: Evaluation
    comparison: Comparison
    build: Build
    files: dict[str, Path]


def demo(design: Design, folder: Path, progress: Progress = no_progress) -> Demo:
    check_can_simulate()
    files = {
        "design": folder / "design.toml",
        "network": folder / "network.npz",
        "receptive_fields": folder / "receptive_fields.png",
        "confusion": folder / "confusion.png",
    }
    for path, kind in zip(
        files.values(), (DESIGN, NETWORK_FILE, RECEPTIVE_FIELDS, CONFUSION), strict=True
    ):
        check_output(path, kind)
    check_can_build(design, board_of(design))
    check_build_outputs(board_of(design), folder)
    is_hurried = design.hardware == load_design(PRESET).hardware
    if is_hurried:
        design = with_hardware(design, {"hardware.clock_hz": EASY_CLOCK_HZ})
    network = train(design, "excerpt", files["network"], progress=progress).network
    with ThreadPoolExecutor() as pool:  # the build takes longest, and runs in other programs
        building = pool.submit(build, design, folder, is_hurried=is_hurried)
        progress("Verilog", 0, 1)
        files["verilog"] = generate(design, folder).verilog
        write_text(files["design"], DESIGN, commented_toml(design, folder))
        evaluation = evaluate(network, "excerpt", progress=progress)
        draw_receptive_fields(network, files["receptive_fields"])
        draw_confusion(evaluation, network.history.class_names, files["confusion"])
        progress("cocotb and bitstream", 0, 2)
        comparison = verify(design, verilog=files["verilog"], state=network.state, folder=folder)
        progress("cocotb and bitstream", 1, 2)
        return Demo(evaluation, comparison, building.result(), files)
