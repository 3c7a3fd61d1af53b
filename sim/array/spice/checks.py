"""`array circuit --simulate`: every simulation of the front end, and its verdict."""

from typing import NamedTuple

from trispike.boards.circuit.description import FrontEnd
from trispike.sim.array.spice.deck import Corner
from trispike.sim.array.spice.power import (
    FPGA_PULL_A,
    Exposure,
    while_reading,
    without_bitstream,
    worst_of,
)
from trispike.sim.array.spice.signals import Response, response
from trispike.support.progress import Progress, no_progress

LARGEST_ERROR = 0.01
SWITCHING_V = 0.025  # beyond the read voltage: a switch's charge, on a line that it lets go


class Simulated(NamedTuple):
    power: Exposure
    """In every order of the supplies, with either FPGA unconfigured."""
    gate_supplies_lost: Exposure
    """In the middle of a reading."""
    exact: Response
    at_limits: Response
    """The worst of the two corners in which every part is at an end of its tolerance."""
    failures: list[str]


def simulate(front_end: FrontEnd, progress: Progress = no_progress) -> Simulated:
    section = front_end.section
    corners = [Corner(sign) for sign in (0, -1, 1)]
    exposures: list[Exposure] = []
    responses: list[Response] = []
    total = len(FPGA_PULL_A) + len(corners) + 1
    for fpga in FPGA_PULL_A:
        exposures.append(without_bitstream(front_end, fpga))
        progress("Simulating", len(exposures), total)
    for corner in corners:
        responses.append(response(front_end, corner))
        progress("Simulating", len(exposures) + len(responses), total)
    lost = while_reading(front_end)

    power = worst_of(exposures)
    exact, low, high = responses
    at_limits = Response(*(max(pair) for pair in zip(low, high, strict=True)))
    failures = [f"a power sequence puts {text}" for text in power.excesses(section)]
    failures += [
        f"losing a gate supply puts {text}" for text in lost.excesses(section, SWITCHING_V)
    ]
    if (settle_s := max(exact.settle_s, at_limits.settle_s)) > section.settle_s:
        failures.append(f"a reading needs {settle_s:.3g} s to settle, more than array.settle_s")
    if (error := max(exact.cell_error, exact.column_error)) > LARGEST_ERROR:
        failures.append(f"with exact parts a reading is {error:.1%} off the golden model's")
    if at_limits.calibrated_error > LARGEST_ERROR:
        failures.append(f"a calibrated reading is {at_limits.calibrated_error:.1%} off")
    return Simulated(power, lost, exact, at_limits, failures)
