"""Plants faults in the netlists of small designs, and counts those that the benches catch."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from trispike.boards.catalogue import target_of
from trispike.hdl.target import Target
from trispike.model.design.file import load_design
from trispike.model.design.keys import Design
from trispike.model.plan.quantise import quantise
from trispike.sim.benches.rig import Rig
from trispike.sim.benches.suite import first_failure
from trispike.sim.builds import running
from trispike.sim.mutants import with_faults
from trispike.sim.simulators import check_can_simulate
from trispike.sim.virtual_board import VirtualBoard, board_program
from trispike.support.csv_file import write_rows
from trispike.support.errors import InputError, RunError, suggest
from trispike.support.outputs import Kind, check_output
from trispike.support.progress import Progress, no_progress

LEAST_CAUGHT_SHARE = 0.95
MAX_FAULTS = 10_000
WITNESS_SEEDS = 2  # further runs of the benches, which tell whether a survivor has any effect
NO_FAULT, NO_LIMIT = 0, -1
PATIENCE = 2  # a bench gives up after this many times the sound netlist's cycles
SMALL: dict[str, dict[str, Any]] = {
    "network": {"inputs": 13, "neurons": 5, "classes": 3, "step_s": 0.01, "table_steps": 64},
    "encoder": {"steps": 8, "spikes_per_sample": 40},
    "neuron": {"threshold": 3, "inference_threshold": 2.5, "adaptation_rise": 0.2},
    "rule": {"a2_plus": 0.05, "a3_plus": 0.02, "a2_minus": 0.03, "a3_minus": 0.01},
    "readout": {"rate": 0.02},
    "hardware": {"lanes": 2},
}
SPIKING_KERNELS = {
    "neurons": 3,
    "conv": {"width": 5, "channels": 2, "kernel": 2, "padding": [1, 0], "pool": 2},
    "neuron": {"threshold": 0.2, "bias": 0.02, "reset": "subtract", "spikes_per_step": 3},
    "hardware": {"lanes": 2, "units": 2},
}
LEARNING_KERNELS = {
    "neurons": 5,
    "conv": {"width": 5, "kernel": [2, 3], "stride": [1, 2], "padding": 1, "pool": [2, 1]},
    "hardware": {"lanes": 4, "units": 2},
}
RECURRENT = {
    "neurons": 5,
    "connection": {"recurrent": True, "taps": 2, "tap_s": 0.02},
    "neuron": {"threshold": [0.4, 0.7, 1, 1.3, 2], "leak_tau_s": 0.05, "current_tau_s": 0.02}
    | {"fatigue_rise": 0.3, "fatigue_tau_s": 0.05, "reset": "subtract-late"},
    "hardware": {"lanes": 4, "units": 1},
}
VARIANTS: dict[str, dict[str, Any]] = {
    "leaky": {"neuron.leak_tau_s": 0.05, "neuron.refractory_s": 0.02, "neuron.inhibition": "none"}
    | {"synapse.signed": True, "synapse.weight_bits": 6}
    | {"neuron.threshold": 0.6, "neuron.inference_threshold": 0.4}
    | {"hardware.learners": 2, "hardware.drawers": 2, "hardware.units": 2},
    "device": {"device.name": "seo-hybrid", "readout.weight_bits": 5}
    | {"network.inputs": 67, "network.neurons": 3, "network.classes": 2},
    "convolutional": {"network.inputs": 30, "conv.width": 6, "conv.kernel": 2, "conv.pool": 1}
    | {"conv.learn_every": 2, "encoder.steps": 4, "device.name": "li-inse"}
    | {"device.interval_steps": 16, "network.step_s": 0.07}
    | {"faults.spread": False, "faults.cycle": False}
    | {"neuron.threshold": 0.7, "neuron.inference_threshold": 0.7},
    "sequential": {"hardware.board": "icebreaker", "network.inputs": 6, "network.neurons": 3}
    | {"neuron.threshold": 1.5, "neuron.inference_threshold": 1.5},
    "folded": {"hardware.board": "icebreaker", "hardware.most_steps": 3, "hardware.lanes": None}
    | {"encoder.steps": 3, "network.table_steps": 16, "network.step_s": 0.1, "rule.trace_bits": 4}
    | {"neuron.threshold": 2, "neuron.inference_threshold": 1.5},
    "stacked": {"network.inputs": 20, "layers": [LEARNING_KERNELS, {"neurons": 3}]}
    | {"neuron.threshold": 1, "neuron.inference_threshold": 0.8, "hardware.lanes": 3},
    "clocked": {"network.inputs": 40, "encoder.kind": "spikes", "readout.error": "none"}
    | {"readout.leak_tau_s": 0.04, "readout.bias": -0.02, "synapse.signed": True}
    | {"rule.kind": "none", "neuron.inhibition": "none", "layers": [SPIKING_KERNELS, RECURRENT]},
}


class Verdict(StrEnum):
    CAUGHT = "caught"
    ESCAPED = "escaped"
    """The benches passed, but a reply differed in the longer run."""
    NO_EFFECT = "no effect"


class Verdicts(NamedTuple):
    faults: int
    caught: int
    escaped: int
    no_effect: int
    caught_share: float
    """Of the faults that were seen to change a reply."""
    table: Path


def small_design(name: str) -> Design:
    keys = {
        f"{table}.{key}": value for table, values in SMALL.items() for key, value in values.items()
    }
    return load_design("tiny", keys | VARIANTS[name])


def mutate(
    folder: Path,
    faults: int,
    seed: int,
    designs: list[str],
    progress: Progress = no_progress,
) -> Verdicts:
    names, table = designs or list(VARIANTS), folder / "faults.csv"
    rows: list[dict[str, Any]] = []
    for name in names:
        if name not in VARIANTS:
            raise InputError(f"no small design named {name}; {suggest(name, VARIANTS)}")
    if not len(names) <= faults <= MAX_FAULTS:
        raise InputError(f"--faults takes from {len(names)} to {MAX_FAULTS}, not {faults}")
    check_can_simulate()
    kind = Kind("a table of planted faults")
    check_output(table, kind)
    for place, name in enumerate(names):
        progress(f"Planting faults: {name}", len(rows), faults)
        own_faults = len(range(place, faults, len(names)))  # dealt out in turn
        for row in _trials(small_design(name), own_faults, seed):
            rows.append({"design": name} | row)
            progress(f"Running the benches: {name}", len(rows), faults)
        write_rows(table, kind, rows)
    counts = Counter(row["verdict"] for row in rows)
    caught, escaped = counts[Verdict.CAUGHT], counts[Verdict.ESCAPED]
    caught_share = caught / max(1, caught + escaped)
    return Verdicts(len(rows), caught, escaped, counts[Verdict.NO_EFFECT], caught_share, table)


class _Recorder:
    """Keeps all that passes between the benches and the sound netlist."""

    name = VirtualBoard.name

    def __init__(self, board: VirtualBoard) -> None:
        self._board, self._unread = board, b""
        self.exchanges: list[tuple[bytes, bytes]] = []

    @property
    def cycles(self) -> int:
        return self._board.cycles

    def sightings(self, goes_on: bool = True) -> list[int]:
        return self._board.sightings(goes_on)

    def write(self, data: bytes) -> None:
        self.exchanges.append((data, _answer(self._board, data)))
        self._unread += self.exchanges[-1][1]

    def read(self) -> bytes:
        data, self._unread = self._unread, b""
        return data


def _answer(board: VirtualBoard, request: bytes) -> bytes:
    board.write(request)
    return board.read()


def _trials(design: Design, count: int, seed: int) -> Iterator[dict[str, Any]]:
    target, plan = target_of(design), quantise(design)
    netlist, mutations = with_faults(target, count, seed)
    program = board_program(target, netlist, has_faults=True)

    # A survivor is replayed a longer run of the sound netlist, to see whether it ever differs.
    with _board(program, target, NO_FAULT, NO_LIMIT) as board:
        recorder = _Recorder(board)
        for witness_seed in range(WITNESS_SEEDS + 1):
            if failure := first_failure(Rig(recorder, plan, target, witness_seed)):
                raise RunError(f"the netlist fails without any fault, in {failure}")
            if witness_seed == 0:
                bench_cycles = board.cycles
        witness_cycles = board.cycles

    def trial(fault: int) -> dict[str, str]:
        with _board(program, target, fault, PATIENCE * bench_cycles) as faulty:
            if failure := first_failure(Rig(faulty, plan, target, 0)):
                return {"verdict": Verdict.CAUGHT, "bench": failure.partition(":")[0]}
        with _board(program, target, fault, PATIENCE * witness_cycles) as faulty:
            try:
                is_same = all(_answer(faulty, sent) == reply for sent, reply in recorder.exchanges)
            except RunError:
                is_same = False
        return {"verdict": Verdict.NO_EFFECT if is_same else Verdict.ESCAPED, "bench": ""}

    with ThreadPoolExecutor(os.cpu_count()) as pool:  # each waits on its simulation
        verdicts = pool.map(trial, range(1, len(mutations) + 1))
        for mutation, verdict in zip(mutations, verdicts, strict=True):
            yield verdict | mutation._asdict()


@contextmanager
def _board(program: Path, target: Target, fault: int, most_cycles: int) -> Iterator[VirtualBoard]:
    with running(program, str(fault), str(most_cycles)) as process:
        yield VirtualBoard(process, target)
