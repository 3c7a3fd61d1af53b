"""Arranges a graph's groups of neurons as the core's layers, in floating point.

A layer hears only the one before it. So groups that lie side by side share a layer, and spikes that
skip one pass through it on relays: neurons that fire whenever their one input does.
"""

import graphlib
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.flow.nir.graph_file import Floats, Node, Shape
from trispike.flow.nir.linear import (
    POOLS,
    Gain,
    Kernel,
    Pair,
    chain_as_kernel,
    chain_as_matrix,
    check_count,
)
from trispike.flow.nir.tracing import Group, Route, Sum, Traced, thresholds_of
from trispike.model.design.keys import MAX_LAYERS
from trispike.support.errors import InputError

RELAY = "relay"
RELAY_WEIGHT = 1 + 1 / 32  # in thresholds: up to 15 spikes in a step give as many
MAX_CLASSES, MAX_TAPS, MAX_POOL_AREA = 256, 256, 256


class Layer(NamedTuple):
    """Its arrays are in the core's order. Those of the neurons are [position, kernel]."""

    nodes: list[Node]
    weights: Floats
    """[source, kernel]"""
    bias: Floats
    current_kept: Floats
    """The share of its synaptic current that a neuron keeps from one step to the next."""
    potential_kept: Floats
    """The same for its potential."""
    thresholds: Floats
    resets: Floats
    """The potentials that the graph resets to."""
    delays: range
    """The taps' delays, in steps."""
    is_recurrent: bool
    conv: Kernel | None
    relays: int = 0
    """How many of its neurons are relays. They are the last ones."""
    pool: Pair = (1, 1)

    @property
    def name(self) -> str:
        return " and ".join(map(str, self.nodes))


def layers_of(traced: Traced) -> list[Layer]:
    """The read-out is the last. Here a *row* is the list of groups that become one layer."""
    rows = _with_relays(_by_depth(traced), traced)
    before = [Group(traced.input, traced.input_shape, Sum((), np.empty(0)))]
    layers: list[Layer] = []
    for row in rows:
        pool = _common_pool(row, before[0]) if layers and layers[-1].conv else None
        if pool:
            layers[-1] = layers[-1]._replace(pool=pool.stride)
            before = [before[0]._replace(shape=pool.output_shape)]
            row = [_without_pool(group, before[0], pool) for group in row]
        if len(layers) == len(rows) - 1:
            layers.append(_readout(row[0], before))
        else:
            row = [_unflattened(group) for group in row]
            layers.append(_hidden(row, before))
        before = row
    return layers


def channels_last(shape: Shape) -> NDArray[np.intp]:
    """For each place in the core's order, its place in the graph's."""
    places = np.arange(math.prod(shape))
    return places.reshape(shape[0], -1).T.ravel() if len(shape) == 3 else places


def _by_depth(traced: Traced) -> list[list[Group]]:
    """Puts each group in the row after the last one that it hears."""
    groups = {group.node.name: group for group in (*traced.groups, traced.output)}
    sources = {
        name: {route.source for route in group.potential.routes} - {name}
        for name, group in groups.items()
    }
    try:
        order = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        loop = " -> ".join(str(groups[name].node) for name in error.args[1])
        raise InputError(
            f"{loop} is a loop through several layers, and a layer feeds only itself and later "
            "ones; make them one recurrent node"
        ) from None
    depths = {traced.input.name: -1}
    for name in order[1:]:
        depths[name] = 1 + max(depths[source] for source in sources[name])
        if depths[name] >= MAX_LAYERS and name != traced.output.node.name:
            raise InputError(f"{groups[name].node} is over the limit of {MAX_LAYERS} layers")
    rows: list[list[Group]] = [[] for _ in range(max(depths.values()) + 1)]
    for name, group in groups.items():
        rows[depths[name]].append(group)
    # The read-out has no delays, so a layer of relays holds its spikes back.
    if any(route.delay_steps for route in traced.output.potential.routes):
        rows.insert(-1, [])
    return rows


def _with_relays(rows: list[list[Group]], traced: Traced) -> list[list[Group]]:
    """From the end backwards, adds a relay wherever spikes would have to skip a row."""
    shapes = {group.node.name: group.shape for group in traced.groups}
    shapes[traced.input.name] = traced.input_shape
    for depth in range(len(rows) - 1, 0, -1):
        heard = {group.node.name for group in rows[depth - 1]}
        relays: dict[str, Group] = {}
        for place, group in enumerate(rows[depth]):
            routes = []
            for route in group.potential.routes:
                if route.source not in heard | {group.node.name}:
                    relay = _relay(route, shapes[route.source], depth - 1)
                    relays[relay.node.name] = relay
                    route = Route(relay.node.name, 0, route.chain)
                routes.append(route)
            rows[depth][place] = _with_routes(group, routes)
        rows[depth - 1] += relays.values()
    return rows


