import numpy as np
import pytest

import trispike
from lab import EXAMPLES, cycles_us, noisy, ramp, save
from trispike.lab.curves.facilitation import fit_facilitation
from trispike.lab.curves.retention import fit_retention
from trispike.lab.fitting.files import FITTERS
from trispike.lab.fitting.merge import merge_cells
from trispike.lab.measurements.arrays import table_of
from trispike.model.devices.synapse_array import SynapseArray

EVEN_S, LOG_S = np.linspace(0, 150, 30), np.geomspace(1, 1e4, 30)
INTERVALS_S = np.geomspace(0.002, 2, 30)
INDEX = 1 + 0.6 * np.exp(-INTERVALS_S / 0.02) + 0.3 * np.exp(-INTERVALS_S / 0.3)


def added(path, kind, columns, **choices):
    """As `fit`, without the time that its picture takes."""
    merged = merge_cells(path, FITTERS[kind]([table_of(columns)], **choices))
    path.write_text(merged.text)
    return merged.device


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("t_s", "g", "key", "truth"),
    [
        (EVEN_S, 1 + 4 * np.exp(-EVEN_S / 30), "tau_s", [30]),
        (EVEN_S, 5 - 4 * np.exp(-EVEN_S / 30), "tau_s", [30]),
        (LOG_S, 1 + 2 * np.exp(-LOG_S / 20) + 2 * np.exp(-LOG_S / 1000), "tau_s", [20, 1000]),
        (LOG_S, 5 * LOG_S**-0.08, "drift_exponent", 0.08),
        (LOG_S + 1e6, 5 * LOG_S**-0.08, "drift_exponent", 0.08),
    ],
)
def test_30_noisy_points_give_the_law_and_its_values(t_s, g, key, truth, seed):
    found = fit_retention(t_s, noisy(g, 0.01 * np.ptp(g), seed))
    assert found.values[key] == pytest.approx(truth, rel=0.1)
    assert not (found.poor or found.unidentified)


def test_a_cell_that_loses_nothing_is_a_result_and_a_law_can_be_chosen():
    steady = fit_retention(EVEN_S, noisy(np.full(30, 5.0), 0.02))
    assert steady.values["drift_exponent"] < 0.003 and "no loss" in steady.notes[0]
    assert fit_retention(LOG_S, 5 * LOG_S**-0.08, "exponential", terms=1).poor
    with pytest.raises(trispike.InputError, match="that fall"):
        fit_retention(EVEN_S, 5 - 4 * np.exp(-EVEN_S / 30), "power")
    with pytest.raises(trispike.InputError, match="no use for it"):
        fit_retention(LOG_S, LOG_S**-0.1, "power", terms=2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("shift", "baseline"), [(0, 1), (-1, 1), (0.2, 1.2)])
def test_30_noisy_points_give_both_terms_of_facilitation(shift, baseline, seed):
    values = fit_facilitation(INTERVALS_S, noisy(INDEX + shift, 0.005, seed)).values
    found = [*values["tau_s"], *values["amplitude"], values["baseline"]]
    assert found == pytest.approx([0.02, 0.3, 0.6, 0.3, baseline], rel=0.1)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Interval (ms),PPF index (%)", [100 * INDEX]),
        ("dt (ms),A2/A1", [INDEX]),
        ("t (ms),PPF", [100 * INDEX]),
        ("dt (ms),A1 (nA),A2 (uA)", [np.full(30, -40), -0.04 * INDEX]),
        ("dt (ms),EPSC1 (nA),EPSC2 (nA),PPF (%),SD (%)", [INDEX, INDEX, 100 * INDEX, INDEX]),
    ],
)
def test_an_index_is_read_in_any_of_its_forms(tmp_path, header, columns):
    order = np.random.default_rng(0).permutation(30)
    path = save(tmp_path / "ppf.csv", header, *(c[order] for c in [1e3 * INTERVALS_S, *columns]))
    (cell,) = FITTERS["ppf"]([path])
    assert cell.fits[0].values["amplitude"] == pytest.approx([0.6, 0.3], rel=0.01)


