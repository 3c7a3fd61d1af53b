"""An array of pulse-programmed synapses in floating point, with one channel or two."""

import numpy as np
from numpy.typing import ArrayLike

from trispike.model.devices.cells import (
    DRAWS,
    STUCK_OFF,
    STUCK_ON,
    kept_share,
    own_curves,
    resting_conductance,
    retention_of,
    stuck_at,
    traits_of,
)
from trispike.model.devices.device import Device
from trispike.model.devices.pulses import response_of
from trispike.model.devices.sections import Variation
from trispike.model.devices.variation import scatter
from trispike.support.errors import InputError


class SynapseArray:
    """Synapses that start at `level`, 0 to 1 of their range, and move by `pulse`."""

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...] = (),
        *,
        level: ArrayLike = 0.5,
        seed: int = 0,
        device_variation: bool = True,
        cycle_variation: bool = True,
    ) -> None:
        if device.pulses is None:
            raise InputError(f"the device {device.name} has no pulses table")
        self.shape = shape
        self._retention, self._read_noise = retention_of(device), device.errors.read_noise
        cell_rng, self._cycle_rng, self._noise_rng = np.random.default_rng(seed).spawn(3)

        nominal = response_of(device.pulses, device.variation.cycle if cycle_variation else 0.0)
        if not device_variation:
            device = device.model_copy(update={"variation": Variation()})
        self.traits = traits_of(device, cell_rng.standard_normal((DRAWS, *shape)))
        self.stuck = stuck_at(device.errors, cell_rng.random(shape))
        self.response = own_curves(nominal, self.traits)
        self._g_min = nominal.g_min * self.traits.off
        self._range = (nominal.g_max - nominal.g_min) * self.traits.range

        start = np.broadcast_to(np.clip(level, 0, 1), shape).astype(float)
        self.channels = [start] if nominal.channels == 1 else self._programmed_to(start)
        """Each channel's level: the only one, or the potentiation and the depression channel."""
        self.refreshes = np.zeros(shape, int)
        self.up_pulses, self.down_pulses = np.zeros(shape, int), np.zeros(shape, int)

    @property
    def level(self) -> np.ndarray:
        return np.mean(self.channels, axis=0)

    @property
    def conductance(self) -> np.ndarray:
        """The conductance just after the last pulse, in the device's unit."""
        return self.conductance_after(0.0)

    def conductance_after(self, age_s: ArrayLike) -> np.ndarray:
        """The conductance so long after the last pulse."""
        own, response = self._g_min + self._range * self.level, self.response
        if self._retention:
            rest = resting_conductance(self._retention, response.channels, self._g_min, self._range)
            kept = kept_share(self._retention, age_s, self.traits.time_constant)
            own = rest + (own - rest) * kept
        are_stuck = [self.stuck == STUCK_OFF, self.stuck == STUCK_ON]
        return np.select(are_stuck, [response.g_min, response.g_max], own)

    def read(self, age_s: ArrayLike = 0.0) -> np.ndarray:
        """The conductance at that age, with the noise of one reading."""
        noise_std = self._read_noise * self.response.g_highest
        return self.conductance_after(age_s) + self._noise_rng.normal(0, noise_std, self.shape)

    def settle(self, age_s: ArrayLike) -> None:
        """Makes what has faded in that time part of the state, as is needed before new pulses."""
        if self._retention is None:
            return
        rest = resting_conductance(self._retention, len(self.channels), self._g_min, self._range)
        rest_level = (rest - self._g_min) / self._range
        rests = [rest_level] if len(self.channels) == 1 else self._programmed_to(rest_level)
        kept = kept_share(self._retention, age_s, self.traits.time_constant)
        self.channels = [
            np.clip(level + (own_rest - level) * (1 - kept), 0, 1)
            for level, own_rest in zip(self.channels, rests, strict=True)
        ]

    def pulse(self, direction: ArrayLike) -> None:
        """One potentiating pulse where `direction` is positive, one depressing where negative."""
        sign = np.broadcast_to(np.sign(direction), self.shape)
        strength = scatter(self._cycle_rng, self.response.cycle_variation, self.shape)
        strength = strength * self.traits.step
        self.up_pulses += sign > 0
        self.down_pulses += sign < 0
        if self.response.channels == 1:
            self.channels = [self.response.after(self.channels[0], sign * strength)]
            return
        rising, falling = self.channels
        rising = self.response.after(rising, np.where(sign > 0, strength, 0.0))
        falling = self.response.after(falling, np.where(sign < 0, -strength, 0.0))
        self.channels = [rising, falling]
        if self.response.refresh:
            self._refresh((sign != 0) & ((rising >= 1) | (falling <= 0)))

    def _refresh(self, run_out: np.ndarray) -> None:
        """Where a channel has run out, resets both, and reprograms one to restore the level."""
        # A synapse at the very end of its range has nothing to gain.
        run_out = run_out & (self.level > 0) & (self.level < 1)
        if not run_out.any():
            return
        rising, falling = self._programmed_to(self.level)
        # Reprogramming takes whole pulses, so the level is kept to within half of one.
        response = self.response
        ups = np.rint(run_out * response.up.progress(rising) * response.pulses_up)
        downs = np.rint(run_out * response.down.progress(1 - falling) * response.pulses_down)
        fresh = response.after(0.0, ups), response.after(1.0, -downs)
        self.channels = [
            np.where(run_out, *pair) for pair in zip(fresh, self.channels, strict=True)
        ]
        self.refreshes += run_out
        self.up_pulses += ups.astype(int)
        self.down_pulses += downs.astype(int)

    @staticmethod
    def _programmed_to(level: np.ndarray) -> list[np.ndarray]:
        """Fresh channels, at 0 and 1, of which one is then moved to make their mean `level`."""
        return [np.maximum(2 * level - 1, 0), np.minimum(2 * level, 1)]
