"""Turns a sound, sampled at twice `audio.top_hz`, into grey levels or the levels of its bands.

Neither its loudness nor the silence around it changes the result. Its power and its spectrum are
measured over short, overlapping segments.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import uniform_filter1d  # type: ignore[attr-defined]
from scipy.signal import fftconvolve, gammatone  # type: ignore[attr-defined]

from trispike.model.design.keys import AudioSection

SEGMENT_S = 0.025
HOPS_PER_SEGMENT = 4  # of a spectrogram
SOUNDING_DB = 30  # a sound lasts from the first to the last segment within this of its loudest
LOWEST_BAND_HZ = 100
# The mel scale is log(f + 700 Hz). Glasberg and Moore's ERB-rate scale (1990) is log(f + 229 Hz).
MEL_OFFSET_HZ = 700
ERB_OFFSET_HZ = 229
HIGHEST_GAMMATONE = 0.9  # of `audio.top_hz`
GAMMATONE_S = 2 * SEGMENT_S  # the length of such a filter
SILENT_STEPS = (1, 10)  # before and after a signal of bands
Values = NDArray[np.float64]


def sound_image(sound: Values, audio: AudioSection, inputs: int) -> NDArray[np.uint8]:
    """`inputs` grey levels, which show what `audio.features` asks for."""
    sound = _trimmed(sound, audio)
    time_bins = inputs // audio.bands
    if audio.features == "spectrogram":
        image = _on_decibel_scale(_binned(_band_powers(sound, audio), time_bins), audio)
    elif audio.features == "cochleagram":
        image = _on_decibel_scale(_binned(_cochlear_powers(sound, audio), time_bins), audio)
    else:
        time_points = {"time": inputs, "frequency": 0, "pattern": inputs // 2}[audio.features]
        curves = ((abs(sound), time_points), (abs(fft.rfft(sound)), inputs - time_points))
        parts = [_binned(curve, points) for curve, points in curves if points]
        image = np.concatenate([part / part.max() for part in parts])
    return np.rint(255 * image).astype(np.uint8).ravel()


def band_levels_db(sound: Values, audio: AudioSection, step_s: float) -> Values:
    """[step, band], from 0 for the loudest down to -`range_db`.

    Silence comes first, so that the onset is a change, and last, so that the delays run out.
    """
    segments = _segments(_trimmed(sound, audio), audio)
    count, length = segments.shape
    starts = np.arange(0, count - 1, step_s * _rate_hz(audio)).astype(int)
    spectra = fft.rfft(segments[starts] * np.hanning(length), 2 * length)
    powers = abs(spectra) ** 2 @ _mel_filters(audio, length + 1)
    powers = np.pad(powers, [SILENT_STEPS, (0, 0)])
    return (_on_decibel_scale(powers, audio) - 1) * audio.range_db


def _rate_hz(audio: AudioSection) -> float:
    return 2 * audio.top_hz


def _segment_length(audio: AudioSection) -> int:
    return round(SEGMENT_S * _rate_hz(audio))


def _segments(sound: Values, audio: AudioSection) -> Values:
    """[start, value]: the segment around each value of the sound, with silence beyond its ends."""
    length = _segment_length(audio)
    return np.lib.stride_tricks.sliding_window_view(np.pad(sound, length // 2 + 1), length)


def _trimmed(sound: Values, audio: AudioSection) -> Values:
    """Without the silence before and after it."""
    length = _segment_length(audio)
    padded = np.pad(sound, length)
    power = uniform_filter1d(padded**2, length)
    (sounding,) = np.nonzero(power >= power.max() * 10 ** (-SOUNDING_DB / 10))
    return padded[sounding[0] : sounding[-1] + 1]


def _binned(values: Values, count: int) -> Values:
    """Means over `count` equal stretches of the last axis. An edge may fall within a value."""
    length = values.shape[-1]
    edges = np.linspace(0, length, count + 1)
    whole = np.minimum(edges.astype(int), length - 1)
    sums = np.cumsum(values, axis=-1)[..., whole] - values[..., whole] * (whole + 1 - edges)
    return np.maximum(np.diff(sums), 0) * count / length


def _on_decibel_scale(powers: Values, audio: AudioSection) -> Values:
    """From 1 for the highest power down to 0 for `range_db` below it."""
    floor = 10 ** (-audio.range_db / 10)
    return 1 + 10 * np.log10(np.maximum(powers / powers.max(), floor)) / audio.range_db


def _band_powers(sound: Values, audio: AudioSection) -> Values:
    """[band, segment], in bands of equal width."""
    length = _segment_length(audio)
    segments = _segments(sound, audio)[:: length // HOPS_PER_SEGMENT]
    spectra = fft.rfft(segments * np.hanning(length))
    return _binned(abs(spectra) ** 2, audio.bands).T


def _cochlear_powers(sound: Values, audio: AudioSection) -> Values:
    """[band, time], from fourth-order gammatone filters."""
    return fftconvolve(sound[None], _gammatones(audio), axes=1)[:, : len(sound)] ** 2


def _spaced_hz(top_hz: float, count: int, offset_hz: float) -> Values:
    """Frequencies from the lowest band up, evenly spaced in log(f + `offset_hz`)."""
    return np.geomspace(LOWEST_BAND_HZ + offset_hz, top_hz + offset_hz, count) - offset_hz


@cache
def _mel_filters(audio: AudioSection, frequencies: int) -> Values:
    """[frequency, band]: triangles that are evenly spaced on the mel scale."""
    corners_hz = _spaced_hz(audio.top_hz, audio.bands + 2, MEL_OFFSET_HZ)
    hz = np.linspace(0, audio.top_hz, frequencies)
    triangles = [np.interp(hz, corners_hz[n : n + 3], (0, 1, 0)) for n in range(audio.bands)]
    return np.array(triangles).T


@cache
def _gammatones(audio: AudioSection) -> Values:
    """[band, time]: the responses of filters that are evenly spaced on the ERB-rate scale."""
    centres_hz = _spaced_hz(HIGHEST_GAMMATONE * audio.top_hz, audio.bands, ERB_OFFSET_HZ)
    rate_hz = _rate_hz(audio)
    length = round(GAMMATONE_S * rate_hz)
    return np.array([gammatone(hz, "fir", numtaps=length, fs=rate_hz)[0] for hz in centres_hz])
