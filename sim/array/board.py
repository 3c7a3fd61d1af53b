"""The array's system, compiled by Verilator, in front of its chips and the virtual cells."""

import struct
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from trispike.hdl.array.system import ArraySystem
from trispike.hdl.lib.verilog import rtlil_to_verilog, to_rtlil
from trispike.hdl.system import TOP
from trispike.hdl.target import Target
from trispike.model.array.analog import Analog
from trispike.model.array.circuit import TICK_S, ticks_of
from trispike.model.array.section import ArraySection
from trispike.sim.builds import compiled_program, running
from trispike.support.errors import RunError

# A message's head: a letter, two numbers, and the length of the bytes that follow. See board.cpp.
HEAD = struct.Struct("=qqqq")
VOLTS = struct.Struct("=d")
FOLDER = Path(__file__).parent
PIN_ORDER = (
    "dac_sclk",
    "dac_sync_n",
    "gate_din",
    "read_din",
    "shift_clock",
    "shift_data",
    "shift_latch",
    "enable_n",
    "light",
    "scl_pull",
    "sda_pull",
)


class RuleError(RunError):
    """The pins broke a rule of a chip, or one that protects the devices."""


@dataclass(frozen=True)
class Defects:
    """What may be wrong with a front end. The first five begin only after `after_readings`."""

    no_meter: bool = False
    scl_low: bool = False
    sda_low: bool = False
    endless_conversion: bool = False
    shorted: bool = False
    after_readings: int = 0
    wrong_id: bool = False
    no_gate_dac: bool = False
    no_read_dac: bool = False
    swapped_dacs: bool = False
    swapped_inputs: bool = False
    missing_shift_registers: int = 0
    slowness: float = 1.1
    """A conversion's time over the typical one. The default is the data sheet's maximum."""
    clock_factor: float = 1.0


NO_DEFECTS = Defects()


class ArrayBoard:
    """A `Transport` to the simulated system. It also tells the chips what the cells conduct."""

    name = "the virtual array"

    def __init__(self, process: subprocess.Popen[bytes], analog: Analog) -> None:
        assert process.stdin and process.stdout
        self._to_board, self._from_board = process.stdin, process.stdout
        self.analog = analog
        self._unread = b""
        self._outputs = 0
        self.tick = 0
        self.trigger = False

    def write(self, data: bytes) -> None:
        self._exchange("W", data=data)

    def read(self) -> bytes:
        data, self._unread = self._unread, b""
        return data

    def wait(self, duration_s: float) -> None:
        """Returns early when an operation ends."""
        self._exchange("T", max(1, ticks_of(duration_s)), self.trigger)

    def force_pins(self, time_s: float, levels: Mapping[str, int]) -> None:
        """Drives the chips in place of the gateware."""
        pins = sum(levels[name] << bit for bit, name in enumerate(PIN_ORDER))
        self._exchange("P", round(time_s * 1e12), pins)

    @property
    def outputs(self) -> dict[str, int]:
        """The pins, `leds`, `failed` and `running`, now."""
        found = self._outputs
        outputs = {name: (found >> bit) & 1 for bit, name in enumerate(PIN_ORDER)}
        outputs["leds"] = (found >> 16) & 0xFF
        outputs["failed"] = (found >> 24) & 1
        outputs["running"] = found >> 25
        return outputs

    def _send(self, kind: str, first: int, second: int, data: bytes) -> None:
        self._to_board.write(HEAD.pack(ord(kind), first, second, len(data)) + data)
        self._to_board.flush()

    def _exchange(self, kind: str, first: int = 0, second: int = 0, data: bytes = b"") -> None:
        broken = ""
        try:
            self._send(kind, first, second, data)
            while True:
                letter, tick, word, length = HEAD.unpack(self._from_board.read(HEAD.size))
                data = self._from_board.read(length)
                if letter == ord("R"):
                    rows, columns, read_code = word & 0xFF, (word >> 8) & 0xFF, word >> 16
                    volts = self.analog.read_v(tick, rows, columns, read_code)
                    self._send("R", 0, 0, VOLTS.pack(volts))
                elif letter == ord("S"):
                    gate_code, light = divmod(word, 2)
                    self.analog.drive(tick, int(data, 2), gate_code, bool(light))
                elif letter == ord("V"):
                    broken = data.decode()
                else:
                    break
        except (OSError, struct.error):
            raise RunError("the virtual array's process ended") from None
        except KeyboardInterrupt:  # perhaps within a message, so no other can follow
            raise RunError("interrupted") from None
        self.tick, self._outputs = tick, word
        self._unread += data
        if broken:
            raise RuleError(broken)


@contextmanager
def array_board(
    target: Target,
    analog: Analog,
    carried: Mapping[int, int] | None = None,
    defects: Defects = NO_DEFECTS,
    skips: bool = True,
) -> Iterator[ArrayBoard]:
    section, circuit = analog.section, analog.circuit
    lowest_code, highest_code = circuit.gate_limits
    options = asdict(defects) | {
        "clock_hz": target.clock_hz * defects.clock_factor,
        "tick_cycles": round(target.clock_hz * TICK_S),
        "skips": skips,
        "settle_ns": section.settle_s * 1e9,
        "lowest_code": lowest_code,
        "highest_code": highest_code,
        "rows": section.rows,
        "columns": section.columns,
        "supply_v": section.supply_v,
        "meter_address": section.meter_address,
        "switches": circuit.switches,
        "chain_bits": circuit.chain_bits,
    }
    program = _compiled(_netlist(target, circuit.built, tuple((carried or {}).items())))
    arguments = (text for key, value in options.items() for text in (key, f"{value:f}"))
    with running(program, *arguments) as process:
        yield ArrayBoard(process, analog)


@lru_cache(maxsize=4)
def _netlist(target: Target, section: ArraySection, carried: tuple[tuple[int, int], ...]) -> str:
    return to_rtlil(ArraySystem(target, section, dict(carried), skippable=True), TOP)


def _compiled(netlist: str) -> Path:
    paths = [FOLDER / "board.cpp", *sorted(FOLDER.glob("*.h"))]
    sources = {path.name: path.read_text(encoding="utf-8") for path in paths}
    name = "the virtual array's controller"
    return compiled_program(name, [netlist], lambda: rtlil_to_verilog(netlist), sources)
