"""Follows a graph from spikes to spikes: what reaches each group of neurons, and by which ways.

Whatever lies between two firing nodes is linear, neurons that do not fire included.
"""

import graphlib
import math
from typing import NamedTuple

import numpy as np

from trispike.flow.nir.conventions import FIRING, INTEGRATING, SAME_SHARE, Conventions, Filter
from trispike.flow.nir.graph_file import PASSING, Floats, Graph, Node, Shape
from trispike.flow.nir.linear import (
    CONVOLUTIONS,
    MATRICES,
    POOLS,
    Gain,
    Kernel,
    Map,
    as_matrix,
    check_count,
    kernel_of,
    matrix_of,
)
from trispike.model.plan.connections import MAX_DELAY_STEPS
from trispike.support.errors import InputError

KNOWN = (*MATRICES, *CONVOLUTIONS, *POOLS, "Scale", "Flatten", "Delay", *FIRING, *INTEGRATING)
ENDS = ("Input", "Output", PASSING)
MAX_WAYS = 512  # to one node
MAX_HELD_VALUES = 1 << 26  # in all the nodes together


class Way(NamedTuple):
    """From the spikes of one node."""

    source: str
    delay_steps: int = 0
    chain: tuple[Map, ...] = ()


class Signal(NamedTuple):
    """The sum of its ways and its bias, which then passes each of its decays in turn."""

    ways: tuple[Way, ...]
    bias: Floats
    decays: tuple[Floats, ...] = ()
    """What each keeps from one step to the next: one share, or one for each value."""


class Group(NamedTuple):
    """A firing node or the output, with its potential."""

    node: Node
    shape: Shape
    potential: Signal


class Traced(NamedTuple):
    input: Node
    input_shape: Shape
    groups: list[Group]
    output: Group


def check_kinds(graph: Graph) -> None:
    for node in graph.nodes.values():
        if node.kind not in KNOWN + ENDS:
            raise InputError(f"{node} is of no kind that the core runs: {', '.join(KNOWN)}")


def last_neurons(graph: Graph) -> Node | None:
    """The node that `--sum-output` leaves out."""
    node = graph.output
    for _ in graph.nodes:
        if node.kind not in (*ENDS, "Flatten") or len(graph.feeders[node.name]) != 1:
            break
        node = graph.nodes[graph.feeders[node.name][0]]
    return node if node.kind in (*FIRING, "LI", "CubaLI") else None


def trace(graph: Graph, conventions: Conventions, left_out: Node | None) -> Traced:
    shapes, maps = _shapes(graph)
    firing = {name for name, node in graph.nodes.items() if node.kind in FIRING}
    firing -= {left_out.name} if left_out else set()
    signals = {
        name: Signal((Way(name),), np.zeros(math.prod(shapes[name])))
        for name in (graph.input.name, *firing)
    }
    groups = {}
    for node in _in_order(graph, firing):
        shape = shapes[node.name]
        signal = _summed(node, [signals[name] for name in graph.feeders[node.name]])
        if node.name in maps:
            signal = _mapped(signal, maps[node.name])
            signal = _biased(node, signal, _bias_of(node, shape))
        elif node.kind == "Delay":
            signal = _delayed(node, signal, node.each("delay", shape) / conventions.graph_step)
        elif node is left_out:
            signal = _only_scaled(node, signal, conventions.filters(node, shape), shape)
        elif node.kind in (*FIRING, *INTEGRATING):
            for each in conventions.filters(node, shape):
                signal = _filtered(node, signal, each)
        groups[node.name] = Group(node, shape, signal)
        signals.setdefault(node.name, signal)
    in_order = [groups[name] for name in graph.nodes if name in firing]
    return Traced(graph.input, shapes[graph.input.name], in_order, groups[graph.output.name])


def thresholds_of(node: Node, shape: Shape) -> Floats:
    return node.each("threshold" if node.kind == "Threshold" else "v_threshold", shape)


