"""Numba compilation, with a disk cache where one can be kept."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import numba

from gslpy.locks import locked

_compile: Any = numba.njit
# Reassociation lets loops vectorise. Infinities keep their meaning, which `fastmath=True` would not promise.
_SETTINGS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


def _load_or_compile(cached: Any, signature: tuple[Any, ...]) -> None:
    """Unlocked, two jobs on different processors can claim one file of the cache, and then run each other's code."""
    with locked(os.path.join(cached.stats.cache_path, "gslpy.lock")):
        try:
            cached.compile(signature)
        except Exception:  # a half-written cache shows as almost any error
            cached.recompile()  # empties it
            cached.compile(signature)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. The result runs without the GIL, and a cache that fails only costs a compilation."""
    compiled: dict[object, Any] = {}  # by the first argument's dtype

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if (kind := getattr(arguments[0], "dtype", None)) not in compiled:
            ready = _compile(function, nogil=True, **_SETTINGS)
            with suppress(RuntimeError, OSError):  # no writable folder, or a full disk
                cached = _compile(function, nogil=True, cache=True, **_SETTINGS)
                _load_or_compile(cached, tuple(map(numba.typeof, arguments)))
                ready = cached
            compiled[kind] = ready
        return compiled[kind](*arguments)

    return call


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return _compile(function, forceinline=True, **_SETTINGS)
