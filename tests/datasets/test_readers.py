import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest
from data_sets import data_set
from draws import small_design
from PIL import Image

from trispike.datasets import mnist
from trispike.datasets.splits import scoring_set, training_set
from trispike.support.errors import InputError, RunError

DESIGN = small_design(network__inputs=20)
PIXELS = np.random.default_rng(0).integers(0, 256, (45, 4, 5), np.uint8)
PIXELS[:, 0, 0] = 255
LABELS = np.arange(45, dtype=np.uint8) % 3
PARTS = {"train": slice(30), "t10k": slice(30, None)}


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def write_idx(folder, name="{part}-{kind}-idx{n}-ubyte", pack=bytes):
    folder.mkdir(exist_ok=True)
    for part, chosen in PARTS.items():
        for kind, array in (("images", PIXELS[chosen]), ("labels", LABELS[chosen])):
            (folder / name.format(part=part, kind=kind, n=array.ndim)).write_bytes(
                pack(idx_bytes(array))
            )
    return folder


def write_npz(
    folder, pixels=PIXELS, labels=LABELS, names=("x_train", "y_train", "x_test", "y_test")
):
    arrays = [array[chosen] for chosen in PARTS.values() for array in (pixels, labels)]
    np.savez(folder / "data.npz", **dict(zip(names, arrays, strict=True)))
    return folder / "data.npz"


def write_images(folder, convert=Image.fromarray, suffix=".png"):
    for part, chosen in zip(("Train", "test"), PARTS.values(), strict=True):
        for number in range(45)[chosen]:
            path = folder / part / str(LABELS[number]) / f"{number:02}{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            convert(PIXELS[number]).save(path)
            for clutter in ("._00.png", "Thumbs.db"):
                path.with_name(clutter).write_text("x")
    return folder


@pytest.mark.parametrize(
    "write",
    [
        write_idx,
        lambda f: write_idx(f, "{part}-{kind}-idx{n}-ubyte.gz", gzip.compress),
        lambda f: write_idx(f, "{part}-{kind}.IDX{n}-ubyte"),
        write_npz,
        lambda f: write_npz(f, PIXELS / 255, np.eye(3)[LABELS]),
        lambda f: write_npz(f, PIXELS.reshape(45, 20).astype(float), LABELS.astype(float)[:, None]),
        lambda f: write_npz(
            f, labels=LABELS.astype(str), names=("Train_Images", "train_labels", "X_test", "Y_test")
        ),
        write_images,
        lambda f: write_images(f, lambda a: Image.fromarray(a).convert("RGBA"), ".PNG"),
        lambda f: write_images(f, lambda a: Image.fromarray(a.astype(np.uint16) * 257), ".tif"),
    ],
)
def test_every_form_gives_the_same_images(tmp_path, write):
    source = write(tmp_path)
    train, history = training_set(source, DESIGN)
    test = scoring_set(source, DESIGN, history)
    assert history.class_names == ("0", "1", "2")
    assert np.array_equal(np.concatenate((train.pixels, test.pixels)), PIXELS.reshape(45, 20))
    assert np.array_equal(np.concatenate((train.labels, test.labels)), LABELS)


@pytest.mark.parametrize("names", [("images", "labels"), ("x_test", "y_test")])
def test_a_source_of_one_part_is_split_without_overlap(tmp_path, names):
    np.savez(tmp_path / "one.npz", **dict(zip(names, (PIXELS, LABELS), strict=True)))
    train, history = training_set(tmp_path / "one.npz", DESIGN)
    test = scoring_set(tmp_path / "one.npz", DESIGN, history)
    assert (len(train.labels), len(test.labels)) == (36, 9)
    assert len(np.unique(np.concatenate((train.pixels, test.pixels)), axis=0)) == 45


def test_validation_images_are_those_left_out(tmp_path):
    history = training_set(write_npz(tmp_path), DESIGN, limit=21)[1]
    held = scoring_set(tmp_path / "data.npz", DESIGN, history, validation=True)
    assert np.array_equal(held.pixels, PIXELS[21:30].reshape(9, 20))


