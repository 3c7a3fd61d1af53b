"""Folders of CSV files, arrays and long recordings, on their way to the chip's readings."""

import logging
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest
import soundfile
from sensors import tones, write_classes, write_csv

import trispike
from trispike.datasets.inputs import step_labels
from trispike.datasets.selection import every_fifth, without
from trispike.datasets.sources import read_parts
from trispike.datasets.splits import training_set, unseen_samples

VALUES = np.random.default_rng(0).normal(0, 3, (30, 2)).round(3)
ROWS = [(n / 50, f"{x:.3f}", f"{y:.3f}") for n, (x, y) in enumerate(VALUES)]


def design(channels=2, **signal):
    keys = {f"signal.{key}": value for key, value in signal.items()}
    return trispike.load_design("signal", {"network.inputs": 8 * channels} | keys)


def lines(form, header=None):
    rows = [form.format(n=n, t=t, ms=20 * n, x=x, y=y) for n, (t, x, y) in enumerate(ROWS)]
    return rows if header is None else [header, *rows]


def read_one(folder, rows, **signal):
    (folder / "a").mkdir(exist_ok=True)
    (folder / "a/one.csv").write_text("\n".join(rows) + "\n")
    return read_parts(folder, design(**signal))["train"]


def refusal(source, chosen=None):
    with pytest.raises(trispike.InputError) as raised:
        training_set(source, chosen or design())
    return str(raised.value)


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("trispike"), "propagate", True)
    caplog.set_level(logging.INFO, "trispike")
    return caplog


FORMS = {
    "headed": (lines("{t},{x},{y}", "time,x,y"), 0.02),
    "bare": (lines("{x},{y}"), None),
    "bare with a time": (lines("{t},{x},{y}"), 0.02),
    "a time that is not called so": (lines("{t},{x},{y}", "Zeit,x,y"), 0.02),
    "milliseconds, last": (lines("{x},{y},{ms}", "x,y,Time (ms)"), 0.02),
    "since 1970": (lines("1700000000{ms:03},{x},{y}", "timestamp,x,y"), 0.02),
    "dates": (lines("2024-05-01 23:59:59.{ms:03},{x},{y}", "when,x,y"), 0.02),
    "pandas": (lines("{n},{t},{x},{y}", ",t,x,y"), 0.02),
    "pandas without names": (lines("{n},{x},{y}", ",0,1"), None),
    "german": ([row.replace(".", ",") for row in lines("{t};{x};{y}", "t (s);x;y")], 0.02),
    "a title and units": (["Logger 7", "", *lines("{t}\t{x}\t{y}", "t\tx\ty\ns\tmV\tmV")], 0.02),
    "the newest first": (["time,x,y", *lines("{t},{x},{y}")[::-1]], 0.02),
    "names and labels": (lines("7,{x},{y},left,3", "subject,x,phase,hand,label"), None),
    "a temperature": (lines("{x},{y}", "T,RH"), None),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_as_loggers_save_it_gives_its_channels_and_rate(tmp_path, name):
    rows, period_s = FORMS[name]
    samples = read_one(tmp_path, rows)
    assert np.array_equal(samples.pixels[0].values, VALUES) and list(samples.labels) == ["a"]
    assert samples.layout.period_s == (period_s and pytest.approx(period_s, rel=1e-3))


def test_workbooks_and_arrays_are_read_beside_text(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "y"], *VALUES.tolist()]:
        book.active.append(row)
    (tmp_path / "a").mkdir()
    book.save(tmp_path / "a/book.xlsx")
    np.save(tmp_path / "a/array.npy", VALUES)
    samples = read_one(tmp_path, lines("{y},{x}", "Y,X"))
    assert len(samples.pixels) == 3
    assert all(np.array_equal(each.values, VALUES) for each in samples.pixels)


@pytest.mark.parametrize("form", ["{t},{x},{y},{label}", "{label},{t},{x},{y}"])
@pytest.mark.parametrize("broken", [[0], [12], [29], range(15, 30), range(30)])
@pytest.mark.parametrize("label", ['"walk\nfast"', '"walk fast\r\n"'])
def test_a_line_break_in_a_quoted_label_is_a_space(tmp_path, form, broken, label):
    def read(label):
        rows = [
            form.format(t=t, x=x, y=y, label=label if n in broken else "sit")
            for n, (t, x, y) in enumerate(ROWS)
        ]
        return read_one(tmp_path, [form.format(t="time", x="x", y="y", label="label"), *rows])

    found, clean = read(label), read("walk fast")
    assert np.array_equal(found.pixels[0].values, VALUES)
    assert (found.layout, found.classes()) == (clean.layout, clean.classes())


