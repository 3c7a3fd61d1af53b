"""A layer's weights as integers, no wider than they need to be."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.flow.nir.graph_file import Floats
from trispike.flow.nir.layers import Layer

MOST_BITS = 16
SPARE_BITS = 2  # that may be spent on keeping the weights exact
# The error's root mean square over the weights'. In a small layer errors do not average out,
# and width costs little.
TOLERANCE = 5e-3
SMALL_TOLERANCE = 1e-4
SMALL_SYNAPSES = 256
PROBED_ROWS = 64  # most grids fail on these already, which saves trying all the weights
EXACT = 1e-6  # what is left of float32's rounding
# In weight ranges. A potential stops at -1,024, which must be several thresholds down.
HIGHEST_VALUE = 255


class Rounded(NamedTuple):
    levels: NDArray[np.int64]
    """[source, kernel]"""
    bits: int
    is_signed: bool
    scale: Floats
    """Of each kernel: the levels in one unit of the graph."""
    error: dict[str, float]

    @property
    def states(self) -> NDArray[np.uint16]:
        zero = 1 << (self.bits - 1) if self.is_signed else 0
        return (self.levels + zero).astype(np.uint16)


def rounded(layer: Layer, widths: range, is_readout: bool, known: Floats | int = 0) -> Rounded:
    """At the first of `widths` that is within the tolerance, or else at the last.

    `known` is what one level of each kernel weighed before the graph was exported.
    """
    is_signed = is_readout or bool(layer.weights.min() < 0)
    is_small = layer.weights.size * len(layer.bias) <= SMALL_SYNAPSES
    tolerance = SMALL_TOLERANCE if is_small else TOLERANCE
    fewest_bits = 2 if is_signed else 1
    for bits in range(max(widths.start, fewest_bits), widths.stop):
        result = _at_width(layer, bits, is_signed, is_readout, known)
        if result.error["rms"] <= tolerance:
            break
    # Weights that were trained as integers are worth keeping as they are.
    for wider in range(bits + 1, min(bits + 1 + SPARE_BITS, widths.stop)):
        if result.error["rms"] > EXACT:
            other = _at_width(layer, wider, is_signed, is_readout, known)
            result = other if other.error["rms"] <= EXACT else result
    return result


def _at_width(
    layer: Layer, bits: int, is_signed: bool, is_readout: bool, known: Floats | int
) -> Rounded:
    magnitude_bits = bits - 1 if is_signed else bits
    top = (1 << magnitude_bits) - 1
    bottom = top + 1 if is_signed else 1
    highest, lowest = layer.weights.max(axis=0), layer.weights.min(axis=0)
    others = np.maximum(abs(layer.thresholds), abs(layer.bias)).max(axis=0)
    # Of each kernel: the smallest level with which everything fits.
    level = np.max([highest / top, -lowest / bottom, others / (HIGHEST_VALUE << bits)], axis=0)
    common = np.full_like(level, level.max() or 1)

    # One level for all keeps a common threshold common, and ties as they are.
    power_of_two = 2 ** np.ceil(np.log2(common) - EXACT)
    grids = [power_of_two, common]
    if np.min(known) > 0 and (known >= level * (1 - EXACT)).all():
        grids.insert(0, np.asarray(known, float))
    for exact in grids:
        if _are_whole(layer.weights[:PROBED_ROWS] / exact) and _are_whole(layer.weights / exact):
            return _with_level(layer, exact, bits, is_signed)
    # Scores are compared with one another, but each neuron only with its own threshold.
    own = common if is_readout else np.where(level > 0, level, common)
    return _with_level(layer, own, bits, is_signed)


def _are_whole(levels: Floats) -> bool:
    return not (abs(levels - np.rint(levels)) > EXACT * abs(levels)).any()


def _with_level(layer: Layer, level: Floats, bits: int, is_signed: bool) -> Rounded:
    levels = np.rint(layer.weights / level)
    # In thresholds, so that a neuron's share of the error does not depend on its units.
    thresholds = layer.thresholds.mean(axis=0)
    units = thresholds if thresholds.min() > 0 else 1
    exact = layer.weights / units
    error = (levels * level - layer.weights) / units
    shares = {
        "rms": float(np.linalg.norm(error) / (np.linalg.norm(exact) or 1)),
        "largest": float(abs(error).max() / (abs(exact).max() or 1)),
    }
    return Rounded(levels.astype(np.int64), bits, is_signed, 1 / level, shares)
