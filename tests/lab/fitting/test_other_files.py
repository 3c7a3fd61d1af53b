"""Decays, gate sweeps and timing windows as labs keep them."""

import zipfile

import numpy as np
import openpyxl
import pytest

from lab import (
    cell_of,
    fit_cells,
    lines_left_out,
    noisy,
    save_texts,
    sharp_sweep_a,
    table_text,
    window,
)
from trispike.support.errors import InputError
from trispike.support.tables import rows

T_S = np.arange(150.0)
G_MS = noisy(
    np.where(T_S < 30, 1.5 - 0.5 * np.exp(-T_S / 6), 1 + 0.5 * np.exp((30 - T_S) / 20)), 0.002
)
BIAS_V = np.where(T_S < 30, 1.5, 0.02)
OFF_V = np.select([T_S < 10, T_S < 30, T_S < 135], [0.1, -2, 0.1], 0)
GATE_V = np.where((T_S > 5) & (T_S < 30), -5, 0)
STEPPED = {
    "two biases": table_text("t (s),I (mA),V (V)", T_S, G_MS * BIAS_V, BIAS_V),
    "read, write, read and off": table_text(
        "Time (s),Bias (mV),Current (mA)",
        T_S,
        noisy(1e3 * OFF_V, 0.1),
        G_MS * OFF_V * (1 + OFF_V**2 / 9),
    ),
    "negative": table_text("t (s),Voltage (V),I (mA)", T_S, -BIAS_V, -G_MS * BIAS_V),
    "a gate pulse": table_text(
        "t (s),Vg,Vd,Id (mA)", T_S, GATE_V, 0 * T_S + 0.1, (G_MS - GATE_V) / 10
    ),
}


@pytest.mark.parametrize("name", STEPPED)
def test_a_decay_is_fitted_after_the_last_step_of_a_voltage(tmp_path, name):
    cell = cell_of(tmp_path, "decay", STEPPED[name])
    (fit,) = cell.fits
    found = [*fit.values["tau_s"], fit.values["baseline"], fit.values["amplitude"]]
    assert found == pytest.approx([20, 1e-3, 0.5e-3], rel=0.03)
    assert (fit.values["unit"], fit.figures["start_s"]) == ("S", 30)
    assert lines_left_out(cell, "last stretch")[0] == [2, 31]


@pytest.mark.parametrize("header", ["t (ms),PPF (%)", "Interval (ms),PPF index (%)"])
def test_a_sparse_decay_keeps_its_first_and_highest_point(tmp_path, header):
    t_ms = np.array([1, 4, 5, 5, 6, 8, 15, 30, 60, 120, 250, 500])
    ppf = 120 + 25 * np.exp(-t_ms / 10) + 22 * np.exp(-t_ms / 100)
    ppf += [-1.5, 2, 0.8, -0.5, 0.3, -0.3, 0, 0.2, -0.1, 0.1, 0, 0]
    order = np.random.default_rng(0).permutation(12) if "Interval" in header else range(12)
    cell = cell_of(tmp_path, "decay", table_text(header, t_ms[order], ppf[order]))
    assert cell.fits[0].values["tau_s"] == pytest.approx([0.01, 0.1], rel=0.3)
    assert not cell.left_out


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_trace_that_only_falls_loses_nothing(tmp_path, seed):
    text = table_text("t (s),I (nA)", T_S, noisy(1 + np.exp(-T_S / 40), 0.03, seed))
    assert not cell_of(tmp_path, "decay", text).left_out


def test_the_plateau_a_spike_and_a_derived_column_of_a_decay_are_listed(tmp_path):
    clean = 1 + np.exp(-np.maximum(T_S - 30, 0) / 10)
    current = noisy(clean, 0.002) + 0.2 * (T_S == 70)
    cell = cell_of(tmp_path, "decay", table_text("t/s,I (nA),Fit (nA)", T_S, -current, -clean))
    values = cell.fits[0].values
    assert [*values["tau_s"], values["amplitude"]] == pytest.approx([10, 1e-9], rel=0.02)
    assert [one["lines"] for one in cell.left_out] == [[[2, 151]], [[72, 72]], [[2, 31]]]


