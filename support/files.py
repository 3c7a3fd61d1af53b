"""Writes a file whole or not at all. Users' outputs go through `outputs`, which builds on this."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` only if the block ends well."""
    # The suffix stays last, because libraries choose the format by it.
    temporary = path.parent / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        temporary.touch()
        if path.exists():  # before any content, which may be private
            shutil.copymode(path, temporary)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could leave neither the old nor the new
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
