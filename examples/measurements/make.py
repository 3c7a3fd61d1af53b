"""Writes the files in this folder. They are synthetic: known equations plus seeded noise."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent
rng = np.random.default_rng(0)


def save(name: str, truth: str, header: str, *columns: np.ndarray) -> None:
    lines = f"# Synthetic, not measured: {truth}\n{header}"
    np.savetxt(FOLDER / name, np.column_stack(columns), "%.5g", ",", header=lines, comments="")


def ramp(beta: float, pulses: int) -> np.ndarray:
    return np.log1p(np.expm1(beta) * np.arange(1, pulses + 1) / pulses) / beta


cycle = np.concatenate([ramp(2.0, 50), 1 - ramp(3.5, 50)])
g_us = 10 + 40 * np.concatenate([[0], cycle, cycle, cycle])
save(
    "pulses.csv",
    "10 to 50 uS in 50 pulses with beta 2 up and 3.5 down",
    "pulse,G (uS)",
    np.arange(len(g_us)),
    rng.normal(g_us, 0.25),
)

t_ms = np.arange(0, 6000, 20)
after_ms = np.maximum(t_ms - 500, 0)
fall = 0.6 * np.exp(-after_ms / 150) + 0.4 * np.exp(-after_ms / 1200)
save(
    "decay.csv",
    "light until 500 ms and then time constants of 150 ms and 1200 ms",
    "t/ms,I (nA)",
    t_ms,
    rng.normal(2 + 8 * np.clip((t_ms - 200) / 300, 0, 1) * fall, 0.02),
)

dt_ms = np.array([10, 20, 30, 45, 60, 80, 100, 150, 200, 300, 400, 550, 750])
save(
    "pairs.csv",
    "+60% with 150 ms and -40% with 60 ms",
    "dt (ms),dw (%)",
    np.concatenate([-dt_ms[::-1], dt_ms]),
    rng.normal(np.concatenate([-40 * np.exp(-dt_ms[::-1] / 60), 60 * np.exp(-dt_ms / 150)]), 0.5),
)

dt1_ms, dt2_ms = np.reshape(np.meshgrid(*[[10, 30, 60, 100, 200, 400]] * 2, indexing="ij"), (2, -1))
fade = np.exp(-dt1_ms / 200 - dt2_ms / 70)
save(
    "triplets.csv",
    "post-pre-post +80% and pre-post-pre -50% with 200 ms and 70 ms",
    "dt1 (ms),dt2 (ms),dw (%)",
    np.concatenate([-dt1_ms, dt1_ms]),
    np.concatenate([dt2_ms, -dt2_ms]),
    rng.normal(np.concatenate([80 * fade, -50 * fade]), 0.4),
)

up_v = np.linspace(-40, 40, 81)
overdrive_v = np.concatenate([up_v + 10, up_v[::-1] + 4])
save(
    "transfer.csv",
    "thresholds of -10 V up and -4 V down and an on/off ratio near 470000",
    "Vg (V),Id (A)",
    np.concatenate([up_v, up_v[::-1]]),
    (1e-7 * np.logaddexp(0, overdrive_v) + 1e-11) * rng.normal(1, 0.005, len(overdrive_v)),
)

t_s = np.geomspace(1, 100_000, 30)
save(
    "retention.csv",
    "from 50 uS down to 14 uS with a time constant of 3000 s",
    "t (s),G (uS)",
    t_s,
    rng.normal(14 + 36 * np.exp(-t_s / 3000), 0.25),
)

dt_ms = np.geomspace(2, 2000, 30)
save(
    "ppf.csv",
    "100% plus 60% with 20 ms plus 30% with 300 ms",
    "dt (ms),PPF (%)",
    dt_ms,
    rng.normal(100 + 60 * np.exp(-dt_ms / 20) + 30 * np.exp(-dt_ms / 300), 0.5),
)
