"""Reads a .nir file as one flat graph.

The `nir` package's own reader is not used: it refuses files of older exporters, and names no node.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import MAX_SYNAPSES
from trispike.support.errors import InputError

MAX_UNPACKED_BYTES = 512 << 20
MAX_ENTRIES, MAX_CHUNKS, MAX_DEPTH = 10_000, 100_000, 64
LARGEST = 1e30  # from here up, a number does not count as finite
PASSING = "Passing"  # the kind that a subgraph's Input and Output become

Floats = NDArray[np.float64]
Shape = tuple[int, ...]
Edge = tuple[str, str]


class Node(NamedTuple):
    name: str
    kind: str
    fields: dict[str, Any]

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.kind})"

    def values(
        self, key: str, default: float | None = None, may_be_endless: bool = False
    ) -> Floats:
        given = self.fields.get(key, default)
        if given is None:
            raise InputError(f"{self} has no {key}")
        array = np.asarray(given)
        if array.dtype.kind in "biuf" and array.size:
            values = array.astype(float)
            is_allowed = abs(values) < LARGEST
            if may_be_endless:
                is_allowed |= values == np.inf
            if is_allowed.all():
                return values
        raise InputError(f"{self} holds something other than finite numbers as its {key}")

    def whole_numbers(self, key: str, least: int, default: int | None = None) -> Shape:
        values = self.values(key, default).ravel()
        if len(values) > MAX_DEPTH or (values % 1).any() or values.min() < least:
            raise InputError(f"{self} needs whole numbers from {least} up as its {key}")
        return tuple(int(value) for value in values)

    def each(
        self, key: str, shape: Shape, default: float | None = None, may_be_endless: bool = False
    ) -> Floats:
        """A flat array with a value for each neuron; the graph may give one for each channel."""
        values = self.values(key, default, may_be_endless)
        size = math.prod(shape)
        if values.size in (1, size):
            return np.broadcast_to(values.ravel(), size)
        if values.size == shape[0] and (values.ndim == 1 or values.shape[-1] == 1):
            return np.repeat(values.ravel(), size // shape[0])
        raise InputError(f"{self} has {values.size} values of {key} for {size} neurons")


class Graph(NamedTuple):
    nodes: dict[str, Node]
    """By name. Each comes after a node that feeds it, so the input is first."""
    feeders: dict[str, list[str]]
    """For each node, the names of those that feed it."""
    output: Node
    metadata: dict[str, Any]

    @property
    def input(self) -> Node:
        return next(iter(self.nodes.values()))


def read_graph(path: Path) -> Graph:
    try:
        with path.open("rb") as file, h5py.File(file) as content:
            _check_size(content)
            top = _unpacked(content["node"])
    except Exception as error:  # h5py raises whatever a damaged file runs into
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"cannot read {path} as a NIR graph: {cause}") from None
    try:
        nodes, edges = _flattened(top, "")
        metadata = top.get("metadata")
        return _connected(nodes, edges, metadata if isinstance(metadata, dict) else {})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _check_size(file: Any) -> None:
    """Refuses a file that is too large to unpack. A group counts once for each link to it."""
    waiting = [(file, 0)]  # groups, with their depth
    entries = unpacked_bytes = 0
    while waiting:
        group, depth = waiting.pop()
        entries += len(group)
        if entries > MAX_ENTRIES or depth > MAX_DEPTH:
            raise ValueError(
                f"it is over the limit of {MAX_ENTRIES:,} entries or {MAX_DEPTH} levels"
            )
        for name in group:
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                raise ValueError(f"{name} is a link")
            item = group[name]
            if isinstance(item, h5py.Group):
                waiting.append((item, depth + 1))
                continue
            if item.is_virtual or item.external:
                raise ValueError(f"{name} is stored in another file")
            if item.size > min(MAX_SYNAPSES, MAX_CHUNKS * math.prod(item.chunks or item.shape)):
                limits = f"{MAX_SYNAPSES:,} values or {MAX_CHUNKS:,} chunks"
                raise ValueError(f"{item.name} is over the limit of {limits}")
            unpacked_bytes += item.nbytes
            if unpacked_bytes > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MB")


def _unpacked(item: Any) -> Any:
    if isinstance(item, h5py.Group):
        return {name: _unpacked(inner) for name, inner in item.items()}
    return item.asstr()[()] if h5py.check_string_dtype(item.dtype) else item[()]


def _flattened(graph: Any, prefix: str) -> tuple[dict[str, Node], list[Edge]]:
    """A subgraph's nodes get its name and a dot before theirs."""
    whose = f"subgraph {prefix[:-1]!r}" if prefix else "the graph"
    if not isinstance(graph, dict) or not isinstance(graph.get("nodes"), dict):
        raise InputError(f"{whose} has no nodes; write a nir.NIRGraph")
    nodes: dict[str, Node] = {}
    edges: list[Edge] = []
    # For each subgraph, the names of its Input nodes and of its Output nodes.
    entrances: dict[str, list[str]] = {}
    exits: dict[str, list[str]] = {}
    for short_name, fields in graph["nodes"].items():
        name = prefix + short_name
        if not isinstance(fields, dict) or not isinstance(kind := fields.get("type"), str):
            raise InputError(f"node {name!r} has no type")
        added = {name: Node(name, kind, fields)}
        if kind == "NIRGraph":
            added, inner_edges = _flattened(fields, name + ".")
            edges += inner_edges
            entrances[name] = [node.name for node in added.values() if node.kind == "Input"]
            exits[name] = [node.name for node in added.values() if node.kind == "Output"]
            for end in entrances[name] + exits[name]:
                added[end] = Node(end, PASSING, {})
        if twice := added.keys() & nodes.keys():
            raise InputError(f"two nodes are named {min(twice)!r}; rename one")
        nodes |= added

    def end_of(name: str, ends: dict[str, list[str]], kind: str) -> str:
        found = ends.get(name, [name])
        if len(found) != 1:
            raise InputError(
                f"subgraph {name!r} has {len(found)} {kind} nodes; an edge must name one of them"
            )
        return found[0]

    own_names = [prefix + name for name in graph["nodes"]]
    for source, target in _edges(graph, prefix, whose, own_names, set(nodes)):
        edges.append((end_of(source, exits, "Output"), end_of(target, entrances, "Input")))
    return nodes, edges


