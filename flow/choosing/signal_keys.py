"""Works out all of a design's keys from one set of options for a signal."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from trispike.datasets.images import TEST, TRAIN, Images
from trispike.datasets.inputs import as_inputs
from trispike.datasets.signals.scaling import as_readings, signal_scale
from trispike.datasets.signals.windows import samples_of
from trispike.datasets.sources import Loaded
from trispike.datasets.splits import offered
from trispike.flow.choosing import gated
from trispike.flow.choosing.encoders import deltas, level_edges
from trispike.flow.choosing.signal_options import MOST_KEPT_STEPS, TAPS, Options, Search
from trispike.flow.choosing.trials import Keys, significant
from trispike.model.design.keys import (
    USUAL_EDGES,
    Design,
    EncoderSection,
    NetworkSection,
    SignalSection,
)
from trispike.support.errors import InputError
from trispike.support.schema import validate

SPARE_OUTPUTS = 2  # for classes that are learnt later
MOST_CLASSES = 256
DEVICE_WEIGHT_BITS = 8  # which a device of two channels allows too
WINDOWS_WANTED = 3000
MOST_OVERLAP = 8  # how many windows may hold the same reading
RECORDINGS_FOR_VALIDATION = 20  # of a class; with fewer, none can be spared
VALIDATION_SHARE = 0.1
MOST_EASY_CLASSES = 8  # more get twice the neurons
MANY_LEVELS, FEW_LEVELS = 8, 4  # of a channel
FEWEST_USEFUL_TAPS = 2  # many levels are taken only if this many taps still fit
STEP_RANGE_S = (1e-8, 1e4)


class Candidate(NamedTuple):
    keys: Keys
    source: Loaded
    lengths: list[int]
    """Of the training samples, in steps."""


class KeyChooser:
    """Gives the `Candidate` for a set of options. Many trials share one, so it is cached."""

    def __init__(self, search: Search, name: str) -> None:
        self.search = search
        self.template = search.template
        self.sensor = search.sensor
        self.name = name
        self.candidate = cache(self._candidate)
        self._cut = cache(self._cut_anew)

    def _signal_keys(self, options: Options) -> Keys:
        keys: Keys = {}
        if options.baseline != "keep":
            keys["signal.baseline"] = options.baseline
        if options.readings_per_step > 1:
            keys["signal.readings_per_step"] = options.readings_per_step
        if any(not isinstance(each.label, str) for each in self.search.recordings):
            keys["signal.labels"] = "step" if options.by_step else "window"
        if options.window_steps and not options.by_step:
            steps = sum(self.search.run_rows) // options.readings_per_step
            least = math.ceil(options.window_steps / MOST_OVERLAP)
            hop = int(np.clip(steps // WINDOWS_WANTED, least, options.window_steps))
            keys |= {"signal.window_steps": options.window_steps, "signal.hop_steps": hop}
        return keys

    def _cut_anew(self, signal: SignalSection) -> Loaded:
        """The recordings as samples, cut as `signal` says."""
        encoder = EncoderSection(kind="spikes" if self.sensor.gives_spikes else "levels")
        network = NetworkSection(inputs=self.sensor.channels * encoder.inputs_per_channel)
        reader = Design(network=network, encoder=encoder, signal=signal)
        parts = {
            part: samples_of(each, reader, self.name) if isinstance(each, list) else each
            for part, each in self.sensor.data.items()
            if part != TEST or TRAIN not in self.sensor.data
        }
        if TEST in self.sensor.data and TEST not in parts:
            # An empty one: without a test part, some of the training part would be held out.
            parts[TEST] = parts[TRAIN].take(slice(0))
        return Loaded(self.name, parts)

    def _candidate(self, options: Options) -> Candidate:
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
        # A sound's delta keeps its default, a change of 4 dB.
        if scale and not (design.audio and options.encoder == "delta"):
            readings = as_readings(lessons, scale, self.name)
            if options.encoder == "delta":
                keys["encoder.delta"] = deltas(readings)
            elif "encoder.edges" not in template.overrides:
                keys["encoder.edges"] = level_edges(readings, design.encoder.inputs_per_channel)
            design = template.filled(keys)
        inputs = as_inputs(lessons, design, self.name, scale)
        if "neuron.threshold" not in template.overrides:
            keys["neuron.threshold"] = gated.threshold(design, inputs, lengths)
        keys |= gated.rate_keys(lengths, options.by_step, options.rate_factor)
        return Candidate(keys, source, lengths)

    def _sizes(self, options: Options, lessons: Images, lengths: list[int]) -> Keys:
        template = self.template
        channels = self.sensor.channels
        classes = len(lessons.classes())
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
        is_hard = classes > MOST_EASY_CLASSES or options.encoder != "levels"
        usual_neurons = template.design.network.neurons * (2 if is_hard else 1)
        neurons = template.given("network.neurons", usual_neurons)
        per_channel = {"spikes": 1, "delta": 2}.get(options.encoder)
        if per_channel is None:
            is_large = channels * MANY_LEVELS * FEWEST_USEFUL_TAPS * neurons > gated.MOST_SYNAPSES
            levels = FEW_LEVELS if is_large or options.is_plain else MANY_LEVELS
            # Until the readings' own are known, any edges give the count of levels.
            keys["encoder.edges"] = template.given("encoder.edges", USUAL_EDGES[: levels - 1])
            encoder = {"kind": "levels", "edges": keys["encoder.edges"]}
            per_channel = validate(EncoderSection, encoder, "--set").inputs_per_channel
        inputs = channels * per_channel
        taps = _taps(options, inputs, neurons, int(np.median(lengths)))
        timing = gated.Timing(
            template.given("network.step_s", self._step_s(options, lessons)),
            template.given("connection.taps", taps),
            options.tap_steps,
        )
        keys |= gated.timing_keys(timing, options.by_step) | {
            "network.inputs": inputs,
            "network.neurons": neurons,
            "network.classes": min(classes + SPARE_OUTPUTS, MOST_CLASSES),
            "training.validation_share": VALIDATION_SHARE if _is_plenty(lessons) else 0,
        }
        if template.given("device.name", None):
            keys |= dict.fromkeys(
                ("synapse.weight_bits", "readout.weight_bits"), DEVICE_WEIGHT_BITS
            )
        if not options.by_step:  # with room for later recordings that last longer
            room = 1 if options.window_steps else 1.5
            keys["encoder.steps"] = min(math.ceil(max(lengths) * room), MOST_KEPT_STEPS)
        return keys

    def _step_s(self, options: Options, lessons: Images) -> float:
        if step_s := self.sensor.keys.get("network.step_s"):
            return float(step_s)
        period_s = self.template.design.network.step_s
        if lessons.layout and lessons.layout.period_s:
            period_s = lessons.layout.period_s
        return significant(float(np.clip(period_s * options.readings_per_step, *STEP_RANGE_S)), 4)


def _taps(options: Options, inputs: int, neurons: int, steps: int) -> int:
    """The fewer the inputs, the more taps, so long as their delays stay within half a sample."""
    if options.is_plain:
        return 1
    if inputs <= 8:
        wanted = 3 * TAPS
    elif inputs <= 16:
        wanted = 2 * TAPS
    else:
        wanted = TAPS
    within_sample = steps // (2 * options.tap_steps) + 1
    fitting = gated.MOST_SYNAPSES // (inputs * max(neurons, 1))
    return max(1, min(wanted, within_sample, fitting))


def _is_plenty(lessons: Images) -> bool:
    """Whether some recordings can be spared for the learning curve."""
    runs = len(lessons.labels) if lessons.spans is None else len(np.unique(lessons.spans["run"]))
    return runs >= RECORDINGS_FOR_VALIDATION * len(lessons.classes())
