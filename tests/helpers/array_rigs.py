"""Designs, networks and images for the array's tests. Each RTL design costs a compilation."""

import os
import select
import threading
from contextlib import contextmanager
from functools import cache

import numpy as np

from trispike.boards.catalogue import target_of
from trispike.datasets.splits import scoring_set
from trispike.flow.train import train
from trispike.host.array import Instrument
from trispike.host.array_link import LinkController
from trispike.host.driver import Driver
from trispike.lab.array.station import layout_of
from trispike.lab.array.virtual import virtual_array
from trispike.model.design.file import changed, load_design
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.sim.array.board import NO_DEFECTS, array_board

DIGITS = ("0", "1", "4", "7")


def preset(**keys):
    return changed(load_design("array-6x6"), {"array": keys})


def hybrid(**keys):
    """Another size, two gates a cell, tight limits, and neurons that do not fill the last tile."""
    array = {
        **{"rows": 2, "columns": 3, "gates_per_cell": 2, "device": "seo-hybrid", "read_v": 0.5},
        **{"potentiate_v": 1, "depress_v": -1, "min_gate_v": -1.5, "max_gate_v": 1.5},
        **{"gate_gain": 1, "crossing_s": 4, "full_swing_s": 3, "recover_s": 0.01, "hold_s": 1},
        **{"max_pulses": 300, "max_light_s": 0.2, "settle_s": 1.5e-4, "max_current_a": 1e-6},
    }
    network = {"inputs": 5, "neurons": 4, "classes": 3}
    return changed(load_design("array-6x6"), {"array": array | keys, "network": network})


@cache
def digits():
    """A network for the preset that has learnt four digits, and held-out images."""
    design = changed(preset(), {"training": {"epochs": 5}})
    network = train(design, "excerpt", classes=DIGITS).network
    return network, scoring_set("excerpt", design, network.history, limit=80)


def weights(design, seed=0):
    return np.random.default_rng(seed).random((design.array.rows, design.array.columns))


@contextmanager
def bare_board(design, defects=NO_DEFECTS, **options):
    """The RTL and its instrument, without the self-test that `open_station` runs."""
    plan, layout = quantise(design), layout_of(design)
    analog = virtual_array(design)
    with array_board(target_of(design), analog, defects=defects, **options) as board:
        driver = Driver(board, plan, initial_state(design, plan.structure))
        yield (
            board,
            Instrument(LinkController(driver.link, layout, lambda: board.wait(0.5)), layout),
        )


@contextmanager
def serial_board(design, each_turn=lambda board: None):
    """The RTL behind a pseudo-terminal, which stands for a real board. Yields it and its port."""
    done, (near, far) = threading.Event(), os.openpty()

    def serve(board):
        while not done.is_set():
            if select.select([near], [], [], 0.002)[0]:
                board.write(os.read(near, 4096))
            board.wait(0.05)
            os.write(near, board.read())
            each_turn(board)

    with array_board(target_of(design), virtual_array(design)) as board:
        server = threading.Thread(target=serve, args=(board,))
        server.start()
        try:
            yield board, os.ttyname(far)
        finally:
            done.set()
            server.join()
            os.close(near)
            os.close(far)


def is_safe(board):
    outputs = board.outputs
    return outputs["enable_n"] == 1 and outputs["light"] == 0
