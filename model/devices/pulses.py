"""How identical pulses move a synapse's conductance (after Seo et al. 2020)."""

from copy import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from trispike.model.devices.device import Device
from trispike.model.devices.sections import MAX_BETA, Pulses
from trispike.support.errors import InputError


@dataclass(frozen=True)
class Equation:
    """The solution of dG/dn = alpha * exp(-beta * G), from (0, 0) to (1, 1).

    `progress` is the fraction of the pulses given and `travel` the fraction of the range crossed.
    Stepped pulse by pulse instead, beta = 21 would cross the whole range with the first.
    """

    beta: np.ndarray | float

    def travel(self, progress: ArrayLike) -> np.ndarray:
        beta, progress = self._nonzero_beta, np.asarray(progress, float)
        with np.errstate(divide="ignore"):
            # This form keeps its precision at a large negative beta.
            return np.logaddexp(np.log1p(-progress), np.log(progress) + beta) / beta

    def progress(self, travel: ArrayLike) -> np.ndarray:
        beta = self._nonzero_beta
        return np.expm1(beta * np.asarray(travel)) / np.expm1(beta)

    @property
    def _nonzero_beta(self) -> np.ndarray:
        return np.where(np.abs(self.beta) < 1e-6, 1e-6, self.beta)


class Table:
    """`travel` and `progress`, interpolated from conductances at evenly spaced pulse numbers."""

    def __init__(self, conductances: ArrayLike) -> None:
        values = np.asarray(conductances, float)
        self._travel = (values - values[0]) / (values[-1] - values[0])
        self._progress = np.linspace(0, 1, len(values))
        self._bend: tuple[Equation, Equation] | None = None

    def travel(self, progress: ArrayLike) -> np.ndarray:
        if self._bend:
            nearest, own = self._bend
            progress = nearest.progress(own.travel(progress))
        return np.interp(np.asarray(progress, float), self._progress, self._travel)

    def progress(self, travel: ArrayLike) -> np.ndarray:
        progress = np.interp(np.asarray(travel, float), self._travel, self._progress)
        if self._bend:
            nearest, own = self._bend
            return own.progress(nearest.travel(progress))
        return progress

    def nearest_beta(self) -> float:
        """The beta of the equation that comes closest to this table."""
        betas, progress = np.linspace(-40, 40, 8001), np.linspace(0, 1, 65)
        gaps = Equation(betas[:, None]).travel(progress) - self.travel(progress)
        return float(betas[np.argmin(np.sum(gaps**2, axis=1))])

    def bent(self, beta: np.ndarray | float, own_beta: np.ndarray) -> "Table":
        """A copy, bent just as the equation with `beta` must be to get the one with `own_beta`."""
        table = copy(self)
        table._bend = Equation(beta), Equation(own_beta)
        return table


@dataclass(frozen=True)
class PulseResponse:
    """With two channels, each curve is one channel's, and the synapse is their mean."""

    up: Equation | Table
    down: Equation | Table
    pulses_up: int
    pulses_down: int
    g_min: float = 0.0
    g_max: float = 1.0
    cycle_variation: float = 0.0
    channels: int = 1
    refresh: bool = False

    @property
    def g_highest(self) -> float:
        """What noise is a share of. Normalised readings below zero count from their lowest."""
        return self.g_max - min(self.g_min, 0)

    def after(self, level: ArrayLike, pulses: ArrayLike) -> np.ndarray:
        """The level, 0 to 1, that potentiating (positive) or depressing pulses lead to."""
        start, count = np.clip(np.asarray(level, float), 0, 1), np.asarray(pulses, float)
        raised = _onward(self.up, start, np.abs(count) / self.pulses_up)
        lowered = 1 - _onward(self.down, 1 - start, np.abs(count) / self.pulses_down)
        return np.where(count > 0, raised, np.where(count < 0, np.minimum(lowered, start), start))


def _onward(curve: Equation | Table, travel: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """The travel after so much further progress along a curve."""
    reached = curve.progress(travel) + progress
    return np.where(reached >= 1, 1.0, np.clip(curve.travel(np.minimum(reached, 1)), travel, 1))


def pulse_response(device: Device) -> PulseResponse | None:
    return response_of(device.pulses, device.variation.cycle) if device.pulses else None


def response_of(pulses: Pulses, cycle_variation: float = 0.0) -> PulseResponse:
    range_factor = beta_factor = 1.0
    for key, value in pulses.condition:
        if value is not None:
            law = getattr(pulses.scaling, key)
            range_factor *= (value / law.reference) ** law.range_exponent
            beta_factor *= (value / law.reference) ** law.beta_exponent

    def curve(beta: float | None, table: tuple[float, ...]) -> Equation | Table:
        if pulses.use == "table" or beta is None:
            return Table(table)
        if abs(beta * beta_factor) > MAX_BETA:
            raise InputError(f"pulses.condition takes beta beyond the limit of {MAX_BETA:g}")
        return Equation(beta * beta_factor)

    g_min = pulses.g_max / pulses.on_off_ratio if pulses.on_off_ratio else pulses.g_min
    return PulseResponse(
        up=curve(pulses.beta_p, pulses.potentiation),
        down=curve(pulses.beta_d, pulses.depression),
        pulses_up=pulses.condition.number or pulses.pulses_up,
        pulses_down=pulses.condition.number or pulses.pulses_down,
        g_min=g_min,
        g_max=g_min + range_factor * (pulses.g_max - g_min),
        cycle_variation=cycle_variation,
        channels=pulses.channels,
        refresh=pulses.refresh,
    )
