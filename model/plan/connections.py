"""A layer's connection in integers. Checks that it meets the layer before it."""

from collections.abc import Iterable

from trispike.model.design.keys import Design
from trispike.model.plan.structure import Axis, Connection, Grid, LayerShape
from trispike.support.errors import InputError

MAX_PATCH_SPIKES = 1024  # the RTL holds a flip-flop for each
MAX_PATCH_STEPS = 32
MAX_FEATURES = 1 << 15
MAX_DELAY_STEPS = 4096


def connection_of(
    layer: Design, before: LayerShape | None, given: Iterable[str] = ()
) -> Connection:
    """`before` is None for the first layer. `given` are the keys of the entry's own [conv]."""
    dense = dense_after(layer, before)
    if layer.conv and layer.conv.kind == "patches":
        return _patches(layer, before)
    connection = _spiking(layer, dense, before, set(given)) if layer.conv else dense
    keys = layer.connection
    if keys.recurrent and layer.conv:
        raise InputError("a convolution cannot be recurrent; make it a dense layer")
    tap_steps = _whole_steps(layer, "tap_s", keys.tap_s or layer.network.step_s)
    connection = connection._replace(
        taps=keys.taps,
        tap_steps=tap_steps if keys.taps > 1 else 0,
        delay_steps=_whole_steps(layer, "delay_s", keys.delay_s),
        recurrent=layer.network.neurons if keys.recurrent else 0,
    )
    if connection.longest_delay > MAX_DELAY_STEPS:
        raise InputError(
            f"a delay of {connection.longest_delay} steps is over the limit of {MAX_DELAY_STEPS}; "
            f"{MAX_DELAY_STEPS * layer.network.step_s:g} s is the longest at this network.step_s"
        )
    return connection


def dense_after(design: Design, before: LayerShape | None) -> Connection:
    if before is None:
        return Connection.dense(design.network.inputs, design.network.inputs)
    return Connection.dense(
        before.output.size, before.most_active_outputs, before.most_output_count
    )


def both(value: int | tuple[int, ...]) -> tuple[int, ...]:
    """A key that takes one number or two, as (down, across)."""
    return value if isinstance(value, tuple) else (value, value)


def _whole_steps(layer: Design, key: str, time_s: float) -> int:
    step_s = layer.network.step_s
    steps = min(time_s / step_s, 2**31)
    if abs(steps - round(steps)) > 1e-4 * steps:
        raise InputError(
            f"connection.{key} = {time_s:g} is no whole number of steps of {step_s:g} s; "
            f"{max(1, round(steps)) * step_s:g} is"
        )
    return round(steps)


