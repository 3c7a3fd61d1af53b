"""Nothing that was read from an array is lost, and `array program` can be undone."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from array_rigs import hybrid, is_safe, preset, serial_board
from command import error, result, run

from trispike.host.array import Instrument
from trispike.lab.array import station, virtual
from trispike.lab.array.tables import read_cells
from trispike.model.design.file import commented_toml

WEIGHTS = Path(__file__).parents[2] / "examples" / "array" / "weights.csv"
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def chip(monkeypatch):
    """One virtual array for all of a test's commands, so that its cells remember them."""
    kept = []

    def same_array(design):
        if not kept:
            kept.append(virtual.virtual_array(design))
        kept[0]._commit()
        kept[0]._tick = kept[0]._changed_at = kept[0]._next_at = 0  # each command has its own clock
        kept[0]._read_s = []
        return kept[0]

    monkeypatch.setattr(station, "virtual_array", same_array)
    return kept


def files():
    return {path.name: path.read_bytes() for path in Path().glob("[!.]*")}


def rows(name):
    with Path(name).open() as file:
        return list(csv.DictReader(file))


def conductances_s(name):
    return read_cells(Path(name), preset().array).values


def table_us(name, values):
    np.savetxt(name, values, delimiter=",", header="Conductance (uS)", comments="")
    return name


def on_board(port):
    Path("d.toml").write_text(commented_toml(hybrid(), Path()))
    return "--design", "d.toml", "--on", port


def test_virtual_readings_give_way_only_to_their_own_kind():
    result("array", "measure", "decay", "--points", 10, "-o", "m.csv")
    assert len(rows("m.csv")) == 10 + 2
    result("array", "measure", "decay", "--points", 12, "-o", "m.csv")
    kept = files()
    assert len(rows("m.csv")) == 12 + 2
    for command in (("measure", "transfer"), ("scan",), ("program", WEIGHTS)):
        assert "m.csv exists and would be lost" in error("array", *command, "-o", "m.csv")
    assert files() == kept


def test_no_input_is_replaced_and_side_files_take_free_names():
    Path("s.png").write_text("a micrograph")
    assert "Wrote s.csv and s.2.png" in run("array", "scan", "-o", "s.csv").out
    kept = files()
    assert "an input" in error("array", "scan", "--set", "array.cells=s.csv", "-o", "s.csv")
    assert "an input" in error("array", "program", "s.csv", "-o", "./s.csv")
    assert files() == kept and kept["s.png"] == b"a micrograph"
    Path("w.raw.csv").write_text("mine")
    pairs = result("array", "measure", "pairs", "--intervals", 20, "--repeats", 1, "-o", "w.csv")
    assert (pairs["raw_file"], Path("w.raw.csv").read_text()) == ("w.raw.2.csv", "mine")


def test_a_real_arrays_readings_are_never_replaced_or_lost():
    def take_the_name(board):
        if board.outputs["running"] and Path("s.csv").exists() and not Path("late.csv").exists():
            Path("late.csv").write_text("from another program")

    with serial_board(hybrid(), take_the_name) as (_, port):
        result("array", "scan", "-o", "s.csv", *on_board(port))
        kept = files()
        assert "never replaces" in error("array", "scan", "-o", "s.csv", *on_board(port))
        assert "would be lost" in error("array", "scan", "-o", "s.csv")
        assert files() == kept
        watch = ("measure", "retention", "--points", 4, "--duration", 1)
        assert result("array", *watch, "-o", "late.csv", *on_board(port))["file"] == "late.2.csv"
    assert (len(rows("late.2.csv")), Path("late.csv").read_text()) == (4, "from another program")
    Path("s.csv").rename("moved.csv")
    result("array", "scan", "-o", "s.csv")
    assert Path("s.png").read_bytes() == kept["s.png"]


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_keeps_the_readings_and_the_points(number, monkeypatch):
    play, lists = Instrument.play, []

    def signalled(self, steps):
        lists.append(steps)
        if len(lists) == 9:  # one swing, four responses to light, and three points
            signal.raise_signal(number)
        return play(self, steps)

    monkeypatch.setattr(Instrument, "play", signalled)
    Path("t.partial.csv").write_text("an earlier run's")
    message = error("array", "measure", "triplets", "--repeats", 6, "-o", "t.csv", status=1)
    assert "readings so far are in t.partial.2.csv" in message
    assert (len(rows("t.partial.2.csv")), len(rows("t.partial-points.csv"))) == (4 * 24 + 3 * 72, 3)
    assert Path("t.partial.csv").read_text() == "an earlier run's"


