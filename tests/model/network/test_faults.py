"""The integer model's cells against floating-point arrays: Trispike's, and aihwkit's."""

import json
from pathlib import Path

import aihwkit_trains
import numpy as np
import pytest
from faults import device_keys

from trispike.model.design.faults import faults_in_effect
from trispike.model.design.file import load_design
from trispike.model.devices.synapse_array import SynapseArray
from trispike.model.network.cells import read_weights
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise

SOURCES, NEURONS, BITS = 100, 100, 10
TOP = (1 << BITS) - 1
# Neurons that fire only when they are made to, and a rule that asks for the same at every pairing.
BENCH = {"network.inputs": SOURCES, "network.neurons": NEURONS, "neuron.threshold": 1000}
BENCH |= {"normalisation.enabled": False, "rule.kind": "pair", "synapse.weight_bits": BITS}
BENCH |= {"device.name": "mine.toml", "device.readout": False, "neuron.adaptation_rise": 0}
PULSES = 100


@pytest.fixture(autouse=True)
def device_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    curves = f"pulses_up = {PULSES}\npulses_down = {PULSES}\nbeta_p = 2\nbeta_d = 3"
    head = 'format_version = 1\nname = "mine"'
    Path("mine.toml").write_text(f"{head}\n[pulses]\ng_min = 1e-6\ng_max = 3e-6\n{curves}")


def cells_at(level, keys):
    start = {"synapse.initial_low": level, "synapse.initial_high": level}
    return load_design("tiny", BENCH | start | keys)


