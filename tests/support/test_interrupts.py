"""SIGTERM and SIGHUP act as Ctrl-C does."""

import signal

import pytest

from trispike.support.interrupts import deferred_stop, interruptible, uninterrupted

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    previous = {number: signal.signal(number, signal.default_int_handler) for number in SIGNALS}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("number", SIGNALS)
def test_a_save_ends_before_the_signal_is_heard(number):
    signal.signal(number, lambda *_: None)
    saved = False
    with pytest.raises(KeyboardInterrupt), interruptible(), uninterrupted():
        signal.raise_signal(number)
        signal.raise_signal(number)
        saved = True
    assert saved


def test_only_a_second_ctrl_c_cuts_a_stop_short():
    with deferred_stop(True) as stop:
        for number in (signal.SIGHUP, signal.SIGHUP, signal.SIGTERM):
            signal.raise_signal(number)
        assert stop.is_set()
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_run_under_nohup_outlives_its_terminal():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with interruptible(), deferred_stop(True) as stop:
        signal.raise_signal(signal.SIGHUP)
    assert not stop.is_set()
