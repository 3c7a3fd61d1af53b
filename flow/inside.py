"""What every layer does while the model runs one sample, and pictures of that."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from trispike.flow.pictures import save_figure
from trispike.model.design.layers import hidden_layers
from trispike.model.network.encoder import encode
from trispike.model.network.file import Network
from trispike.model.network.golden import NO_SPIKES, GoldenModel, Update
from trispike.model.network.runtime import COUNT, INDEX, STEP
from trispike.model.network.samples import Events, Readings, Sample
from trispike.model.network.signals import SignalEncoder
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import LayerPlan
from trispike.support.outputs import Kind

TRACED_NEURONS, TRACED_CLASSES = 4, 10
MOST_CLOCKED_STEPS = 50_000  # each is a call from Python, and a picture cannot show more
PANEL_INCHES = 9, 1.9
RASTER = Kind("a picture of a sample's spikes")
MEMBRANES = Kind("a picture of a sample's membranes")


class LayerTrace(NamedTuple):
    spikes: NDArray[np.int64]
    """Rows of (step, neuron, count), before any pooling."""
    neurons: NDArray[np.int64]
    """The few whose potentials are kept: those that fire most, or the classes that score best."""
    steps: NDArray[np.int64]
    """The steps in which the layer was updated."""
    potentials: np.ndarray
    """[update, neuron], before any reset, in weight ranges."""
    thresholds: np.ndarray
    """One for each of `neurons`, without fatigue and adaptation."""


class Inside(NamedTuple):
    inputs: Events
    layers: list[LayerTrace]
    """The read-out's is the last."""
    is_cut_short: bool


def look_inside(network: Network, sample: Sample) -> Inside:
    """Runs the sample twice: to find the neurons worth showing, and to follow them."""
    plan = quantise(network.design)
    inputs = sample.stimulus
    if isinstance(inputs, Readings):
        inputs = SignalEncoder(plan.layers[0]).encode(inputs)
    elif not isinstance(inputs, Events):
        inputs = encode(inputs, plan.shared, sample.number)
    is_cut_short = plan.structure.is_clocked and inputs.length > MOST_CLOCKED_STEPS
    if is_cut_short:
        early = inputs.inputs[inputs.inputs[:, STEP] < MOST_CLOCKED_STEPS]
        inputs = inputs._replace(inputs=early, steps=MOST_CLOCKED_STEPS)
    model = GoldenModel(plan, network.state)
    sample = Sample(inputs, sample.number)
    spikes = [[NO_SPIKES] for _ in plan.layers]
    response = model.present(sample, lambda update: spikes[update.layer].append(update.spikes))
    rasters = [np.concatenate(parts) for parts in spikes]

    chosen = [
        _largest(np.bincount(rows[:, INDEX], rows[:, COUNT], shape.neurons), TRACED_NEURONS)
        for rows, shape in zip(rasters, plan.structure.hidden, strict=False)
    ]
    chosen.append(_largest(response.scores[: len(network.history.class_names)], TRACED_CLASSES))
    followed: list[dict[int, NDArray[np.int64]]] = [{} for _ in plan.layers]

    def follow(update: Update) -> None:
        if update.step is not None and not plan.layers[update.layer].shape.is_patches:
            followed[update.layer][update.step] = update.potentials[chosen[update.layer]]

    model.present(sample, follow)
    traces = [
        LayerTrace(
            rows,
            neurons,
            np.array(list(updates), np.int64),
            np.reshape(list(updates.values()), (-1, len(neurons))) * unit,
            _thresholds(layer, neurons) * unit,
        )
        for layer, rows, neurons, updates, unit in zip(
            plan.layers, rasters, chosen, followed, _units(network), strict=True
        )
    ]
    return Inside(inputs, traces, is_cut_short)


def _largest(values: np.ndarray, count: int) -> NDArray[np.int64]:
    return np.argsort(-values, kind="stable")[:count]


def _thresholds(layer: LayerPlan, neurons: NDArray[np.int64]) -> NDArray[np.int64]:
    if layer.shape.neuron.has_thresholds:  # one for each kernel, or for each neuron
        return layer.tables.thresholds[neurons % len(layer.tables.thresholds)]
    return np.full(len(neurons), layer.registers.inference_threshold)


def _units(network: Network) -> list[float]:
    """For each layer, the weight ranges that 1 stands for in its potentials."""
    shapes = quantise(network.design).structure.layers
    spike_shares = [1.0]
    for layer, shape in zip(hidden_layers(network.design), shapes, strict=False):
        is_averaged = layer.conv is not None and layer.conv.pooling == "average"
        spike_shares.append(1 / shape.pool_area if is_averaged else 1)
    return [
        share / 2 ** (shape.synapse.weight_bits + shape.neuron.fraction_bits)
        for share, shape in zip(spike_shares, shapes, strict=True)
    ]


