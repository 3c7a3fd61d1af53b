"""The job that repeats a signal's first pass on the RTL, and times it."""

from dataclasses import replace
from typing import Any

import numpy as np

from trispike.datasets.inputs import stimuli
from trispike.datasets.splits import training_set
from trispike.flow.backends import open_core
from trispike.flow.stepwise import asking
from trispike.host.driver import Driver
from trispike.model.design.keys import Design
from trispike.model.network.batches import Batch
from trispike.model.network.golden import Backend
from trispike.model.network.random import shuffled
from trispike.model.network.samples import Events, Learn, Readings, Sample
from trispike.studies.trial import Data

BATCH = 50


def on_rtl(design: Design, data: Data) -> dict[str, Any]:
    lessons, _ = training_set(data.loaded(design), design, limit=data.limit)
    order = shuffled(len(lessons.labels), design.training.seed, 0)
    cycles = steps = 0
    with open_core(design) as model, open_core(design, on="rtl") as core:
        assert isinstance(core, Driver)
        for start in range(0, len(order), BATCH):
            chosen = order[start : start + BATCH]
            inputs = lessons.pixels[chosen]
            numbers = start + np.arange(len(chosen))
            presented = stimuli(inputs)
            whole = Batch(presented, numbers, Learn.BOTH, lessons.labels[chosen], quiet=True)
            for batch in asking(whole, inputs):
                model.present_all(batch)
                cycles += int(core.present_all(batch).cycles.sum())
            steps += sum(each.length for each in presented)
        layers = zip(model.read_state().layers, core.read_state().layers, strict=True)
        return {
            "equals_model": all(np.array_equal(a.weights, b.weights) for a, b in layers),
            "trained_on": len(order),
            "clock_hz": core.clock_hz,
            "learning_s_per_step": cycles / steps / core.clock_hz,
            "answer_s": _cycles_to_answer(core, presented[0]) / core.clock_hz,
        }


def _cycles_to_answer(core: Backend, whole: Events | Readings) -> float:
    """The mean over a stream in which each step is sent, and answered, by itself."""
    first = Sample(_step_of(whole, 0), quiet=True)
    later = [
        replace(first, stimulus=_step_of(whole, step), continues=True)
        for step in range(1, whole.length)
    ]
    return float(np.mean([core.present_all([each]).cycles[0] for each in (first, *later)]))


def _step_of(whole: Events | Readings, step: int) -> Events | Readings:
    if isinstance(whole, Readings):
        return Readings(whole.values[step : step + 1])
    return Events.of(whole.inputs[whole.inputs[:, 0] == step] - (step, 0), steps=1)
