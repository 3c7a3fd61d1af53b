"""The first test of a board: its link, its memories, and a few samples of learning."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.flow.backends import open_link
from trispike.flow.comparison_samples import comparison_samples
from trispike.host.driver import Driver
from trispike.host.link import Link, SilenceError, Transport
from trispike.host.udp import is_udp
from trispike.model.design.keys import Design
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Response
from trispike.model.network.state import State, initial_state, loaded_items
from trispike.model.plan.memory_map import LEARNT, MAGIC, Memory, Zone, identity, memory_map
from trispike.model.plan.protocol import Code
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError, RunError
from trispike.support.interrupts import uninterrupted
from trispike.support.progress import Progress, no_progress

LINK, MEMORIES, LEARNING, RESTORING = "link", "memories", "learning", "restoring"
TESTS = (LINK, MEMORIES, LEARNING, RESTORING)
LEARNING_SAMPLES = 8
Contents = dict[str, NDArray[np.uint32]]  # of memories, by their names in the map

log = logging.getLogger(__name__)


class Finding(NamedTuple):
    passed: bool
    detail: str


class Check(NamedTuple):
    design: str | None
    """The name of the design that the board holds, or None if it never answered."""
    bitstream: dict[str, int]
    """What the board reports about its core: the engine, the lanes, the clock, the most steps."""
    findings: dict[str, Finding]
    """By the test's name. A test that could not be run is missing."""

    @property
    def passed(self) -> bool:
        return len(self.findings) == len(TESTS) and all(f.passed for f in self.findings.values())


def check(
    designs: Mapping[str, Design],
    on: str | Link | Transport,
    state: State | None = None,
    progress: Progress = no_progress,
) -> Check:
    """Tests the board as the first of `designs` that it was built for. Learning starts at `state`.

    What the board has learnt is read first and written back last, also after a failure or Ctrl-C.
    Its tables cannot be read, and are left with the design's numbers.
    """
    if isinstance(on, str) and on.lower() == "model":
        raise InputError("check compares a board with the model; give --on a port, or rtl")
    try:
        with _greeted(designs, on) as (link, name):
            return _check_as(name, designs[name], link, state, progress)
    except RunError as error:  # before anything was written
        return Check(None, {}, {LINK: Finding(False, str(error))})


@contextmanager
def _greeted(
    designs: Mapping[str, Design], on: str | Link | Transport
) -> Iterator[tuple[Link, str]]:
    """The link, and the name of the board's design. A serial port is tried at each baud rate."""
    by_baud: dict[int, Design] = {}
    for design in designs.values():
        by_baud.setdefault(design.hardware.baud, design)
    is_serial_port = isinstance(on, str) and on.lower() != "rtl" and not is_udp(on)
    candidates = list(by_baud.values())
    silences = []
    for design in candidates if is_serial_port else candidates[:1]:
        with open_link(design, on) as link:
            try:
                limits = link.greet()
            except SilenceError as error:
                silences.append(error)
                continue
            if not limits.slots:  # our own greeting, taken for the reply
                raise RunError(f"{link.transport.name} only echoes; its rx is joined to its tx")
            yield link, _name_of_design(link, designs)
            return
    rates = f" (tried {' and '.join(map(str, by_baud))} baud)" if is_serial_port else ""
    raise RunError(f"{silences[0]}{rates}")


def _name_of_design(link: Link, designs: Mapping[str, Design]) -> str:
    found: dict[str, int] = {}
    for name, design in designs.items():
        wanted = identity(quantise(design).structure)
        if not found:
            words = link.request(Code.READ, Zone.IDENTITY.base, asked=len(wanted)).items
            found = dict(zip(wanted, words.tolist(), strict=False))
        # The driver will name what is wrong with a user's own design, or with an old bitstream.
        if found == wanted or len(designs) == 1 or found.get("magic") != MAGIC:
            return name
    sizes = ", ".join(f"{key} = {found[key]}" for key in found if key.startswith("network."))
    raise InputError(
        f"{link.transport.name} answers, but holds none of the presets: it has {sizes}; "
        "give check the design or the network that it was built from"
    )


