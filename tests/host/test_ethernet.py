"""The driver and the virtual board over datagrams: faulty, late, stray, and from two hosts."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from command import error, overrides, result
from draws import SMALL, assert_runs_as_the_model, small_design, structure_of
from loopback import on_loopback

from trispike.boards.catalogue import target_of
from trispike.flow.backends import open_core
from trispike.host import datagram_link
from trispike.host.datagram_link import DatagramLink
from trispike.host.driver import Driver
from trispike.host.frames import DATAGRAM
from trispike.host.udp import udp_link
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.plan.protocol import (
    DATAGRAM_ITEMS,
    DATAGRAM_REPLY_ITEMS,
    HELLO_LEAP,
    HOLD_S,
    Code,
)
from trispike.model.plan.quantise import quantise
from trispike.sim.benches.rig import expect_state, run_both
from trispike.sim.ethernet_board import HOST, ROUND_TRIP_S, ethernet_board
from trispike.sim.faulty_link import FaultyDatagrams
from trispike.sim.stimuli import random_samples, random_state
from trispike.support.errors import InputError, RunError

ETHERNET = {"hardware.board": "ecpix5-85f", "hardware.link": "ethernet"}
DESIGN = small_design(hardware__board="ecpix5-85f", hardware__link="ethernet")
PLAN, STATE = quantise(DESIGN), random_state(structure_of(DESIGN), 0)
OTHER = ("192.0.2.9", 50000)
SLOW_CLOCK_HZ = 100_000  # so that a hold's seconds are quickly simulated


@pytest.fixture
def board():
    with ethernet_board(target_of(DESIGN)) as transport:
        yield transport


@pytest.fixture
def slow_board():
    with ethernet_board(target_of(DESIGN)._replace(clock_hz=SLOW_CLOCK_HZ)) as transport:
        yield transport


class Host:
    """One address on the board's wire, which keeps all that it has sent."""

    name = "the board"

    def __init__(self, board, address=HOST):
        self.board, self.address, self.sent, self.pause = board, address, [], board.pause

    def send(self, datagram):
        self.sent.append(datagram)
        self.board.send(datagram, self.address)

    def receive(self, timeout_s=0):
        datagram, address = self.board.receive_for_anyone()
        return datagram if not datagram or address == self.address else self.receive()

    def replies(self, *datagrams):
        found = []
        for datagram in datagrams:
            self.board.send(datagram, self.address)
            found += map(DATAGRAM.unpack, iter(self.receive, b""))
        return found

    def driver(self):
        return Driver(DatagramLink(self), PLAN, STATE)


def samples(count, seed=1):
    return random_samples(PLAN.structure, count, seed)


def lessons(count, quiet=True):
    images = np.random.default_rng(0).integers(1, 256, (count, 23), np.uint8)
    return [Sample(each, n, Learn.BOTH, n % 3, quiet=quiet) for n, each in enumerate(images)]


def test_the_virtual_board_gives_the_models_results():
    forced = [(step, neuron) for step in range(100) for neuron in range(7)]
    busy = [Sample(Events.of([(0, 1)], forced), learn=Learn.READOUT)] * 3  # they overfill replies
    with open_core(DESIGN, STATE, "rtl") as core:
        assert_runs_as_the_model(core, DESIGN, STATE, samples(200) + busy)
        assert isinstance(core.link, DatagramLink) and not core.link.retries


@pytest.mark.parametrize("quiet", [True, False], ids=["short replies", "long replies"])
def test_the_core_never_waits_for_the_link(board, quiet):
    driver = Driver(DatagramLink(board), PLAN, STATE)
    started_s = board.elapsed_s
    driver.present_all(lessons(1))
    assert ROUND_TRIP_S < board.elapsed_s - started_s < 2 * ROUND_TRIP_S

    started_s, started_cycles = board.elapsed_s, board.cycles
    responses = driver.present_all(lessons(600, quiet))
    elapsed_s = board.elapsed_s - started_s
    assert elapsed_s < 1.05 * sum(each.cycles for each in responses) / driver.clock_hz
    # Only an idle board's cycles are skipped: at each end, and if the first reply overflows.
    assert (board.cycles - started_cycles) / driver.clock_hz > elapsed_s - 3 * ROUND_TRIP_S


