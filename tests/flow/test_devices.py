"""A device's faults from the command line: training, age, mapping, energy and bad input."""

from pathlib import Path

import numpy as np
import pytest
from command import error, overrides, result, run
from faults import device_keys

from trispike.flow.devices import as_read, mapped
from trispike.model.design.file import load_design
from trispike.model.network.cells import weights_in_ranges
from trispike.model.network.file import load_network
from trispike.model.plan.quantise import quantise

DATA = ("--data", "excerpt", "--classes", "0,1,2", "--limit", 300)
TRAIN = ("train", "tiny", *DATA, "--set", "network.neurons=12")
HYBRID = ("--device", "seo-hybrid")
FAULTS = device_keys(
    variation={"conductance": 0.1},
    errors={"read_noise": 0.01, "stuck_on": 0.01},
    retention={"tau_s": 30},
    pulses={"endurance": 50},
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    result(*TRAIN, "-o", folder / "plain.npz")
    result(*TRAIN, *HYBRID, "-o", folder / "curves.npz")
    result(*TRAIN, *HYBRID, *overrides(FAULTS), "-o", folder / "faulty.npz")
    return folder


@pytest.fixture(autouse=True)
def in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def weights(network, layer):
    plan = quantise(network.design).layers[layer]
    return weights_in_ranges(plan, network.state.layers[layer].weights)


def test_each_fault_changes_what_is_learnt_until_it_is_switched_off():
    faults = {"spread": "variation.response", "read_noise": "errors.read_noise"}
    faults |= {"stuck": "errors.stuck_off"}
    identical = load_network("curves.npz").state_digest
    for switch, key in faults.items():
        Path("d.toml").write_text(
            "[network]\nneurons = 12\n[encoder]\nsteps = 24\nspikes_per_sample = 600\n[neuron]\n"
            "threshold = 40\ninference_threshold = 45\nadaptation_rise = 0.5\n"
            f'adaptation_tau_samples = 1500\n[device]\nname = "seo-hybrid"\n{key} = 0.1'
        )
        train = ("train", "d.toml", *DATA, "-o", "n.npz")
        assert result(*train)["state_digest"] != identical
        assert result(*train, "--set", f"faults.{switch}=false")["state_digest"] == identical


def test_init_writes_the_values_that_replace_the_device_s():
    result("init", "tiny", *HYBRID, *overrides(FAULTS), "-o", "written.toml")
    assert load_design("written.toml").device == load_network("faulty.npz").design.device


def test_training_says_that_the_device_forgets_and_wears_out():
    printed = run(*TRAIN, *HYBRID, *overrides(FAULTS), "-o", "n.npz").out
    assert "would forget faster than it learns: this training lasts 144 s" in printed
    assert "would have worn out after 50" in printed and "leaves out wires" in printed
    lasting = overrides(FAULTS | {"device.retention.tau_s": 1e5})
    assert result(*TRAIN, *HYBRID, *lasting, "-o", "n.npz")["forgetting"] is None


def test_an_aged_network_scores_less():
    fresh, soon, late = (result("eval", "faulty.npz", *DATA, "--after", s) for s in (0, 1, 300))
    assert fresh["accuracy"] == result("eval", "faulty.npz", *DATA)["accuracy"] > 0.7
    assert soon["accuracy"] > 0.7 > 0.5 > late["accuracy"]
    assert late["after_s"] == 300 and "retention" in late["faults"]


def test_the_joules_are_those_of_the_conductances_that_are_read():
    keys = {"synapse.initial_low": 1, "synapse.initial_high": 1, "device.readout": False}
    trained = result(*TRAIN, *HYBRID, *overrides(keys), "--epochs", 0, "-o", "n.npz")
    scored = result("eval", "n.npz", *DATA)
    reads = scored["synaptic_operations"] - 10 * scored["spikes"]
    assert scored["energy"]["reads"] == pytest.approx(reads)
    assert scored["energy_j"] == pytest.approx(reads * 0.5**2 * 251e-9 * 0.01)
    assert trained["energy"]["pulses"] == scored["energy"]["pulses"] == 0

    energy = result(*TRAIN, *HYBRID, "-o", "n.npz")["energy"]
    assert 0.79e-12 < energy["write_j"] / energy["pulses"] < 0.93e-12
    assert energy["energy_j"] == energy["read_j"] + energy["write_j"]
    assert "energy_j" not in result("eval", "plain.npz", *DATA)


def test_a_phototransistor_is_read_for_its_published_energy():
    energy = result(*TRAIN, "--device", "li-inse", "-o", "n.npz")["energy"]
    assert energy["read_j"] / energy["reads"] == pytest.approx(8e-15, rel=0.02, abs=0)
    assert energy["most_pulses"] > 300


def test_a_perfect_device_takes_a_network_as_it_is():
    plain, written = (result("eval", "plain.npz", *DATA, *device) for device in ((), HYBRID))
    assert written["accuracy"] == pytest.approx(plain["accuracy"], abs=0.01)
    assert written["spikes"] == plain["spikes"] and written["energy_j"] > 0


def test_write_verify_makes_up_for_spread_and_leaves_the_programming_error():
    plain = load_network("plain.npz")
    keys = device_keys(variation={"response": 0.2}, errors={"programming": 0.03})
    is_within_reach = (weights(plain, 0) > 0.15) & (weights(plain, 0) < 0.45)

    def error_std(**switches):
        written = mapped(plain, "seo-hybrid", keys | switches)
        assert weights(as_read(written), 0) == pytest.approx(weights(written, 0).clip(0, 255 / 256))
        return (weights(written, 0) - weights(plain, 0))[is_within_reach].std()

    assert error_std() == pytest.approx(0.03 * 251 / 191, rel=0.06)
    keys.pop("device.errors.programming")
    assert error_std() < 0.003


def test_a_mapped_network_is_saved_and_goes_on_learning():
    keys = (*HYBRID, *overrides({"device.errors.programming": 0.05}))
    assert "programming" in result("map", "plain.npz", *keys, "-o", "mapped.npz")["faults"]
    saved, direct = result("eval", "mapped.npz", *DATA), result("eval", "plain.npz", *DATA, *keys)
    assert saved == direct
    assert result("train", "mapped.npz", *DATA, "-o", "n.npz")["energy"]["pulses"] > 0


def test_a_network_stays_on_its_cells_with_another_seed():
    result("train", "faulty.npz", *DATA, "--seed", 7, "--epochs", 0, "-o", "n.npz")
    assert np.array_equal(*(weights(load_network(name), 0) for name in ("faulty.npz", "n.npz")))


def training(key, device="seo-hybrid"):
    return " ".join(
        [*map(str, TRAIN), "-o refused.npz --set", key, device and f"--device {device}"]
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (training("device.variation.conductance=0.1", ""), "there is no device"),
        (training("faults.spread=false", ""), "there is no device"),
        (training("device.amplitude=0.1"), "has no timing windows"),
        (training("device.variation.threshold=0.1"), "only the virtual array"),
        (training("device.variation.time_constant=0.1"), "neither timing windows nor"),
        (training("device.variation.nonlinearity=0.1", "li-inse"), "no conductance curves"),
        (training("device.errors.programming=0.1"), "only on `map`"),
        (training("device.errors.stuck_on=0.1 --set faults.stuck=false"), "faults.stuck is false"),
        (training("faults.read_noise=true"), "has no errors.read_noise"),
        (training("faults.age_s=5"), "a network that has learnt"),
        (training("device.pulses.pulses_up=9"), "condition.number takes its place"),
        (training("device.variation.conductance=-1"), "device.variation.conductance = -1"),
        (training("device.pulses.on_off_ratio=1"), "greater than 1"),
        (training("device.conductance=0.1"), "did you mean device.variation.conductance?"),
        (training("device.pulses.read_noise=0.1"), "did you mean device.errors.read_noise?"),
        (training("device.error.noise=0.1"), "did you mean device.errors"),
        (training("device.content.variation.step=0.1"), "is set as device.variation.step"),
        ("generate tiny -o v --device seo-hybrid --set device.pulses.read_v=1", "count of energy"),
        ("eval faulty.npz --data excerpt --set device.variation.cycle=0.1", "only on learning"),
        ("eval faulty.npz --data excerpt --set device.pulses.channels=1", "keeps its"),
        ("eval faulty.npz --data excerpt --after -1", "from 0 to"),
        ("eval faulty.npz --data excerpt --after nan", "from 0 to"),
        ("eval curves.npz --data excerpt --after 10", "no [retention] table"),
        ("eval plain.npz --data excerpt --after 10", "there is no device"),
        ("eval curves.npz --data excerpt --device seo-mos2", "on seo-hybrid already"),
        ("eval plain.npz --data excerpt --device li-inse", "no conductance curves"),
        ("map plain.npz --device seo-hybrid -o plain.npz", "plain.npz"),
        ("train plain.npz --data excerpt --device seo-hybrid -o refused.npz", "trispike map"),
        ("synapse li-inse --pre 0 --post 9 --set device.variation.response=1", "has no effect"),
    ],
)
def test_a_key_without_effect_is_refused(command, cause):
    assert cause in error(*command.split())
    assert not Path("refused.npz").exists()


def test_an_imported_network_is_written_onto_a_device():
    keys = {"network.neurons": 12, "neuron.inhibition": "none", "neuron.inference_threshold": 60}
    result(
        "train",
        "tiny",
        *DATA,
        *overrides(keys),
        "--start",
        "plain.npz",
        "--epochs",
        0,
        "-o",
        "n.npz",
    )
    result("nir", "export", "n.npz", "-o", "n.nir")
    result("nir", "import", "n.nir", "-o", "imported.npz")
    scoring = ("eval", "imported.npz", "--data", "excerpt", "--limit", 300)
    exact, written = result(*scoring), result(*scoring, *HYBRID)
    assert written["accuracy"] == pytest.approx(exact["accuracy"], abs=0.01)
    assert written["spikes"] == pytest.approx(exact["spikes"], rel=0.02) and exact["spikes"] > 1
    stuck = result(*scoring, *HYBRID, "--set", "device.errors.stuck_on=0.3")
    assert stuck["spikes"] > 1.2 * exact["spikes"] and written["energy_j"] < stuck["energy_j"]