def test_a_signal_within_a_pulse_opens_the_switches_and_keeps_that_lists_readings():
    Path("steps.csv").write_text(
        "duration (s),gate (V),read\n0,0,1\n0,0,1\n" + "0.9,1,0\n0.01,0,0\n" * 100
    )
    sent = []

    def hang_up(board):
        if not sent and not is_safe(board) and board.analog.gate_pulses.any():
            sent.extend([signal.SIGHUP] * 2)  # as a closing terminal does
            for number in sent:
                os.kill(os.getpid(), number)

    with serial_board(hybrid(), hang_up) as (board, port):
        command = ("array", "measure", "list", "--steps", "steps.csv", "-o", "m.csv")
        assert "ABORTED" in error(*command, *on_board(port), status=1)
    assert is_safe(board) and not board.outputs["running"]
    assert board.analog.gate_pulses.max() < 50
    assert len(rows("m.partial.csv")) == 2


def test_the_readings_outlast_their_terminal():
    near, far = os.openpty()
    command = "-m trispike array measure triplets --repeats 100 --intervals 10,20 -o t.csv"
    with subprocess.Popen([sys.executable, *command.split()], stdout=far, stderr=far) as process:
        os.close(far)
        shown = b""
        while b"on the array" not in shown:
            shown += os.read(near, 4096)
        time.sleep(0.5)
        os.close(near)
        process.send_signal(signal.SIGHUP)
    assert len(rows("t.partial.csv")) > 24


def test_a_backup_undoes_a_programming(chip):
    first = result("array", "program", WEIGHTS)
    assert first["backup"] == "weights.before.csv"
    table_us("g.csv", np.full((6, 6), 1.5))
    second = result("array", "program", "g.csv", "-o", "g2.csv")
    # Back to the figure, and then to the fresh cells, which lie below the range that all share.
    for backup in (second["backup"], first["backup"]):
        assert result("array", "program", backup)["cells_ok"] == 36
        np.testing.assert_allclose(chip[0].conductance_s(), conductances_s(backup), atol=2e-8)
    assert conductances_s(first["backup"]).max() < first["range_s"][0]


def test_a_cell_that_cannot_return_comes_as_near_as_it_can():
    result("array", "scan", "--set", "array.seed=7", "-o", "other.csv")
    restored = result("array", "program", "other.csv", "-o", "now.csv")
    wanted_s, fresh_s = conductances_s("other.csv"), conductances_s("now.before.csv")
    np.testing.assert_allclose(conductances_s("now.csv"), np.maximum(wanted_s, fresh_s), atol=3e-8)
    too_low = np.argwhere(wanted_s < fresh_s - 4e-8).tolist()
    assert too_low and all(cell in restored["out_of_reach"] for cell in too_low)
    assert restored["cells_ok"] == 36 - len(restored["out_of_reach"])


def test_no_backup_is_replaced():
    result("array", "program", WEIGHTS, "-o", "p.csv")
    backup = Path("p.before.csv").read_bytes()
    again = result("array", "program", "p.before.csv", "-o", "p.csv", "--set", "array.seed=2")
    assert again["backup"] == "p.before.2.csv"
    assert "would be lost" in error("array", "scan", "-o", "p.before.csv")
    assert Path("p.before.csv").read_bytes() == backup


@pytest.mark.parametrize(
    ("target_us", "keys", "cause"),
    [
        (500, (), "the meter reads 0 to"),
        (2, ("--set", "array.max_current_a=1.5e-7"), "the meter reads 0 to 1.5e-06 S"),
        (1e-6, (), "under the meter's range"),
        (1.5, ("--set", "array.gate_wiring=line"), "one by one"),
    ],
)
def test_what_can_be_refused_is_refused_before_any_pulse(target_us, keys, cause, chip):
    table_us("g.csv", np.full((6, 6), target_us))
    assert cause in error("array", "program", "g.csv", *keys)
    assert not any(array.gate_pulses.any() for array in chip)
    assert list(files()) == ["g.csv"]


def test_a_target_that_proves_out_of_reach_leaves_the_cells_as_they_were(chip):
    result("array", "program", WEIGHTS)
    before_s = chip[0].conductance_s()
    message = error("array", "program", table_us("g.csv", np.full((6, 6), 0.5)))
    assert "cell 0,0 is 5e-07 S, outside the range" in message
    assert "36 of 36 cells are back" in message and "g.before.csv" in message
    np.testing.assert_allclose(chip[0].conductance_s(), before_s, atol=2e-8)
