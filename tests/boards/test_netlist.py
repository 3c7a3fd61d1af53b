"""What Yosys makes of the iCE40's engine still computes as the model does."""

import pytest

from trispike.flow.train import train
from trispike.model.design.file import load_design
from trispike.studies.benchmarks.trust import gate_figures


@pytest.mark.slow
def test_the_netlist_classifies_real_digits_and_learns_as_the_model_does():
    keys = {"hardware.board": "icebreaker", "network.neurons": 20}
    figures = gate_figures(train(load_design("tiny", keys), "excerpt").network, "excerpt", 5)
    assert figures["images"] == 5 and figures["correct"] >= 2 and figures["spikes"] > 10