def _relay(route: Route, shape: Shape, depth: int) -> Group:
    name = f"{route.source} in layer {depth}"
    if route.delay_steps:
        name += f", {route.delay_steps} steps late"
    node = Node(name, RELAY, {"v_threshold": 1})
    size = math.prod(shape)
    passing = route._replace(chain=(Gain(node, np.full(size, RELAY_WEIGHT)),))
    return Group(node, shape, Sum((passing,), np.zeros(size), (np.zeros(1),)))


def _with_routes(group: Group, routes: list[Route]) -> Group:
    return group._replace(potential=group.potential._replace(routes=tuple(routes)))


def _common_pool(row: list[Group], source: Group) -> Kernel | None:
    """The pooling that all the spikes of a convolution pass first, if its layer can do that."""
    routes = [
        route
        for group in row
        for route in group.potential.routes
        if route.source == source.node.name
    ]
    first = routes[0].chain[0] if routes[0].chain else None
    if not isinstance(first, Kernel) or first.node.kind not in POOLS or not first.is_tiling:
        return None
    is_common = all(route.chain and route.chain[0] is first for route in routes)
    fits = first.input_shape == source.shape and math.prod(first.sides) <= MAX_POOL_AREA
    return first if is_common and fits else None


def _without_pool(group: Group, source: Group, pool: Kernel) -> Group:
    """The layer before it sums, so an average's division goes into the weights."""
    share = Gain(pool.node, np.full(math.prod(pool.output_shape), pool.weights.flat[0]))
    routes = [
        route._replace(chain=(share, *route.chain[1:]))
        if route.source == source.node.name
        else route
        for route in group.potential.routes
    ]
    return _with_routes(group, routes)


def _unflattened(group: Group) -> Group:
    """A Flatten between a convolution and its neurons leaves it a convolution."""
    kernel = chain_as_kernel(group.potential.routes[0].chain) if len(group.shape) == 1 else None
    return group._replace(shape=kernel.output_shape) if kernel else group


def _hidden(row: list[Group], before: list[Group]) -> Layer:
    delays = _taps(row)
    is_recurrent = any(_own_routes(group) for group in row)
    can_convolve = len(row) == len(before) == 1 and not is_recurrent
    kernels = _kernels(row[0], before[0]) if can_convolve else None
    if kernels:
        weights = np.zeros((len(delays), *kernels[0].weights.shape))
        for route, kernel in zip(row[0].potential.routes, kernels, strict=True):
            weights[delays.index(route.delay_steps)] += kernel.weights
        # From [tap, kernel, channel, row, column] to [source, kernel], with channels last.
        weights = weights.transpose(0, 3, 4, 2, 1).reshape(-1, len(kernels[0].weights))
    else:
        weights = _dense(row, before, delays, is_recurrent)
    values = np.hstack([_neurons(group)[:, channels_last(group.shape)] for group in row])
    bias, current, potential, thresholds, resets = values.reshape(len(values), -1, weights.shape[1])
    nodes = [group.node for group in row]
    conv = kernels[0] if kernels else None
    relays = sum(math.prod(group.shape) for group in row if group.node.kind == RELAY)
    neurons = (bias, current, potential, thresholds, resets)
    return Layer(nodes, weights, *neurons, delays, is_recurrent, conv, relays)


def _own_routes(group: Group) -> list[Route]:
    """The routes by which a group hears itself."""
    routes = [route for route in group.potential.routes if route.source == group.node.name]
    for route in routes:
        if route.delay_steps > 1:
            raise InputError(
                f"the spikes of {group.node} come back to it after {route.delay_steps} steps; "
                "recurrence takes one step, with a Delay of one step or without any"
            )
        if all(step.node is group.node for step in route.chain):
            raise InputError(
                f"{group.node} feeds itself with no weights, which may be its state and not its "
                "spikes; take that edge out, or put a Linear or Scale node on it"
            )
    return routes


