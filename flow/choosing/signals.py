"""Chooses how a signal is cut, encoded and delayed, by trying the likely ways."""

import numpy as np

from trispike.datasets.sources import Source, source_name
from trispike.datasets.splits import offered
from trispike.flow.choosing.sensors import Sensor, sensor_of
from trispike.flow.choosing.signal_keys import Fitted, Fitter
from trispike.flow.choosing.trials import (
    Choice,
    Template,
    best_options,
    quietly,
    trial,
    trials_line,
)
from trispike.flow.choosing.ways import Options, Ways
from trispike.model.design.keys import (
    Design,
    SignalSection,
)
from trispike.support.errors import InputError
from trispike.support.progress import Progress

TRIAL_STEPS, TRIAL_EPOCHS = 400_000, (3, 20)
FEWEST_TRIED_A_CLASS = 10


def choose_for_signals(template: Template, data: Source, progress: Progress) -> Choice:
    ways = Ways(template, sensor_of(template, data))
    fitter, start = Fitter(ways, source_name(data)), ways.start()
    fitter.fitted(start)  # so that its notices and refusals reach the user

    def accuracy(options: Options) -> float | None:
        try:
            keys, source, lengths = fitter.fitted(options)
            design = template.filled(keys)
        except InputError:  # this way does not go with the data, or with the user's keys
            return None
        affordable = int(TRIAL_STEPS / np.mean(lengths))
        epochs = int(np.clip(affordable // len(lengths), *TRIAL_EPOCHS))
        limit = max(affordable // epochs, FEWEST_TRIED_A_CLASS * design.network.classes)
        return trial(design, source, limit, {"training.epochs": epochs})

    questions = [ways.encoders, ways.paces, ways.encoders, ways.plainer]
    questions += [ways.windows, ways.windows, ways.rates]
    with quietly():
        best, tried = best_options(start, questions, accuracy, progress, ways.handicap)
        fitted = fitter.fitted(best)
        design = template.filled(fitted.keys)
        reasons = [*_reasons(ways.sensor, design, fitted), trials_line(tried, best)]
    return Choice(design, reasons, template.own(fitted.keys), tried[best])


def _reasons(sensor: Sensor, design: Design, fitted: Fitted) -> list[str]:
    signal, lessons = design.signal or SignalSection(), offered(fitted.source)
    count, shortest, longest = len(fitted.lengths), min(fitted.lengths), max(fitted.lengths)
    steps = f"{shortest} to {longest}" if shortest < longest else str(longest)
    if lessons.step_labels is not None:
        samples = f"{count:,} stretches of {steps} steps, with a label for each step"
    elif signal.window_steps:
        hop = signal.hop_steps or signal.window_steps
        samples = f"{count:,} windows of {signal.window_steps} steps, one every {hop} steps"
    else:
        samples = f"{count:,} uncut samples of {steps} steps"
    if signal.readings_per_step > 1:
        samples += f"; a step is the mean of {signal.readings_per_step} readings"
    if signal.baseline == "remove":
        samples += "; each has its own mean taken off"
    encoder = {
        "spikes": "none, as the data is spikes",
        "delta": "delta, a spike for each rise or fall of a channel",
        "levels": f"levels, {design.encoder.inputs_per_channel} for each channel",
    }[design.encoder.kind]
    network, connection, classes = design.network, design.connection, len(lessons.classes())
    tap_steps = round((connection.tap_s or network.step_s) / network.step_s)
    delays = f"{connection.taps} taps, {tap_steps} x {network.step_s * 1e3:g} ms apart"
    return [
        f"Data: {sensor.description}, in {classes} classes",
        f"Samples: {samples}",
        f"Encoder: {encoder}",
        f"Delays: {delays if connection.taps > 1 else 'none'}",
        f"Sizes: {network.inputs} inputs, {network.neurons} neurons, {network.classes} outputs, "
        f"of which {network.classes - classes} are spare for later classes",
        f"Learning: threshold {design.neuron.threshold}, rates {design.rule.a2_plus:g} and "
        f"{design.readout.rate:g}, margin {design.readout.margin:g}, "
        f"{design.training.epochs} passes",
    ]
