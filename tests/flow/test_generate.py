"""What `generate` writes, in the tools that it is meant for."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import error, overrides, result
from draws import SMALL, with_planted_fault
from tools import UNKNOWN, icarus, lint, run

import trispike
from trispike.hdl.lib.yowasp import yosys_output
from trispike.host.tokens import tokens_of
from trispike.model.network.file import load_network
from trispike.model.network.samples import Readings
from trispike.model.plan.quantise import quantise

DESIGN = ["tiny", *overrides(SMALL)]
CONVOLUTIONAL = {"network.inputs": 36, "network.neurons": 5, "conv.width": 6, "conv.kernel": 3}
TWO_LAYERS = """[
  {neurons = 6, neuron = {inhibition = "none", bias = 0.1}, connection = {recurrent = true}},
  {neurons = 4, connection = {taps = 2}},
]"""
FIRMWARE = r"""
#include <stdio.h>
#include "trispike_network.h"
static uint32_t aperture[TRISPIKE_APERTURE_BYTES / 4];
int main(void) {
  if (fread(aperture, sizeof aperture, 1, stdin) != 1 || trispike_load(aperture)) return 3;
  aperture[0] = TRISPIKE_BEGIN(2, TRISPIKE_FLAG_IMAGE | TRISPIKE_FLAG_STDP);
  aperture[1] = TRISPIKE_PIXEL(5, 200);
  aperture[2] = TRISPIKE_FAULTS_OF(0x90000207) << 8 | TRISPIKE_CLASS_OF(0x90000207);
  if (TRISPIKE_CLASS_OF(0x900102ff) != TRISPIKE_NO_CLASS) return 4;
  if (TRISPIKE_FAULTS_OF(0x900102ff) != 2 || TRISPIKE_CLASS_OF(0x900000ff) != 255) return 5;
  if (trispike_level(-9) || trispike_level(99.6) != 100 || trispike_level(900) != 255) return 6;
  return fwrite(aperture, sizeof aperture, 1, stdout) != 1;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("axi"), np.random.default_rng(0)
    np.savez(folder / "data.npz", images=random.integers(0, 256, (30, 23)), labels=[0, 1, 2] * 10)
    result("train", *DESIGN, "--data", folder / "data.npz", "-o", folder / "net.npz")
    made = result("generate", folder / "net.npz", "--interface", "axi", "-o", folder)
    assert (made["top"], made["verilog"]) == ("trispike_axi", str(folder / "trispike_axi.v"))
    return folder


@pytest.mark.parametrize("language", ["2001", "2005", "2005-sv", "2009", "2012"])
def test_the_bench_passes_in_every_language_mode(folder, language):
    assert b"PASS" in icarus(folder, language=language).stdout


def test_a_network_is_known_by_its_content_and_not_its_name(folder, tmp_path):
    (tmp_path / "net").write_bytes((folder / "net.npz").read_bytes())
    result("generate", tmp_path / "net", "--interface", "axi", "-o", tmp_path)
    header = "trispike_network.h"
    assert (tmp_path / header).read_text() == (folder / header).read_text()


def test_fusesoc_runs_the_bench(folder):
    ran = run("fusesoc --cores-root . run --target sim trispike_axi", folder, HOME=str(folder))
    assert ran.returncode == 0 and int(re.search(rb"PASS: (\d+)", ran.stdout)[1]) > 40


def test_the_bench_fails_on_a_faulty_core(folder):
    (folder / "faulty.v").write_text(with_planted_fault((folder / "trispike_axi.v").read_text()))
    ran = icarus(folder, "faulty.v")
    assert ran.returncode and b"FAIL" in ran.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        [*DESIGN, "--device", "seo-hybrid", "--set", "neuron.inhibition=none"],
        ["acoustic"],
        ["signal", "--set", "network.neurons=6"],
        ["tiny", *overrides(CONVOLUTIONAL)],
        [*DESIGN, "--set", "hardware.board=icebreaker"],
        [
            "tiny",
            *overrides({"network.inputs": 23, "encoder.kind": "spikes", "layers": TWO_LAYERS}),
        ],
    ],
)
def test_other_cores_pass_the_bench_from_an_unknown_start_and_the_linter(design, tmp_path):
    result("generate", *design, "--interface", "axi", "-o", tmp_path)
    assert b"PASS" in icarus(tmp_path, options=UNKNOWN).stdout
    assert lint(tmp_path, "trispike_axi.v") == ""


