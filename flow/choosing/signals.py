"""Chooses how a signal is cut, encoded and delayed, by trying the likely options."""

import numpy as np

from trispike.datasets.sources import Source, source_name
from trispike.datasets.splits import offered
from trispike.flow.choosing.sensors import Sensor, sensor_of
from trispike.flow.choosing.signal_keys import Candidate, KeyChooser
from trispike.flow.choosing.signal_options import Options, Search
from trispike.flow.choosing.trials import (
    Choice,
    Template,
    best_options,
    quietly,
    trial,
    trials_line,
)
from trispike.model.design.keys import Design, SignalSection
from trispike.support.errors import InputError
from trispike.support.progress import Progress

TRIAL_STEPS = 400_000  # that one trial may train for
TRIAL_EPOCH_RANGE = (3, 20)
FEWEST_TRIED_A_CLASS = 10


def choose_for_signals(template: Template, data: Source, progress: Progress) -> Choice:
    search = Search(template, sensor_of(template, data))
    chooser = KeyChooser(search, source_name(data))
    start = search.start()
    chooser.candidate(start)  # so that its notices and refusals reach the user

    def accuracy(options: Options) -> float | None:
        try:
            keys, source, lengths = chooser.candidate(options)
            design = template.filled(keys)
        except InputError:  # these options do not go with the data, or with the user's keys
            return None
        affordable = int(TRIAL_STEPS / np.mean(lengths))
        epochs = int(np.clip(affordable // len(lengths), *TRIAL_EPOCH_RANGE))
        limit = max(affordable // epochs, FEWEST_TRIED_A_CLASS * design.network.classes)
        return trial(design, source, limit, {"training.epochs": epochs})

    questions = [
        search.encoders,
        search.paces,
        search.encoders,  # another pace may favour another encoder
        search.plainer,
        search.windows,
        search.windows,  # longer still, if longer was better
        search.rates,
    ]
    with quietly():
        best, tried = best_options(start, questions, accuracy, progress, search.handicap)
        candidate = chooser.candidate(best)
        design = template.filled(candidate.keys)
        reasons = [*_reasons(search.sensor, design, candidate), trials_line(tried, best)]
    return Choice(design, reasons, template.not_given(candidate.keys), tried[best])


def _reasons(sensor: Sensor, design: Design, candidate: Candidate) -> list[str]:
    signal = design.signal or SignalSection()
    lessons = offered(candidate.source)
    count = len(candidate.lengths)
    shortest, longest = min(candidate.lengths), max(candidate.lengths)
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
    network, connection = design.network, design.connection
    classes = len(lessons.classes())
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
