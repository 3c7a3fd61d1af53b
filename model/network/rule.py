"""The learning rule: from the spike history of both sides to a signed nudge.

A history is (step of the last spike, fast trace, slow trace), the traces as they were just after
that spike. In Pfister and Gerstner's names an input's traces are r1 and r2, a neuron's o1 and o2.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.plan.registers import Registers, Tables
from trispike.model.plan.structure import (
    DECAY_BITS,
    FACTOR_FRACTION_BITS,
    NUDGE_FRACTION_BITS,
    PACE_DITHER_BITS,
    SLOPE_FRACTION_BITS,
    RuleShape,
)

# The spikes are a total, for the count of a device's pulses.
HISTORY = np.dtype([(name, np.int64) for name in ("last", "fast", "slow", "spikes")])
History = Any  # one record of HISTORY


@compiled
def decayed(shape: RuleShape, value: int, table: NDArray[np.int64], elapsed: int) -> int:
    """A trace now: its value at the last spike times a table that ends at zero, rounded."""
    factor = table[min(elapsed, shape.table_steps - 1)]
    return (value * factor + (1 << shape.fraction_bits - 1)) >> shape.fraction_bits


@compiled
def on_pre(
    shape: RuleShape,
    registers: Registers,
    tables: Tables,
    step: int,
    pre: History,
    post: History,
    pace: int = 0,
    random: int = 0,
) -> int:
    """-o1 * (A2- + A3- * r2)"""
    if shape.interval_bits:
        update = _look_up(shape, tables, 0, step, pre, post, pace, random)
        return update * registers.a2_minus >> shape.fraction_bits
    o1 = decayed(shape, post["fast"], tables.post_fast, step - post["last"])
    r2 = decayed(shape, pre["slow"], tables.pre_slow, step - pre["last"])
    gain = registers.a2_minus + (registers.a3_minus * r2 >> shape.fraction_bits)
    return -(o1 * gain >> shape.fraction_bits)


@compiled
def on_post(
    shape: RuleShape,
    registers: Registers,
    tables: Tables,
    step: int,
    pre: History,
    post: History,
    pace: int = 0,
    random: int = 0,
) -> int:
    """r1 * (A2+ + A3+ * o2)"""
    if shape.interval_bits:
        update = _look_up(shape, tables, 1, step, post, pre, pace, random)
        return update * registers.a2_plus >> shape.fraction_bits
    if not pre["fast"]:  # as for most inputs
        return 0
    r1 = decayed(shape, pre["fast"], tables.pre_fast, step - pre["last"])
    o2 = decayed(shape, post["slow"], tables.post_slow, step - post["last"])
    gain = registers.a2_plus + (registers.a3_plus * o2 >> shape.fraction_bits)
    return r1 * gain >> shape.fraction_bits


@compiled
def _look_up(
    shape: RuleShape,
    tables: Tables,
    is_post: int,
    step: int,
    own: History,
    other: History,
    pace: int,
    random: int,
) -> int:
    """The table rule: the update at the third spike of own, other, own.

    The last row, for a first spike that is absent or too old, is the pair window. A cell with its
    own `pace` gives that, and its synapse's `random` word; any other gives 0.
    """
    far = (1 << shape.interval_bits) - 1
    second = min(step - other["last"], far) if other["fast"] else far
    first = other["last"] - own["last"]
    # Within a step the pre spike comes first, so only a pre spike can lead by zero steps.
    if not own["fast"] or first < is_post or first > far:
        first = far
    if pace:
        first, second = _paced(first, far, pace, random), _paced(second, far, pace, random)
    return tables.intervals[
        (is_post << shape.interval_bits | first) << shape.interval_bits | second
    ]


@compiled
def _paced(interval: int, far: int, pace: int, random: int) -> int:
    """As long as it seems to the cell, rounded at random. No interval becomes zero."""
    if interval in (0, far):
        return interval
    dither = 2 * (random >> NUDGE_FRACTION_BITS & (1 << PACE_DITHER_BITS) - 1) + 1
    fine = interval * pace + (dither << FACTOR_FRACTION_BITS - PACE_DITHER_BITS - 1)
    return min(max(fine >> FACTOR_FRACTION_BITS, 1), far)


@compiled
def record_spike(
    shape: RuleShape,
    registers: Registers,
    fast_table: NDArray[np.int64],
    slow_table: NDArray[np.int64],
    step: int,
    history: History,
) -> None:
    """Adds one to both traces, or sets them to one in the nearest-spike form."""
    if shape.interval_bits:
        fast = slow = 1
    else:
        fast = slow = 1 << shape.fraction_bits
        if not registers.nearest:
            fast += decayed(shape, history["fast"], fast_table, step - history["last"])
            slow += decayed(shape, history["slow"], slow_table, step - history["last"])
    top = (1 << shape.trace_bits) - 1
    history["last"], history["fast"], history["slow"] = step, min(fast, top), min(slow, top)
    history["spikes"] += 1


@compiled
def shrink(registers: Registers, squares: int, squares_bits: int) -> int:
    """Normalisation: the share that a firing neuron takes off each weight, in 2**-16.

    It grows with the excess of the neuron's sum of squared weights over the target, up to a cap.
    `squares_bits` hold that sum for nominal cells.
    """
    excess = max(0, (squares << DECAY_BITS >> squares_bits) - registers.squares_target)
    return min(excess * registers.shrink_slope >> SLOPE_FRACTION_BITS, registers.shrink_cap)
