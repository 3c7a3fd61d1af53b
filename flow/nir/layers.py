"""A chain of NIR nodes as the core's two layers, in floating point.

Time is cut into steps by Euler's rule and a spike lasts one step, as in snnTorch and Norse.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.flow.nir.graph_file import Node
from trispike.model.design.keys import MAX_SYNAPSES
from trispike.support.errors import InputError

Floats = NDArray[np.float64]
LINEAR, SPIKING = ("Linear", "Affine", "Scale", "Flatten"), ("LIF", "IF")
SAME_SHARE = 1e-4  # time constants that differ by less are one
FITS = "the core runs linear nodes, one LIF or IF node, and more linear nodes"


class Dense(NamedTuple):
    weights: Floats
    """[input, output]"""
    bias: Floats
    """Each step's."""


class Layers(NamedTuple):
    spiking: Dense | None
    """In thresholds."""
    kept_share: float
    """Of a membrane, from one step to the next."""
    readout: Dense | None
    dropped: Node | None


def layers_of(chain: list[Node], step_s: float, sum_output: bool) -> Layers:
    shape = tuple(
        int(side) for side in _values(chain[0], chain[0].content.input_type["input"]).flat
    )
    if min(shape, default=0) < 1:
        raise InputError(f"{chain[0]} has no size")
    nodes = [node for node in chain[1:] if node.kind != "Output" or node is not chain[-1]]
    if foreign := [n for n in nodes if n.kind not in (*LINEAR, *SPIKING, "LI", "I")]:
        raise InputError(f"{foreign[0]} does not fit: {FITS}")
    places = [place for place, node in enumerate(nodes) if node.kind not in LINEAR]
    first = places[0] if places and nodes[places[0]].kind in SPIKING else None
    spiking, kept_share = None, 1.0
    if first is not None:
        fed = _merged(nodes[:first], math.prod(shape))
        if fed is None:
            raise InputError(f"{nodes[first]} needs a Linear, Affine or Scale node before it")
        spiking, kept_share = _spiking(nodes[first], _channels_last(fed, shape), step_s)
        nodes, shape = nodes[first + 1 :], spiking.bias.shape

    last = nodes.pop() if nodes and nodes[-1].kind not in LINEAR else None
    if others := [node for node in nodes if node.kind not in LINEAR]:
        raise InputError(f"{others[0]} is one layer too many: {FITS}")
    readout = _merged(nodes, math.prod(shape))
    if last and last.kind != "I" and not sum_output:
        raise InputError(
            f"{last} does not fit: the read-out only sums its input. With --sum-output that "
            "node is left out and the largest sum wins, which may change some answers"
        )
    if readout is None and (last or spiking is None):
        raise InputError(f"{last or chain[-1]} needs a Linear, Affine or Scale node before it")
    if readout and last:
        gain = _gain(last, len(readout.bias), step_s)
        readout = Dense(readout.weights * gain, readout.bias * gain)
    dropped = last if last and last.kind != "I" else None
    return Layers(spiking, kept_share, readout and _channels_last(readout, shape), dropped)


def _merged(nodes: list[Node], size: int) -> Dense | None:
    merged = None
    for node in (node for node in nodes if node.kind != "Flatten"):
        if node.kind == "Scale":
            _check_count(node, size * size)
            weights = np.diag(_each(node, "scale", size))
        else:
            weights = _values(node, node.content.weight).T
        if weights.ndim != 2 or len(weights) != size or not weights.size:
            raise InputError(f"{node} has weights of shape {weights.T.shape} for {size} inputs")
        size = weights.shape[1]
        bias = _each(node, "bias", size) if node.kind == "Affine" else np.zeros(size)
        if merged:
            _check_count(node, len(merged.weights) * size)
            weights, bias = merged.weights @ weights, merged.bias @ weights + bias
        merged = Dense(weights, bias)
    return merged


def _channels_last(dense: Dense, shape: tuple[int, ...]) -> Dense:
    """PyTorch and Tonic put channels first; the core's images and events have them last."""
    if len(shape) < 3:
        return dense
    order = np.arange(len(dense.weights)).reshape(-1, shape[-2] * shape[-1]).T.ravel()
    return dense._replace(weights=dense.weights[order])


def _spiking(node: Node, fed: Dense, step_s: float) -> tuple[Dense, float]:
    size, kept_share = len(fed.bias), 1.0
    for key in ("v_reset", "v_leak"):
        if hasattr(node.content, key) and _each(node, key, size).any():
            raise InputError(f"{node} has a {key} other than 0; membranes rest and reset at 0")
    if node.kind == "LIF":
        taus_s = _each(node, "tau", size)
        if np.ptp(taus_s) > SAME_SHARE * abs(taus_s).max():
            raise InputError(f"{node} has several time constants; the core's neurons share one")
        kept_share = max(0, 1 - step_s / taus_s.mean()) if taus_s.min() > 0 else 0
    gain = _gain(node, size, step_s)
    return Dense(fed.weights * gain, fed.bias * gain), kept_share


def _gain(node: Node, size: int, step_s: float) -> Floats:
    """What one unit of input adds to each membrane in a step, in thresholds if there are any."""
    gain = _each(node, "r", size)
    if node.kind in ("LIF", "LI"):
        taus_s = _each(node, "tau", size)
        if taus_s.min() < step_s * (1 - SAME_SHARE):
            raise InputError(
                f"{node} has a tau of {taus_s.min():g} s, under the step of {step_s:g} s; "
                "use --set network.step_s with the step that it was trained at"
            )
        gain = gain * step_s / taus_s
    if node.kind in SPIKING:
        thresholds = _each(node, "v_threshold", size)
        if thresholds.min() <= 0:
            raise InputError(f"{node} has a v_threshold that is not above 0")
        gain = gain / thresholds
    return gain


def _each(node: Node, key: str, size: int) -> Floats:
    values = _values(node, getattr(node.content, key)).ravel()
    if len(values) not in (1, size):
        raise InputError(f"{node} has {len(values)} values of {key} for {size} neurons")
    return np.broadcast_to(values, size)


def _values(node: Node, given: object) -> Floats:
    values = np.asarray(given)
    _check_count(node, values.size)
    if values.dtype.kind not in "biuf" or not (abs(values.astype(float)) < 1e30).all():
        raise InputError(f"{node} holds something other than finite numbers")
    return values.astype(float)


def _check_count(node: Node, count: int) -> None:
    if count > MAX_SYNAPSES:
        raise InputError(f"{node} is over the limit of {MAX_SYNAPSES:,} synapses")
