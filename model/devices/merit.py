"""The figures by which pulse-programmed synapses are compared."""

from dataclasses import dataclass

import numpy as np

from trispike.model.devices.pulses import Equation, PulseResponse, Table

EFFECTIVE_STEP = 0.003
"""Seo et al.'s threshold for a state that counts, as a fraction of the range."""
MAX_SYMMETRICITY = 1e6
DRIFT_PULSES = 4


@dataclass(frozen=True)
class Merit:
    nonlinearity_p: float
    nonlinearity_d: float
    """Beta; for a table, that of the nearest equation."""
    symmetricity: float
    """One over the mean squared gap between the rising curve and the reversed falling one."""
    dynamic_range: float
    """g_max - g_min."""
    effective_states: float
    """The fraction of pulses that move the conductance by more than `EFFECTIVE_STEP`."""
    drift: float
    """Where 4 pulses up and 4 down leave a synapse from mid-range, as a fraction of the range."""
    cycle_variation: float


def figures_of_merit(response: PulseResponse) -> Merit:
    progress = np.linspace(0, 1, min(response.pulses_up, response.pulses_down) + 1)
    gap = response.up.travel(progress) - (1 - response.down.travel(progress[::-1]))
    steps = np.concatenate(
        [
            np.diff(response.after(0.0, np.arange(response.pulses_up + 1))),
            -np.diff(response.after(1.0, -np.arange(response.pulses_down + 1))),
        ]
    )
    if response.channels == 2:
        end = (response.after(0.0, DRIFT_PULSES) + response.after(1.0, -DRIFT_PULSES)) / 2
    else:
        end = response.after(response.after(0.5, DRIFT_PULSES), -DRIFT_PULSES)
    return Merit(
        nonlinearity_p=_nonlinearity(response.up),
        nonlinearity_d=_nonlinearity(response.down),
        symmetricity=1 / max(float(np.mean(gap**2)), 1 / MAX_SYMMETRICITY),
        dynamic_range=response.g_max - response.g_min,
        effective_states=float(np.mean(steps > EFFECTIVE_STEP)),
        drift=float(end - 0.5),
        cycle_variation=response.cycle_variation,
    )


def _nonlinearity(curve: Equation | Table) -> float:
    return float(curve.beta) if isinstance(curve, Equation) else curve.nearest_beta()
