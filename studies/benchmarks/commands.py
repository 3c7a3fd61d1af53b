"""The time that whole commands take, and how scoring gains from more cores."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.datasets.sources import Loaded
from trispike.datasets.splits import unseen_samples
from trispike.flow.evaluate import score
from trispike.model.network.file import Network
from trispike.support.cache import scratch_folder
from trispike.support.errors import RunError
from trispike.support.workers import core_count, only_threads

# A time is the median of this many measurements.
SCORING_REPEATS = 7
COMMAND_REPEATS = 3
VERIFIED_SAMPLES = 3
LIT_SHARE = 0.2  # of the pixels, in a class's pattern
SPOILT_SHARE = 0.15  # of the lit pixels, which an image lacks
WARM_UP_IMAGES = 300


class Task(NamedTuple):
    """Made-up data, of a size that no preset was tuned for."""

    side: int
    classes: int
    images: int
    neurons: int


TASKS = {"small": Task(12, 3, 300, 20), "large": Task(40, 20, 50_000, 300)}


def command_figures(task: Task) -> dict[str, Any]:
    """Seconds on the clock, with the model's loops compiled.

    The first `generate` and `verify` may have to fill the cache, so each is timed twice.
    """
    with scratch_folder() as folder:
        _warm_up(task, folder)
        commands = _commands(task, folder)
        times_s = {f"{name}_s": _clock_s(partial(_run, *each)) for name, each in commands.items()}
    return {"inputs": task.side**2, "neurons": task.neurons, "images": task.images, **times_s}


def _warm_up(task: Task, folder: Path) -> None:
    """After an install, the first training and scoring also have Numba compile the model."""
    brief = task._replace(images=min(task.images, WARM_UP_IMAGES))
    own_folder = folder / "warm-up"
    own_folder.mkdir()
    commands = _commands(brief, own_folder)
    _run(*commands["train"])
    _run(*commands["eval"])


def _commands(task: Task, folder: Path) -> dict[str, tuple[object, ...]]:
    """Writes the task's data into `folder`, and returns each command's arguments, in order."""
    data, network = folder / "data.npz", folder / "network.npz"
    _write_patterns(task, data)
    keys = {
        "network.inputs": task.side**2,
        "network.classes": task.classes,
        "network.neurons": task.neurons,
    }
    settings = [f"--set={key}={value}" for key, value in keys.items()]
    generate = ("generate", network, "-o", folder / "verilog")
    verify = ("verify", network, "--data", data, "--samples", VERIFIED_SAMPLES)
    return {
        "start": ("--help",),
        "train": ("train", "mnist-650", *settings, "--data", data, "-o", network),
        "eval": ("eval", network, "--data", data),
        "first_generate": generate,
        "generate": generate,
        "first_verify": verify,
        "verify": verify,
    }


def core_gain_figures(network: Network, path: Path, data: Loaded) -> dict[str, Any]:
    """The time on one core and on all: of scoring alone, and of the whole command `eval`."""
    unseen = unseen_samples(data, network.design, network.history)
    cores = core_count()
    scoring = partial(score, network, unseen)
    scoring()  # compiles the model's loops
    figures: dict[str, Any] = {"cores": cores, "samples": len(unseen.names)}
    for name, job, repeats in (
        ("scoring", scoring, SCORING_REPEATS),
        ("command", partial(_run, "eval", path, "--data", data.name), COMMAND_REPEATS),
    ):
        # In turns, so that a busy moment of the machine falls on both.
        one_times_s, all_times_s = [], []
        for _ in range(repeats):
            one_times_s.append(_on_threads_s(job, 1))
            all_times_s.append(_on_threads_s(job, cores))
        one_s, all_s = statistics.median(one_times_s), statistics.median(all_times_s)
        figures |= {f"{name}_one_core_s": one_s, f"{name}_all_cores_s": all_s}
        figures[f"{name}_times_as_fast"] = one_s / all_s
    return figures


def _on_threads_s(job: Callable[[], object], threads: int) -> float:
    with only_threads(threads):
        return _clock_s(job)


def _clock_s(job: Callable[[], object]) -> float:
    started_s = time.perf_counter()
    job()
    return time.perf_counter() - started_s


def _run(*arguments: object) -> None:
    command = [sys.executable, "-m", "trispike", *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        raise RunError(f"trispike {arguments[0]} failed: {(run.stdout + run.stderr)[-500:]}")


def _write_patterns(task: Task, path: Path) -> None:
    """Each class is a pattern of lit pixels, and each image a spoilt copy of one."""
    random = np.random.default_rng(0)
    size = task.side**2
    patterns = random.random((task.classes, size)) < LIT_SHARE
    labels = np.arange(task.images) % task.classes
    is_kept = random.integers(0, 100, (task.images, size), np.uint8) >= 100 * SPOILT_SHARE
    levels = random.integers(64, 256, (task.images, size), np.uint8)
    images = np.where(patterns[labels] & is_kept, levels, 0)
    np.savez(path, images=images.reshape(-1, task.side, task.side), labels=labels)