def _shapes(graph: Graph) -> tuple[dict[str, Shape], dict[str, Map]]:
    """Of what each node gives, and the map of each that has one."""
    shapes, maps, held = {graph.input.name: _input_shape(graph)}, {}, 0
    taken = {}
    for node in list(graph.nodes.values())[1:]:
        arriving = [shapes[name] for name in graph.feeders[node.name] if name in shapes]
        shape = taken[node.name] = max(arriving, key=len)
        step: Map | None = None
        if node.kind in MATRICES:
            step = matrix_of(node, shape)
            shape = (len(step.weights),)
        elif node.kind in (*CONVOLUTIONS, *POOLS):
            step = kernel_of(node, shape)
            shape, held = step.output_shape, held + step.weights.size
        elif node.kind == "Scale":
            step = Gain(node, node.each("scale", shape))
        elif node.kind == "Flatten":
            shape = (math.prod(shape),)
        elif node.kind in FIRING and len(shape) == 1:
            own = np.shape(node.fields.get("v_threshold", 0))
            shape = own if len(own) in (2, 3) and math.prod(own) == shape[0] else shape
        shapes[node.name] = shape
        if step:
            maps[node.name] = step
        if (held := held + math.prod(shape)) > MAX_HELD_VALUES:
            raise InputError(f"at {node} it is over the limit of {MAX_HELD_VALUES:,} values")
    for name, shape in taken.items():
        for feeder in graph.feeders[name]:
            if math.prod(shapes[feeder]) != math.prod(shape):
                raise InputError(
                    f"{graph.nodes[feeder]} gives {math.prod(shapes[feeder])} values to "
                    f"{graph.nodes[name]}, whose other input has {math.prod(shape)}; "
                    "they must be as many"
                )
    return shapes, maps


def _input_shape(graph: Graph) -> Shape:
    """Without the axes of the batch and of time, which exporters take over from their sample."""
    shape = graph.input.whole_numbers("shape", 1)
    weighted = (n for n in graph.nodes.values() if n.kind in (*MATRICES, *CONVOLUTIONS, *POOLS))
    first = next(weighted, None)
    if first and first.kind in MATRICES:
        size = first.values("weight").shape[-1:]
        tails = (shape[start:] for start in reversed(range(len(shape))))
        shape = next((tail for tail in tails if (math.prod(tail),) == size), shape)
    elif first and first.kind == "Conv1d" and len(shape) > 1:
        shape = (shape[-2], 1, shape[-1])
    elif first:
        shape = shape[-3:]
    check_count(graph.input, math.prod(shape))
    return (math.prod(shape[:-2]), *shape[-2:]) if len(shape) > 3 else shape


