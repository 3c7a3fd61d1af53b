"""`check`, on virtual boards that are sound, faulty or of another design."""

import os
import select
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from command import error, overrides, result, run
from draws import SMALL, small_design

from trispike.boards.catalogue import target_of
from trispike.flow.check import check
from trispike.flow.generate import system_verilog
from trispike.host import serial_port
from trispike.host.driver import Driver
from trispike.host.frames import END, SERIAL, with_slip, without_slip
from trispike.model.network.state import loaded_items
from trispike.model.plan.memory_map import Zone
from trispike.model.plan.protocol import Code
from trispike.model.plan.quantise import quantise
from trispike.sim.faulty_link import FaultyLink
from trispike.sim.stimuli import random_state
from trispike.sim.virtual_board import virtual_board
from trispike.support.errors import InputError

DESIGN = small_design()
PLAN = quantise(DESIGN)
LEARNT = random_state(PLAN.structure, seed=5)


@pytest.fixture
def board():
    """It has learnt something that the user would not want to lose."""
    with virtual_board(target_of(DESIGN)) as board:
        Driver(board, PLAN, LEARNT)
        yield board


def still_holds_what_it_learnt(board):
    held, wanted = (loaded_items(PLAN, s) for s in (Driver(board, PLAN, None).read_state(), LEARNT))
    return all(np.array_equal(held[name], wanted[name]) for name in wanted)


def verdicts(found):
    return {test: finding.passed for test, finding in found.findings.items()}


class Tampered:
    """Passes each request through `change`, and gives it a good CRC again."""

    name = "a faulty board"

    def __init__(self, board, change):
        self.board, self.change, self.read = board, change, board.read

    def write(self, data):
        if frame := self.change(SERIAL.unpack(without_slip(data.strip(END)))):
            self.board.write(with_slip(SERIAL.pack(*frame)))


def stuck_at_0(zone, item, bit):
    def change(frame):
        if (frame.code, frame.argument) != (Code.WRITE, zone.base):
            return frame
        payload = bytearray(frame.payload)
        payload[item * frame.item_bytes] &= ~(1 << bit)
        return frame._replace(payload=bytes(payload))

    return change


def test_a_sound_board_passes_and_keeps_what_it_had_learnt(board):
    found = check({"other": small_design(network__neurons=8), "small": DESIGN}, board)
    assert found.passed and found.design == "small" and found.bitstream["lanes"] == 3
    assert " 0 spikes" not in found.findings["learning"].detail
    assert still_holds_what_it_learnt(board)


def test_a_stuck_bit_is_found_and_named(board):
    found = check({"small": DESIGN}, Tampered(board, stuck_at_0(Zone.WEIGHTS, item=9, bit=2)))
    assert not found.passed and "learning" not in found.findings
    detail = found.findings["memories"].detail
    assert detail.startswith("weights[1, 2] reads") and detail.endswith("in the bits 0b100")


def test_a_fault_in_a_table_that_cannot_be_read_shows_in_learning(board):
    def dead_table(frame):
        is_hit = (frame.code, frame.argument) == (Code.WRITE, Zone.PRE_FAST.base)
        return frame._replace(payload=bytes(len(frame.payload))) if is_hit else frame

    found = check({"small": DESIGN}, Tampered(board, dead_table))
    assert verdicts(found) == {"link": True, "memories": True, "learning": False, "restoring": True}
    assert still_holds_what_it_learnt(board)


@pytest.mark.slow
def test_a_fault_in_the_logic_is_found():
    """One adder of the lanes subtracts."""
    verilog = system_verilog(DESIGN)
    adder = verilog.index(" + ", verilog.index("module trispike_core_layer0_lanes("))
    faulty = f"{verilog[:adder]} - {verilog[adder + 3 :]}"
    with virtual_board(target_of(DESIGN), faulty) as board:
        found = verdicts(check({"small": DESIGN}, board))
    assert found["memories"] and not found["learning"]


def test_a_poor_cable_is_reported_and_changes_no_result(board):
    found = check({"small": DESIGN}, FaultyLink(board, chance=0.03))
    assert found.passed and " 0 requests" not in found.findings["link"].detail


def test_ctrl_c_within_a_request_still_puts_everything_back(board):
    def interrupt(frame):
        if frame.code == Code.STREAM:
            board.write(with_slip(SERIAL.pack(*frame)))
            raise KeyboardInterrupt
        return frame

    with pytest.raises(KeyboardInterrupt):
        check({"small": DESIGN}, Tampered(board, interrupt))
    assert still_holds_what_it_learnt(board)


def test_a_cable_that_is_pulled_is_blamed_and_the_loss_is_told(board, monkeypatch):
    codes, warnings = [], []
    monkeypatch.setattr("trispike.flow.check.log.warning", warnings.append)

    def pulled(frame):
        codes.append(frame.code)
        return None if Code.STREAM in codes else frame

    found = check({"small": DESIGN}, Tampered(board, pulled))
    assert verdicts(found) == {
        "link": False,
        "memories": True,
        "learning": False,
        "restoring": False,
    }
    assert "may have lost" in warnings[0]


def test_another_design_is_refused_before_anything_is_written(board):
    others = {str(count): small_design(network__neurons=count) for count in (8, 9)}
    with pytest.raises(InputError, match=r"none of the presets.*network\.neurons = 7"):
        check(others, board)
    with pytest.raises(InputError, match=r"network\.neurons is 7 there and 8 here"):
        check({"8": others["8"]}, board)
    assert still_holds_what_it_learnt(board)


@contextmanager
def port_of(answer):
    """A pseudo-terminal whose far end is `answer`."""
    done, (near, far) = threading.Event(), os.openpty()

    def serve():
        while not done.is_set():
            if select.select([near], [], [], 0.01)[0]:
                os.write(near, answer(os.read(near, 1 << 16)))

    server = threading.Thread(target=serve)
    server.start()
    try:
        yield os.ttyname(far)
    finally:
        done.set()
        server.join()
        os.close(near)
        os.close(far)


def test_the_command_reports_on_a_serial_port(board):
    def answer(data):
        board.write(data)
        return b"".join(iter(board.read, b""))

    with port_of(answer) as port:
        outcome = run("check", "--on", port, *overrides(SMALL))
    assert outcome.status == 0 and f"Board: {port}, with tiny in 3 lanes at 75 MHz" in outcome.out
    assert outcome.out.count(" ok ") == 4 and "tables cannot be read" in outcome.out
    assert still_holds_what_it_learnt(board)


def test_a_silent_port_is_tried_at_every_presets_rate(monkeypatch):
    monkeypatch.setattr(serial_port, "reply_timeout_s", lambda baud: 0.01)
    with port_of(lambda data: b"") as port:
        shown = result("check", "--on", port, status=1)
    assert not shown["passed"] and list(shown["tests"]) == ["link"]
    assert "does not answer" in shown["tests"]["link"]["detail"]
    assert "1000000 and 3000000 baud" in shown["tests"]["link"]["detail"]


def test_a_loop_is_no_board():
    assert "only echoes" in run("check", "tiny", "--on", "loop://").out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--on", "model"], "give --on a port"),
        (["--on", "/no/such/port"], "/no/such/port fails"),
        (["--on", "rtl", "--set", "network.nerons=3"], "did you mean"),
    ],
)
def test_bad_input_gets_one_message(options, cause):
    assert cause in error("check", *options)
