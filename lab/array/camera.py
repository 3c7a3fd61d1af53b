"""`array sense`: the array sees, and the spiking network on the FPGA classifies."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.datasets.splits import Dataset
from trispike.host.array import ArrayFault
from trispike.host.array_link import LinkController
from trispike.host.link import Transport
from trispike.lab.array.answers import Answers, answer_row, scored
from trispike.lab.array.records import Records
from trispike.lab.array.station import Station, for_the_station, is_real, layout_of, open_station
from trispike.lab.array.virtual import check_device, section_of
from trispike.model.array.cells import sees_light
from trispike.model.array.controller import ModelController
from trispike.model.array.ports import Command, Fault
from trispike.model.array.procedures import WHITE
from trispike.model.array.settings import check_camera
from trispike.model.array.steps import Step
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Learn, Sample
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError, RunError
from trispike.support.interrupts import uninterrupted
from trispike.support.progress import Progress, no_progress

NO_RESPONSE = "has no response to light; add one with `trispike fit decay`"

log = logging.getLogger(__name__)


class Lingering(NamedTuple):
    """What is left of a white frame, as shares of its signal."""

    in_cells: float
    """Left after the erase, when the next frame begins."""
    in_frame: float
    """Left in the next frame, whose own dark scan is subtracted."""


class Sensing(NamedTuple):
    answers: Answers
    """The ideal ones are those of the same network, given the images themselves."""
    lingering: Lingering
    frame_s: float
    files: list[Path]
    network: Network


def _take_flat_field(station: Station) -> Lingering:
    """Takes the flat field, and measures what it leaves by the scans of a frame without light."""
    instrument = station.instrument
    before = instrument.scan().readings.mean()
    instrument.flat_field()
    white = instrument.last_frame()[1].mean()
    first = instrument.scan().readings.mean()
    instrument.play([Step(instrument.section.exposure_s)])
    second = instrument.scan().readings.mean()
    return Lingering(float((first - before) / white), float((second - first) / white))


def _check_can_see(design: Design, on: str) -> None:
    check_camera(layout_of(design))
    if not is_real(on):
        check_device(design, sees_light, NO_RESPONSE)


def sense(
    network: Network,
    data: Dataset,
    output: Path | None = None,
    *,
    lessons: Dataset | None = None,
    save: Path | None = None,
    dark: bool = False,
    on: str = "model",
    progress: Progress = no_progress,
) -> Sensing:
    """First learns from `lessons`, through the array. `dark` is the control without light."""
    network, station_design = for_the_station(network)
    design, names = network.design, network.history.class_names
    _check_can_see(design, on)
    records = Records(output, "sense", section_of(design), on)
    found: list[int | None] = []
    if is_real(on):
        if dark:
            raise InputError("--dark is for a virtual array; cover a real one after its flat field")
        if not section_of(design).frame_trigger:
            raise InputError(
                "to score a real array, something must show it each image in turn and raise the "
                "trigger pin: use --set array.frame_trigger=true. Or use `array start`"
            )
        log.info("Show a blank scene and then each image, and raise the trigger for each.")
    with open_station(station_design, network.state, on) as station, records.keeping(station):
        instrument = station.instrument
        lingering = _take_flat_field(station)

        def show(images: np.ndarray) -> None:
            if station.analog:
                station.analog.show(np.zeros(images.shape) if dark else images / WHITE)

        if lessons:
            show(lessons.pixels)
            for number, label in enumerate(lessons.labels.tolist()):
                instrument.frame(number, Learn.BOTH, label)
                progress("Learning", number + 1, len(lessons.labels))
            network = replace(network, state=station.core.read_state())
            if save:  # before the scoring, which may yet fail
                with uninterrupted():
                    network.save(save)
        show(data.pixels)
        start_s = station.elapsed_s()
        for number, label in enumerate(data.labels.tolist()):
            found.append(instrument.frame(number))
            pixels = {f"pixel {k}": level for k, level in enumerate(instrument.last_frame()[0])}
            records.readings.append(answer_row(number, label, found[-1], names) | pixels)
            progress("Sensing", number + 1, len(data.labels))
        frame_s = (station.elapsed_s() - start_s) / len(found)
        files = records.save(records.readings)
    core = GoldenModel(quantise(design), network.state)
    ideal = core.present_all([Sample(image, number) for number, image in enumerate(data.pixels)])
    answers = scored(found, (response.predicted for response in ideal), data.labels)
    return Sensing(answers, lingering, frame_s, files, network)


def start(
    network: Network,
    frames: int,
    scenes: np.ndarray | None = None,
    on: str = "model",
    heard: Callable[[str], Any] | None = None,
) -> list[str]:
    """Starts the camera once, and returns its first reports. A real board runs on afterwards."""
    _check_can_see(network.design, on)
    network, station_design = for_the_station(network)
    with open_station(station_design, network.state, on) as station:
        controller, transport = station.instrument.controller, station.transport
        if station.analog and scenes is not None:
            blank = np.ones(scenes.shape[1])  # for the flat field
            station.analog.show([blank, *(scenes / WHITE)])
        # A board runs on for ever, which 0 stands for. The model cannot be left running.
        frame_limit = 0 if transport else max(frames, 1)
        station.instrument.prepare_camera(network.history.class_names, frame_limit)
        if isinstance(controller, ModelController):
            controller.run()
            return _reports(iter([bytes(controller.text)]), frames, heard)
        assert isinstance(controller, LinkController) and transport
        try:
            controller.start(Command.RELEASE)
            return _reports(_arriving(controller, transport), frames, heard)
        except (KeyboardInterrupt, OSError):
            # Nobody has been told that it started, so it must not go on pulsing the cells.
            with uninterrupted(), suppress(RunError):
                controller.abort()
            raise


def _arriving(controller: LinkController, transport: Transport) -> Iterator[bytes]:
    while True:
        controller.wait()
        yield transport.read()


def _reports(pieces: Iterator[bytes], count: int, heard: Callable[[str], Any] | None) -> list[str]:
    """The first `count` lines. That of a fault is "!" and a letter, with A for fault 1."""
    text = b""
    reports: list[str] = []
    while len(reports) < count:
        while b"\n" not in text:
            text += next(pieces)
        line, _, text = text.partition(b"\r\n")
        if len(line) == 2 and line.startswith(b"!"):
            raise ArrayFault(Fault(line[1] - ord("@")))
        reports.append(line.decode(errors="replace"))
        if heard:
            heard(reports[-1])
    return reports