def test_lines_keep_their_numbers_below_a_quoted_line_break(tmp_path):
    rows = lines("{t},{x},{y},sit", '"time\n(s)",x,y,label')
    rows[10] = "0.18,ERR,1,sit"
    with pytest.raises(trispike.InputError, match="line 12: 'ERR' is not a number"):
        read_one(tmp_path, rows)


def test_ditto_marks_do_not_join_rows(tmp_path):
    samples = read_one(tmp_path, lines('{t},{x},{y},"', "time,x,y,remark"))
    assert np.array_equal(samples.pixels[0].values, VALUES)


@pytest.mark.parametrize(
    ("heading", "step", "period_s"),
    [
        *(("time", period_s / 86400, period_s) for period_s in (0.02, 1, 60, 3600)),
        ("Zeit", 1 / 86400, 1),
        ("Date", 1, 86400),
        ("time (d)", 0.02, 1728),
        # These are seconds since midnight.
        *(("time", period_s, period_s) for period_s in (0.001, 0.01, 0.02, 0.25, 1)),
        ("time (s)", 1 / 24, 1 / 24),
    ],
)
def test_a_spreadsheets_serial_dates_count_days(tmp_path, heading, step, period_s):
    rows = [f"{45413 + n * step:.10f},{x},{y}" for n, (_, x, y) in enumerate(ROWS)]
    samples = read_one(tmp_path, [f"{heading},x,y", *rows])
    assert np.array_equal(samples.pixels[0].values, VALUES)
    assert samples.layout.period_s == pytest.approx(period_s, rel=1e-3)


def test_a_workbooks_times_may_pass_midnight(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["time", "x", "y"])
    for n, row in enumerate(VALUES.tolist()):
        book.active.append([datetime(2024, 5, 1, 23, 59, 50) + timedelta(seconds=n), *row])
    (tmp_path / "a").mkdir()
    book.save(tmp_path / "a/book.xlsx")
    assert read_parts(tmp_path, design())["train"].layout.period_s == pytest.approx(1)


@pytest.mark.parametrize("line", [2, 3, 4, 17, 30, 31])
@pytest.mark.parametrize("column", [0, 1, 2])
def test_a_word_among_the_numbers_is_refused_by_its_line(tmp_path, line, column):
    rows = [row.split(",") for row in lines("{t},{x},{y}", "time,x,y")]
    rows[line - 1][column] = "ERR"
    with pytest.raises(trispike.InputError, match=rf"one.csv: line {line}: 'ERR' is not a number"):
        read_one(tmp_path, map(",".join, rows))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (lines("{x},1 20{n}", "x,y"), "line 2: '1 200' is not a number"),
        ([*lines("10:00:{n:02},{x},{y}", "time,x,y"), "Total,1,2"], "line 32 has no time"),
        (
            ["time,x", "09:59:59,NaN", *lines("10:00:{n:02},{x}")],
            "line 2 has a time but no reading",
        ),
        ([*lines("{x},{y},walk", "x,y,label"), "1.5,2,Walk"], "'walk', and 'Walk' occurs too"),
    ],
)
def test_what_would_pass_for_something_else_is_refused(tmp_path, rows, cause):
    with pytest.raises(trispike.InputError, match=cause):
        read_one(tmp_path, rows)


def test_gaps_are_refused_by_their_line_or_filled(tmp_path):
    whole = lines("{t},{x},{y}", "time,x,y")
    blank, skipping = [*whole[:9], "0.16,,1", *whole[10:]], [*whole[:9], *whole[12:]]
    with pytest.raises(trispike.InputError, match=r"one.csv: line 10: 'x' has no reading.*fill"):
        read_one(tmp_path, blank)
    with pytest.raises(trispike.InputError, match=r"one.csv: line 10: .* gap in time, of about 3"):
        read_one(tmp_path, skipping)
    assert read_one(tmp_path, blank, gaps="fill").pixels[0].values[8, 0] == VALUES[[7, 9], 0].mean()
    expected = VALUES.copy()
    expected[7:12] = np.linspace(VALUES[7], VALUES[11], 5)
    assert np.allclose(read_one(tmp_path, skipping, gaps="fill").pixels[0].values, expected)
    with pytest.raises(trispike.InputError, match="line 32: the time goes back"):
        read_one(tmp_path, [*whole, *whole[1:]])


