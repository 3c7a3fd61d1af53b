"""The read-out without an STDP layer, and its software baseline."""

import numpy as np
import pytest
from draws import small_design

from trispike.flow.backends import open_core
from trispike.model.design.file import load_design
from trispike.model.network.perceptrons import WidrowHoff
from trispike.model.network.samples import Events, Learn, Sample
from trispike.support.errors import InputError


def test_it_weighs_each_inputs_spike_count():
    # A spike is worth 4 of 256 levels, so no rounding is left to chance.
    design = small_design(network__neurons=0, readout__rate=1 / 64, readout__error="sigmoid-sign")
    events = Events.of([(0, 5), (3, 5), (9, 5), (3, 7)])
    with open_core(design) as core:
        _, again = core.present_all([Sample(events, learn=Learn.BOTH, label=2), Sample(events)])
        change = core.read_state().readout.astype(int) - 128
    assert (
        change[[5, 7]].tolist() == [[-12, -12, 12], [-4, -4, 4]] and np.count_nonzero(change) == 6
    )
    assert (again.predicted, len(again.spikes)) == (2, 0)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"conv.width": 20}, "network.neurons of at least 1"),
        ({"audio.bands": 7}, "multiple of audio.bands"),
        ({"device.name": "li-inse"}, "no conductance curves"),
    ],
)
def test_what_it_cannot_do_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        load_design("acoustic", keys)


def test_widrow_hoff_moves_by_the_error():
    network = WidrowHoff(small_design(network__inputs=2))
    network.present(np.array([3, 0]), 0, label=1)
    # Every output starts at a half, and the rate is 0.02.
    np.testing.assert_allclose(network.weights, [[-0.03, 0], [0.03, 0], [-0.03, 0]])
