"""The layouts in which labs keep each kind of measurement."""

import numpy as np
import pytest

from lab import (
    EXAMPLES,
    cycles_us,
    drain_current_a,
    fit_cells,
    fit_one,
    noisy,
    public_file,
    save,
    table_text,
    window,
)
from trispike.support.errors import InputError

G_US = cycles_us()
N = np.arange(101)
UP_US, DOWN_US = G_US[:51], G_US[50:]
DT_MS = np.linspace(10, 600, 20)
T_S = np.linspace(0, 10, 200)
GATE_V = np.linspace(-40, 40, 81)

PULSE_LAYOUTS = {
    "up then down": (table_text("Pulse #,G (uS)", N, G_US), {}),
    "side by side": (table_text("n,LTP (uS),LTD (uS)", N[:51], UP_US, DOWN_US), {}),
    "own counters": (table_text("n,G/uS,n,G/uS", N[:51], UP_US, N[50:], DOWN_US), {}),
    "one column": (table_text("G (nS)", 1e3 * G_US), {}),
    "closed loop": (table_text("pulse,G (uS)", 50 - abs(N - 50), G_US), {}),
    "every other pulse": (table_text("pulse,G (uS)", N[::2], G_US[::2]), {}),
    "titled blocks": (
        table_text("Potentiation\npulse,G (uS)", N[:51], UP_US)
        + table_text("\nDepression\npulse,G (uS)", N[:51], DOWN_US),
        {},
    ),
    "cycle numbers the rows": (table_text("Cycle,G (uS)", N, G_US), {}),
    "a clock": (table_text("t (s),G (uS)", N / 2, G_US), {}),
    "a named clock": (table_text("t (ms),G (uS)", 500 * N, G_US), {"x": ["t"]}),
    "no header": (table_text("", N / 2, G_US), {"y_unit": "uS"}),
    "resistance": (table_text("pulse,R (kohm)", N, 1e3 / G_US), {}),
    "current": (table_text("pulse,I (uA)", N, -G_US / 5), {"read_voltage_v": 0.2}),
    "voltage column": (table_text("pulse,Vread (mV),I (uA)", N, 0 * N + 200, G_US / 5), {}),
    "named column": (table_text("a,b,c", N, N**2, G_US), {"x": ["1"], "y": ["C"], "y_unit": "uS"}),
    "a glitch": (table_text("pulse,G (uS)", N, np.where(N == 30, 900, G_US)), {}),
}


def assert_is_the_synapse(fit):
    found = [fit.values[key] for key in ("g_min", "g_max", "beta_p", "beta_d", "pulses_up")]
    assert found == pytest.approx([10e-6, 50e-6, 2, 3.5, 50], rel=0.05)


@pytest.mark.parametrize("layout", PULSE_LAYOUTS)
def test_a_pulse_layout_gives_the_synapse(tmp_path, layout):
    text, options = PULSE_LAYOUTS[layout]
    (tmp_path / "lab.csv").write_text(text)
    assert_is_the_synapse(fit_one("pulses", tmp_path / "lab.csv", **options))


def test_two_files_in_any_order_and_unit_are_one_cell(tmp_path):
    up, down = save(tmp_path / "a", "G (uS)", UP_US), save(tmp_path / "b", "G (nS)", 1e3 * DOWN_US)
    assert_is_the_synapse(fit_one("pulses", down, up))
    with pytest.raises(InputError, match="2 rising and 1 falling"):
        fit_cells("pulses", up, up, down)
    assert_is_the_synapse(fit_one("pulses", up, up, down, choices={"cell": "A1"}))


@pytest.mark.parametrize(
    "text",
    [
        table_text("pulse,G cell 1 (uS),G cell 2 (uS)", N, G_US, 2 * G_US),
        table_text("device,G (uS)", np.repeat(["a", "b"], 101), np.append(G_US, 2 * G_US)),
        table_text("Cell 1\nn,G (uS)", N, G_US) + table_text("Cell 2", N, 2 * G_US),
    ],
    ids=["columns", "rows", "blocks"],
)
def test_one_file_may_hold_several_cells(tmp_path, text):
    (tmp_path / "lab.csv").write_text(text)
    cells = fit_cells("pulses", tmp_path / "lab.csv")
    assert [cell.fits[0].values["g_max"] for cell in cells] == pytest.approx([5e-5, 1e-4], rel=0.02)


def test_skipped_readings_are_reported(tmp_path):
    readings = [{20: "n/a", 70: 0}.get(pulse, g) for pulse, g in enumerate(G_US)]
    (cell,) = fit_cells("pulses", save(tmp_path / "lab.csv", "pulse,G (uS)", N, readings))
    assert [(one["lines"], one["reason"][:5]) for one in cell.left_out] == [
        ([[22, 22]], "empty"),
        ([[72, 72]], "alone"),
    ]


def test_the_crosssim_ramps_are_fitted():
    paths = public_file("crosssim/set.csv"), public_file("crosssim/reset.csv")
    found = fit_one("pulses", *paths, read_voltage_v=0.1)
    assert (found.figures["ramps_up"], found.figures["ramps_down"]) == (39, 40)
    assert found.residual < 0.017 and found.figures["mean_ramp_residual"] < 0.01
    assert found.values["beta_p"] < 0 and not found.poor
    assert [found.values["g_min"], found.values["g_max"]] == pytest.approx([1.63e-3, 2.47e-3], 0.02)


