"""The driver and the board over links that misbehave."""

import os
import random
import select
import threading
import tty
from contextlib import contextmanager

import numpy as np
import pytest
from draws import assert_runs_as_the_model, small_design
from hypothesis import given, settings
from hypothesis import strategies as st

from trispike.boards.catalogue import target_of
from trispike.host import serial_port
from trispike.host.driver import Driver
from trispike.host.frames import Frame, pack, unpack
from trispike.model.errors import InputError, RunError
from trispike.model.protocol import Code, Token
from trispike.model.quantise import quantise
from trispike.sim.stimuli import random_samples, random_state
from trispike.sim.virtual_board import virtual_board
from trispike.tasks.backends import open_core

DESIGN = small_design()
STATE = random_state(DESIGN, 0)


@pytest.fixture
def board():
    with virtual_board(target_of(DESIGN)) as transport:
        yield transport


class Noisy:
    name = "a noisy link"

    def __init__(self, board, chance):
        self.board, self.chance, self.random = board, chance, random.Random(0)

    def _spoilt(self, data):
        if self.random.random() > self.chance:
            return data
        place = self.random.randrange(len(data))
        flipped = bytes([data[place] ^ 1 << self.random.randrange(8)])
        before, after = data[:place], data[place + 1 :]
        return self.random.choice(
            [b"\xc0", data * 2, before + flipped + after, before + after, b"\xc0" + before]
        )

    def write(self, data):
        self.board.write(self._spoilt(data))

    def read(self):
        data = self.board.read()
        return data and self._spoilt(data)


def test_frames_that_are_corrupt_lost_or_repeated_teach_nothing_twice(board):
    driver = Driver(Noisy(board, 0.15), quantise(DESIGN), STATE)
    assert_runs_as_the_model(driver, DESIGN, STATE, random_samples(DESIGN, 1000, 1))
    assert driver.link.retries > 5


def test_a_new_host_takes_over_in_the_middle_of_a_frame_and_a_sample(board):
    first = Driver(board, quantise(DESIGN), STATE)
    first.link.request(Code.STREAM, items=np.array([Token.BEGIN.of(), Token.STEP.of(1)], np.uint32))
    with pytest.raises(RunError, match="refused a READ"):
        first.read_state()
    board.write(pack(Frame(9, Code.STREAM, 4, 0, 0))[:7])
    second = Driver(board, quantise(DESIGN), STATE)
    assert_runs_as_the_model(second, DESIGN, STATE, random_samples(DESIGN, 10, 1))


def test_a_network_that_does_not_fit_is_refused_by_key(board):
    other = small_design(synapse__weight_bits=5)
    with pytest.raises(InputError, match=r"synapse\.weight_bits is 4 there and 5 here"):
        Driver(board, quantise(other), random_state(other, 0))


def test_requests_in_flight_keep_the_wire_busy(board):
    driver = Driver(board, quantise(DESIGN), STATE)
    samples = [s for s in random_samples(DESIGN, 3000, 1) if isinstance(s.stimulus, np.ndarray)]
    sent_s = board.elapsed_s
    driver.present_all([type(s)(s.stimulus, quiet=True) for s in samples])
    assert driver.tokens_sent * 40 / DESIGN.hardware.baud > 0.85 * (board.elapsed_s - sent_s)


@contextmanager
def pseudo_terminal(answer):
    master, slave = os.openpty()
    tty.setraw(slave)
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            if select.select([master], [], [], 0.02)[0]:
                os.write(master, answer(os.read(master, 65536)))

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield os.ttyname(slave)
    finally:
        stop.set()
        thread.join(5)
        os.close(master)
        os.close(slave)


def test_a_serial_port_gives_the_models_results(board):
    def answer(data):
        board.write(data)
        return b"".join(iter(board.read, b""))

    with pseudo_terminal(answer) as port, open_core(DESIGN, STATE, port) as core:
        assert_runs_as_the_model(core, DESIGN, STATE, random_samples(DESIGN, 40, 1))


@pytest.mark.parametrize(
    ("noise", "cause"), [(b"", "does not answer"), (b"login: ", "no valid reply")]
)
def test_a_port_without_a_board_is_named(monkeypatch, noise, cause):
    monkeypatch.setattr(serial_port, "reply_timeout_s", lambda baud: 0.05)
    with (
        pseudo_terminal(lambda _: noise) as port,
        pytest.raises(RunError, match=f"{port}.*{cause}"),
    ):
        with open_core(DESIGN, STATE, port):
            pass


def test_a_port_that_does_not_exist_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="model, rtl or a serial port"):
        with open_core(DESIGN, STATE, str(tmp_path / "ttyUSB9")):
            pass


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0xC0, 0xDB, 0xDC, 0xDD, 0, 7]), max_size=20), st.binary(max_size=40)
)
def test_frames_survive_escaping_and_noise_is_no_frame(items, noise):
    data = pack(Frame(0xC0, 2, 1, len(items), 0xDBDC, np.array(items, np.uint32)))
    assert data.count(0xC0) == 2
    assert unpack(data[1:-1]).items.tolist() == items
    assert unpack(noise) is None
