"""Pulse responses as labs keep them: each file holds the same synapse."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from lab import cell_of, cycles_us, fit_cells, lines_left_out, noisy, ramp, save_texts, table_text
from trispike.support.errors import InputError

G = cycles_us(2, 4, pulses=30, low=1, high=5, noise=0.004)
EXACT = cycles_us(2, 4, pulses=30, low=1, high=5, noise=0)
AGAIN = cycles_us(2, 4, pulses=30, low=1, high=5, noise=0.004, seed=1)
N, UP, DOWN = np.arange(61), G[:31], G[30:]
SMOOTH = uniform_filter1d(G, 5, mode="nearest")
LEVELS = np.linspace(0, 1, 25)
FIGURE_N = 30 * np.append(
    np.expm1(2 * LEVELS) / np.expm1(2), 1 + np.expm1(4 * LEVELS[1:]) / np.expm1(4)
)
FIGURE_G = 1 + 4 * np.append(LEVELS, 1 - LEVELS[1:])
SPARSE = np.array([0, 1, 2, 4, 8, 15, 22, 30, 31, 32, 34, 38, 45, 52, 60])
DENSE_N = np.linspace(0, 60, 400)
DENSE_G = 1 + 4 * np.where(
    DENSE_N < 30,
    np.log1p(np.expm1(2) * DENSE_N / 30) / 2,
    1 - np.log1p(np.expm1(4) * abs(DENSE_N - 30) / 30) / 4,
)
WRITE_V = np.where(N <= 30, 2.0, -2.0)


def rest(level, count, seed=2):
    return noisy(np.full(count, float(level)), 0.016, seed)


def in_turn(*columns):
    return np.column_stack(np.broadcast_arrays(*columns)).ravel()[len(columns) - 1 :]


def numbered(*pieces):
    g = np.concatenate(pieces)
    return table_text("pulse,G (uS)", range(len(g)), g)


PULSE_NUMBERS = {
    "from a figure": [table_text("pulse,G (uS)", FIGURE_N + 0.01, FIGURE_G)],
    "from a figure, with no header": [table_text("", FIGURE_N, 1e-6 * FIGURE_G, separator=", ")],
    "from a figure, as X and Y": [table_text("X,Y", FIGURE_N, 1e-6 * FIGURE_G)],
    "from a figure, in two files": [
        table_text("", FIGURE_N[:25], 1e-6 * FIGURE_G[:25]),
        table_text("", FIGURE_N[24:], 1e-6 * FIGURE_G[24:]),
    ],
    "clicked by hand": [table_text("Pulse number,G (uS)", noisy(N, 0.04), G)],
    "traced out of order": [table_text("# of pulses,G (uS)", noisy(DENSE_N, 0.08), DENSE_G)],
    "ever sparser": [table_text("Applied pulses,G (uS)", SPARSE, EXACT[SPARSE])],
    "restarting": [table_text("pulse,G (uS)", np.tile(N[:31], 2), np.append(UP, DOWN))],
    "restarting at 1": [
        table_text("pulse,G (uS)", np.tile(N[1:31], 4), np.append(G[1:], AGAIN[1:]))
    ],
    "restarting in bursts": [table_text("pulse,G (uS)", np.tile(N[1:11], 6), G[1:])],
    "read three times": [table_text("pulse,G (uS)", N.repeat(3), noisy(EXACT.repeat(3), 0.016))],
    "normalised": [table_text("Normalised pulse number,G (uS)", N / 60, G)],
    "negative for depression": [table_text("pulse,G (uS)", [*N[:31], *-N[:31]], [*UP, *DOWN])],
    "counted back in a second file": [
        table_text("pulse,G (uS)", N[:31], UP),
        table_text("pulse,G (uS)", N[30::-1], DOWN),
    ],
    "beside an index": [
        table_text("index,Pulse(s),G (uS)", range(len(SPARSE)), SPARSE, EXACT[SPARSE])
    ],
}
SIGNS = {
    "negative, in two files": [table_text("", -1e-6 * UP), table_text("", -1e-6 * DOWN)],
    "a negative conductance": [table_text("n,G (uS)", N, -G)],
    "only depression negative": [table_text("LTP (uS),LTD (uS)", UP, -DOWN)],
    "a bias that reverses": [table_text("Vread (V),I (uA)", WRITE_V / 10, G * WRITE_V / 10)],
    "reversed, and not recorded": [table_text("# Vread = 100 mV\nI (uA)", G * WRITE_V / 20)],
}
DERIVED = {
    "smoothed": [table_text("pulse,Conductance (uS),Smoothed conductance (uS)", N, G, SMOOTH)],
    "smoothed, and first": [table_text("pulse,G_avg5 (uS),G (uS)", N, SMOOTH, G)],
    "smoothed, in another language": [table_text("Puls,Leitwert (uS),Glatt (uS)", N, G, SMOOTH)],
    "fitted": [
        table_text("n,G (uS),G fit (uS)", N, G, cycles_us(1, 1, 30, low=1, high=5, noise=0))
    ],
    "normalised": [table_text("n,Normalized conductance,G (uS)", N, G / 5, G)],
    "normalised, with no header": [table_text("", N, 1e-6 * G, (G - G.min()) / np.ptp(G))],
    "a resistance": [table_text("n,R (kohm),G (uS),log G", N, 1e3 / G, G, np.log10(G))],
    "a resistance, with no header": [table_text("", N, 1e-6 * G, 1e6 / G)],
    "smoothed from a current": [table_text("n,I (uA) @ 0.5 V,G filtered (uS)", N, G / 2, SMOOTH)],
    "its steps": [table_text("n,G (uS),Conductance step (uS)", N, G, np.gradient(G))],
    "a trailing mean": [table_text("n,G1 (uS),G2 (uS)", N, G, np.convolve(G, [0.2] * 5)[:61])],
    "only a mean": [table_text("n,Mean G (uS),Std (uS),Max G (uS)", N, G, G / 20, 1.3 * G)],
}
IDLE = {
    "first": [numbered(rest(1, 60), G)],
    "between": [numbered(UP, rest(5, 25), DOWN[1:])],
    "last, with no header": [table_text("", 1e-6 * np.append(G, rest(1, 40)))],
    "in each file": [numbered(rest(1, 9), UP), numbered(rest(5, 14), DOWN)],
    "at pulse 0": [table_text("pulse,G (uS)", [*[0] * 20, *N], [*rest(1, 20), *G])],
    "labelled, and drifting": [
        table_text(
            "phase,G (uS)",
            np.repeat(["baseline", "set", "reset", "retention"], [20, 31, 31, 20]),
            [*np.linspace(2, 1, 20), *UP, *DOWN, *np.linspace(1, 2, 20)],
        )
    ],
    "at 0 V": [table_text("Vpulse (V),G (uS)", [*[0] * 20, *WRITE_V], [*rest(1, 20), *G])],
}
LOGS = {
    "writes and reads in turn": [
        table_text("V (V),I (uA)", in_turn(WRITE_V, 0.1), in_turn(3 * WRITE_V * G, G / 10))
    ],
    "growing writes, and waits": [
        table_text(
            "index,Voltage,Current (uA)",
            range(181),
            in_turn(WRITE_V * (1 + N / 60), 0, 0.1),
            in_turn(3 * WRITE_V * G, 0, G / 10),
        )
    ],
    "gate pulses against time": [
        table_text(
            "t (s),Vg (V),Vd (V),Id (uA)",
            np.arange(241) / 10,
            in_turn(WRITE_V, 0, 0, 0),
            [0.5] * 241,
            in_turn(G + 3 * WRITE_V, G + WRITE_V / 4, G + WRITE_V / 40, G) / 2,
        )
    ],
    "labelled reads": [
        table_text(
            "operation,G (uS)",
            in_turn(np.where(N <= 30, "set", "reset"), "read"),
            in_turn(3 * G, G),
        )
    ],
    "two tables": [
        table_text("n,LTP (uS)", N[:31], UP) + table_text("\npulse,LTD (nS)", N[:31], 1e3 * DOWN)
    ],
    "a wild first reading": [numbered([4000], G[1:])],
    "two wild readings": [numbered(np.where(N // 2 == 6, 40, G))],
    "zeros as filling": [table_text("G (uS)", [0, *G, 0, 0, 0])],
    "a rest, and then a reset": [numbered(rest(3, 30), G)],
    "one bad reading": [numbered(G + 0.6 * (N == 20))],
}
FILES = PULSE_NUMBERS | SIGNS | DERIVED | IDLE | LOGS


def assert_is_the_synapse(values):
    found = [values[key] for key in ("g_min", "g_max", "beta_p", "beta_d")]
    assert found == pytest.approx([1e-6, 5e-6, 2, 4], rel=0.08)
    assert [values["pulses_up"], values["pulses_down"]] == pytest.approx([30, 30], abs=1)


@pytest.mark.parametrize("name", FILES)
def test_the_file_gives_the_synapse(tmp_path, name):
    (fit,) = cell_of(tmp_path, "pulses", *FILES[name]).fits
    assert_is_the_synapse(fit.values)
    assert fit.figures["ramps_up"] == (2 if name == "restarting at 1" else 1)


@pytest.mark.parametrize("name", IDLE | LOGS)
def test_every_reading_is_fitted_or_listed(tmp_path, name):
    cell = cell_of(tmp_path, "pulses", *FILES[name])
    rows = sum(line[-1].isdigit() for text in FILES[name] for line in text.splitlines() if line)
    fitted = sum(len(trace.x) for trace in cell.fits[0].traces)
    # Two ramps share the reading at their turn.
    assert fitted + sum(one["count"] for one in cell.left_out) - rows in (0, 1)


def test_idle_and_derived_readings_are_listed_by_line(tmp_path):
    assert lines_left_out(cell_of(tmp_path, "pulses", *IDLE["first"]), "idle") == [[2, 61]]
    (left_out,) = cell_of(tmp_path, "pulses", *DERIVED["smoothed"]).left_out
    assert (left_out["column"], left_out["lines"]) == ("'Smoothed conductance (uS)'", [[2, 62]])


@pytest.mark.parametrize("last", ["Mean (uS)", "All (uS)"])
def test_cycles_side_by_side_stay_and_their_mean_goes(tmp_path, last):
    text = table_text(f"n,G1 (uS),G2 (uS),{last}", N, G, AGAIN, (G + AGAIN) / 2)
    cell = cell_of(tmp_path, "pulses", text)
    assert cell.fits[0].figures["ramps_up"] == 2
    assert [one["column"] for one in cell.left_out] == [repr(last)]


def test_a_signed_quantity_keeps_its_sign(tmp_path):
    values = cell_of(tmp_path, "pulses", table_text("up,down", UP - 3, DOWN - 3)).fits[0].values
    assert [values["g_min"], values["g_max"]] == pytest.approx([-2, 2], rel=0.02)


def test_rows_are_picked_by_their_lines(tmp_path):
    junk = noisy(np.full(20, 3.0), 1)
    cell = cell_of(tmp_path, "pulses", numbered(junk, UP), numbered(DOWN), rows=["a.csv=22-"])
    assert_is_the_synapse(cell.fits[0].values)
    assert lines_left_out(cell, "--rows") == [[2, 21]]


def test_idle_and_lone_readings_can_be_kept(tmp_path):
    cell = cell_of(tmp_path, "pulses", numbered(rest(1, 10), G + 0.5 * (N == 20)), keep_all=True)
    assert not cell.left_out and cell.fits[0].values["pulses_up"] > 35


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        ([table_text("", 1e-6 * UP), table_text("", 1e-6 * DOWN[::-1])], "b.csv"),
        ([table_text("", 1e-6 * UP, 1e-6 * DOWN[::-1])], "2"),
        ([table_text("LTP (uS),LTD (uS)", UP, DOWN[::-1])], "LTD (uS)"),
        ([table_text("pulse,G (uS)", np.tile(N[:31], 2), [*UP, *DOWN[::-1]])], "33-63"),
        ([table_text("pulse,G (uS)", N[::-1], G[::-1])], "a.csv"),
    ],
    ids=["files", "columns", "named columns", "rows", "last row first"],
)
def test_a_curve_stored_backwards_is_refused_with_the_way_to_reverse_it(tmp_path, texts, name):
    with pytest.raises(InputError, match="--reverse") as refusal:
        cell_of(tmp_path, "pulses", *texts)
    assert name in str(refusal.value).split("--reverse")[1]
    cell = cell_of(tmp_path, "pulses", *texts, choices={"reverse": [name]})
    assert_is_the_synapse(cell.fits[0].values)


def test_curves_of_one_direction_are_cells_once_the_branch_is_named(tmp_path):
    paths = save_texts(tmp_path, *(table_text("G (uS)", 1 + 4 * ramp(b, 30)) for b in (1, 3)))
    cells = fit_cells("pulses", *paths, choices={"branch": "potentiation"})
    assert [cell.fits[0].values["beta_p"] for cell in cells] == pytest.approx([1, 3], rel=0.01)
    with pytest.raises(InputError, match="--branch depression: no curve"):
        fit_cells("pulses", *paths, choices={"branch": "depression"})


def test_a_flat_curve_is_not_replaced_by_an_assumed_one(tmp_path):
    with pytest.raises(InputError, match=r"b\.csv: .*flat.*--branch"):
        cell_of(tmp_path, "pulses", numbered(UP), numbered(rest(5, 30)))


def test_one_branch_of_a_cycle_is_fitted_alone(tmp_path):
    cell = cell_of(tmp_path, "pulses", numbered(G), choices={"branch": "depression"})
    values = cell.fits[0].values
    assert values["beta_d"] == pytest.approx(4, rel=0.05) and "beta_p" not in values
    assert lines_left_out(cell, "--branch") == [[2, 31]]
