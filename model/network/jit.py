"""Compiles the loops of the model and the host. NUMBA_DISABLE_JIT=1 runs them as Python."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from trispike.model.plan import structure
from trispike.support.cache import cache_folder, writing_to_cache

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
MODEL, PLAN = Path(__file__).parent, Path(structure.__file__).parent
MODEL_CONSTANTS = (PLAN / "structure.py", PLAN / "registers.py", MODEL / "runtime.py")
HOST_CONSTANTS = (PLAN / "structure.py", PLAN / "protocol.py")
OPTIONS = {
    "cache": True,
    "_nrt": False,  # no reference counts, and so no allocation
    "forceinline": True,
    "nogil": True,
    "no_cfunc_wrapper": True,
}


@cache
def _cache_folder(folder: Path) -> Path:
    """Where Numba keeps the functions of a folder. They may call none of another folder's."""
    # Numba notices a change in a function's own file, but not in the files that it calls into.
    sources = [path.read_bytes() for path in sorted(folder.glob("*.py"))]
    compiled_sources = [text for text in sources if b"@compiled" in text]
    constants = MODEL_CONSTANTS if folder == MODEL else HOST_CONSTANTS
    digest = hashlib.sha256(b"".join([*map(Path.read_bytes, constants), *compiled_sources]))
    return cache_folder("model", digest.hexdigest()[:16])


def compiled(function: FunctionT) -> FunctionT:
    """Compiles a function at its first call. Other threads can run while it does.

    It must allocate nothing, which is why callers pass in arrays for its results and its scratch.
    """
    config: Any = numba.config
    njit: Any = numba.njit
    folder = _cache_folder(Path(function.__code__.co_filename).parent)
    previous_folder = config.CACHE_DIR
    config.CACHE_DIR = str(folder)
    try:
        dispatcher = njit(**OPTIONS)(function)
    finally:
        config.CACHE_DIR = previous_folder
    if not config.DISABLE_JIT:
        dispatcher.compile = writing_to_cache()(dispatcher.compile)
    return cast(FunctionT, dispatcher)


def viewing(function: FunctionT) -> FunctionT:
    """For a function that returns part of an array, which a `compiled` one cannot."""
    njit: Any = numba.njit
    return cast(FunctionT, njit(inline="always")(function))


def of_fixed_types(function: FunctionT) -> FunctionT:
    """For a compiled function whose arguments always have the first call's types and layouts.

    Numba otherwise works out the types at each call, which for a whole design takes microseconds.
    """
    dispatcher: Any = function
    if not hasattr(dispatcher, "compile"):
        return function
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments)))
        return entry(*arguments)

    vars(call)["inner"] = dispatcher
    return cast(FunctionT, call)


def inner(function: FunctionT) -> FunctionT:
    """A function `of_fixed_types`, as other compiled functions must call it."""
    return cast(FunctionT, getattr(function, "inner", function))


def as_rows(rows: np.ndarray) -> NDArray[np.int64]:
    """In the type and layout that the compiled loops assume, since they check neither."""
    return np.ascontiguousarray(rows, np.int64)
