"""Every file that Trispike writes for a user goes through here, so that nothing of theirs is lost.

A file is replaced only by the kind of output that it already is. Pictures, tables, Verilog and
bitstreams cannot show who wrote them or whether they were edited since, so a hidden ledger in
their folder keeps the checksum of each.
"""

import filecmp
import hashlib
import itertools
import json
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from trispike.support.errors import InputError
from trispike.support.files import atomic_path

LEDGER = ".trispike-outputs"


class Kind(NamedTuple):
    """A kind of output file, and how to tell whether an existing file is one."""

    name: str
    """Reads well after "as", as in "a picture of a fit". The ledger records it."""
    recognises: Callable[[Path], bool] | None = None
    """Tells by a file's content. Trispike's own formats have this, and need no ledger."""
    is_replaceable: bool = True
    """False for an output that must never take the place of a file, such as a measurement."""


def check_output(path: Path, kind: Kind, *inputs: str | Path | None) -> None:
    """Refuses now what `writing` would refuse after a long job, and changes nothing."""
    with _failure_named(path):
        for source in filter(None, inputs):
            if _is_same_file(path, Path(source)):
                raise InputError(f"writing {path} would replace an input; name another output")
        _check_place(path)
        if not _may_replace(path, kind):
            raise _refusal(path, kind)


@contextmanager
def writing(path: Path, kind: Kind) -> Iterator[Path]:
    """Yields a temporary path, whose content becomes `path` if the block ends well."""
    with _failure_named(path):
        _check_place(path)
        target = _followed(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(target) as temporary:
            yield temporary
            if not (_may_replace(path, kind) or filecmp.cmp(target, temporary, shallow=False)):
                raise _refusal(path, kind)
            if kind.is_replaceable and not kind.recognises:
                _record(target, kind, temporary)


def write_text(path: Path, kind: Kind, text: str) -> None:
    with writing(path, kind) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def free_path(path: Path, kind: Kind) -> Path:
    """For a name that Trispike chose itself: `path`, or else NAME.2.SUFFIX and so on."""
    numbered = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(2))
    with _failure_named(path):
        return next(each for each in itertools.chain([path], numbered) if _may_replace(each, kind))


@contextmanager
def _failure_named(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def _followed(path: Path) -> Path:
    """A link stays a link, and the file behind it is written."""
    return Path(os.path.realpath(path))


def _is_same_file(path: Path, source: Path) -> bool:
    if path.exists() and source.exists():
        return path.samefile(source)
    return False


def _check_place(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is no ordinary file")
    if path.exists() and _is_read_only(path):
        raise InputError(f"cannot write {path}: it is read-only")
    folder = next(parent for parent in _followed(path).parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: {folder} is a file, not a folder")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {folder} is read-only")


def _is_read_only(path: Path) -> bool:
    # A rename would get past the file's mode, and so would an administrator.
    return not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK))


def _may_replace(path: Path, kind: Kind) -> bool:
    if not path.exists():
        return True
    if not path.is_file() or _is_read_only(path):
        return False
    if path.stat().st_size == 0:
        return True
    if not kind.is_replaceable:
        return False
    if kind.recognises:
        return kind.recognises(path)
    target = _followed(path)
    ledger = target.with_name(LEDGER)
    return ledger.is_file() and _entry(target, kind, target) in ledger.read_bytes().splitlines()


def _refusal(path: Path, kind: Kind) -> InputError:
    if not kind.is_replaceable:
        cause = f"{kind.name} never replaces a file"
    elif kind.recognises:
        cause = f"it is not {kind.name}"
    else:
        cause = f"Trispike did not write it as {kind.name}, or it has been changed since"
    return InputError(f"{path} exists and would be lost: {cause}; move it or name another output")


def _record(target: Path, kind: Kind, content: Path) -> None:
    """Adds the file to the ledger. It only appends, so runs can share a folder and be killed."""
    # Another user's ledger may be closed to us. The file then merely cannot be replaced.
    with suppress(PermissionError), target.with_name(LEDGER).open("ab") as ledger:
        ledger.write(_entry(target, kind, content) + b"\n")


def _entry(target: Path, kind: Kind, content: Path) -> bytes:
    with content.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    return json.dumps({"file": target.name, "kind": kind.name, "sha256": checksum}).encode()