def test_other_measurements_are_no_facilitation():
    for name, cause in (("pairs", "negative intervals"), ("decay", "paired-pulse index")):
        with pytest.raises(trispike.InputError, match=cause):
            FITTERS["ppf"]([EXAMPLES / f"{name}.csv"])


def test_light_retention_and_facilitation_keep_their_own_tables(tmp_path):
    path = tmp_path / "mine.toml"
    added(path, "decay", {"t (ms)": EVEN_S, "G (uS)": 1 + np.exp(-EVEN_S / 30)})
    added(path, "retention", {"t (s)": EVEN_S, "G (uS)": 1 + np.exp(-EVEN_S / 30)})
    device = added(path, "ppf", {"dt (s)": INTERVALS_S, "PPF": INDEX})
    taus_s = [*device.decay.tau_s, *device.retention.tau_s, *device.ppf.tau_s]
    assert taus_s == pytest.approx([0.03, 30, 0.02, 0.3], rel=0.01)
    assert not device.variation.time_constant


def test_cells_of_one_law_give_a_spread_and_replace_a_law_written_by_hand(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        'format_version = 1\nname = "mine"\n[retention]\ntau_s = 5\n'
    )
    for exponent in (0.04, 0.05, 0.06):
        device = added(path, "retention", {"t (s)": LOG_S, "G (uS)": LOG_S**-exponent})
    assert (device.retention.tau_s, device.retention.drift_exponent) == ((), pytest.approx(0.05))
    assert device.variation.time_constant == pytest.approx(0.2, rel=0.01)
    assert any(record.values == {"tau_s": 5} for record in device.fits)


@pytest.mark.parametrize(
    ("start", "end", "heading", "level", "expected_us"),
    [
        (50, 40, "G (uS)", 1, 40),
        (50, 40, "G (uS)", 0.5, 25),  # Each cell keeps the same share of what was written.
        (30, 5, "G (uS)", 0.5, 5),
        (10, 20, "G (uS)", 0, 20),
        (100, 80, "G", 1, 40),
    ],
)
def test_a_cell_ends_where_the_measured_curve_did(
    tmp_path, start, end, heading, level, expected_us
):
    path = tmp_path / "mine.toml"
    added(path, "retention", {"t (s)": EVEN_S, heading: end + (start - end) * np.exp(-EVEN_S / 30)})
    device = added(path, "pulses", {"G (uS)": cycles_us(noise=0)})
    aged_s = SynapseArray(device, level=level).conductance_after(1e4)
    assert aged_s == pytest.approx(expected_us * 1e-6, rel=0.01)


def test_arrays_give_what_their_file_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = np.loadtxt(EXAMPLES / "retention.csv", delimiter=",", skiprows=2)
    fitted = trispike.fit("retention", table, y_unit="uS")
    assert not list(tmp_path.iterdir()) and len(fitted.figure.axes) == 4 and "tau_s" in str(fitted)
    assert (
        fitted.values["tau_s"] == trispike.fit("retention", EXAMPLES / "retention.csv")[0]["tau_s"]
    )
    up, down = 1 + ramp(2, 30), 2 - ramp(3, 30)
    both = trispike.fit("pulses", [up, down], "mine.toml", y_unit="uS").values
    assert [both["beta_p"], both["beta_d"], both["cells"]] == pytest.approx([2, 3, 1], rel=0.01)


@pytest.mark.parametrize(
    ("kind", "readings", "options", "cause"),
    [
        ("retension", (LOG_S, LOG_S), {}, "did you mean retention"),
        ("retention", (LOG_S, LOG_S[1:]), {}, r"differ in length \(30, 29\)"),
        ("retention", LOG_S, {}, "takes the two arrays"),
        ("retention", [], {}, "no readings"),
        ("retention", {"t (s)": LOG_S, "G": np.ones((30, 2))}, {}, "one dimension"),
        ("retention", (LOG_S, LOG_S), {"use": "table"}, "no option use"),
        ("retention", (LOG_S, LOG_S), {"law": "stretched"}, "exponential, power"),
        ("retention", (LOG_S, LOG_S), {"sheet": "A"}, "sheet is for files"),
    ],
)
def test_bad_arrays_and_options_are_refused(kind, readings, options, cause):
    with pytest.raises(trispike.InputError, match=cause):
        trispike.fit(kind, readings, **options)
