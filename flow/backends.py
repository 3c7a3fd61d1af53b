"""`--on`: the model, the virtual board or a real one, behind one interface."""

from collections.abc import Iterator
from contextlib import contextmanager

from trispike.host.driver import Driver
from trispike.host.link import Transport
from trispike.host.serial_port import serial_transport
from trispike.model.design.keys import Design
from trispike.model.network.golden import Backend, GoldenModel
from trispike.model.network.state import State, initial_state
from trispike.model.plan.quantise import quantise

MODEL_BATCH = 500


def batch_size(core: Backend) -> int:
    """Samples between looks at the progress bar. Many, for a link runs dry at each."""
    return 10 if isinstance(core, Driver) and core.slots == 1 else MODEL_BATCH


@contextmanager
def open_core(
    design: Design, state: State | None = None, on: str | Transport = "model"
) -> Iterator[Backend]:
    """A core that holds `state`, or else the design's initial one."""
    plan = quantise(design)
    state = state or initial_state(design, plan.structure)
    if not isinstance(on, str):
        yield Driver(on, plan, state)
    elif on.lower() == "model":
        yield GoldenModel(plan, state)
    elif on.lower() == "rtl":
        from trispike.boards.catalogue import target_of
        from trispike.sim.virtual_board import virtual_board

        with virtual_board(target_of(design)) as board:
            yield Driver(board, plan, state)
    else:
        with serial_transport(on, design.hardware.baud) as port:
            yield Driver(port, plan, state)
