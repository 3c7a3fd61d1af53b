"""Measurement files as a lab might write them, from formulas kept apart from the fitted ones."""

from pathlib import Path

import numpy as np
from data_sets import data_set

from trispike.lab.fitting.files import FITTERS
from trispike.lab.measurements.options import ReadOptions

EXAMPLES = Path(__file__).parents[2] / "examples" / "measurements"


def public_file(pattern):
    (path,) = data_set("devices").glob(pattern)
    return path


def noisy(values, std, seed=0):
    return np.random.default_rng(seed).normal(values, std)


def ramp(beta, pulses):
    """From 0 to 1, with the reading before the first pulse."""
    return np.log1p(np.expm1(beta) * np.arange(pulses + 1) / pulses) / beta


def cycles_us(beta_p=2.0, beta_d=3.5, pulses=50, count=1, low=10, high=50, noise=0.005, seed=0):
    cycle = np.concatenate([ramp(beta_p, pulses)[1:], 1 - ramp(beta_d, pulses)[1:]])
    return low + (high - low) * noisy(np.append(0, np.tile(cycle, count)), noise, seed)


def window(dt_ms):
    return np.where(dt_ms > 0, 0.6 * np.exp(-abs(dt_ms) / 150), -0.4 * np.exp(-abs(dt_ms) / 60))


def drain_current_a(gate_v, threshold_v):
    return 1e-7 * np.logaddexp(0, gate_v - threshold_v) + 1e-11


def table_text(header, *columns, separator=","):
    rows = (
        separator.join(cell if isinstance(cell, str) else f"{cell:.7g}" for cell in row)
        for row in zip(*columns, strict=True)
    )
    return "".join(f"{line}\n" for line in [*filter(None, [header]), *rows])


def save(path, header, *columns, separator=","):
    path.write_text(table_text(header, *columns, separator=separator), encoding="utf-8")
    return path


def save_cycles(path, header="pulse,G (uS)", **curve):
    g_us = cycles_us(**curve)
    return save(path, header, range(len(g_us)), g_us)


def fit_cells(kind, *paths, choices=None, **options):
    return FITTERS[kind](paths, ReadOptions(**options), **(choices or {}))


def fit_one(kind, *paths, **options):
    (cell,) = fit_cells(kind, *paths, **options)
    return cell.fits[0]


def save_texts(folder, *texts):
    paths = [folder / f"{name}.csv" for name in "abcdefgh"[: len(texts)]]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return paths


def cell_of(folder, kind, *texts, **options):
    (cell,) = fit_cells(kind, *save_texts(folder, *texts), **options)
    return cell


def lines_left_out(cell, words):
    """The ranges of lines whose reason holds these words."""
    return [lines for one in cell.left_out if words in one["reason"] for lines in one["lines"]]


def sharp_sweep_a(gate_v, threshold_v, slope_a_per_v=2e-5):
    return slope_a_per_v * np.maximum(gate_v - threshold_v, 0) + 1e-10
