"""A hidden layer, and the order within a time step.

A clocked layer is updated in every step. Any other only in steps that bring it a spike: nothing
can fire in between, and its decays are looked up by the number of elapsed steps.
"""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network import learner
from trispike.model.network.competition import compete
from trispike.model.network.connections import gather
from trispike.model.network.jit import compiled, of_fixed_types, viewing
from trispike.model.network.neurons import integrate
from trispike.model.network.runtime import INDEX, STEP, Layer
from trispike.model.plan.structure import CLOCK_RESTART

Spikes = NDArray[np.int64]
# The flags of `start`, which say what a run does before its first step: it begins a sample, resets
# the neurons and the traces, and decays the adaptation. With none it goes on within its sample.
BEGINS, RESETS, DECAYS = 1, 2, 4


@of_fixed_types
@compiled
def run_steps(
    layer: Layer, start: int, inputs: Spikes, forced: Spikes, end_step: int, out: Spikes
) -> tuple[int, bool]:
    """Goes on up to `end_step`, or until another step might not fit in `out`.

    Returns how many spikes it has listed, and whether it has reached the end.
    """
    begin(layer, start)
    status = layer.status[0]
    listed = 0
    next_input, next_forced = after(inputs, status["step"]), after(forced, status["step"])
    while listed + len(layer.drive) <= len(out):
        step = status["step"] + 1
        if not layer.shape.neuron.is_clocked:
            step = min(
                step_at(inputs, next_input, end_step), step_at(forced, next_forced, end_step)
            )
        if step >= end_step:
            pass_time(layer, end_step - 1)
            return listed, True
        arriving, forced_now = of_step(inputs, next_input, step), of_step(forced, next_forced, step)
        next_input += len(arriving)
        next_forced += len(forced_now)
        listed += _step(layer, step, arriving, forced_now, out[listed:])
    return listed, False


@compiled
def _step(layer: Layer, step: int, inputs: Spikes, forced: Spikes, out: Spikes) -> int:
    """Integrate, choose who fires, depress, potentiate."""
    status, kernels = layer.status[0], layer.shape.kernels
    elapsed = advance_to(layer, step)
    gather(layer, inputs)
    listed = 0
    for position in range(len(layer.drive) // kernels):
        integrate(layer, position, elapsed)
        listed += compete(layer, step, position, forced, out[listed:])
    if status["is_learning"]:
        learner.depress(layer, step)
        for row in range(listed):
            position, kernel = divmod(out[row, INDEX], kernels)
            if position == status["position"]:
                learner.potentiate(layer, step, kernel)
    return listed


@compiled
def begin(layer: Layer, start: int) -> None:
    status = layer.status[0]
    if not start & BEGINS:
        return
    status["step"] = -1
    if start & RESETS:
        layer.neurons[:] = 0
        layer.recent_sizes[:] = 0
        status["idle_steps"] = 0
    if start & RESETS or status["clock"] >= CLOCK_RESTART:
        status["clock"], status["is_stale"] = 0, 1
    if status["is_learning"] and status["is_stale"]:
        learner.forget(layer)
    if status["is_learning"] and start & DECAYS:
        learner.decay_adaptation(layer)


@compiled
def pass_time(layer: Layer, step: int) -> None:
    """Moves on to `step` without an update, and counts the steps in between as idle."""
    status = layer.status[0]
    idle_steps = status["idle_steps"] + step - status["step"]
    status["step"] = step
    status["idle_steps"] = min(idle_steps, layer.shape.longest_gap)


@compiled
def advance_to(layer: Layer, step: int) -> int:
    """Moves on to `step` for an update. Returns the steps since the last one."""
    pass_time(layer, step)
    status = layer.status[0]
    elapsed = status["idle_steps"]
    status["idle_steps"] = 0
    status["clock"] += min(elapsed, layer.shape.rule.longest_gap)
    return elapsed


@compiled
def after(spikes: Spikes, step: int) -> int:
    """The first row that is later than `step`."""
    low, high = 0, len(spikes)
    while low < high:
        middle = (low + high) // 2
        if spikes[middle, STEP] > step:
            high = middle
        else:
            low = middle + 1
    return low


@compiled
def step_at(spikes: Spikes, row: int, otherwise: int) -> int:
    return spikes[row, STEP] if row < len(spikes) else otherwise


@viewing
def of_step(spikes: Spikes, first: int, step: int) -> Spikes:
    """The rows from `first` on that are in this step."""
    last = first
    while last < len(spikes) and spikes[last, STEP] == step:
        last += 1
    return spikes[first:last]
