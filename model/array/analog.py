"""The virtual array with its amplifiers: switch states in, the meter's input voltage out.

The golden model reads from it, and so do the chips' models in the simulation of the RTL.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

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
NOISE_CONVERSION_S = 140e-6  # the conversion time for which array.noise_v is given
NOISE_BLOCK = 4096  # random numbers that are drawn at once, for speed


class Stimulus(NamedTuple):
    gates: int = 0
    """A bit for each gate switch that is closed."""
    code: int = 0
    """The gate DAC's signed code."""
    light: bool = False


class Analog:
    """The cells, the switches and the amplifiers. Cells are worked out only when they are needed.

    `measured_s` gives each cell's conductance at rest; 0 marks a dead one.
    """

    def __init__(
        self, section: ArraySection, device: Device, measured_s: np.ndarray | None = None
    ) -> None:
        self.section = section
        self.circuit = Circuit(section)
        self.cells = cells_of(section, device)
        shape = section.rows, section.columns
        rest_s = self.cells.conductance_s()
        self._scale = np.ones(shape) if measured_s is None else measured_s / rest_s
        self._rng = np.random.default_rng([section.seed, 1])
        picked = self._rng.permutation(section.cell_count)[: section.stuck_cells]
        factors = np.zeros(section.cell_count)
        factors[picked] = np.resize(STUCK_FACTORS, len(picked))
        self.stuck = factors.reshape(shape) > 0
        self._stuck_s = factors.reshape(shape) * rest_s
        self._noise_v = section.noise_v * np.sqrt(NOISE_CONVERSION_S / self.circuit.conversion_s)
        self._noise: list[float] = []
        self.stages = stages_of(section)
        self._resistors_s: np.ndarray | None = None
        self._to_ground_s = 0.0

        self.gate_pulses = np.zeros(shape, int)
        """How many pulses each cell has had, which shows that a refused command gave none."""
        self.scene = np.ones(shape)
        self._scenes = deque[np.ndarray]()
        self._stimulus = self._next = Stimulus()
        self._gates_v = np.zeros((section.gates_per_cell, *shape))
        self._light = np.zeros(shape)
        self._tick = 0  # up to which the cells have been worked out
        self._changed_at = self._next_at = 0  # the ticks on which `_stimulus` and `_next` begin
        self._read_s: list[list[float]] = []  # [column][row]; empty when it is out of date

    def show(self, patterns: Iterable[ArrayLike]) -> None:
        """Each later light pulse takes the next of these, from 0 to 1. The last one stays."""
        self._commit()
        self._scenes = deque(np.reshape(pattern, self.scene.shape) for pattern in patterns)

    def fit_resistors(self, cells_s: np.ndarray, to_ground_s: float = 0.0) -> None:
        """Puts resistors in place of the cells, and one from column 0 to ground."""
        self._resistors_s = cells_s
        self._to_ground_s = to_ground_s
        self._read_s = []

    def drive(self, tick: int, gates: int, code: int, light: bool) -> None:
        """`gates` has a bit for each gate switch. Of changes within a tick, the last one counts."""
        if tick != self._next_at:
            self._commit()
        self._next = Stimulus(gates, code if gates else 0, light)
        self._next_at = tick

    def read_v(self, tick: int, rows: int, columns: int, read_code: int) -> float:
        """The meter's input voltage. `rows` and `columns` have a bit for each selected line."""
        if self._next != self._stimulus:
            self._commit()
        is_stale = tick - self._tick > REVISIT_SHARE * (tick - self._changed_at)
        if not self._read_s or is_stale:
            self._advance(tick)
            self._read_s = self._as_wired(self.cells.read_s()).T.tolist()
        total_s = 0.0
        for column, cells_s in enumerate(self._read_s):
            if (columns >> column) & 1:
                total_s += sum(cell_s for row, cell_s in enumerate(cells_s) if (rows >> row) & 1)
        if self._resistors_s is None and (noise_s := self.cells.errors.read_noise_s):
            cells_read = rows.bit_count() * columns.bit_count()
            total_s += noise_s * np.sqrt(cells_read) * self._rng.standard_normal()
        if not self._noise:
            self._noise = (self._noise_v * self._rng.standard_normal(NOISE_BLOCK)).tolist()
        stages = self.stages
        current_a = total_s * (read_code * self.circuit.dac_step_v - stages.reference_error_v)
        if columns & 1:  # A calibration's resistor to ground is on column 0.
            current_a -= self._to_ground_s * (self.section.supply_v / 2 + stages.reference_error_v)
        return current_a * stages.feedback_ohm + OFFSET_V + self._noise.pop()

    def conductance_s(self) -> np.ndarray:
        """The cells' true conductances at the last reading, without the meter's errors."""
        return self._as_wired(self.cells.conductance_s())

    def _as_wired(self, conductance_s: np.ndarray) -> np.ndarray:
        if self._resistors_s is not None:
            return self._resistors_s
        return self._scale * np.where(self.stuck, self._stuck_s, conductance_s)

    def _advance(self, tick: int) -> None:
        self.cells.apply((tick - self._tick) * TICK_S, self._gates_v, self._light)
        self._tick = tick

    def _commit(self) -> None:
        """Ends the present stimulus, and begins the next."""
        old, new = self._stimulus, self._next
        if new == old:
            return
        if self._next_at > self._tick:
            self._advance(self._next_at)
        if new.light and not old.light and self._scenes:
            self.scene = self._scenes.popleft()
        self._light = self.scene * (self.section.light_mw_cm2 if new.light else 0.0)
        self._gates_v = np.zeros_like(self._gates_v)
        if new.gates:
            are_on = self._switched_gates(new.gates)
            are_beside = are_on.any(axis=1, keepdims=True) | are_on.any(axis=2, keepdims=True)
            shares = np.where(are_on, 1.0, np.where(are_beside, self.section.half_select, 0.0))
            above_reference_v = new.code * self.circuit.dac_step_v - self.stages.reference_error_v
            self._gates_v = shares * (above_reference_v * self.stages.gate_gain)
            if (new.gates, new.code) != (old.gates, old.code):
                self.gate_pulses += are_on.any(axis=0)
        self._stimulus = new
        self._changed_at = self._next_at
        self._read_s = []

    def _switched_gates(self, switches: int) -> np.ndarray:
        """Which gates these switches reach, as [gate, row, column]."""
        gates, lines = self.section.gates_per_cell, self.circuit.gate_lines
        are_closed = np.array([(switches >> bit) & 1 for bit in range(gates * lines)], bool)
        shape = self.scene.shape if self.section.gate_wiring == "cell" else (1, lines)
        return np.broadcast_to(are_closed.reshape(gates, *shape), self._gates_v.shape)
