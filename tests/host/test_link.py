"""The driver and the board over links that misbehave."""

import os
import select
import signal
import subprocess
import sys
import threading
import tty
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from command import overrides, result
from draws import SMALL, assert_runs_as_the_model, small_design, structure_of
from hypothesis import given, settings
from hypothesis import strategies as st

from trispike.boards.catalogue import target_of
from trispike.flow.backends import open_core
from trispike.host import serial_port
from trispike.host.driver import Driver
from trispike.host.frames import SERIAL, with_slip, without_slip
from trispike.host.tokens import responses_of
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Sample
from trispike.model.network.state import loaded_items
from trispike.model.plan.memory_map import memory_map
from trispike.model.plan.protocol import Code, Token
from trispike.model.plan.quantise import quantise
from trispike.sim.faulty_link import FaultyLink
from trispike.sim.stimuli import random_samples, random_state
from trispike.sim.virtual_board import virtual_board
from trispike.support.errors import InputError, RunError

DESIGN = small_design()
STATE = random_state(structure_of(DESIGN), 0)


@pytest.fixture
def board():
    with virtual_board(target_of(DESIGN)) as transport:
        yield transport


def test_frames_that_are_corrupt_lost_or_repeated_teach_nothing_twice(board):
    link = FaultyLink(board, 0.04)
    driver = Driver(link, quantise(DESIGN), STATE)
    assert_runs_as_the_model(driver, DESIGN, STATE, random_samples(structure_of(DESIGN), 1000, 1))
    assert driver.link.retries > 5 and len(link.counts) == 4


def test_a_network_that_does_not_fit_is_refused_by_key(board):
    other = small_design(synapse__weight_bits=5)
    with pytest.raises(InputError, match=r"synapse\.weight_bits is 4 there and 5 here"):
        Driver(board, quantise(other), random_state(structure_of(other), 0))


def test_requests_in_flight_keep_the_wire_busy(board):
    driver = Driver(board, quantise(DESIGN), STATE)
    samples = [
        s
        for s in random_samples(structure_of(DESIGN), 3000, 1)
        if isinstance(s.stimulus, np.ndarray)
    ]
    sent_s = board.elapsed_s
    driver.present_all([type(s)(s.stimulus, quiet=True) for s in samples])
    assert driver.tokens_sent * 40 / DESIGN.hardware.baud > 0.85 * (board.elapsed_s - sent_s)


def test_requests_behind_a_full_reply_are_not_taken_for_a_stopped_core(board):
    images = np.random.default_rng(0).integers(0, 256, (900, 23), np.uint8)
    samples = [Sample(image, number) for number, image in enumerate(images)]
    assert_runs_as_the_model(Driver(board, quantise(DESIGN), STATE), DESIGN, STATE, samples)


def test_a_core_that_never_answers_a_sample_is_given_up(board):
    driver = Driver(board, quantise(DESIGN), STATE)
    with pytest.raises(RunError, match="stopped within a sample"):
        driver.stream(np.array([Token.BEGIN.of()], np.uint32), owed=1)


def test_a_core_that_counts_more_tokens_than_it_was_sent_is_given_up(board, monkeypatch):
    driver = Driver(board, quantise(DESIGN), STATE)
    collect = driver.link.collect
    monkeypatch.setattr(driver.link, "collect", lambda: collect()._replace(argument=1000))
    with pytest.raises(RunError, match="more tokens than it was sent"):
        driver.stream(np.array([Token.BEGIN.of()], np.uint32), owed=1)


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
        assert_runs_as_the_model(core, DESIGN, STATE, random_samples(structure_of(DESIGN), 40, 1))


def test_a_host_killed_within_a_frame_connects_again_and_ends_alike(board, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (600, 23))
    np.savez(tmp_path / "data.npz", images=pixels, labels=np.arange(600) % 3)
    arguments = ["train", "tiny", *overrides(SMALL), "--data", tmp_path / "data.npz", "-o"]
    victims, passed = [], bytearray()

    def answer(data):
        if victims and len(passed) > 20_000 and len(data) > 100:
            victims[0].kill()
            victims.pop().wait()
            data = data[:50].rstrip(b"\xc0")
        passed.extend(data)
        board.write(data)
        return b"".join(iter(board.read, b""))

    with pseudo_terminal(answer) as port:
        again = [*arguments, tmp_path / "net.npz", "--on", port]
        victims.append(
            victim := subprocess.Popen([sys.executable, "-m", "trispike", *map(str, again)])
        )
        assert victim.wait() == -signal.SIGKILL
        digest = result(*again)["state_digest"]
    assert digest == result(*arguments, tmp_path / "model.npz")["state_digest"]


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
    with pytest.raises(InputError, match="or a serial port"):
        with open_core(DESIGN, STATE, str(tmp_path / "ttyUSB9")):
            pass


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0xC0, 0xDB, 0xDC, 0xDD, 0, 7]), max_size=20), st.binary(max_size=40)
)
def test_frames_survive_escaping_and_noise_is_no_frame(items, noise):
    data = with_slip(SERIAL.pack(0xC0, 2, 1, len(items), 0xDBDC, bytes(items)))
    assert data.count(0xC0) == 2
    assert SERIAL.unpack(without_slip(data[1:-1])).items.tolist() == items
    assert SERIAL.unpack(noise) is None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.builds(Token.of, st.sampled_from(Token), st.integers(0, 300)), max_size=12))
def test_any_results_are_responses_or_one_error(tokens):
    with suppress(RunError):
        classes = [token & 255 for token in tokens if token >> 28 == Token.CLASS]
        samples = [Sample(Events.of())] * len(classes)
        responses = responses_of(np.array(tokens, np.uint32), samples, classes=1)
        assert [response.predicted for response in responses] == classes


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.binary(min_size=1, max_size=60), max_size=4),
    st.lists(
        st.builds(int.__or__, st.sampled_from(range(0, 1 << 32, 1 << 28)), st.integers(0, 999)),
        max_size=40,
    ),
)
def test_after_any_bytes_and_tokens_the_board_serves_a_new_host(noises, tokens):
    with virtual_board(target_of(DESIGN)) as board:
        Driver(board, quantise(DESIGN), STATE).link.request(
            Code.STREAM, items=np.array(tokens, np.uint32)
        )
        for noise in noises:
            board.write(noise)
        driver = Driver(board, quantise(DESIGN), STATE)
        assert (
            len(
                assert_runs_as_the_model(
                    driver, DESIGN, STATE, random_samples(structure_of(DESIGN), 3, 1)
                )
            )
            == 3
        )


def test_the_protocol_pages_host_classifies_as_the_model_does(board):
    page = (Path(__file__).parents[2] / "docs/reference/protocol.md").read_text(encoding="utf-8")
    example = {}
    exec(page.partition("```python\n")[2].partition("```")[0], example)

    class Port:
        unread = b""
        write = board.write

        def read_until(self, end):
            before, found, self.unread = (self.unread + board.read()).partition(end)
            return before + found

    plan = quantise(DESIGN)
    host, model = example["Host"](Port()), GoldenModel(plan, STATE)
    for name, items in loaded_items(plan, STATE).items():  # in place of a carried network
        memory = memory_map(plan.structure)[name]
        for row, words in enumerate(items.tolist()):
            host.request(Code.WRITE, memory.address_of(row, 0), words)
    images = np.random.default_rng(0).integers(0, 256, (8, plan.structure.inputs), np.uint8)
    wanted = [model.present(Sample(image, number)).predicted for number, image in enumerate(images)]
    assert [host.classify(image, number) for number, image in enumerate(images)] == wanted
    assert set(wanted) - {None}
