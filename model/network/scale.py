"""How the values of a user's data become the grey levels or readings that the core takes."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from trispike.support.errors import InputError
from trispike.support.schema import Section

WHITE_LEVEL = 255
LARGEST_READING = np.iinfo(np.int16).max
VALUES_AT_ONCE = 1 << 18  # so that a large data set is never held as floats


class Scale(Section):
    """For a dark subject on a light ground, `black` is the larger value."""

    black: float
    """The value that becomes level 0, which never spikes."""
    white: float
    """The value that becomes level 255."""
    background: float = 1
    """The median of nearly every training image was below this share of the way to white."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if not self.span or not math.isfinite(self.span):
            raise ValueError("a scale needs a finite distance from black to white")
        return self

    def __str__(self) -> str:
        return f"{self.black:.6g} is black and {self.white:.6g} is white"

    @property
    def span(self) -> float:
        return self.white - self.black

    def shares(self, values: np.ndarray) -> NDArray[np.float64]:
        """0 for black and 1 for white, and beyond them without a limit."""
        with np.errstate(over="ignore"):
            return (values.astype(np.float64) - self.black) / self.span

    def grey_levels(self, values: ArrayLike) -> NDArray[np.uint8]:
        """Keeps the values' shape. Whatever is beyond black or white is clipped."""
        values = np.asarray(values)
        if values.dtype == np.uint8 and (self.black, self.white) == (0, WHITE_LEVEL):
            return values
        flat, levels = values.ravel(), np.empty(values.size, np.uint8)
        for start in range(0, len(flat), VALUES_AT_ONCE):
            piece = slice(start, start + VALUES_AT_ONCE)
            if not np.isfinite(flat[piece]).all():
                raise InputError("pixels must be finite")
            levels[piece] = np.rint(self.shares(flat[piece]).clip(0, 1) * WHITE_LEVEL)
        return levels.reshape(values.shape)


GREY_LEVELS = Scale(black=0, white=WHITE_LEVEL)


class SignalScale(Section):
    """How a signal's values become readings. Each tuple has an entry for each channel."""

    zero: tuple[float, ...]
    """The value that becomes the reading 0."""
    unit: tuple[float, ...]
    """What one count of a reading is worth."""
    channels: tuple[str, ...] = ()
    """Their headings, if the training data had any."""
    period_s: float | None = None
    """From one row of the training data to the next, if it had a time column."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        is_named = len(self.channels) in (0, len(self.zero))
        if not is_named or len(self.unit) != len(self.zero) or min(self.unit, default=0) <= 0:
            raise ValueError("a scale needs a zero and a positive unit for each channel")
        return self

    def counts(self, values: ArrayLike) -> NDArray[np.float64]:
        """The values in the readings' unit, but neither rounded nor clipped."""
        values = np.asarray(values)
        if values.ndim != 2 or values.shape[1] != len(self.zero) or values.dtype.kind not in "biuf":
            raise InputError(
                f"a signal must be numbers as [step, channel], with {len(self.zero)} channels; "
                f"this has the shape {values.shape}"
            )
        if not np.isfinite(values).all():
            raise InputError("a signal must be finite; fill in any NaN or infinity")
        with np.errstate(over="ignore"):
            return (values - np.array(self.zero)) / np.array(self.unit)

    def readings(self, values: ArrayLike) -> NDArray[np.int16]:
        """From values [step, channel] in the training data's units."""
        return np.rint(self.counts(values).clip(-LARGEST_READING, LARGEST_READING)).astype(np.int16)
