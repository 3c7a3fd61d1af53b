"""Follows a graph from spikes to spikes: what reaches each group of neurons, and by which routes.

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
MAX_ROUTES = 512  # to one node
MAX_HELD_VALUES = 1 << 26  # in all the nodes together


class Route(NamedTuple):
    """How the spikes of the node `source` arrive: after a delay, through a chain of linear maps."""

    source: str
    delay_steps: int = 0
    chain: tuple[Map, ...] = ()


class Sum(NamedTuple):
    """What a node gives: the sum of its routes and its bias, passed through each decay in turn."""

    routes: tuple[Route, ...]
    bias: Floats
    decays: tuple[Floats, ...] = ()
    """What each keeps from one step to the next: one share, or one for each value."""


class Group(NamedTuple):
    """A firing node or the output, with its potential."""

    node: Node
    shape: Shape
    potential: Sum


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
    if left_out:
        firing.discard(left_out.name)
    totals = {
        name: Sum((Route(name),), np.zeros(math.prod(shapes[name])))
        for name in (graph.input.name, *firing)
    }
    groups = {}
    for node in _in_order(graph, firing):
        shape = shapes[node.name]
        total = _summed(node, [totals[name] for name in graph.feeders[node.name]])
        if node.name in maps:
            total = _mapped(total, maps[node.name])
            total = _biased(node, total, _bias_of(node, shape))
        elif node.kind == "Delay":
            total = _delayed(node, total, node.each("delay", shape) / conventions.graph_step)
        elif node is left_out:
            total = _only_scaled(node, total, conventions.filters(node, shape), shape)
        elif node.kind in (*FIRING, *INTEGRATING):
            for each in conventions.filters(node, shape):
                total = _filtered(node, total, each)
        groups[node.name] = Group(node, shape, total)
        totals.setdefault(node.name, total)
    in_order = [groups[name] for name in graph.nodes if name in firing]
    return Traced(graph.input, shapes[graph.input.name], in_order, groups[graph.output.name])


def thresholds_of(node: Node, shape: Shape) -> Floats:
    return node.each("threshold" if node.kind == "Threshold" else "v_threshold", shape)


def _shapes(graph: Graph) -> tuple[dict[str, Shape], dict[str, Map]]:
    """The shape of what each node gives, and the map of each linear node."""
    shapes = {graph.input.name: _input_shape(graph)}
    taken = {}  # the shape of what each node takes
    maps = {}
    held_values = 0
    for node in list(graph.nodes.values())[1:]:
        arriving = [shapes[name] for name in graph.feeders[node.name] if name in shapes]
        shape = taken[node.name] = max(arriving, key=len)
        step: Map | None = None
        if node.kind in MATRICES:
            step = matrix_of(node, shape)
            shape = (len(step.weights),)
        elif node.kind in (*CONVOLUTIONS, *POOLS):
            step = kernel_of(node, shape)
            shape = step.output_shape
            held_values += step.weights.size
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
        held_values += math.prod(shape)
        if held_values > MAX_HELD_VALUES:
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
    weighted_kinds = (*MATRICES, *CONVOLUTIONS, *POOLS)
    first = next((node for node in graph.nodes.values() if node.kind in weighted_kinds), None)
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
    """Each node after the linear ones that feed it. Firing nodes need not come first."""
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


def _summed(node: Node, totals: list[Sum]) -> Sum:
    first = totals[0]
    for other in totals[1:]:
        pairs = zip(first.decays, other.decays, strict=False)
        if len(first.decays) != len(other.decays) or not all(np.allclose(*p) for p in pairs):
            raise InputError(
                f"the inputs of {node} have passed different leaky nodes, and a neuron has one "
                "synaptic current; add them up before one LI node"
            )
    routes = _limited(node, [route for total in totals for route in total.routes])
    return Sum(routes, np.sum([total.bias for total in totals], axis=0), first.decays)


def _limited(node: Node, routes: list[Route]) -> tuple[Route, ...]:
    if len(routes) > MAX_ROUTES:
        raise InputError(
            f"spikes reach {node} by more ways or delays than the limit of {MAX_ROUTES}; "
            "use fewer branches or different delays"
        )
    return tuple(routes)


def _mapped(total: Sum, step: Map) -> Sum:
    if not isinstance(step, Gain) and any(len(kept) > 1 for kept in total.decays):
        raise InputError(
            f"{step.node} mixes the potentials of neurons with different time constants, and the "
            "core passes on only spikes; give them one time constant, or let them fire"
        )
    if total.bias.any() or not isinstance(step, Kernel):
        bias = as_matrix(step) @ total.bias
    else:
        bias = np.zeros(math.prod(step.output_shape))
    routes = tuple(route._replace(chain=(*route.chain, step)) for route in total.routes)
    return Sum(routes, bias, total.decays)


def _bias_of(node: Node, shape: Shape) -> Floats:
    if node.kind == "Affine" or node.kind in CONVOLUTIONS:
        return node.each("bias", shape, default=0)
    return np.zeros(1)


def _biased(node: Node, total: Sum, bias: Floats) -> Sum:
    """Adds a constant behind the decays, as the smaller one before them that settles at it."""
    for kept in total.decays:
        if ((kept == 1) & (bias != 0)).any():
            raise InputError(
                f"{node} adds a constant to a sum that never leaks; put it before that sum"
            )
        bias = bias * (1 - kept)
    return total._replace(bias=total.bias + bias)


def _scaled(node: Node, total: Sum, factors: Floats) -> Sum:
    # A gain of 1 comes with float32's rounding, which would spoil weights that are exact.
    is_one = np.allclose(factors, 1, 1e-6, 0)
    return total if is_one else _mapped(total, Gain(node, factors))


def _filtered(node: Node, total: Sum, each: Filter) -> Sum:
    total = _biased(node, _scaled(node, total, each.gain), each.drift)
    kept = each.kept[:1] if np.ptp(each.kept) < 1e-7 else each.kept
    return total._replace(decays=(*total.decays, kept))


def _only_scaled(node: Node, total: Sum, filters: list[Filter], shape: Shape) -> Sum:
    """For the node that `--sum-output` leaves out: its gains stay, its leak and its firing go."""
    for each in filters:
        total = _scaled(node, total, each.gain)
    if node.kind not in FIRING:
        return total
    thresholds = thresholds_of(node, shape)
    if thresholds.min() <= 0:
        raise InputError(f"{node} has a threshold that is not above 0; leave out --sum-output")
    return _scaled(node, total, 1 / thresholds)


def _delayed(node: Node, total: Sum, steps: Floats) -> Sum:
    whole = np.rint(steps)
    if steps.min() < 0 or steps.max() > MAX_DELAY_STEPS:
        raise InputError(f"{node} has a delay outside the limit of 0 to {MAX_DELAY_STEPS} steps")
    errors = abs(steps - whole) - SAME_SHARE * steps
    if errors.max() > 0:
        raise InputError(
            f"{node} has a delay of {steps[errors.argmax()]:.4g} steps; round its delays to "
            "whole steps, or give the step that it ran at with --set network.step_s"
        )
    routes: list[Route] = []
    delays = np.unique(whole)
    check_count(node, len(delays) * len(steps))
    for delay in delays:
        part = _scaled(node, total, (whole == delay).astype(float))
        routes += [
            route._replace(delay_steps=route.delay_steps + int(delay)) for route in part.routes
        ]
        _limited(node, routes)
    return total._replace(routes=tuple(routes))