def _in_order(graph: Graph, firing: set[str]) -> list[Node]:
    """Each after the linear nodes that feed it. Spikes need no working out."""
    known = firing | {graph.input.name}
    needs = {
        name: [feeder for feeder in graph.feeders[name] if feeder not in known]
        for name in list(graph.nodes)[1:]
    }
    try:
        return [graph.nodes[name] for name in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        loop = [graph.nodes[name] for name in error.args[1]]
    for node in loop:
        if node.kind in FIRING:
            raise InputError(f"{node} is recurrent, so it must fire; leave out --sum-output")
    lack = "firing neurons" if any(node.kind == "Delay" for node in loop) else "a delay"
    raise InputError(
        f"{' -> '.join(map(str, loop))} is a loop without {lack}; a loop works if it passes one "
        "firing node, whose spikes come back one step late"
    )


def _summed(node: Node, signals: list[Signal]) -> Signal:
    first = signals[0]
    for other in signals[1:]:
        pairs = zip(first.decays, other.decays, strict=False)
        if len(first.decays) != len(other.decays) or not all(np.allclose(*p) for p in pairs):
            raise InputError(
                f"the inputs of {node} have passed different leaky nodes, and a neuron has one "
                "synaptic current; add them up before one LI node"
            )
    ways = _few(node, [way for signal in signals for way in signal.ways])
    return Signal(ways, np.sum([signal.bias for signal in signals], axis=0), first.decays)


def _few(node: Node, ways: list[Way]) -> tuple[Way, ...]:
    if len(ways) > MAX_WAYS:
        raise InputError(
            f"spikes reach {node} by more ways or delays than the limit of {MAX_WAYS}; "
            "use fewer branches or different delays"
        )
    return tuple(ways)


def _mapped(signal: Signal, step: Map) -> Signal:
    if not isinstance(step, Gain) and any(len(kept) > 1 for kept in signal.decays):
        raise InputError(
            f"{step.node} mixes the potentials of neurons with different time constants, and the "
            "core passes on only spikes; give them one time constant, or let them fire"
        )
    if signal.bias.any() or not isinstance(step, Kernel):
        bias = as_matrix(step) @ signal.bias
    else:
        bias = np.zeros(math.prod(step.output_shape))
    ways = tuple(way._replace(chain=(*way.chain, step)) for way in signal.ways)
    return Signal(ways, bias, signal.decays)


def _bias_of(node: Node, shape: Shape) -> Floats:
    if node.kind == "Affine" or node.kind in CONVOLUTIONS:
        return node.each("bias", shape, default=0)
    return np.zeros(1)


def _biased(node: Node, signal: Signal, bias: Floats) -> Signal:
    """A constant behind a decay is the smaller one before it that settles at the same."""
    for kept in signal.decays:
        if ((kept == 1) & (bias != 0)).any():
            raise InputError(
                f"{node} adds a constant to a sum that never leaks; put it before that sum"
            )
        bias = bias * (1 - kept)
    return signal._replace(bias=signal.bias + bias)


def _scaled(node: Node, signal: Signal, factors: Floats) -> Signal:
    # A gain of 1 comes with float32's rounding, which would spoil weights that are exact.
    is_one = np.allclose(factors, 1, 1e-6, 0)
    return signal if is_one else _mapped(signal, Gain(node, factors))


def _filtered(node: Node, signal: Signal, each: Filter) -> Signal:
    signal = _biased(node, _scaled(node, signal, each.gain), each.drift)
    kept = each.kept[:1] if np.ptp(each.kept) < 1e-7 else each.kept
    return signal._replace(decays=(*signal.decays, kept))


def _only_scaled(node: Node, signal: Signal, filters: list[Filter], shape: Shape) -> Signal:
    for each in filters:
        signal = _scaled(node, signal, each.gain)
    if node.kind not in FIRING:
        return signal
    thresholds = thresholds_of(node, shape)
    if thresholds.min() <= 0:
        raise InputError(f"{node} has a threshold that is not above 0; leave out --sum-output")
    return _scaled(node, signal, 1 / thresholds)


def _delayed(node: Node, signal: Signal, steps: Floats) -> Signal:
    whole = np.rint(steps)
    if steps.min() < 0 or steps.max() > MAX_DELAY_STEPS:
        raise InputError(f"{node} has a delay outside the limit of 0 to {MAX_DELAY_STEPS} steps")
    if (errors := abs(steps - whole) - SAME_SHARE * steps).max() > 0:
        raise InputError(
            f"{node} has a delay of {steps[errors.argmax()]:.4g} steps; round its delays to "
            "whole steps, or give the step that it ran at with --set network.step_s"
        )
    ways: list[Way] = []
    delays = np.unique(whole)
    check_count(node, len(delays) * len(steps))
    for delay in delays:
        part = _scaled(node, signal, (whole == delay).astype(float))
        ways += [way._replace(delay_steps=way.delay_steps + int(delay)) for way in part.ways]
        _few(node, ways)
    return signal._replace(ways=tuple(ways))