def test_a_step_of_the_bias_that_no_column_records_is_not_the_decay(tmp_path):
    cell = cell_of(tmp_path, "decay", table_text("t (s),I (mA)", T_S, G_MS * BIAS_V))
    assert cell.fits[0].values["tau_s"] == pytest.approx([20], rel=0.03)
    assert lines_left_out(cell, "before")[-1][-1] == 31


SWEEP_V = np.linspace(-1, 2, 31)
SWEEP_A = sharp_sweep_a(SWEEP_V, 0.6)


@pytest.mark.parametrize(
    ("kind", "x", "y"), [("decay", T_S[30:], G_MS[30:]), ("transfer", SWEEP_V, SWEEP_A)]
)
def test_an_axis_in_the_second_column_is_asked_for(tmp_path, kind, x, y):
    with pytest.raises(InputError, match="--x 2 --y 1"):
        cell_of(tmp_path, kind, table_text("", y, x))
    units = {"x_unit": "s"} if kind == "decay" else {}
    assert not cell_of(tmp_path, kind, table_text("", y, x), x="2", y="1", **units).fits[0].poor


SWEEP = table_text("Vg (V)\tId (A)", SWEEP_V, SWEEP_A, separator="\t")
SETTINGS = "".join(
    f"{name}\t{len(name)}\n" for name in ("Averages", "Width", "Length", "Hold time")
)
SWEEPS = {
    "a footer of settings": SWEEP + "\t\ndrain bias = \t0.2\nlength/um =\t10\n",
    "a footer with no gap or marks": SWEEP + SETTINGS,
    "a footer longer than the table": SWEEP
    + "".join(f"{a}{b}{a} setting\t1\tV\n" for a in "abcdefgh" for b in "abcdefgh"),
    "a footer of statistics": SWEEP + "Mean\t7e-6\n",
    "a footer of results": SWEEP + "\nResults\nVth\tmobility\n0.61\t12\n0.62\t13\n0.6\t11\n",
    "a footer below a column of names": table_text("device,Vg,Id (A)", ["a"] * 31, SWEEP_V, SWEEP_A)
    + "Vds =,0.2\n",
    "notes at the side": SWEEP.replace("\n", "\t\tWidth\t10\n", 3).replace("Width\t10", "", 1),
    "an analyser's names": "SetupTitle, demo\nDimension1, 31, 31, 31\n"
    + table_text(
        "DataName,GateV,DrainI,GateI", ["DataValue"] * 31, SWEEP_V, SWEEP_A, SWEEP_V / 1e12
    ),
    "the current first": table_text(
        "DrainI(1),DrainV(1),GateI(1),GateV(1),GM",
        SWEEP_A,
        [0.1] * 31,
        SWEEP_V / 1e12,
        SWEEP_V,
        np.gradient(SWEEP_A),
    ),
    "names in words": table_text(
        "Gate-Source Voltage,Gate (A),Gate leakage current (A),Drain (A),sqrt current",
        *(SWEEP_V, SWEEP_V / 1e12, SWEEP_V / 1e11, SWEEP_A, np.sqrt(SWEEP_A)),
    ),
    "errors and extremes": table_text(
        "V_G,I_DS (A),I_DS Error (A),Id max,Id min",
        SWEEP_V,
        *(k * SWEEP_A for k in (1, 0.01, 2, 0.5)),
    ),
}


@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_gives_its_threshold(tmp_path, name):
    cell = cell_of(tmp_path, "transfer", SWEEPS[name])
    assert cell.fits[0].values["threshold_v"] == pytest.approx(0.6, abs=1e-3)
    assert bool(lines_left_out(cell, "footer")) == ("footer" in name)


