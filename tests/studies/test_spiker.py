import shutil

import numpy as np
import pytest
from command import error

from trispike.studies.benchmarks import spiker, spiker_vhdl
from trispike.studies.benchmarks.spiker_network import STEPS, Weights, our_design, rate_coded
from trispike.support.errors import RunError

LABELS = np.arange(6) % 3
DESIGN = our_design(inputs=24, neurons=6, classes=3)


@pytest.fixture
def weights():
    """Each class has eight inputs and two neurons of its own."""
    random = np.random.default_rng(0)
    hidden = np.kron(np.eye(3, dtype=int), np.full((8, 2), 7)) + random.integers(-4, 1, (24, 6))
    output = np.kron(np.eye(3, dtype=int), np.full((2, 1), 7)) + random.integers(-3, 1, (6, 3))
    return Weights(hidden, output)


@pytest.fixture
def rasters():
    return rate_coded(np.repeat(np.eye(3, dtype=np.uint8)[LABELS], 8, axis=1) * 200 + 20)


def test_a_grey_level_is_a_rate():
    rates = rate_coded(np.tile(np.uint8([0, 51, 255]), (50, 1))).mean(axis=(0, 1))
    assert (rates[0], rates[2]) == (0, 1) and rates[1] == pytest.approx(0.2, abs=0.02)


def test_both_arithmetics_find_the_classes(weights, rasters):
    assert (spiker.our_classes(DESIGN, weights, rasters) == LABELS).all()
    assert (spiker.their_classes(weights, rasters) == LABELS).all()


@pytest.mark.parametrize(
    ("ghdl", "options", "cause"),
    [(None, [], "needs ghdl"), ("ghdl", ["--set", "hardware.board=icebreaker"], "ECP5")],
)
def test_what_cannot_be_compared_is_refused(ghdl, options, cause, monkeypatch, tmp_path):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: ghdl if name == "ghdl" else which(name))
    monkeypatch.setattr(spiker_vhdl, "require", lambda *_: None)
    output = tmp_path / "out"
    assert cause in error("bench", "--only", "spiker", "--data", "excerpt", "-o", output, *options)
    assert not output.exists()


@pytest.mark.slow
def test_our_core_takes_at_least_a_cycle_a_spike(weights, rasters):
    assert spiker.our_run(DESIGN, weights, rasters) > rasters.sum() / len(rasters)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(shutil.which("ghdl") is None, reason="needs ghdl")
def test_their_vhdl_is_timed_and_checked(weights, rasters, monkeypatch):
    pytest.importorskip("spikerplus")
    assert 24 * STEPS < spiker.their_run(weights, rasters) < 45 * STEPS

    generate, other = spiker_vhdl.generate, weights._replace(hidden=weights.hidden[::-1].copy())
    monkeypatch.setattr(spiker_vhdl, "generate", lambda _, folder: generate(other, folder))
    with pytest.raises(RunError, match="does not compute"):
        spiker.their_run(weights, rasters)
