"""Every reader gives a right result or one clear error, quickly and in bounded memory."""

import faulthandler
import gc
import gzip
import os
import random
import re
import struct
import subprocess
import sys
import time
import tracemalloc
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import soundfile
from readers import NAMES, READERS, same, started

from trispike.support.errors import InputError

DAMAGES = int(os.environ.get("TRISPIKE_DAMAGES", 60))
HANG_S = 60
ODD_WORDS = b"nan inf -1 0 1e999 1e-999 99999999999999999999 true [] {} '' \" , ; \xff \0".split(
    b" "
)
ODD_WORDS += [b"", b"\n", b"[" * 2000, b"9" * 5000]


@pytest.fixture(autouse=True)
def no_hang():
    faulthandler.dump_traceback_later(HANG_S + DAMAGES // 5, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


def damaged(content, chance):
    # Headers matter most, so half the damage is near the start.
    place = chance.randrange(min(len(content), chance.choice([200, len(content)])))
    before, after, length = content[:place], content[place:], chance.choice([1, 2, 4, 40])
    words = list(re.finditer(rb"[\w.+-]+", content[:5000]))
    word = chance.choice(words) if words else re.match(b"", content)
    return chance.choice(
        [
            before,
            before + after[length:],
            before + after[:length] + after,
            before + bytes([after[0] ^ 1 << chance.randrange(8)]) + after[1:],
            before + chance.choice([b"\0", b"\xff", b"\x7f"]) * length + after[length:],
            before + chance.randbytes(length) + after[length:],
            content[: word.start()] + chance.choice(ODD_WORDS) + content[word.end() :],
        ]
    )


@pytest.mark.parametrize("name", NAMES)
def test_what_was_written_is_read(name, tmp_path):
    for seed, size in enumerate((1, 2, 7, 33)):
        path, wanted = started(tmp_path / str(seed), name, size, seed)
        assert same(READERS[name].read(path), wanted)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_is_read_or_refused_by_name(name, tmp_path):
    (path, wanted), reader, chance = started(tmp_path, name, 5), READERS[name], random.Random(name)
    sound, refusals = path.read_bytes(), 0
    for _ in range(DAMAGES):
        path.write_bytes(damaged(sound, chance))
        try:
            found = reader.read(path)
        except InputError as error:
            refusals += 1
            assert str(tmp_path) in str(error) and len(str(error)) < 2000
        else:
            assert not reader.is_checked or same(found, wanted)
    assert refusals


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if READERS[name.values[0]].usual_size])
def test_ten_times_the_input_takes_about_ten_times_as_much(name, tmp_path):
    reader, costs = READERS[name], []
    for factor in (1, 10):
        path, _ = started(tmp_path / str(factor), name, factor * reader.usual_size)
        times_s = []
        gc.freeze()  # or a collection would walk all that the other tests have loaded
        for _ in range(2):
            began_s = time.process_time()
            reader.read(path)
            times_s.append(time.process_time() - began_s)
        tracemalloc.start()
        reader.read(path)
        costs.append((min(times_s), tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    (time_s, memory), (more_time_s, more_memory) = costs
    print(name, f"{more_time_s / time_s:.1f}", f"{more_memory / memory:.1f}")
    # Time has room for the processor's caches and for its other work; growth by the square is 100.
    assert more_time_s < 20 * time_s + 0.15 and more_memory < 11 * memory + (1 << 20)


def sparse(path, size):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


def zip_that_claims(path, size):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("images.npy", b"")
        archive.getinfo("images.npy").file_size = size


def workbook_with(path, cells):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = parts[sheet].replace(b"</sheetData>", cells + b"</sheetData>")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def png_of(path, side):
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def graph_with(path, shape):
    with h5py.File(path, "a") as file:
        del file["node/nodes/linear/weight"]
        file.create_dataset("node/nodes/linear/weight", shape, "f4", chunks=(10, 10))


def npy_of(path, count):
    np.lib.format.open_memmap(path, "w+", [(name, int) for name in "xytp"], (count,))


IDX_HEAD = b"\0\0\x08\x03" + struct.pack(">III", 10**7, 28, 28)
FAR_CELL = b'<row r="1000000"><c r="XFD1000000"><v>1</v></c></row>'
TOO_LARGE = [
    ("design", lambda path: sparse(path, 3 << 30)),
    ("design", lambda path: path.write_text("[network]\ninputs = 32768\nneurons = 8192")),
    ("device", lambda path: sparse(path, 3 << 30)),
    ("network", lambda path: zip_that_claims(path, 3 << 30)),
    ("images_npz", lambda path: zip_that_claims(path, 5 << 30)),
    ("idx", lambda path: path.write_bytes(IDX_HEAD)),
    ("idx_gzipped", lambda path: path.write_bytes(gzip.compress(IDX_HEAD))),
    ("png", lambda path: png_of(path, 13_000)),
    ("recordings", lambda path: soundfile.write(path, np.zeros(61 * 8000), 8000)),
    ("nmnist", lambda path: sparse(path, 3 * 10**9)),
    ("tonic", lambda path: npy_of(path, 10**8)),
    ("nir_graph", lambda path: graph_with(path, (30_000, 30_000))),
    ("nir_graph", lambda path: graph_with(path, (4000, 4000))),
    ("csv", lambda path: sparse(path, 3 << 30)),
    ("csv", lambda path: path.write_text("\n" * (60 << 20))),
    ("csv", lambda path: path.write_text("1," * (30 << 20))),
    ("csv", lambda path: path.write_text("1 " * (30 << 20))),
    ("csv", lambda path: path.write_text(("1," * 4000 + "\n") * 7000 + "1,2\n" * 60)),
    ("csv", lambda path: path.write_text("1,2\n" * 10**5 + "1," * 4000 + "\n1,2" * 60)),
    ("workbook", lambda path: workbook_with(path, FAR_CELL)),
    ("workbook", lambda path: zip_that_claims(path, 1 << 30)),
    ("steps", lambda path: path.write_text("duration (ms),read\n" + "10,1\n" * 100_001)),
    ("mot", lambda path: sparse(path, 3 << 30)),
    ("sequence", lambda path: sparse(path, 3 << 30)),
    ("detector", lambda path: zip_that_claims(path, 1 << 30)),
]
UNDER_A_CAP = """
import resource, sys, time
from pathlib import Path
from readers import READERS
from trispike.support.errors import InputError
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for name, path in zip(sys.argv[1::2], sys.argv[2::2]):
    began_s = time.process_time()
    try:
        READERS[name].read(Path(path))
        print("accepted", path, flush=True)
    except InputError as error:
        print(round(time.process_time() - began_s, 1), error, flush=True)
"""


@pytest.mark.slow
def test_sizes_past_the_limits_are_refused_within_seconds_and_2_gb(tmp_path, pytestconfig):
    arguments = []
    for number, (name, enlarge) in enumerate(TOO_LARGE):
        if name in READERS:
            path, _ = started(tmp_path / str(number), name, 2)
            enlarge(path)
            arguments += [name, path]
    support = pytestconfig.rootpath / "tests/helpers"
    run = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *arguments], cwd=support, capture_output=True, text=True
    )
    print(run.stdout, run.stderr[-2000:])
    lines = run.stdout.splitlines()
    assert len(lines) == len(arguments) // 2
    assert [line for line in lines if not re.match(r"[0-7]\.\d .*(limit|is over)", line)] == []