LOOP_V = np.append(np.linspace(-0.9, 0, 37), np.linspace(-0.025, -0.9, 36))


@pytest.mark.parametrize(
    "factors",
    [{0: 1.7}, {72: 0.5}, {6: 1.4}, {63: 0, 68: 1.3}],
    ids=["first", "last", "one", "two"],
)
def test_bad_readings_give_no_hysteresis(tmp_path, factors):
    current = -sharp_sweep_a(-LOOP_V, 0.5, 5e-3)
    current[list(factors)] *= list(factors.values())
    cell = cell_of(tmp_path, "transfer", table_text("Vg (V),Id (A)", LOOP_V, current))
    values = cell.fits[0].values
    assert [values["threshold_v"], values["hysteresis_v"]] == pytest.approx([-0.5, 0], abs=1e-3)
    assert lines_left_out(cell, "alone") == [[place + 2] * 2 for place in factors]


def test_one_direction_of_a_sweep_is_fitted_alone(tmp_path):
    current = sharp_sweep_a(-LOOP_V, np.where(np.arange(73) < 37, 0.5, 0.6))
    text = table_text("Vg (V),Id (A)", LOOP_V, current)
    cell = cell_of(tmp_path, "transfer", text, choices={"branch": "falling"})
    assert cell.fits[0].values["threshold_v"] == pytest.approx(-0.6, abs=1e-3)
    assert lines_left_out(cell, "--branch") == [[2, 37]]
    with pytest.raises(InputError, match="no whole sweep is falling"):
        cell_of(tmp_path, "transfer", SWEEP, choices={"branch": "falling"})


SIDE_MS = np.array([10, 20, 30, 45, 60, 80, 100, 150, 200, 300, 400, 550, 750])
DT_MS = np.append(-SIDE_MS[::-1], SIDE_MS)
DW = window(DT_MS)


def assert_is_the_window(cell):
    found = [
        value for fit in cell.fits for value in (fit.values["amplitude"], *fit.values["tau_s"])
    ]
    assert found == pytest.approx([0.6, 0.15, -0.4, 0.06], rel=0.01)


@pytest.mark.parametrize(
    ("remark", "sign"),
    [
        ("# dt = t_pre - t_post", -1),
        ("\u0394t = tpre \u2212 tpost", -1),
        ("% delta_t: t(pre) - t(post) in ms", -1),
        ("# timing is pre minus post", -1),
        ("# sign convention: pre - post", -1),
        (r"# $\Delta t = t_{pre} - t_{post}$", -1),
        ("# positive dt: post before pre", -1),
        ("# dt < 0 when the pre-synaptic spike leads", -1),
        ("# dt = t_post - t_pre", 1),
        ("# dt > 0: post follows pre; dt < 0: post precedes pre", 1),
        ("# pre-post pairs, 60 each", 1),
        ("# protocol = pre-post", 1),
    ],
)
def test_a_remark_gives_the_sign_of_dt(tmp_path, remark, sign):
    table = table_text("dt (ms),dw (%)", sign * DT_MS, 100 * DW)
    for text in (f"{remark}\n{table}", f"{table}\n{remark}\n"):
        assert_is_the_window(cell_of(tmp_path, "stdp", text))


@pytest.mark.parametrize(
    "remarks", ["# dt = t_pre - t_post\n# dt = t_post - t_pre", "# dt is positive for post, pre"]
)
def test_remarks_that_leave_the_sign_open_are_refused_until_it_is_stated(tmp_path, remarks):
    text = table_text(f"{remarks}\ndt (ms),dw", -DT_MS, DW)
    with pytest.raises(InputError, match="--dt pre-post"):
        cell_of(tmp_path, "stdp", text)
    assert_is_the_window(cell_of(tmp_path, "stdp", text, dt_sign=-1))


