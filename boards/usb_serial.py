"""The baud rates that a board's FTDI chip can make (FTDI's AN232B-05 and AN_120)."""

from trispike.support.errors import InputError

FASTEST_BAUD = {"FT231X": 3_000_000, "FT2232H": 12_000_000}
# The FPGA's own divider may be 2% off, and a link bears 3% between its ends.
MAX_RATE_ERROR = 0.01
LARGEST_DIVISOR = 2**14


def check_baud(chip: str, baud: int) -> None:
    """Refuses any other rate: the chip would silently take the nearest, and garble every byte."""
    # A divisor is 1, 1.5, or from 2 up in eighths.
    divisors = (1, 1.5, *(eighths / 8 for eighths in range(16, 8 * LARGEST_DIVISOR)))
    rates = [FASTEST_BAUD[chip] / divisor for divisor in divisors]
    if any(abs(rate / baud - 1) <= MAX_RATE_ERROR for rate in rates):
        return
    below = max(rate for rate in rates if rate < baud)
    above = min(rate for rate in rates if rate > baud)
    raise InputError(
        f"the board's USB chip, an {chip}, cannot make hardware.baud = {baud}; "
        f"it can make {below:.0f} or {above:.0f}"
    )
