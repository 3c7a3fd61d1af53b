"""From a design's [array] values to those of real parts, or to the reason why none will do."""

import math
from typing import NamedTuple

import numpy as np

from trispike.boards.circuit.parts import GATE_SWITCH, LINE_SWITCH, READ_AMPLIFIER
from trispike.model.array.circuit import Circuit
from trispike.model.array.section import ArraySection
from trispike.support.errors import InputError

E12 = (10, 12, 15, 18, 22, 27, 33, 39, 47, 56, 68, 82)
E24 = (*E12, 11, 13, 16, 20, 24, 30, 36, 43, 51, 62, 75, 91)
E96 = tuple(round(10 ** (1 + step / 96), 1) for step in range(96))
RESISTORS_OHM = np.unique(np.round(np.outer(10.0 ** np.arange(7), (*E24, *E96)) / 10, 2))
CAPACITORS_F = [digits * 10.0**power for power in (-13, -12, -11, -10) for digits in E12] + [10e-9]

GATE_SUPPLIES_V = (12.0, 15.0)  # the second leaves a tenth to the ADG1434's limit of 16.5 V
HEADROOM_V = 1.0  # between the gate amplifier's output and its supply
LEAST_GAIN = 1.5  # of that amplifier. For less, it gets a gain of 2 and a divider before it.
GATE_INPUT_OHM = 10e3

LINE_SWITCH_OHM = 10.0  # assumed, as the TMUX1134's most at 3.3 V
LARGEST_DROP = 0.01  # of the read voltage, in the switches of a column at full scale
LARGEST_FEEDBACK_OHM = 10e6
READ_BANDWIDTH_HZ = 20e6  # the OPA2320's
COLUMN_F = 200e-12  # assumed: the switches, the socket and the array, at the amplifier's input
LEAST_SETTLE_S = 10e-6  # for the reference to recover from the switches' charge
SETTLE_TIME_CONSTANTS = 10


class Values(NamedTuple):
    gate_supply_v: float
    """Either side of ground."""
    gain_ohm: tuple[float, float]
    """From the gate amplifier's output to its inverting input, and from there to the reference."""
    attenuator_ohm: float | None
    """From its other input to the reference."""
    feedback_ohm: tuple[float, ...]
    """One resistor, or two in series."""
    feedback_f: float


def values_of(section: ArraySection) -> Values:
    gain, attenuator_ohm = section.gate_gain, None
    if gain < LEAST_GAIN:
        attenuator_ohm = nearest_ohm(GATE_INPUT_OHM * gain / (2 - gain))
        gain *= 1 + GATE_INPUT_OHM / attenuator_ohm
    return Values(
        _gate_supply_v(section),
        _pair_with_ratio(gain - 1),
        attenuator_ohm,
        _feedback_ohm(section),
        _feedback_f(section),
    )


def nearest_ohm(ohm: float) -> float:
    return float(RESISTORS_OHM[np.argmin(np.abs(np.log(RESISTORS_OHM / ohm)))])


def _pair_with_ratio(ratio: float) -> tuple[float, float]:
    lowers = [float(ohm) for ohm in RESISTORS_OHM if 10e3 <= ohm <= 20e3]
    pairs = [(nearest_ohm(ratio * lower), lower) for lower in lowers]
    return min(pairs, key=lambda pair: round(abs(pair[0] / pair[1] - ratio), 9))


def _gate_supply_v(section: ArraySection) -> float:
    """The DAC starts at one end of its range, so the whole range counts, whatever the limits."""
    reference_v = section.supply_v / 2
    highest_v = reference_v * (1 + section.gate_gain)
    for supply_v in GATE_SUPPLIES_V:
        if highest_v + HEADROOM_V <= supply_v:
            return supply_v
    most_gain = math.floor(10 * ((GATE_SUPPLIES_V[-1] - HEADROOM_V) / reference_v - 1)) / 10
    raise InputError(
        f"array.gate_gain = {section.gate_gain:g} swings the gates by "
        f"±{section.gate_gain * reference_v:.3g} V, which no listed part can switch: on supplies "
        f"of ±{GATE_SUPPLIES_V[-1]:g} V the {GATE_SWITCH.name} allows a gain of {most_gain:g}, "
        f"or ±{most_gain * reference_v:.3g} V"
    )


def _feedback_ohm(section: ArraySection) -> tuple[float, ...]:
    wanted_ohm, circuit = section.feedback_ohm, Circuit(section)
    if wanted_ohm > LARGEST_FEEDBACK_OHM:
        raise InputError(
            f"array.feedback_ohm = {wanted_ohm:g} is more than the largest listed resistor, "
            f"{LARGEST_FEEDBACK_OHM:g} ohm; raise array.read_v or array.averages instead"
        )
    # All of a column's current passes its own switch, and a share of it each row's.
    column_a = circuit.overrange * circuit.step_a
    drop = column_a * LINE_SWITCH_OHM * (1 + 1 / section.rows) / section.read_v
    if drop > LARGEST_DROP:
        raise InputError(
            f"array.feedback_ohm = {wanted_ohm:g} reads up to {column_a:.3g} A, at which the "
            f"{LINE_SWITCH.name} switches would drop more than {LARGEST_DROP:.0%} of array.read_v; "
            f"raise either, or set array.max_current_a below {column_a * LARGEST_DROP / drop:.3g}"
        )
    first_ohm = float(RESISTORS_OHM[wanted_ohm >= RESISTORS_OHM][-1])
    rest_ohm = wanted_ohm - first_ohm
    is_close = rest_ohm < max(1e-4 * wanted_ohm, RESISTORS_OHM[0] / 2)
    return (first_ohm,) if is_close else (first_ohm, nearest_ohm(rest_ohm))


def _feedback_f(section: ArraySection) -> float:
    """The largest capacitor that settles in time. With too small a one, the amplifier rings."""
    ohm = section.feedback_ohm
    stable_f = math.sqrt(COLUMN_F / (math.pi * ohm * READ_BANDWIDTH_HZ))
    least_f = next(farad for farad in CAPACITORS_F if farad >= stable_f)
    least_s = max(LEAST_SETTLE_S, SETTLE_TIME_CONSTANTS * ohm * least_f)
    settle_s = section.settle_s * (1 + 1e-9)  # so that a float's rounding error refuses nothing
    if settle_s < least_s:
        raise InputError(
            f"array.settle_s = {section.settle_s:g} is too short for the {READ_AMPLIFIER.name} "
            f"with array.feedback_ohm = {ohm:g}; it must be at least {least_s:.6g}"
        )
    return max(f for f in CAPACITORS_F if SETTLE_TIME_CONSTANTS * ohm * f <= settle_s)
