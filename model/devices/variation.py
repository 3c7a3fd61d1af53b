"""Seeded scatter of a parameter among devices or pulses."""

import numpy as np

WIDEST_SPREAD = 1e6  # keeps the factors of an absurd one finite


def log_normal(relative_std: float, normals: np.ndarray) -> np.ndarray:
    """Factors of mean 1. They are log-normal, so that no parameter changes its sign."""
    sigma = np.sqrt(np.log1p(min(relative_std, WIDEST_SPREAD) ** 2))
    return np.exp(sigma * normals - sigma**2 / 2)


def scatter(rng: np.random.Generator, relative_std: float, shape: tuple[int, ...]) -> np.ndarray:
    return log_normal(relative_std, rng.standard_normal(shape))
