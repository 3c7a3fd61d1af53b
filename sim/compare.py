"""Compares the RTL with the golden model, layer by layer and step by step."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.hdl.network.ports import SIGHTING
from trispike.host.driver import Driver
from trispike.model.network.cells import read_weights
from trispike.model.network.golden import GoldenModel, Update
from trispike.model.network.samples import Response, Sample
from trispike.model.network.state import LayerState, State
from trispike.model.plan.memory_map import name_in_map
from trispike.model.plan.protocol import Probe
from trispike.model.plan.registers import Plan
from trispike.model.plan.structure import Structure
from trispike.sim.cocotb_run import under_cocotb
from trispike.support.errors import RunError

# These stand in for the step of what happens outside a sample's steps.
BEFORE = -1  # the adaptation's decay
AFTER = 1 << 32  # the answer, and the read-out's learning
# Within a step, causes come before their effects.
SIGNALS = ("potentials", "spike", "weights", "adaptation")
ANSWERS = ("spikes", "scores", "answers", "class", "saturation")
VALUE_MASK = (1 << SIGHTING["value"].width) - 1


class Place(NamedTuple):
    """Where and when a value arises. In sorted order, a cause comes before its effects."""

    layer: int
    step: int
    signal: str
    item: tuple[int, ...] = ()


# All that the model or the RTL did in one sample.
Trace = dict[Place, Any]


class Mismatch(NamedTuple):
    sample: int
    step: int | None
    """None before the first step and after the last."""
    signal: str
    model: Any
    rtl: Any

    def __str__(self) -> str:
        where = f"sample {self.sample}" + ("" if self.step is None else f", step {self.step}")
        return f"{where}: {self.signal} is {self.rtl} in the RTL and {self.model} in the model"


@dataclass
class Comparison:
    samples: int = 0
    """How many were compared. The comparison ends with the first that differs."""
    spikes: int = 0
    changes: int = 0
    layer_spikes: list[int] = field(default_factory=list)
    """The spikes of each hidden layer."""
    mismatches: list[Mismatch] = field(default_factory=list)
    waveform: Path | None = None


def compare(
    verilog: str,
    plan: Plan,
    state: State,
    samples: Sequence[Sample],
    waveform: Path,
    keeps_waveform: bool = False,
) -> Comparison:
    """Runs the samples on the Verilog and in the model, up to the first difference.

    On a difference, `waveform` gets that sample alone, run from the state that the model had. With
    `keeps_waveform`, a run without a difference leaves the waveform of its first sample.
    """
    comparison = under_cocotb(verilog, compare_through, plan, state, samples)
    if comparison.mismatches or keeps_waveform:
        last = first = comparison.mismatches[0].sample if comparison.mismatches else 0
        while first and samples[first].continues:  # a stream can be replayed only from its reset
            first -= 1
        model = GoldenModel(plan, state)
        model.present_all(samples[:first])
        under_cocotb(
            verilog, _record, plan, model.state, samples[first : last + 1], waveform=waveform
        )
        comparison.waveform = waveform
    return comparison


def _record(transport: Any, plan: Plan, state: State, samples: Sequence[Sample]) -> None:
    driver = Driver(transport, plan, state)
    with suppress(RunError):  # the comparison has reported it
        driver.present_all(samples[:-1])
        transport.record_waveform()
        driver.present_all(samples[-1:])


def compare_through(
    transport: Any, plan: Plan, state: State, samples: Sequence[Sample]
) -> Comparison:
    """Compares the core behind this transport, which must also give the probe's `sightings`."""
    driver = Driver(transport, plan, state)
    model = GoldenModel(plan, state)
    result = Comparison(layer_spikes=[0] * len(plan.structure.hidden))
    for index, sample in enumerate(samples):
        before = model.read_state()
        expected = _model_trace(model, sample, with_potentials=not driver.is_sequential)
        result.samples += 1
        for place, value in expected.items():
            if place.signal in LayerState._fields:
                result.changes += 1
            elif place.signal == "spike":
                result.layer_spikes[place.layer] += value
        result.spikes = sum(result.layer_spikes)
        try:
            (response,) = driver.present_all([sample])
        except RunError as error:
            result.mismatches = [Mismatch(index, None, "the answer", "a class", f'"{error}"')]
            return result
        observed = _rtl_trace(plan, before, transport.sightings()) | _answer(plan, response)
        result.mismatches = _differences(plan, index, expected, observed)
        if result.mismatches:
            return result
    result.mismatches = _memory_differences(driver, model, len(samples) - 1)
    return result


def _memory_differences(driver: Driver, model: GoldenModel, sample: int) -> list[Mismatch]:
    """The probe shows what was written. This compares what the memories hold in the end."""
    plan = model.plan
    expected: Trace = {}
    observed: Trace = {}

    def note_differences(number: int, in_rtl: LayerState, in_model: LayerState) -> None:
        expected.update(_changes(number, AFTER, in_rtl, in_model))
        observed.update(_changes(number, AFTER, in_model, in_rtl))

    layers = zip(driver.read_state().layers, model.state.layers, strict=True)
    for number, (held, wanted) in enumerate(layers):
        note_differences(number, held, wanted)
        # A cell of a device has a weight beside its state.
        if plan.layers[number].shape.synapse.spare_bits and not expected:
            wanted_weights: np.ndarray = read_weights(plan.layers[number], wanted.weights)
            held_weights: np.ndarray = driver.read_weights(number)
            note_differences(
                number, held._replace(weights=held_weights), wanted._replace(weights=wanted_weights)
            )
    return _differences(plan, sample, expected, observed)


