"""A NIR graph as a network, with its weights in the core's integers."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.flow.nir.conventions import (
    FIRING,
    NORSE,
    SNNTORCH,
    Conventions,
    conventions_of,
    known_framework,
)
from trispike.flow.nir.designing import Designed, hidden_layer, readout_layer
from trispike.flow.nir.graph_file import Graph, Node, read_graph
from trispike.flow.nir.layers import MAX_CLASSES, Layer, layers_of
from trispike.flow.nir.sequential import WIDTHS, is_sequential, with_idle_rule, without_biases
from trispike.flow.nir.settings import REFRACTORY, RESET, STEP, Settings
from trispike.flow.nir.tracing import Traced, check_kinds, last_neurons, trace
from trispike.model.design.file import with_keys
from trispike.model.design.keys import Design
from trispike.model.network.file import IMPORTED, History, Network
from trispike.model.network.state import LayerState, State
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError

FIXED_KEYS = {
    "neuron.inhibition": "none",
    "rule.kind": "none",
    "normalisation.enabled": False,
    "training.epochs": 0,
}


class Imported(NamedTuple):
    network: Network
    errors: dict[str, dict[str, float]]
    """What rounding did to the weights of each `layers.N`, of the `readout`, and as `spiking` of
    the worst hidden layer.

    `rms` is the errors' root mean square over that of the weights, and `largest` is the largest
    error over the largest weight.
    """
    notes: list[str]


def import_nir(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    framework: str | None = None,
    sum_output: bool = False,
    classes: Sequence[str] = (),
) -> Imported:
    framework = known_framework(framework)
    graph = read_graph(Path(path))
    try:
        # An overflow is refused later, when the message can name its layer.
        with np.errstate(over="ignore", invalid="ignore"):
            settings = Settings.of(overrides or {}, graph.metadata)
            return _imported(graph, settings, framework, sum_output, classes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _imported(
    graph: Graph,
    settings: Settings,
    framework: str | None,
    sum_output: bool,
    classes: Sequence[str],
) -> Imported:
    check_kinds(graph)
    step_s = settings.given.get(STEP)
    conventions, notes = conventions_of(graph, framework, step_s, settings.has_reset)
    left_out = last_neurons(graph) if sum_output else None
    traced = trace(graph, conventions, left_out)
    layers = layers_of(traced)
    has_neurons = any(node.kind in FIRING for node in graph.nodes.values())
    settings.check_layers(len(layers) - 1, has_neurons or len(layers) > 1)
    has_bias_input = False
    if is_sequential(settings):
        settings = settings._replace(given=WIDTHS | settings.given)
        layers, has_bias_input = without_biases(layers)

    designed = []
    for number, layer in enumerate(layers):
        with _naming(layer):
            if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all()):
                raise InputError("its weights multiply to something other than finite numbers")
            if number < len(layers) - 1:
                designed.append(hidden_layer(layer, number, settings, conventions))
            else:
                designed.append(readout_layer(layer, number, settings, conventions.step_s))
    design = _design(traced, layers, designed, settings, conventions.step_s, has_bias_input)
    state = State.of([LayerState(each.weights.states) for each in designed])
    votes = np.zeros(state.readout.shape, np.int64)
    network = Network(design, state, votes, _history(design.network.classes, classes))
    if is_sequential(settings):
        network = with_idle_rule(network)
    if has_bias_input:
        notes.append(
            f"Input {design.data_inputs} carries the biases. It must spike at every step, as it "
            "does for --data."
        )

    notes += _reset_notes(layers[:-1], designed, settings, conventions, framework is not None)
    notes += _start_notes(traced, conventions)
    notes += _shape_notes(traced, layers, left_out)
    return Imported(network, _rounding_errors(designed), notes)


def _rounding_errors(designed: list[Designed]) -> dict[str, dict[str, float]]:
    *hidden, readout = (layer.weights.error for layer in designed)
    errors = {f"layers.{number}": error for number, error in enumerate(hidden)}
    if hidden:
        errors["spiking"] = {key: max(error[key] for error in hidden) for key in ("rms", "largest")}
    return errors | {"readout": readout}


@contextmanager
def _naming(layer: Layer) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{layer.name}: {error}") from None


def _design(
    traced: Traced,
    layers: list[Layer],
    designed: list[Designed],
    settings: Settings,
    step_s: float,
    has_bias_input: bool,
) -> Design:
    """One hidden layer is written into the plain tables, and several as [[layers]]."""
    *hidden, readout = designed
    shape = traced.input_shape
    keys: dict[str, Any] = FIXED_KEYS | readout.keys
    keys["network.inputs"] = math.prod(shape) + (1 if has_bias_input else 0)
    keys["encoder.bias"] = has_bias_input
    keys[STEP] = step_s
    keys["network.neurons"] = layers[0].weights.shape[1] if hidden else 0
    keys["network.table_steps"] = max(each.table_steps for each in designed)
    if len(shape) == 3:
        keys |= {"sensor.width": shape[2], "sensor.polarities": shape[0]}
    has_entries = len(hidden) > 1
    for number, each in enumerate(hidden):
        if not has_entries:
            keys |= each.keys
            continue
        keys[f"layers.{number}.neurons"] = layers[number].weights.shape[1]
        keys |= {f"layers.{number}.{key}": value for key, value in each.keys.items()}
    keys |= settings.passed_on(has_entries)
    try:
        design = with_keys(Design(), keys, "as a design")
        quantise(design)
    except InputError as error:
        raise InputError(f"{_concerned(str(error), traced, layers)}{error}") from None
    return design


def _concerned(message: str, traced: Traced, layers: list[Layer]) -> str:
    """The nodes that a message about the design is about."""
    if entry := re.search(r"layers\.(\d+)", message):
        return f"{layers[int(entry[1])].name}: "
    if "sensor." in message:
        return ""
    if "network.inputs" in message:
        return f"{traced.input}: "
    is_readout = "read-out" in message or "readout." in message
    return f"{layers[-1 if is_readout else 0].name}: "


def _history(count: int, classes: Sequence[str]) -> History:
    names = tuple(classes or map(str, range(count)))
    if len(set(names)) != count or len(names) != count:
        raise InputError(f"--classes needs {count} names, one for each output")
    return History(
        class_names=names, is_subset=bool(classes), source_digest=IMPORTED, samples=1, presented=1
    )


def _reset_notes(
    hidden: list[Layer],
    designed: list[Designed],
    settings: Settings,
    conventions: Conventions,
    is_named: bool,
) -> list[str]:
    if conventions.framework != SNNTORCH or not hidden:
        return []
    notes = []
    if not settings.has_reset and is_named:
        notes.append(
            "The neurons subtract their threshold, as snnTorch's do by default. For "
            f'reset_mechanism="zero", add --set {RESET}=zero.'
        )
    elif not settings.has_reset:
        notes.append(
            "The neurons reset to zero, as the graph says. snnTorch's exporter writes that also "
            "for its default, which subtracts: for such a network add --from snntorch."
        )
    for layer, made in zip(hidden, designed, strict=False):
        keys = made.keys
        if layer.current_kept.any() and keys[RESET] == "zero" and not keys[REFRACTORY]:
            note = (
                "Unless they have reset_delay=False, snnTorch's Synaptic neurons stay at zero for "
                f"the step after a spike: for that add --set {REFRACTORY}={conventions.step_s:g}."
            )
            return [*notes, note]
    return notes


def _start_notes(traced: Traced, conventions: Conventions) -> list[str]:
    """A graph does not record its state at the start."""
    notes = []
    for node, shape, _ in traced.groups:
        leaks, resets = (node.each(key, shape, default=0) for key in ("v_leak", "v_reset"))
        is_late = node.kind == "CubaLIF" or conventions.framework == NORSE
        if resets.any() or (leaks.any() and is_late):
            notes.append(
                f"The {node} starts each sample as after a reset and with no current. A simulator "
                "that starts it otherwise differs until that has faded."
            )
    return notes


def _shape_notes(traced: Traced, layers: list[Layer], left_out: Node | None) -> list[str]:
    notes = []
    if len(shape := traced.input_shape) == 3 and shape[0] > 1:
        notes.append(
            f"Channels come last, as in pictures and events: an input's number is "
            f"(row x {shape[2]} + column) x {shape[0]} + channel."
        )
    for number, layer in enumerate(layers):
        if layer.relays:
            notes.append(f"The last {layer.relays} neurons of layers.{number} only pass spikes on.")
    if left_out:
        notes.append(f"The {left_out} is left out: the largest sum wins.")
    if (outputs := math.prod(traced.output.shape)) > MAX_CLASSES:
        notes.append(f"The graph's {outputs} outputs are too many for classes: use its spikes.")
    elif outputs == 1:
        notes.append("The graph has one output, which is the score of class 0; class 1's stays 0.")
    elif all(not route.chain for route in traced.output.potential.routes):
        notes.append("The read-out counts the last neurons' spikes: the busiest is the class.")
    return notes
