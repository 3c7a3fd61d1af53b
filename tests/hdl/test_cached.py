from draws import small_design

from trispike.boards import capacity
from trispike.boards.catalogue import board_of, target_of
from trispike.hdl.lib import cached

CALLS = []


@cached.kept_on_disk
def noted(*arguments):
    CALLS.append(arguments)
    return {"calls": len(CALLS)}


def test_a_result_is_kept_until_the_arguments_or_the_generator_change(tmp_path, monkeypatch):
    monkeypatch.setenv("TRISPIKE_CACHE", str(tmp_path))
    three, four = (target_of(small_design(hardware__lanes=lanes)) for lanes in (3, 4))
    assert [noted(each)["calls"] for each in (three, four, three)] == [1, 2, 1]
    monkeypatch.setattr(cached, "GENERATOR_DIGEST", "another release")
    assert noted(three)["calls"] == 3


def test_a_later_run_estimates_without_elaborating(monkeypatch):
    design = small_design()
    first = capacity.estimate(target_of(design), board_of(design))
    capacity._tally.cache_clear()
    monkeypatch.delattr(capacity, "tally")
    assert capacity.estimate(target_of(design), board_of(design)) == first