def _check_as(
    name: str, design: Design, link: Link, state: State | None, progress: Progress
) -> Check:
    driver = Driver(link, quantise(design), None)
    state = state or initial_state(design, driver.plan.structure)
    progress("Saving what the board has learnt", 0, len(TESTS))
    saved = {memory.name: driver.read(memory.name) for memory in _learnt(driver)}

    findings: dict[str, Finding] = {}

    def attempt(test: str, run: Callable[[], str]) -> bool:
        """`run` returns what it has shown, or raises what it has found."""
        try:
            findings[test] = Finding(True, run())
        except SilenceError as error:
            findings[LINK] = Finding(False, f"after it had answered, {error}")
            findings[test] = Finding(False, "the link was lost")
        except RunError as error:
            findings[test] = Finding(False, str(error))
        return findings[test].passed

    try:
        progress("Memories", 1, len(TESTS))
        # With a bad memory, learning could only fail for the same cause.
        if attempt(MEMORIES, lambda: _test_memories(driver)):
            progress("Learning", 2, len(TESTS))
            attempt(LEARNING, lambda: _test_learning(driver, design, state))
        progress("Restoring", 3, len(TESTS))
    finally:
        with uninterrupted():
            if not attempt(RESTORING, lambda: _restore(driver, saved)):
                log.warning("The board may have lost what it had learnt; load its network again.")
    repeats = f"it answers, and {link.retries} requests had to be repeated"
    findings.setdefault(LINK, Finding(True, repeats))
    bitstream = {
        "is_sequential": driver.is_sequential,
        "lanes": driver.lanes,
        "clock_hz": driver.clock_hz,
        "most_steps": driver.most_steps,
    }
    return Check(name, bitstream, {test: findings[test] for test in TESTS if test in findings})


def _learnt(driver: Driver) -> list[Memory]:
    """The memories that learning changes. Only they can be read."""
    return [each for each in memory_map(driver.plan.structure).values() if each.field in LEARNT]


def _test_memories(driver: Driver) -> str:
    """Random contents expose addresses that share a cell; their inverse exposes any stuck bit."""
    random = np.random.default_rng(0)
    pattern: Contents = {}
    inverse: Contents = {}
    bits = 0
    for memory in _learnt(driver):
        name, block = memory.name, memory.block
        ones = np.uint32((1 << block.bits) - 1)
        shape = (block.rows, block.columns)
        pattern[name] = random.integers(0, ones, shape, np.uint32, endpoint=True)
        inverse[name] = pattern[name] ^ ones
        bits += block.rows * block.columns * block.bits
    for contents in (pattern, inverse):
        _write_and_read_back(driver, contents)
    return f"each of {bits:,} bits held a 0 and a 1, in {', '.join(pattern)}"


def _test_learning(driver: Driver, design: Design, state: State) -> str:
    plan, samples = driver.plan, comparison_samples(design, LEARNING_SAMPLES)
    model = GoldenModel(plan, state)
    expected = model.present_all(samples)
    driver.load(state)
    for number, pair in enumerate(zip(driver.present_all(samples), expected, strict=True)):
        answered, wanted = map(_answer, pair)
        if differing := [part for part in wanted if answered[part] != wanted[part]]:
            raise RunError(f"sample {number} differs from the model in its {', '.join(differing)}")

    before = loaded_items(plan, state)
    after = loaded_items(plan, model.read_state())
    learnt = [memory.name for memory in _learnt(driver)]
    _expect(driver, {name: after[name] for name in learnt}, "the model has")
    spikes = sum(len(response.spikes) for response in expected)
    changes = sum(np.count_nonzero(before[name] != after[name]) for name in learnt)
    shown = f"as in the model: {len(samples)} samples, {spikes} spikes, {changes} changed values"
    is_silent = plan.structure.hidden and not spikes
    return f"{shown}; no neuron fired, so little was tested" if is_silent else shown


def _answer(response: Response) -> dict[str, object]:
    return {
        "spikes": response.spikes.tolist(),
        "scores": response.scores.tolist(),
        "answers": [part.tolist() for part in response.answers or ()],
        "class": response.predicted,
        "saturation": response.saturated,
    }


def _restore(earlier: Driver, saved: Contents) -> str:
    earlier.link.pending.clear()  # a test may have ended within a request
    _write_and_read_back(Driver(earlier.link, earlier.plan, None), saved)
    return "what the board had learnt is back in place"


def _write_and_read_back(driver: Driver, contents: Contents) -> None:
    for name, items in contents.items():
        driver.write(name, items)
    _expect(driver, contents, "was written as")


def _expect(driver: Driver, contents: Contents, relation: str) -> None:
    """Raises at the first memory that differs. `relation` goes before the wanted value there."""
    for name, wanted in contents.items():
        found = driver.read(name)
        wrong = np.argwhere(found != wanted)
        if len(wrong):
            row, column = wrong[0]
            wrong_bits = int(np.bitwise_or.reduce(found ^ wanted, axis=None))
            raise RunError(
                f"{name}[{row}, {column}] reads {found[row, column]} and {relation} "
                f"{wanted[row, column]}; {len(wrong)} of its {wanted.size} items differ, in the "
                f"bits {wrong_bits:#b}"
            )
