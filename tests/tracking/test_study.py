import csv

import pytest

from trispike.studies.runner import Runner
from trispike.studies.study import Study
from trispike.support.errors import InputError

pytest.importorskip("torch", reason="needs the track extra")

from trispike.studies import tracking


def in_this_process(function, jobs):
    return ((key, function(job), None) for key, job in jobs.items())


def study_of(data, folder):
    return Study(data, folder, None, True, range(1, 3), Runner(folder, in_this_process), "")


def test_missing_data_is_named(tmp_path):
    with pytest.raises(InputError, match="kitti_mot/0000 in a folder named vehicles"):
        tracking.run(study_of(tmp_path, tmp_path))


@pytest.mark.slow
def test_the_study_below_its_quick_size(vehicles, tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "QUICK", tracking.Plan(2, 150, 150, 4, 4, 1, "model"))
    study = study_of(vehicles.parent, tmp_path)
    report = tracking.run(study)
    assert report.write(tmp_path).read_text().count("<img") == 3
    assert not study.failures and len(report.claims) == 3
    with (tmp_path / "variants.csv").open() as file:
        assert [row["rule"] for row in csv.DictReader(file)] == ["none", "pair", "triplet"]
    ours, _, *others = (row for row in report.raw["kitti"] if row["boxes"] == "given")
    assert all(ours["idf1"] > row["idf1"] for row in others)
    assert sum(row["kept"] for row in report.raw["occlusions"] if row["tracker"] == "ours") >= 6

    tracking.run(again := study_of(vehicles.parent, tmp_path))
    assert again.runner.reused == 6  # every run
