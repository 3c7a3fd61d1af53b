"""A network as a NIR graph, in a form that snnTorch's importer also reads rightly.

That importer assumes a step of 0.1 ms, one threshold a layer and average pooling, and makes IF
nodes leak. Weights are in weight ranges.
"""

import math
from pathlib import Path
from typing import Any

import nir
import numpy as np

from trispike.flow.nir.conventions import GRAPH_STEP_KEY, SNNTORCH_STEP_S
from trispike.flow.nir.graph_file import Floats, Shape
from trispike.flow.nir.layers import channels_last
from trispike.flow.nir.settings import BITS, ENCODER, LEVELS, READOUT_BITS, RESET, SPIKES, STEP
from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers, naming_layer
from trispike.model.network.cells import weights_in_ranges
from trispike.model.network.file import Network
from trispike.model.network.state import LayerState
from trispike.model.plan.connections import both
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import LayerPlan
from trispike.model.plan.structure import ADAPTATION_BITS, DECAY_BITS, Grid, LayerShape
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, writing

GRAPH_STEP_S = SNNTORCH_STEP_S
PARTS = ("flatten", "delay", "weights", "neurons", "pool")  # of a layer, in order
LEAST_LOST_SHARE = 2**-30  # for no leak: float32 rounds what is kept to 1


def export_nir(network: Network, path: str | Path) -> None:
    design, plan = network.design, quantise(network.design)
    network.check_finished()
    for shape, layer in zip(plan.structure.hidden, hidden_layers(design), strict=True):
        with naming_layer(design, shape.number):
            _check_expressible(layer, shape, plan.structure.layers[shape.number - 1])
    first = plan.structure.first.connection
    graph = _Graph((design.data_inputs,) if first.is_dense else _channels_first(first.grid))
    for each, state in zip(plan.layers, network.state.layers, strict=True):
        is_first = each.shape.number == 0
        _add_layer(graph, each, state, has_bias_input=design.encoder.bias and is_first)
    graph.add("output", nir.Output(np.array(graph.shape)))
    metadata = graph.metadata | _metadata(design)
    content = nir.NIRGraph(graph.nodes, graph.edges, metadata=metadata, type_check=False)
    with writing(Path(path), Kind("a NIR graph")) as temporary:
        nir.write(temporary, content)


def export_notes(design: Design) -> list[str]:
    """What a program that runs the graph must be told."""
    notes = [
        "The graph takes input spikes and gives each class's score for a step; the largest sum "
        "wins. NIR has no place for the encoder or the learning rule."
    ]
    for number, layer in enumerate(hidden_layers(design)):
        if layer.neuron.reset != "zero":
            notes.append(
                f"Layer {number} has {RESET} = {layer.neuron.reset} and {SPIKES} = "
                f"{layer.neuron.spikes_per_step}. That is only in the metadata: any other program "
                "resets to zero unless you set it there."
            )
        if layer.conv and len(set(both(layer.conv.kernel))) > 1:
            notes.append(
                f"Layer {number} has a kernel that is not square, whose output nir 1.0 miscounts: "
                "read the graph with type_check=False."
            )
    return notes


class _Graph:
    """A graph under construction. Each added node is fed by the nodes in `ends`."""

    def __init__(self, shape: Shape) -> None:
        self.nodes: dict[str, Any] = {"input": nir.Input(np.array(shape))}
        self.edges: list[tuple[str, str]] = []
        self.metadata: dict[str, Any] = {}
        self.ends = ["input"]
        self.shape = shape  # of what the ends give
        self.spikes_per_unit = 1  # that a value of 1 stands for there: more behind average pooling

    def add(self, name: str, node: Any) -> None:
        self.nodes[name] = node
        self.edges += [(end, name) for end in self.ends]
        self.ends = [name]


def _name(number: int, part: str) -> str:
    """A file lists nodes by name, and nirtorch fails on a subgraph that comes before its input."""
    return f"layer{number:02}_{PARTS.index(part)}_{part}"


