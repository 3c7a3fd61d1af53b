"""The array's system on a board, with the front end on its connectors."""

from pathlib import Path
from typing import Any, NamedTuple

from amaranth import Module
from amaranth.build import Attrs, Pins, Resource
from amaranth.lib import io

from trispike.boards.build import Build, build_top
from trispike.boards.capacity import placement
from trispike.boards.catalogue import board_of
from trispike.boards.refusal import checked_target
from trispike.boards.top import Top
from trispike.hdl.array.system import ArraySystem
from trispike.hdl.link.serial_system import SerialSystem
from trispike.model.array.layout import Layout
from trispike.model.array.settings import carried_words
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError

SIGNALS = (
    *("dac_sync_n", "gate_din", "read_din", "dac_sclk", "scl", "sda", "light", "trigger"),
    *("shift_latch", "shift_data", "shift_return", "shift_clock", "enable_n"),
)


class Resistor(NamedTuple):
    ohm: float
    pulls_up: bool


# On the front end. They alone hold these pins until a bitstream drives them, and must outweigh
# the unconfigured FPGA's own pulls: an ECP5's down, and an iCE40's up.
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
    attributes: dict[str, Any]
    pull_up: dict[str, Any]
    class_leds: tuple[int, ...]
    running_led: int
    fault_led: int
    extra_resources: str = ""


PMOD_PINS = ("1", "2", "3", "4", "7", "8", "9", "10")
WIRINGS = {
    "icebreaker": Wiring(
        tuple(("pmod", number, pin) for number in (0, 1) for pin in PMOD_PINS)[: len(SIGNALS)],
        {"IO_STANDARD": "SB_LVCMOS"},
        {"PULLUP": 1},
        class_leds=(3, 4, 5, 6, 2),
        running_led=1,
        fault_led=0,
        extra_resources="break_off_pmod",
    ),
    "ulx3s-85f": Wiring(
        tuple(("gpio", 0, f"{pair}{side}") for pair in range(7) for side in "+-")[: len(SIGNALS)],
        {"IO_TYPE": "LVCMOS33"},
        {"PULLMODE": "UP"},
        class_leds=(0, 1, 2, 3, 4),
        running_led=6,
        fault_led=7,
    ),
}


def build_array(
    design: Design,
    folder: str | Path,
    network: Network | None = None,
    board_name: str | None = None,
) -> Build:
    """With a network, the board starts as a camera without a host."""
    if design.array is None:
        raise InputError("the design has no [array] table; start from the preset array-6x6")
    board, carried = board_of(design, board_name), None
    if board.name not in WIRINGS:
        raise InputError(f"the array's front end has pins only on the {' and the '.join(WIRINGS)}")
    target = checked_target(design, board)
    if network:
        plan = quantise(network.design)
        if plan.structure != target.structure:
            raise InputError("the network was trained for another structure than this design's")
        layout = Layout(design.array, target.structure)
        carried = carried_words(layout, plan, network.state, network.history.class_names)
    system = ArraySystem(target, design.array, carried)

    def attach(m: Module, platform: Any, _: SerialSystem) -> None:
        _connect(m, platform, system, WIRINGS[board.name])

    serial = SerialSystem(system, target.clock_hz, target.baud)
    top = Top(board, target.clock_hz, serial, attach)
    return build_top(top, Path(folder), placement(target, board, design.array))


def _connect(m: Module, platform: Any, system: ArraySystem, wiring: Wiring) -> None:
    platform.add_resources(getattr(platform, wiring.extra_resources, []))
    pins = system.pins
    for name, (connector, number, pin) in zip(SIGNALS, wiring.places, strict=True):
        is_bus, is_input = name in ("scl", "sda"), name in ("trigger", "shift_return")
        direction = "io" if is_bus else "i" if is_input else "o"
        # An input left open then rests high, and gives no edges.
        attributes = Attrs(**wiring.attributes, **(wiring.pull_up if is_input else {}))
        place = Pins(pin, dir=direction, conn=(connector, number))
        platform.add_resources([Resource(f"array_{name}", 0, place, attributes)])
        buffer: Any = io.Buffer(direction, platform.request(f"array_{name}", 0, dir="-"))
        m.submodules[name] = buffer
        signal = system.trigger if name == "trigger" else getattr(pins, name)
        m.d.comb += signal.eq(buffer.i) if is_bus or is_input else buffer.o.eq(signal)
        if is_bus:
            m.d.comb += [buffer.o.eq(0), buffer.oe.eq(getattr(pins, f"{name}_pull"))]
    numbers = (*wiring.class_leds, wiring.running_led, wiring.fault_led)
    for number, lit in zip(numbers, (*system.leds, system.running, system.failed), strict=True):
        led: Any = io.Buffer("o", platform.request("led", number, dir="-"))
        m.submodules[f"led{number}"] = led
        m.d.comb += led.o.eq(lit)