def test_the_one_file_with_other_channels_or_another_rate_is_named(tmp_path):
    odd = write_classes(tmp_path, tones, [3, 3]) / "c0/000.csv"
    write_csv(odd, np.hstack((VALUES, VALUES[:, :1] ** 2)))
    assert refusal(tmp_path).startswith(f"{odd} has 3 channels (ch0, ch1, ch2), but")
    assert len(training_set(tmp_path, design(columns=["ch0", "ch1"]))[0].labels) == 4
    write_csv(odd, VALUES, header=["time_s", "ch0", "other"])
    assert refusal(tmp_path).startswith(f"{odd} has 2 channels (ch0, other), but")
    write_csv(odd, VALUES, rate_hz=50)
    assert refusal(tmp_path).startswith(f"{odd} has 50 readings a second, but")
    assert "init signal --data" in refusal(tmp_path, trispike.load_design("tiny"))


def pairs(gain=1, offset=0, seed=0):
    random = np.random.default_rng(seed)
    return [(tones(n % 2, random) * gain + offset, n % 2) for n in range(20)]


def readings(dataset):
    return np.array([each.values for each in dataset.pixels], int)


def test_readings_do_not_depend_on_the_unit_and_the_network_keeps_the_scale():
    plain, history = training_set({"train": pairs(), "test": pairs(seed=1)}, design())
    other = {"train": pairs([1e-9, 500], [3e-6, -1e6]), "test": pairs(seed=1)}
    assert abs(readings(training_set(other, design())[0]) - readings(plain)).max() <= 1
    assert np.allclose(readings(plain).std(axis=(0, 1)), 1024, rtol=0.01)
    usual, twice = (unseen_samples(pairs(n, seed=1), design(), history).samples for n in (1, 2))
    assert readings(twice).std() == pytest.approx(2 * readings(usual).std(), rel=0.01)
    with pytest.raises(trispike.InputError, match="convert them to the training data's units"):
        unseen_samples(pairs(1000, seed=1), design(), history)


def test_one_wild_reading_does_not_change_the_scale():
    lessons = pairs() + pairs(seed=1)
    clean = training_set({"train": lessons, "test": pairs(seed=2)}, design())[1].signal_scale
    lessons[3][0][5, 0] = 1e9
    spoilt = training_set({"train": lessons, "test": pairs(seed=2)}, design())[1].signal_scale
    assert np.allclose(spoilt.unit, clean.unit, rtol=0.01)


def test_other_data_must_have_the_networks_channels_and_rate(tmp_path):
    history = training_set(write_classes(tmp_path / "d", tones, [5, 5]), design())[1]

    def scored(values, **options):
        write_csv(tmp_path / "new/c0/a.csv", values, **options)
        return readings(unseen_samples(tmp_path / "new", design(), history).samples)

    assert np.array_equal(scored(VALUES[:, ::-1], header=["t", "ch1", "ch0"]), scored(VALUES))
    with pytest.raises(trispike.InputError, match=r"\(ch0, z\), but the network learnt from"):
        scored(VALUES, header=["t", "ch0", "z"])
    with pytest.raises(trispike.InputError, match="200 readings a second, but the network"):
        scored(VALUES, rate_hz=200)


def test_a_constant_channel_is_named_and_reads_zero(notices):
    lessons, _ = training_set(pairs([1, 0], [0, 3.3]), design(baseline="remove"))
    assert "Channel 2 of the data is constant" in notices.text
    assert not readings(lessons)[..., 1].any() and readings(lessons)[..., 0].any()
    assert "every channel of the data is constant" in refusal(pairs(0, 1))


def numbered(first, rows):
    """Its first channel tells which rows a window holds."""
    return np.column_stack((first + np.arange(rows), np.random.default_rng(first).random(rows)))


def rows_of(samples):
    return {int(row) for each in samples.pixels for row in each.values[:, 0]}


def split(source, chosen):
    (whole,) = read_parts(source, chosen).values()
    return without(whole, every_fifth(whole)), whole.take(every_fifth(whole))


