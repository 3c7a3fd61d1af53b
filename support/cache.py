"""The user's cache. Runs may share it, and any of them may be killed at any moment."""

import errno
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

from trispike.support.errors import InputError, RunError

KEPT_FOLDERS = 48  # of each kind; those that were used longest ago are removed
ABANDONED_AFTER_S = 2 * 24 * 3600  # an older scratch folder was left by a run that was killed
FULL_BELOW_BYTES = 16 << 20


def _root() -> Path:
    root = os.environ.get("TRISPIKE_CACHE") or platformdirs.user_cache_dir("trispike")
    return Path(root).absolute()


def _unusable(cause: str) -> InputError:
    return InputError(
        f"cannot use the cache {_root()}: {cause}; set TRISPIKE_CACHE to a folder with room"
    )


@contextmanager
def writing_to_cache() -> Iterator[None]:
    """If the block fails because the cache is full or cannot be written, the error says so."""
    try:
        yield
    except (OSError, InputError, RunError) as error:
        if isinstance(error, OSError) and _concerns_cache(error):
            raise _unusable(error.strerror or str(error)) from None
        # A tool that runs out of room fails with words of its own.
        if _root().is_dir() and shutil.disk_usage(_root()).free < FULL_BELOW_BYTES:
            raise _unusable("its disk is full") from None
        raise


def _concerns_cache(error: OSError) -> bool:
    if error.filename is None:  # as when writing to an open file
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    path = Path(error.filename)
    return path.is_relative_to(_root()) or _root().is_relative_to(path)


def cache_folder(*parts: str) -> Path:
    """A folder in the user's cache, which `TRISPIKE_CACHE` moves."""
    folder = _root().joinpath(*parts)
    with writing_to_cache():
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    return folder


@contextmanager
def cache_lock(name: str) -> Iterator[None]:
    """Only one run at a time can hold the lock of this name. The others wait."""
    lock = FileLock(cache_folder("locks") / hashlib.sha256(os.fsencode(name)).hexdigest())
    with writing_to_cache():
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder in the cache, because YoWASP's tools cannot see the system's."""
    root = cache_folder("scratch")
    for folder in _oldest_first(root):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(folder, ignore_errors=True)
    with writing_to_cache():
        scratch = tempfile.TemporaryDirectory(dir=root, ignore_cleanup_errors=True)
    # In this order, a full disk is noticed before the folder's removal makes room again.
    with scratch as name, writing_to_cache():
        yield Path(name)


def cached_folder(kind: str, ingredients: Sequence[str], fill: Callable[[Path], None]) -> Path:
    """The folder for these `ingredients`. If there is none yet, `fill` writes its content.

    The folder appears whole or not at all.
    """
    root = cache_folder(kind)
    folder = root / hashlib.sha256("\0".join(ingredients).encode()).hexdigest()[:24]
    with cache_lock(str(folder)):
        if not folder.is_dir():
            # It is filled elsewhere, because a compiler may outlive the run that started it.
            with scratch_folder() as scratch:
                (scratch / kind).mkdir()
                fill(scratch / kind)
                (scratch / kind).rename(folder)
        os.utime(folder)
    # Moving a folder away removes it in one step, so that no run finds half of it.
    for unused in _oldest_first(root)[:-KEPT_FOLDERS]:
        with scratch_folder() as scratch, suppress(FileNotFoundError):
            unused.rename(scratch / kind)
    return folder


def _oldest_first(root: Path) -> list[Path]:
    changed_at = {}
    for folder in root.glob("*/"):
        with suppress(FileNotFoundError):  # another run has removed it
            changed_at[folder] = folder.stat().st_mtime
    return sorted(changed_at, key=changed_at.__getitem__)
