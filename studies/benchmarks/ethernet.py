"""The whole path over Ethernet, beside the model on one core."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trispike.boards.catalogue import board_of, target_of
from trispike.datasets.inputs import stimuli
from trispike.datasets.sources import Loaded
from trispike.flow.backends import open_core
from trispike.host.datagram_link import DatagramLink
from trispike.host.driver import Driver
from trispike.model.design.file import with_hardware
from trispike.model.design.keys import Design
from trispike.model.network.batches import Batch, Responses
from trispike.model.network.file import Network
from trispike.model.network.golden import GoldenModel
from trispike.model.plan.quantise import quantise
from trispike.sim.ethernet_board import ethernet_board
from trispike.studies.benchmarks.replay import Dialogue, Recorder, replaying
from trispike.studies.benchmarks.workloads import Workload, check_equal, workloads
from trispike.support.progress import Progress
from trispike.support.workers import only_threads

USUAL_BOARD = "ecpix5-85f"
REPEATS = 5  # a processor time is the median of this many measurements


def on_ethernet(design: Design) -> Design:
    board = design.hardware.board if board_of(design).phy else USUAL_BOARD
    return with_hardware(design, {"hardware.board": board, "hardware.link": "ethernet"})


def ethernet_figures(
    network: Network, data: Loaded, samples: int, progress: Progress
) -> dict[str, Any]:
    """Times are for each sample, once the network is loaded.

    The model counts with its faster way: in batches, or one sample at a time. The board and the
    host work at the same time, so the whole path takes as long as the slower of them.
    """
    design = on_ethernet(network.design)
    loads = workloads(network, data, samples)
    board_s, answers, dialogue = _on_the_board(design, network, loads, progress)
    with only_threads(1):
        model_s = _processor_times(partial(open_core, design, network.state), loads, answers)
    with replaying(dialogue) as url:
        host_s = _processor_times(partial(open_core, design, network.state, url), loads, answers)

    figures: dict[str, Any] = {
        "board": design.hardware.board,
        "clock_mhz": target_of(design).clock_hz / 1e6,
    }
    for load, board, host, batched in zip(loads, board_s, host_s, model_s, strict=True):
        singly = _singly_s(network, load)
        model = min(batched, singly)
        whole = max(board, host)
        times_s = {"model": model, "model_singly": singly, "board": board, "host": host}
        figures[f"{load.name}_samples"] = load.samples
        for name, total_s in (times_s | {"whole": whole}).items():
            figures[f"{load.name}_{name}_us"] = total_s / load.samples * 1e6
        figures[f"{load.name}_times_as_fast"] = model / whole
        # As if the host never worked while the board does.
        figures[f"{load.name}_times_as_fast_at_least"] = model / (board + host)
    return figures


def _on_the_board(
    design: Design, network: Network, loads: list[Workload], progress: Progress
) -> tuple[list[float], list[Responses], Dialogue]:
    """Each workload's simulated time, the wire's included; its answers; and every reply."""
    times_s, answers = [], []
    with ethernet_board(target_of(design)) as board:
        recorder = Recorder(board)
        core = Driver(DatagramLink(recorder), quantise(design), network.state)
        for done, load in enumerate(loads):
            progress("Over Ethernet", done, len(loads))
            started_s = board.elapsed_s
            answers.append(load.run(core))
            times_s.append(board.elapsed_s - started_s)
    return times_s, answers, recorder.dialogue


def _processor_times(
    opened: Callable[[], Any], loads: list[Workload], answers: list[Responses]
) -> list[float]:
    """This process's time for each workload. A first round, not counted, compiles the loops."""
    times_s: list[list[float]] = [[] for _ in loads]
    for _ in range(1 + REPEATS):
        with opened() as core:
            for load, wanted, own_times_s in zip(loads, answers, times_s, strict=True):
                started_s = time.process_time()
                responses = load.run(core)
                own_times_s.append(time.process_time() - started_s)
                check_equal(responses, wanted)
    return [statistics.median(each[1:]) for each in times_s]


def _singly_s(network: Network, load: Workload) -> float:
    """The model's processor time when a program gives it one sample at a time."""
    inputs, labels = load.data
    samples = list(Batch(stimuli(inputs), np.arange(load.samples), load.learn, labels))
    model = GoldenModel(quantise(network.design), network.state)
    started_s = time.process_time()
    for sample in samples:
        model.present(sample)
    return time.process_time() - started_s
