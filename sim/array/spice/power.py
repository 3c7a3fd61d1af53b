"""What the devices see while the supplies come and go."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from trispike.boards.array_build import SIGNALS
from trispike.boards.circuit.description import FrontEnd
from trispike.model.array.circuit import DAC_BITS, DAC_MIDDLE, Circuit
from trispike.model.array.section import ArraySection
from trispike.sim.array.spice.deck import (
    Socket,
    circuit_lines,
    code_node,
    latch_node,
    source,
    transient,
)

# The strongest current out of an unconfigured FPGA's pin. The manual has the sources.
FPGA_PULL_A = {"iCE40": 128e-6, "ECP5": -150e-6}
LIGHT_OFF_V = 0.4  # below a transistor's threshold, not merely a logic low
SUPPLIES = ("VCC", "VPOS", "VNEG")
RAMP_S = 1e-3
DWELL_S = 0.3  # for a rail that is left open to run down
FPGA_BOARD_OHM = 330  # assumed: the load on VCC once it is unplugged
OPEN_CELL_S = 1e-12  # cells that do not conduct hold nothing in place
# Millivolts are enough here.
TOLERANCES = ".options abstol=1e-7 vntol=1e-4 chgtol=1e-12 pivrel=0.1"

Event = tuple[Sequence[str], bool]
"""Some supplies, which come on (True) or go off together."""


class Exposure(NamedTuple):
    """The extremes over all cells and all times."""

    lowest_gate_v: float
    """From a gate to a source or a drain."""
    highest_gate_v: float
    channel_v: float
    """The size of the voltage between a drain and a source."""
    light_v: float

    def excesses(self, section: ArraySection, channel_margin_v: float = 0.0) -> list[str]:
        most_channel_v = section.read_v + channel_margin_v
        found = (
            (self.lowest_gate_v < section.min_gate_v, f"a gate at {self.lowest_gate_v:.2f} V"),
            (self.highest_gate_v > section.max_gate_v, f"a gate at {self.highest_gate_v:.2f} V"),
            (self.channel_v > most_channel_v, f"{self.channel_v:.3f} V across a cell"),
            (self.light_v > LIGHT_OFF_V, f"the light's pin at {self.light_v:.2f} V"),
        )
        return [text for is_beyond, text in found if is_beyond]


def worst_of(exposures: Iterable[Exposure]) -> Exposure:
    lowest_v, highest_v, channel_v, light_v = zip(*exposures, strict=True)
    return Exposure(min(lowest_v), max(highest_v), max(channel_v), max(light_v))


def every_order(supplies: Sequence[str] = SUPPLIES) -> list[list[Event]]:
    """On and then off: in each order, and all at once."""
    orders = [[[name] for name in order] for order in permutations(supplies)] + [[list(supplies)]]
    sequences: list[list[Event]] = []
    for order in orders:
        coming_on = [(group, True) for group in order]
        going_off = [(group, False) for group in order]
        sequences.append([*coming_on, *going_off])
    return sequences


def without_bitstream(front_end: FrontEnd, fpga: str) -> Exposure:
    """The worst start: both DACs at code 0, and every switch selected in the 74HC595s."""
    pull_a = FPGA_PULL_A[fpga]
    lines = [source(code_node(net), [(0, 0)]) for net in ("GATE_DIN", "READ_DIN")]
    for signal in map(str.upper, SIGNALS):
        ends = f"VCC {signal}" if pull_a > 0 else f"{signal} 0"
        across = ends.replace(" ", ", ")
        lines.append(f"Bpull_{signal} {ends} I={abs(pull_a)} * tanh(v({across}) / 0.3)")
        lines.append(f"Cpin_{signal} {signal} 0 5p")
    selected = range(Circuit(front_end.section).chain_bits)
    return worst_of(_exposure(front_end, lines, selected, events) for events in every_order())


def while_reading(front_end: FrontEnd) -> Exposure:
    """The gate supplies come and go while a bitstream holds every row at the read voltage."""
    circuit, full = Circuit(front_end.section), 1 << DAC_BITS
    lines = [
        source(code_node("GATE_DIN"), [(0, DAC_MIDDLE / full)]),
        source(code_node("READ_DIN"), [(0, (DAC_MIDDLE + circuit.read_code) / full)]),
        source("ENABLE_N", [(0, 0)]),
    ]
    rows = range(front_end.section.rows)
    return worst_of(
        _exposure(front_end, lines, rows, [(["VCC"], True), *events, (["VCC"], False)])
        for events in every_order(["VPOS", "VNEG"])
    )


def _exposure(
    front_end: FrontEnd, drivers: list[str], selected: range, events: Sequence[Event]
) -> Exposure:
    section = front_end.section
    socket = Socket(np.full((section.rows, section.columns), OPEN_CELL_S))
    places = range(Circuit(section).chain_bits)
    lines = [
        *circuit_lines(front_end, socket),
        TOLERANCES,
        *drivers,
        *(source(latch_node(place), [(0, place in selected)]) for place in places),
        *_supply_lines(front_end, events),
    ]
    duration_s = (2 * len(events) + 1) * DWELL_S
    found = transient(lines, duration_s, DWELL_S / 10, [*front_end.lines, "LIGHT"])
    return _extremes(front_end, found)


def _supply_lines(front_end: FrontEnd, events: Sequence[Event]) -> Iterable[str]:
    """The events happen twice: a supply that goes off is first pulled to 0 V, then left open."""
    gate_v = front_end.values.gate_supply_v
    for name, full_v in zip(SUPPLIES, (front_end.section.supply_v, gate_v, -gate_v), strict=True):
        wanted_v, joined = [(0.0, 0.0)], [(0.0, 1.0)]
        for number, (names, is_on) in enumerate([*events, *events], 1):
            if name not in names:
                continue
            start_s = number * DWELL_S
            is_left_open = number > len(events) and not is_on
            # It is unplugged before its source falls, and plugged in before that rises.
            joined += [(start_s - RAMP_S, joined[-1][1]), (start_s, not is_left_open)]
            wanted_v += [(start_s, wanted_v[-1][1]), (start_s + RAMP_S, full_v if is_on else 0.0)]
        yield source(f"{name}_wanted", wanted_v)
        yield source(f"{name}_joined", joined)
        yield f"B{name} 0 {name} I=v({name}_wanted, {name}) * v({name}_joined)"
    yield f"Rboard VCC 0 {FPGA_BOARD_OHM}"


def _extremes(front_end: FrontEnd, found: Mapping[str, np.ndarray]) -> Exposure:
    """Every gate is compared with every row and column, not only with its own."""
    rows, columns = front_end.section.rows, front_end.section.columns
    lines_v = np.array([found[line] for line in front_end.lines])
    channels_v, gates_v = lines_v[: rows + columns], lines_v[rows + columns :]
    return Exposure(
        float((gates_v.min(axis=0) - channels_v.max(axis=0)).min()),
        float((gates_v.max(axis=0) - channels_v.min(axis=0)).max()),
        float(np.abs(channels_v[:rows, None] - channels_v[None, rows:]).max()),
        float(found["LIGHT"].max()),
    )
