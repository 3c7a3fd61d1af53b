"""Jobs that misbehave, in a module that workers can import."""

import os
import signal
from pathlib import Path

from trispike.host.array import ArrayFault, Fault
from trispike.studies.trial import trial


def inverse(number):
    return {"inverse": 1 / number}


def faults():
    raise ArrayFault(Fault.OVERRANGE)


def dies(times, tally, **arguments):
    """Kills its worker at the first `times` attempts, and then is a trial."""
    with Path(tally).open("a") as file:
        file.write("x")
    if Path(tally).stat().st_size <= times:
        os.kill(os.getpid(), signal.SIGKILL)
    return trial(**arguments)


def fails_for_seed_two(design, data):
    if design.training.seed == 2:
        raise MemoryError("<b>no room</b>")
    return {"accuracy": design.training.seed / 10}
