"""What real resistors make of the front end, and how a calibration finds that out."""

from typing import NamedTuple

import numpy as np

from trispike.model.array.circuit import DAC_BITS, DAC_MIDDLE, Circuit
from trispike.model.array.section import ArraySection


class Stages(NamedTuple):
    """The true values of a virtual front end, which no instrument sees."""

    reference_error_v: float
    """How far the reference lies above half the supply. The read voltage is that much less."""
    feedback_ohm: float
    gate_gain: float


class Calibration(NamedTuple):
    read_v: float
    feedback_ohm: float


def stages_of(section: ArraySection) -> Stages:
    """The worst board: every resistor is at an end of its tolerance, and the seed picks which.

    The two resistors of the reference are at opposite ends, and so are those of the gate's gain.
    """
    signs = np.random.default_rng([section.seed, 2]).choice((-1, 1), 3)
    reference, feedback, gain = (signs * section.resistor_tolerance).tolist()
    ratio_error = (1 + gain) / (1 - gain) - 1
    return Stages(
        reference_error_v=section.supply_v / 2 * reference,
        feedback_ohm=section.feedback_ohm * (1 + feedback),
        gate_gain=section.gate_gain + abs(section.gate_gain - 1) * ratio_error,
    )


def solve_calibration(
    circuit: Circuit, across_v_per_s: float, to_ground_v_per_s: float, monitor_v: float
) -> Calibration:
    """Finds the read voltage and the gain from the meter's volts for each siemens of two resistors.

    A resistor in a cell gives (DAC - REF) * gain, in which the two errors cannot be told apart.
    One from a column to ground gives REF * gain. The sum is DAC * gain, and the monitor tells DAC.
    """
    supply_v = monitor_v / circuit.monitor_share(gate_code=0)
    dac_v = supply_v * (DAC_MIDDLE + circuit.read_code) / (1 << DAC_BITS)
    feedback_ohm = (across_v_per_s + to_ground_v_per_s) / dac_v
    return Calibration(across_v_per_s / feedback_ohm, feedback_ohm)
