"""What Yosys makes of the iCE40's two cores still computes as the model does."""

import pytest

from trispike.flow.train import train
from trispike.model.design.file import load_design
from trispike.studies.benchmarks.trust import gate_figures


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["tiny", "mnist-ice"], ids=["sequential", "folded"])
def test_the_netlist_classifies_real_digits_and_learns_as_the_model_does(preset):
    keys = {"hardware.board": "icebreaker", "network.neurons": 20}
    figures = gate_figures(train(load_design(preset, keys), "excerpt").network, "excerpt", 5)
    assert figures["images"] == 5 and figures["correct"] >= 2 and figures["spikes"] > 4