def _check_expressible(layer: Design, shape: LayerShape, before: LayerShape) -> None:
    neuron = layer.neuron
    if shape.is_patches:
        raise InputError("NIR cannot express a convolutional layer's one winner at each position")
    if shape.number and before.connection.is_dense and not shape.connection.is_dense:
        raise InputError("NIR has no node that shapes a dense layer's spikes for a convolution")
    if layer.encoder.bias and not shape.number and not shape.connection.is_dense:
        raise InputError("NIR cannot express encoder.bias among a convolution's inputs")
    lacks = {}  # what NIR cannot express, and the setting that turns it off
    if neuron.inhibition == "winner" and shape.kernels > 1:
        winner = "winner-take-all (one spike a step, which resets every membrane)"
        lacks[winner] = "neuron.inhibition=none"
    if neuron.refractory_s:
        lacks["a refractory period"] = "neuron.refractory_s=0"
    if neuron.fatigue_rise:
        lacks["a threshold that rises with each spike"] = "neuron.fatigue_rise=0"
        if np.any(neuron.fatigue_tau_s):
            lacks["its fading"] = "neuron.fatigue_tau_s=0"
    if lacks:
        raise InputError(
            f"NIR cannot express {' or '.join(lacks)}. For a network that it can, with these "
            "weights and a new read-out: trispike train DESIGN --start NET --epochs 0 "
            + " ".join(f"--set {key}" for key in lacks.values())
            + "; then tune neuron.inference_threshold, which will need to be higher"
        )


def _add_layer(graph: _Graph, plan: LayerPlan, state: LayerState, has_bias_input: bool) -> None:
    shape, connection = plan.shape, plan.shape.connection
    number = shape.number
    range_units = 2 ** (shape.synapse.weight_bits + shape.neuron.fraction_bits)
    weights = weights_in_ranges(plan, state.weights)
    bias = _each(shape, plan.tables.biases, 0) / range_units
    thresholds = None
    if shape.neuron.fires:
        thresholds = _threshold_units(plan, state) / range_units
        factors = thresholds.max() / thresholds.max(axis=0)  # which give all kernels one threshold
        weights, bias, thresholds = weights * factors, bias * factors, thresholds * factors
        level_bits = shape.synapse.weight_bits + shape.synapse.fraction_bits
        graph.metadata[f"layers.{number}.{LEVELS}"] = factors / 2**level_bits
    own_first = connection.taps * connection.patch
    taps = weights[:own_first].reshape(connection.taps, connection.patch, shape.kernels)
    if has_bias_input:
        bias = bias + taps[:, -1].sum(axis=0)
        taps = taps[:, :-1]
    _add_connection(graph, shape, taps * graph.spikes_per_unit, bias)

    neurons = _neurons(plan, graph.shape, thresholds)
    if connection.recurrent:
        neurons = _recurrent(neurons, weights[own_first:])
    if neurons:
        graph.add(_name(number, "neurons"), neurons)
    graph.spikes_per_unit = shape.pool_area
    if shape.pool_area > 1:
        sides = np.array([connection.down.pool, connection.across.pool])
        graph.add(_name(number, "pool"), nir.AvgPool2d(sides, sides, np.zeros(2, int)))
        graph.shape = _channels_first(shape.output)


def _add_connection(graph: _Graph, shape: LayerShape, taps: Floats, bias: Floats) -> None:
    """`taps` is [tap, input, kernel], and `bias` [position, kernel]."""
    connection, number = shape.connection, shape.number
    if (bias != bias[0]).any():
        raise InputError(
            f"NIR cannot express a bias that differs between the positions of layer {number}; "
            "give neuron.bias one value for each kernel"
        )
    if connection.is_dense and len(graph.shape) > 1:
        taps = taps[:, np.argsort(channels_last(graph.shape))]
        # Counted from the end, it holds with and without an axis for the batch.
        graph.add(_name(number, "flatten"), nir.Flatten(np.array(graph.shape), -3, -1))
        graph.shape = (math.prod(graph.shape),)
    # Each tap is a branch of its own, from the same start.
    start = graph.ends
    ends = []
    for tap, weights in enumerate(taps):
        graph.ends = start
        suffix = f"_{tap}" if len(taps) > 1 else ""
        if steps := connection.delay_steps + tap * connection.tap_steps:
            delay = nir.Delay(np.full(graph.shape, steps * GRAPH_STEP_S))
            graph.add(_name(number, "delay") + suffix, delay)
        own_bias = bias[0] if tap == 0 else np.zeros_like(bias[0])
        synapses = _synapses(shape, _float32(weights.T), _float32(own_bias))
        graph.add(_name(number, "weights") + suffix, synapses)
        ends += graph.ends
    graph.ends = ends
    graph.shape = (shape.kernels,)
    if not connection.is_dense:
        graph.shape += (connection.down.positions, connection.across.positions)


