import numpy as np
import pytest
import soundfile
from command import error, result
from data_sets import data_set

from trispike.datasets.sources import read_parts
from trispike.model.design.file import load_design
from trispike.support.errors import InputError

FEATURES = ("spectrogram", "cochleagram", "pattern", "time", "frequency")


def word(rate_hz=8000, from_hz=300, to_hz=2500):
    """A glide that swells and fades within 0.4 s."""
    t = np.arange(round(0.4 * rate_hz)) / rate_hz
    phase = from_hz * t + (to_hz - from_hz) * t**2 / 0.8
    return 0.5 * np.sin(np.pi * t / 0.4) * np.sin(2 * np.pi * phase)


def images(folder, features="spectrogram"):
    (part,) = read_parts(folder, load_design("acoustic", {"audio.features": features})).values()
    return dict(zip(part.labels.tolist(), part.pixels.astype(int), strict=True))


@pytest.mark.parametrize("features", FEATURES)
def test_how_a_word_was_recorded_does_not_change_its_image(tmp_path, features):
    hiss = np.random.default_rng(0).normal(0, 1e-4, 30_000)
    ways = {
        "plain_1.wav": (word(), 8000),
        "studio_1.WAV": (word(44100), 44100, "PCM_24"),
        "odd_1.flac": (word(11025), 11025),
        "quiet_1.wav": (word() / 30 + 0.2, 8000, "FLOAT"),
        "late_1.wav": (np.concatenate((hiss, word(16000), hiss[:9000])), 16000),
        "stereo_1.wav": (np.column_stack((word(48000), -word(48000))), 48000),
        "other_1.wav": (word(8000, 3800, 1500) * np.linspace(0, 1, 3200), 8000),
    }
    for name, content in ways.items():
        soundfile.write(tmp_path / name, *content)
    found = images(tmp_path, features)
    plain, other = found.pop("plain"), found.pop("other")
    assert abs(other - plain).mean() > 15
    assert {name for name, image in found.items() if abs(image - plain).mean() > 5} == set()


def test_a_tone_lands_in_its_band(tmp_path):
    soundfile.write(tmp_path / "tone_1.wav", word(22050, 1105, 1105), 22050)
    # 20 bands of 200 Hz; and in the pattern, 200 points in time and then 200 of 20 Hz.
    assert images(tmp_path)["tone"].reshape(20, 20).sum(axis=1).argmax() == 5
    pattern = images(tmp_path, "pattern")["tone"]
    assert pattern[200:].argmax() == 55 and pattern[90:110].mean() > 4 * pattern[:10].mean()
    # 1,105 Hz is 16.4 on the ERB-rate scale, and the bands run from 3.37 to 26.2.
    assert images(tmp_path, "cochleagram")["tone"].reshape(20, 20).sum(axis=1).argmax() == 11


def test_a_users_folder_trains_and_scores(tmp_path):
    random = np.random.default_rng(0)
    for name, ends_hz in (("up", (400, 2500)), ("down", (2500, 400)), ("flat", (1200, 1200))):
        (tmp_path / "words" / name).mkdir(parents=True)
        for take, rate_hz in enumerate([8000, 16000, 44100] * 5):
            sound = word(rate_hz, *(ends_hz * random.uniform(0.8, 1.2, 2)))
            soundfile.write(tmp_path / "words" / name / f"{take}.wav", sound, rate_hz)
    data, network = ("--data", tmp_path / "words"), tmp_path / "net.npz"
    trained = result("train", "acoustic", *data, "-o", network)
    assert (trained["samples"], trained["collapsed"]) == (36, False)
    score = result("eval", network, *data, "-o", tmp_path)
    assert (score["samples"], score["accuracy"], score["vote_accuracy"]) == (9, 1, None)
    assert (tmp_path / "receptive_fields.png").exists()
    assert "preset acoustic" in error("train", "tiny", *data, "-o", network)


def test_every_bad_recording_is_named(tmp_path):
    dither = np.random.default_rng(0).integers(-1, 2, 8000).astype(np.int16)
    sounds = {"good": word(), "zeros": np.zeros(8000), "dither": dither, "level": np.ones(800) / 3}
    sounds |= {"nothing": np.zeros(0), "click": word()[1600:1650], "long": np.tile(word(), 160)}
    for name, sound in sounds.items():
        soundfile.write(tmp_path / f"a_{name}.wav", sound, 8000)
    soundfile.write(tmp_path / "a_nan.wav", np.full(800, np.nan), 8000, "FLOAT")
    (tmp_path / "a_blank.wav").touch()
    (tmp_path / "a_text.wav").write_text("RIFF is how it starts")
    message = error("train", "acoustic", "--data", tmp_path, "-o", tmp_path / "net.npz")
    causes = {
        **dict.fromkeys(("zeros", "dither", "level"), "is silent"),
        **dict.fromkeys(("nothing", "blank"), "is empty"),
        **dict.fromkeys(("nan", "text"), "is unreadable"),
        **{"click": "is under", "long": "is longer than the limit"},
    }
    assert [name for name, cause in causes.items() if f"a_{name}.wav {cause}" not in message] == []
    assert "a_good" not in message and not (tmp_path / "net.npz").exists()


@pytest.mark.parametrize(
    ("names", "cause"),
    [([], "no recordings"), (["yes.wav"], "has no class"), (["a/1.wav", "b_1.wav"], "outside")],
)
def test_a_folder_without_clear_classes_is_refused(tmp_path, names, cause):
    (tmp_path / "a").mkdir()
    for name in names:
        soundfile.write(tmp_path / name, word(), 8000)
    with pytest.raises(InputError, match=cause):
        images(tmp_path)


def test_fsdd_keeps_its_official_split():
    parts = read_parts(data_set("fsdd"), load_design("acoustic", {"audio.features": "time"}))
    assert (len(parts["train"].labels), len(parts["test"].labels)) == (2700, 300)
