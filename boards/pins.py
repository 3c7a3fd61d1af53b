"""Pins that the user names: the serial link's, and those of the array's front end."""

import re
from collections.abc import Mapping
from typing import Any

from amaranth.build import Attrs, Pins, Resource

from trispike.boards.board import Board, Family
from trispike.model.design.keys import Design
from trispike.support.errors import InputError, suggest

SERIAL_SIGNALS = ("rx", "tx")  # as the FPGA sees them
ARRAY_SIGNALS = (
    "dac_sync_n",
    "gate_din",
    "read_din",
    "dac_sclk",
    "scl",
    "sda",
    "light",
    "trigger",
    "shift_latch",
    "shift_data",
    "shift_return",
    "shift_clock",
    "enable_n",
)
# A pin's name goes into the constraints file, which Vivado runs as a program. So it is checked.
PACKAGE_PIN = re.compile(r"[A-Z]{0,2}[0-9]{1,3}")


def with_pins(board: Board, design: Design, pins: Mapping[str, str]) -> Board:
    """`pins` gives each signal a place: a pin of the chip, as "C13", or "pmod_0:7"."""
    places = {}
    for given, place in pins.items():
        signal = given.lower()
        _check_is_used(signal, design)
        places[signal] = _checked_place(board, signal, str(place))
    if not places.keys() & SERIAL_SIGNALS:
        return board._replace(named_pins=places)
    if not places.keys() >= set(SERIAL_SIGNALS):
        raise InputError("a serial adapter needs both its pins: give --pin for rx and for tx")
    return board._replace(named_pins=places, has_uart=True, usb_chip=None)


def named_port(platform: Any, family: Family, name: str, place: str, direction: str) -> Any:
    """A new 3.3 V pin. An input that is left open rests high, and gives no edges."""
    pull_up = family.pull_up if direction == "i" else {}
    attributes = Attrs(**family.pin_attributes, **pull_up)
    platform.add_resources([Resource(name, 0, Pins(place, dir=direction), attributes)])
    return platform.request(name, 0, dir="-")


def _check_is_used(signal: str, design: Design) -> None:
    known = (*SERIAL_SIGNALS, *ARRAY_SIGNALS)
    if signal not in known:
        raise InputError(f"--pin: there is no signal {signal}; {suggest(signal, known)}")
    if signal in ARRAY_SIGNALS and not design.array:
        raise InputError(f"--pin {signal} is for the array's front end, and the design has none")
    if signal in SERIAL_SIGNALS and design.hardware.link != "serial":
        raise InputError(f'--pin {signal} is for the serial link, and hardware.link is "ethernet"')


def _checked_place(board: Board, signal: str, place: str) -> str:
    """The place as Amaranth spells it, if it is a pin of the chip or of a connector."""
    if PACKAGE_PIN.fullmatch(place.upper()):
        return place.upper()
    connectors = {
        f"{connector.name}_{connector.number}": [name for name, _ in connector]
        for connector in board.platform().connectors.values()
    }
    for names in connectors.values():
        for name in names:
            if name.lower() == place.lower():
                return name
    connector_name = place.lower().partition(":")[0]
    if names := connectors.get(connector_name, []):
        free = ", ".join(name.partition(":")[2] for name in names)
        raise InputError(f"--pin {signal}: {place} does not reach the FPGA; these pins do: {free}")
    choices = f"one of {', '.join(connectors)}" if connectors else "none on this board"
    raise InputError(
        f"--pin {signal}: {place!r} is neither a pin of the chip, as C13, nor CONNECTOR:PIN, "
        f"where the connector is {choices}"
    )
