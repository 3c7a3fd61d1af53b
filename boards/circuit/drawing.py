"""Symbols and wires on a sheet, in millimetres from its top left corner.

Only places are chosen by the caller. Names, values and nets come from the circuit, and a wire
between two pins of different nets is refused.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from trispike.boards.circuit.netlist import Placed

Point = tuple[float, float]
Terminal = tuple[str, str]
"""A part's role, and the name of one of its pins."""

WIDTH_MM, HEIGHT_MM, MARGIN_MM = 420, 297, 8  # A3
LEFT, RIGHT, UP, DOWN = (-1.0, 0.0), (1.0, 0.0), (0.0, -1.0), (0.0, 1.0)
PITCH_MM, LEAD_MM = 5, 5
SYMBOL_COLOUR, WIRE_COLOUR, NET_COLOUR, NOTE_COLOUR = "#8b1a1a", "#14692e", "#123f9b", "#555555"
SMALL_PT, NORMAL_PT, HEADING_PT = 6.5, 8, 12


class Sheet:
    def __init__(self, title: str, placed: Mapping[str, Placed]) -> None:
        self.title, self._placed = title, placed
        self.figure = Figure(figsize=(WIDTH_MM / 25.4, HEIGHT_MM / 25.4))
        self._axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH_MM), ylim=(HEIGHT_MM, 0))
        self._axes.set_axis_off()
        self.ends: dict[Terminal, tuple[Point, Point]] = {}
        """Where each drawn pin ends, and which way it points."""
        self._strokes: list[Sequence[Point]] = []
        self._bodies: list[Sequence[Point]] = []
        self._wires: list[tuple[str, list[Point]]] = []
        self._wired: set[Terminal] = set()
        self._labels: list[tuple[str, Point]] = []

    def text(self, at: Point, text: str, size_pt: float = NORMAL_PT, **style: Any) -> None:
        style.setdefault("va", "center")
        self._axes.text(*at, text, fontsize=size_pt, parse_math=False, **style)

    def heading(self, at: Point, title: str, note: str = "") -> None:
        self.text(at, title, HEADING_PT, weight="bold")
        self.text((at[0], at[1] + 4), note, va="top", color=NOTE_COLOUR, linespacing=1.4)

    def passive(self, role: str, start: Point, towards: Point = RIGHT) -> None:
        """A resistor, capacitor or diode, 15 mm long, with its pin 1 at `start`."""
        reference, part, _ = self._placed[role]

        def at(along: float, across: float = 0) -> Point:
            dx, dy = towards
            return start[0] + along * dx + across * dy, start[1] + along * dy + across * dx

        if part.prefix == "R":
            self._bodies.append([at(4, -1.3), at(11, -1.3), at(11, 1.3), at(4, 1.3)])
            body = 4.0, 11.0
        elif part.prefix == "C":
            self._strokes += [[at(along, -2.2), at(along, 2.2)] for along in (6.7, 8.3)]
            body = 6.7, 8.3
        else:
            self._bodies.append([at(5.8), at(9.2, -2), at(9.2, 2)])
            self._strokes.append([at(5.8, -2), at(5.8, 2)])
            body = 5.8, 9.2
        self._strokes += [[at(0), at(body[0])], [at(body[1]), at(15)]]
        first, second = part.pins
        self.ends[role, first] = at(0), (-towards[0], -towards[1])
        self.ends[role, second] = at(15), towards
        x, y = at(7.5)
        if towards in (LEFT, RIGHT):
            self.text((x, y - 4.2), f"{reference} {part.name}", ha="center")
        else:
            self.text((x + 3.2, y), f"{reference}\n{part.name}")

    def box(
        self, role: str, corner: Point, width_mm: float, left: Sequence[str], right: Sequence[str]
    ) -> None:
        """A chip or a connector. An empty name leaves a gap."""
        x, y = corner
        height_mm = PITCH_MM * (max(len(left), len(right)) + 1)
        far_x, far_y = x + width_mm, y + height_mm
        self._bodies.append([(x, y), (far_x, y), (far_x, far_y), (x, far_y)])
        self._name(role, (x + width_mm / 2, y - 3))
        for names, edge, side in ((left, x, LEFT), (right, far_x, RIGHT)):
            for row, name in enumerate(names, 1):
                if name:
                    self._pin((role, name), (edge, y + row * PITCH_MM), side)
                if name and not name.isdecimal():
                    at = edge - side[0], y + row * PITCH_MM
                    self.text(at, name, SMALL_PT, ha="left" if side == LEFT else "right")

    def amplifier(self, role: str, output: Point, unit: str = "", powered: bool = True) -> None:
        """Its inputs end 30 mm before `output`: the inverting one 5 mm above, the other below."""
        x, y = output[0] - LEAD_MM, output[1]
        self._bodies.append([(x, y), (x - 20, y - 10), (x - 20, y + 10)])
        self._pin((role, f"OUT{unit}"), (x, y), RIGHT)
        for sign, offset in (("-", -5), ("+", 5)):
            self._pin((role, f"{sign}IN{unit}"), (x - 20, y + offset), LEFT)
            self.text((x - 17.5, y + offset), sign.replace("-", "\u2212"), HEADING_PT, ha="center")
        if powered:
            self._pin((role, "V+"), (x - 10, y - 5), UP)
            self._pin((role, "V-"), (x - 10, y + 5), DOWN)
        self._name(role, (x + 6, y + 8), unit)

    def changeover(self, role: str, channel: int, corner: Point) -> None:
        """One channel of a switch, drawn at rest."""
        x, y = corner
        self._bodies.append([(x, y), (x + 16, y), (x + 16, y + 18), (x, y + 18)])
        self._name(role, (x + 8, y - 3), "ABCD"[channel - 1])
        for name, down_mm in ((f"S{channel}A", 3), (f"S{channel}B", 9), (f"SEL{channel}", 15)):
            self._pin((role, name), (x, y + down_mm), LEFT)
        self._pin((role, f"D{channel}"), (x + 16, y + 6), RIGHT)
        self._strokes += [
            [(x, y + 3), (x + 5, y + 3)],
            [(x, y + 9), (x + 5, y + 9), (x + 12, y + 6), (x + 16, y + 6)],
        ]
        self._axes.plot([x, x + 8.5, x + 8.5], [y + 15, y + 15, y + 7.5], ":", color=SYMBOL_COLOUR)

    def transistor(self, role: str, gate: Point) -> None:
        """An n-channel MOSFET. Its drain ends 12 mm right of `gate` and 10 mm above it."""
        x, y = gate
        self._pin((role, "G"), (x + LEAD_MM, y), LEFT)
        self._pin((role, "D"), (x + 12, y - 5), UP)
        self._pin((role, "S"), (x + 12, y + 5), DOWN)
        self._strokes += [
            [(x + 5, y - 3.5), (x + 5, y + 3.5)],
            [(x + 6.5, y - 4.5), (x + 6.5, y + 4.5)],
            [(x + 6.5, y - 3.5), (x + 12, y - 3.5), (x + 12, y - 5)],
            [(x + 6.5, y + 3.5), (x + 12, y + 3.5)],
            [(x + 6.5, y), (x + 12, y), (x + 12, y + 5)],
            [(x + 9, y - 1), (x + 6.5, y), (x + 9, y + 1)],
        ]
        self._name(role, (x + 25, y))

    def wire(self, *stops: Any, label: Point | None = None) -> None:
        """Through terminals and points, first across and then up or down to each next one.

        With `label`, the wire ends in its net's name, which points that way.
        """
        terminals = [stop for stop in stops if isinstance(stop[0], str)]
        nets = {self._net(terminal) for terminal in terminals}
        net = nets.pop()
        assert net and not nets, f"{terminals} are not on one net"
        points = [self.ends[stop][0] if stop in terminals else stop for stop in stops]
        path = points[:1]
        for point in points[1:]:
            path += [(point[0], path[-1][1]), point]
        self._wires.append((net, list(dict.fromkeys(path))))
        self._wired.update(terminals)
        if label:
            self._label(net, path[-1], label)

    def finish(self, footer: str) -> None:
        """Names the net at every pin that has no wire, and draws it all."""
        for terminal, (point, side) in self.ends.items():
            if terminal not in self._wired:
                self._label(self._net(terminal), point, side)
        self._check_wires()
        left, right, bottom = MARGIN_MM, WIDTH_MM - MARGIN_MM, HEIGHT_MM - MARGIN_MM
        frame = [(left, MARGIN_MM), (right, MARGIN_MM), (right, bottom), (left, bottom)]
        rules = [[*frame, frame[0]], [(left, bottom - 9), (right, bottom - 9)]]
        self.text((left + 3, bottom - 4.5), self.title, HEADING_PT, weight="bold")
        self.text((right - 3, bottom - 4.5), footer, ha="right")
        for collection in (
            PolyCollection(self._bodies, facecolor="#fffbe6", edgecolor=SYMBOL_COLOUR),
            LineCollection(self._strokes, color=SYMBOL_COLOUR),
            LineCollection([path for _, path in self._wires], color=WIRE_COLOUR),
            LineCollection(rules, color="black"),
        ):
            collection.set_linewidth(1)
            self._axes.add_collection(collection, autolim=False)
        if junctions := self._junctions():
            self._axes.plot(*zip(*junctions, strict=True), "o", markersize=3.5, color=WIRE_COLOUR)

    def _net(self, terminal: Terminal) -> str | None:
        return self._placed[terminal[0]].nets[terminal[1]]

    def _name(self, role: str, at: Point, unit: str = "") -> None:
        reference, part, _ = self._placed[role]
        self.text(at, f"{reference}{unit} {part.name}", ha="center", weight="bold")

    def _pin(self, terminal: Terminal, root: Point, side: Point) -> None:
        end = root[0] + LEAD_MM * side[0], root[1] + LEAD_MM * side[1]
        self._strokes.append([root, end])
        self.ends[terminal] = end, side
        number = list(self._placed[terminal[0]].part.pins).index(terminal[1]) + 1
        x, y = (root[0] + end[0]) / 2, (root[1] + end[1]) / 2
        at = (x, y - 1.4) if side in (LEFT, RIGHT) else (x + 1.6, y)
        self.text(at, str(number), SMALL_PT, ha="center", color=SYMBOL_COLOUR)

    def _label(self, net: str | None, at: Point, side: Point) -> None:
        x, y = at
        if net is None:
            self._strokes += [[(x - 1, y - sign), (x + 1, y + sign)] for sign in (-1, 1)]
            return
        self._labels.append((net, at))
        if net == "GND" and side == DOWN:
            bars = enumerate((2.4, 1.5, 0.6))
            self._strokes += [[(x - half, y + row), (x + half, y + row)] for row, half in bars]
        else:
            align = {LEFT: "right", RIGHT: "left"}.get(side, "center")
            self.text((x + 0.8 * side[0], y + 2.2 * side[1]), net, ha=align, color=NET_COLOUR)

    def _check_wires(self) -> None:
        """Wires that touch are of one net. A piece of wire has its net's name, or all its pins."""
        pieces: list[tuple[str, list[list[Point]]]] = []
        for net, path in self._wires:
            touched = [piece for piece in pieces if any(_touch(path, old) for old in piece[1])]
            assert all(other == net for other, _ in touched), f"{net} touches another net"
            pieces = [piece for piece in pieces if piece not in touched]
            pieces.append((net, [path, *(old for _, paths in touched for old in paths)]))
        pins = defaultdict[str | None, list[Terminal]](list)
        for role, placed in self._placed.items():
            for name, on in placed.nets.items():
                pins[on].append((role, name))
        for net, paths in pieces:
            points = {point for path in paths for point in path}
            is_named = any((net, point) in self._labels for point in points)
            is_whole = all(pin in self.ends and self.ends[pin][0] in points for pin in pins[net])
            assert is_named or is_whole, f"a wire of {net} needs a label"

    def _junctions(self) -> list[Point]:
        """Where wires and pins leave a point in three directions or more."""
        ways = defaultdict[Point, set[Point]](set)
        for terminal in self._wired:
            point, (dx, dy) = self.ends[terminal]
            ways[point].add((-dx, -dy))
        for net, path in self._wires:
            for point in {point for other, each in self._wires if other == net for point in each}:
                for segment in pairwise(path):
                    if _lies_on(point, segment):
                        ways[point] |= {_direction(point, end) for end in segment if end != point}
        return [point for point, leaving in ways.items() if len(leaving) > 2]


def _direction(start: Point, end: Point) -> Point:
    return _sign(end[0] - start[0]), _sign(end[1] - start[1])


def _sign(value: float) -> float:
    return math.copysign(1, value) if value else 0.0


def _lies_on(point: Point, segment: tuple[Point, Point]) -> bool:
    """The segment runs along an axis."""
    return all(min(ends) <= at <= max(ends) for at, *ends in zip(point, *segment, strict=True))


def _touch(first: list[Point], second: list[Point]) -> bool:
    """Whether a corner or an end of one wire lies on the other. To cross is not to touch."""
    return any(
        _lies_on(point, segment)
        for points, path in ((first, second), (second, first))
        for point in points
        for segment in pairwise(path)
    )
