import os
import signal
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from command import error, result
from PIL import Image

pytestmark = pytest.mark.torch
needs_extra = pytest.mark.skipif(not find_spec("torch"), reason="needs the track extra")
FRAMES = 12
BRIEF = ("--size", 160, "--batch", 2)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A red and a blue block pass each other, in the MOTChallenge layout."""
    folder, lines = tmp_path_factory.mktemp("clip"), []
    for name in ("img1", "gt"):
        (folder / name).mkdir()
    for frame in range(1, FRAMES + 1):
        picture = np.full((120, 160, 3), 110, np.uint8)
        for id_, left, top in ((1, 8 * frame, 20), (2, 130 - 8 * frame, 70)):
            picture[top : top + 22, left : left + 26] = (230, 40, 40) if id_ == 1 else (20, 20, 200)
            lines.append(f"{frame},{id_},{left},{top},26,22,1,{id_},1\n")
        Image.fromarray(picture).save(folder / f"img1/{frame}.png")
    (folder / "gt/gt.txt").write_text("".join(lines))
    (folder / "seqinfo.ini").write_text("[Sequence]\nframeRate=5\n")
    return folder


@needs_extra
def test_train_run_and_score(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained = result("track", "train", clip, "-o", "mine", "--steps", 150, "--classes", 2, *BRIEF)
    assert (trained["frames"], trained["boxes"]) == (FRAMES, 2 * FRAMES)
    assert result("track", "score", clip, "--detector", "mine")["ap50"] > 0.9

    done = result("track", "run", clip, "--detector", trained["detector"], "-o", "out")
    assert (done["frames"], done["vehicles"]) == (FRAMES, 2)
    scores = result("track", "score", clip, "--tracks", done["tracks"], "-o", "out")
    assert scores["idf1"] > 0.9 and scores["id_switches"] == 0
    assert "idf1" in (tmp_path / "out/scores.csv").read_text()

    again = result("track", "run", done["video"], "--no-video")
    assert (again["frames"], again["video"]) == (FRAMES, None)
    assert "would replace" in error("track", "run", done["video"], "-o", "out")


@needs_extra
def test_going_on_equals_never_stopping(clip, tmp_path, monkeypatch):
    from trispike.tracking import train

    descend, command = train._descend, ("track", "train", clip, "--steps", 6, *BRIEF, "-o")
    whole = result(*command, tmp_path / "whole")["detector"]

    def interrupted(*arguments):
        descend(*arguments)
        if arguments[-1] == 2:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(train, "_descend", interrupted)
    assert "goes on from" in error(*command, tmp_path / "parts", status=1)
    assert "other settings" in error(*command, tmp_path / "parts", "--seed", 2)
    parts = result(*command, tmp_path / "parts")["detector"]
    with np.load(whole) as first, np.load(parts) as second:
        assert all((first[name] == second[name]).all() for name in first)
    assert [path.name for path in (tmp_path / "parts").iterdir()] == ["detector.npz"]


@needs_extra
def test_frames_without_vehicles_are_fine(tmp_path):
    for number in range(3):
        Image.new("RGB", (65, 47), "grey").save(tmp_path / f"{number}.png")
    done = result("track", "run", tmp_path, "--fps", 5, "-o", tmp_path / "out")
    assert (done["frames"], done["vehicles"]) == (3, 0)
    assert (tmp_path / "out/tracks.txt").read_text() == ""


@needs_extra
def test_a_broken_run_keeps_the_earlier_result(tmp_path):
    for number in range(14):
        Image.new("RGB", (64, 16)).save(tmp_path / f"{number}.png")
    command = "track", "run", tmp_path, "--fps", 5, "-o", (out := tmp_path / "out")
    result(*command)
    earlier = {path.name: path.read_bytes() for path in out.iterdir()}
    (tmp_path / "14.png").write_bytes(b"half a picture")
    assert "14.png" in error(*command) and "tracks.txt" in earlier
    assert {path.name: path.read_bytes() for path in out.iterdir()} == earlier


@needs_extra
def test_bad_input(clip, tmp_path):
    for name in ("film.mp4", "notes.txt"):
        (tmp_path / name).write_text("no film\n" * 500)
        assert name in error("track", "run", tmp_path / name, "-o", tmp_path)
    assert "no video or folder" in error("track", "run", tmp_path / "absent.mp4")
    assert "--fps" in error("track", "run", clip, "--fps", 0)
    assert "no labelled pictures" in error("track", "train", tmp_path, "-o", tmp_path)
    assert "'pair'" in error("track", "train", clip, "-o", tmp_path, "--rule", "hebb")
    assert "film.mp4" in error("track", "score", clip, "--detector", tmp_path / "film.mp4")


@pytest.mark.parametrize(
    ("option", "cause"), [(("--fps", 5), "no effect"), (("--detector", "mine"), "not both")]
)
def test_a_file_of_tracks_takes_no_option_of_the_tracker(tmp_path, option, cause):
    assert cause in error("track", "score", tmp_path, "--tracks", "tracks.txt", *option)


def test_without_the_extra_it_says_how_to_get_it():
    script = "import sys; sys.modules['torch'] = None; from trispike.cli.main import main; main()"
    command = [sys.executable, "-c", script, "track", "run", "film.mp4"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and 'pip install ".[track]"' in done.stderr
