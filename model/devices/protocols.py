"""Li et al.'s pair and triplet measurements, simulated on the phototransistor's equations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trispike.model.devices.phototransistor import (
    AT_REST,
    Phototransistor,
    advance,
    conductance_s,
)


class Pulse(NamedTuple):
    onset_s: np.ndarray | float
    gate_v: np.ndarray | float = 0.0
    light_mw_cm2: np.ndarray | float = 0.0


@dataclass(frozen=True)
class SimulatedTiming:
    """Weight changes, each in units of the response to one light pulse."""

    device: Phototransistor
    has_triplets: bool = True

    def pair(self, dt_s: ArrayLike) -> np.ndarray:
        """The gate pulse and then the light for dt >= 0 (the paper's E-L); the reverse below."""
        dt, stimuli = np.asarray(dt_s, float), self.device.stimuli
        gate_first, light = dt >= 0, stimuli.light_mw_cm2
        leading = Pulse(
            0.0, np.where(gate_first, stimuli.leading_gate_v, 0.0), np.where(gate_first, 0.0, light)
        )
        trailing = Pulse(
            np.abs(dt),
            np.where(gate_first, 0.0, stimuli.trailing_gate_v),
            np.where(gate_first, light, 0.0),
        )
        return self._update([leading], trailing)

    def post_pre_post(self, dt1_s: ArrayLike, dt2_s: ArrayLike) -> np.ndarray:
        """Light, gate, light: the paper's L-E-L."""
        return self._triplet(self._light, self._triplet_gate, dt1_s, dt2_s)

    def pre_post_pre(self, dt1_s: ArrayLike, dt2_s: ArrayLike) -> np.ndarray:
        """Gate, light, gate: the paper's E-L-E."""
        return self._triplet(self._triplet_gate, self._light, dt1_s, dt2_s)

    @property
    def _light(self) -> Pulse:
        return Pulse(0.0, light_mw_cm2=self.device.stimuli.light_mw_cm2)

    @property
    def _triplet_gate(self) -> Pulse:
        return Pulse(0.0, gate_v=self.device.stimuli.triplet_gate_v)

    def _triplet(
        self, outer: Pulse, inner: Pulse, dt1_s: ArrayLike, dt2_s: ArrayLike
    ) -> np.ndarray:
        second_s = np.asarray(dt1_s, float)
        # One source makes both outer pulses, so the third waits for the first to end.
        third_s = np.maximum(second_s + np.asarray(dt2_s, float), self.device.stimuli.width_s)
        return self._update(
            [outer, inner._replace(onset_s=second_s)], outer._replace(onset_s=third_s)
        )

    def _update(self, earlier: list[Pulse], last: Pulse) -> np.ndarray:
        """What the last pulse adds after the earlier ones, beyond what it does on its own."""
        stimuli = self.device.stimuli
        read_s = last.onset_s + stimuli.width_s + stimuli.read_delay_s
        change_s = (
            self._response_s([*earlier, last], read_s)
            - self._response_s(earlier, read_s)
            - self._response_s([last], read_s)
        )
        return change_s / self._response_s([self._light], stimuli.width_s)

    def _response_s(self, pulses: Sequence[Pulse], read_s: np.ndarray | float) -> np.ndarray:
        """The conductance at `read_s`, when every pulse has ended, less that at rest."""
        width_s = self.device.stimuli.width_s
        edges = [pulse.onset_s + offset_s for pulse in pulses for offset_s in (0.0, width_s)]
        state = AT_REST
        for start_s, end_s in pairwise(np.sort(np.broadcast_arrays(*edges, read_s), axis=0)):
            are_on = [(p.onset_s <= start_s) & (start_s < p.onset_s + width_s) for p in pulses]
            gate_v = sum(on * p.gate_v for on, p in zip(are_on, pulses, strict=True))
            light = sum(on * p.light_mw_cm2 for on, p in zip(are_on, pulses, strict=True))
            state = advance(self.device, state, end_s - start_s, gate_v, light)
        return conductance_s(self.device, state) - conductance_s(self.device, AT_REST)
