"""Advisory file locks. One ends with the last process that holds it, so a killed job leaves none behind."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def try_lock(descriptor: int) -> bool:
    """False if another process has the lock. A file system without locks lets everyone in."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


@contextmanager
def locked(path: str | Path) -> Iterator[None]:
    """Wait for the lock on `path`, and hold it for the block."""
    with open(path, "ab") as stream:
        with suppress(OSError):  # a file system without locks
            fcntl.flock(stream, fcntl.LOCK_EX)
        yield
