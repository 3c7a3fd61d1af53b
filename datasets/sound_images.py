"""Turns a sound, sampled at twice `audio.top_hz`, into grey levels or the levels of its bands.

Neither its loudness nor the silence around it changes the result.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import uniform_filter1d  # type: ignore[attr-defined]
from scipy.signal import fftconvolve, gammatone  # type: ignore[attr-defined]

from trispike.model.design.keys import AudioSection

PIECE_S = 0.025
HOPS_A_PIECE = 4
SOUNDING_DB = 30  # a sound lasts from the first to the last piece within this of its loudest
LOWEST_BAND_HZ = 100
SILENT_STEPS = (1, 10)  # before and after a signal of bands
Values = NDArray[np.float64]


def sound_image(sound: Values, audio: AudioSection, inputs: int) -> NDArray[np.uint8]:
    piece_length = round(PIECE_S * 2 * audio.top_hz)
    sound, frames = _trimmed(sound, piece_length), inputs // audio.bands
    if audio.features == "spectrogram":
        image = _in_decibels(_binned(_band_powers(sound, piece_length, audio), frames), audio)
    elif audio.features == "cochleagram":
        image = _in_decibels(_binned(_cochlear_powers(sound, audio), frames), audio)
    else:
        in_time = {"time": inputs, "frequency": 0, "pattern": inputs // 2}[audio.features]
        curves = ((abs(sound), in_time), (abs(fft.rfft(sound)), inputs - in_time))
        parts = [_binned(curve, points) for curve, points in curves if points]
        image = np.concatenate([part / part.max() for part in parts])
    return np.rint(255 * image).astype(np.uint8).ravel()


def band_levels_db(sound: Values, audio: AudioSection, step_s: float) -> Values:
    """[step, band], from 0 for the loudest down to -`range_db`.

    Silence comes first, so that the onset is a change, and last, so that the delays run out.
    """
    rate_hz = 2 * audio.top_hz
    piece_length = round(PIECE_S * rate_hz)
    padded = np.pad(_trimmed(sound, piece_length), piece_length // 2 + 1)
    starts = np.arange(0, len(padded) - piece_length, step_s * rate_hz).astype(int)
    pieces = np.lib.stride_tricks.sliding_window_view(padded, piece_length)[starts]
    powers = abs(fft.rfft(pieces * np.hanning(piece_length), 2 * piece_length)) ** 2
    powers = np.pad(powers @ _mel_filters(audio, piece_length + 1), [SILENT_STEPS, (0, 0)])
    return (_in_decibels(powers, audio) - 1) * audio.range_db


@cache
def _mel_filters(audio: AudioSection, frequencies: int) -> Values:
    """[frequency, band]: triangles, evenly spaced on the mel scale, which is log(f + 700 Hz)."""
    corners_hz = np.geomspace(LOWEST_BAND_HZ + 700, audio.top_hz + 700, audio.bands + 2) - 700
    hz = np.linspace(0, audio.top_hz, frequencies)
    triangles = [np.interp(hz, corners_hz[n : n + 3], (0, 1, 0)) for n in range(audio.bands)]
    return np.array(triangles).T


def _trimmed(sound: Values, piece_length: int) -> Values:
    padded = np.pad(sound, piece_length)
    power = uniform_filter1d(padded**2, piece_length)
    (sounding,) = np.nonzero(power >= power.max() * 10 ** (-SOUNDING_DB / 10))
    return padded[sounding[0] : sounding[-1] + 1]


def _binned(values: Values, count: int) -> Values:
    """Means over `count` equal stretches of the last axis, which need not be whole samples."""
    length = values.shape[-1]
    edges = np.linspace(0, length, count + 1)
    whole = np.minimum(edges.astype(int), length - 1)
    sums = np.cumsum(values, axis=-1)[..., whole] - values[..., whole] * (whole + 1 - edges)
    return np.maximum(np.diff(sums), 0) * count / length


def _in_decibels(powers: Values, audio: AudioSection) -> Values:
    floor = 10 ** (-audio.range_db / 10)
    return 1 + 10 * np.log10(np.maximum(powers / powers.max(), floor)) / audio.range_db


def _band_powers(sound: Values, piece_length: int, audio: AudioSection) -> Values:
    """[band, hop], in bands of equal width."""
    pieces = np.lib.stride_tricks.sliding_window_view(
        np.pad(sound, piece_length // 2 + 1), piece_length
    )
    spectra = fft.rfft(pieces[:: piece_length // HOPS_A_PIECE] * np.hanning(piece_length))
    return _binned(abs(spectra) ** 2, audio.bands).T


def _cochlear_powers(sound: Values, audio: AudioSection) -> Values:
    """[band, sample], from fourth-order gammatone filters."""
    return fftconvolve(sound[None], _gammatones(audio), axes=1)[:, : len(sound)] ** 2


@cache
def _gammatones(audio: AudioSection) -> Values:
    # Evenly spaced on the ERB-rate scale of Glasberg and Moore (1990), which is log(f + 229 Hz).
    centres_hz = np.geomspace(LOWEST_BAND_HZ + 229, 0.9 * audio.top_hz + 229, audio.bands) - 229
    taps = round(2 * PIECE_S * 2 * audio.top_hz)
    return np.array(
        [gammatone(hz, "fir", numtaps=taps, fs=2 * audio.top_hz)[0] for hz in centres_hz]
    )
