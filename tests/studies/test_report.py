import csv
import math

import jobs
import pytest

from trispike.model.design.file import load_design
from trispike.studies import devices, mnist
from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.reproduce import reproduce
from trispike.studies.rules import advantage
from trispike.studies.runner import Runner, open_runner
from trispike.studies.statistics import difference, estimate
from trispike.studies.study import Arm, Study
from trispike.studies.trial import Data

HOSTILE = '=1+1"><script>x</script>'


def test_an_interval_is_students():
    # With four degrees of freedom, tables give t = 2.776.
    found = estimate([0.1, 0.2, 0.3, 0.4, 0.5, None])
    assert found == pytest.approx((0.3, 2.776 * math.sqrt(0.025 / 5), 5, 1), rel=1e-3)
    assert str(found) == "30.0 ± 19.6% (1 of 6 failed)"
    assert (str(estimate([0.5])), str(estimate([None]))) == ("50.0%", "failed")


def test_an_advantage_needs_its_whole_interval():
    pair = [0.5, 0.7, 0.9]
    assert advantage(difference([0.51, 0.711, 0.912], pair)).startswith("an advantage")
    assert advantage(difference(pair, [0.51, 0.711, 0.912])).startswith("a disadvantage")
    assert advantage(difference([0.6, 0.69, 0.95], pair)).startswith("no advantage")


def test_a_curve_is_crossed_between_its_points():
    assert mnist.images_to_goal((10, 100, 10_000), (0.5, 0.88, 0.92)) == pytest.approx(1000)
    assert mnist.images_to_goal((10, 100), (0.5, 0.88)) is None


def test_names_stay_text(tmp_path):
    report = Report(HOSTILE, HOSTILE)
    report.notices.append(HOSTILE)
    report.claims.append(Claim(HOSTILE, HOSTILE, Verdict.NOT_TESTABLE))
    report.heading(HOSTILE)
    report.text(HOSTILE)
    report.table([HOSTILE], [[HOSTILE]])
    report.raw["runs"] = [{"name": HOSTILE, "dw": -0.5}]
    page = report.write(tmp_path).read_text()
    assert "<script" not in page and page.count("&lt;script&gt;x") == 10
    with (tmp_path / "runs.csv").open() as file:
        assert list(csv.DictReader(file)) == [{"name": f"'{HOSTILE}", "dw": "-0.5"}]


def test_a_claim_whose_runs_failed_stays_in_the_report(tmp_path):
    def failing(function, jobs):
        return ((key, None, "no simulator") for key in jobs)

    study = Study(None, tmp_path, None, False, range(1, 3), Runner(tmp_path, failing), "")
    report = study.new_report("A study")
    devices._frequency_curves(study, report)
    assert [claim.verdict for claim in report.claims] == [Verdict.NOT_TESTABLE]


def test_a_failed_run_is_shown_and_never_averaged(tmp_path, monkeypatch):
    def run(study):
        arm = Arm(load_design("tiny"), Data.of("excerpt"), jobs.fails_for_seed_two)
        report = study.new_report("A study")
        found = study.scored("runs", ["arm"], {("a",): arm})["a",].mean()
        report.claims.append(Claim("It learns", str(found), Verdict.of(True, found)))
        report.claims.append(Claim("Words do not judge", "no cell failed", Verdict.of(True)))
        return report

    monkeypatch.setattr(mnist, "run", run)
    with open_runner(tmp_path, 1) as runner:
        study = Study(None, tmp_path, None, False, range(1, 4), runner, "a command")
        page = reproduce("mnist", study)[1].read_text()
    assert "20.0 ± 127.1% (1 of 3 failed)</td><td>not testable" in page
    assert "no cell failed</td><td>reproduced" in page
    assert "runs: arm a, seed 2</td><td>MemoryError: &lt;b&gt;no room" in page
    assert "a,2,failed," in (tmp_path / "runs.csv").read_text()
