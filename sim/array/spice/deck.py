"""The front end's netlist as an ngspice deck, with resistors in its socket."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.boards.circuit.description import FrontEnd
from trispike.boards.circuit.netlist import Placed
from trispike.boards.circuit.parts import DAC, SHIFT_OUTPUTS, SHIFT_REGISTER
from trispike.sim.simulators import search_path
from trispike.support.errors import RunError

PARTS = Path(__file__).with_name("parts.cir")
SOCKET_F = 20e-12  # assumed: a line's track, its contact and its devices
# In the corner +1, these are low and all others high, which makes every reading its largest.
LOW_IN_CORNER = ("reference lower", "gain lower", "gate input")
# Now and then ngspice's time steps shrink to nothing at a switch's threshold. The same circuit is
# then tried again, with these shares of the longest step.
STEP_SHARES = (1.0, 0.7, 0.45, 0.3)

Waveform = Sequence[tuple[float, float]]
"""Times and values, with straight lines between them."""


class Corner(NamedTuple):
    sign: int = 0
    """0 for exact parts; otherwise all are at the ends of their tolerances."""
    resistor_tolerance: float | None = None
    """In place of each resistor's own."""


EXACT = Corner()


class Socket(NamedTuple):
    cells_s: np.ndarray
    to_ground_s: float = 0.0
    """From column 0."""


def source(name: str, waveform: Waveform) -> str:
    """Drives the node `name`."""
    corners = "\n+ ".join(f"{time_s:.12g} {value:.9g}" for time_s, value in waveform)
    return f"V{name} {name} 0 PWL({corners})"


def code_node(data_net: str) -> str:
    """The node with the code, as a share of the supply, of the DAC whose DIN is on this net."""
    return f"code_{data_net}"


def latch_node(place: int) -> str:
    """The node that holds the bit at this place of the chain, counted from the FPGA."""
    return f"latch{place}"


def circuit_lines(front_end: FrontEnd, socket: Socket, corner: Corner = EXACT) -> list[str]:
    placed = front_end.netlist.placed
    hidden = _latches(placed.values())
    lines = [f".param corner={corner.sign}", PARTS.read_text(encoding="utf-8")]
    for role, (reference, part, nets) in placed.items():
        nodes = [net or f"open_{reference}_{pin}" for pin, net in enumerate(nets.values(), 1)]
        if part.value:
            tolerance = part.tolerance
            if part.prefix == "R" and corner.resistor_tolerance is not None:
                tolerance = corner.resistor_tolerance
            sign = -corner.sign if role in LOW_IN_CORNER else corner.sign
            error = sign * tolerance
            lines.append(f"{reference} {' '.join(nodes)} {part.value * (1 + error):.9g}")
        elif part.prefix != "J":
            nodes += [code_node(str(nets["DIN"]))] if part == DAC else hidden.get(reference, [])
            lines.append(f"X{reference} {' '.join(nodes)} {part.name}")
    return [*lines, *_socket_lines(front_end, socket)]


def _latches(placed: Iterable[Placed]) -> dict[str, list[str]]:
    """The nodes of each 74HC595's latches, by following the data from the FPGA down the chain."""
    by_input = {each.nets["SER"]: each for each in placed if each.part == SHIFT_REGISTER}
    latches: dict[str, list[str]] = {}
    width = len(SHIFT_OUTPUTS)
    net: str | None = "SHIFT_DATA"
    while register := by_input.pop(net, None):
        first = len(latches) * width
        latches[register.reference] = [latch_node(first + bit) for bit in range(width)]
        net = register.nets["QH'"]
    return latches


def _socket_lines(front_end: FrontEnd, socket: Socket) -> Iterator[str]:
    for (row, column), cell_s in np.ndenumerate(socket.cells_s):
        yield f"Rcell{row}_{column} ROW{row} COL{column} {1 / cell_s:.9g}"
    for line in front_end.lines:
        yield f"Csocket_{line} {line} 0 {SOCKET_F}"
    if socket.to_ground_s:
        yield f"Rground COL0 0 {1 / socket.to_ground_s:.9g}"


def transient(
    lines: Iterable[str], duration_s: float, longest_step_s: float, nets: Iterable[str]
) -> Mapping[str, np.ndarray]:
    """The voltages of `nets`, and "time". It starts with every capacitor empty."""
    circuit, wanted = list(lines), list(dict.fromkeys(nets))
    for share in STEP_SHARES:
        step_s = share * longest_step_s
        found, printed = _run(
            "The array's front end",
            *circuit,
            ".options method=gear rshunt=1e13 itl4=100 noinit",
            *(f".save v({net})" for net in wanted),
            f".tran {step_s:g} {duration_s:.12g} 0 {step_s:g} uic",
            ".end",
        )
        if found and found["time"][-1] > 0.999 * duration_s:
            return {"time": found["time"], **{net: found[f"v({net.lower()})"] for net in wanted}}
    causes = re.findall(r"(?im)^.*(?:error|too small).*$", printed)
    raise RunError(f"ngspice did not finish: {causes[0] if causes else printed[-200:]}")


def _run(*deck: str) -> tuple[dict[str, np.ndarray], str]:
    """What ngspice saved, and what it printed."""
    # Its threads only wait for each other in a circuit as small as this.
    environment = os.environ | {"PATH": search_path("ngspice"), "OMP_THREAD_LIMIT": "1"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "deck.cir").write_text("\n".join(deck) + "\n", encoding="utf-8")
        command = ["ngspice", "--no-spiceinit", "--batch", "--rawfile=found.raw", "deck.cir"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        raw = Path(folder, "found.raw")
        found = _read_raw(raw.read_bytes()) if raw.exists() else {}
    return found, done.stderr + done.stdout


def _read_raw(content: bytes) -> dict[str, np.ndarray]:
    header, _, data = content.partition(b"Binary:\n")
    names = re.findall(r"(?m)^\t\d+\t(\S+)", header.decode())
    if not data:
        return {}
    columns = np.frombuffer(data).reshape(-1, len(names)).T
    return dict(zip(names, columns, strict=True))
