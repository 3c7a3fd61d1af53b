"""The options for cutting, encoding and delaying a signal, and which are worth a trial."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trispike.datasets.images import TEST, TRAIN
from trispike.datasets.signals.recording import Recording
from trispike.datasets.signals.windows import runs_of
from trispike.flow.choosing import gated
from trispike.flow.choosing.sensors import Sensor
from trispike.flow.choosing.trials import Template

MOST_KEPT_STEPS = 4096  # of a sample with one label
WINDOW_STEPS = 64
FEWEST_STEPS = 6  # that averaging may leave of a sample
PLENTY_A_CLASS = 30  # recordings; with fewer, long ones are cut into windows
FEWEST_WHOLE = 5  # recordings of a class; with fewer, no trial can tell if uncut ones do better
LEAST_RUN_FOR_WINDOWS = 100  # rows; if labels change sooner, each step gets its own
MOST_UNCUT_RECORDINGS = 20  # in an array; more are taken for samples that have been cut already
TAPS = 8
TAP_STEP_RANGE = (2, 16)
MANY_CHANNELS = 6
# The accuracy that a drawback is worth.
BASELINE_HANDICAP = 0.02
DOUBLING_HANDICAP = 0.01  # for each doubling of a sample's length beyond WINDOW_STEPS


class Options(NamedTuple):
    encoder: str
    baseline: str = "keep"
    readings_per_step: int = 1
    window_steps: int = 0
    """0 leaves the recordings uncut."""
    by_step: bool = False
    """Each step has its own label."""
    tap_steps: int = 1
    is_plain: bool = False
    """One tap and few levels: for many channels and few samples, more would only learn noise."""
    rate_factor: float = 1


class Search:
    """Where `best_options` starts for one sensor, and the questions that it asks."""

    def __init__(self, template: Template, sensor: Sensor) -> None:
        self.template = template
        self.sensor = sensor
        part = sensor.data.get(TRAIN) or sensor.data[TEST]
        self.recordings: list[Recording] = part if isinstance(part, list) else []
        # A run is a stretch of a recording that has one label.
        if isinstance(part, list):
            self.run_rows = [end - start for each in part for start, end in runs_of(each)] or [1]
        else:
            self.run_rows = gated.lengths_of(part.pixels)
        self.usual_rows = int(np.median(self.run_rows))

    def start(self) -> Options:
        """The options that are most likely to suit the data."""
        options = Options("spikes" if self.sensor.gives_spikes else "levels")
        if "audio.bands" in self.sensor.keys:
            options = options._replace(encoder="delta")
        labels = [each.label for each in self.recordings]
        if any(not isinstance(label, str) for label in labels):
            is_array = isinstance(self.recordings[0].name, int)
            is_cut_already = is_array and len(labels) > MOST_UNCUT_RECORDINGS
            if self.usual_rows < LEAST_RUN_FOR_WINDOWS or is_cut_already:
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
        can_average = self.recordings and not (self.sensor.gives_spikes or best.window_steps)
        if can_average and self.usual_rows // best.readings_per_step >= 4 * FEWEST_STEPS:
            every = 4 * best.readings_per_step
            yield self._allowed(best._replace(is_plain=True, tap_steps=1, readings_per_step=every))

    def windows(self, best: Options) -> Iterator[Options]:
        """Longer windows, which hold more evidence, or none: a recording may be one gesture."""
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
            yield best._replace(rate_factor=3)
            yield best._replace(rate_factor=1 / 3)

    def _allowed(self, options: Options) -> Options:
        """The options, with the user's own keys in place of any that they contradict."""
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
        rows = self.usual_rows
        if options.window_steps:
            rows = options.window_steps * options.readings_per_step
        doublings = math.log2(max(rows / WINDOW_STEPS, 1))
        for_baseline = BASELINE_HANDICAP if options.baseline == "remove" else 0
        return for_baseline + DOUBLING_HANDICAP * doublings

    def _wants_windows(self) -> bool:
        overrides = self.template.overrides
        is_asked = overrides.get("signal.window_steps") or overrides.get("signal.hop_steps")
        return bool(is_asked) and "signal.labels" not in overrides

    def _wide_taps(self, options: Options) -> int:
        """The steps between taps with which they span a third of a sample, or four runs."""
        steps = options.window_steps or self.usual_rows // options.readings_per_step
        span = 4 * steps if options.by_step else steps / 3
        return int(np.clip(round(span / TAPS), *TAP_STEP_RANGE))
