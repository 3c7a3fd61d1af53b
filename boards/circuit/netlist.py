"""A SKiDL circuit whose parts are known by their roles, and what can be read back from it."""

import contextlib
import io
import logging
import tempfile
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple

from trispike.boards.circuit.parts import Part, Use
from trispike.support.extras import require

MOST_MESSAGES = 10_000


class Placed(NamedTuple):
    reference: str
    part: Part
    nets: dict[str, str | None]
    """By the pins' names; None for a pin that is left open on purpose."""


@cache
def _skidl() -> Any:
    """On import SKiDL empties two log files in the working folder, and asks for KiCad."""
    require("circuit", "the front end's circuit", "skidl")
    logger_class = logging.getLoggerClass()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        import skidl

        skidl.logger.stop_log_file_output()
    logging.setLoggerClass(logger_class)
    return skidl


class Netlist:
    def __init__(self, supplies: Iterable[str]) -> None:
        self._skidl = _skidl()
        self._circuit = self._skidl.Circuit()
        self._circuit.no_files = True
        self._nets: dict[str, Any] = {}
        self._parts: dict[str, tuple[Part, Any]] = {}
        for name in supplies:
            self._net(name).drive = self._skidl.POWER

    def add(self, role: str, part: Part, nets: Mapping[str, str | None]) -> None:
        """A pin that `nets` leaves out fails the rules check."""
        skidl = self._skidl
        pins = {
            name: skidl.Pin(num=str(number), name=name, func=skidl.Pin.types[use.value])
            for number, (name, use) in enumerate(part.pins.items(), 1)
        }
        made = skidl.Part(
            tool=skidl.SKIDL,
            name=part.number,
            ref_prefix=part.prefix,
            pins=list(pins.values()),
            circuit=self._circuit,
            tag=role,
        )
        made.value, made.footprint, made.description = part.name, part.footprint, part.description
        made.fields.update({"Manufacturer": part.maker, "MPN": part.number})
        for pin in made.pins:
            if net := nets.get(pin.name):
                self._net(net).connect(pin)
            elif pin.name in nets and part.pins[pin.name] != Use.UNUSED:
                self._circuit.NC.connect(pin)
        self._parts[role] = part, made
        self.__dict__.pop("placed", None)  # so that the cached property is worked out again

    def between(self, role: str, part: Part, first: str, second: str) -> None:
        self.add(role, part, {"1": first, "2": second})

    @cached_property
    def placed(self) -> dict[str, Placed]:
        """Every part by its role, with its nets as SKiDL has them."""

        def net_of(pin: Any) -> str | None:
            return pin.net.name if pin.is_connected() else None

        return {
            role: Placed(made.ref, part, {pin.name: net_of(pin) for pin in made.pins})
            for role, (part, made) in self._parts.items()
        }

    def rule_violations(self) -> list[str]:
        """The errors and the warnings of SKiDL's electrical rules check."""
        found = BufferingHandler(MOST_MESSAGES)
        found.setLevel(logging.WARNING)
        self._skidl.erc_logger.addHandler(found)
        try:
            self._circuit.ERC()
        finally:
            self._skidl.erc_logger.removeHandler(found)
        return [record.getMessage() for record in found.buffer]

    def for_kicad(self) -> str:
        options = {"do_backup": False, "track_src": False, "track_abs_path": False}
        return str(self._circuit.generate_netlist(tool=self._skidl.KICAD9, **options))

    def _net(self, name: str) -> Any:
        if name not in self._nets:
            self._nets[name] = self._skidl.Net(name, circuit=self._circuit)
        return self._nets[name]
