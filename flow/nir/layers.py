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
from trispike.flow.nir.tracing import Group, Signal, Traced, Way, thresholds_of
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
    potential_kept: Floats
    thresholds: Floats
    resets: Floats
    """The potentials that the graph resets to."""
    delays: range
    """Of the taps, in steps."""
    is_recurrent: bool
    conv: Kernel | None
    relays: int = 0
    """So many of its neurons, the last ones."""
    pool: Pair = (1, 1)

    @property
    def name(self) -> str:
        return " and ".join(map(str, self.nodes))


def layers_of(traced: Traced) -> list[Layer]:
    """The read-out is the last."""
    rows = _with_relays(_by_depth(traced), traced)
    before = [Group(traced.input, traced.input_shape, Signal((), np.empty(0)))]
    layers: list[Layer] = []
    for row in rows:
        if layers and layers[-1].conv and (pool := _common_pool(row, before[0])):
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
    groups = {group.node.name: group for group in (*traced.groups, traced.output)}
    sources = {
        name: {way.source for way in group.potential.ways} - {name}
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
    if any(way.delay_steps for way in traced.output.potential.ways):
        rows.insert(-1, [])
    return rows


def _with_relays(rows: list[list[Group]], traced: Traced) -> list[list[Group]]:
    shapes = {group.node.name: group.shape for group in traced.groups}
    shapes[traced.input.name] = traced.input_shape
    for depth in range(len(rows) - 1, 0, -1):
        heard = {group.node.name for group in rows[depth - 1]}
        relays: dict[str, Group] = {}
        for place, group in enumerate(rows[depth]):
            ways = []
            for way in group.potential.ways:
                if way.source not in heard | {group.node.name}:
                    relay = _relay(way, shapes[way.source], depth - 1)
                    relays[relay.node.name] = relay
                    way = Way(relay.node.name, 0, way.chain)
                ways.append(way)
            rows[depth][place] = _with_ways(group, ways)
        rows[depth - 1] += relays.values()
    return rows


def _relay(way: Way, shape: Shape, depth: int) -> Group:
    name = f"{way.source} in layer {depth}"
    name += f", {way.delay_steps} steps late" if way.delay_steps else ""
    node, size = Node(name, RELAY, {"v_threshold": 1}), math.prod(shape)
    passing = way._replace(chain=(Gain(node, np.full(size, RELAY_WEIGHT)),))
    return Group(node, shape, Signal((passing,), np.zeros(size), (np.zeros(1),)))


def _with_ways(group: Group, ways: list[Way]) -> Group:
    return group._replace(potential=group.potential._replace(ways=tuple(ways)))


def _common_pool(row: list[Group], source: Group) -> Kernel | None:
    """The pooling that all the spikes of a convolution pass first, if its layer can do that."""
    ways = [way for group in row for way in group.potential.ways if way.source == source.node.name]
    first = ways[0].chain[0] if ways[0].chain else None
    if not isinstance(first, Kernel) or first.node.kind not in POOLS or not first.is_tiling:
        return None
    is_common = all(way.chain and way.chain[0] is first for way in ways)
    fits = first.input_shape == source.shape and math.prod(first.sides) <= MAX_POOL_AREA
    return first if is_common and fits else None


def _without_pool(group: Group, source: Group, pool: Kernel) -> Group:
    """The layer before it sums, so an average's division goes into the weights."""
    share = Gain(pool.node, np.full(math.prod(pool.output_shape), pool.weights.flat[0]))
    ways = [
        way._replace(chain=(share, *way.chain[1:])) if way.source == source.node.name else way
        for way in group.potential.ways
    ]
    return _with_ways(group, ways)


def _unflattened(group: Group) -> Group:
    """A Flatten between a convolution and its neurons leaves it a convolution."""
    kernel = chain_as_kernel(group.potential.ways[0].chain) if len(group.shape) == 1 else None
    return group._replace(shape=kernel.output_shape) if kernel else group


def _hidden(row: list[Group], before: list[Group]) -> Layer:
    delays, is_recurrent = _taps(row), any(_own_ways(group) for group in row)
    kernels = None if is_recurrent or len(row) + len(before) > 2 else _kernels(row[0], before[0])
    if kernels:
        weights = np.zeros((len(delays), *kernels[0].weights.shape))
        for way, kernel in zip(row[0].potential.ways, kernels, strict=True):
            weights[delays.index(way.delay_steps)] += kernel.weights
        weights = weights.transpose(0, 3, 4, 2, 1).reshape(-1, len(kernels[0].weights))
    else:
        weights = _dense(row, before, delays, is_recurrent)
    values = np.hstack([_neurons(group)[:, channels_last(group.shape)] for group in row])
    bias, current, potential, thresholds, resets = values.reshape(len(values), -1, weights.shape[1])
    nodes, conv = [group.node for group in row], kernels[0] if kernels else None
    relays = sum(math.prod(group.shape) for group in row if group.node.kind == RELAY)
    neurons = (bias, current, potential, thresholds, resets)
    return Layer(nodes, weights, *neurons, delays, is_recurrent, conv, relays)


def _own_ways(group: Group) -> list[Way]:
    ways = [way for way in group.potential.ways if way.source == group.node.name]
    for way in ways:
        if way.delay_steps > 1:
            raise InputError(
                f"the spikes of {group.node} come back to it after {way.delay_steps} steps; "
                "recurrence takes one step, with a Delay of one step or without any"
            )
        if all(step.node is group.node for step in way.chain):
            raise InputError(
                f"{group.node} feeds itself with no weights, which may be its state and not its "
                "spikes; take that edge out, or put a Linear or Scale node on it"
            )
    return ways


def _taps(row: list[Group]) -> range:
    delays = {
        way.delay_steps
        for group in row
        for way in group.potential.ways
        if way.source != group.node.name
    }
    first = min(delays)
    taps = range(first, max(delays) + 1, math.gcd(*(delay - first for delay in delays)) or 1)
    if len(taps) > MAX_TAPS:
        raise InputError(
            f"the delays before {row[0].node} take {len(taps)} evenly spaced taps, over the limit "
            f"of {MAX_TAPS}; round them to a coarser spacing"
        )
    return taps


def _kernels(group: Group, source: Group) -> list[Kernel] | None:
    """One for each way, if all are convolutions that cover their input alike."""
    kernels = []
    for way in group.potential.ways:
        if (kernel := chain_as_kernel(way.chain)) is None:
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
    patch, count = (sum(len(part) for part in each.values()) for each in (inputs, neurons))
    own_first = len(delays) * patch
    sources = own_first + (count if is_recurrent else 0)
    check_count(row[0].node, sources * count)
    weights = np.zeros((sources, count))
    for group in row:
        name = group.node.name
        for way in group.potential.ways:
            if way.source == name:
                rows = own_first + neurons[name]
            else:
                rows = delays.index(way.delay_steps) * patch + inputs[way.source]
            weights[np.ix_(rows, neurons[name])] += chain_as_matrix(way.chain, len(rows)).T
    return weights


def _places(row: list[Group]) -> dict[str, NDArray[np.intp]]:
    """By node: where in the layer each of its neurons lies."""
    places, first = {}, 0
    for group in row:
        places[group.node.name] = first + np.argsort(channels_last(group.shape))
        first += math.prod(group.shape)
    return places


def _neurons(group: Group) -> Floats:
    """Rows of the bias, what the current and the potential keep, the threshold and the reset."""
    node, shape, signal = group
    current, potential = _two_decays(node, signal.decays[:-1], signal.decays[-1])
    thresholds, resets = thresholds_of(node, shape), node.each("v_reset", shape, default=0)
    return np.array(np.broadcast_arrays(signal.bias, current, potential, thresholds, resets))


def _two_decays(node: Node, earlier: tuple[Floats, ...], last: Floats) -> tuple[Floats, Floats]:
    currents = [kept for kept in earlier if kept.any()]
    if len(currents) > 1:
        raise InputError(
            f"the input of {node} passes {len(currents) + 1} time constants in a row, and a neuron "
            "has two: its current's and its membrane's; take an LI node out, or let it fire"
        )
    return currents[0] if currents else np.zeros(1), last


def _readout(group: Group, before: list[Group]) -> Layer:
    node, size, (ways, bias, decays) = group.node, math.prod(group.shape), group.potential
    if size > MAX_CLASSES:
        if decays or not all(isinstance(step, Gain) for way in ways for step in way.chain):
            raise InputError(
                f"{node} has {size} values, over the read-out's limit of {MAX_CLASSES} classes; "
                "end the graph in fewer, or in firing neurons"
            )
        size, ways, bias = 1, (), np.zeros(1)
    flat = Group(node, (size,), Signal(ways, bias))
    weights = _dense([flat], before, range(1), is_recurrent=False)
    if decays and (decays[-1] == 1).all():
        decays = decays[:-1]  # a score is such a sum already
    current, potential = _two_decays(node, decays[:-1], decays[-1] if decays else np.zeros(1))
    values = np.array(np.broadcast_arrays(bias, current, potential, 0, 0), float)
    if size == 1:
        weights, values = (np.pad(each, [(0, 0), (0, 1)]) for each in (weights, values))
    bias, current, potential, thresholds, resets = values[:, None]
    return Layer(
        [node], weights, bias, current, potential, thresholds, resets, range(1), False, None
    )