def _edges(
    graph: dict[str, Any], prefix: str, whose: str, own_names: list[str], all_names: set[str]
) -> list[Edge]:
    pairs = np.asarray(graph.get("edges", ()))
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not 0 < len(pairs) <= MAX_ENTRIES:
        raise InputError(f"{whose} needs edges: from 1 to {MAX_ENTRIES:,} pairs of nodes' names")
    edges = [(f"{prefix}{source}", f"{prefix}{target}") for source, target in pairs]
    named = {name for edge in edges for name in edge}
    missing = sorted(named - all_names - set(own_names))
    unnamed = [
        own
        for own in own_names
        if own not in named and not any(name.startswith(own + ".") for name in named)
    ]
    if len(missing) == len(unnamed) == 1 and prefix:
        # An early exporter gave a subgraph's neurons one name, and used another in its edges.
        meant = {missing[0]: unnamed[0]}
        return [(meant.get(source, source), meant.get(target, target)) for source, target in edges]
    if missing:
        raise InputError(f"an edge of {whose} names node {missing[0]!r}, which is missing")
    return edges


def _connected(nodes: dict[str, Node], edges: list[Edge], metadata: dict[str, Any]) -> Graph:
    """Checks that every node lies between one input and one output, which is added if missing."""
    feeders: dict[str, list[str]] = {name: [] for name in nodes}
    fed: dict[str, list[str]] = {name: [] for name in nodes}
    # Tracing a module can list an edge twice.
    for source, target in sorted(set(edges)):
        feeders[target].append(source)
        fed[source].append(target)
    start = _only([node for node in nodes.values() if node.kind == "Input"], "Input")
    if feeders[start.name]:
        raise InputError(f"{nodes[feeders[start.name][0]]} feeds {start}, which only data can")
    onward = _reached(start.name, fed)
    if stray := nodes.keys() - set(onward):
        raise InputError(f"{nodes[min(stray)]} is not on the way from the input; take it out")
    outputs = [node for node in nodes.values() if node.kind == "Output" and not fed[node.name]]
    output = _only(outputs or [nodes[name] for name in nodes if not fed[name]], "Output")
    if stray := nodes.keys() - set(_reached(output.name, feeders)):
        raise InputError(f"{nodes[min(stray)]} is not on the way to the output; take it out")
    if output.kind != "Output":
        last = output
        output = Node(f"after {last.name}", "Output", {})
        nodes[output.name] = output
        feeders[output.name] = [last.name]
        onward.append(output.name)
    return Graph({name: nodes[name] for name in onward}, feeders, output, metadata)


def _only(nodes: list[Node], kind: str) -> Node:
    if len(nodes) != 1:
        names = "".join(f", {node.name!r}" for node in nodes[:4])
        raise InputError(f"the graph has {len(nodes)} {kind} nodes{names}; the core has one")
    return nodes[0]


def _reached(start: str, links: dict[str, list[str]]) -> list[str]:
    """Every node that the `links` lead to from `start`, the nearest first."""
    reached, seen = [start], {start}
    for name in reached:
        reached += [link for link in links[name] if link not in seen]
        seen.update(links[name])
    return reached