@pytest.mark.parametrize(
    ("header", "sign"),
    [
        ("tPreTPost (ms),\u0394G (uS),%\u0394W", -1),
        ("dt_pre_minus_post_ms,dG (nS),percent weight change", -1),
        ("pre-post interval (ms),dG (nS),dw (%)", 1),
    ],
)
def test_headings_give_the_sign_and_the_relative_change(tmp_path, header, sign):
    text = table_text(header, sign * DT_MS, 3 * DW, 100 * DW)
    assert_is_the_window(cell_of(tmp_path, "stdp", text))


def percent_workbook(path, heading, cells):
    book = openpyxl.Workbook()
    book.active.append(["Pairs"])
    book.active.append([None, "dt (ms)", heading])
    for row, (dt_ms, (value, style)) in enumerate(zip(DT_MS, cells, strict=True), 3):
        book.active.cell(row, 2, dt_ms)
        book.active.cell(row, 3, value).number_format = style
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("dw (%)", [(dw, "0.00%") for dw in DW]),
        ("dw", [(dw, "0.0%;[Red]-0.0%") for dw in DW]),
        ("dw", [(100 * dw, '0.0"%"') for dw in DW]),
        ("dw (%)", [(dw, "0%") if dw > 0 else (100 * dw, "General") for dw in DW]),
        ("dw", [(dw, "0%" if dw > 0 else "General") for dw in DW]),
    ],
    ids=["under a unit", "alone", "a label", "some, under a unit", "some"],
)
def test_cells_shown_as_percent_are_read_as_shown(tmp_path, heading, cells):
    assert_is_the_window(*fit_cells("stdp", percent_workbook(tmp_path / "a.xlsx", heading, cells)))


def test_an_open_document_has_percent_cells_too(tmp_path):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def cell(kind, value):
        held = f'office:value="{value}"' if kind != "string" else ""
        text = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="{kind}" {held}>{text}</table:table-cell>'

    gap = '<table:table-cell table:number-columns-repeated="2"/>'
    lines = [row(gap, cell("string", "dt (ms)"), cell("string", "dw (%)"))]
    lines += [row(gap, cell("float", dt), cell("percentage", window(dt))) for dt in DT_MS]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{"".join(lines)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert_is_the_window(*fit_cells("stdp", tmp_path / "a.ods"))


def test_small_percentages_in_a_format_that_hides_styles_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "percent_cells", lambda path: None)
    path = percent_workbook(tmp_path / "a.xlsx", "dw (%)", [(dw, "0%") for dw in DW])
    with pytest.raises(InputError, match=r"save the workbook as \.xlsx"):
        fit_cells("stdp", path)


def test_text_in_a_percent_cell_is_refused(tmp_path):
    path = percent_workbook(tmp_path / "a.xlsx", "dw (%)", [(f"{dw:.3f}", "0%") for dw in DW])
    with pytest.raises(InputError, match=r"line 3: .* a fraction or percent"):
        fit_cells("stdp", path)


def test_a_windows_stray_points_are_listed(tmp_path):
    dw = np.append(np.where(DT_MS == 100, -0.5, DW), 0.1)
    text = table_text("dt (ms),dw,dw fit", np.append(DT_MS, 0), dw, np.append(DW, 0))
    cell = cell_of(tmp_path, "stdp", text)
    assert_is_the_window(cell)
    assert [one["lines"] for one in cell.left_out] == [[[2, 28]], [[21, 21]], [[28, 28]]]


def test_one_side_of_a_window_is_fitted_alone(tmp_path):
    (path,) = save_texts(tmp_path, table_text("dt (ms),dw", DT_MS[11:], DW[11:]))
    with pytest.raises(InputError, match=r"minus has 2 interval.*--branch"):
        fit_cells("stdp", path)
    (cell,) = fit_cells("stdp", path, choices={"branch": "plus"})
    assert [fit.section for fit in cell.fits] == ["stdp.plus"]
    assert lines_left_out(cell, "--branch") == [[2, 3]]
