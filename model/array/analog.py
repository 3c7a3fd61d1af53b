"""The virtual array with its amplifiers: switch states in, the meter's input voltage out.

The golden model and the pin-level chips both stand in front of this.
"""

from collections import deque
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from trispike.model.array.cells import cells_of
from trispike.model.array.circuit import TICK_S, Circuit
from trispike.model.array.section import ArraySection
from trispike.model.array.tolerances import stages_of
from trispike.model.devices.device import Device

# The cells are worked out anew once the time since the last stimulus has grown by this share,
# which keeps any exponential within 0.4% of its amplitude.
REVISIT_SHARE = 0.01
OFFSET_V = 10e-6  # the INA226's worst
STUCK_FACTORS = (0.1, 3.0)  # on the conductance at rest: nearly open, or stuck high
NOISE_BLOCK = 4096


class Analog:
    """`measured_s` gives each cell's conductance at rest; 0 marks a dead one."""

    def __init__(
        self, section: ArraySection, device: Device, measured_s: np.ndarray | None = None
    ) -> None:
        self.section, self.circuit = section, Circuit(section)
        self.cells, shape = cells_of(section, device), (section.rows, section.columns)
        rest_s = self.cells.conductance_s()
        self._scale = np.ones(shape) if measured_s is None else measured_s / rest_s
        self._rng = np.random.default_rng([section.seed, 1])
        picked = self._rng.permutation(section.cell_count)[: section.stuck_cells]
        factors = np.zeros(section.cell_count)
        factors[picked] = np.resize(STUCK_FACTORS, len(picked))
        self.stuck = factors.reshape(shape) > 0
        self._stuck_s = factors.reshape(shape) * rest_s
        self._noise_v = section.noise_v * np.sqrt(140e-6 / self.circuit.conversion_s)
        self._noise: list[float] = []
        self.stages = stages_of(section)
        self._resistors_s: np.ndarray | None = None
        self._to_ground_s = 0.0

        self.gate_pulses = np.zeros(shape, int)
        self.scene, self._scenes = np.ones(shape), deque[np.ndarray]()
        self._state = self._next = (0, 0, False)  # the gates' switches, their DAC, the light
        self._gates_v, self._light = np.zeros((section.gates_per_cell, *shape)), np.zeros(shape)
        self._tick = self._changed_at = self._next_at = 0
        self._read_s: list[list[float]] = []

    def show(self, patterns: Iterable[ArrayLike]) -> None:
        """Each later light pulse takes the next of these, from 0 to 1. The last one stays."""
        self._commit()
        self._scenes = deque(np.reshape(pattern, self.scene.shape) for pattern in patterns)

    def fit_resistors(self, cells_s: np.ndarray, to_ground_s: float = 0.0) -> None:
        """Puts resistors in place of the cells, and one from column 0 to ground."""
        self._resistors_s, self._to_ground_s, self._read_s = cells_s, to_ground_s, []

    def drive(self, tick: int, gates: int, code: int, light: bool) -> None:
        """`gates` has a bit for each gate switch. Of changes within a tick, the last one counts."""
        if tick != self._next_at:
            self._commit()
        self._next, self._next_at = (gates, code if gates else 0, light), tick

    def read_v(self, tick: int, rows: int, columns: int, read_code: int) -> float:
        if self._next != self._state:
            self._commit()
        if not self._read_s or tick - self._tick > REVISIT_SHARE * (tick - self._changed_at):
            self._advance(tick)
            self._read_s = self._as_wired(self.cells.read_s()).T.tolist()
        total_s = 0.0
        for column, cells_s in enumerate(self._read_s):
            if columns >> column & 1:
                total_s += sum(g for row, g in enumerate(cells_s) if rows >> row & 1)
        if self._resistors_s is None and (noise_s := self.cells.errors.read_noise_s):
            cells_read = rows.bit_count() * columns.bit_count()
            total_s += noise_s * np.sqrt(cells_read) * self._rng.standard_normal()
        if not self._noise:
            self._noise = (self._noise_v * self._rng.standard_normal(NOISE_BLOCK)).tolist()
        stages = self.stages
        current_a = total_s * (read_code * self.circuit.dac_step_v - stages.reference_error_v)
        if columns & 1:
            current_a -= self._to_ground_s * (self.section.supply_v / 2 + stages.reference_error_v)
        return current_a * stages.feedback_ohm + OFFSET_V + self._noise.pop()

    def conductance_s(self) -> np.ndarray:
        """The truth at the last reading, which no instrument sees."""
        return self._as_wired(self.cells.conductance_s())

    def _as_wired(self, conductance_s: np.ndarray) -> np.ndarray:
        if self._resistors_s is not None:
            return self._resistors_s
        return self._scale * np.where(self.stuck, self._stuck_s, conductance_s)

    def _advance(self, tick: int) -> None:
        self.cells.apply((tick - self._tick) * TICK_S, self._gates_v, self._light)
        self._tick = tick

    def _commit(self) -> None:
        if self._next == self._state:
            return
        if self._next_at > self._tick:
            self._advance(self._next_at)
        (gates, code, light), section = self._next, self.section
        if light and not self._state[2] and self._scenes:
            self.scene = self._scenes.popleft()
        self._light = self.scene * (light * section.light_mw_cm2)
        self._gates_v = np.zeros_like(self._gates_v)
        if gates:
            count, lines = section.gates_per_cell, self.circuit.gate_lines
            bits = np.array([gates >> bit & 1 for bit in range(count * lines)], bool)
            shape = self.scene.shape if section.gate_wiring == "cell" else (1, lines)
            on = np.broadcast_to(bits.reshape(count, *shape), self._gates_v.shape)
            beside = on.any(axis=1, keepdims=True) | on.any(axis=2, keepdims=True)
            self._gates_v = np.where(on, 1, beside * section.half_select)
            above_reference_v = code * self.circuit.dac_step_v - self.stages.reference_error_v
            self._gates_v = self._gates_v * (above_reference_v * self.stages.gate_gain)
            self.gate_pulses += on.any(axis=0) & (self._state[:2] != self._next[:2])
        self._state, self._changed_at, self._read_s = self._next, self._next_at, []
