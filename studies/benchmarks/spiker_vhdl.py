"""Spiker+'s side: its generator, its VHDL under GHDL, and the arithmetic that it should do."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.studies.benchmarks.spiker_network import (
    LEAK_SHIFT,
    STEPS,
    THRESHOLD,
    WEIGHT_BITS,
    Weights,
)
from trispike.support.errors import InputError, RunError
from trispike.support.extras import require

BENCH = Path(__file__).with_name("spiker_bench.vhd")
POTENTIAL_BITS = 10
HIGHEST_POTENTIAL = 2 ** (POTENTIAL_BITS - 1) - 1
UPDATES = STEPS + 1  # its controller makes one more than there are steps
STANDARD = "--std=08"


class Run(NamedTuple):
    cycles: NDArray[np.int64]
    """For each image, from the start signal until the accelerator is ready again."""
    potentials: NDArray[np.int64]
    """The output neurons' potentials, as [image, update, class]."""


def check_can_run() -> None:
    require("spiker", "the comparison with Spiker+", "spikerplus", "torch", "tabulate")
    if shutil.which("ghdl") is None:
        raise InputError("the comparison with Spiker+ needs ghdl on PATH; most systems package it")


def generate(weights: Weights, folder: Path) -> None:
    """Writes the VHDL into `folder`, and compiles it with our test bench."""
    import torch
    from spikerplus import NetBuilder, VhdlGenerator
    from spikerplus.vhdl import write_vhdl

    inputs, neurons = weights.hidden.shape
    classes = weights.output.shape[1]
    leaky = {"neuron_model": "lif", "beta": 1 - 2**-LEAK_SHIFT}
    hidden = {"n_neurons": neurons, "reset_mechanism": "subtract", "threshold": float(THRESHOLD)}
    # Above its threshold an output neuron would add its leak, so that is out of reach.
    output = {
        "n_neurons": classes,
        "reset_mechanism": "none",
        "threshold": float(HIGHEST_POTENTIAL),
    }
    description = {
        "n_cycles": STEPS,
        "n_inputs": inputs,
        "layer_0": leaky | hidden,
        "layer_1": leaky | output,
    }
    network = NetBuilder(description).build()
    for name, levels in zip(("fc1", "fc2"), weights, strict=True):
        network.layers[name].weight.data = torch.tensor(levels.T).float()
    widths = {"weights_bw": WEIGHT_BITS, "neurons_bw": POTENTIAL_BITS, "fp_dec": 0}
    write_vhdl(VhdlGenerator(network, widths).generate(), output_dir=str(folder))
    shutil.copy(BENCH, folder)
    _ghdl(folder, "-i", STANDARD, *sorted(path.name for path in folder.glob("*.vhd")))
    _ghdl(folder, "-m", STANDARD, BENCH.stem)


def simulate(folder: Path, rasters: NDArray[np.bool_], classes: int) -> Run:
    images, _, inputs = rasters.shape
    rows = _with_silent_update(rasters).reshape(-1, inputs)
    np.savetxt(folder / "spikes.txt", rows[:, ::-1], fmt="%d", delimiter="")
    sizes = {
        "inputs": inputs,
        "classes": classes,
        "potential_bits": POTENTIAL_BITS,
        "updates": UPDATES,
    }
    generics = [f"-g{name}={size}" for name, size in sizes.items()]
    # Its counters wrap on purpose, which the IEEE library would warn of in every cycle.
    _ghdl(folder, "-r", STANDARD, BENCH.stem, *generics, "--ieee-asserts=disable")
    results = np.loadtxt(folder / "results.txt", np.int64, ndmin=2)
    return Run(results[:, 0], results[:, 1:].reshape(images, UPDATES, classes))


def expected_potentials(weights: Weights, rasters: NDArray[np.bool_]) -> NDArray[np.int64]:
    """[image, update, class]. A neuron either fires or leaks, and then adds what arrives."""
    hidden, output = (np.zeros((len(rasters), each.shape[1]), np.int64) for each in weights)
    fired = np.zeros(hidden.shape, np.bool_)
    history = []
    for arriving in _with_silent_update(rasters).swapaxes(0, 1):
        output -= output >> LEAK_SHIFT
        _add_in_turn(output, fired, weights.output)
        history.append(output.copy())
        fired = hidden > THRESHOLD
        hidden -= np.where(fired, THRESHOLD, hidden >> LEAK_SHIFT)
        _add_in_turn(hidden, arriving, weights.hidden)
    return np.stack(history, axis=1)


def _add_in_turn(
    potentials: NDArray[np.int64], spikes: NDArray[np.bool_], weights: NDArray[np.int64]
) -> None:
    """A potential saturates after each weight, so their order matters."""
    for source in np.flatnonzero(spikes.any(axis=0)):
        reached = spikes[:, source]
        raised = potentials[reached] + weights[source]
        potentials[reached] = raised.clip(-HIGHEST_POTENTIAL - 1, HIGHEST_POTENTIAL)


def _with_silent_update(rasters: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.pad(rasters, [(0, 0), (0, UPDATES - STEPS), (0, 0)])


def _ghdl(folder: Path, *arguments: str) -> None:
    run = subprocess.run(["ghdl", *arguments], cwd=folder, capture_output=True, text=True)
    if run.returncode:
        raise RunError(f"ghdl failed: {(run.stderr or run.stdout).strip()[-500:]}")
