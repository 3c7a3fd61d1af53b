"""Opens the array that `--on` names: virtual, with the model or the RTL, or on a real board."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from trispike.flow.devices import as_read
from trispike.host.array import Instrument
from trispike.host.array_link import LinkController
from trispike.host.driver import Driver
from trispike.host.link import Transport
from trispike.host.serial_port import serial_transport
from trispike.host.udp import is_udp
from trispike.lab.array.virtual import section_of, virtual_array
from trispike.model.array.analog import Analog
from trispike.model.array.circuit import TICK_S
from trispike.model.array.controller import ModelController
from trispike.model.array.layout import Layout
from trispike.model.array.section import ArraySection
from trispike.model.design.faults import with_identical_cells
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.network.golden import Backend, GoldenModel
from trispike.model.network.state import State, initial_state
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError

if TYPE_CHECKING:
    from trispike.sim.array.board import ArrayBoard, Defects

POLL_S = 0.02
POLLS_PER_TIMEOUT = 4  # at least, so that the guard never takes the host for silent


class Station(NamedTuple):
    """An open array: the instrument that drives it, and the learning core beside it."""

    instrument: Instrument
    core: Backend
    analog: Analog | None
    """The virtual array; a real board has none."""
    transport: Transport | None
    elapsed_s: Callable[[], float]
    """The time since it was opened. For a virtual array, that is simulated time."""


On = str | Station
"""As `--on`, or a station that is open already."""


def is_real(on: On) -> bool:
    if isinstance(on, Station):
        return on.analog is None
    return on.lower() not in ("model", "rtl")


def layout_of(design: Design) -> Layout:
    return Layout(section_of(design), quantise(with_identical_cells(design)).structure)


def for_the_station(network: Network) -> tuple[Network, Design]:
    """An array's cells bring their own faults, so the core beside them simulates none.

    Returns the network as that core holds it, and the design to open its station with.
    """
    plain = as_read(network)
    return plain, plain.design.model_copy(update={"faults": network.design.faults})


@contextmanager
def open_station(
    design: Design, state: State | None = None, on: On = "model", defects: "Defects | None" = None
) -> Iterator[Station]:
    """A station that has passed its self-test, so that no switch closes on a miswired board."""
    if isinstance(on, Station):
        yield on
        return
    with _connected(design, state, on, defects) as station:
        station.instrument.self_test()
        yield station


@contextmanager
def _connected(
    design: Design, state: State | None, on: str, defects: "Defects | None"
) -> Iterator[Station]:
    core_design = with_identical_cells(design)
    plan = quantise(core_design)
    layout, section = layout_of(design), section_of(design)
    state = state or initial_state(core_design, plan.structure)

    if on.lower() == "model":
        analog, core = virtual_array(design), GoldenModel(plan, state)
        model = ModelController(layout, analog, core)
        yield Station(Instrument(model, layout), core, analog, None, lambda: model.tick * TICK_S)
    elif on.lower() == "rtl":
        from trispike.boards.catalogue import target_of
        from trispike.sim.array.board import NO_DEFECTS, array_board

        analog = virtual_array(design)
        with array_board(target_of(core_design), analog, defects=defects or NO_DEFECTS) as board:
            driver = Driver(board, plan, state)
            controller = LinkController(driver.link, layout, lambda: _pass_time(board, section))
            instrument = Instrument(controller, layout)
            yield Station(instrument, driver, analog, board, lambda: board.tick * TICK_S)
    elif is_udp(on):
        raise InputError("an array's controller is never on Ethernet; give --on its serial port")
    else:
        with serial_transport(on, design.hardware.baud) as port:
            driver = Driver(port, plan, state)
            start_s = time.monotonic()
            pause_s = min(POLL_S, section.host_timeout_s / POLLS_PER_TIMEOUT)
            controller = LinkController(driver.link, layout, lambda: time.sleep(pause_s))
            instrument = Instrument(controller, layout)
            yield Station(instrument, driver, None, port, lambda: time.monotonic() - start_s)


def _pass_time(board: "ArrayBoard", section: ArraySection) -> None:
    """The virtual scene is always ready, so its trigger keeps pulsing."""
    board.trigger = not board.trigger
    longest_s = 10 * TICK_S if section.frame_trigger else 1.0
    board.wait(min(longest_s, section.host_timeout_s / POLLS_PER_TIMEOUT))
