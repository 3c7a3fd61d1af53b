"""Two named cores in one folder, one with its network and one without, as a reviewer meets them."""

import re
from pathlib import Path

import numpy as np
import pytest
from command import error, overrides, result
from command import run as run_command
from draws import SMALL, small_design
from faults import TWO_CHANNELS
from tools import UNKNOWN, icarus, lint, run

import trispike
from trispike.boards import build as building
from trispike.hdl.lib.memory import NO_INITIAL_CONTENTS
from trispike.hdl.lib.review import WAIVED
from trispike.hdl.lib.yowasp import yosys_output

BOTH = {"bench": "left_axi_tb.v right_axi_tb.v", "core": "left_axi.v right_axi.v"}
FIRMWARE = """
#include "left_network.h"
#include "right_network.h"
int load(volatile uint32_t *a, volatile uint32_t *b) {
  LEFT_AT(a, LEFT_INTERRUPT_ENABLE) = LEFT_INTERRUPT_CLASSIFIED;
  return left_load(a) || right_load(b) || !RIGHT_PIXEL(1, right_level(9));
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("cores"), np.random.default_rng(0)
    labels = np.arange(90) % 3
    bright = np.arange(23) % 3 == labels[:, None]
    data, network = folder / "data.npz", folder / "net.npz"
    np.savez(data, images=random.integers(0, 64, (90, 23)) + 190 * bright, labels=labels)
    result("train", "tiny", *overrides(SMALL), "--data", data, "-o", network)
    options = network, "--interface", "axi", "-o", folder
    left = result("generate", *options, "--name", "left", "--data", data, "--samples", 4)
    right = result("generate", *options, "--name", "right", "--no-carry")
    assert (left["top"], left["carried"], right["carried"]) == ("left_axi", True, False)
    assert left["register_map"] == str(folder / "left_registers.json")
    assert not {*left["files"]} & {*right["files"]}
    return folder


def left(folder, **more):
    return icarus(folder, **{"core": "left_axi.v", "bench": "left_axi_tb.v"} | more)


def test_a_carried_network_classifies_from_reset_as_eval_does(folder):
    assert "write('h" not in (folder / "left_axi_tb.v").read_text()
    printed = left(folder).stdout.decode()
    scored = trispike.evaluate(trispike.load_network(folder / "net.npz"), folder / "data.npz")
    wanted = list(zip(scored.predictions.predicted, scored.predictions.labels, strict=True))[:4]
    found = [tuple(map(int, each)) for each in re.findall(r"class (\d+), label (\d+)", printed)]
    assert "PASS" in printed and found == wanted and len({*found}) > 1


def test_the_bench_misses_the_contents_unless_it_is_told_their_folder(folder, tmp_path):
    files = {"core": folder / "left_axi.v", "bench": folder / "left_axi_tb.v"}
    lost = icarus(tmp_path, **files)
    assert lost.returncode and b".mem" in lost.stdout + lost.stderr
    told = f"'-DTRISPIKE_MEM_FOLDER=\"{folder}\"'"
    assert b"PASS" in icarus(tmp_path, options=told, **files).stdout


def test_two_cores_pass_side_by_side_from_an_unknown_start(folder):
    assert icarus(folder, options=UNKNOWN, **BOTH).stdout.count(b"PASS") == 2
    run(f"iverilog -E {UNKNOWN} -o bare.v right_axi.v", folder)
    bare = re.sub(r"//.*", "", (folder / "bare.v").read_text())
    # What is left wakes the blocks at time zero.
    assert {*re.findall(r"initial (\w+)", bare)} == {"at_start"}
    assert not re.search(r"^ *(output )?reg .*=", bare, re.M)


@pytest.mark.slow
def test_the_unknown_start_catches_a_core_that_relies_on_initial_values(folder):
    text = (folder / "left_axi.v").read_text()
    (folder / "unreset.v").write_text(text.replace("if (rst) begin", "if (1'b0) begin"))
    assert b"PASS" in left(folder, core="unreset.v").stdout
    assert b"FAIL" in left(folder, core="unreset.v", options=UNKNOWN).stdout


def test_two_cores_share_firmware_and_a_fusesoc_library(folder):
    (folder / "main.c").write_text(FIRMWARE)
    assert run("cc -std=c99 -pedantic -Wall -Wextra -Werror -c main.c", folder).stderr == b""
    listed = run("fusesoc --cores-root . core list", folder, HOME=str(folder)).stdout
    assert b"trispike:ip:left_axi" in listed and b"trispike:ip:right_axi" in listed


def test_stricter_memories_can_take_the_place_of_all(folder):
    """As many SRAM macros do, these give nothing of use from an item that is being written."""
    text = (folder / "right_axi.v").read_text()
    memories = re.findall(r"^`ifndef (\w+_IS_EXTERNAL)\n(.*?^endmodule\n)", text, re.M | re.S)
    collides = r"<= |write_enable && write_address == \1 ? 'bx : items[\1];"
    own = re.sub(r"<= items\[(.*)\];", collides, "".join(module for _, module in memories))
    assert own.count("'bx") >= len(memories) > 5
    (folder / "own.v").write_text(own)
    macros = " ".join(f"-D{macro}" for macro, _ in memories)
    ran = icarus(folder, "right_axi.v own.v", options=macros, bench="right_axi_tb.v")
    assert b"PASS" in ran.stdout


def test_every_module_has_a_header_and_only_memories_hold_arrays(folder):
    text = (folder / "left_axi.v").read_text()
    modules = re.findall(r"^((?://.*\n)*)module (\w+)((?s:.*?))^endmodule", text, re.M)
    assert len(modules) == text.count("endmodule") > 40
    for header, name, body in modules:
        assert name.startswith("left_axi") and re.match(r"// [A-Z]\w* \w+", header), name
        assert not re.search(r"reg .*\[\d+:\d+\];", body) or header.startswith("// A memory"), name


def test_the_linter_is_content_and_the_waivers_end_with_the_file(folder):
    assert lint(folder, "left_axi.v") == lint(folder, "right_axi.v") == ""
    (folder / "user.v").write_text(
        '`include "right_axi.v"\nmodule user(input [1:0] a, output b); assign b = a; endmodule\n'
    )
    assert "WIDTH" in WAIVED and "user.v:2" in lint(folder, "--top-module user user.v")


def test_spram_carries_nothing_and_generate_says_so(folder, tmp_path):
    options = folder / "net.npz", "--board", "icebreaker", "-o", tmp_path
    assert (
        "not carried: this board keeps the weights in SPRAM"
        in run_command("generate", *options).out
    )
    assert not list(tmp_path.glob("*.mem")) and lint(tmp_path, "trispike.v") == ""
    for more, cause in (("--no-carry", "memories that can carry"), ("--samples=0", "from 1 to")):
        data = "--interface", "axi", "--data", folder / "data.npz", more
        assert cause in error("generate", folder / "net.npz", *data, "-o", tmp_path)


@pytest.mark.slow
def test_build_gives_synthesis_the_networks_weights(folder, tmp_path, monkeypatch):
    plans = []

    def keep(plan, *_):
        plans.append(plan.files)
        return building.Build(Path(), 1, 1, {})

    monkeypatch.setattr(building.open_tools, "build", keep)
    assert result("build", folder / "net.npz", "-o", tmp_path)["carried"]
    assert not result("build", folder / "net.npz", "--no-carry", "-o", tmp_path)["carried"]
    weights = trispike.load_network(folder / "net.npz").state.weights
    cell = r"ram_weights\d+\"(?:.*\n)+?.*connect \\DATA \d+'([01]+)"
    ones = ["".join(re.findall(cell, _meminits(files))).count("1") for files in plans]
    readout = trispike.load_network(folder / "net.npz").state.readout
    assert ones == [sum(int(w).bit_count() for w in [*weights.flat, *readout.flat]), 0]
    assert [NO_INITIAL_CONTENTS in files["trispike.ys"] for files in plans] == [False, True]


def _meminits(files):
    return "".join(re.findall(r"cell \$meminit_v2 .*?\n *end\n", files["trispike.il"], re.S))


@pytest.mark.slow
def test_the_file_does_not_grow_with_the_depth_of_its_memories(tmp_path):
    def size(inputs):
        design = trispike.load_design("tiny", {"network.inputs": inputs, "network.neurons": 16})
        return trispike.generate(design, tmp_path / str(inputs)).verilog.stat().st_size

    assert size(32768) < min(2e6, 1.2 * size(784))


@pytest.mark.slow
def test_yosys_makes_one_block_ram_of_each_packed_memory(tmp_path):
    keys = {"network__inputs": 400, "network__neurons": 16, "hardware__lanes": 16}
    text = trispike.generate(small_design(**keys), tmp_path).verilog.read_text()
    name = re.search(r"^  (\w+_packed\d+) ram_weights", text, re.M)[1]
    script = (
        f'read_verilog core.v; setattr -set ram_style "block" {name}/m:*; '
        "synth_ecp5 -top trispike -run :map_ffram; tee -o cells select -list t:*KD* t:$mem*"
    )
    cells = yosys_output(script, {"core.v": text}, "cells")
    blocks = re.findall(r"layer0\.lanes\.weights\.ram_weights\d+\.items(.*)", cells)
    assert blocks == [".0.0"] * text.count(f"  {name} ram_weights")


@pytest.mark.slow
def test_a_device_with_every_fault_is_carried_too(folder, tmp_path):
    keys = SMALL | TWO_CHANNELS | {"synapse.weight_bits": 5, "readout.weight_bits": 6}
    keys |= {"hardware.lanes": 4, "hardware.learners": 2, "encoder.steps": 5}
    network = trispike.train(trispike.load_design("tiny", keys), folder / "data.npz").network
    trispike.generate(network, tmp_path, "axi", data=folder / "data.npz", samples=1)
    assert b"PASS" in icarus(tmp_path, options=UNKNOWN).stdout
    assert lint(tmp_path, "trispike_axi.v") == ""


@pytest.mark.slow
def test_verify_takes_a_named_core_without_its_contents(folder, tmp_path):
    made = result("generate", folder / "net.npz", "--name", "mine", "-o", tmp_path)
    checked = result("verify", folder / "net.npz", "--verilog", made["verilog"], "--samples", 4)
    assert checked["mismatches"] == 0 < checked["spikes"]
