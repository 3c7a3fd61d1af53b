"""The user's cache. Runs may share it, and any of them may be killed at any moment."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from trispike.model.files import output_folder

KEPT_FOLDERS = 48  # of each kind
ABANDONED_AFTER_S = 2 * 24 * 3600


def cache_folder(*parts: str) -> Path:
    """A folder in the user's cache, which `TRISPIKE_CACHE` moves."""
    root = os.environ.get("TRISPIKE_CACHE") or platformdirs.user_cache_dir("trispike")
    return output_folder(Path(root, *parts).absolute())


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Not the system's temporary folder, which YoWASP cannot see."""
    root = cache_folder("scratch")
    for folder in _oldest_first(root):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=root, ignore_cleanup_errors=True) as name:
        yield Path(name)


def cached_folder(kind: str, ingredients: Sequence[str], fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` has filled, now or before. It appears whole or not at all."""
    root = cache_folder(kind)
    folder = root / hashlib.sha256("\0".join(ingredients).encode()).hexdigest()[:24]
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            # Elsewhere, because a compiler may outlive the run that started it.
            with scratch_folder() as scratch:
                fill(output_folder(scratch / kind))
                (scratch / kind).rename(folder)
        os.utime(folder)
    for unused in _oldest_first(root)[:-KEPT_FOLDERS]:
        with scratch_folder() as scratch, suppress(FileNotFoundError):
            unused.rename(scratch / kind)
    return folder


def _oldest_first(root: Path) -> list[Path]:
    ages = {}
    for folder in root.glob("*/"):
        with suppress(FileNotFoundError):  # another run has removed it
            ages[folder] = folder.stat().st_mtime
    return sorted(ages, key=ages.__getitem__)
