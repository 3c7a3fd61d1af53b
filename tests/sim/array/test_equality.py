"""The RTL, at its pins, against the golden model: every reading, class and tick."""

from dataclasses import replace

import numpy as np
import pytest
from array_rigs import bare_board, digits, hybrid, preset, weights

from trispike.boards.catalogue import target_of
from trispike.datasets.splits import Dataset
from trispike.lab.array.camera import sense, start
from trispike.lab.array.measure import measure
from trispike.lab.array.programming import write_cells
from trispike.lab.array.protocols import Options
from trispike.lab.array.station import layout_of, open_station
from trispike.lab.array.synapses import infer
from trispike.lab.array.virtual import virtual_array
from trispike.model.array.settings import carried_words
from trispike.model.array.steps import Step
from trispike.model.design.file import changed
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.sim.array.board import array_board


def on_both(job):
    model, rtl = job("model"), job("rtl")
    np.testing.assert_equal(rtl, model)
    return rtl


def first(data, count):
    return Dataset(data.pixels[:count], data.labels[:count])


def test_write_verify_and_multiply():
    design = preset(stuck_cells=2)

    def job(on):
        with open_station(design, on=on) as station:
            written = write_cells(station, weights(design)).written
            charges = station.instrument.multiply(np.array([255, 0, 40, 128, 200, 90], np.uint8))
            return written, charges, station.elapsed_s(), station.analog.gate_pulses

    written = on_both(job)[0]
    assert np.sum(written.status == "ok") == 34


def test_a_scan_takes_little_more_than_the_meter_needs():
    # From the data sheet: a write of 4 bytes and two reads of 5, at 400 kHz, and 140 us.
    reading_s = 14 * 9 * 2.5e-6 + 140e-6
    with open_station(preset(), on="rtl") as station:
        start_s = station.elapsed_s()
        station.instrument.scan()
        assert station.elapsed_s() - start_s <= 1.25 * (36 + 6) * reading_s


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("pairs", Options(intervals_s=(0.004, 0.05), repeats=1)),
        ("triplets", Options(intervals_s=(0.02,))),
        ("pulses", Options(points=6)),
        ("decay", Options(points=12)),
        ("retention", Options(points=8, duration_s=30)),
        ("transfer", Options(points=7)),
    ],
)
def test_protocols(protocol, options):
    assert on_both(lambda on: measure(preset(), protocol, options=options, on=on))[0]


def test_sensing_and_learning():
    network, data = digits()

    def job(on):
        result = sense(network, first(data, 6), lessons=first(data, 3), on=on)
        return result[:-1], result.network.state_digest

    assert on_both(job)[1] != network.state_digest


def test_a_camera_that_is_started_once_reports_by_itself():
    network, data = digits()
    scenes = data.pixels[:4] * np.array([[1], [1], [0], [1]], np.uint8)
    names = [network.history.class_names[label] for label in data.labels[:4]]
    assert on_both(lambda on: start(network, 4, scenes, on)) == [*names[:2], "?", names[3]]


def test_a_frame_waits_for_its_trigger():
    with bare_board(preset(frame_trigger=True)) as (board, instrument):
        waits = []

        def wait():
            waits.append(board.analog.gate_pulses.max())
            board.trigger = len(waits) > 3
            board.wait(0.5)

        instrument.controller.wait = wait
        instrument.flat_field()
    assert waits[:4] == [0] * 4
    assert board.analog.gate_pulses.max() == 1


def test_hybrid_synapses_of_another_size_through_tiles_and_refreshes():
    design, rng = hybrid(), np.random.default_rng(3)
    state = initial_state(design, quantise(design).structure)
    state = state._replace(
        weights=rng.integers(0, 256, (5, 4), np.uint16),
        readout=np.array([[9, 0, 0], [0, 9, 0], [0, 0, 9], [0, 9, 0]], np.uint16),
    )
    images = rng.integers(0, 256, (10, 5), np.uint8) * (rng.random((10, 5)) < 0.4).astype(np.uint8)

    def job(on):
        with open_station(design, state, on) as station:
            written = write_cells(station, weights(design), refresh=True)
            classes = station.instrument.infer(images, written.reach, 255)
            return written, classes, station.elapsed_s(), station.analog.gate_pulses

    assert len(set(on_both(job)[1])) > 1


@pytest.mark.slow
def test_tiled_inference_of_the_preset():
    network, data = digits()
    network = replace(network, design=changed(network.design, {"array": {"tolerance": 0.25}}))
    on_both(lambda on: infer(network, first(data, 1), on=on))


def test_skipping_idle_time_changes_nothing():
    cell = {"rows": (1,), "columns": (2,)}
    steps = [
        Step(0.003, -5, **cell),
        Step(0.002, light=True),
        Step(0.0003),
        Step(read=True, **cell),
    ]

    def job(skips):
        with bare_board(preset(), skips=skips) as (board, instrument):
            return instrument.play(steps * 2), board.tick

    assert job(True) == job(False)


def test_a_carried_network_starts_without_a_host():
    network, data = digits()
    design, names = network.design, network.history.class_names
    carried = carried_words(layout_of(design), quantise(design), network.state, names)
    analog = virtual_array(design)
    analog.show([np.ones(36), *data.pixels[:8] / 255])
    with array_board(target_of(design), analog, carried) as board:
        text, shown = b"", []
        for _ in range(300):
            board.wait(0.05)
            if new := board.read():
                text, shown = text + new, [*shown, board.outputs["leds"]]
        assert board.outputs["running"]
    expected = start(network, 8, data.pixels[:8])
    assert text.decode().split()[:8] == expected
    assert shown[:8] == [1 << names.index(name) for name in expected]
