"""The learning rule: from the spike history of both sides to a signed nudge.

A history is (step of the last spike, fast trace, slow trace), the traces as they were just after
that spike. In Pfister and Gerstner's names an input's traces are r1 and r2, a neuron's o1 and o2.
A trace has `fraction_bits` bits below its point, so each product with one is shifted down by those.

With `interval_bits`, the *table rule* takes the place of the equations: it looks the nudge up in a
device's timing windows, and a trace only marks that there has been a spike.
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

# "spikes" counts all that there have been, for the report of a device's pulses.
HISTORY = np.dtype([(name, np.int64) for name in ("last", "fast", "slow", "spikes")])
History = Any  # one record of HISTORY
PACE_DITHER_MASK = (1 << PACE_DITHER_BITS) - 1


@compiled
def decayed(shape: RuleShape, value: int, table: NDArray[np.int64], elapsed: int) -> int:
    """A trace now: its value at the last spike times a table that ends at zero, rounded."""
    factor = table[min(elapsed, shape.table_steps - 1)]
    half = 1 << (shape.fraction_bits - 1)
    return (value * factor + half) >> shape.fraction_bits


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
    """The nudge at a spike of the input: -o1 * (A2- + A3- * r2)."""
    if shape.interval_bits:
        update = _look_up(shape, tables, 0, step, pre, post, pace, random)
        return (update * registers.a2_minus) >> shape.fraction_bits
    o1 = decayed(shape, post["fast"], tables.post_fast, step - post["last"])
    r2 = decayed(shape, pre["slow"], tables.pre_slow, step - pre["last"])
    triplet_term = (registers.a3_minus * r2) >> shape.fraction_bits
    gain = registers.a2_minus + triplet_term
    return -((o1 * gain) >> shape.fraction_bits)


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
    """The nudge at a spike of the neuron: r1 * (A2+ + A3+ * o2)."""
    if shape.interval_bits:
        update = _look_up(shape, tables, 1, step, post, pre, pace, random)
        return (update * registers.a2_plus) >> shape.fraction_bits
    if not pre["fast"]:  # a short cut: most inputs have not spiked
        return 0
    r1 = decayed(shape, pre["fast"], tables.pre_fast, step - pre["last"])
    o2 = decayed(shape, post["slow"], tables.post_slow, step - post["last"])
    triplet_term = (registers.a3_plus * o2) >> shape.fraction_bits
    gain = registers.a2_plus + triplet_term
    return (r1 * gain) >> shape.fraction_bits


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

    The table is [is post, first interval, second interval]. Its last row, for a first spike that
    is absent or too old, is the pair window. `pace` is 0 unless the cell has its own, and only
    then is the synapse's `random` word used.
    """
    far = (1 << shape.interval_bits) - 1
    second = min(step - other["last"], far) if other["fast"] else far
    first = other["last"] - own["last"]
    # Within a step the pre spike comes first, so only a pre spike can lead by zero steps.
    shortest = 1 if is_post else 0
    if not own["fast"] or first < shortest or first > far:
        first = far
    if pace:
        first, second = _paced(first, far, pace, random), _paced(second, far, pace, random)
    row = (is_post << shape.interval_bits) | first
    return tables.intervals[(row << shape.interval_bits) | second]


@compiled
def _paced(interval: int, far: int, pace: int, random: int) -> int:
    """An interval as it seems to a cell of this pace, rounded at random, but never to zero."""
    if interval in (0, far):
        return interval
    draw = (random >> NUDGE_FRACTION_BITS) & PACE_DITHER_MASK
    # The middle of one of 2**PACE_DITHER_BITS equal parts of a step, so that it has no bias.
    dither = (2 * draw + 1) << (FACTOR_FRACTION_BITS - PACE_DITHER_BITS - 1)
    fine = interval * pace + dither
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
    history["last"] = step
    history["fast"], history["slow"] = min(fast, top), min(slow, top)
    history["spikes"] += 1


@compiled
def shrink(registers: Registers, squares: int, squares_bits: int) -> int:
    """Normalisation: the share that a firing neuron takes off each weight, in 2**-16.

    It grows with the excess of the neuron's sum of squared weights over the target, up to a cap.
    `squares_bits` is the width that this sum can reach with nominal cells.
    """
    top_bits = (squares << DECAY_BITS) >> squares_bits
    excess = max(0, top_bits - registers.squares_target)
    return min((excess * registers.shrink_slope) >> SLOPE_FRACTION_BITS, registers.shrink_cap)
