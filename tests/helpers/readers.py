"""Every reader of users' files, each with a sound file of any size to start from."""

import gzip
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import nir
import numpy as np
import openpyxl
import pytest
import soundfile
from PIL import Image

from trispike.datasets.sources import read_parts
from trispike.flow.nir.importing import import_nir
from trispike.lab.array.step_file import read_steps
from trispike.lab.array.tables import read_cells
from trispike.model.array.section import ArraySection
from trispike.model.design.file import commented_toml, load_design
from trispike.model.devices.device import PRESET_FOLDER, load_device
from trispike.model.network.file import History, Network, load_network
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.support.tables.table import read_tables

TINY, ACOUSTIC = load_design("tiny"), load_design("acoustic")
CAMERA = load_design("tiny", {"network.inputs": 2312})


class Reader(NamedTuple):
    file: str
    write: Callable
    """Given the path, a size in items and a generator; returns what reading must give."""
    read: Callable
    """From the path to plain values."""
    usual_size: int = 0
    """0 if the file does not grow."""
    is_checked: bool = False
    """It has checksums, so that damage can never give another result."""


READERS = {}


def reader(file, read, usual_size=0, is_checked=False):
    def register(write):
        READERS[write.__name__] = Reader(file, write, read, usual_size, is_checked)

    return register


def started(folder, name, size, seed=0):
    """The file's path, and what it holds."""
    path = folder / READERS[name].file
    path.parent.mkdir(parents=True, exist_ok=True)
    return path, READERS[name].write(path, size, np.random.default_rng(seed))


def data(design, levels_up):
    def read(path):
        source = path.parents[levels_up] if levels_up >= 0 else path
        pixels, labels, *_ = read_parts(source, design)["train"]
        return [pixels if pixels.ndim > 1 else pixels[0].inputs, labels]

    return read


def digits(size, random):
    pixels = random.integers(0, 256, (size, 784), np.uint8)
    pixels[:, 0] = 255
    return pixels, random.integers(0, 10, size, np.uint8)


@reader("design.toml", lambda path: [load_design(path).model_dump()])
def design(path, size, random):
    keys = {"network.neurons": size, "rule.a2_plus": random.random(), "network.step_s": 0.005}
    path.write_text(commented_toml(load_design("tiny", keys), path.parent))
    return [load_design("tiny", keys).model_dump()]


@reader("device.toml", lambda path: [load_device(path).name])
def device(path, size, random):
    name = random.choice(["li-inse", "seo-hybrid"])
    shutil.copy(PRESET_FOLDER / f"{name}.toml", path)
    return [name]


@reader("net.npz", lambda path: list(load_network(path).state), 650, is_checked=True)
def network(path, size, random):
    chosen = load_design("tiny", {"network.neurons": size, "training.seed": random.integers(99)})
    state = initial_state(chosen, quantise(chosen).structure)
    history = History(class_names=("a", "b"), is_subset=False, source_digest="", samples=1)
    Network(chosen, state, np.zeros(state.readout.shape, int), history).save(path)
    return list(state)


@reader("data.npz", data(TINY, -1), 6000, is_checked=True)
def images_npz(path, size, random):
    pixels, labels = digits(size, random)
    np.savez(path, images=pixels, labels=labels)
    return [pixels, labels.astype(str)]


def write_idx(path, size, random):
    pixels, labels = digits(size, random)
    head = b"\0\0\x08\x03" + np.array([size, 28, 28], ">u4").tobytes()
    content = head + pixels.tobytes()
    path.write_bytes(gzip.compress(content, 1, mtime=0) if path.suffix == ".gz" else content)
    path.with_name("train-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01" + head[4:8] + labels.data)
    return [pixels, labels.astype(str)]


@reader("train-images-idx3-ubyte", data(TINY, 0), 6000)
def idx(*arguments):
    return write_idx(*arguments)


@reader("train-images-idx3-ubyte.gz", data(TINY, 0), 6000, is_checked=True)
def idx_gzipped(*arguments):
    return write_idx(*arguments)


def write_pictures(path, size, random):
    pixels, _ = digits(size, random)
    for number, image in enumerate(pixels):
        Image.fromarray(image.reshape(28, 28)).save(path.with_stem(f"{number:06}"))
    return [pixels, ["cat"] * size]


for suffix in ("png", "bmp", "tiff", "pgm"):
    READERS[suffix] = Reader(
        f"cat/000000.{suffix}", write_pictures, data(TINY, 1), 200 * (suffix == "png")
    )


@reader(
    "yes/000000.wav",
    lambda path: [data(ACOUSTIC, 1)(path)[0].reshape(-1, 20, 20).sum(2).argmax(1)],
    30,
)
def recordings(path, size, random):
    bands = random.integers(1, 19, size)
    for number, band in enumerate(bands):
        tone = np.sin(2 * np.pi * 200 * (band + 0.5) * np.arange(2000) / 8000)
        soundfile.write(path.with_stem(f"{number:06}"), tone / 2, 8000)
    return [bands]


