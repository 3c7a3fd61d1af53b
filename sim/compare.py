"""Compares the RTL with the golden model, step by step."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.host.driver import Driver
from trispike.model.network.golden import GoldenModel, Setup, State
from trispike.model.network.samples import Response, Sample
from trispike.model.plan.protocol import Probe
from trispike.sim.cocotb_run import under_cocotb
from trispike.support.errors import RunError

BEFORE, AFTER = -1, 1 << 32  # in place of a step: the adaptation's decay, and the read-out
# Within a step, causes come before their effects.
SIGNALS = ("margin", "weights", "adaptation", "spikes", "class", "readout")
Trace = dict[tuple[int, str, tuple[int, ...]], Any]  # (step, signal, index) to value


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
    """It ends with the first sample that differs."""
    spikes: int = 0
    changes: int = 0
    mismatches: list[Mismatch] = field(default_factory=list)
    waveform: Path | None = None


def compare(
    verilog: str, setup: Setup, state: State, samples: Sequence[Sample], waveform: Path
) -> Comparison:
    """On a difference, `waveform` gets that sample alone, from the state that the model had."""
    comparison = under_cocotb(verilog, _compare, setup, state, samples)
    if comparison.mismatches:
        index, model = comparison.mismatches[0].sample, GoldenModel(setup, state)
        model.present_all(samples[:index])
        under_cocotb(verilog, _record, setup, model.state, samples[index], waveform=waveform)
        comparison.waveform = waveform
    return comparison


def _record(transport: Any, setup: Setup, state: State, sample: Sample) -> None:
    driver = Driver(transport, setup, state)
    transport.record_waveform()
    with suppress(RunError):  # the comparison has reported it
        driver.present_all([sample])


def _compare(transport: Any, setup: Setup, state: State, samples: Sequence[Sample]) -> Comparison:
    driver, model, result = Driver(transport, setup, state), GoldenModel(setup, state), Comparison()
    for index, sample in enumerate(samples):
        before = model.read_state()
        expected = _model_trace(model, sample)
        result.samples += 1
        result.spikes += sum(signal == "margin" for _, signal, _ in expected)
        result.changes += sum(signal in State._fields for _, signal, _ in expected)
        transport.probed.clear()
        try:
            (response,) = driver.present_all([sample])
        except RunError as error:
            result.mismatches = [Mismatch(index, None, "the answer", "a class", f'"{error}"')]
            return result
        result.mismatches = _differences(
            index, expected, _rtl_trace(before, transport.probed, response)
        )
        if result.mismatches:
            return result
    # The probe shows what was written. This shows what the memories hold.
    held = driver.read_state()
    result.mismatches = _differences(
        len(samples) - 1, _changes(AFTER, held, model.state), _changes(AFTER, model.state, held)
    )
    return result


def _changes(step: int, old: State, new: State) -> Trace:
    return {
        (step, name, tuple(index.tolist())): int(np.asarray(after)[tuple(index)])
        for name, before, after in zip(State._fields, old, new, strict=True)
        for index in np.argwhere(before != after)
    }


def _model_trace(model: GoldenModel, sample: Sample) -> Trace:
    trace: Trace = {}
    before = model.read_state()

    def watch(step: int | None, spikes: NDArray[np.int64]) -> None:
        nonlocal before
        trace.update(_changes(BEFORE if step is None else step, before, model.state))
        before = model.read_state()
        for _, neuron, margin in spikes.tolist():
            trace[step or 0, "margin", (neuron,)] = margin

    return _answer(model.present(sample, watch)) | trace | _changes(AFTER, before, model.state)


def _answer(response: Response) -> Trace:
    return {
        (AFTER, "spikes", ()): response.spikes.tolist(),
        (AFTER, "class", ()): response.predicted,
    }


def _rtl_trace(before: State, probed: list[tuple[int, ...]], response: Response) -> Trace:
    trace = _answer(response)
    has_fired = False
    for signal, step, row, column, value in probed:
        has_fired |= signal == Probe.MARGIN
        if signal == Probe.READOUT:
            step = AFTER
        elif signal == Probe.ADAPTATION and not has_fired:
            step = BEFORE
        index = (row, column)[signal not in (Probe.WEIGHTS, Probe.READOUT) :]
        trace[step, Probe(signal).name.lower(), index] = value

    # A weight that is depressed and potentiated within one step may end where it began.
    held: dict[tuple[int, ...], int] = {}
    for key in sorted(key for key in trace if key[1] == "weights"):
        index, value = key[2], trace[key]
        is_inside = all(at < size for at, size in zip(index, before.weights.shape, strict=True))
        if is_inside and value == held.get(index, before.weights[index]):
            del trace[key]
        held[index] = value
    return trace


def _differences(sample: int, expected: Trace, observed: Trace) -> list[Mismatch]:
    keys = [key for key in expected | observed if expected.get(key) != observed.get(key)]
    return [
        Mismatch(
            sample,
            None if step in (BEFORE, AFTER) else step,
            signal + (str(list(index)) if index else ""),
            *(
                trace.get(
                    (step, signal, index), "unchanged" if signal in State._fields else "absent"
                )
                for trace in (expected, observed)
            ),
        )
        for step, signal, index in sorted(keys, key=lambda k: (k[0], SIGNALS.index(k[1]), k[2]))
    ]
