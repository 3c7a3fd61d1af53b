"""NIR graphs made for a test, and their equations stepped in floating point."""

import copy

import nir
import numpy as np
from scipy.signal import correlate

from trispike.model.design.file import load_design
from trispike.model.network.file import History, Network
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Sample
from trispike.model.network.state import LayerState, State
from trispike.model.plan.quantise import quantise

STEP_S = 1e-4
FIRING = (nir.IF, nir.LIF, nir.CubaLIF, nir.Threshold)


def neurons(kind, shape, **changes):
    """By default as snnTorch writes them."""
    usual = {"tau": 1e-3, "tau_mem": 1e-3, "tau_syn": 2e-4, "w_in": 2, "v_leak": 0}
    usual |= {"r": 1 if kind in (nir.IF, nir.I) else 10, "v_threshold": 1, "v_reset": 0}
    keys = [key for key in usual if key in kind.__dataclass_fields__]
    return kind(**{key: np.ones(shape) * (usual | changes)[key] for key in keys})


def lif(shape, **changes):
    return neurons(nir.LIF, shape, **changes)


def _drawn(*shape):
    return np.random.default_rng(shape).normal(0.3, 1, shape) / np.sqrt(np.prod(shape[1:]))


def linear(inputs, outputs):
    return nir.Linear(_drawn(outputs, inputs))


def affine(inputs, outputs):
    return nir.Affine(_drawn(outputs, inputs), _drawn(outputs) / 10)


