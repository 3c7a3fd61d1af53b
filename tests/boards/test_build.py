import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from command import error, result

from trispike.boards.capacity import estimate
from trispike.boards.catalogue import BOARDS, board_of, target_of
from trispike.boards.cost import cost_of
from trispike.boards.programming import program
from trispike.boards.refusal import checked_target
from trispike.flow.generate import system_verilog
from trispike.model.design.file import PRESETS, load_design
from trispike.support.errors import InputError, RunError


def check(preset, keys):
    design = load_design(preset, keys)
    checked_target(design, board_of(design))
    return board_of(design).pll_setting(target_of(design).clock_hz)[0]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_fits_its_board_and_its_pll(preset):
    assert check(preset, {}) >= 12e6


@pytest.mark.parametrize(
    ("preset", "key", "value"),
    [
        ("mnist-650", "network.neurons", 3000),
        ("mnist-650", "synapse.weight_bits", 8),
        ("mnist-ice", "network.neurons", 1000),
    ],
)
def test_too_large_a_design_is_refused_with_one_that_fits(tmp_path, preset, key, value):
    message = error("build", preset, "--set", f"{key}={value}", "-o", tmp_path / "out")
    assert "too large" in message and not (tmp_path / "out").exists()
    check(preset, {key: int(re.search(rf"{key} = (\d+)", message)[1])})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--board", "ulx3s"], "did you mean ulx3s-85f"),
        (["--set", "hardware.clock_hz=99e6"], "it can make 96.875e6 or 100e6"),
        (
            ["--board", "icebreaker", "--set", "hardware.clock_hz=14e6"],
            "it can make 12e6 or 16.125e6",
        ),
        (["--board", "icebreaker", "--set", "conv.kernel=5"], "no convolutional layer"),
        (
            [
                "--board",
                "icebreaker",
                "--set",
                "network.neurons=8",
                "--set",
                "synapse.weight_bits=16",
            ],
            "computes in 29 bits",
        ),
    ],
)
def test_what_a_board_cannot_do_is_refused_before_synthesis(tmp_path, options, cause):
    assert cause in error("build", "tiny", *options, "-o", tmp_path)
    assert not list(tmp_path.iterdir())


def test_lanes_are_chosen_for_the_board():
    def chosen(board="ulx3s-85f", **keys):
        design = load_design("mnist-650", {k.replace("__", "."): v for k, v in keys.items()})
        target = target_of(design, board_of(design, board))
        return (*target.lanes[0][:4], target.drawers)

    assert chosen() == (336, 14, 4, 2, 2)
    assert chosen(hardware__lanes=7) == (7, 1, 1, 1, 1)
    assert chosen(network__neurons=40, hardware__learners=8, hardware__drawers=4)[2::2] == (8, 4)
    small = chosen("amaranth_boards.ulx3s:ULX3S_25F_Platform", network__neurons=100)
    assert 8 < small[0] <= 108


def test_the_icebreaker_folds_what_fits_and_has_the_engine_for_the_rest():
    def core(preset, **keys):
        design = load_design(preset, {k.replace("__", "."): v for k, v in keys.items()})
        return cost_of(design, BOARDS["icebreaker"]).core

    assert core("mnist-ice") == "folded"
    assert core("mnist-ice", hardware__most_steps=0) == core("array-6x6") == "sequential"
    assert core("mnist-ice", rule__trace_bits=14) == "sequential"
    with pytest.raises(InputError, match=r"no choice of hardware\.lanes"):
        core("mnist-ice", hardware__lanes=8)


def test_a_layer_that_is_too_large_is_named_with_a_size_that_fits(tmp_path):
    def keys(neurons):
        fixed = {"rule": {"kind": "none"}, "synapse": {"weight_bits": 8}}
        return {"layers": [{"neurons": count, **fixed} for count in (200, neurons)]}

    design = load_design("mnist-650", keys(4000))
    with pytest.raises(InputError, match=r"most of it for layers\.1") as refusal:
        checked_target(design, board_of(design))
    check("mnist-650", keys(int(re.search(r"layers.1.neurons = (\d+)", str(refusal.value))[1])))


