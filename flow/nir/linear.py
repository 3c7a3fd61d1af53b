"""The linear nodes as maps between arrays that have their channels first, and chains of those.

An image is (channels, rows, columns); a line of samples is an image of one row.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trispike.flow.nir.graph_file import Floats, Node, Shape
from trispike.model.design.keys import MAX_SYNAPSES
from trispike.support.errors import InputError

MATRICES, CONVOLUTIONS = ("Linear", "Affine"), ("Conv1d", "Conv2d")
POOLS = ("SumPool2d", "AvgPool2d")
Pair = tuple[int, int]


class Matrix(NamedTuple):
    node: Node
    weights: Floats
    """[output, input]"""


class Gain(NamedTuple):
    node: Node
    factors: Floats
    """Flat, one for each value."""


class Kernel(NamedTuple):
    node: Node
    weights: Floats
    """[output channel, input channel, row, column]"""
    stride: Pair
    padding: Pair
    input_shape: Shape

    @property
    def sides(self) -> Pair:
        return self.weights.shape[2], self.weights.shape[3]

    @property
    def output_shape(self) -> Shape:
        axes = zip(self.input_shape[1:], self.sides, self.stride, self.padding, strict=True)
        positions = [(side + 2 * pad - kernel) // stride + 1 for side, kernel, stride, pad in axes]
        return (len(self.weights), *positions)

    @property
    def is_tiling(self) -> bool:
        """Its positions lie edge to edge."""
        return self.sides == self.stride and self.padding == (0, 0)


Map = Matrix | Gain | Kernel


def check_count(node: Node, count: int) -> None:
    if count > MAX_SYNAPSES:
        raise InputError(
            f"{node} comes to {count:,} weights or values, over the limit of {MAX_SYNAPSES:,}; "
            "use fewer neurons, or plain convolutions in a row"
        )


def matrix_of(node: Node, shape: Shape) -> Matrix:
    weights = node.values("weight")
    size = math.prod(shape)
    if weights.ndim > 2 and weights.size == math.prod(weights.shape[-2:]):
        weights = weights.reshape(weights.shape[-2:])
    if weights.ndim != 2 or weights.shape[1] != size:
        raise InputError(
            f"{node} has weights of shape {weights.shape} for {size} inputs; "
            f"(outputs, {size}) would fit"
        )
    return Matrix(node, weights)


def kernel_of(node: Node, shape: Shape) -> Kernel:
    """Of a convolution or a pooling. Groups and dilation become zeros in a plain kernel."""
    kernel = _pooling(node, shape) if node.kind in POOLS else _convolution(node, shape)
    if min(kernel.output_shape) < 1:
        raise InputError(
            f"{node} has a kernel of {kernel.sides} for an input of {kernel.input_shape[1:]}; "
            "a smaller kernel or more padding would fit"
        )
    check_count(node, math.prod(kernel.output_shape))
    return kernel


def _pooling(node: Node, shape: Shape) -> Kernel:
    shape = _as_image(node, shape, None)
    sides = _pair(node, "kernel_size", 1)
    channels = shape[0]
    check_count(node, channels**2 * math.prod(sides))
    cell = np.full(sides, 1 / math.prod(sides) if node.kind == "AvgPool2d" else 1)
    weights = np.multiply.outer(np.eye(channels), cell)
    return Kernel(node, weights, _pair(node, "stride", 1), _pair(node, "padding", 0), shape)


def _convolution(node: Node, shape: Shape) -> Kernel:
    given = node.values("weight")
    groups = node.whole_numbers("groups", 1, default=1)[0]
    if given.ndim != (3 if node.kind == "Conv1d" else 4) or len(given) % groups:
        raise InputError(f"{node} has weights of shape {given.shape}, unfit for {groups} groups")
    given = given.reshape(*given.shape[:2], -1, given.shape[-1])
    outputs = len(given)
    inputs = given.shape[1] * groups
    shape = _as_image(node, shape, inputs)
    down, across = _pair(node, "dilation", 1)
    sides = ((given.shape[2] - 1) * down + 1, (given.shape[3] - 1) * across + 1)
    check_count(node, outputs * inputs * math.prod(sides))
    weights = np.zeros((outputs, inputs, *sides))
    for group, part in enumerate(np.split(given, groups)):
        rows, columns = (slice(group * count, (group + 1) * count) for count in part.shape[:2])
        weights[rows, columns, ::down, ::across] = part

    named = node.fields.get("padding")
    if not isinstance(named, str):
        padding = _pair(node, "padding", 0)
    elif named == "valid":
        padding = (0, 0)
    elif named == "same":
        # An even kernel is padded more behind than before, as an odd one that starts with a zero.
        padding = (sides[0] // 2, sides[1] // 2)
        zeros_before = [(1 - side % 2, 0) for side in sides]
        weights = np.pad(weights, [(0, 0), (0, 0), *zeros_before])
    else:
        raise InputError(f"{node} has the padding {named!r}; give numbers, 'same' or 'valid'")
    return Kernel(node, weights, _pair(node, "stride", 1), padding, shape)


def _pair(node: Node, key: str, least: int) -> Pair:
    """A field's values down and across. `least` is also the value that changes nothing."""
    values = node.whole_numbers(key, least, default=least)
    if len(values) > 2 or max(values) > MAX_SYNAPSES:
        raise InputError(f"{node} has the {key} {values}; give one or two, within its input")
    return (least if node.kind == "Conv1d" else values[0], values[-1])