def conv(inputs, outputs, *sides, stride=1, padding=0, dilation=1, groups=1):
    kind = nir.Conv1d if len(sides) == 1 else nir.Conv2d
    weights, bias = _drawn(outputs, inputs // groups, *sides), _drawn(outputs) / 10
    return kind(
        99 if len(sides) == 1 else (99, 99), weights, stride, padding, dilation, groups, bias
    )


def pool(kind, side, stride=None):
    return kind(np.full(2, side), np.full(2, stride or side), np.zeros(2, int))


def flatten():
    return nir.Flatten(np.array([1]), 0)


def delay(*steps):
    return nir.Delay(np.array(steps) * STEP_S)


def graph(shape, *chain, more=None, edges=()):
    """The chain's nodes are named n0, n1 and so on. `edges` are added, as in "n1>back>n1"."""
    nodes = {f"n{place}": node for place, node in enumerate(chain)}
    nodes = {"input": nir.Input(np.atleast_1d(shape)), **nodes, "output": nir.Output(np.array([1]))}
    ways = [list(nodes), *(way.split(">") for way in edges)]
    pairs = [(way[n], way[n + 1]) for way in ways for n in range(len(way) - 1)]
    return nir.NIRGraph(nodes | (more or {}), pairs, type_check=False)


def written(folder, content):
    nir.write(folder / "graph.nir", content)
    return folder / "graph.nir"


def simulate(content, inputs, reset="zero", step_s=STEP_S):
    """From [step, sample, ...] to each step's output, by Euler's rule. Loops are a step late."""
    content = _opened(content)
    feeders = {name: [a for a, b in content.edges if b == name] for name in content.nodes}
    states = {name: {"i": 0, "v": 0, "fired": 0, "past": []} for name in content.nodes}
    (last,) = (name for name, node in content.nodes.items() if isinstance(node, nir.Output))

    def value(name, known, within=()):
        node, state = content.nodes[name], states[name]
        if isinstance(node, nir.Input):
            return known["data"]
        if name in within:
            return state["fired"] + np.zeros((inputs.shape[1], *node.v_threshold.shape))
        if name not in known:
            arriving = sum(value(feeder, known, (*within, name)) for feeder in feeders[name])
            known[name] = _stepped(node, state, arriving, reset, step_s)
        return known[name]

    return np.array([value(last, {"data": data * 1.0}) for data in inputs])


def _opened(content):
    """With the recurrent subgraphs of an export in line."""
    nodes, edges = dict(content.nodes), list(content.edges)
    for name, node in content.nodes.items():
        if isinstance(node, nir.NIRGraph):
            nodes |= {name: node.nodes["neurons"], f"{name}.weights": node.nodes["weights"]}
            edges += [(name, f"{name}.weights"), (f"{name}.weights", name)]
    return nir.NIRGraph(nodes, edges, type_check=False)


def _stepped(node, state, x, reset, step_s):
    match node:
        case nir.Linear() | nir.Affine():
            return x @ node.weight.T + getattr(node, "bias", 0)
        case nir.Scale():
            return x * node.scale
        case nir.Flatten():
            return x.reshape(len(x), -1)
        case nir.Conv1d() | nir.Conv2d():
            return _convolved(node, x)
        case nir.SumPool2d() | nir.AvgPool2d():
            cells = np.lib.stride_tricks.sliding_window_view(x, tuple(node.kernel_size), (2, 3))
            cells = cells[:, :, :: node.stride[0], :: node.stride[1]]
            return cells.sum((4, 5)) if isinstance(node, nir.SumPool2d) else cells.mean((4, 5))
        case nir.Delay():
            state["past"].insert(0, x)
            steps = np.rint(node.delay / step_s)
            return sum(past * (steps == age) for age, past in enumerate(state["past"]))
        case nir.Threshold():
            return (x > node.threshold) * 1.0
        case nir.Output():
            return x
    if hasattr(node, "tau_syn"):
        x = state["i"] = state["i"] + (node.w_in * x - state["i"]) * step_s / node.tau_syn
    tau = getattr(node, "tau", getattr(node, "tau_mem", None))
    change = node.r * x if tau is None else (node.v_leak - state["v"] + node.r * x) * step_s / tau
    state["v"] = state["v"] + change
    if not isinstance(node, FIRING):
        return state["v"]
    if reset == "subtract-late":
        state["v"] = state["v"] - state["fired"] * node.v_threshold
    state["fired"] = (state["v"] > node.v_threshold) * 1.0
    if reset == "zero":
        state["v"] = np.where(state["fired"], node.v_reset, state["v"])
    elif reset == "subtract":
        state["v"] = state["v"] - state["fired"] * node.v_threshold
    return state["fired"]


def _convolved(node, x):
    axes = x.ndim - 2
    dilation, stride = (np.broadcast_to(each, axes) for each in (node.dilation, node.stride))
    spans = (np.array(node.weight.shape[2:]) - 1) * dilation
    if isinstance(node.padding, str):
        margins = [(span // 2, span - span // 2) for span in spans]
    else:
        margins = [(margin, margin) for margin in np.broadcast_to(node.padding, axes)]
    parts, planes = np.split(np.pad(x, [(0, 0), (0, 0), *margins]), node.groups, axis=1), []
    for number, weights in enumerate(node.weight):
        kernel = np.zeros((1, len(weights), *spans + 1))
        kernel[(0, ..., *(slice(None, None, step) for step in dilation))] = weights
        plane = correlate(
            parts[number * node.groups // len(node.weight)], kernel, "valid", "direct"
        )
        planes.append(plane + node.bias[number])
    return np.concatenate(planes, axis=1)[(..., *(slice(None, None, step) for step in stride))]


def spikes_for(shape, steps=24, samples=12):
    """[step, sample, ...], with the channels first."""
    random, shape = np.random.default_rng(1), np.atleast_1d(shape)
    return random.random((steps, samples, *shape)) < random.random((samples, *shape)) * 0.8


def responses(network, inputs):
    """The model's, to [step, sample, ...] with the channels first."""
    if inputs.ndim > 3:
        inputs = np.moveaxis(inputs, 2, -1)
    rasters = inputs.reshape(*inputs.shape[:2], -1).swapaxes(0, 1)
    model = GoldenModel(quantise(network.design), network.state)
    return model.present_all([Sample(Events.from_raster(raster)) for raster in rasters])


def scores(network, inputs):
    return np.array([response.scores for response in responses(network, inputs)])


def share_alike(found, wanted):
    """Of the samples, whose scores may all differ by one factor. Rounding can move a spike."""
    wanted = wanted.reshape(len(wanted), -1)
    assert len(np.unique(wanted.round(6), axis=0)) > len(wanted) / 2
    factor = np.median(found[wanted != 0] / wanted[wanted != 0])
    assert factor > 0
    return (abs(found / factor - wanted).max(axis=1) <= 1e-3 * abs(wanted).max()).mean()


def network_with(keys):
    """Of 48 inputs, with random weights that excite more than they inhibit."""
    usual = {"network.inputs": 48, "network.neurons": 6, "network.classes": 4, "rule.kind": "none"}
    usual |= {"neuron.inhibition": "none", "neuron.threshold": 0.9, "neuron.refractory_s": 0}
    usual |= {"synapse.signed": True, "synapse.weight_bits": 7}
    design = load_design("tiny", usual | copy.deepcopy(keys))
    random = np.random.default_rng(0)
    layers = []
    for shape in quantise(design).structure.layers:
        top = 1 << shape.synapse.weight_bits
        size = (shape.connection.sources, shape.kernels)
        layers.append(LayerState(random.integers(top // 6, top, size, np.uint16)))
    history = History(
        class_names=tuple("abcd"), is_subset=False, source_digest="", samples=1, presented=99
    )
    return Network(design, State.of(layers), np.zeros(size, np.int64), history)


_OWN = {"threshold": [0.7, 0.8, 0.9, 1, 1.1, 1.2], "bias": [0, 0.1, -0.1, 0.2, 0, 0]}
_IMAGE = {"width": 6, "channels": 2}
EXPORTED = {
    "plain": {"layers": [{}, {}]},
    "leaky": {"layers": [{"neuron": _OWN | {"leak_tau_s": 0.03}}, {"neuron": {"leak_tau_s": 0.1}}]},
    "currents": {
        "layers": [{"neuron": _OWN | {"current_tau_s": 0.01, "leak_tau_s": 0.02}}],
        "readout.bias": 0.1,
    },
    "recurrent": {"layers": [{"connection": {"recurrent": True}, "neuron": {"leak_tau_s": 0.02}}]},
    "convolutions": {
        "layers": [
            {"conv": _IMAGE | {"kernel": 3, "padding": 1, "pool": 2, "pooling": "average"}},
            {"conv": {"kernel": 2, "padding": 1, "pool": [1, 2]}, "neuron": _OWN},
        ]
    },
    "delays": {
        "layers": [
            {"conv": _IMAGE | {"kernel": [2, 3], "stride": [2, 1]}, "connection": {"taps": 2}},
            {
                "connection": {"taps": 3, "tap_s": 0.01, "delay_s": 0.005},
                "neuron": {"threshold": 4},
            },
        ]
    },
    "leaky read-out": {"layers": [{}], "readout.leak_tau_s": 0.02, "readout.current_tau_s": 0.01},
}