def test_a_small_board_takes_what_fits_it():
    design = load_design("acoustic")
    board = board_of(design, "amaranth_boards.ulx3s:ULX3S_25F_Platform")
    assert estimate(checked_target(design, board), board).block_rams <= 56


def test_a_layer_without_a_rule_has_no_learner():
    def cost(kind):
        design = load_design("tiny", {"rule.kind": kind})
        return estimate(target_of(design), board_of(design)), system_verilog(design)

    (learning, with_rule), (fixed, without) = cost("triplet"), cost("none")
    assert "layer0_learner" in with_rule and "learner(" not in without
    assert fixed.multipliers < learning.multipliers - 8 and fixed.luts < learning.luts - 1000


def test_programming_calls_openfpgaloader(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs openFPGALoader" in error("build", "tiny", "--program", "-o", tmp_path)
    assert "--flash needs openFPGALoader" in error("build", "tiny", "--flash", "-o", tmp_path)
    loader, bitstream = tmp_path / "openFPGALoader", tmp_path / "a b; c.bit"
    loader.write_text('#!/bin/sh\nprintf "%s|" "$@" >&2\nexit 1\n')
    loader.chmod(0o755)
    with pytest.raises(RunError, match=re.escape(f"-b|ulx3s|-m|{bitstream}|")):
        program(BOARDS["ulx3s-85f"], bitstream)
    flashing = {
        "ulx3s-85f": "-b|ulx3s|-f",
        "icebreaker": "-b|ice40_generic|-f",
        "tang-primer-20k": "-b|tangprimer20k|-f",
        "arty-a7": "-b|arty_a7_35t|-f",
    }
    for name, arguments in flashing.items():
        with pytest.raises(RunError, match=re.escape(f": {arguments}|{bitstream}|")):
            program(BOARDS[name], bitstream, to_flash=True)


@pytest.mark.slow
def test_icebreaker_build_meets_timing_or_leaves_no_bitstream(tmp_path):
    engine = ("tiny", "--board", "icebreaker", "-o", tmp_path)
    message = error("build", *engine, "--set", "hardware.clock_hz=60e6", status=1)
    assert "timing is missed" in message and not (tmp_path / "trispike.bin").exists()
    built = result("build", *engine)
    assert built["fmax_mhz"] >= built["clock_mhz"]
    assert (built["resources"]["sprams"], built["resources"]["multipliers"]) == (4, 4)


@pytest.mark.slow
def test_demo_runs_from_an_installed_wheel_in_any_folder(tmp_path, pytestconfig):
    source, environment = tmp_path / "source", tmp_path / "environment"
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=pytestconfig.rootpath, text=True
    )
    for name in listed.splitlines():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(pytestconfig.rootpath / name, source / name)
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, environment], check=True)
    subprocess.run(["uv", "build", "-q", "--wheel", "-o", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name.removeprefix("trispike/") for name in zipfile.ZipFile(wheel).namelist()}
    shipped = [
        name.removeprefix("api/")
        for name in listed.splitlines()
        if (pytestconfig.rootpath / name.partition("/")[0] / "__init__.py").exists()
    ]
    assert len(shipped) > 200 and set(shipped) <= packed
    subprocess.run(["uv", "pip", "install", "-q", "--python", environment, wheel], check=True)
    shutil.rmtree(source)
    shown = json.loads(
        subprocess.check_output([environment / "bin/trispike", "demo", "--json"], cwd=tmp_path)
    )
    assert shown["accuracy"] > 0.75 and shown["mismatches"] == 0
    assert shown["fmax_mhz"] >= shown["clock_mhz"]
    used, expected = (
        shown["resources"],
        estimate(target_of(load_design("tiny")), BOARDS["ulx3s-85f"]),
    )
    assert (used["block_rams"], used["multipliers"]) == expected[:2]
    assert expected.luts == pytest.approx(used["luts"], rel=0.2)
    assert used["luts"] < 6500 and used["flip_flops"] < 6600
    for key in ("bitstream", "verilog", "receptive_fields", "confusion"):
        assert (tmp_path / shown[key]).stat().st_size > 10_000
