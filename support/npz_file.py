"""An .npz of plain arrays, with a JSON header among them."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from trispike.support.errors import InputError
from trispike.support.outputs import Kind, writing
from trispike.support.schema import Section, SectionT, check_format, validate

# All that NumPy raises for a damaged array.
UNREADABLE_ARRAY = (ValueError, MemoryError, OverflowError, SyntaxError, TypeError, TokenError)


def write_arrays(path: Path, kind: Kind, header: Section, arrays: Mapping[str, np.ndarray]) -> None:
    text = np.frombuffer(header.model_dump_json(exclude_none=True).encode(), np.uint8)
    with writing(path, kind) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, header=text, **arrays)  # type: ignore[arg-type]


def has_arrays(path: Path, *names: str) -> bool:
    """Whether the file is an .npz with a header and these arrays, of any format version."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, RuntimeError):
        return False
    return all(f"{name}.npy" in members for name in ("header", *names))


def read_arrays(path: Path, limit_bytes: int) -> dict[str, NDArray[np.generic]]:
    """Every array of an .npz file. Pickles are refused."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limit_bytes:
                raise ValueError(f"it unpacks to more than the limit of {limit_bytes >> 20} MB")
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays}
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is no .npz file: {error!s:.200}") from None
    except UNREADABLE_ARRAY as error:
        raise InputError(f"cannot use {path}: {error!s:.200}") from None


def read_header(
    schema: type[SectionT],
    arrays: Mapping[str, np.ndarray],
    path: str | Path,
    kind: str,
    version: int,
    foreign: InputError,
) -> SectionT:
    """Raises `foreign` if the file has no header, and refuses a format newer than `version`."""
    try:
        content = json.loads(arrays["header"].tobytes())
    except (KeyError, ValueError, RecursionError):
        raise foreign from None
    if not isinstance(content, dict) or "format_version" not in content:
        raise foreign
    check_format(content, f"{path}: {kind}", version)
    return validate(schema, content, str(path))
