"""Compiles the golden model's loops. Set NUMBA_DISABLE_JIT=1 to step through them as Python."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from trispike.model.plan import structure
from trispike.support.cache import cache_folder, writing_to_cache

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
RECORDS = ("structure.py", "registers.py")


@cache
def _cache_folder() -> Path:
    # Numba notices a change in a function's own file, but not in the files that it calls into.
    sources = sorted(Path(__file__).parent.glob("*.py"))
    compiled_sources = [text for path in sources if b"@compiled" in (text := path.read_bytes())]
    records = [Path(structure.__file__).with_name(name) for name in RECORDS]
    constants = [path.read_bytes() for path in (*records, Path(__file__).with_name("runtime.py"))]
    digest = hashlib.sha256(b"".join([*constants, *compiled_sources])).hexdigest()
    return cache_folder("model", digest[:16])


def compiled(function: FunctionT) -> FunctionT:
    """For functions that allocate nothing, so that arrays need no reference counts."""
    config: Any = numba.config
    njit: Any = numba.njit
    others_folder, config.CACHE_DIR = config.CACHE_DIR, str(_cache_folder())
    try:
        dispatcher = njit(cache=True, _nrt=False, forceinline=True)(function)
    finally:
        config.CACHE_DIR = others_folder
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

    return cast(FunctionT, call)