def test_classes_are_balanced_and_carry_over_to_the_test(tmp_path):
    source = write_npz(tmp_path, labels=np.array(list("aBBcB" * 9)))
    train, history = training_set(source, DESIGN, ["B", "a"])
    assert history.class_names == ("B", "a") and np.bincount(train.labels).tolist() == [6, 6]
    assert np.bincount(scoring_set(source, DESIGN, history).labels).tolist() == [3, 3]
    with pytest.raises(InputError, match="no class 'b'; it has B, a, c"):
        training_set(source, DESIGN, ["b", "a"])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("train-images-idx3-ubyte", lambda data: data[:-1], "truncated: it has 599 of 600"),
        ("train-images-idx3-ubyte", lambda data: data + b"\0", "longer than"),
        ("train-images-idx3-ubyte", lambda data: b"<html>", "does not start as an IDX"),
        ("train-images-idx3-ubyte", lambda data: data[:4] + b"\xff" * 12, "limit of 4 GB"),
        ("train-labels-idx1-ubyte", lambda data: idx_bytes(LABELS[:7]), "30 images but 7 labels"),
        (
            "train-images-idx3-ubyte",
            lambda data: idx_bytes(PIXELS[:30, :3]),
            "network.inputs is 20",
        ),
        (
            "train-labels-idx1-ubyte",
            lambda data: idx_bytes(np.arange(30, dtype="u1")),
            "network.classes=30",
        ),
    ],
)
def test_a_bad_idx_file_is_named(tmp_path, name, damage, cause):
    path = write_idx(tmp_path) / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        training_set(tmp_path, DESIGN)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (
            lambda f: write_idx(
                f, "{part}-{kind}-idx{n}-ubyte.gz", lambda d: gzip.compress(d)[:-12]
            ),
            "truncated",
        ),
        (lambda f: write_npz(f, PIXELS * 0 + 7), "every training image is blank"),
        (lambda f: write_npz(f, PIXELS * np.nan), "finite"),
        (lambda f: write_npz(f, labels=LABELS + 0.5), "whole numbers"),
        (lambda f: write_npz(f, names="abcd"), "it has a, b, c, d"),
        (lambda f: write_images(f, lambda a: Image.fromarray(a[: 2 + a[1, 1] % 2])), "pixels, but"),
        (lambda f: f, "neither IDX files nor"),
        (lambda f: f / "missing", "does not exist"),
    ],
)
def test_other_bad_sources_are_named(tmp_path, write, cause):
    with pytest.raises(InputError, match=cause):
        training_set(write(tmp_path), DESIGN)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = write_idx(tmp_path / "mirror", "{part}-{kind}-idx{n}-ubyte.gz", gzip.compress)
    checksums = {
        p.stem: hashlib.sha256(gzip.decompress(p.read_bytes())).hexdigest()
        for p in folder.iterdir()
    }
    assert checksums.keys() == mnist.SHA256.keys()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(mnist, "SHA256", checksums)
        monkeypatch.setenv("TRISPIKE_MNIST_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TRISPIKE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield folder
        server.shutdown()


def test_mnist_is_downloaded_once_and_a_damaged_copy_again(mirror, tmp_path):
    assert len(training_set("mnist", DESIGN)[0].labels) == 30
    (tmp_path / "cache/mnist/train-images-idx3-ubyte").write_text("damaged")
    (mirror / "train-labels-idx1-ubyte.gz").unlink()
    assert len(training_set("mnist", DESIGN)[0].labels) == 30


def test_a_download_that_fails_its_checksum_is_not_kept(mirror, tmp_path):
    (mirror / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"something else"))
    with pytest.raises(RunError, match="fails its checksum"):
        training_set("mnist", DESIGN)
    assert not (tmp_path / "cache/mnist/train-images-idx3-ubyte").exists()


def test_real_files_match_the_checksums_and_stand_upright():
    data = data_set("")
    for name, checksum in mnist.SHA256.items():
        assert (
            hashlib.sha256(
                gzip.decompress((data / "mnist" / f"{name}.gz").read_bytes())
            ).hexdigest()
            == checksum
        )
    pixels, labels = training_set(data / "emnist", small_design(network__inputs=784), ["T", "L"])[0]
    ink_by_row = [pixels[labels == n].reshape(-1, 28, 28).sum(axis=(0, 2)) for n in (0, 1)]
    assert ink_by_row[0].argmax() < 10 and ink_by_row[1].argmax() > 18
