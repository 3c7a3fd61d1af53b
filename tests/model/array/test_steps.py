import numpy as np
import pytest
from array_rigs import preset

from trispike.lab.array.station import open_station
from trispike.model.array.circuit import Circuit
from trispike.model.array.images import shrunk
from trispike.model.array.section import ArraySection
from trispike.model.array.steps import Step, encode
from trispike.support.errors import InputError

CELL = {"rows": (1,), "columns": (2,)}
READ = Step(read=True, **CELL)


@pytest.mark.parametrize(
    ("keys", "steps", "cause"),
    [
        ({}, [Step(0.01, 5.01, **CELL)], "array.max_gate_v"),
        ({}, [Step(0.01, float("nan"), **CELL)], "array.max_gate_v"),
        ({}, [Step(1.001, 1, **CELL)], "array.max_pulse_s"),
        ({}, [Step(0.6, 1, **CELL)] * 2, "array.max_pulse_s"),
        ({}, [Step(11, light=True)], "array.max_light_s"),
        ({"max_pulses": 3}, [Step(0.01, 1, **CELL), Step(0.01)] * 4, "array.max_pulses"),
        ({}, [Step(1e-5, 1, **CELL)], "under the tick"),
        ({}, [Step(-1)], "from 0"),
        ({}, [Step(read=True, rows=(6,))], "numbered 0 to 5"),
        ({}, [Step(0.01, 1, gate=2, **CELL)], "gates_per_cell"),
        ({"gate_wiring": "line"}, [Step(0.01, 1, **CELL)], "whole columns"),
        ({"gate_wiring": "global"}, [Step(1, 1, rows=tuple(range(6)), columns=(0,))], "all cells"),
    ],
)
def test_a_list_is_refused_before_it_starts(keys, steps, cause):
    with pytest.raises(InputError, match=cause):
        encode(steps, Circuit(ArraySection(**keys)))


def test_a_long_train_is_stored_once_and_timed_exactly():
    steps = [Step(0.0007), Step(0.01, -5, **CELL), Step(0.0888), READ] * 300
    words, ticks, readings = encode(steps, Circuit(ArraySection()))
    assert len(words) < 20
    assert (ticks, [tick for tick, _ in readings]) == (300_000, list(range(995, 300_000, 1000)))


@pytest.mark.parametrize("seed", range(20))
def test_any_list_that_the_host_accepts_runs_as_planned(seed):
    rng, design = np.random.default_rng(seed), preset(max_pulse_s=0.004, erase_s=0, max_pulses=9)
    steps = [
        Step(
            rng.choice([1e-4, 1e-3, 2e-3]), rng.choice([0, 0, -2, 2]), *rng.random(2) < 0.3, **CELL
        )
        for _ in range(14)
    ]
    with open_station(design) as station:
        while True:
            try:
                planned = encode(steps, station.instrument.circuit)
                break
            except InputError:
                steps.pop()
        start_s = station.elapsed_s()
        assert len(station.instrument.play(steps)) == sum(step.read for step in steps)
        assert station.elapsed_s() - start_s == pytest.approx((planned.ticks + 1) * 1e-4)


def test_shrinking_averages_blocks_inside_the_margin():
    image = np.zeros((28, 28), np.uint8)
    image[2:6, 6:10], image[22:26, 22:24], image[0] = 200, 200, 255
    small = shrunk(image.reshape(1, -1), ArraySection(), 36).reshape(6, 6)
    assert (small[0, 1], small[5, 5], np.count_nonzero(small)) == (255, 128, 2)
    assert shrunk(image.reshape(1, -1), ArraySection(), 6).tolist() == [[255, 0, 0, 0, 0, 128]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"potentiate_v": -6}, "outside the limits"),
        ({"max_gate_v": 7}, "array.gate_gain"),
        ({"conversion_s": 1e-3}, "1100e-6"),
        ({"erase_s": 2}, "array.max_pulse_s"),
        ({"rows": 9}, "array.rows"),
    ],
)
def test_a_contradictory_design_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        preset(**keys)
