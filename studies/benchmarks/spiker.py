"""Our core beside Spiker+'s generated VHDL: the same leaky network, weights and input spikes."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from amaranth.back import rtlil
from numpy.typing import NDArray

from trispike.boards.board import Board
from trispike.boards.capacity import placement
from trispike.boards.catalogue import board_of
from trispike.boards.families.ecp5 import ECP5
from trispike.boards.memories import synthesis_overrides
from trispike.boards.refusal import checked_target
from trispike.datasets.sources import Loaded
from trispike.datasets.splits import scoring_set, training_set
from trispike.flow.backends import open_core
from trispike.hdl.lib.yowasp import yosys_output
from trispike.hdl.system import TOP, System
from trispike.hdl.target import Target
from trispike.model.design.file import with_hardware
from trispike.model.design.keys import Design
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Sample
from trispike.model.plan.quantise import quantise
from trispike.studies.benchmarks import spiker_vhdl
from trispike.studies.benchmarks.cores import latency_cycles
from trispike.studies.benchmarks.spiker_network import (
    HIDDEN,
    Weights,
    our_design,
    our_state,
    rate_coded,
    trained_weights,
)
from trispike.support.cache import scratch_folder
from trispike.support.errors import InputError, RunError

INPUTS, CLASSES = 784, 10
SIMULATED_ONE_IN = 200  # of the images, since GHDL takes about ten seconds for each
LUTS_PER_CELL = {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6}
# Published, for a Xilinx chip. WebAssembly Yosys runs out of stack on what GHDL makes of the VHDL.
SPIKER_SIZE = {"logic_cells": 7612, "block_rams": 18}


def spiker_figures(
    data: Loaded, images: int, limit: int | None, hardware: Mapping[str, Any]
) -> dict[str, Any]:
    """The accuracies come from a model of each design; the cycles from simulating a few images."""
    design = with_hardware(our_design(INPUTS, HIDDEN, CLASSES), hardware)
    board = board_of(design)
    if board.family is not ECP5:
        raise InputError(f"the size is given for an ECP5, which the {board.name} does not have")
    target = checked_target(design, board)

    image_design = Design()
    lessons, history = training_set(data, image_design, limit=limit)
    weights = trained_weights(lessons.pixels, lessons.labels, CLASSES)
    pixels, labels = scoring_set(data, image_design, history, limit=images)
    rasters = rate_coded(pixels)
    ours, theirs = our_classes(design, weights, rasters), their_classes(weights, rasters)

    simulated = rasters[: max(1, images // SIMULATED_ONE_IN)]
    their_cycles = their_run(weights, simulated)
    our_cycles = our_run(design, weights, simulated)
    return {
        "simulated_images": len(simulated),
        "input_spikes": float(simulated.sum() / len(simulated)),
        "cycles": our_cycles,
        "spiker_cycles": their_cycles,
        "share_of_spiker_cycles": our_cycles / their_cycles,
        "accuracy": float(np.mean(ours == labels)),
        "spiker_accuracy": float(np.mean(theirs == labels)),
        "same_class": float(np.mean(ours == theirs)),
        "size": our_size(target, board),
        "spiker_published_size": SPIKER_SIZE,
    }


def their_classes(weights: Weights, rasters: NDArray[np.bool_]) -> NDArray[np.int64]:
    return spiker_vhdl.expected_potentials(weights, rasters).sum(axis=1).argmax(axis=1)


def our_classes(design: Design, weights: Weights, rasters: NDArray[np.bool_]) -> NDArray[np.int64]:
    model = GoldenModel(quantise(design), our_state(weights))
    return np.array([response.predicted for response in model.present_all(_samples(rasters))])


def their_run(weights: Weights, rasters: NDArray[np.bool_]) -> float:
    """The mean cycles of an image. The VHDL must give the expected potentials."""
    with scratch_folder() as folder:
        spiker_vhdl.generate(weights, folder)
        run = spiker_vhdl.simulate(folder, rasters, classes=weights.output.shape[1])
        if not np.array_equal(run.potentials, spiker_vhdl.expected_potentials(weights, rasters)):
            raise RunError("Spiker+'s VHDL does not compute the network; install spikerplus 2.0.3")
        return float(run.cycles.mean())


def our_run(design: Design, weights: Weights, rasters: NDArray[np.bool_]) -> float:
    """The mean cycles of an image. The RTL must answer as the model does."""
    state = our_state(weights)
    with open_core(design, state, "rtl") as core:
        return latency_cycles(core, GoldenModel(quantise(design), state), _samples(rasters))


def _samples(rasters: NDArray[np.bool_]) -> list[Sample]:
    return [Sample(Events.from_raster(raster), quiet=True) for raster in rasters]


def our_size(target: Target, board: Board) -> dict[str, int]:
    """The cells of the core and its link's buffers, after synthesis as for a bitstream."""
    options = synthesis_overrides(ECP5, placement(target, board))
    script = (
        f"read_rtlil design.il; {options['script_after_read']}; "
        f"synth_ecp5 {options['synth_opts']} -top {TOP}; tee -o size.json stat -json"
    )
    netlist = rtlil.convert(System(target), name=TOP, emit_src=False)
    report = json.loads(yosys_output(script, {"design.il": netlist}, "size.json"))
    cells = report["design"]["num_cells_by_type"]
    assert ECP5.tools
    size = {name: cells.get(cell, 0) for name, cell in ECP5.tools.cells.items()}
    return size | {"luts": sum(luts * cells.get(cell, 0) for cell, luts in LUTS_PER_CELL.items())}