def _synapses(shape: LayerShape, weights: np.ndarray, bias: np.ndarray) -> Any:
    connection = shape.connection
    grid, down, across = connection.grid, connection.down, connection.across
    if connection.is_dense:
        return nir.Affine(weights, bias) if bias.any() else nir.Linear(weights)
    kernels = weights.reshape(shape.kernels, down.kernel, across.kernel, grid.channels)
    return nir.Conv2d(
        input_shape=(grid.height, grid.width),
        weight=kernels.transpose(0, 3, 1, 2),
        stride=(down.stride, across.stride),
        padding=(down.padding, across.padding),
        dilation=1,
        groups=1,
        bias=bias,
    )


def _recurrent(neurons: Any, weights: Floats) -> Any:
    """As a subgraph: snnTorch's importer rewires a loop that it finds outside one."""
    loop = _Graph((len(weights),))
    loop.add("neurons", neurons)
    loop.add("output", nir.Output(np.array(loop.shape)))
    nodes = loop.nodes | {"weights": nir.Linear(_float32(weights.T))}
    return nir.NIRGraph(nodes, [*loop.edges, ("neurons", "weights"), ("weights", "neurons")])


def _threshold_units(plan: LayerPlan, state: LayerState) -> Floats:
    units = _each(plan.shape, plan.tables.thresholds, 0) + plan.registers.inference_threshold
    if plan.registers.adapt_in_inference:
        finer_bits = ADAPTATION_BITS - plan.shape.neuron.threshold_bits
        units += state.adaptation >> finer_bits
    # Half a unit higher fires alike, and does not lean on how a simulator treats a tie.
    return units + 0.5


def _neurons(plan: LayerPlan, shape: Shape, thresholds: Floats | None) -> Any:
    """None for a read-out that only sums."""
    neuron, tables = plan.shape.neuron, plan.tables
    whole = 2**DECAY_BITS  # the factor that keeps everything
    if not (neuron.fires or neuron.has_leak or neuron.has_current):
        return None

    def shaped(values: Floats) -> np.ndarray:
        return _float32(values.T.reshape(shape))

    def steps(kept: np.ndarray, without: int) -> np.ndarray:
        """The time constant at which Euler's rule keeps as much. As r, it gives a gain of 1."""
        lost_shares = 1 - _each(plan.shape, kept, without) / whole
        return shaped(1 / np.maximum(lost_shares, LEAST_LOST_SHARE))

    kept = tables.leak[1:2] if neuron.leak_steps else tables.potential_decays
    r = steps(kept, without=whole if neuron.fires else 0)
    fields = {"r": r, "v_leak": np.zeros_like(r)}
    if thresholds is not None:
        fields["v_threshold"] = shaped(thresholds)
    if not neuron.has_current:
        kind = nir.LIF if neuron.fires else nir.LI
        return kind(tau=r * GRAPH_STEP_S, **fields)
    w_in = steps(tables.current_decays, without=0)
    kind = nir.CubaLIF if neuron.fires else nir.CubaLI
    return kind(tau_mem=r * GRAPH_STEP_S, tau_syn=w_in * GRAPH_STEP_S, w_in=w_in, **fields)


def _metadata(design: Design) -> dict[str, Any]:
    def value(tables: Design, key: str) -> Any:
        table, field = key.split(".")
        return getattr(getattr(tables, table), field)

    keys = [STEP, *ENCODER, READOUT_BITS]
    if design.sensor:
        keys += ["sensor.width", "sensor.polarities"]
    metadata = {GRAPH_STEP_KEY: GRAPH_STEP_S} | {key: value(design, key) for key in keys}
    if design.encoder.takes_readings:  # the graph begins after that encoder, and lacks its edges
        metadata["encoder.kind"] = "spikes"
    for number, layer in enumerate(hidden_layers(design)):
        metadata |= {f"layers.{number}.{key}": value(layer, key) for key in (RESET, SPIKES, BITS)}
    return metadata


def _each(shape: LayerShape, table: np.ndarray, without: int) -> Floats:
    """[position, kernel], from a table that positions may share. If empty, all are `without`."""
    values = table if len(table) else without
    return np.resize(values, (shape.connection.positions, shape.kernels)).astype(float)


def _channels_first(grid: Grid) -> Shape:
    return grid.channels, grid.height, grid.width


def _float32(values: Floats) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)
