import csv

import pytest
from command import error, result


@pytest.mark.slow
def test_planted_faults_are_caught_and_listed(tmp_path):
    found = result("mutate", "--only", "sequential", "--faults", 8, "-o", tmp_path)
    with (tmp_path / "faults.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == found["faults"] == 8 and found["caught"] >= 6
    assert sum(row["verdict"] == "caught" and row["bench"] != "" for row in rows) == found["caught"]
    assert any(row["source"].startswith("hdl/") for row in rows)


def test_an_unknown_design_is_refused(tmp_path):
    assert "did you mean leaky" in error("mutate", "--only", "leak", "-o", tmp_path)
