"""A user's text file as a string."""

from pathlib import Path

import charset_normalizer

from trispike.support.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""In order of preference. The library's own ranking reads a short UTF-8 "Δt (μs)" as cp1252."""


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text, with "\\n" for every line end. The caller handles OSError, and names the file."""
    data = path.read_bytes()
    if encoding:
        try:
            text = data.decode(encoding)
        except UnicodeError:
            raise InputError(f"not {encoding} text") from None
    else:
        # Tables of numbers and symbols look garbled to it, hence no threshold.
        found = charset_normalizer.from_bytes(
            data, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
        )
        if not found:
            raise InputError("not text in UTF-8, UTF-16 or cp1252; save it as UTF-8")
        text = str(min(found, key=lambda match: ENCODINGS.index(match.encoding)))
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