def _image(layer: Design, inputs: int) -> Grid:
    assert layer.conv
    conv = layer.conv
    _require("conv.channels", conv.channels, f"{inputs} inputs", _divisors(inputs))
    pixels = inputs // conv.channels
    _require("conv.width", conv.width, f"{pixels} pixels", _divisors(pixels))
    return Grid(pixels // conv.width, conv.width, conv.channels)


def _spiking(
    layer: Design, dense: Connection, before: LayerShape | None, given: set[str]
) -> Connection:
    assert layer.conv
    conv = layer.conv
    follows_dense = before is not None and before.connection.is_dense
    if follows_dense and dense.patch % (conv.width * conv.channels):
        raise InputError(
            f"the dense layer before it has {dense.patch} neurons, which are no image of "
            f"conv.width = {conv.width} and conv.channels = {conv.channels}; give two whose "
            f"product divides {dense.patch}, or put the convolution first"
        )
    if before is None or before.connection.is_dense:
        grid = _image(layer, dense.patch)
    else:
        grid = before.output
        for key in given & {"width", "channels"}:
            what = f"the layer before it, which gives {_named(grid)}"
            _require(f"conv.{key}", getattr(conv, key), what, [getattr(grid, key)])
    axes = []
    by_axis = [both(value) for value in (conv.kernel, conv.stride, conv.padding, conv.pool)]
    for side, kernel, stride, padding, pool in zip(
        (grid.height, grid.width), *by_axis, strict=True
    ):
        _require("conv.padding", padding, f"a kernel of {kernel}", range(kernel))
        what = f"{_named(grid)} with a padding of {padding}"
        _require("conv.kernel", kernel, what, range(1, side + 2 * padding + 1))
        positions = (side + 2 * padding - kernel) // stride + 1
        _require("conv.pool", pool, f"{positions} positions in a line", range(1, positions + 1))
        axes.append(Axis(kernel, stride, padding, positions, pool))
    down, across = axes
    patch = down.kernel * across.kernel * grid.channels
    return dense._replace(grid=grid, down=down, across=across, patch=patch, is_dense=False)


def _patches(layer: Design, before: LayerShape | None) -> Connection:
    assert layer.conv
    conv, steps, neuron = layer.conv, layer.encoder.steps, layer.neuron
    kernel, stride, pool = conv.kernel, conv.stride, conv.pool
    instead = 'or set conv.kind = "spiking"'
    if before is not None:
        raise InputError(f"a layer of patches must be the first; move it, {instead}")
    if isinstance(kernel, tuple) or isinstance(stride, tuple) or isinstance(pool, tuple):
        raise InputError(f"patches are square: give kernel, stride and pool one number, {instead}")
    if conv.padding:
        raise InputError(f"patches have no conv.padding; leave it out, {instead}")
    if layer.connection != type(layer.connection)():
        raise InputError(f"patches have no delays or recurrence; leave them out, {instead}")
    if neuron.inhibition != "winner":
        raise InputError(
            f'a layer of patches needs neuron.inhibition = "winner"; set it, {instead}'
        )

    grid = _image(layer, layer.network.inputs)
    image = f"images of {grid.width}x{grid.height}"
    _require("conv.kernel", kernel, image, range(1, min(grid[:2]) + 1))
    # The kernel must end exactly at the far edge, so the stride must divide how far it travels.
    travels = [grid.height - kernel, grid.width - kernel]
    strides = [n for n in range(1, max(grid[:2]) + 1) if not any(t % n for t in travels)]
    _require("conv.stride", stride, f"a kernel of {kernel} on {image}", strides)
    rows, columns = (travel // stride + 1 for travel in travels)
    pools = set(_divisors(rows)) & set(_divisors(columns))
    _require("conv.pool", pool, f"{columns}x{rows} positions", pools)

    patch = kernel**2 * conv.channels
    most_steps = min(MAX_PATCH_STEPS, MAX_PATCH_SPIKES // patch)
    if steps > most_steps:
        raise InputError(
            f"encoder.steps is at most {most_steps} with conv.kernel = {kernel} and "
            f"conv.channels = {conv.channels}; it is {steps}"
        )
    cells = rows * columns // pool**2
    if cells * layer.network.neurons > MAX_FEATURES:
        raise InputError(
            f"{cells} pooling cells of {layer.network.neurons} kernels are over {MAX_FEATURES} "
            f"features; raise conv.pool, or lower network.neurons to {MAX_FEATURES // cells}"
        )
    down, across = (Axis(kernel, stride, 0, count, pool) for count in (rows, columns))
    return Connection(grid, down, across, patch, grid.size, 1, patch_steps=steps)


def _named(grid: Grid) -> str:
    return f"{grid.width}x{grid.height} pixels of {grid.channels} channels"


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]


def _require(key: str, value: int, what: str, working: Iterable[int]) -> None:
    """Refuses a value that is not among the `working` ones, and names the nearest that are."""
    values = sorted(working)
    if value not in values:
        lower, higher = [n for n in values if n < value], [n for n in values if n > value]
        nearest = " or ".join(map(str, lower[-1:] + higher[:1]))
        raise InputError(f"{key} = {value} does not fit {what}; {nearest} does")
