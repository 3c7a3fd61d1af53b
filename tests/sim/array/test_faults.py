"""Each fault at the pins: a named error, safe pins, and the readings so far."""

import numpy as np
import pytest
from array_rigs import bare_board, hybrid, is_safe, preset

from trispike.host.array import ArrayFault
from trispike.host.array_link import LinkController
from trispike.lab.array.scanning import check_wiring
from trispike.lab.array.station import layout_of, open_station
from trispike.model.array import ports
from trispike.model.array.ports import Command, Fault, Given, Operation
from trispike.model.array.steps import Step
from trispike.model.plan.protocol import Code
from trispike.sim.array.board import Defects
from trispike.support.errors import InputError, RunError

PULSE = ports.FIRST_GATE | ports.CONNECT
CELL = 1 | 1 << ports.COLUMN_SHIFT


def load_list(instrument, repeats, *steps):
    """Past the host's own checks, as a faulty host would."""
    regions, words = instrument.layout.regions, [word for step in steps for word in step]
    instrument.controller.write(regions["buffer"].start, [repeats, 2 + len(words), *words, 0])
    instrument.controller.write(regions["given"].start + Given.OPERATION, [Operation.PLAY])


@pytest.mark.parametrize(
    ("defects", "fault"),
    [
        (Defects(no_meter=True), Fault.NO_ACKNOWLEDGE),
        (Defects(wrong_id=True), Fault.CHIP_ID),
        (Defects(sda_low=True), Fault.BUS_LOW),
        (Defects(scl_low=True), Fault.BUS_LOW),
        (Defects(endless_conversion=True), Fault.CONVERSION),
        (Defects(no_gate_dac=True), Fault.GATE_DAC),
        (Defects(no_read_dac=True), Fault.READ_DAC),
        (Defects(swapped_dacs=True), Fault.DACS_SWAPPED),
        (Defects(missing_shift_registers=1), Fault.SWITCH_CHAIN),
    ],
)
def test_the_self_test_names_the_part(defects, fault):
    with bare_board(hybrid(), defects) as (board, instrument):
        with pytest.raises(ArrayFault, match=fault.name):
            instrument.self_test()
        assert is_safe(board)
        assert (board.outputs["failed"], board.outputs["leds"]) == (1, fault)


@pytest.mark.parametrize(
    ("defect", "fault", "kept"),
    [
        ("no_meter", Fault.NO_ACKNOWLEDGE, 2),
        ("sda_low", Fault.BUS_LOW, 2),
        ("scl_low", Fault.BUS_LOW, 2),
        ("endless_conversion", Fault.CONVERSION, 2),
        ("shorted", Fault.OVERRANGE, 2),
    ],
)
def test_a_fault_within_a_scan_keeps_the_readings_before_it(defect, fault, kept):
    with bare_board(hybrid()) as (_, instrument):
        whole = instrument.scan().readings
    with bare_board(hybrid(), Defects(**{defect: True}, after_readings=5)) as (board, instrument):
        with pytest.raises(ArrayFault) as caught:
            instrument.scan()
        assert is_safe(board)
    readings = caught.value.partial.readings
    assert caught.value.fault == fault
    assert np.isfinite(readings).sum() == kept
    assert readings[:, 0].tolist() == whole[:, 0].tolist()


@pytest.mark.parametrize(
    ("repeats", "steps", "fault", "pulses"),
    [
        (1, [(CELL | 2000 << ports.CODE_SHIFT, PULSE | 5)], Fault.VOLTAGE, 0),
        (1, [(CELL | 2096 << ports.CODE_SHIFT, PULSE | 5)], Fault.VOLTAGE, 0),
        (1, [(CELL | 9 << ports.CODE_SHIFT, PULSE | 10_001)], Fault.WIDTH, 1),
        (3, [(CELL | 9 << ports.CODE_SHIFT, PULSE | 4000)], Fault.WIDTH, 1),
        (1, [(0, ports.LIGHT | 2001)], Fault.WIDTH, 0),
        (301, [(CELL | 9 << ports.CODE_SHIFT, PULSE | 2), (0, 2)], Fault.PULSES, 300),
        (300, [(CELL | 9 << ports.CODE_SHIFT, PULSE | 2), (0, 2)], Fault.NONE, 300),
        (1, [(CELL | 9 << ports.CODE_SHIFT, PULSE | 10_000)], Fault.NONE, 1),
    ],
)
@pytest.mark.parametrize("on", ["model", "rtl"])
def test_no_list_exceeds_a_limit(repeats, steps, fault, pulses, on):
    with open_station(hybrid(), on=on) as station:
        load_list(station.instrument, repeats, *steps)
        assert station.instrument.controller.run() == fault
        assert on == "model" or is_safe(station.transport)
        assert np.isfinite(station.instrument.scan().readings).all()  # and it works again
        assert station.analog.gate_pulses[0, 0] == pulses


def test_a_silent_host_stops_what_it_drives_but_not_what_it_released():
    for command, fault in ((Command.DRIVE, Fault.HOST_SILENT), (Command.RELEASE, Fault.NONE)):
        with bare_board(hybrid()) as (board, instrument):
            load_list(instrument, 10, (CELL | 9 << ports.CODE_SHIFT, PULSE | 9000), (0, 10))
            instrument.controller.start(command)
            board.wait(1.9)
            assert not is_safe(board)
            board.wait(0.2)
            assert is_safe(board) == bool(fault)
            assert instrument.controller.read(ports.CONTROL, 1)[0] % ports.BUSY == fault


def test_a_new_host_stops_a_pulse_at_once():
    with bare_board(hybrid()) as (board, instrument):
        load_list(instrument, 1, (CELL | 9 << ports.CODE_SHIFT, PULSE | 9000))
        instrument.controller.start(Command.RELEASE)
        board.wait(0.1)
        assert not is_safe(board)
        instrument.controller.link.request(Code.HELLO)
        assert is_safe(board)
        assert not board.outputs["running"]


def test_ctrl_c_stops_a_board_and_keeps_its_readings():
    read = Step(read=True, rows=(0,), columns=(0,))
    with bare_board(hybrid()) as (board, instrument):

        def interrupt():
            board.wait(0.05)
            raise KeyboardInterrupt

        instrument.controller.wait = interrupt
        with pytest.raises(ArrayFault, match="ABORTED") as caught:
            instrument.play([read, read, Step(0.9, 1, rows=(0,), columns=(0,)), read])
        assert is_safe(board)
    assert len(caught.value.partial) == 2


def test_a_slow_meter_is_waited_for_and_reported():
    with bare_board(hybrid()) as (_, instrument):
        usual = instrument.scan()
        assert not instrument.controller.read(ports.CONTROL, 1)[0] & ports.LATE
    with bare_board(hybrid(), Defects(slowness=2)) as (_, instrument):
        np.testing.assert_equal(instrument.scan(), usual)
        assert instrument.controller.read(ports.CONTROL, 1)[0] & ports.LATE


def test_swapped_meter_inputs_are_named():
    with open_station(hybrid(), on="rtl", defects=Defects(swapped_inputs=True)) as station:
        with pytest.raises(RunError, match=r"IN. and IN- are swapped"):
            check_wiring(station)


def test_a_bitstream_with_other_limits_is_refused():
    with (
        bare_board(preset()) as (_, instrument),
        pytest.raises(InputError, match=r"array.gate_gain"),
    ):
        LinkController(instrument.controller.link, layout_of(preset(gate_gain=5)), lambda: None)
