from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from trispike.support.errors import InputError

pytest.importorskip("torch", reason="needs the track extra")

import av

from trispike.tracking.annotate import video_writer
from trispike.tracking.box_files import mot_lines, read_mot, read_yolo
from trispike.tracking.boxes import Vehicles
from trispike.tracking.clips import read_clips
from trispike.tracking.frames import open_footage, picture_size, read_picture

SIZE = (200, 100)
YOLO = "0 0.25 0.5 0.1 0.2\n3 0.5 0.5 0.2 0.4\n"
MOT = "2,7,10.5,20,30,40,1,1,0.65\n1,7,12.5,20,30,40,1,1,1\n"


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def picture(path, level=0, size=SIZE):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, level).save(path)


@pytest.mark.parametrize(
    "text",
    [
        YOLO,
        "\ufeff" + YOLO.replace("\n", "\r\n\r\n"),
        YOLO.replace(" ", "\t"),
        YOLO.replace(".", ","),
        YOLO.replace(" ", ";").replace(".", ","),
        "My labels\nClass x_center y_center Width Height\n" + YOLO,
    ],
)
def test_yolo_as_users_save_it(tmp_path, text):
    found = read_yolo(written(tmp_path / "a.txt", text), SIZE, classes=4)
    assert found.boxes == pytest.approx(np.array([[40, 40, 60, 60], [80, 30, 120, 70]]))
    assert found.classes.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0 0.1", "no area"),
        ("0 1.5 0.5 0.1 0.1", "outside the image"),
        ("0 120 50 30 20", "shares from 0 to 1"),
        ("0 0.5 0.5 0.1", "4 values"),
        ("0 0.1 0.1 0.5 0.1 0.5 0.5", "7 values"),
        ("0 0.5 nan 0.1 0.1", "missing"),
        ("car 0.5 0.5 0.1 0.1", "not a number"),
        ("4 0.5 0.5 0.1 0.1", "past the last of 4"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=rf"a\.txt: line 3: .*{cause}"):
        read_yolo(written(tmp_path / "a.txt", YOLO + line), SIZE, classes=4)


@pytest.mark.parametrize(
    "text",
    [
        MOT,
        MOT.replace(",", ";").replace(".", ","),
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,class,visibility\n" + MOT,
    ],
)
def test_mot_as_users_save_it(tmp_path, text):
    first, second, third = read_mot(written(tmp_path / "gt.txt", text), SIZE, 3).by_frame(3)
    assert first.boxes.tolist() == [[12.5, 20, 42.5, 60]]
    assert (second.ids.tolist(), second.scores.tolist(), len(third)) == ([7], [0.65], 0)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,8,10,10,0,5", "no area"),
        ("1,8,200,10,5,5", "outside the image of 200x100"),
        ("0,8,10,10,5,5", "frame must be"),
        ("4,8,10,10,5,5", "past the last, 3"),
        ("1,7,10,10,5,5", "already has a box"),
    ],
)
def test_a_bad_mot_line_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=rf"gt\.txt: line 3: .*{cause}"):
        read_mot(written(tmp_path / "gt.txt", MOT + line), SIZE, 3)


@pytest.mark.parametrize("header", ["id,frame,x,y,w,h", "frame,id,x1,y1,x2,y2"])
def test_other_columns_are_not_misread(tmp_path, header):
    with pytest.raises(InputError, match="line 1: the columns must be"):
        read_mot(written(tmp_path / "gt.txt", f"{header}\n1,2,3,4,5,6\n"), SIZE, 3)


def test_tracks_are_written_in_motchallenges_columns():
    vehicles = Vehicles.of([10, 20, 40, 60], ids=5, classes=2, scores=0.5)
    assert mot_lines(3, vehicles, False) == "3,5,10.00,20.00,30.00,40.00,0.5000,-1,-1,-1\n"
    assert mot_lines(3, vehicles, True).split(",")[7] == "3"


@pytest.mark.parametrize(
    ("images", "labels", "given"),
    [
        ("images", "labels", "."),
        ("images", "labels", "images"),
        ("images/train", "labels/train", "images/train"),
        ("clip/images", "clip/labels", "."),
        (".", ".", "."),
    ],
)
def test_yolo_layouts(tmp_path, images, labels, given):
    for name, text in (("a", YOLO), ("b", "")):
        picture(tmp_path / images / f"{name}.PNG")
        written(tmp_path / labels / f"{name}.txt", text)
    (clip,) = read_clips([tmp_path / given])
    assert [len(frame.vehicles) for frame in clip.frames] == [2, 0] and not clip.has_ids
    (tmp_path / labels / "b.txt").unlink()
    with pytest.raises(InputError, match=r"b\.txt is missing"):
        read_clips([tmp_path / given])


def test_held_out_splits_are_never_swept_in(tmp_path):
    for split in ("train", "valid"):
        picture(tmp_path / split / "images/a.png")
        written(tmp_path / split / "labels/a.txt", YOLO)
    with pytest.raises(InputError, match="training and held-out"):
        read_clips([tmp_path])


def test_a_mot_folder_with_regions_to_ignore(tmp_path):
    for number in (1, 2):
        picture(tmp_path / f"img1/{number}.png")
    written(tmp_path / "gt/gt.txt", MOT + "1,9,-5,0,10,10,0,7,1\n")
    written(tmp_path / "gt/ignore.txt", "1,-1,50,50,10,10,0,-1,-1\n")
    (clip,) = read_clips([tmp_path])
    assert clip.has_ids and clip.frames[0].vehicles.ids.tolist() == [7]
    assert clip.frames[0].ignored.tolist() == [[0, 0, 5, 10], [50, 50, 60, 60]]
    written(tmp_path / "seqinfo.ini", "[Sequence]\nseqLength=3\n")
    with pytest.raises(InputError, match="holds 2 frames"):
        read_clips([tmp_path])


def test_a_folder_of_frames(tmp_path):
    for number in (10, 9, 1):
        picture(tmp_path / f"frame{number}.png", number)
    with pytest.raises(InputError, match="--fps"):
        open_footage(tmp_path)
    assert [frame[0, 0, 0] for frame in open_footage(tmp_path, 5)] == [1, 9, 10]
    picture(tmp_path / "frame11.png", size=(20, 10))
    with pytest.raises(InputError, match=r"frame11\.png is 20x10"):
        list(open_footage(tmp_path, 5))


def test_pictures_come_upright_and_in_eight_bits(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", SIZE).save(path := tmp_path / "turned.jpg", exif=exif)
    assert picture_size(path) == read_picture(path).shape[1::-1] == (100, 200)
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(path := tmp_path / "deep.png")
    assert read_picture(path).max() == 128


def test_a_video_of_odd_size_comes_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("cam:1.mp4")
    with video_writer(path, (33, 21), 30000 / 1001) as write:
        for level in (40, 120, 200):
            write(np.full((21, 33, 3), (level, 0, 0), np.uint8))
    footage = open_footage(path)
    assert footage.rate_hz == pytest.approx(29.97, abs=0.001)
    assert [frame[5, 5, 0] for frame in footage] == pytest.approx([40, 120, 200], abs=4)


def test_a_phones_video_comes_upright(tmp_path):
    frame = np.zeros((32, 64, 3), np.uint8)
    frame[:, 48:] = 255
    with av.open(str(tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", 10, width=64, height=32)
        stream.set_display_rotation(90)  # anticlockwise, so the right side becomes the top
        container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")) + stream.encode())
    (upright,) = open_footage(tmp_path / "phone.mp4")
    assert upright.shape == (64, 32, 3) and upright[:8].min() > 200 > upright[24:].max()
