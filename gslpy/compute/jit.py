"""Numba compilation, with a disk cache where one can be kept."""

import os
from collections.abc import Callable
from typing import Any

from numba.core import decorators
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_compile: Any = decorators.njit
# Reassociation lets loops vectorise. Infinities keep their meaning, which `fastmath=True` would not promise.
_MATH = {"reassoc", "contract", "nsz", "arcp"}


class _SharedCache(FunctionCache):
    """A cache that many jobs may fill at once, and whose failure only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba would first import its whole compiler, a fifth of a second. Machine code needs only the runtime.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # unreadable or half-written, which shows as almost any error
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        from filelock import FileLock

        try:
            self._impl.locator.ensure_cache_path()
            # Unlocked, two jobs can claim one file number for different signatures or processors.
            with FileLock(os.path.join(self.cache_path, "gslpy.lock"), timeout=10):
                if self.load_overload(sig, data.target_context) is None:
                    try:
                        super().save_overload(sig, data)
                    except Exception:  # a damaged index: start it afresh
                        self.flush()
                        super().save_overload(sig, data)
        except (OSError, NotImplementedError):  # a full disk, or a file system without locks
            pass


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. The result runs without the GIL."""
    compiled = _compile(function, nogil=True, fastmath=_MATH, error_model="numpy")
    try:  # noqa: SIM105
        compiled._cache = _SharedCache(function)
    except RuntimeError:  # no writable folder: each process compiles for itself
        pass
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return _compile(function, fastmath=_MATH, error_model="numpy", no_cpython_wrapper=True, forceinline=True)
