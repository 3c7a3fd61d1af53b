"""Checks that a design's kernel, stride and pooling fit its images."""

from collections.abc import Iterable

from trispike.model.design.keys import Design
from trispike.model.plan.structure import DENSE, ConvShape
from trispike.support.errors import InputError

MAX_PATCH_SPIKES = 1024  # the RTL holds a flip-flop for each
MAX_STEPS = 32
MAX_FEATURES = 1 << 15


def conv_shape(design: Design) -> ConvShape:
    conv, inputs, steps = design.conv, design.network.inputs, design.encoder.steps
    if conv is None and design.training.shift_pixels:
        raise InputError(
            "training.shift_pixels needs a [conv] table, which gives the images' shape"
        )
    if conv is None:
        return DENSE
    _require("conv.channels", conv.channels, f"network.inputs = {inputs}", _divisors(inputs))
    pixels = inputs // conv.channels
    _require("conv.width", conv.width, f"{pixels} pixels", _divisors(pixels))
    sides = (conv.width, pixels // conv.width)
    image = "images of {}x{}".format(*sides)
    _require("conv.kernel", conv.kernel, image, range(1, min(sides) + 1))
    travels = [side - conv.kernel for side in sides]
    strides = [n for n in range(1, max(sides) + 1) if not any(travel % n for travel in travels)]
    _require("conv.stride", conv.stride, f"a kernel of {conv.kernel} on {image}", strides)
    shape = ConvShape(
        sides[1], conv.width, conv.channels, conv.kernel, conv.stride, conv.pool, steps
    )
    pools = set(_divisors(shape.rows)) & set(_divisors(shape.columns))
    _require("conv.pool", conv.pool, f"{shape.columns}x{shape.rows} positions", pools)

    most_steps = min(MAX_STEPS, MAX_PATCH_SPIKES // (conv.kernel**2 * conv.channels))
    if steps > most_steps:
        raise InputError(
            f"encoder.steps is at most {most_steps} with conv.kernel = {conv.kernel} and "
            f"conv.channels = {conv.channels}; it is {steps}"
        )
    cells = shape.positions // conv.pool**2
    if cells * design.network.neurons > MAX_FEATURES:
        raise InputError(
            f"{cells} pooling cells of {design.network.neurons} kernels are over {MAX_FEATURES} "
            f"features; raise conv.pool, or lower network.neurons to {MAX_FEATURES // cells}"
        )
    if design.neuron.inhibition != "winner":
        raise InputError('a convolutional layer needs neuron.inhibition = "winner"')
    return shape


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]


def _require(key: str, value: int, what: str, working: Iterable[int]) -> None:
    values = sorted(working)
    if value not in values:
        nearest = [n for n in values if n < value][-1:] + [n for n in values if n > value][:1]
        raise InputError(
            f"{key} = {value} does not fit {what}; {' or '.join(map(str, nearest))} does"
        )
