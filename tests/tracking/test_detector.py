import json

import numpy as np
import pytest
from PIL import Image

from trispike.support.errors import InputError

pytest.importorskip("torch", reason="needs the track extra")

import torch

from trispike.tracking import experiments
from trispike.tracking.boxes import Vehicles, centres
from trispike.tracking.clips import Frame, read_clips
from trispike.tracking.crops import Cropper
from trispike.tracking.detector_file import SHIPPED, load_detector
from trispike.tracking.network import SpikingLayer, as_input
from trispike.tracking.retina import STEPS, spike_counts
from trispike.tracking.scenes import HIDDEN_IDS, KINDS, in_view
from trispike.tracking.score import score_detector
from trispike.tracking.stdp_layer import layer_design, learn_kernels, spikes_by_tile


def test_the_retina_answers_contrast_only():
    picture = np.full((64, 64, 3), 100, np.uint8)
    assert not spike_counts(picture).any()
    picture[20, 20], picture[50, 50] = 255, (0, 100, 100)
    counts = spike_counts(picture)
    assert counts[20, 20].nonzero()[0].tolist() == [0] and 12 < counts.max() <= STEPS
    assert counts[50, 50].nonzero()[0].tolist() == [2, 3, 4]  # bluer, darker and greener


@pytest.mark.parametrize("levels", [[0, 128], range(256)])
def test_the_first_layer_spikes_as_the_golden_model(levels):
    """Two levels make many ties, and many potentials exactly at the threshold."""
    random, design = np.random.default_rng(1), layer_design()
    kernels = random.choice(levels, (54, 16))
    counts = random.integers(0, STEPS + 1, (32, 48, 6), np.uint8)
    counts[random.random(counts.shape) < 0.75] = 0
    layer = SpikingLayer(design)
    layer.set_kernels(kernels)
    spikes = layer(as_input(counts[None], torch.device("cpu")))[1][0].permute(1, 2, 0).numpy()
    assert 20 < spikes.sum() < 16 * 24
    assert (spikes == spikes_by_tile(design, kernels, counts, "model")).all()


def test_stdp_learns_the_channel_that_it_is_shown():
    tiles = np.zeros((100, 17, 17, 6), np.uint8)
    tiles[..., 1] = np.random.default_rng(1).integers(6, STEPS + 1, tiles.shape[:3])
    initial = learn_kernels(layer_design(device="li-inse"), [])
    pair, triplet = (learn_kernels(layer_design(r, "li-inse"), tiles) for r in ("pair", "triplet"))
    for kernels in (pair, triplet):
        change = (kernels - initial).reshape(9, 6, 16).mean(axis=(0, 2))
        assert change[1] > 20 and np.delete(change, 1).max() < 0
    assert (pair != triplet).any()


def test_a_crops_boxes_follow_its_pixels(tmp_path):
    picture = np.zeros((300, 500, 3), np.uint8)
    picture[100:130, 300:350] = 255
    Image.fromarray(picture).save(tmp_path / "a.png")
    frame = Frame(
        tmp_path / "a.png", (500, 300), Vehicles.of([300, 100, 350, 130]), np.empty((0, 4))
    )
    cropper, random = Cropper([frame], 416), np.random.default_rng(1)
    for mirror in (False, True) * 5:
        crop = cropper.crop(*cropper.random_vehicle(random), random, mirror, recolouring=0)
        rows, columns = np.nonzero(crop.picture[..., 0] > 128)
        assert centres(crop.boxes[0]) == pytest.approx(
            [columns.mean() + 0.5, rows.mean() + 0.5], abs=1
        )


def test_the_shipped_detector_finds_held_out_vehicles(vehicles):
    clips = read_clips(vehicles / name for name in experiments.HELD_OUT)
    detector = load_detector()
    scores = score_detector([clip._replace(frames=clip.frames[::20]) for clip in clips], detector)
    assert scores["ap50"] > 0.7
    assert detector.settings == type(detector.settings)() and SHIPPED.stat().st_size <= 2e6


def test_composed_scenes_hide_both_vehicles_wholly(vehicles):
    material = experiments.Material(str(vehicles), 1, len(KINDS), "")
    for scene, kind in zip(material.composed(), KINDS, strict=True):
        assert scene.kind == kind
        for id_ in HIDDEN_IDS:
            shares = in_view(scene, id_)
            clear = np.flatnonzero(shares > 0.95)
            assert shares[clear[0] : clear[-1]].min() < 0.001


def changed(arrays, **keys):
    header = json.loads(arrays["header"].tobytes()) | keys
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda arrays: changed(arrays, format_version=2), "upgrade Trispike"),
        (lambda arrays: changed(arrays, settings={"classes": 3}), "damaged"),
        (lambda arrays: {"metric": arrays["metric"] * np.nan}, "damaged"),
        (lambda arrays: {"metric": np.array([print], object)}, "allow_pickle=False"),
        (lambda arrays: {"header": np.zeros(3)}, "not a detector"),
    ],
)
def test_a_bad_detector_file_is_refused(tmp_path, change, cause):
    arrays = dict(np.load(SHIPPED))
    np.savez(tmp_path / "bad.npz", **arrays | change(arrays))
    with pytest.raises(InputError, match=cause):
        load_detector(tmp_path / "bad.npz")
