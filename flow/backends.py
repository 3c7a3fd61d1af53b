"""`--on`: the model, the virtual board or a real one, behind one interface."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from trispike.datasets.inputs import stimuli
from trispike.host.datagram_link import DatagramLink
from trispike.host.driver import Driver
from trispike.host.link import Link, SerialLink, Transport
from trispike.host.serial_port import serial_transport
from trispike.host.udp import is_udp, udp_link
from trispike.model.design.keys import Design
from trispike.model.network.golden import Backend, GoldenModel
from trispike.model.network.state import State, initial_state
from trispike.model.plan.quantise import quantise

# Samples in a batch.
SLOW_BATCH = 10  # on the sequential engine
USUAL_BATCH = 500
FAST_BATCH = 4000  # over Ethernet, or in the model with a small network
SPIKES_A_BATCH = 1 << 18  # input spikes, where samples are events
UPDATES_A_BATCH = 1 << 27  # of neurons, which take the model some tenths of a second


def batch_size(core: Backend, inputs: np.ndarray) -> int:
    """How many samples to present at once.

    Few enough for the progress bar to move, and otherwise many: between two batches the link and
    the model's threads stand idle.
    """
    if isinstance(core, Driver) and core.is_sequential:
        return SLOW_BATCH
    if inputs.ndim == 1:  # not images, but an object for each sample
        usual_spikes = np.mean([len(each[0]) for each in stimuli(inputs[:SLOW_BATCH])])
        return int(np.clip(SPIKES_A_BATCH // (usual_spikes + 1), 1, USUAL_BATCH))
    if isinstance(core, GoldenModel):
        neurons = sum(layer.neurons for layer in core.plan.structure.layers)
        fitting = UPDATES_A_BATCH // (neurons * core.plan.shared.steps)
        return int(np.clip(fitting, USUAL_BATCH, FAST_BATCH))
    is_on_ethernet = isinstance(core, Driver) and isinstance(core.link, DatagramLink)
    return FAST_BATCH if is_on_ethernet else USUAL_BATCH


@contextmanager
def open_core(
    design: Design, state: State | None = None, on: str | Link | Transport = "model"
) -> Iterator[Backend]:
    """A core that holds `state`, or else the design's initial one."""
    plan = quantise(design)
    state = state or initial_state(design, plan.structure)
    if isinstance(on, str) and on.lower() == "model":
        yield GoldenModel(plan, state)
    else:
        with open_link(design, on) as link:
            yield Driver(link, plan, state)


@contextmanager
def open_link(design: Design, on: str | Link | Transport) -> Iterator[Link]:
    """A link to the virtual board or to a real one, on which nothing has been sent yet."""
    if not isinstance(on, str):
        yield on if isinstance(on, Link) else SerialLink(on)
    elif on.lower() == "rtl" and design.hardware.link == "ethernet":
        from trispike.boards.catalogue import target_of
        from trispike.sim.ethernet_board import ethernet_board

        with ethernet_board(target_of(design)) as datagrams:
            yield DatagramLink(datagrams)
    elif on.lower() == "rtl":
        from trispike.boards.catalogue import target_of
        from trispike.sim.virtual_board import virtual_board

        with virtual_board(target_of(design)) as board:
            yield SerialLink(board)
    elif is_udp(on):
        with udp_link(on) as link:
            yield link
    else:
        with serial_transport(on, design.hardware.baud) as port:
            yield SerialLink(port)
