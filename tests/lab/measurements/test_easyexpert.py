import numpy as np
import pytest

from lab import drain_current_a, fit_cells, fit_one, public_file, table_text
from trispike.support.errors import InputError
from trispike.support.tables.table import read_tables

GATE_V = np.linspace(-40, 40, 81)


def record(names, *columns, settings=""):
    head = f"SetupTitle, Id-Vg\n{settings}Dimension1, 81, 81\nDataName, {names}"
    return table_text(head, ["DataValue"] * len(columns[0]), *columns, separator=", ")


def test_each_record_is_a_cell_and_derived_columns_are_passed_over(tmp_path):
    currents = [-drain_current_a(GATE_V, threshold_v) for threshold_v in (-10, -5)]
    records = (
        record("Vg, Id, absId, Ig, gm", GATE_V, i, -i, 1e-13 * GATE_V, np.gradient(i))
        for i in currents
    )
    (tmp_path / "export.csv").write_text("".join(records))
    fits = [cell.fits[0].values for cell in fit_cells("transfer", tmp_path / "export.csv")]
    assert [fit["threshold_v"] for fit in fits] == pytest.approx([-10, -5], abs=0.1)
    assert fits[0]["unit"] == "A"


@pytest.mark.parametrize(
    ("separator", "encoding", "line_end"),
    [(";", "cp1252", "\r\n"), ("\t", "utf-16", "\r\n"), (",", "utf-8-sig", "\r")],
)
def test_an_export_saved_again_gives_the_same_fit(tmp_path, separator, encoding, line_end):
    text = record("GateV, DrainI", GATE_V, drain_current_a(GATE_V, -10))
    (tmp_path / "clean.csv").write_text(text)
    saved = "L = 5 \u00b5m\n" + text.replace(", ", separator)
    (tmp_path / "saved.csv").write_text(saved, encoding, newline=line_end)
    clean, again = (fit_one("transfer", tmp_path / name) for name in ("clean.csv", "saved.csv"))
    np.testing.assert_equal(again.values, clean.values)


def test_the_read_voltage_picks_one_of_the_stepped_drain_voltages(tmp_path):
    settings = (
        "TestParameter, Channel.VName, Vg, Vd\nTestParameter, Channel.Func, VAR1, VAR2\n"
        "TestParameter, Measurement.Secondary.Start, 0.1\n"
        "TestParameter, Measurement.Secondary.Step, 0.4\n"
    )
    current = np.append(drain_current_a(GATE_V, -10), 5 * drain_current_a(GATE_V, -12))
    path = tmp_path / "export.csv"
    path.write_text(record("Vg, Id", np.tile(GATE_V, 2), current, settings=settings))
    with pytest.raises(InputError, match="pick one of its values with --read-voltage"):
        fit_cells("transfer", path)
    values = fit_one("transfer", path, read_voltage_v=0.5).values
    assert [values["threshold_v"], values["slope_per_v"] * 1e6] == pytest.approx([-12, 1], rel=0.01)


def test_a_real_export_is_read_with_its_stepped_gate():
    (table,) = read_tables(public_file("easyexpert_fet/*.csv"))
    gate, drain, current = table.columns
    assert [column.heading.role for column in table.columns] == ["gate", "read", "current"]
    assert gate.values.tolist() == np.repeat(np.arange(-5, 6), 101).tolist()
    assert (drain.values[1], current.values[1]) == (-4.9, -0.00151078)
