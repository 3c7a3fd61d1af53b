"""A folder of sound recordings, at any sample rate."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.fingerprints import image_fingerprints
from trispike.datasets.folders import Labelled, file_names, labelled_files
from trispike.datasets.images import TEST, TRAIN, Images, Parts
from trispike.datasets.signals.windows import Signal
from trispike.model.design.keys import AudioSection, Design
from trispike.support.errors import InputError

AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".mp3", ".aif", ".aiff"}
MAX_DURATION_S = 60
MAX_VALUES = 100_000_000  # of one file, over all its channels
MAX_RECORDINGS = 200_000
MIN_DURATION_S = 0.02
SILENT_PEAK = 4 / 2**15  # dither alone stays below this
MOST_NAMED = 20  # files in one message
# A recording is known by this image of it, whatever image the design takes.
FINGERPRINTED_AUDIO = AudioSection(features="spectrogram", bands=20, top_hz=4000, range_db=45)
FINGERPRINTED_SIZE = 400
# The Free Spoken Digit Dataset holds out the first five of each speaker's fifty takes.
FSDD_NAME = re.compile(r"\d_[a-z]+_(\d+)")
FSDD_TEST_TAKES = 5
FSDD_TAKES = 50


def read_sounds(folder: Path, design: Design) -> Parts:
    files = _with_fsdd_split(labelled_files(folder, AUDIO_SUFFIXES, by_name=True))
    paths = [path for part in files.values() for path in part]
    if not paths:
        raise InputError(f"{folder} holds no recordings ({', '.join(sorted(AUDIO_SUFFIXES))})")
    if len(paths) > MAX_RECORDINGS:
        raise InputError(f"{folder} holds more than the limit of {MAX_RECORDINGS:,} recordings")
    samples: dict[Path, Any] = {}
    fingerprinted, faults = {}, []
    for path in paths:
        try:
            samples[path], fingerprinted[path] = _sample_and_fingerprinted_image(path, design)
        except InputError as fault:
            faults.append(f"{path} {fault}")
    if faults:
        named = faults[:MOST_NAMED]
        if len(faults) > MOST_NAMED:
            named.append(f"and {len(faults) - MOST_NAMED} more")
        raise InputError("; ".join(named))
    return {
        part: Images(
            np.array([samples[path] for path in found]),
            np.array(list(found.values())),
            image_fingerprints(np.array([fingerprinted[path] for path in found])),
            is_lossy=True,  # another sample rate, for one, changes the image a little
            names=file_names(found),
        ).in_turns()
        for part, found in files.items()
    }


def _sample_and_fingerprinted_image(path: Path, design: Design) -> tuple[Any, NDArray[np.uint8]]:
    # Late, because SciPy's filters load slowly.
    from trispike.datasets.sound_images import band_levels_db, sound_image

    audio, inputs = design.audio, design.network.inputs
    assert audio
    sound = _read(path, 2 * audio.top_hz)
    sample: Any
    if audio.features == "bands":
        sample = Signal(band_levels_db(sound, audio, design.network.step_s))
    else:
        sample = sound_image(sound, audio, inputs)
    if (audio, inputs) == (FINGERPRINTED_AUDIO, FINGERPRINTED_SIZE):
        return sample, sample
    if audio.top_hz != FINGERPRINTED_AUDIO.top_hz:
        sound = _read(path, 2 * FINGERPRINTED_AUDIO.top_hz)
    return sample, sound_image(sound, FINGERPRINTED_AUDIO, FINGERPRINTED_SIZE)


def _with_fsdd_split(parts: dict[str, Labelled]) -> dict[str, Labelled]:
    """Splits the whole Free Spoken Digit Dataset as its authors do, and leaves any other alone."""
    files = parts.get(TRAIN, {})
    takes = {path: int(match[1]) for path in files if (match := FSDD_NAME.fullmatch(path.stem))}
    if (
        len(parts) > 1
        or TEST in parts
        or len(takes) < len(files)
        or set(takes.values()) != set(range(FSDD_TAKES))
    ):
        return parts
    # By take, so that the first N recordings hold every speaker.
    order = sorted(files, key=takes.__getitem__)
    return {
        TRAIN: {path: files[path] for path in order if takes[path] >= FSDD_TEST_TAKES},
        TEST: {path: files[path] for path in order if takes[path] < FSDD_TEST_TAKES},
    }


def _read(path: Path, rate_hz: float) -> NDArray[np.float64]:
    """One channel of the file, at `rate_hz`. The caller puts the file's name before a message."""
    import soundfile  # late, so that reading images loads no audio library
    from scipy.signal import resample_poly  # type: ignore[attr-defined]

    try:
        with soundfile.SoundFile(path) as file:
            own_hz, frames = file.samplerate, file.frames
            if frames > MAX_DURATION_S * own_hz or frames * file.channels > MAX_VALUES:
                raise InputError(f"is longer than the limit of {MAX_DURATION_S} s")
            channels = file.read(always_2d=True)
    except soundfile.LibsndfileError as error:
        cause = f"is unreadable ({error.error_string.rstrip('.')})"
        raise InputError(cause if path.stat().st_size else "is empty") from None
    if len(channels) < MIN_DURATION_S * own_hz:
        raise InputError(f"is under {MIN_DURATION_S} s long" if len(channels) else "is empty")
    if not np.isfinite(channels).all():
        raise InputError("is unreadable (it has samples that are not numbers)")
    # The loudest channel: a mean would lose a pair that is wired in opposite phase.
    sound = channels[:, channels.std(axis=0).argmax()]
    sound = sound - sound.mean()
    if abs(sound).max() < SILENT_PEAK:
        raise InputError("is silent")
    ratio = Fraction(rate_hz / own_hz).limit_denominator(1000)
    return resample_poly(sound, ratio.numerator or 1, ratio.denominator)
