"""The golden model against the cells' true conductances and plain arithmetic."""

import numpy as np
import pytest
from array_rigs import hybrid, preset, weights

from trispike.host.array import ArrayFault
from trispike.lab.array.programming import write_cells
from trispike.lab.array.scanning import check_wiring
from trispike.lab.array.station import open_station
from trispike.model.array.steps import Step
from trispike.model.devices.device import load_device
from trispike.model.devices.phototransistor_array import PhototransistorArray
from trispike.support.errors import InputError, RunError


def test_a_scan_reads_the_true_conductances_without_the_offset():
    with open_station(preset(noise_v=0)) as station:
        found = station.instrument.scan()
        # 100 pA a step, at 0.1 V
        np.testing.assert_allclose(
            found.readings * 1e-9, station.analog.conductance_s(), rtol=0.007
        )
    assert found.dark.tolist() == [4] * 6


def test_timed_steps_give_what_the_device_equations_do():
    cells = PhototransistorArray(load_device("li-mos2"), (6, 6), seed=1, cycle_variation=False)
    for stimulus in ((0.01, -5, 0), (0.02, 0, 0), (0.01, 0, 87.83), (0.005, 0, 0)):
        cells.apply(*stimulus)
    cell = {"rows": (2,), "columns": (3,)}
    steps = [Step(0.01, -5, **cell), Step(0.02), Step(0.01, light=True), Step(0.005)]
    with open_station(preset(variation=None)) as station:
        (reading,) = station.instrument.play([*steps, Step(read=True, **cell)])
    assert (reading.code - 4) * 1e-9 == pytest.approx(cells.conductance_s()[2, 3], rel=0.01)


def test_columns_sum_their_rows_spike_trains():
    with open_station(preset()) as station:
        write_cells(station, weights(preset()))
        charges = station.instrument.multiply(np.array([255, 0, 32, 128, 200, 96], np.uint8))
        expected = np.array([8, 0, 1, 4, 6, 3]) @ station.analog.conductance_s()
    np.testing.assert_allclose(charges * 1e-9, expected, rtol=0.004)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_write_verify_reaches_every_healthy_cell_and_names_the_stuck(seed):
    design = preset(seed=seed, stuck_cells=3)
    with open_station(design) as station:
        written, reach, errors, *_ = write_cells(station, weights(design, seed))
        stuck, true_s = station.analog.stuck, station.analog.conductance_s()
    assert written.status.tolist() == np.where(stuck, "stuck", "ok").tolist()
    assert np.abs(errors[~stuck]).max() <= 0.02
    true_errors = (true_s / station.instrument.circuit.step_s - written.targets)[~stuck]
    assert np.abs(true_errors).max() <= 0.02 * (reach.high - reach.low)


def test_write_verify_is_bounded_and_tells_drift_from_failure():
    with open_station(preset(passes=2)) as station:
        written = write_cells(station, weights(preset())).written
    assert written.pulses <= 2 * 36
    assert "not reached" in written.status
    with open_station(preset(hold_s=600)) as station:
        assert set(write_cells(station, weights(preset())).written.status.ravel()) >= {"drifted"}


def test_a_pulse_disturbs_its_row_and_column_by_the_half_select_share():
    with open_station(preset(half_select=0.5, variation=0)) as station:
        before = station.instrument.scan().readings
        station.instrument.play([Step(1, -5, rows=(1,), columns=(2,)), Step(2)])
        change = station.instrument.scan().readings - before
    assert change[1, 2] > 5 * change[1, 4] > 150
    assert change[4, 2] > 30 > abs(change[4, 4])


def test_a_hybrid_synapse_is_refreshed_when_a_channel_runs_out():
    with open_station(hybrid()) as station:
        reach = station.instrument.find_range()
        for share in (0.9, 0.1, 0.8, 0.3):  # further than either channel can go
            targets = np.full((2, 3), round(reach.low + share * (reach.high - reach.low)))
            assert (station.instrument.program(targets, reach).status == "ok").all()


def test_a_target_out_of_reach_is_refused():
    with open_station(preset()) as station, pytest.raises(InputError, match=r"cell 0,0 .* outside"):
        write_cells(station, np.full((6, 6), 5e-6), is_siemens=True)


@pytest.mark.parametrize("wiring", ["line", "global"])
def test_shared_gates_can_sense_but_not_be_programmed(wiring):
    with open_station(preset(gate_wiring=wiring)) as station:
        with pytest.raises(InputError, match="one by one"):
            write_cells(station, weights(preset()))
        assert not station.analog.gate_pulses.any()
        station.instrument.flat_field()
        station.instrument.scan()
        assert (station.analog.gate_pulses == 1).all()


def test_the_flat_field_evens_out_the_cells():
    with open_station(preset(variation=0.3)) as station:
        station.instrument.flat_field()
        station.analog.show([np.full(36, 0.5)])
        station.instrument.frame(0)
        pixels, signals = station.instrument.last_frame()
    assert np.std(signals) / np.mean(signals) > 0.25
    assert np.std(pixels) / np.mean(pixels) < 0.07
    assert np.mean(pixels) == pytest.approx(128, rel=0.1)


def test_faults_that_the_procedures_find():
    with (
        open_station(preset(light_mw_cm2=0)) as station,
        pytest.raises(ArrayFault, match="NO_LIGHT"),
    ):
        station.instrument.flat_field()
    with (
        open_station(preset(feedback_ohm=1e6)) as station,
        pytest.raises(ArrayFault, match="OVERRANGE"),
    ):
        station.instrument.scan()
    with open_station(preset(potentiate_v=5, depress_v=-5)) as station:
        with pytest.raises(RunError, match="signs"):
            station.instrument.find_range()


def test_a_dead_line_is_named(tmp_path):
    table = np.full((6, 6), 1e-6)
    table[4] = 0
    np.savetxt(tmp_path / "cells.csv", table, delimiter=",")
    with open_station(preset(cells=str(tmp_path / "cells.csv"))) as station:
        with pytest.raises(RunError, match="in row 4;"):
            check_wiring(station)
