"""Checks a design's Verilog against the golden model under cocotb."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trispike.datasets.inputs import step_labels, stimuli
from trispike.datasets.rasters import Raster, takes_spikes
from trispike.datasets.splits import Dataset, training_set
from trispike.flow.generate import system_verilog
from trispike.flow.handover.naming import with_default_top
from trispike.model.design.keys import Design
from trispike.model.network.samples import Learn, Readings, Sample
from trispike.model.network.state import State, initial_state
from trispike.model.plan.quantise import quantise
from trispike.sim.cocotb_run import WAVEFORM
from trispike.sim.compare import Comparison, compare
from trispike.sim.simulators import check_can_simulate
from trispike.support.cache import cache_folder
from trispike.support.errors import InputError
from trispike.support.outputs import check_output, free_path

MAX_VERILOG_BYTES = 256 << 20
MAX_SAMPLES = 100_000
FROZEN_EVERY = 4
SPIKING_SHARES = 0.02, 0.5  # of the inputs in a step
MOST_READINGS, LARGEST_READING = 64, 2500  # of random ones; scaled data has a deviation of 1024


def verify(
    design: Design,
    data: str | Path | None = None,
    *,
    samples: int = 20,
    classes: Sequence[str] = (),
    verilog: str | Path | None = None,
    state: State | None = None,
    folder: str | Path | None = None,
    keep_waveform: bool = False,
) -> Comparison:
    """Learning is on, but for every fourth sample: inference takes another path through the RTL.

    On a difference a waveform goes into `folder`, or else into the user's cache. With
    `keep_waveform`, a run without one leaves that of its first sample there.
    """
    check_can_simulate()
    if not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"verify takes from 1 to {MAX_SAMPLES} samples, not {samples}")
    if (
        data is None
        and design.encoder.takes_images
        and design.network.inputs == 784
        and design.network.classes >= len(classes or range(10))
    ):
        data = "excerpt"
    pixels, labels = (
        training_set(data, design, classes, samples)[0] if data else _noise(design, samples)
    )
    presented = [
        Sample(
            image, number, Learn.BOTH if (number + 1) % FROZEN_EVERY else Learn.READOUT, int(label)
        )
        for number, (image, label) in enumerate(zip(stimuli(pixels), labels, strict=True))
    ]
    for place, each in enumerate(pixels):
        if (ask_labels := step_labels(each)) is not None:
            asks = np.arange(len(ask_labels))
            presented[place] = replace(presented[place], asks=asks, ask_labels=ask_labels)
    text = with_default_top(_read(Path(verilog))) if verilog else system_verilog(design)
    plan = quantise(design)
    name = "verify.vcd" if keep_waveform else "mismatch.vcd"
    waveform = free_path(Path(folder or cache_folder("verify"), name), WAVEFORM)
    if keep_waveform:
        check_output(waveform, WAVEFORM)
    state = state or initial_state(design, plan.structure)
    return compare(text, plan, state, presented, waveform, keep_waveform)


def _noise(design: Design, count: int) -> Dataset:
    network, random = design.network, np.random.default_rng(design.training.seed)
    if not design.encoder.takes_images:
        draw = _random_raster if takes_spikes(design) else _random_readings
        drawn = (draw(design, random) for _ in range(count))
        return Dataset(np.fromiter(drawn, object), random.integers(0, network.classes, count))
    pixels = random.integers(0, 256, (count, network.inputs), np.uint8)
    pixels[random.random(pixels.shape) < 0.3] = 0
    return Dataset(pixels, random.integers(0, network.classes, count))


def _random_raster(design: Design, random: np.random.Generator) -> Raster:
    """Some are sparse and some busy, so that neurons fire whatever their thresholds."""
    share = np.exp(random.uniform(*np.log(SPIKING_SHARES)))
    return Raster.of(random.random((design.encoder.steps, design.network.inputs)) < share)


def _random_readings(design: Design, random: np.random.Generator) -> Readings:
    shape = (min(design.encoder.steps, MOST_READINGS), design.channels)
    return Readings.of(random.integers(-LARGEST_READING, LARGEST_READING, shape))


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_VERILOG_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_VERILOG_BYTES >> 20} MB")
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