def _as_image(node: Node, shape: Shape, channels: int | None) -> Shape:
    image = shape
    if len(shape) == 2:
        image = (shape[0], 1, shape[1]) if node.kind == "Conv1d" else (1, *shape)
    elif len(shape) == 1 and channels and "input_shape" in node.fields:
        *leading, columns = node.whole_numbers("input_shape", 1)
        image = (channels, leading[-1] if leading else 1, columns)
    elif len(shape) == 1 and node.kind == "Conv1d":
        image = (1, 1, *shape)
    is_whole = len(image) == 3 and math.prod(image) == math.prod(shape)
    if not is_whole or channels not in (None, image[0]):
        sides = "length" if node.kind == "Conv1d" else "rows, columns"
        raise InputError(
            f"{node} gets an input of shape {shape}; ({channels or 'channels'}, {sides}) would fit"
        )
    return image


def as_matrix(step: Map) -> Floats | sparse.csr_array:
    """[output, input]"""
    if isinstance(step, Matrix):
        return step.weights
    if isinstance(step, Gain):
        return sparse.diags_array(step.factors, format="csr")
    _, height, width = step.input_shape
    _, rows, columns = step.output_shape
    check_count(step.node, int(np.count_nonzero(step.weights)) * rows * columns)
    # These broadcast to [weight that is not zero, output row, output column].
    output, channel, down, across = (each[:, None, None] for each in np.nonzero(step.weights))
    row, column = np.arange(rows)[:, None], np.arange(columns)
    y = row * step.stride[0] + down - step.padding[0]
    x = column * step.stride[1] + across - step.padding[1]
    is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)

    def inside(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, is_inside.shape)[is_inside]

    values = inside(step.weights[output, channel, down, across])
    targets = inside((output * rows + row) * columns + column)
    sources = inside((channel * height + y) * width + x)
    shape = (math.prod(step.output_shape), math.prod(step.input_shape))
    return sparse.csr_array((values, (targets, sources)), shape)


def chain_as_matrix(chain: Sequence[Map], inputs: int) -> Floats:
    """[output, input]. It multiplies from the end, where a network is narrowest."""
    product = None
    for step in reversed(chain):
        matrix = as_matrix(step)
        if product is not None:
            check_count(step.node, product.shape[0] * matrix.shape[1])
        product = matrix if product is None else product @ matrix
    if product is None:
        return np.eye(inputs)
    return product if isinstance(product, np.ndarray) else product.toarray()


def chain_as_kernel(chain: Sequence[Map]) -> Kernel | None:
    """One convolution that does the same, if there is one."""
    kernels = [step for step in chain if isinstance(step, Kernel)]
    if not kernels:
        return None
    shape = kernels[0].input_shape
    folded = None
    for step in chain:
        kernel = _gain_as_kernel(step, shape) if isinstance(step, Gain) else step
        if not isinstance(kernel, Kernel) or kernel.input_shape != shape:
            return None
        folded = _composed(folded, kernel) if folded else kernel
        if folded is None:
            return None
        shape = folded.output_shape
    assert folded
    is_within = all(pad < side for pad, side in zip(folded.padding, folded.sides, strict=True))
    return folded if is_within else None


def _gain_as_kernel(gain: Gain, shape: Shape) -> Kernel | None:
    by_channel = gain.factors.reshape(shape[0], -1)
    if not np.allclose(by_channel, by_channel[:, :1], 1e-6, 0):
        return None
    check_count(gain.node, shape[0] ** 2)
    return Kernel(gain.node, np.diag(by_channel[:, 0])[..., None, None], (1, 1), (0, 0), shape)


def _composed(first: Kernel, second: Kernel) -> Kernel | None:
    """One kernel that does what `first` and then `second` do, if there is one."""
    stride = np.array(first.stride)
    # The second's padding can move to the first's input only if that is tiled exactly.
    is_whole = first.is_tiling and not (np.array(first.input_shape[1:]) % stride).any()
    if any(second.padding) and not is_whole:
        return None
    rows, columns = (np.array(second.sides) - 1) * stride + first.sides
    shape = (len(second.weights), first.weights.shape[1], int(rows), int(columns))
    check_count(second.node, math.prod(shape))
    weights = np.zeros(shape)
    for offset in np.ndindex(second.sides):
        y, x = offset * stride
        covered = weights[:, :, y : y + first.sides[0], x : x + first.sides[1]]
        covered += np.tensordot(second.weights[:, :, offset[0], offset[1]], first.weights, 1)
    down, across = stride * second.stride
    top, left = stride * second.padding + first.padding
    return first._replace(
        weights=weights, stride=(int(down), int(across)), padding=(int(top), int(left))
    )