def model_of(design):
    plan = quantise(design)
    one_pulse = -(-(1 << plan.structure.first.synapse.amplitude_bits) // PULSES)
    plan = plan.with_registers(0, a2_plus=one_pulse, a2_minus=one_pulse)
    if len(plan.layers[0].tables.post_fast):
        tables = plan.layers[0].tables
        unfading = np.full_like(tables.post_fast, tables.post_fast[0])
        plan = plan.with_tables(0, tables._replace(post_fast=unfading))
    return GoldenModel(plan, initial_state(design, plan.structure))


def pulse(model, count, first_number=0):
    """Every input spikes with every neuron, or a step after them."""
    neurons = [(0, neuron) for neuron in range(NEURONS)]
    pairing = Events.of([(int(count < 0), source) for source in range(SOURCES)], neurons)
    model.present_all([Sample(pairing, first_number + n, Learn.STDP) for n in range(abs(count))])


def weights(model):
    """In nominal ranges."""
    plan = model.plan.layers[0]
    return read_weights(plan, model.state.weights) / (TOP << plan.shape.synapse.fraction_bits)


def as_weights(conductances, design):
    pulses = design.device.content.pulses
    return (conductances - pulses.g_min) / (pulses.g_max - pulses.g_min)


def moments(values):
    return values.mean(), values.std()


def after_trains(design, trains):
    """[train, the model or the array, mean or deviation]"""
    model, array = model_of(design), SynapseArray(design.device.content, (10_000,), level=0)
    found = []
    for place, train in enumerate(trains):
        pulse(model, train, 1000 * place)
        for _ in range(abs(train)):
            array.pulse(train)
        found.append([moments(weights(model)), moments(as_weights(array.conductance, design))])
    return np.array(found)


@pytest.mark.parametrize("case", aihwkit_trains.CASES)
def test_trains_of_pulses_leave_the_cells_as_aihwkit_s(case):
    spread, trains = aihwkit_trains.CASES[case]
    theirs = json.loads((Path(__file__).parents[1] / "devices/aihwkit.json").read_text())[case]
    found = after_trains(cells_at(0, device_keys(variation=spread)), trains)
    assert found[:, 0] == pytest.approx(np.array(theirs), rel=0.05)
    assert found[:, 1] == pytest.approx(np.array(theirs), rel=0.05)


@pytest.mark.parametrize(
    "keys",
    [
        device_keys(variation={"nonlinearity": 0.3}),
        device_keys(variation={"nonlinearity": 0.2, "step": 0.2}, pulses={"beta_d": 10}),
        device_keys(variation={"conductance": 0.3, "response": 0.1}),
        device_keys(variation={"conductance": 0.74}),
        device_keys(errors={"stuck_off": 0.1, "stuck_on": 0.2}),
        device_keys(
            variation={"nonlinearity": 0.3},
            pulses={
                "use": "table",
                "potentiation": [1, 1.9, 2.5, 2.8, 3],
                "depression": [3, 1.6, 1],
            },
        ),
    ],
)
def test_the_kinds_of_cell_stand_for_an_array_in_floating_point(keys):
    found = after_trains(cells_at(0, keys), [10, 40, -15])
    assert found[:, 0] == pytest.approx(found[:, 1], rel=0.06)


@pytest.mark.parametrize(
    "retention", [{"tau_s": [30, 3000], "share": [0.5, 0.3]}, {"drift_exponent": 0.1}]
)
def test_cells_age_as_in_floating_point(retention):
    keys = device_keys(variation={"time_constant": 0.4}, retention=retention)
    design = cells_at(0.8, keys | {"faults.age_s": 50})
    array = SynapseArray(design.device.content, (10_000,), level=0.8)
    wanted = moments(as_weights(array.conductance_after(50), design))
    assert moments(weights(model_of(design))) == pytest.approx(wanted, rel=0.04)
    assert wanted[0] < 0.6


@pytest.mark.parametrize(
    ("retention", "left"),
    [({"tau_s": 30}, 0.8 * np.exp(-2)), ({"drift_exponent": 0.1}, 1.3 * 60**-0.1 - 0.5)],
)
def test_a_nominal_cell_forgets_by_its_law(retention, left):
    design = cells_at(0.8, device_keys(retention=retention) | {"faults.age_s": 60})
    assert weights(model_of(design)).mean() == pytest.approx(left, abs=0.002)


@pytest.mark.parametrize("readings", [1, 9, 700])
def test_one_draw_for_a_neuron_stands_for_the_noise_of_each_reading(readings):
    keys = {
        "network.inputs": 700,
        "device.errors.read_noise": 0.02,
        "neuron.inference_threshold": 1000,
    }
    design, sums = cells_at(0.4, keys), []
    model, spikes = model_of(design), Events.of([(0, source) for source in range(readings)])

    def watch(update):
        if update.layer == 0 and update.step == 0:
            sums.append(update.potentials / TOP - weights(model)[:readings].sum(axis=0))

    for number in range(40):
        model.present(Sample(spikes, number), watch)
    array = SynapseArray(design.device.content, (readings, 3000), level=0.4)
    wanted = (as_weights(array.read(), design) - 0.4).sum(axis=0)
    assert np.std(sums) == pytest.approx(wanted.std(), rel=0.05)
    assert abs(np.mean(sums)) < 0.05 * wanted.std()
    assert np.mean(np.abs(sums) > 2 * np.std(sums)) == pytest.approx(0.0455, abs=0.012)
    assert abs(np.corrcoef(np.ravel(sums[1:]), np.ravel(sums[:-1]))[0, 1]) < 0.06


@pytest.mark.parametrize("ratio", [1.1, 3, 1000])
def test_spread_weighs_more_in_a_narrow_range(ratio):
    keys = device_keys(variation={"conductance": 0.1}, pulses={"on_off_ratio": ratio})
    wanted = 0.1 * (0.5 + 1 / (ratio - 1))
    assert weights(model_of(cells_at(0.5, keys))).std() == pytest.approx(wanted, rel=0.03)
    without = weights(model_of(cells_at(0.5, keys | {"faults.on_off": False})))
    assert without.std() == pytest.approx(0.05, rel=0.03)


def test_each_synapse_has_its_own_timing_window():
    keys = {"device.name": "li-inse", "network.step_s": 0.02, "synapse.weight_bits": 12}
    keys |= device_keys(variation={"response": 0, "cycle": 0, "time_constant": 0.3})
    design = cells_at(0, keys | {"device.amplitude": 0.04})
    plan = quantise(design)

    def gains(steps):
        model = GoldenModel(plan, initial_state(design, plan.structure))
        pre, post = [(0, n) for n in range(SOURCES)], [(steps, n) for n in range(NEURONS)]
        model.present_all([Sample(Events.of(pre, post), n, Learn.STDP) for n in range(20)])
        return model.state.weights

    taus_s = 0.16 / np.log(gains(4) / gains(12))  # li-inse's is 150 ms
    assert moments(taus_s) == pytest.approx((0.15, 0.045), rel=0.1)


def test_a_cell_depends_only_on_its_place_and_the_seed():
    def cells(**keys):
        keys = {key.replace("__", "."): value for key, value in keys.items()}
        return weights(model_of(cells_at(1, {"device.variation.response": 0.4} | keys)))

    assert np.array_equal(cells(network__neurons=7, network__inputs=9), cells()[:9, :7])
    assert np.array_equal(cells(training__seed=5, faults__seed=1), cells())
    assert abs(np.corrcoef(cells(training__seed=5).ravel(), cells().ravel())[0, 1]) < 0.05


def test_no_spread_makes_a_conductance_negative():
    lowest = weights(model_of(cells_at(0, {"device.variation.conductance": 5})))
    assert -0.5 - 1 / TOP <= lowest.min() < -0.49  # -0.5 is no conductance at all


def test_with_every_switch_off_the_plan_is_that_of_identical_cells():
    keys = device_keys(
        variation={"conductance": 0.2, "step": 0.2, "cycle": 0.1},
        errors={"read_noise": 0.1, "stuck_on": 0.1},
    )
    switches = faults_in_effect(cells_at(0, keys))
    assert switches == ["cycle", "spread", "on_off", "read_noise", "stuck"]
    off = quantise(cells_at(0, keys | {f"faults.{each}": False for each in switches}))
    assert off.structure == quantise(cells_at(0, {})).structure
    assert not off.layers[0].registers.cycle_spread


def test_pulses_are_counted_as_in_floating_point():
    design = cells_at(
        0.5, {"synapse.weight_bits": 8} | device_keys(pulses={"channels": 2, "refresh": True})
    )
    model, array = model_of(design), SynapseArray(design.device.content)
    for place, train in enumerate([40, -20] * 5):
        pulse(model, train, 100 * place)
        for _ in range(abs(train)):
            array.pulse(train)
    usage = model.usage()[0]
    assert array.refreshes > 0 and usage.reads == 300 * SOURCES * NEURONS
    wanted = int(array.up_pulses + array.down_pulses)
    assert (usage.up_pulses + usage.down_pulses) / SOURCES / NEURONS == pytest.approx(
        wanted, rel=0.03
    )
    assert wanted > 315 and usage.most_pulses >= wanted * 0.97
