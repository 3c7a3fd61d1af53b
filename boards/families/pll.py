"""The usual kind of PLL: an oscillator at a multiple of the crystal's rate, and a divider."""

from typing import NamedTuple

REFERENCE_HZ = 25e6  # a faster crystal is divided to about this, for finer steps
DIVIDERS = range(1, 129)


class Setting(NamedTuple):
    """The clock is the crystal's rate over `crystal_divider`, times `multiple`, over `divider`."""

    crystal_divider: int
    multiple: int
    divider: int
    oscillator_hz: float

    @property
    def crystal_hz(self) -> float:
        return self.oscillator_hz / self.multiple * self.crystal_divider


def divided_clocks(
    crystal_hz: float, oscillator_range_hz: tuple[float, float], multiples: range
) -> dict[float, Setting]:
    """Every rate that such a PLL can make, and its setting."""
    low_hz, high_hz = oscillator_range_hz
    crystal_divider = max(1, int(crystal_hz // REFERENCE_HZ))
    reference_hz = crystal_hz / crystal_divider
    usable = [n for n in multiples if low_hz <= n * reference_hz <= high_hz]
    # Of settings with equal rates the last one stays: the nearest to the oscillator's middle.
    usable.sort(key=lambda n: -abs(2 * n * reference_hz - low_hz - high_hz))
    return {
        reference_hz * n / divider: Setting(crystal_divider, n, divider, reference_hz * n)
        for n in usable
        for divider in DIVIDERS
    }
