"""A bad placement gets a second try."""

import json

import pytest

from trispike.boards import routing
from trispike.hdl.lib import yowasp
from trispike.support.errors import RunError

# The seconds for each thousand tries, shortened from nextpnr's logs of `mnist-conv`.
SLOW_BUT_ENDING = [0.2] * 20 + [2.2] * 40 + [8.3, 8.5, 12.8]
STALLED = [0.8] * 60 + [8.2, 28.6, 31.9, 25.9]


def log_of(times_s):
    line = "Info:     106000 |    19568      85328 |  486   514 |     62012| {:10.2f}     337.00|\n"
    return "".join(map(line.format, times_s))


def test_a_stall_is_told_from_a_slow_end():
    assert routing.is_stalled(log_of(STALLED))
    assert not any(routing.is_stalled(log_of(t)) for t in ([], STALLED[:-1], SLOW_BUT_ENDING))


@pytest.mark.parametrize(
    ("outcomes_mhz", "last_options", "final_mhz"),
    [
        ([80], [], 80),
        ([50], [], 50),
        ([73, 77], ["--seed", "2"], 77),
        ([73, None], ["--seed", "2"], 73),
        ([None, 76], ["--seed", "2", "--router", "router2"], 76),
    ],
)
def test_only_a_stall_or_a_near_miss_is_tried_again(
    monkeypatch, tmp_path, outcomes_mhz, last_options, final_mhz
):
    calls = []

    def router(tool, arguments, work, gives_up):
        mhz = outcomes_mhz[len(calls)]
        calls.append(arguments[arguments.index("ours") + 1 :])
        assert not gives_up()
        (work / routing.LOG).write_text(log_of(SLOW_BUT_ENDING if mhz else STALLED))
        report = {"fmax": {"clock": {"achieved": mhz, "constraint": 75}}}
        (work / routing.REPORT).write_text(json.dumps(report))
        return not gives_up()

    monkeypatch.setattr(routing, "run_tool", router)
    report = routing.place_and_route("router", ["ours"], tmp_path, is_hurried=False)
    assert (len(calls), calls[-1]) == (len(outcomes_mhz), last_options)
    assert report["fmax"]["clock"]["achieved"] == final_mhz


def test_two_stalls_are_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(routing, "run_tool", lambda *_, **__: False)
    with pytest.raises(RunError, match="too crowded"):
        routing.place_and_route("router", [], tmp_path, is_hurried=False)


@pytest.mark.parametrize(("seconds", "has_ended"), [(600, False), (0, True)])
def test_a_tool_is_stopped_when_its_caller_gives_up(monkeypatch, tmp_path, seconds, has_ended):
    (tmp_path / "idler.py").write_text(f"import time; time.sleep({seconds})")
    monkeypatch.setitem(yowasp.MODULES, "idler", "idler")
    monkeypatch.setattr(yowasp, "ASKING_EVERY_S", 0.01)
    assert yowasp.run_tool("idler", [], tmp_path, gives_up=lambda: bool(seconds)) == has_ended
