"""Progress on standard error, since standard output may be an archive."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], total: int, label: str, eager: bool = False) -> Iterable[T]:
    """A bar on a terminal and an occasional line in a log. Short work shows nothing, unless an `eager` bar."""
    if total < 2:
        return items
    from tqdm import tqdm

    if eager and sys.stderr.isatty():
        return tqdm(items, label, total, leave=False, unit="job", file=sys.stderr)
    pause = 1 if sys.stderr.isatty() else 20
    return tqdm(items, label, total, leave=False, delay=2 * pause, mininterval=pause, file=sys.stderr)
