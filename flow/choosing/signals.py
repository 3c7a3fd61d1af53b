"""Chooses how a signal is cut, encoded and delayed, by trying the likely ways."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from trispike.datasets.images import TEST, TRAIN, Images
from trispike.datasets.inputs import as_inputs
from trispike.datasets.signals.recording import Recording
from trispike.datasets.signals.scaling import as_readings, signal_scale
from trispike.datasets.signals.windows import runs_of, samples_of
from trispike.datasets.sources import Loaded, Source, source_name
from trispike.datasets.splits import offered
from trispike.flow.choosing import gated
from trispike.flow.choosing.encoders import deltas, level_edges
from trispike.flow.choosing.sensors import Sensor, sensor_of
from trispike.flow.choosing.trials import (
    Choice,
    Keys,
    Template,
    best_options,
    quietly,
    significant,
    trial,
    trials_line,
)
from trispike.model.design.keys import (
    USUAL_EDGES,
    Design,
    EncoderSection,
    NetworkSection,
    SignalSection,
)
from trispike.support.errors import InputError
from trispike.support.progress import Progress
from trispike.support.schema import validate

SPARE_OUTPUTS = 2  # for classes that are learnt later
MOST_CLASSES, MOST_KEPT_STEPS = 256, 4096
WINDOW_STEPS = 64
PLENTY_A_CLASS = 30  # recordings; with fewer, long ones are cut into windows
FEWEST_WHOLE = 5  # with fewer, a trial could not tell whether whole ones do better
WINDOWS_WANTED, MOST_OVERLAP = 3000, 8  # how often a reading may be in a window
LEAST_RUN_FOR_WINDOWS = 100  # rows that one label usually lasts
TAPS, MANY_CHANNELS = 8, 6
TRIAL_STEPS, TRIAL_EPOCHS = 400_000, (3, 20)
RECORDINGS_FOR_VALIDATION, VALIDATION_SHARE = 20, 0.1  # of a class


class Options(NamedTuple):
    encoder: str
    baseline: str = "keep"
    readings_per_step: int = 1
    window_steps: int = 0
    by_step: bool = False
    tap_steps: int = 1
    is_plain: bool = False
    """One tap and few levels: for many channels and few samples, more would only learn noise."""
    haste: float = 1


class Fitted(NamedTuple):
    keys: Keys
    source: Loaded
    lengths: list[int]
    """Of the training samples, in steps."""


def choose_for_signals(template: Template, data: Source, progress: Progress) -> Choice:
    search = _Search(template, sensor_of(template, data), source_name(data))
    start = search.start()
    search.fitted(start)  # aloud, once
    questions = [search.encoders, search.paces, search.encoders, search.plainer]
    questions += [search.windows, search.windows, search.rates]
    with quietly():
        best, tried = best_options(start, questions, search.accuracy, progress, search.handicap)
        fitted = search.fitted(best)
        design = template.filled(fitted.keys)
        reasons = [*_reasons(search.sensor, design, fitted), trials_line(tried, best)]
    return Choice(design, reasons, template.own(fitted.keys), tried[best])


class _Search:
    def __init__(self, template: Template, sensor: Sensor, name: str) -> None:
        self.template, self.sensor, self.name = template, sensor, name
        part = sensor.data.get(TRAIN) or sensor.data[TEST]
        self.recordings: list[Recording] = part if isinstance(part, list) else []
        if isinstance(part, list):
            self.run_rows = [end - start for each in part for start, end in runs_of(each)] or [1]
        else:
            self.run_rows = gated.lengths_of(part.pixels)
        self.usual_rows = int(np.median(self.run_rows))
        self.fitted = cache(self._fitted)
        self._cut = cache(self._cut_anew)

    def start(self) -> Options:
        """The likeliest way."""
        options = Options("spikes" if self.sensor.gives_spikes else "levels")
        if "audio.bands" in self.sensor.keys:
            options = options._replace(encoder="delta")
        labels = [each.label for each in self.recordings]
        if any(not isinstance(label, str) for label in labels):
            is_array_of_strips = isinstance(self.recordings[0].name, int) and len(labels) > 20
            if self.usual_rows < LEAST_RUN_FOR_WINDOWS or is_array_of_strips:
                options = options._replace(by_step=True)
            else:
                options = options._replace(window_steps=WINDOW_STEPS)
        elif labels and self.usual_rows >= 4 * WINDOW_STEPS:
            is_scarce = self._recordings_a_class() < PLENTY_A_CLASS
            if is_scarce or max(self.run_rows) > MOST_KEPT_STEPS:
                options = options._replace(window_steps=WINDOW_STEPS)
        if options.encoder != "levels":  # a spike says little without those before it
            options = options._replace(tap_steps=self._wide_taps(options))
        return self._allowed(options)

    def encoders(self, best: Options) -> Iterator[Options]:
        if self.sensor.gives_spikes:
            return
        if self.recordings and not best.by_step:
            yield self._allowed(best._replace(encoder="levels", baseline="remove"))
        for encoder in ("levels", "delta"):
            yield self._allowed(best._replace(encoder=encoder, baseline="keep"))

    def paces(self, best: Options) -> Iterator[Options]:
        """For patterns that are slow beside the readings: wider delays, or fewer steps."""
        wide = self._wide_taps(best)
        for tap_steps in (wide, max(1, wide // 3), 1):
            yield self._allowed(best._replace(tap_steps=tap_steps))
        if self.sensor.gives_spikes or not self.recordings:
            return
        for every in (4, 16, 64):
            if self.usual_rows // every >= max(best.window_steps * 1.5, WINDOW_STEPS / 2):
                slower = best._replace(readings_per_step=every)
                yield self._allowed(slower._replace(tap_steps=min(2, self._wide_taps(slower))))

    def plainer(self, best: Options) -> Iterator[Options]:
        if self.sensor.channels < MANY_CHANNELS:
            return
        yield best._replace(is_plain=True, tap_steps=1)
        steps = best.window_steps or self.usual_rows // best.readings_per_step
        if (
            self.recordings
            and not self.sensor.gives_spikes
            and not best.window_steps
            and steps >= 24
        ):
            every = 4 * best.readings_per_step
            yield self._allowed(best._replace(is_plain=True, tap_steps=1, readings_per_step=every))

    def windows(self, best: Options) -> Iterator[Options]:
        """Longer ones hold more evidence; and a recording may be one gesture."""
        if not best.window_steps or best.by_step:
            return
        longer = 4 * best.window_steps
        if self.usual_rows >= 2 * longer * best.readings_per_step:
            yield self._allowed(best._replace(window_steps=longer))
        if self._recordings_a_class() >= FEWEST_WHOLE:
            every = 1 if self.sensor.gives_spikes else max(1, self.usual_rows // WINDOW_STEPS)
            if max(self.run_rows) // every <= MOST_KEPT_STEPS:
                whole = best._replace(window_steps=0, readings_per_step=every)
                yield self._allowed(whole._replace(tap_steps=self._wide_taps(whole)))

    def rates(self, best: Options) -> Iterator[Options]:
        if not self.template.overrides.keys() >= {"readout.rate", "rule.a2_plus"}:
            yield best._replace(haste=3)
            yield best._replace(haste=1 / 3)

    def accuracy(self, options: Options) -> float | None:
        keys, source, lengths = self.fitted(options)
        design = self.template.filled(keys)
        affordable = int(TRIAL_STEPS / np.mean(lengths))
        epochs = int(np.clip(affordable // len(lengths), *TRIAL_EPOCHS))
        limit = max(affordable // epochs, 10 * design.network.classes)
        return trial(design, source, limit, {"training.epochs": epochs})

    def _allowed(self, options: Options) -> Options:
        """As far as the user's own keys leave it."""
        given = self.template.given
        labels = given("signal.labels", "step" if options.by_step else "window")
        if given("signal.hop_steps", None) and not options.window_steps:
            options = options._replace(window_steps=WINDOW_STEPS)
        return options._replace(
            encoder=given("encoder.kind", options.encoder),
            baseline=given("signal.baseline", options.baseline),
            readings_per_step=given("signal.readings_per_step", options.readings_per_step),
            window_steps=given("signal.window_steps", options.window_steps),
            by_step=labels == "step" and not (options.by_step and self._wants_windows()),
            tap_steps=1 if given("connection.tap_s", None) else options.tap_steps,
        )

    def _recordings_a_class(self) -> float:
        """0 where labels change within a recording."""
        labels = [each.label for each in self.recordings]
        if not all(isinstance(label, str) for label in labels):
            return 0
        return len(labels) / len(set(map(str, labels)))

    def handicap(self, options: Options) -> float:
        """A baseline is the host's work and rules out a stream; a long sample delays the answer."""
        rows = options.window_steps * options.readings_per_step or self.usual_rows
        doublings = math.log2(max(rows / WINDOW_STEPS, 1))
        return 0.02 * (options.baseline == "remove") + 0.01 * doublings

    def _wants_windows(self) -> bool:
        overrides = self.template.overrides
        is_asked = overrides.get("signal.window_steps") or overrides.get("signal.hop_steps")
        return bool(is_asked) and "signal.labels" not in overrides

    def _wide_taps(self, options: Options) -> int:
        """With which the delays span a quarter of a sample, or several labels' steps."""
        steps = options.window_steps or self.usual_rows // options.readings_per_step
        span = 4 * steps if options.by_step else steps / 3
        return int(np.clip(round(span / TAPS), 2, 16))

    def _signal_keys(self, options: Options) -> Keys:
        keys: Keys = {}
        if options.baseline != "keep":
            keys["signal.baseline"] = options.baseline
        if options.readings_per_step > 1:
            keys["signal.readings_per_step"] = options.readings_per_step
        if any(not isinstance(each.label, str) for each in self.recordings):
            keys["signal.labels"] = "step" if options.by_step else "window"
        if options.window_steps and not options.by_step:
            steps = sum(self.run_rows) // options.readings_per_step
            least = math.ceil(options.window_steps / MOST_OVERLAP)
            hop = int(np.clip(steps // WINDOWS_WANTED, least, options.window_steps))
            keys |= {"signal.window_steps": options.window_steps, "signal.hop_steps": hop}
        return keys

    def _cut_anew(self, signal: SignalSection) -> Loaded:
        encoder = EncoderSection(kind="spikes" if self.sensor.gives_spikes else "levels")
        network = NetworkSection(inputs=self.sensor.channels * encoder.inputs_per_channel)
        reader = Design(network=network, encoder=encoder, signal=signal)
        parts = {
            part: samples_of(each, reader, self.name) if isinstance(each, list) else each
            for part, each in self.sensor.data.items()
            if part != TEST or len(self.sensor.data) == 1
        }
        if TEST in self.sensor.data and TEST not in parts:
            # That there is a test part decides what may train, but nothing in it has a say.
            parts[TEST] = parts[TRAIN].take(slice(0))
        return Loaded(self.name, parts)

    def _fitted(self, options: Options) -> Fitted:
        template, sensor = self.template, self.sensor
        keys = sensor.keys | self._signal_keys(options)
        of_signal = {
            key.removeprefix("signal."): value
            for key, value in (keys | template.overrides).items()
            if key.startswith("signal.")
        }
        source = self._cut(validate(SignalSection, of_signal, "--set"))
        lessons = offered(source)
        lengths = gated.lengths_of(lessons.pixels)
        keys |= self._sizes(options, lessons, lengths)
        design = template.filled(keys)
        scale = signal_scale(lessons, design, self.name)
        if scale and not (design.audio and options.encoder == "delta"):  # that steps by 4 dB
            readings = as_readings(lessons, scale, self.name)
            if options.encoder == "delta":
                keys["encoder.delta"] = deltas(readings)
            elif "encoder.edges" not in template.overrides:
                keys["encoder.edges"] = level_edges(readings, design.encoder.inputs_per_channel)
            design = template.filled(keys)
        inputs = as_inputs(lessons, design, self.name, scale)
        if "neuron.threshold" not in template.overrides:
            keys["neuron.threshold"] = gated.threshold(design, inputs, lengths)
        keys |= gated.rate_keys(lengths, options.by_step, options.haste)
        return Fitted(keys, source, lengths)

    def _sizes(self, options: Options, lessons: Images, lengths: list[int]) -> Keys:
        template, channels, classes = self.template, self.sensor.channels, len(lessons.classes())
        if not 2 <= classes <= MOST_CLASSES:
            raise InputError(
                f"{self.name} has {classes} classes; learning needs 2 to {MOST_CLASSES}"
            )
        if max(lengths) > MOST_KEPT_STEPS and not options.by_step:
            raise InputError(
                f"{self.name} has a sample of {max(lengths):,} steps, over the limit of "
                f"{MOST_KEPT_STEPS:,}; cut it, or take longer steps"
            )
        keys: Keys = {"encoder.kind": options.encoder}
        is_hard = classes > 8 or options.encoder != "levels"
        neurons = template.given("network.neurons", template.design.network.neurons << is_hard)
        per_channel = {"spikes": 1, "delta": 2}.get(options.encoder)
        if per_channel is None:
            is_large = 8 * channels * 2 * neurons > gated.MOST_SYNAPSES
            levels = 4 if is_large or options.is_plain else 8
            # Until the readings' own are known, any edges give the count of levels.
            keys["encoder.edges"] = template.given("encoder.edges", USUAL_EDGES[: levels - 1])
            encoder = {"kind": "levels", "edges": keys["encoder.edges"]}
            per_channel = validate(EncoderSection, encoder, "--set").inputs_per_channel
        inputs = channels * per_channel
        taps = _taps(options, inputs, neurons, int(np.median(lengths)))
        layout = lessons.layout
        period_s = (layout and layout.period_s) or template.design.network.step_s
        step_s = self.sensor.keys.get("network.step_s") or significant(
            float(np.clip(period_s * options.readings_per_step, 1e-8, 1e4)), 4
        )
        timing = gated.Timing(
            template.given("network.step_s", step_s),
            template.given("connection.taps", taps),
            options.tap_steps,
        )
        keys |= gated.timing_keys(timing, options.by_step) | {
            "network.inputs": inputs,
            "network.neurons": neurons,
            "network.classes": min(classes + SPARE_OUTPUTS, MOST_CLASSES),
            "training.validation_share": VALIDATION_SHARE if _is_plenty(lessons) else 0,
        }
        if not options.by_step:  # with room for later recordings that last longer
            room = 1 if options.window_steps else 1.5
            keys["encoder.steps"] = min(math.ceil(max(lengths) * room), MOST_KEPT_STEPS)
        return keys


def _taps(options: Options, inputs: int, neurons: int, steps: int) -> int:
    """Few inputs can have more, as long as the delays are well within a sample."""
    if options.is_plain:
        return 1
    wanted = 3 * TAPS if inputs <= 8 else 2 * TAPS if inputs <= 16 else TAPS
    within_sample = steps // (2 * options.tap_steps) + 1
    fitting = gated.MOST_SYNAPSES // (inputs * max(neurons, 1))
    return max(1, min(wanted, within_sample, fitting))


def _is_plenty(lessons: Images) -> bool:
    """Whether some recordings can be spared for the learning curve."""
    runs = len(lessons.labels) if lessons.spans is None else len(np.unique(lessons.spans["run"]))
    return runs >= RECORDINGS_FOR_VALIDATION * len(lessons.classes())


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
