"""The array's system on a board, with the front end on its connectors."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from amaranth import Module
from amaranth.lib import io
from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.ulx3s import _ULX3SPlatform

from trispike.boards.board import Board
from trispike.boards.build import build_top, check_can_build
from trispike.boards.capacity import placement
from trispike.boards.catalogue import board_of
from trispike.boards.pins import ARRAY_SIGNALS as SIGNALS
from trispike.boards.pins import named_port
from trispike.boards.products import Build
from trispike.boards.refusal import checked_target
from trispike.boards.top import Top, light_led
from trispike.hdl.array.system import ArraySystem
from trispike.hdl.link.serial_system import SerialSystem
from trispike.model.array.layout import Layout
from trispike.model.array.settings import carried_words
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError

log = logging.getLogger(__name__)


class Resistor(NamedTuple):
    ohm: float
    pulls_up: bool


# These resistors of the front end alone hold their pins until a bitstream drives them. They must
# outweigh the unconfigured FPGA's own pulls: an ECP5's down, and an iCE40's up.
RESISTORS = {
    "enable_n": Resistor(1e3, pulls_up=True),
    "light": Resistor(1e3, pulls_up=False),
    "dac_sync_n": Resistor(2.2e3, pulls_up=True),
    "scl": Resistor(2.2e3, pulls_up=True),
    "sda": Resistor(2.2e3, pulls_up=True),
}


class Wiring(NamedTuple):
    places: tuple[tuple[str, int, str], ...]
    """For each of `SIGNALS`: the connector, its number and the pin."""
    class_leds: tuple[int, ...]
    running_led: int
    fault_led: int
    extra_resources: str = ""
    """The platform's attribute with any LEDs that it does not add by itself."""


DIRECTIONS = {"scl": "io", "sda": "io", "trigger": "i", "shift_return": "i"}  # others are outputs
PMOD_PINS = ("1", "2", "3", "4", "7", "8", "9", "10")
ON_PMODS = tuple(("pmod", number, pin) for number in (0, 1) for pin in PMOD_PINS)[: len(SIGNALS)]
USUAL_WIRING = Wiring(ON_PMODS, class_leds=(2, 3, 4, 5, 6), running_led=0, fault_led=1)
WIRINGS = {
    "icebreaker": Wiring(
        ON_PMODS,
        class_leds=(3, 4, 5, 6, 2),
        running_led=1,
        fault_led=0,
        extra_resources="break_off_pmod",
    ),
    "ulx3s-85f": Wiring(
        tuple(("gpio", 0, f"{pair}{side}") for pair in range(7) for side in "+-")[: len(SIGNALS)],
        class_leds=(0, 1, 2, 3, 4),
        running_led=6,
        fault_led=7,
    ),
}
WIRED_PLATFORMS = {ICEBreakerPlatform: WIRINGS["icebreaker"], _ULX3SPlatform: WIRINGS["ulx3s-85f"]}


def build_array(
    design: Design,
    folder: str | Path,
    network: Network | None = None,
    board_name: str | None = None,
    pins: Mapping[str, str] | None = None,
) -> Build:
    """With a network, the board starts as a camera without a host."""
    if design.array is None:
        raise InputError("the design has no [array] table; start from the preset array-6x6")
    board = board_of(design, board_name, pins)
    places = array_places(board)
    check_can_build(design, board)
    target = checked_target(design, board)
    carried = None
    if network:
        plan = quantise(network.design)
        if plan.structure != target.structure:
            raise InputError("the network was trained for another structure than this design's")
        layout = Layout(design.array, target.structure)
        carried = carried_words(layout, plan, network.state, network.history.class_names)
    system = ArraySystem(target, design.array, carried)

    def attach(m: Module, platform: Any, _: SerialSystem) -> None:
        _connect(m, platform, system, board, places)

    log.info("The array's pins: %s", " ".join(f"{name}={places[name]}" for name in SIGNALS))
    serial = SerialSystem(system, target.clock_hz, target.baud)
    top = Top(board, target.clock_hz, serial, attach)
    return build_top(top, Path(folder), placement(target, board, design.array))


def array_places(board: Board) -> dict[str, str]:
    """The place of each of `SIGNALS`: the user's choice, or else the board's usual one."""
    usual = dict(zip(SIGNALS, _wiring_of(board).places, strict=True))
    connectors = board.platform().connectors
    has_usual = all((kind, number) in connectors for kind, number, _ in usual.values())
    places = {name: f"{kind}_{number}:{pin}" for name, (kind, number, pin) in usual.items()}
    if not has_usual and (missing := [name for name in SIGNALS if name not in board.named_pins]):
        raise InputError(
            f"the {board.name} has no Pmods 0 and 1 for the array's front end; "
            f"give --pin SIGNAL=PLACE for {', '.join(missing)}"
        )
    return {name: board.named_pins.get(name, places[name]) for name in SIGNALS}


def _wiring_of(board: Board) -> Wiring:
    own = (each for kind, each in WIRED_PLATFORMS.items() if issubclass(board.platform, kind))
    return next(own, USUAL_WIRING)


def _connect(
    m: Module, platform: Any, system: ArraySystem, board: Board, places: Mapping[str, str]
) -> None:
    wiring, pins = _wiring_of(board), system.pins
    platform.add_resources(getattr(platform, wiring.extra_resources, []))
    for name, place in places.items():
        direction = DIRECTIONS.get(name, "o")
        port = named_port(platform, board.family, f"array_{name}", place, direction)
        buffer: Any = io.Buffer(direction, port)
        m.submodules[name] = buffer
        signal = system.trigger if name == "trigger" else getattr(pins, name)
        m.d.comb += buffer.o.eq(signal) if direction == "o" else signal.eq(buffer.i)
        if direction == "io":  # open drain: pulled low, or left to its resistor
            m.d.comb += [buffer.o.eq(0), buffer.oe.eq(getattr(pins, f"{name}_pull"))]
    numbers = (*wiring.class_leds, wiring.running_led, wiring.fault_led)
    for number, lit in zip(numbers, (*system.leds, system.running, system.failed), strict=True):
        light_led(m, platform, number, lit)