def test_the_aihwkit_curves_are_fitted():
    found = fit_one("pulses", public_file("aihwkit/*.csv"))
    assert found.residual < 0.07 and not found.poor
    assert [found.values["pulses_up"], found.values["pulses_down"]] == pytest.approx([1e3] * 2, 0.1)


def test_a_light_column_says_where_the_decay_starts(tmp_path):
    # The response overshoots, so its peak is not the end of the light.
    current = np.where(T_S < 3, 1 + np.exp(-T_S), np.exp(-(T_S - 3) / 0.8))
    path = save(tmp_path / "lab.csv", "t (s),LED,I (nA)", T_S, T_S < 3, noisy(current, 0.005))
    assert fit_one("decay", path).values["tau_s"] == pytest.approx([0.8], rel=0.05)


BOTH_MS = np.append(DT_MS, -DT_MS)
WINDOW_LAYOUTS = {
    "percent": (table_text("\u0394t (ms),\u0394w (%)", BOTH_MS, 100 * window(BOTH_MS)), {}),
    "opposite sign": (table_text("t_pre - t_post,dw", -BOTH_MS, window(BOTH_MS)), {"x_unit": "ms"}),
    "side by side": (
        table_text("dt/ms,dw,dt/ms,dw", DT_MS, window(DT_MS), -DT_MS, window(-DT_MS)),
        {},
    ),
    "protocols": (
        table_text(
            "protocol,dt/ms,dw", np.repeat(["E-L", "L-E"], 20), abs(BOTH_MS), window(BOTH_MS)
        ),
        {},
    ),
}


@pytest.mark.parametrize("layout", WINDOW_LAYOUTS)
def test_a_window_layout_gives_both_sides(tmp_path, layout):
    text, options = WINDOW_LAYOUTS[layout]
    (tmp_path / "lab.csv").write_text(text, encoding="utf-8")
    (cell,) = fit_cells("stdp", tmp_path / "lab.csv", **options)
    assert {fit.section: (fit.values["amplitude"], *fit.values["tau_s"]) for fit in cell.fits} == {
        "stdp.plus": pytest.approx((0.6, 0.15), rel=0.01),
        "stdp.minus": pytest.approx((-0.4, 0.06), rel=0.01),
    }


def test_a_window_may_have_one_side(tmp_path):
    dw = noisy(np.maximum(window(BOTH_MS), 0), 0.005)
    (cell,) = fit_cells("stdp", save(tmp_path / "lab.csv", "dt (ms),dw", BOTH_MS, dw))
    assert [fit.section for fit in cell.fits] == ["stdp.plus"]
    assert "minus varies by no more than its noise" in cell.left_out[0]["reason"]


def test_triplets_without_signs_need_their_order(tmp_path):
    first, second = np.reshape(np.meshgrid(DT_MS[:8], DT_MS[:8]), (2, -1))
    dw = -np.exp(-first / 200 - second / 70)
    path = save(tmp_path / "lab.csv", "dt1 (ms),dt2 (ms),dw", first, second, dw)
    with pytest.raises(InputError, match="either order"):
        fit_cells("stdp", path)
    found = fit_one("stdp", path, choices={"triplet": "pre_post_pre"})
    assert found.section == "stdp.pre_post_pre"
    assert found.values["tau_s"] == pytest.approx([0.2, 0.07], rel=0.01)


def test_the_two_directions_of_a_gate_sweep_may_stand_side_by_side(tmp_path):
    currents = [drain_current_a(GATE_V, threshold_v) for threshold_v in (-10, -4)]
    path = save(tmp_path / "lab.csv", "Vg,Id forward (A),Id reverse (A)", GATE_V, *currents)
    assert fit_one("transfer", path).values["hysteresis_v"] == pytest.approx(6, rel=0.01)


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("pulses", table_text("pulse,I (uA)", N, G_US), "--read-voltage"),
        ("pulses", table_text("pulse,G (uS)", N[::-1], G_US[::-1]), "only counts down"),
        ("pulses", table_text("n,a,b", N, G_US, 300 + N % 7 / 9), "name the readings with --y"),
        ("pulses", table_text("index,V (V),G (uS)", N, N / 50 - 1, G_US), "a voltage sweep"),
        ("decay", table_text("time,I (nA)", T_S, np.exp(-T_S)), "--x-unit"),
        ("decay", table_text("t/s,I1,I2", T_S, np.exp(-T_S), T_S), "any of 'I1', 'I2'"),
        ("stdp", table_text("dt,dw", [f"{t:.0f} ms" for t in DT_MS], DT_MS), "text such as '3"),
        ("transfer", table_text("Vds,Id", GATE_V, np.tanh(GATE_V)), "not one gate sweep"),
    ],
    ids=lambda value: value[:16],
)
def test_what_a_file_leaves_open_is_asked_for(tmp_path, kind, text, cause):
    (tmp_path / "lab.csv").write_text(text)
    with pytest.raises(InputError, match=rf"lab\.csv: .*{cause}"):
        fit_cells(kind, tmp_path / "lab.csv")


@pytest.mark.parametrize(
    ("kind", "sample"),
    [
        (kind, sample)
        for kind in ("pulses", "decay", "stdp", "transfer")
        for sample in ("pulses", "decay", "pairs", "transfer")
        if sample != kind.replace("stdp", "pairs")
    ],
)
def test_another_kind_of_measurement_is_refused(kind, sample):
    with pytest.raises(InputError, match=rf"{sample}\.csv: "):
        fit_cells(kind, EXAMPLES / f"{sample}.csv", read_voltage_v=0.1)