def draw_raster(network: Network, inside: Inside, title: str, path: Path) -> None:
    """A dot for each spike of the inputs and of every hidden layer."""
    structure = quantise(network.design).structure
    figure, panels = _panels(1 + len(structure.hidden), network, inside, title)
    _dots(panels[0], inside.inputs.inputs, structure.inputs, "input")
    panels[0].set_title(f"Inputs: {len(inside.inputs.inputs):,} spikes", loc="left")
    for axes, shape, trace in zip(panels[1:], structure.hidden, inside.layers, strict=False):
        axes.set_title(f"Layer {shape.number}: {trace.spikes[:, COUNT].sum():,} spikes", loc="left")
        if shape.is_patches:
            winners = np.column_stack(np.divmod(trace.spikes[:, INDEX], shape.kernels))
            _dots(axes, winners, shape.kernels, "winning kernel")
            _over_positions(axes, shape.connection.positions)
        else:
            _dots(axes, trace.spikes, shape.neurons, "neuron")
    save_figure(figure, path, RASTER)


def draw_membranes(network: Network, inside: Inside, title: str, path: Path) -> None:
    """Patches have no membranes that last, and so no panel."""
    structure = quantise(network.design).structure
    timed = [shape for shape in structure.hidden if not shape.is_patches]
    has_membrane = structure.readout.neuron.keeps_potential
    readout_panels = 2 if has_membrane else 1
    figure, panels = _panels(len(timed) + readout_panels, network, inside, title)
    for axes, shape in zip(panels, timed, strict=False):
        trace = inside.layers[shape.number]
        axes.set_title(f"Layer {shape.number}: its busiest neurons, with thresholds", loc="left")
        _curves(axes, trace.steps, trace.potentials, [f"neuron {n}" for n in trace.neurons])
        for place, neuron in enumerate(trace.neurons):
            fired = np.isin(trace.steps, trace.spikes[trace.spikes[:, INDEX] == neuron, STEP])
            axes.plot(trace.steps[fired], trace.potentials[fired, place], f"C{place}.")
            axes.axhline(trace.thresholds[place], color=f"C{place}", linestyle=":", linewidth=1)

    readout = inside.layers[-1]
    names = [network.history.class_names[place] for place in readout.neurons]
    if has_membrane:
        panels[-2].set_title("Read-out: membranes", loc="left")
        _curves(panels[-2], readout.steps, readout.potentials, names)
    panels[-1].set_title("Read-out: the scores so far", loc="left")
    if structure.first.is_patches:
        _over_positions(panels[-1], structure.first.connection.positions)
    # A score is zero before the first update, and holds after the last.
    first_step, last_step = panels[-1].get_xlim()
    gains = np.pad(readout.potentials, [(1, 1), (0, 0)])
    _curves(panels[-1], np.r_[first_step, readout.steps, last_step], gains.cumsum(axis=0), names)
    for line in panels[-1].get_lines():
        line.set_drawstyle("steps-post")
    save_figure(figure, path, MEMBRANES)


def _panels(count: int, network: Network, inside: Inside, title: str) -> tuple[Figure, list[Axes]]:
    width, height = PANEL_INCHES
    figure = Figure(figsize=(width, height * count + 0.9), layout="constrained")
    cut = f"; its first {MOST_CLOCKED_STEPS:,} steps" if inside.is_cut_short else ""
    figure.suptitle(title + cut, parse_math=False)
    panels = list(figure.subplots(count, squeeze=False)[:, 0])
    for axes in panels:
        axes.set_xlim(-0.5, max(inside.inputs.length, 1) - 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[-1].set_xlabel(f"step of {network.design.network.step_s * 1e3:g} ms")
    return figure, panels


def _over_positions(axes: Axes, positions: int) -> None:
    axes.set(xlim=(-0.5, positions - 0.5), xlabel="position of the patch")


def _dots(axes: Axes, spikes: NDArray[np.int64], lines: int, label: str) -> None:
    size = np.clip(200 / np.sqrt(len(spikes) + 1), 0.6, 4)
    axes.plot(spikes[:, STEP], spikes[:, INDEX], "k.", markersize=size, markeredgewidth=0)
    axes.set(ylim=(-0.5 - lines / 50, lines - 0.5 + lines / 50), ylabel=label)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _curves(axes: Axes, steps: np.ndarray, values: np.ndarray, names: list[str]) -> None:
    lines = axes.plot(steps, values, linewidth=1)
    axes.set_ylabel("weight ranges")
    columns = 1 + len(names) // 6
    legend = axes.legend(
        lines, names, loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns, fontsize="small"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # class names are text, even with dollar signs in them
