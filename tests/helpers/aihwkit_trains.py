"""Makes tests/model/devices/aihwkit.json when it is run there with aihwkit 1.1 and torch 2.10.

It uses nothing of Trispike. The device is a PiecewiseStepDevice whose nodes are the steps of
dG/dn = alpha * exp(-beta * G), and aihwkit draws its cells and its pulses' noise itself.
"""

import json
from pathlib import Path

import numpy as np

CELLS, RUNS, NODES = 1000, 10, 201
PULSES, BETA_UP, BETA_DOWN = 100, 2.0, 3.0
# By name: the spreads, and trains of pulses from the lowest conductance. Negative ones depress.
CASES = {
    "step": ({"step": 0.2, "cycle": 0.3, "response": 0}, [5, 15, 30, -10, -20, 20]),
    "cycle": ({"step": 0, "cycle": 0.3, "response": 0}, [5, 15, 30, -10, -20, 20]),
    "range": ({"step": 0.2, "cycle": 0.3, "response": 0.2}, [400]),
}


def steps(beta):
    """What one pulse adds at each node, as a share of the range."""
    travelled = np.linspace(0, 1, NODES)
    return np.log(np.exp(beta * travelled) + np.expm1(beta) / PULSES) / beta - travelled


def run(spread, trains, seed):
    """The cells' mean and standard deviation after each train."""
    import torch
    from aihwkit.simulator.configs import PiecewiseStepDevice, PulseType, SingleRPUConfig
    from aihwkit.simulator.tiles import AnalogTile

    # Its log-normal steps have a median of dw_min, and Trispike's a mean of the nominal step.
    unit, sigma = 1 / PULSES, float(np.sqrt(np.log1p(spread["step"] ** 2)))
    device = PiecewiseStepDevice(
        piecewise_up=(steps(BETA_UP) / unit).tolist(),
        piecewise_down=(steps(BETA_DOWN)[::-1] / unit).tolist(),
        dw_min=unit * float(np.exp(-(sigma**2) / 2)),
        dw_min_dtod=sigma,
        dw_min_dtod_log_normal=True,
        dw_min_std=spread["cycle"],
        w_min=0.0,
        w_min_dtod=0.0,
        w_max=1.0,
        w_max_dtod=spread["response"],
        up_down_dtod=0.0,
        construction_seed=seed,
    )
    config = SingleRPUConfig(device=device)
    # With these, an update of one by one is exactly one pulse on every cell.
    config.update.desired_bl, config.update.pulse_type = 1, PulseType.STOCHASTIC_COMPRESSED
    config.update.update_management = config.update.update_bl_management = False
    tile = AnalogTile(1, CELLS, config)
    tile.set_weights(torch.zeros(1, CELLS))
    tile.set_learning_rate(1.0)
    found = []
    for train in trains:
        for _ in range(abs(train)):
            tile.update(torch.ones(1, CELLS), torch.full((1, 1), -float(np.sign(train))))
        weights = tile.get_weights()[0].numpy()
        found.append((float(weights.mean()), float(weights.std())))
    return found


if __name__ == "__main__":
    from aihwkit import __version__

    means = {
        name: np.mean([run(*case, seed) for seed in range(1, RUNS + 1)], axis=0).round(5).tolist()
        for name, case in CASES.items()
    }
    Path("aihwkit.json").write_text(json.dumps({"version": __version__, **means}) + "\n")