@pytest.mark.parametrize(("recordings", "held_out"), [(10, {4, 9}), (3, {2}), (1, {0})])
def test_held_out_windows_share_no_row_with_those_that_train(recordings, held_out):
    source = [(numbered(1000 * n + 500 * k, 200), k) for n in range(recordings) for k in (0, 1)]
    lessons, tests = split(source, design(window_steps=20, hop_steps=5))
    assert not rows_of(lessons) & rows_of(tests)
    assert {row // 1000 for row in rows_of(tests)} == held_out
    assert recordings == 1 or not {row // 1000 for row in rows_of(lessons)} & held_out
    assert lessons.classes() == tests.classes() == ["0", "1"]


def test_ready_cut_windows_are_split_by_their_overlaps_or_groups(tmp_path):
    cut = [(n, numbered(1000 * n, 60)[s : s + 20]) for n in range(10) for s in range(0, 41, 5)]
    order = np.random.default_rng(0).permutation(len(cut))
    recordings, windows = (np.array(each)[order] for each in zip(*cut, strict=True))
    np.savez(tmp_path / "found.npz", x=windows, y=recordings % 2)
    np.savez(tmp_path / "told.npz", x=windows, y=recordings % 2, groups=recordings // 2)
    for name in ("found.npz", "told.npz"):
        lessons, tests = (
            {row // 1000 for row in rows_of(part)} for part in split(tmp_path / name, design())
        )
        assert len(tests) == 2 and len(lessons) == 8 and not lessons & tests
    assert tests == {8, 9}


def test_a_trimmed_recording_is_not_scored_where_it_overlaps_a_lesson():
    chosen, random = design(window_steps=20, hop_steps=10), np.random.default_rng(0)
    whole = [(tones(k, random, 100), k) for k in (0, 1)]
    begun = [(values[:50], k) for values, k in whole]
    history = training_set({"train": begun, "test": pairs()}, chosen)[1]
    unseen = unseen_samples(whole, chosen, history)
    assert unseen.left_out == 10 and min(unseen.names) == "0[50:70]"


def test_a_file_saved_with_fewer_digits_is_known_again():
    random = np.random.default_rng(0)
    lessons = [(random.normal(0, 1, (48, 2)), n % 2) for n in range(200)]
    history = training_set({"train": lessons, "test": pairs()}, design())[1]
    copies = [(values.round(2), label) for values, label in lessons[:20]]
    assert unseen_samples(copies + pairs(), design(), history).left_out == 20


def test_a_long_recording_is_cut_at_its_labels_or_labelled_by_step(tmp_path, notices):
    labels = np.repeat(["sit", "", "walk", "sit"], [45, 5, 40, 10])
    values = np.column_stack((np.arange(100) % 97, np.arange(100) % 7))
    path = write_csv(tmp_path / "day.csv", values, labels=labels)
    windows = read_parts(path, design(window_steps=20))["train"]
    found = sorted((int(w.values[0, 0]), w.length, n) for w, n in zip(*windows[:2], strict=True))
    sitting, walking = [(0, 20, "sit"), (20, 20, "sit")], [(50, 20, "walk"), (70, 20, "walk")]
    assert found == [*sitting, *walking, (90, 10, "sit")]
    assert "day.csv, rows 91 to 100, is shorter than a window of 20 rows" in notices.text
    source = {"train": [(values, labels)], "test": [(values + 1, labels)]}
    (stepwise,) = training_set(source, design(readings_per_step=5))[0].pixels
    assert step_labels(stepwise).tolist() == [0] * 9 + [-1] + [1] * 8 + [0] * 2


def test_rasters_take_one_hot_labels_for_their_steps(tmp_path):
    spikes = np.random.default_rng(0).integers(0, 2, (2, 6, 4))
    one_hot = np.eye(4)[[[0, 0, 3, 1, 1, 2]] * 2][..., :3]
    np.savez(tmp_path / "d.npz", x_train=spikes, y_train=one_hot, x_test=spikes, y_test=one_hot)
    chosen = trispike.load_design("signal", {"encoder.kind": "spikes", "network.inputs": 4})
    first = training_set(tmp_path / "d.npz", chosen)[0].pixels[0]
    assert step_labels(first).tolist() == [0, 0, -1, 1, 1, 2]
    assert np.array_equal(first.stimulus.spikes(), spikes[0])


def test_a_tone_is_loudest_in_its_band_at_any_loudness(tmp_path):
    time_s = np.arange(4800) / 16000
    for name, hz, peak in (("low_a", 300, 0.5), ("low_b", 300, 0.01), ("high_a", 3000, 0.5)):
        tone = peak * np.sin(2 * np.pi * hz * time_s)
        soundfile.write(tmp_path / f"{name}.wav", tone, 16000, "FLOAT")
    keys = {"audio.features": "bands", "audio.bands": 8, "encoder.kind": "delta"}
    chosen = trispike.load_design("signal", keys | {"network.inputs": 16})
    high, low, quiet = (each.values for each in read_parts(tmp_path, chosen)["train"].pixels)
    assert (low[30].argmax(), high[30].argmax()) == (0, 7) and np.allclose(low, quiet, atol=0.1)
    assert (low[0] == -45).all() and low.max() == 0 and 70 < len(low) < 85