def test_firmware_loads_the_trained_network(folder):
    (folder / "main.c").write_text(FIRMWARE)
    assert run("cc -std=c99 -pedantic -Wall -Wextra -Werror -o main main.c", folder).stderr == b""
    tables = json.loads((folder / "registers.json").read_text())
    size = int(re.search(r"APERTURE_BYTES (0x\w+)u", (folder / "trispike.h").read_text())[1], 16)
    aperture = np.zeros(size // 4, np.uint32)
    for fact in tables["identity"]:
        aperture[fact["address"] // 4] = fact["value"]
    loaded = np.frombuffer(subprocess.check_output(folder / "main", input=aperture.data), np.uint32)
    network = load_network(folder / "net.npz")
    plan = quantise(network.design)
    assert loaded[:3].tolist() == [0x10000205, 0x200005C8, 0x207]
    first, readout = (layer.registers._asdict() for layer in plan.layers)
    numbers = plan.shared._asdict() | first | {f"readout_{k}": v for k, v in readout.items()}
    for row in tables["registers"]:
        assert loaded[row["address"] // 4] == numbers[row["name"]]
    for memory in tables["memories"]:
        rows, columns = np.indices((memory["rows"], memory["columns"]))
        held = loaded[(memory["address"] + rows * memory["row_stride"] + 4 * columns) // 4]
        wanted = (plan.layers[0].tables._asdict() | network.state._asdict())[memory["name"]]
        assert held.ravel().tolist() == wanted.ravel().tolist()
    aperture[tables["identity"][2]["address"] // 4] += 1
    assert subprocess.run(folder / "main", input=aperture.data).returncode == 3


def test_names_are_plain_and_nothing_names_a_machine(folder):
    text = (folder / "trispike_axi.v").read_text()
    heads = re.findall(r"^module (\S+)\(([^)]*)\);", text, re.M)
    assert len(heads) == text.count("endmodule") > 10
    for module, ports in heads:
        assert re.fullmatch(r"trispike_axi(_[a-z]+\d*)*", module)
        assert re.fullmatch(r"[a-z]\w*(,\s+[a-z]\w*)*", ports) and not re.search(
            r"\bport_*\b", ports
        )
    assert not re.search(r"\w/\w|\.py\b|\.cc\b", text)


def test_another_process_writes_the_same_bytes(folder, tmp_path):
    command = f"trispike generate {folder / 'net.npz'} --interface axi -o out"
    assert run(command, tmp_path, PYTHONHASHSEED="7").returncode == 0
    files = list((tmp_path / "out").glob("[!.]*"))
    assert len([each for each in files if each.suffix != ".mem"]) == 7 < len(files)
    assert [f.name for f in files if f.read_bytes() != (folder / f.name).read_bytes()] == []


@pytest.mark.slow
def test_xilinx_synthesis_puts_the_weights_in_block_ram(tmp_path):
    made = result("generate", "tiny", "--interface", "axi", "-o", tmp_path)
    script = (
        "read_verilog core.v; synth_xilinx -top trispike_axi -run :map_ffram; "
        "tee -o cells select -list trispike_axi_ram_depth12544_width4/t:RAMB* */t:$mem*"
    )
    cells = yosys_output(script, {"core.v": Path(made["verilog"]).read_text()}, "cells")
    assert re.search(r"depth12544_width4/items\.\d", cells)
    assert not re.search(r"depth12544_width4/items$", cells, re.M)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["tiny", "--interface", "axi4"], "did you mean axi"),
        (["array-6x6", "--interface", "axi"], "no AXI"),
        (["tiny", "--name", "2nd"], "begin with a letter"),
        (["tiny", "--name", "../my core"], "no identifier"),
        (["tiny", "--name", "kärna"], "no identifier"),
        (["tiny", "--name", ""], "no identifier"),
        (["tiny", "--name", "logic"], "keyword"),
        (["tiny", "--name", "n" * 33], "the limit is 32"),
        ([*DESIGN, "--interface", "axi", "--data", "excerpt"], "needs a network file"),
        ([*DESIGN, "--samples", "4"], "give both"),
    ],
)
def test_what_cannot_be_generated_is_refused(arguments, cause, tmp_path):
    assert cause in error("generate", *arguments, "-o", tmp_path) and not list(tmp_path.iterdir())


def test_the_header_scales_readings_as_the_network_does(tmp_path):
    random = np.random.default_rng(0)
    pairs = [(random.normal((5, -300), (1 + n % 2, 40), (20, 2)), n % 2) for n in range(20)]
    keys = {"network.inputs": 16, "network.neurons": 2, "training.epochs": 1}
    network = trispike.train(trispike.load_design("signal", keys), pairs).network
    trispike.generate(network, tmp_path, "axi")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "trispike_network.h"\nint main(void) {\n'
        '  printf("%u %u", TRISPIKE_READING(0, trispike_reading(0, 3.3)),\n'
        "         TRISPIKE_READING(1, trispike_reading(1, 1e9)));\n  return 0;\n}\n"
    )
    printed = run("cc -std=c99 -pedantic -Wall -Wextra -Werror -o main main.c && ./main", tmp_path)
    readings = Readings.of(network.signal_scale.readings([[3.3, 1e9]]))
    tokens = tokens_of(trispike.Sample(readings), quantise(network.design).structure)
    assert list(map(int, printed.stdout.split())) == tokens[3:5].tolist()


def test_verify_refuses_classes_where_it_makes_up_its_samples():
    assert "give both" in error("verify", "signal", "--classes", "a,b")
