from pathlib import Path

import pytest
from command import error, overrides, result
from draws import SMALL, with_planted_fault

DESIGN = ["tiny", *overrides(SMALL)]


@pytest.fixture(scope="module")
def verilog(tmp_path_factory):
    made = result("generate", *DESIGN, "-o", tmp_path_factory.mktemp("verilog"))
    assert made["top"] == "trispike"
    return made["verilog"]


def test_generated_verilog_passes(verilog):
    checked = result("verify", *DESIGN, "--verilog", verilog, "--samples", 12)
    assert (checked["samples"], checked["mismatches"]) == (12, 0)
    assert checked["spikes"] > 12 and checked["changes"] > 200


@pytest.mark.slow
def test_every_layer_of_a_network_of_spikes_is_compared(tmp_path):
    keys = {"encoder.kind": "spikes", "network.inputs": 10, "network.neurons": 4}
    keys |= {"neuron.threshold": 2, "neuron.inference_threshold": 2, "layers.1.neurons": 3}
    keys |= {"layers.1.neuron.threshold": 0.6, "hardware.lanes": 2}
    options = "--samples", 4, "--waveform", "-o", tmp_path
    checked = result("verify", "tiny", *overrides(keys), *options)
    assert checked["mismatches"] == 0 < min(checked["layer_spikes"])
    assert len(checked["layer_spikes"]) == 2
    assert Path(checked["waveform"]).read_text().count("\n#") > 100


def test_verilog_of_another_structure_is_refused(verilog):
    message = error("verify", *DESIGN, "--set", "network.neurons=8", "--verilog", verilog)
    assert "network.neurons is 7 there and 8 here" in message


def test_planted_arithmetic_fault_is_located(verilog, tmp_path):
    (tmp_path / "faulty.v").write_text(with_planted_fault(Path(verilog).read_text()))
    checked = result(
        "verify", *DESIGN, "--verilog", tmp_path / "faulty.v", "-o", tmp_path, status=1
    )
    first = checked["first_mismatch"]
    assert checked["mismatches"] > 0 and first["sample"] == 0 and first["step"] is not None
    assert first["signal"].startswith("weights")
    waveform = (tmp_path / "mismatch.vcd").read_text()
    assert "sum0" in waveform and waveform.count("\n#") > 1000


def test_a_file_that_is_not_verilog_is_named(tmp_path):
    (tmp_path / "notes.v").write_text("not Verilog")
    assert "does not compile" in error("verify", *DESIGN, "--verilog", tmp_path / "notes.v")


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        [
            "mnist-conv",
            "--set",
            "network.neurons=5",
            "--set",
            "conv.pool=12",
            "--set",
            "hardware.lanes=2",
        ],
        [*DESIGN, "--set", "hardware.board=icebreaker", "--device", "seo-hybrid"],
        ["acoustic"],
        ["signal", "--set", "network.neurons=6"],
    ],
)
def test_other_cores_show_the_same_on_their_probes(design):
    checked = result("verify", *design, "--samples", 4)
    assert checked["mismatches"] == 0 < checked["changes"]
