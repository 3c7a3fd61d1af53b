"""Reads a .nir file as the one chain of nodes that a feed-forward graph is."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import nir

from trispike.model.design.keys import MAX_SYNAPSES
from trispike.support.errors import InputError

MAX_UNPACKED_BYTES = 512 << 20
MAX_ENTRIES, MAX_CHUNKS = 10_000, 100_000


class Node(NamedTuple):
    name: str
    content: Any

    @property
    def kind(self) -> str:
        return type(self.content).__name__

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.kind})"


def read_chain(path: Path) -> tuple[list[Node], dict[str, Any]]:
    """The nodes from the input to the output, and the graph's metadata."""
    try:
        with path.open("rb") as file:
            with h5py.File(file) as content:
                _check_size(content)
            # Its own check of shapes refuses graphs from older exporters.
            graph = nir.read(file, type_check=False)
    except Exception as error:  # h5py and nir raise whatever a damaged file runs into
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"cannot read {path} as a NIR graph: {cause}") from None
    return _chain(graph, path), graph.metadata


def _check_size(file: Any) -> None:
    """As the reader will walk it: a group counts once for each link to it."""
    waiting, entries, size = [file], 0, 0
    while waiting:
        group = waiting.pop()
        entries += len(group)
        if entries > MAX_ENTRIES:
            raise ValueError(f"it has more than the limit of {MAX_ENTRIES:,} entries")
        for name in group:
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                raise ValueError(f"{name} is a link")
            item = group[name]
            if isinstance(item, h5py.Group):
                waiting.append(item)
            elif item.is_virtual or item.external:
                raise ValueError(f"{name} is stored in another file")
            elif item.size > min(MAX_SYNAPSES, MAX_CHUNKS * math.prod(item.chunks or item.shape)):
                limits = f"{MAX_SYNAPSES:,} values or {MAX_CHUNKS:,} chunks"
                raise ValueError(f"{item.name} is over the limit of {limits}")
            elif (size := size + item.nbytes) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MB")


def _chain(graph: Any, path: Path) -> list[Node]:
    nodes = {name: Node(name, content) for name, content in graph.nodes.items()}
    inputs = [node for node in nodes.values() if node.kind == "Input"]
    if len(inputs) != 1:
        raise InputError(f"{path} has {len(inputs)} Input nodes; the core has one")
    chain = inputs
    while following := [end for start, end in graph.edges if start == chain[-1].name]:
        if len(following) > 1 or following[0] in (node.name for node in chain):
            raise InputError(
                f"{path}: {chain[-1]} feeds {' and '.join(map(repr, following))}; "
                "the core runs one chain, without branches or recurrence"
            )
        if following[0] not in nodes:
            raise InputError(f"{path}: {chain[-1]} feeds {following[0]!r}, which is missing")
        chain.append(nodes[following[0]])
    if stray := nodes.keys() - {node.name for node in chain}:
        raise InputError(f"{path}: {nodes[min(stray)]} is not on the way from the input")
    return chain
