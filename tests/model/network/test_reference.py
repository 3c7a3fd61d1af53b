"""The rule against outside values: the published table, and Brian2."""

import numpy as np
import pytest

from trispike.lab.synapse import synapse
from trispike.model.network.reference import PUBLISHED_RULES, triplet_updates

RATES_HZ = (0.1, 10, 20, 40, 50)
# The all-to-all cortex model for 60 pairs, by the post spike's delay.
TABLE = {
    0.01: (0.0000, 0.1321, 0.2470, 0.5337, 0.7409),
    -0.01: (-0.3122, -0.3336, -0.3516, 0.1548, 0.7272),
}


@pytest.mark.parametrize(("on", "tolerance"), [("float", 0.001), ("model", 0.002), ("rtl", 0.002)])
def test_cortex_rule_gives_the_published_frequency_dependence(on, tolerance):
    for delay_s, changes in TABLE.items():
        for rate_hz, published in zip(RATES_HZ, changes, strict=True):
            pre_s = np.arange(60) / rate_hz
            short_tables = {"network.table_steps": 1024}
            dw = synapse("cortex", pre_s, pre_s + delay_s, on, short_tables).dw
            assert dw == pytest.approx(published, abs=tolerance)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("interaction", ["all-to-all", "nearest"])
def test_floating_point_rule_agrees_with_brian2(interaction):
    import brian2 as b

    b.prefs.codegen.target = "numpy"
    rule = PUBLISHED_RULES["hippocampus"].model_copy(update={"interaction": interaction})
    trains = (
        np.random.default_rng(0).random((2, 6, 400)) < 0.08
    )  # some pre and post spikes coincide
    pre, post = (b.SpikeGeneratorGroup(6, n, t * b.ms, dt=b.ms) for n, t in map(np.nonzero, trains))
    taus = {"r1": rule.tau_plus_s, "r2": rule.tau_x_s, "o1": rule.tau_minus_s, "o2": rule.tau_y_s}
    bump = "= 1" if interaction == "nearest" else "+= 1"
    synapses = b.Synapses(
        pre,
        post,
        "w : 1\n"
        + "\n".join(
            f"d{n}/dt = -{n} / ({tau} * second) : 1 (event-driven)" for n, tau in taus.items()
        ),
        on_pre=f"w -= o1 * ({rule.a2_minus} + {rule.a3_minus} * r2); r1 {bump}; r2 {bump}",
        on_post=f"w += r1 * ({rule.a2_plus} + {rule.a3_plus} * o2); o1 {bump}; o2 {bump}",
        dt=b.ms,
    )
    synapses.connect(j="i")
    b.Network(pre, post, synapses).run(400 * b.ms, namespace={})
    ours = [
        sum(triplet_updates(rule, *(np.flatnonzero(side[n]) / 1e3 for side in trains)))
        for n in range(6)
    ]
    assert ours == pytest.approx(list(synapses.w[:]), rel=1e-9)


@pytest.mark.parametrize(
    "keys",
    [{}, {"rule.interaction": "nearest"}, {"rule.kind": "pair"}, {"rule.tuning_factor": 0.06}],
)
def test_integer_rule_follows_the_floating_point_one(keys):
    pre_s, post_s = (
        np.flatnonzero(row) / 1e3 for row in np.random.default_rng(1).random((2, 3000)) < 0.02
    )
    exact = synapse("hippocampus", pre_s, post_s, "float", keys).dw
    assert synapse("hippocampus", pre_s, post_s, "model", keys).dw == pytest.approx(
        exact, rel=0.005
    )
    assert (exact == synapse("hippocampus", pre_s, post_s).dw) == (not keys)


@pytest.mark.parametrize("on", ["float", "model"])
def test_at_equal_times_the_pre_spike_comes_first(on):
    assert synapse("hippocampus", [0.5], [0.5], on).dw == pytest.approx(6.1e-3, rel=0.001)


def test_a_devices_rule_follows_its_physics():
    pre_s, post_s = [0, 0.09, 0.3, 0.31], [0.03, 0.12, 0.2, 0.35]
    exact = synapse("li-inse", pre_s, post_s).dw
    assert abs(exact) > 0.1
    assert synapse("li-inse", pre_s, post_s, "model").dw == pytest.approx(exact, abs=0.003)
