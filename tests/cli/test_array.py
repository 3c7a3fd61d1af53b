import json
from pathlib import Path

import numpy as np
import pytest
from array_rigs import digits

from trispike.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples" / "array"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as ended:
            main(["array", *(word.replace("@", f"{EXAMPLES}/") for word in line.split()), "--json"])
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return json.loads(out) if out else None, err

    return run


def test_the_instrument(run):
    assert len(run("self-test")[0]["passed"]) == 6
    assert len(run("scan -o scan.csv")[0]["conductance_s"]) == 6
    result, _ = run("program @weights.csv -o written.csv --set array.stuck_cells=2")
    assert (result["cells_ok"], result["cells_failed"], len(result["stuck"])) == (34, 2, 2)
    assert run("program @weights.csv --set array.retention_s=100", 1)[0]["cells_ok"] < 30
    assert run("program @weights.csv --design @hybrid.toml --refresh")[0]["cells_ok"] == 36
    assert run("measure list --steps @steps.csv --cell 1,2 --cell 3,3 -o m.csv")[0]["points"] == 10
    assert {path.name for path in Path().glob("[!.]*")} == {
        *("scan.csv", "scan.png", "written.csv", "written.before.csv", "written.png", "m.csv"),
        *("weights.before.csv", "weights.before.2.csv"),
    }


def test_classifying(run):
    digits()[0].save("net.npz")
    sensed, _ = run("sense net.npz --data excerpt --limit 8 --learn 2 --save more.npz -o s.csv")
    assert min(sensed["accuracy"], sensed["ideal_accuracy"]) >= 0.75
    assert sensed["state_digest"] != digits()[0].state_digest
    inferred, notices = run("infer net.npz --data excerpt --limit 4")
    assert min(inferred["accuracy"], inferred["ideal_accuracy"]) >= 0.75
    assert "240 pulses for each cell" in notices
    assert len(run("start net.npz --data excerpt --frames 3")[0]["reports"]) == 3
    assert "frame_trigger" in run("sense net.npz --data excerpt --on loop://", 2)[1]
    assert "36" in run("sense net.npz --data excerpt --set array.rows=5", 2)[1]


def test_frames_without_evidence_are_counted(run):
    digits()[0].save("net.npz")
    dark, _ = run("sense net.npz --data excerpt --limit 5 --dark")
    assert (dark["unanswered"], dark["accuracy"]) == (5, 0)
    np.savez("blank.npz", x_test=np.zeros((4, 36), np.uint8), y_test=np.array([0, 1, 4, 7]))
    assert run("start net.npz --data blank.npz --frames 2")[0] == {
        "reports": ["?", "?"],
        "unanswered": 2,
    }
    assert run("infer net.npz --data blank.npz")[0]["unanswered"] == 4


def test_what_the_camera_has_learnt_is_never_scored_as_held_out(run):
    digits()[0].save("net.npz")
    random = np.random.default_rng(0)
    images, labels = random.integers(0, 256, (12, 36), np.uint8), np.resize([0, 1, 4, 7], 12)
    np.savez("new.npz", x_train=images[:8], y_train=labels[:8], x_test=images, y_test=labels)
    assert run("sense net.npz --data new.npz --learn 8 --save more.npz")[0]["samples"] == 4
    assert run("sense more.npz --data new.npz")[0]["samples"] == 4
    assert run("sense net.npz --data new.npz")[0]["samples"] == 12
    assert "an input" in run("sense net.npz --data new.npz --learn 8 --save net.npz", 2)[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("measure pulses --width 2 -o m.csv", "array.max_pulse_s"),
        ("measure pairs --gate 9 -o m.csv", "array.max_gate_v"),
        ("measure pair -o m.csv", "did you mean pairs"),
        ("measure decay --cell 6,0 -o m.csv", "numbered 0 to 5"),
        ("measure pairs --intervals 10,x -o m.csv", "milliseconds"),
        ("measure transfer --points 500 -o m.csv", "array.memory_words"),
        ("measure list -o m.csv", "--steps"),
        ("program @weights.csv --set array.rows=4", "the array is 4x6"),
        ("program @weights.csv --set array.gate_wiring=line", "one by one"),
        ("measure decay --repeats 3 -o m.csv", "no use for --repeats"),
        ("measure retention --gate 1 -o m.csv", "no use for --gate"),
        ("measure transfer --steps @steps.csv -o m.csv", "no use for --steps"),
        ("measure pulses --gate 0 -o m.csv", "--gate 0 is no pulse"),
        ("scan --device li-inse --set array.device=li-mos2", "two devices"),
        ("scan --device li-inse --on loop://", "--device is for a virtual array"),
        ("scan --set array.stuck_cells=1 --on loop://", "is for a virtual array"),
        ("program @weights.csv --set array.max_pulses=3", "array.max_pulses"),
        ("scan --design tiny", "no [array] table"),
        ("scan --device seo-hybrid", "gates_per_cell = 2"),
        ("scan -o scan.png", ".csv"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(run, line, cause):
    result, message = run(line, 2)
    assert cause in message
    assert (result, list(Path().iterdir())) == (None, [])
