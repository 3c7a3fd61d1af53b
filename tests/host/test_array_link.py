"""The path to a real board, through a pseudo-terminal with the virtual one behind it."""

import os
import select
import threading

import numpy as np
from array_rigs import hybrid

from trispike.boards.catalogue import target_of
from trispike.sim.array.board import array_board
from trispike.tasks.array.bench import virtual_array
from trispike.tasks.array.lab import scan


def test_a_scan_over_a_serial_port():
    design, done, (near, far) = hybrid(), threading.Event(), os.openpty()

    def serve(board):
        while not done.is_set():
            if select.select([near], [], [], 0.005)[0]:
                board.write(os.read(near, 4096))
            board.wait(0.005)
            os.write(near, board.read())

    with array_board(target_of(design), virtual_array(design.array)) as board:
        server = threading.Thread(target=serve, args=(board,))
        server.start()
        try:
            found_s = scan(design, on=os.ttyname(far))
        finally:
            done.set()
            server.join()
            os.close(near)
            os.close(far)
    np.testing.assert_equal(found_s, scan(design))
