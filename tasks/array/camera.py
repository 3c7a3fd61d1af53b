"""`array sense`: the array sees, and the spiking network on the FPGA classifies."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.host.array import ArrayFault
from trispike.host.array_link import LinkSequencer
from trispike.model.array.ports import Command, Fault
from trispike.model.array.sequencer import ModelSequencer
from trispike.model.array.settings import check_camera
from trispike.model.array.steps import Step
from trispike.model.errors import InputError
from trispike.model.golden import GoldenModel
from trispike.model.network import Network
from trispike.model.quantise import quantise
from trispike.model.samples import Learn, Sample
from trispike.tasks.array.bench import Bench, layout_of, open_bench
from trispike.tasks.array.records import (
    READINGS,
    Row,
    check_readings_path,
    kept_on_failure,
)
from trispike.tasks.backends import Progress, no_progress
from trispike.tasks.csv_file import write_rows
from trispike.tasks.data.splits import Dataset

log = logging.getLogger(__name__)


class Lingering(NamedTuple):
    """Of a white frame, as shares of its signal."""

    in_cells: float
    """Left after the erase, when the next frame begins."""
    in_frame: float
    """Left in the next frame, whose own dark scan is subtracted."""


class Sensing(NamedTuple):
    predicted: np.ndarray
    accuracy: float
    ideal_accuracy: float
    """The same network, given the images themselves."""
    lingering: Lingering
    frame_s: float
    network: Network


def calibrate(bench: Bench) -> Lingering:
    """Takes the flat field, and then the two scans of a frame without its light."""
    instrument = bench.instrument
    before = instrument.scan().readings.mean()
    instrument.flat_field()
    white = instrument.last_frame()[1].mean()
    first = instrument.scan().readings.mean()
    instrument.play([Step(instrument.section.exposure_s)])
    second = instrument.scan().readings.mean()
    return Lingering(float((first - before) / white), float((second - first) / white))


def sense(
    network: Network,
    data: Dataset,
    output: Path | None = None,
    *,
    lessons: Dataset | None = None,
    dark: bool = False,
    on: str = "model",
    progress: Progress = no_progress,
) -> Sensing:
    """First learns from `lessons`, through the array. `dark` is the control without light."""
    design, rows = network.design, list[Row]()
    check_camera(layout_of(design))
    check_readings_path(output)
    if on.lower() not in ("model", "rtl"):
        if not layout_of(design).section.frame_trigger:
            raise InputError(
                "to score a real array, something must show it each image in turn and raise the "
                "trigger pin: use --set array.frame_trigger=true. Or use `array start`"
            )
        log.info("Show a blank scene and then each image, and raise the trigger for each.")
    with open_bench(design, network.state, on) as bench, kept_on_failure(output, rows):
        instrument, lingering = bench.instrument, calibrate(bench)

        def show(images: np.ndarray) -> None:
            if bench.analog:
                bench.analog.show(images / 255 * (not dark))

        if lessons:
            show(lessons.pixels)
            for number, label in enumerate(lessons.labels.tolist()):
                instrument.frame(number, Learn.BOTH, label)
                progress("Learning", number + 1, len(lessons.labels))
            network = replace(network, state=bench.core.read_state())
        show(data.pixels)
        start_s = bench.elapsed_s()
        for number, label in enumerate(data.labels.tolist()):
            row = {"image": number, "label": label, "class": instrument.frame(number)}
            rows.append(row | {f"pixel {k}": v for k, v in enumerate(instrument.last_frame()[0])})
            progress("Sensing", number + 1, len(data.labels))
        frame_s = (bench.elapsed_s() - start_s) / len(rows)
    if output:
        write_rows(output, READINGS, rows)
    core = GoldenModel(quantise(design), network.state)
    ideal = core.present_all([Sample(image, number) for number, image in enumerate(data.pixels)])
    predicted = np.array([row["class"] for row in rows])
    return Sensing(
        predicted,
        float(np.mean(predicted == data.labels)),
        float(np.mean([response.predicted for response in ideal] == data.labels)),
        lingering,
        frame_s,
        network,
    )


def start(
    network: Network,
    frames: int,
    scenes: np.ndarray | None = None,
    on: str = "model",
    heard: Callable[[str], Any] = lambda _: None,
) -> list[str]:
    """Starts the camera once, and returns its first reports. A real board runs on afterwards."""
    check_camera(layout_of(network.design))
    with open_bench(network.design, network.state, on) as bench:
        sequencer, transport = bench.instrument.sequencer, bench.transport
        if bench.analog and scenes is not None:
            bench.analog.show([np.ones(scenes.shape[1]), *scenes / 255])
        # The model cannot be left running.
        bench.instrument.prepare_camera(
            network.history.class_names, 0 if transport else max(frames, 1)
        )
        text, reports = b"", list[str]()
        if isinstance(sequencer, ModelSequencer):
            sequencer.run()
            text = bytes(sequencer.text)
        elif isinstance(sequencer, LinkSequencer):
            sequencer.start(Command.RELEASE)
        while len(reports) < frames:
            if b"\n" not in text and isinstance(sequencer, LinkSequencer) and transport:
                sequencer.wait()
                text += transport.read()
                continue
            line, _, text = text.partition(b"\r\n")
            if len(line) == 2 and line.startswith(b"!"):
                raise ArrayFault(Fault(line[1] - ord("@")))
            reports.append(line.decode(errors="replace"))
            heard(reports[-1])
    return reports