def _changes(layer: int, step: int, old: LayerState, new: LayerState) -> Trace:
    """The new value of each weight and adaptation that differs from the old."""
    pairs: dict[str, tuple[np.ndarray, np.ndarray]] = {
        "weights": (old.weights, new.weights),
        "adaptation": (old.adaptation, new.adaptation),
    }
    changes: Trace = {}
    for name, (before, after) in pairs.items():
        if np.array_equal(before, after):
            continue
        for indexes in np.argwhere(before != after).tolist():
            item = tuple(indexes)
            changes[Place(layer, step, name, item)] = int(after[item])
    return changes


def _model_trace(model: GoldenModel, sample: Sample, with_potentials: bool) -> Trace:
    trace: Trace = {}
    live = model.state.layers
    before = model.read_state().layers

    def watch(update: Update) -> None:
        layer, step = update.layer, update.step
        if step is None:
            step = AFTER if layer == len(live) - 1 else BEFORE
        elif with_potentials:
            trace[Place(layer, step, "potentials")] = int(update.potentials.sum()) & VALUE_MASK
        is_due = layer < len(live) - 1 or step == AFTER  # the read-out may learn at every step
        changes = (
            _changes(layer, step, before[layer], live[layer]) if sample.learn and is_due else {}
        )
        if changes:
            trace.update(changes)
            before[layer] = LayerState(live[layer].weights.copy(), live[layer].adaptation.copy())
        for _, neuron, count in update.spikes.tolist():
            trace[Place(layer, step, "spike", (neuron,))] = count

    return _answer(model.plan, model.present(sample, watch)) | trace


def _answer(plan: Plan, response: Response) -> Trace:
    answers = [part.tolist() for part in response.answers] if response.answers else None
    values = (
        response.spikes.tolist(),
        response.scores.tolist(),
        answers,
        response.predicted,
        response.saturated,
    )
    last = plan.structure.readout.number
    return {Place(last, AFTER, name): value for name, value in zip(ANSWERS, values, strict=True)}


def _rtl_trace(plan: Plan, before: State, sightings: list[int]) -> Trace:
    trace: Trace = {}
    have_fired = set()
    layers = before.layers
    fields = [(each.offset, (1 << each.width) - 1) for _, each in SIGHTING]
    for sighting in sightings:
        signal, layer, step, row, column, value = ((sighting >> at) & mask for at, mask in fields)
        if signal == Probe.SPIKE:
            have_fired.add(layer)
            trace[Place(layer, step, "spike", (value,))] = column
        elif signal == Probe.POTENTIALS:
            trace[Place(layer, step, "potentials")] = value
        elif signal == Probe.ADAPTATION:
            when = step if layer in have_fired else BEFORE
            trace[Place(layer, when, "adaptation", (column,))] = value
        elif signal == Probe.READOUT:
            trace[Place(len(layers) - 1, AFTER, "weights", (row, column))] = value
        else:
            trace[Place(layer, step, "weights", (row, column))] = value
    _drop_unchanged_weights(trace, plan, before)
    return trace


def _drop_unchanged_weights(trace: Trace, plan: Plan, before: State) -> None:
    """A weight that is depressed and potentiated within one step may end where it began."""
    layers = before.layers
    held: dict[tuple[int, tuple[int, ...]], int] = {}
    for place in sorted(place for place in trace if place.signal == "weights"):
        value = trace[place]
        synapse = (place.layer, place.item)
        with suppress(IndexError):  # a faulty core may name any synapse
            shape = plan.structure.layers[place.layer].synapse
            if shape.spare_bits:  # the cell's own weight shows in the potentials
                value = trace[place] = value & ((1 << shape.state_bits) - 1)
            if value == held.get(synapse, layers[place.layer].weights[place.item]):
                del trace[place]
        held[synapse] = value


def _is_comparable(structure: Structure, place: Place) -> bool:
    """False for the potentials that the model and the RTL need not reach in the same steps.

    Patches compete outside time, and a read-out adds up their winners in any grouping.
    """
    if place.signal != "potentials" or not structure.first.is_patches:
        return True
    patches = structure.first.connection
    if place.layer == 0:
        return place.step < patches.positions * patches.patch_steps
    return len(structure.hidden) > 1


def _differences(plan: Plan, sample: int, expected: Trace, observed: Trace) -> list[Mismatch]:
    def order(place: Place) -> tuple[Any, ...]:
        rank = (*SIGNALS, *ANSWERS).index(place.signal)
        return place.layer, place.step, rank, place.item

    def mismatch(place: Place) -> Mismatch:
        name, layers = place.signal, plan.structure.layers
        if name in SIGNALS and place.layer < len(layers):
            name = name_in_map(layers[place.layer], name)
        lacking = "unchanged" if place.signal in LayerState._fields else "absent"
        return Mismatch(
            sample,
            None if place.step in (BEFORE, AFTER) else place.step,
            name + (str(list(place.item)) if place.item else ""),
            expected.get(place, lacking),
            observed.get(place, lacking),
        )

    compared = (place for place in expected | observed if _is_comparable(plan.structure, place))
    places = [place for place in compared if expected.get(place) != observed.get(place)]
    return [mismatch(place) for place in sorted(places, key=order)]