def test_over_a_faulty_socket_nothing_is_learnt_twice(board):
    with on_loopback(board) as url, udp_link(url) as link:
        link.transport = faulty = FaultyDatagrams(link.transport, chance=0.01)
        assert_runs_as_the_model(Driver(link, PLAN, STATE), DESIGN, STATE, samples(1000))
    assert min(faulty.counts[fate] for fate in ("lost", "repeated", "reordered")) > 3


def test_a_very_faulty_wire_only_takes_longer(board):
    link = DatagramLink(FaultyDatagrams(board, chance=0.04))
    assert_runs_as_the_model(Driver(link, PLAN, STATE), DESIGN, STATE, samples(300))
    assert link.retries > 5


def test_no_datagram_of_the_past_changes_anything(board):
    first, again, model = Host(board), Host(board), GoldenModel(PLAN, STATE)
    driver = first.driver()
    # Far enough for a number of eight bits to come round, and with a look after every request.
    for sample in lessons(300):
        driver.present_all([sample])
        model.present(sample)
        assert not first.replies(*first.sent[1:-255][-3:])
    first.replies(*first.sent)
    run_both(driver, model, lessons(2))

    driver.link.leave()
    assert {each.code for each in first.replies(*first.sent[1:])} == {Code.NOT_GREETED}
    driver, model = again.driver(), GoldenModel(PLAN, STATE)  # from the same address and port
    assert not first.replies(*first.sent[1:])
    run_both(driver, model, lessons(2))


def test_a_repeated_hello_gets_its_old_reply_and_clears_nothing(board):
    host = Host(board)
    link = DatagramLink(host)
    link.greet()
    hello, (bank, *_) = (
        host.sent[-1],
        (m for m in target_of(DESIGN).memories.values() if m.registers),
    )
    link.request(Code.WRITE, bank.address, np.ones(1, np.uint32))
    assert [each.code for each in host.replies(hello)] == [Code.HELLO]
    assert link.request(Code.READ, bank.address, asked=1).items.tolist() == [1]


def test_strays_are_turned_away_and_the_holder_goes_on(board):
    host, model = Host(board), GoldenModel(PLAN, STATE)
    driver = host.driver()
    last, weights = DATAGRAM.unpack(host.sent[-1]).sequence, bytes(40)
    address = target_of(DESIGN).memories["weights"].address
    write = DATAGRAM.pack(last + 1, Code.WRITE, 4, 10, address, weights)
    bare = ((HELLO_LEAP, Code.HELLO), (1, Code.HELLO), (1, Code.BYE), (0, Code.KNOCK))
    strays = [write, *(DATAGRAM.pack(last + ahead, code, 4, 0, 0) for ahead, code in bare)]
    for stranger in (Host(board, OTHER), Host(board, (HOST[0], HOST[1] + 1))):
        replies = stranger.replies(*strays)
        assert [(each.code, each.payload) for each in replies] == [(Code.BUSY, b"")] * len(strays)

    random = np.random.default_rng(0)
    noise = [random.bytes(size) for size in (*range(20), 1472, 3000)]
    flipped = [write[:at] + bytes([write[at] ^ 1]) + write[at + 1 :] for at in range(len(write))]
    too_long = DATAGRAM.pack(last + 1, Code.WRITE, 4, 10, address, bytes(4 * 512))
    assert not host.replies(*noise, *flipped, write[:-4], write + bytes(4), too_long)
    expect_state(driver, model)
    run_both(driver, model, lessons(2))


@pytest.mark.parametrize(
    ("code", "item_bytes", "count", "carried"),
    [
        (Code.READ, 4, DATAGRAM_REPLY_ITEMS + 1, 0),
        (Code.WRITE, 4, DATAGRAM_ITEMS + 1, DATAGRAM_ITEMS + 1),
        (Code.WRITE, 4, 5, 3),
        (Code.WRITE, 2, 2, 1),
        (Code.BUSY, 4, 0, 0),
    ],
)
def test_a_malformed_request_is_refused(board, code, item_bytes, count, carried):
    link = DatagramLink(board)
    link.greet()
    link.submit(code, 0, count, bytes(4 * carried), item_bytes)
    with pytest.raises(RunError, match="refused"):
        link.collect()


