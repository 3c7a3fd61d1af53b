"""Decays as tables by elapsed steps, so that a silence costs nothing."""

import math

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design
from trispike.support.errors import InputError

MAX_TABLE_TAIL = 0.01  # a table may cut off a decay once it has fallen this far


def decay_table(design: Design, key: str, tau_s: float, fraction_bits: int) -> NDArray[np.int64]:
    steps, tau_steps = design.network.table_steps, tau_s / design.network.step_s
    needed = tau_steps * -math.log(MAX_TABLE_TAIL) + 1
    if steps < needed:
        raise InputError(
            f"{key} = {tau_s:g} needs network.table_steps of at least {np.ceil(needed):.0f} "
            f"(it is {steps}), or a longer network.step_s"
        )
    with np.errstate(over="ignore"):
        table = np.rint(np.exp(-np.arange(steps) / tau_steps) * 2**fraction_bits).astype(np.int64)
    table[-1] = 0
    return table
