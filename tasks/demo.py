"""The whole flow, on the digits that ship with Trispike."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from trispike.boards.build import Build, build
from trispike.model.design import Design
from trispike.model.design_file import commented_toml
from trispike.model.files import write_text
from trispike.sim.compare import Comparison
from trispike.tasks.backends import Progress, no_progress
from trispike.tasks.evaluate import Evaluation, evaluate
from trispike.tasks.generate import generate
from trispike.tasks.pictures import draw_confusion, draw_receptive_fields
from trispike.tasks.train import train
from trispike.tasks.verify import verify


class Demo(NamedTuple):
    evaluation: Evaluation
    comparison: Comparison
    build: Build
    files: dict[str, Path]


def demo(design: Design, folder: Path, progress: Progress = no_progress) -> Demo:
    files = {
        "design": folder / "design.toml",
        "network": folder / "network.npz",
        "receptive_fields": folder / "receptive_fields.png",
        "confusion": folder / "confusion.png",
    }
    write_text(files["design"], commented_toml(design, folder))
    network = train(design, "excerpt", files["network"], progress=progress).network
    evaluation = evaluate(network, "excerpt", progress=progress)
    draw_receptive_fields(network, files["receptive_fields"])
    draw_confusion(evaluation.confusion, network.history.class_names, files["confusion"])
    progress("Verilog, cocotb and bitstream", 0, 3)
    files["verilog"] = generate(design, folder).verilog
    progress("Verilog, cocotb and bitstream", 1, 3)
    with ThreadPoolExecutor() as pool:  # both wait on other programs
        building = pool.submit(build, design, folder)
        comparison = verify(design, verilog=files["verilog"], state=network.state, folder=folder)
        progress("Verilog, cocotb and bitstream", 2, 3)
        return Demo(evaluation, comparison, building.result(), files)