def _taps(row: list[Group]) -> range:
    """The fewest evenly spaced delays that include all of the row's."""
    delays = {
        route.delay_steps
        for group in row
        for route in group.potential.routes
        if route.source != group.node.name
    }
    first = min(delays)
    spacing = math.gcd(*(delay - first for delay in delays)) or 1
    taps = range(first, max(delays) + 1, spacing)
    if len(taps) > MAX_TAPS:
        raise InputError(
            f"the delays before {row[0].node} take {len(taps)} evenly spaced taps, over the limit "
            f"of {MAX_TAPS}; round them to a coarser spacing"
        )
    return taps


def _kernels(group: Group, source: Group) -> list[Kernel] | None:
    """One for each route, if all are convolutions that cover their input alike."""
    kernels = []
    for route in group.potential.routes:
        if (kernel := chain_as_kernel(route.chain)) is None:
            return None
        kernels.append(kernel)
    first, *others = [(each.input_shape, each.sides, each.stride, each.padding) for each in kernels]
    is_in_order = np.array_equal(channels_last(source.shape), channels_last(first[0]))
    if not is_in_order or kernels[0].output_shape != group.shape or set(others) - {first}:
        return None
    check_count(group.node, kernels[0].weights.size * len(_taps([group])))
    return kernels


def _dense(row: list[Group], before: list[Group], delays: range, is_recurrent: bool) -> Floats:
    """[source, neuron]"""
    inputs, neurons = _places(before), _places(row)
    patch = sum(map(len, inputs.values()))
    count = sum(map(len, neurons.values()))
    own_first = len(delays) * patch  # the recurrent sources follow those of the taps
    sources = own_first + (count if is_recurrent else 0)
    check_count(row[0].node, sources * count)
    weights = np.zeros((sources, count))
    for group in row:
        name = group.node.name
        for route in group.potential.routes:
            if route.source == name:
                rows = own_first + neurons[name]
            else:
                rows = delays.index(route.delay_steps) * patch + inputs[route.source]
            weights[np.ix_(rows, neurons[name])] += chain_as_matrix(route.chain, len(rows)).T
    return weights


def _places(row: list[Group]) -> dict[str, NDArray[np.intp]]:
    """By node: where in the layer each of its neurons lies."""
    places = {}
    first = 0
    for group in row:
        places[group.node.name] = first + np.argsort(channels_last(group.shape))
        first += math.prod(group.shape)
    return places


def _neurons(group: Group) -> Floats:
    """Rows of the bias, what the current and the potential keep, the threshold and the reset."""
    node, shape, total = group
    current, potential = _two_decays(node, total.decays[:-1], total.decays[-1])
    thresholds, resets = thresholds_of(node, shape), node.each("v_reset", shape, default=0)
    return np.array(np.broadcast_arrays(total.bias, current, potential, thresholds, resets))


def _two_decays(node: Node, earlier: tuple[Floats, ...], last: Floats) -> tuple[Floats, Floats]:
    """What the synaptic current keeps, and what the potential keeps."""
    currents = [kept for kept in earlier if kept.any()]
    if len(currents) > 1:
        raise InputError(
            f"the input of {node} passes {len(currents) + 1} time constants in a row, and a neuron "
            "has two: its current's and its membrane's; take an LI node out, or let it fire"
        )
    return currents[0] if currents else np.zeros(1), last


def _readout(group: Group, before: list[Group]) -> Layer:
    node = group.node
    size = math.prod(group.shape)
    routes, bias, decays = group.potential
    if size > MAX_CLASSES:
        if decays or not all(isinstance(step, Gain) for route in routes for step in route.chain):
            raise InputError(
                f"{node} has {size} values, over the read-out's limit of {MAX_CLASSES} classes; "
                "end the graph in fewer, or in firing neurons"
            )
        # The graph's result is the last layer's spikes, so the read-out is left empty.
        size, routes, bias = 1, (), np.zeros(1)
    flat = Group(node, (size,), Sum(routes, bias))
    weights = _dense([flat], before, range(1), is_recurrent=False)
    if decays and (decays[-1] == 1).all():
        decays = decays[:-1]  # a score is such a sum already
    current, potential = _two_decays(node, decays[:-1], decays[-1] if decays else np.zeros(1))
    values = np.array(np.broadcast_arrays(bias, current, potential, 0, 0), float)
    if size == 1:  # a read-out has at least two classes
        weights, values = (np.pad(each, [(0, 0), (0, 1)]) for each in (weights, values))
    bias, current, potential, thresholds, resets = values[:, None]
    return Layer(
        [node], weights, bias, current, potential, thresholds, resets, range(1), False, None
    )
