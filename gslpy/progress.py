"""Progress on standard error, since standard output may be an archive."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator

_FIRST_LINE = 5.0  # seconds. Each later line waits three times as long, up to `_LONGEST_PAUSE`.
_LONGEST_PAUSE = 60.0

log = logging.getLogger(__name__)


def _bar[T](items: Iterable[T], total: int | None, label: str, delay: float) -> Iterator[T]:
    """Its clock runs even while one item takes long."""
    from tqdm import tqdm

    finished = threading.Event()
    with tqdm(None, label, total, leave=False, delay=delay, file=sys.stderr, miniters=0) as bar:

        def tick() -> None:
            while not finished.wait(1):
                bar.update(0)

        threading.Thread(target=tick, daemon=True).start()
        try:
            for item in items:
                bar.update()
                yield item
        finally:
            finished.set()


def _lines[T](items: Iterable[T], total: int | None, label: str, pause: float) -> Iterator[T]:
    finished = threading.Event()
    started = time.monotonic()
    done = 0

    def tick(pause: float) -> None:
        while not finished.wait(pause):
            log.info("%s: %d%s, after %.0f s", label, done, f" of {total}" if total else "", time.monotonic() - started)
            pause = min(3 * pause, _LONGEST_PAUSE)

    threading.Thread(target=tick, args=(pause,), daemon=True).start()
    try:
        for item in items:
            done += 1
            yield item
    finally:
        finished.set()


def progress[T](items: Iterable[T], total: int | None, label: str, jobs: bool = False) -> Iterable[T]:
    """A bar on a terminal and an occasional line in a log. Short work shows nothing.

    A step's `jobs` get their bar at once, and fewer lines. A single one shows its own progress.
    """
    if jobs and total in (0, 1):
        return items
    if sys.stderr.isatty():
        return _bar(items, total, label, 0 if jobs else 2)
    return _lines(items, total, label, _LONGEST_PAUSE if jobs else _FIRST_LINE)
