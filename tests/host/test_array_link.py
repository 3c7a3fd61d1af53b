"""The path to a real board, through a pseudo-terminal with the virtual one behind it."""

import numpy as np
from array_rigs import hybrid, serial_board

from trispike.lab.array.scanning import scan


def test_a_scan_over_a_serial_port():
    with serial_board(hybrid()) as (_, port):
        found = scan(hybrid(), on=port)
    np.testing.assert_equal(found, scan(hybrid()))
