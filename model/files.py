"""Where Trispike writes, and how it avoids leaving half a file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trispike.model.errors import InputError


def output_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from None
    return path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` only if the block ends well."""
    check_writable(path)
    # The suffix stays last, because libraries choose the format by it.
    temporary = path.parent / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def check_keeps(output: Path | None, *inputs: str | Path | None) -> None:
    if output and output.resolve() in (Path(source).resolve() for source in inputs if source):
        raise InputError(f"-o {output} would replace one of the inputs")


def check_writable(path: Path) -> None:
    """Fails now, rather than after a long job."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not os.access(output_folder(path.parent), os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")
