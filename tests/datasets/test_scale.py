"""Data is scaled once, from its training part, and a sample without evidence gets no class."""

import numpy as np
import pytest
from command import error, result, run
from sample_sets import BARS_DESIGN, bars, digits, save_folder, save_npz

import trispike
from trispike.datasets.splits import scoring_set, training_set

DESIGN = trispike.load_design("tiny", {"network.neurons": 0, "encoder.steps": 4})
IMAGES, LABELS = digits(0, 260)
CLEAN = IMAGES.reshape(260, -1)
CLASSES = np.repeat(np.arange(3), 30)


def spoilt(values, where, value):
    values = values.copy()
    values[where] = value
    return values


def twelve_bits(images):
    return images.astype(np.uint16) * 16


def split(folder, images, save=None):
    parts = {"train": (images[:200], LABELS[:200]), "test": (images[200:], LABELS[200:])}
    if save is None:
        return save_npz(folder / "d.npz", **parts)
    for name, part in parts.items():
        save_folder(folder / name, *part, save)
    return folder


def levels_of(source):
    lessons, history = training_set(source, DESIGN)
    return np.concatenate((lessons.pixels, scoring_set(source, DESIGN, history).pixels))


SPECKS = np.random.default_rng(0).random(IMAGES.shape) < 0.001
FORMS = {
    "a hot pixel": (spoilt(twelve_bits(IMAGES), (3, 0, 0), 65535), 1),
    "a hot pixel in the test part": (spoilt(twelve_bits(IMAGES), (230, 0, 0), 65535), 1),
    "a stuck pixel": (spoilt(twelve_bits(IMAGES), np.s_[:, 0, 0], 60000), 260),
    "specks": (spoilt(twelve_bits(IMAGES), SPECKS, 65535), SPECKS.sum()),
    "spoilt images": (spoilt(IMAGES / 255, np.s_[5:200:20], 1e30), 10 * 784),
    "a negative glitch": (spoilt(IMAGES / 255, (3, 0, 0), -999), 0),
    "tiny floats": (IMAGES / 25500, 0),
    "currents": (IMAGES.astype(np.float32) * 1e-11, 0),
    "negative currents": (IMAGES * -1e-11, 0),
    "dark on light": (255 - IMAGES, 0),
    "dark on light floats": (1 - IMAGES / 255, 0),
    "dark on light with a hot pixel": (spoilt(4095 - twelve_bits(IMAGES), (3, 0, 0), 65535), 0),
    "a pedestal with a dead pixel": (spoilt(twelve_bits(IMAGES) + 900, (3, 0, 0), 0), 0),
    "standardised": ((IMAGES / 255 - 0.1307) / 0.3081, 0),
    "signed bytes": ((IMAGES.astype(int) - 128).astype(np.int8), 0),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_gives_the_clean_sets_grey_levels(tmp_path, form):
    images, spoilt_pixels = FORMS[form]
    assert np.count_nonzero(levels_of(split(tmp_path, images)) != CLEAN) <= spoilt_pixels


@pytest.mark.parametrize(
    ("images", "suffix"),
    [
        (IMAGES.astype(np.uint16), ".png"),
        (twelve_bits(IMAGES), ".png"),
        (255 - IMAGES, ".png"),
        (IMAGES.astype(np.float32) / 25500, ".tif"),
    ],
)
def test_pictures_give_them_too(tmp_path, images, suffix):
    found = levels_of(split(tmp_path, images, suffix))
    assert sorted(map(bytes, found)) == sorted(map(bytes, CLEAN))


def test_pictures_of_8_and_16_bits_may_be_mixed(tmp_path):
    save_folder(tmp_path, IMAGES[:100], LABELS[:100])
    save_folder(tmp_path, IMAGES[100:] * np.uint16(257), LABELS[100:], prefix="deep")
    assert sorted(map(bytes, levels_of(tmp_path))) == sorted(map(bytes, CLEAN))


def test_noisy_paper_becomes_black(tmp_path):
    scans = 200 - 0.7 * IMAGES + np.random.default_rng(0).normal(0, 3, IMAGES.shape)
    levels = levels_of(split(tmp_path, scans))
    assert levels[CLEAN == 0].mean() < 3 and levels[CLEAN > 250].mean() > 230


def test_centred_pixels_keep_their_ground_black_and_signed_patterns_their_sign(tmp_path):
    levels = levels_of(split(tmp_path, IMAGES - IMAGES.mean(axis=0)))
    assert levels[CLEAN == 0].max() == 0 and levels[CLEAN > 250].min() > 50
    signed = IMAGES * np.where(LABELS % 2, 1, -1)[:, None, None]
    assert set(levels_of(split(tmp_path, signed))[CLEAN == 255]) == {0, 255}


def test_one_lit_input_over_noise_is_no_hot_pixel(tmp_path):
    images = np.random.default_rng(0).random(CLEAN.shape) / 50
    images[np.arange(260), LABELS * 20] = 1
    levels = levels_of(split(tmp_path, images))
    assert np.sort(levels)[:, -2:].max(axis=0).tolist() == [5, 255]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bars")
    (folder / "small.toml").write_text(BARS_DESIGN)
    source = save_npz(folder / "three.npz", train=bars(CLASSES, 0), test=bars(CLASSES, 1))
    trained = result("train", folder / "small.toml", "--data", source, "-o", folder / "n.npz")
    assert trained["scale"] == {"black": 0, "white": 1}
    return folder / "n.npz"


def eval_of(network, folder, images, labels=CLASSES):
    return "eval", network, "--data", save_npz(folder / "new.npz", test=(images, labels))


@pytest.mark.parametrize(("where", "value"), [((0, 9), 600), (np.s_[0], 1e9), ((0, 9), -600)])
def test_a_glitch_spoils_only_its_own_sample(network, tmp_path, where, value):
    images = spoilt(bars(CLASSES, 1)[0], where, value)
    assert result(*eval_of(network, tmp_path, images))["accuracy"] >= 89 / 90


@pytest.mark.parametrize("full_range", [255, 4095, 65535])
def test_another_bit_depth_is_converted(network, tmp_path, full_range):
    command = eval_of(network, tmp_path, np.rint(bars(CLASSES, 1)[0] * full_range).astype("u2"))
    assert "another bit depth" in run(*command).err and result(*command)["accuracy"] == 1


@pytest.mark.parametrize(
    "change", [lambda x: x / 100, lambda x: x * 40, lambda x: 1 - x, lambda x: x + 5, np.negative]
)
def test_data_that_plainly_has_another_scale_is_refused(network, tmp_path, change):
    message = error(*eval_of(network, tmp_path, change(bars(CLASSES, 1)[0])))
    assert "the network learnt from data in which 0 is black and 1 is white" in message


def test_a_lesser_difference_is_said_and_none_is_not(network, tmp_path):
    images = bars(CLASSES, 1)[0]
    assert "keeps its scale" in run(*eval_of(network, tmp_path, images / 4)).err
    assert run(*eval_of(network, tmp_path, images)).err == ""


def test_the_scale_prepares_samples_for_a_core(tmp_path):
    values = 900 - IMAGES.astype(int) * 3
    trispike.train(DESIGN, split(tmp_path, values), tmp_path / "n.npz")
    network = trispike.load_network(tmp_path / "n.npz")
    assert (network.scale.black, network.scale.white) == (900, 135)
    assert np.array_equal(network.scale.grey_levels(values[0]), IMAGES[0])


@pytest.mark.parametrize("brightness", [0, 1e-4])
def test_blank_samples_are_unanswered_and_wrong(network, tmp_path, brightness):
    images, labels = bars([0] * 31 + [1, 2], 2)
    images[:30] *= brightness
    command = eval_of(network, tmp_path, images, labels)
    score = result(*command, "-o", tmp_path)
    assert (score["samples"], score["unanswered"], score["accuracy"]) == (33, 30, 3 / 33)
    assert np.sum(score["confusion"]) == 3 and "30 gave no evidence" in run(*command).out


def test_an_image_too_faint_to_fire_a_neuron_gets_no_class_and_no_vote(tmp_path):
    keys = {"training.epochs": 1}
    network = trispike.train(trispike.load_design("tiny", keys), "excerpt", limit=200).network
    speck = spoilt(np.zeros((1, 28, 28), np.uint8), (0, 14, 14), 255)
    score = trispike.evaluate(network, save_npz(tmp_path / "d.npz", test=(speck, [0])))
    assert (score.accuracy, score.vote_accuracy, score.unanswered) == (0, 0, 1)
    with trispike.open_core(network.design, network.state) as core:
        samples = [trispike.Sample(speck.ravel()), trispike.Sample(trispike.Events.of())]
        assert [response.predicted for response in core.present_all(samples)] == [None, None]


def test_inputs_that_never_learnt_are_no_evidence(tmp_path):
    corner = spoilt(np.zeros((1, 28, 28), np.uint8), (0, 0, 0), 255)
    network = trispike.train(DESIGN, "excerpt", limit=100).network
    source = save_npz(tmp_path / "d.npz", test=(corner, [0]))
    assert trispike.evaluate(network, source).unanswered == 1