def events(size, random):
    x, y, polarity = (random.integers(0, top, size) for top in (34, 34, 2))
    time_us = np.sort(random.integers(0, 1 << 23, size))
    rows = np.unique(np.column_stack((time_us // 5000, 68 * y + 2 * x + polarity)), axis=0)
    return (x, y, time_us, polarity), [rows, ["7"]]


@reader("7/0.bin", data(CAMERA, 1), 100_000)
def nmnist(path, size, random):
    (x, y, time_us, polarity), wanted = events(size, random)
    columns = x, y, polarity << 7 | time_us >> 16, time_us >> 8 & 255, time_us & 255
    path.write_bytes(np.column_stack(columns).astype(np.uint8).tobytes())
    return wanted


@reader("7/0.npy", data(CAMERA, 1), 100_000)
def tonic(path, size, random):
    fields, wanted = events(size, random)
    np.save(path, np.rec.fromarrays(fields, [(name, int) for name in "xytp"]))
    return wanted


@reader(
    "graph.nir",
    lambda path: [import_nir(path, {"neuron.reset": "zero"}).network.state.weights],
    100,
)
def nir_graph(path, size, random):
    levels, ones = random.integers(0, 256, (784 if size > 20 else 3, size)), np.ones(size)
    levels[0] = 255
    nodes = nir.Linear(levels.T / 255), nir.IF(ones, ones), nir.Linear(np.ones((2, size)))
    nir.write(path, nir.NIRGraph.from_list(*nodes))
    return [levels]


def table(path):
    return [column.values for column in read_tables(path)[0].columns]


def readings(size, random):
    return [np.arange(size + 3.0), random.integers(1, 10**4, size + 3) / 64]


@reader("pulses.csv", table, 2000)
def csv(path, size, random):
    columns, (separator, mark) = readings(size, random), random.choice([",.", ";,", "\t."])
    lines = ["Pulse,G (nS)", *(f"{n:.0f},{g:.6f}" for n, g in zip(*columns, strict=True))]
    path.write_text("\n".join(lines).translate({ord(","): separator, ord("."): mark}))
    return columns


@reader("export.csv", table, 2000)
def easyexpert(path, size, random):
    columns = readings(size, random)
    rows = (f"DataValue, {volts}, {amps}" for volts, amps in zip(*columns, strict=True))
    path.write_text("\n".join(["SetupTitle, Id-Vg", "DataName, Vg, Id", *rows]))
    return columns


@reader("pulses.xlsx", table, 1000)
def workbook(path, size, random):
    columns, book = readings(size, random), openpyxl.Workbook()
    for row in (("Pulse", "G (nS)"), *zip(*columns, strict=True)):
        book.active.append(row)
    book.save(path)
    return columns


@reader("steps.csv", lambda path: [[step.gate_v for step in read_steps(path) if step.read]], 1000)
def steps(path, size, random):
    gates_v = random.integers(-20, 20, size + 3) / 4
    path.write_text("duration (ms),gate (V),read\n" + "".join(f"10,{v},1\n" for v in gates_v))
    return [gates_v]


@reader("weights.csv", lambda path: [read_cells(path, ArraySection())[0]])
def cell_weights(path, size, random):
    weights = random.integers(-63, 64, (6, 6)) / 64
    np.savetxt(path, weights, "%.6f", ",")
    return [weights]


WITHOUT_TORCH = set(READERS)
if find_spec("torch"):
    from trispike.tracking import box_files, detector_file, frames
    from trispike.tracking.annotate import video_writer

    @reader("labels.txt", lambda path: [box_files.read_yolo(path, (64, 64)).boxes], 300)
    def yolo(path, size, random):
        corners = random.integers(0, 50, (size, 2))
        path.write_text(
            "".join(f"0 {x / 64 + 1 / 16} {y / 64 + 1 / 16} .125 .125\n" for x, y in corners)
        )
        return [np.hstack((corners, corners + 8))]

    @reader("gt.txt", lambda path: [box_files.read_mot(path, (64, 64), 10**6).vehicles.boxes], 1000)
    def mot(path, size, random):
        corners = random.integers(0, 50, (size, 2))
        path.write_text(
            "".join(f"{n},1,{x},{y},8,8,1,1,1\n" for n, (x, y) in enumerate(corners, 1))
        )
        return [np.hstack((corners, corners + 8))]

    @reader("seqinfo.ini", lambda path: [frames.open_footage(path.parent).rate_hz])
    def sequence(path, size, random):
        Image.new("RGB", (8, 8)).save(path.with_name("1.png"))
        path.write_text(f"[Sequence]\nimDir=.\nframeRate={size}\nseqLength=1\n")
        return [size]

    @reader("1.jpg", lambda path: [frames.picture_size(path), frames.read_picture(path).shape])
    def frame(path, size, random):
        Image.fromarray(random.integers(0, 256, (16, size, 3), np.uint8)).save(path)
        return [(size, 16), (16, size, 3)]

    @reader("film.mp4", lambda path: [sum(1 for _ in frames.open_footage(path))], 100)
    def video(path, size, random):
        with video_writer(path, (32, 32), 10) as write:
            for _ in range(size):
                write(random.integers(0, 256, (32, 32, 3), np.uint8))
        return [size]

    @reader(
        "detector.npz", lambda path: [detector_file.load_detector(path).metric], is_checked=True
    )
    def detector(path, size, random):
        shutil.copy(detector_file.SHIPPED, path)
        return [np.load(path)["metric"]]


NAMES = [
    pytest.param(name, marks=() if name in WITHOUT_TORCH else pytest.mark.torch) for name in READERS
]


def same(found, wanted):
    return all(np.array_equal(*pair) for pair in zip(found, wanted, strict=True))
