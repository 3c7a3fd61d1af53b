"""The RTL against the model, with a device's faults."""

import numpy as np
import pytest
from draws import SMALL
from faults import ONE_CHANNEL, TWO_CHANNELS, WINDOWS_ALONE

from trispike.boards.catalogue import target_of
from trispike.flow.backends import open_core
from trispike.model.design.file import load_design
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.plan.quantise import quantise
from trispike.sim.benches import learning
from trispike.sim.benches.rig import Rig, run_both
from trispike.sim.stimuli import random_numbers
from trispike.sim.virtual_board import virtual_board
from trispike.support.errors import InputError

DENSE = {"hardware.lanes": 4, "hardware.units": 2, "hardware.learners": 2, "hardware.drawers": 2}
DENSE |= TWO_CHANNELS | {"synapse.weight_bits": 5, "readout.weight_bits": 6}
# A fixed convolution, and behind it so many synapses that the noise's table must be scaled.
KERNELS = {"neurons": 5, "conv": {"width": 9, "kernel": 2}, "rule": {"kind": "none"}}
KERNELS |= {"neuron": {"inhibition": "none", "threshold": 0.2}}
WIDE = {"synapse": {"signed": True}, "neuron": {"threshold": 1, "current_tau_s": 0.02}}
LAYERS = ONE_CHANNEL | {"network.inputs": 81, "encoder.kind": "spikes", "layers": [KERNELS, WIDE]}
LAYERS |= {"device.fixed_layers": True, "synapse.weight_bits": 6}
GATED = {"rule": {"gate": "error"}, "neuron": {"inhibition": "none", "threshold": 1}}
BY_ERRORS = ONE_CHANNEL | {"layers": [GATED, GATED | {"neurons": 4}], "readout.error": "softmax"}
BY_ERRORS |= {"encoder.kind": "spikes", "encoder.steps": 400, "synapse.weight_bits": 6}
PATCHES = WINDOWS_ALONE | {"network.inputs": 36, "conv.width": 6, "conv.kernel": 3, "conv.pool": 2}
PATCHES |= {"conv.learn_every": 2, "encoder.steps": 4, "faults.read_noise": False}
PATCHES |= {"neuron.threshold": 1, "neuron.inference_threshold": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [DENSE, LAYERS, BY_ERRORS, PATCHES], ids=["dense", "layers", "gated", "patches"]
)
def test_the_rtl_has_the_model_s_faults(keys):
    design = load_design("tiny", SMALL | keys)
    with virtual_board(target_of(design)) as board:
        rig = Rig(board, quantise(design), target_of(design), seed=1)
        rig.run_watched(rig.plan, rig.state(), rig.samples(6))
        core, model = rig.loaded()
        run_both(core, model, rig.samples(20, seed=2))
        learning.batches(rig)
        for seed in range(3):
            run_both(*rig.loaded(*random_numbers(rig.plan, seed)), rig.samples(5, seed))
    assert all(activity.spikes for activity in model.activity()[:-1])
    for before, after in zip(rig.state().layers[-2:], model.state.layers[-2:], strict=True):
        assert not np.array_equal(before.weights, after.weights)


@pytest.mark.slow
def test_the_spread_that_the_rtl_works_out_is_the_device_s():
    """The cells begin at their lowest level, so that the host has not given them their range."""
    keys = {"network.inputs": 100, "network.neurons": 12, "normalisation.enabled": False}
    keys |= {"synapse.initial_low": 0, "synapse.initial_high": 0, "neuron.threshold": 1000}
    keys |= {"rule.a2_plus": 0.5, "device.name": "seo-mos2", "device.variation.response": 0.4}
    design = load_design("tiny", keys | {"device.readout": False, "synapse.weight_bits": 6})
    pairing = Events.of([(0, source) for source in range(100)], [(0, n) for n in range(12)])
    with open_core(design, on="rtl") as core:
        lowest = core.read_weights(0)
        core.present_all([Sample(pairing, number, Learn.STDP) for number in range(40)])
        ranges = core.read_weights(0) - lowest
        assert not lowest.any() and (core.read_state().weights == 63).all()
    assert ranges.std() / ranges.mean() == pytest.approx(0.4, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "way_out"),
    [
        ({"device.name": "li-inse", "hardware.board": "icebreaker"}, "faults.spread=false"),
        (PATCHES | {"faults.read_noise": True}, "faults.read_noise=false"),
    ],
)
def test_hardware_that_lacks_a_fault_is_refused(keys, way_out):
    keys = SMALL | keys | {"hardware.lanes": None}
    with pytest.raises(InputError, match=way_out) as refusal:
        target_of(load_design("tiny", keys))
    switches = [word.strip(",") for word in str(refusal.value).split() if "=false" in word]
    assert target_of(load_design("tiny", keys | {each.split("=")[0]: False for each in switches}))


def test_the_core_of_an_array_has_no_faults_of_its_own():
    with pytest.raises(InputError, match=r"an \[array\] design has identical cells"):
        target_of(load_design("array-6x6", {"device.name": "li-mos2"}))
