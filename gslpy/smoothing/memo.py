"""Reuse between neighbouring points of a tuning grid."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """The latest result of each named step, with the options that it depends on."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Any, Any]] = {}

    def __call__(self, step: str, depends_on: Any, compute: Callable[[], T]) -> T:
        if step not in self._latest or self._latest[step][0] != depends_on:
            self._latest[step] = depends_on, compute()
        return self._latest[step][1]