@pytest.mark.slow
def test_a_silent_host_loses_the_board_and_is_told_so(slow_board):
    first = Host(slow_board).driver()
    started_s = slow_board.elapsed_s
    second = Host(slow_board, OTHER).driver()
    assert slow_board.elapsed_s - started_s > HOLD_S
    with pytest.raises(RunError, match=f"taken over by a program on {OTHER[0]}"):
        first.present_all(lessons(1))
    assert_runs_as_the_model(second, DESIGN, STATE, lessons(2))


@pytest.mark.slow
def test_an_idle_host_keeps_the_board_until_it_leaves(slow_board):
    with on_loopback(slow_board, keeps_time=True) as url:
        with open_core(DESIGN, STATE, url) as first:
            with pytest.raises(InputError, match=r"held by a program on 127\.0\.0\.1"):
                with open_core(DESIGN, STATE, url):
                    pass
            assert_runs_as_the_model(first, DESIGN, STATE, lessons(2))
        with udp_link(url) as link:
            link.transport.pause = pytest.fail  # it need not wait
            link.greet()


def training(tmp_path, output):
    pixels = np.random.default_rng(0).integers(0, 256, (300, 23))
    np.savez(tmp_path / "data.npz", images=pixels, labels=np.arange(300) % 3)
    keys = overrides(SMALL | ETHERNET)
    return ["train", "tiny", *keys, "--data", tmp_path / "data.npz", "-o", tmp_path / output]


@pytest.mark.slow
def test_after_a_killed_host_the_next_ends_with_the_models_digest(slow_board, tmp_path):
    with on_loopback(slow_board, keeps_time=True) as url:
        arguments, requests = [*training(tmp_path, "net.npz"), "--on", url], []
        victim, send = (
            subprocess.Popen([sys.executable, "-m", "trispike", *arguments]),
            slow_board.send,
        )

        def kill_within_training(datagram, sender):
            requests.append(DATAGRAM.unpack(datagram).code)
            if requests.count(Code.STREAM) == 3:
                victim.kill()
            send(datagram, sender)

        slow_board.send = kill_within_training
        assert victim.wait() < 0
        digest = result(*arguments)["state_digest"]
    assert digest == result(*training(tmp_path, "model.npz"))["state_digest"]


def test_eval_gives_the_time_over_ethernet(tmp_path):
    result(*training(tmp_path, "net.npz"))
    arguments = ["eval", tmp_path / "net.npz", "--data", tmp_path / "data.npz"]
    on_rtl = result(*arguments, "--on", "rtl")
    assert on_rtl["accuracy"] == result(*arguments)["accuracy"]
    assert on_rtl["wire_bits_per_s"] == 1e9 and 0 < on_rtl["wire_share"] < 1
    assert ROUND_TRIP_S / on_rtl["samples"] < on_rtl["link_s_per_sample"] < ROUND_TRIP_S


@contextmanager
def silent_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as bound:
        bound.bind(("127.0.0.1", 0))
        yield "udp://{}:{}".format(*bound.getsockname())


def test_an_address_without_a_board_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(datagram_link, "TIMEOUTS_S", [0.002] * DatagramLink.attempts)
    with silent_port() as url:
        message = error(*training(tmp_path, "net.npz"), "--on", url)
    assert url in message and "does not answer" in message
    assert not (tmp_path / "net.npz").exists()


@pytest.mark.parametrize(
    "url", ["udp://", "udp:127.0.0.1", "udp://127.0.0.1/24", "udp://127.0.0.1:x", "udp://[::1"]
)
def test_a_malformed_address_is_bad_input(url):
    with pytest.raises(InputError, match="udp://HOST:PORT"), udp_link(url):
        pass
