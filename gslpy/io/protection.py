"""No output replaces an input. Every file that a public function reads is noted, and checked before each write."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path

from gslpy.errors import InputError

_read: ContextVar[set[tuple[int, int]] | None] = ContextVar("read", default=None)
_named: ContextVar[set[tuple[int, int]] | None] = ContextVar("named", default=None)


def _identity(path: str | Path) -> tuple[int, int] | None:
    """The same under any name or link."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


def keeps_inputs[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        read, named = _read.set(set()), _named.set(set())
        try:
            return function(*arguments, **keywords)
        finally:
            _read.reset(read)
            _named.reset(named)

    return call


def unnoted[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """For a look at an earlier output, which does not make it an input."""
    return keeps_inputs(function)


def note_input(path: str | Path) -> None:
    if (read := _read.get()) is not None and (identity := _identity(path)):
        read.add(identity)


def note_named(words: Iterable[str]) -> None:
    """The words of a command that gives an input. It may still be reading the files among them."""
    if (named := _named.get()) is not None:
        named.update(filter(None, map(_identity, filter(os.path.isfile, words))))


def may_be_input(path: str | Path) -> bool:
    return any(_identity(path) in (noted.get() or ()) for noted in (_read, _named))


def release_input(path: str | Path) -> None:
    """For the one input that its own result may replace."""
    if (read := _read.get()) is not None and (identity := _identity(path)):
        read.discard(identity)


def refuse_input(path: str | Path) -> None:
    if _identity(path) in (_read.get() or ()):
        raise InputError(f"{path}: the output would replace one of the inputs; choose another name")
