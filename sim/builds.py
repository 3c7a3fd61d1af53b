"""Compiled simulations, kept in the user's cache by what went into them."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import amaranth
from filelock import FileLock

from trispike import hdl, model
from trispike.model.files import cache_folder

KEPT_BUILDS = 48


def generator_digest() -> str:
    """Of all the code that goes into generating Verilog."""
    digest = hashlib.sha256(amaranth.__version__.encode())
    for package in (hdl, model):
        for source in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


def cached_build(ingredients: list[str], build: Callable[[Path], None]) -> Path:
    """A folder that `build` has filled, now or before."""
    root = cache_folder("builds")
    folder = root / hashlib.sha256("\0".join(ingredients).encode()).hexdigest()[:20]
    complete = folder / "complete"
    with FileLock(folder.with_suffix(".lock")):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            for header in folder.rglob("*.gch"):  # precompiled, and 200 MB
                header.unlink()
        complete.touch()
    with FileLock(root / "evict.lock"):
        by_age = sorted(root.glob("*/complete"), key=lambda marker: marker.stat().st_mtime)
        for marker in by_age[:-KEPT_BUILDS]:
            shutil.rmtree(marker.parent, ignore_errors=True)
    return folder
