"""No sample that trained a network is scored as held out."""

import shutil

import numpy as np
import pytest
import soundfile
from command import error, result, run
from sample_sets import digits, save_folder, save_npz
from scipy.signal import resample_poly

from trispike import InputError, evaluate, load_design, load_network, train
from trispike.datasets.splits import more_lessons, scoring_set, training_set, unseen_samples

QUICK = {"network.neurons": 0, "encoder.steps": 4}
DESIGN = load_design("tiny", QUICK)
SEEN, UNSEEN = digits(0, 200), digits(200, 260)
BOTH = digits(0, 260)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with train/, test/ and the network n.npz."""
    folder = tmp_path_factory.mktemp("digits")
    save_folder(folder / "train", *SEEN)
    save_folder(folder / "test", *UNSEEN, prefix="t")
    train(DESIGN, folder, folder / "n.npz")
    return folder


def counts(network, data, **options):
    score = evaluate(network, data, **options)
    return score.samples, score.left_out


def test_deleting_a_file_of_each_class_brings_no_trained_one_in(tmp_path):
    folder = save_folder(tmp_path / "digits", *SEEN)
    network = train(DESIGN, folder).network
    held_out = scoring_set(folder, DESIGN, network.history).pixels
    for class_folder in folder.iterdir():
        min(class_folder.iterdir()).unlink()
    scored, left_out, _ = unseen_samples(folder, DESIGN, network.history)
    assert sorted(map(bytes, scored.pixels)) == sorted(map(bytes, held_out))
    assert left_out == network.history.samples - 10


def test_the_training_folder_itself_is_refused(trained):
    assert "all 200 samples" in error("eval", trained / "n.npz", "--data", trained / "train")


def test_the_test_folder_itself_is_scored_whole(trained):
    alone, beside = (
        result("eval", trained / "n.npz", "--data", data) for data in (trained / "test", trained)
    )
    assert alone == beside and (alone["samples"], alone["left_out"]) == (60, 0)


def test_files_that_were_moved_into_the_test_part_are_left_out_and_counted(trained, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    for number, path in enumerate(sorted((tmp_path / "train" / "1").iterdir())[:7]):
        path.rename(tmp_path / "test" / "2" / f"renamed and mislabelled {number}.png")
    assert "Left out 7 samples" in run("eval", trained / "n.npz", "--data", tmp_path).err
    score = result("eval", trained / "n.npz", "--data", tmp_path)
    assert (score["samples"], score["left_out"]) == (60, 7)


@pytest.mark.parametrize(
    "convert",
    [
        lambda f, x, y: save_folder(f, np.stack([x] * 3, -1), y, ".bmp"),
        lambda f, x, y: save_folder(f, x.astype(np.uint16) << 8, y, ".tif"),
        lambda f, x, y: save_folder(f, x, y, ".jpg"),
        lambda f, x, y: save_npz(f / "d.npz", test=(x[::-1].astype("f2") / 255, y[::-1])),
        lambda f, x, y: save_npz(f / "d.npz", train=(x.astype(int) * 16, y)),
        lambda f, x, y: save_npz(f / "d.npz", test=(x * (100 / 255), y)),
    ],
)
def test_a_converted_copy_is_known(trained, tmp_path, convert):
    assert counts(load_network(trained / "n.npz"), convert(tmp_path, *BOTH)) == (60, 200)


def test_samples_that_differ_by_a_hair_are_not_copies(tmp_path):
    images, labels = (np.repeat(array[:2], 30, axis=0) for array in SEEN)
    images[:, 0, 0] = np.arange(60)
    parts = {"train": (images[::2], labels[::2]), "test": (images[1::2], labels[1::2])}
    source = save_npz(tmp_path / "d.npz", **parts)
    assert counts(train(DESIGN, source).network, source) == (30, 0)


@pytest.mark.parametrize("name", ["val", "Validation", "valid"])
def test_a_validation_folder_is_used(tmp_path, name):
    save_folder(tmp_path / "train", *SEEN)
    save_folder(tmp_path / name, *UNSEEN)
    network = train(DESIGN, tmp_path).network
    assert network.history.samples == 200 and counts(network, tmp_path) == (60, 0)


def test_of_three_parts_each_has_its_use(tmp_path):
    source = save_npz(tmp_path / "d.npz", train=SEEN, val=UNSEEN, test=digits(300, 340))
    network = train(DESIGN, source).network
    assert counts(network, source) == (40, 0)
    assert counts(network, source, validation=True) == (60, 0)


def test_valid_beside_invalid_is_a_class(tmp_path):
    save_folder(tmp_path, SEEN[0][:20], ["valid", "invalid"] * 10)
    assert training_set(tmp_path, DESIGN)[1].class_names == ("valid", "invalid")


def test_the_record_passes_on_to_every_network_that_comes_from_it(trained, tmp_path):
    new = save_npz(tmp_path / "new.npz", train=digits(300, 400), test=UNSEEN)
    everything = save_npz(tmp_path / "all.npz", test=digits(0, 400))
    first = load_network(trained / "n.npz")
    started = train(DESIGN, new, start=first).network
    further = train(first, new).network
    assert counts(started, everything) == counts(further, everything) == (100, 300)
    _, history = more_lessons(new, DESIGN, first.history, limit=40)
    assert unseen_samples(everything, DESIGN, history)[1] == 240


def test_sounds_are_known_in_another_format_and_under_other_features(tmp_path):
    random, time_s = np.random.default_rng(0), np.arange(2400) / 8000
    for take in range(24):
        tones_hz, swells_hz = random.uniform(200, 3000, (6, 1)), random.uniform(1, 9, (6, 1))
        parts = np.sin(2 * np.pi * tones_hz * time_s) * np.sin(2 * np.pi * swells_hz * time_s)
        sound = parts.sum(axis=0) / 8
        for folder in ("wav", "flac"):
            (tmp_path / folder).mkdir(exist_ok=True)
        soundfile.write(tmp_path / "wav" / f"{'ab'[take % 2]}_{take:02}.wav", sound, 8000)
        name = f"{'ab'[take % 2]}_{99 - take}.flac"
        soundfile.write(tmp_path / "flac" / name, resample_poly(sound, 2, 1) / 2, 16000)
    history = training_set(tmp_path / "wav", load_design("acoustic"))[1]
    other = load_design("acoustic", {"audio.features": "pattern"})
    scored, left_out, _ = unseen_samples(tmp_path / "flac", other, history)
    assert (len(scored.labels), left_out) == (4, 20)


def test_events_are_known_in_memory_and_in_files_at_any_step(tmp_path):
    random = np.random.default_rng(0)

    def recording():
        fields = [random.integers(0, top, 40) for top in (4, 4, 50_000, 2)]
        return np.rec.fromarrays(fields, [(name, int) for name in "xytp"])

    pairs = [(recording(), number % 2) for number in range(30)]
    keys = QUICK | {"network.inputs": 32}
    first = train(load_design("tiny", keys), {"train": pairs[:10], "test": pairs[20:]}).network
    with pytest.raises(InputError, match="all 10 samples"):
        evaluate(first, pairs[:10])
    finer = load_design("tiny", keys | {"network.step_s": 0.004})
    second = train(finer, {"train": pairs[10:20], "test": pairs[20:]}, start=first).network
    for number, (events, label) in enumerate(pairs):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        np.save(tmp_path / str(label) / f"{number}.npy", np.sort(events, order="t"))
    assert counts(second, tmp_path) == (10, 20)


@pytest.mark.parametrize(
    "order",
    [
        lambda labels: np.argsort(labels, kind="stable"),
        lambda labels: np.argsort(labels == 3, kind="stable"),  # a class that was added last
        lambda labels: np.argsort(labels // 5, kind="stable"),
    ],
)
def test_a_limit_takes_every_class_and_leaves_the_rest_to_validate(tmp_path, order):
    images, labels = (array[order(digits(0, 1000)[1])] for array in digits(0, 1000))
    source = save_npz(tmp_path / "d.npz", train=(images, labels), test=(images[::-1], labels))
    lessons, history = training_set(source, DESIGN, limit=300)
    assert len(lessons.labels) == 300
    assert abs(np.bincount(lessons.labels) - 0.3 * np.bincount(labels)).max() <= 1
    assert len(scoring_set(source, DESIGN, history, validation=True).labels) == 700
    assert set(scoring_set(source, DESIGN, history, limit=10, validation=True).labels) == {*labels}


def test_a_limit_on_a_shuffled_file_takes_its_first_images():
    lessons, _ = training_set("excerpt", DESIGN, limit=200)
    assert np.array_equal(lessons.pixels, SEEN[0].reshape(200, -1))
