"""An array of phototransistors that differ, fluctuate and cost energy."""

import numpy as np
from numpy.typing import ArrayLike

from trispike.model.devices.device import Device
from trispike.model.devices.phototransistor import CellFactors, State, advance, conductance_s
from trispike.model.devices.sections import Variation
from trispike.model.devices.variation import scatter
from trispike.support.errors import InputError

# Equal fluctuators, one a decade, add up to a 1/f spectrum from about 0.1 mHz to 10 kHz.
NOISE_TIMES_S = np.logspace(-5, 3, 9)


class PhototransistorArray:
    """Cells at rest, to be driven by `apply`. Each source of randomness has its own stream."""

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...] = (),
        *,
        seed: int = 0,
        device_variation: bool = True,
        cycle_variation: bool = True,
        read_noise: bool = True,
    ) -> None:
        if device.phototransistor is None:
            raise InputError(f"the device {device.name} has no phototransistor table")
        self.physics = device.phototransistor
        self.shape = shape
        self.state = State(*np.zeros((4, *shape)))
        self.time_s = 0.0
        self.read_energy_j = np.zeros(shape)
        self.gate_energy_j = np.zeros(shape)
        self.light_energy_j = np.zeros(shape)

        cell_rng, self._cycle_rng, self._noise_rng = np.random.default_rng(seed).spawn(3)
        spreads = device.variation if device_variation else Variation()
        # The stimulus's factor is no property of a cell: it is drawn anew for each pulse.
        keys = [key for key in CellFactors._fields if key != "stimulus"]
        self.cells = CellFactors(
            **{key: scatter(cell_rng, getattr(spreads, key), shape) for key in keys}
        )
        self._cycle_std = device.variation.cycle if cycle_variation else 0.0
        self._gate_v, self._light_mw_cm2 = np.zeros(shape), np.zeros(shape)

        noise_amplitude = self.physics.channel.noise_amplitude if read_noise else 0.0
        self._noise_std = np.sqrt(noise_amplitude * np.log(10))
        self._fluctuators = self._noise_rng.standard_normal((*shape, len(NOISE_TIMES_S)))
        self._last_read_s = 0.0

    def apply(
        self, duration_s: float, gate_v: ArrayLike = 0.0, light_mw_cm2: ArrayLike = 0.0
    ) -> None:
        """Holds a gate voltage and a light, for all cells or for each. With neither, it waits."""
        gate, light = (np.broadcast_to(x, self.shape).astype(float) for x in (gate_v, light_mw_cm2))
        # A pulse keeps its strength to its end, however many calls it is spread over.
        changed = (gate != self._gate_v) | (light != self._light_mw_cm2)
        cells = self.cells
        if changed.any():
            drawn = scatter(self._cycle_rng, self._cycle_std, self.shape)
            cells = cells._replace(stimulus=np.where(changed, drawn, cells.stimulus))
        self.state = advance(self.physics, self.state, duration_s, gate, light, cells)

        # Each edge dissipates half of C * V^2, so a whole pulse costs C * V^2.
        self.gate_energy_j += self.physics.gate.capacitance_f * (gate - self._gate_v) ** 2 / 2
        self.light_energy_j += 1e-3 * light * self.physics.channel.area_cm2 * duration_s
        self.cells, self._gate_v, self._light_mw_cm2 = cells, gate, light
        self.time_s += duration_s

    def conductance_s(self) -> np.ndarray:
        """The true value, under the gate voltage last applied."""
        return conductance_s(self.physics, self.state, self._gate_v, self.cells)

    def read_s(self) -> np.ndarray:
        """The conductance as measured: with 1/f noise, and at the cost of a read pulse."""
        memory = np.exp(-(self.time_s - self._last_read_s) / NOISE_TIMES_S)
        fresh = self._noise_rng.standard_normal(self._fluctuators.shape)
        self._fluctuators = memory * self._fluctuators + np.sqrt(1 - memory**2) * fresh
        self._last_read_s = self.time_s

        channel, true_s = self.physics.channel, self.conductance_s()
        self.read_energy_j += channel.read_v**2 * true_s * channel.read_width_s
        return true_s * (1 + self._noise_std * self._fluctuators.sum(axis=-1))

    def record_s(
        self, step_s: float, gate_v: ArrayLike = 0.0, light_mw_cm2: ArrayLike = 0.0
    ) -> np.ndarray:
        """Plays waveforms whose first axis is time, and reads at the end of every step."""
        gate, light = np.atleast_1d(gate_v), np.atleast_1d(light_mw_cm2)
        (steps,) = np.broadcast_shapes(gate.shape[:1], light.shape[:1])
        readings = np.empty((steps, *self.shape))
        for step in range(steps):
            self.apply(step_s, gate[step % len(gate)], light[step % len(light)])
            readings[step] = self.read_s()
        return readings
