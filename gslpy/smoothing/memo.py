"""Reuse between neighbouring points of a tuning grid, and between the parts of a span."""

import threading
from collections.abc import Callable
from typing import Any


def _same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, int | float | str) and isinstance(b, int | float | str) and a == b)


class Memo:
    """Calls a stage, unless its latest call had the same arguments: equal settings, and the very same arrays."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[tuple[Any, ...], Any]] = {}
        self._lock = threading.RLock()

    def __call__[T](self, stage: Callable[..., T], *arguments: Any, name: str = "") -> T:
        """`name` keeps apart two uses of one function."""
        name += stage.__qualname__
        with self._lock:
            if name not in self._latest or not all(map(_same, self._latest[name][0], arguments)):
                self._latest[name] = arguments, stage(*arguments)
            return self._latest[name][1]
