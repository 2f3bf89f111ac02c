"""Kaldi's extended file names: files, gzip files, standard streams and pipes."""

import atexit
import errno
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from gslpy.errors import InputError
from gslpy.io.protection import note_input, refuse_input

_SHELL = ["bash", "-o", "pipefail", "-c"]
_SIGPIPE = 141  # as in `cat big | head |`, where the early stop is meant

_spools: "weakref.WeakSet[IO[bytes]]" = weakref.WeakSet()


def is_pipe(name: str | Path) -> bool:
    return isinstance(name, str) and name.rstrip().endswith("|")


def run_pipe(command: str, stream: IO[bytes], writing: bool = False) -> None:
    """Run a shell command with `stream` as its output, or as its input if `writing`."""
    import subprocess

    ends = {"stdin": stream} if writing else {"stdout": stream}
    status = subprocess.call([*_SHELL, command], **ends)  # type: ignore[arg-type]
    if status and (writing or status != _SIGPIPE):
        raise InputError(f"the pipe `{command.strip()}` failed with status {status}")


def spool() -> IO[bytes]:
    """A temporary file with a path, which is deleted when it is closed."""
    stream = tempfile.NamedTemporaryFile(prefix="gslpy-")  # noqa: SIM115
    _spools.add(stream)
    return stream


@atexit.register
def _close_spools() -> None:
    """The command line skips the last garbage collection, which would have closed those that a cycle holds."""
    for stream in list(_spools):
        stream.close()


def open_input(name: str | Path) -> IO[bytes]:
    """A seekable binary file with a path. Pipes and gzip files are first copied to a temporary file."""
    if name != "-" and not is_pipe(name) and os.path.isfile(name):
        stream: IO[bytes] = open(os.path.abspath(name), "rb")  # noqa: SIM115
        note_input(name)
    else:
        stream = spool()
        if is_pipe(name):
            run_pipe(str(name).rstrip()[:-1], stream)
        elif name == "-":
            shutil.copyfileobj(sys.stdin.buffer, stream)
        elif not os.path.exists(name) or os.path.isdir(name):
            raise InputError(f"{name}: no such file")
        else:
            with open(name, "rb") as device:
                shutil.copyfileobj(device, stream)
        stream.seek(0)
    if stream.read(2) == b"\x1f\x8b":
        stream = _unzipped(stream, name)
    stream.seek(0)
    return stream


def _unzipped(stream: IO[bytes], name: str | Path) -> IO[bytes]:
    import gzip
    import zlib

    stream.seek(0)
    plain = spool()
    try:
        with stream, gzip.open(stream) as zipped:
            shutil.copyfileobj(zipped, plain)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: the gzip file is cut short or damaged ({error})") from None
    return plain


def is_plain_output(name: str | Path) -> bool:
    """Whether `name` is an ordinary file, which can be replaced by a rename."""
    if isinstance(name, str) and (name == "-" or name.startswith("|")):
        return False
    standard = str(name).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"))
    return not standard and (os.path.isfile(name) or not os.path.exists(name))


def check_output(name: str | Path) -> None:
    """What can be known before the work is done."""
    if os.path.isdir(name):
        raise InputError(f"{name}: is a directory; name a file to write")
    if is_plain_output(name):
        refuse_input(Path(name).resolve())


@contextmanager
def open_output(name: str | Path) -> Iterator[IO[bytes]]:
    """A temporary file whose content reaches `name` only if the block succeeds."""
    check_output(name)
    try:
        with _replacing(Path(name).resolve()) if is_plain_output(name) else _sending(name) as stream:
            if str(name).endswith(".gz") and not str(name).startswith("|"):
                import gzip

                with spool() as plain:
                    yield plain
                    plain.seek(0)
                    with gzip.GzipFile("", "wb", 6, stream, mtime=0) as zipped:
                        shutil.copyfileobj(plain, zipped)
            else:
                yield stream
    except OSError as error:
        elsewhere = error.filename and not str(error.filename).endswith(".part")
        if elsewhere or error.errno in (None, errno.ENOMEM):  # the block's own work has failed, and not the writing
            raise
        raise InputError(f"{name}: cannot be written: {error.strerror}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        with open(partial, "x+b") as stream:
            yield stream
        if path.exists():
            refuse_input(path)  # it may have been read meanwhile
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _sending(name: str | Path) -> Iterator[IO[bytes]]:
    with spool() as stream:
        yield stream
        stream.flush()
        os.lseek(stream.fileno(), 0, os.SEEK_SET)
        if isinstance(name, str) and name.startswith("|"):
            run_pipe(name[1:], stream, writing=True)
            return
        with open(stream.name, "rb") as source:
            if name == "-":
                shutil.copyfileobj(source, sys.stdout.buffer)
                sys.stdout.buffer.flush()
            else:
                with open(name, "ab") as device:
                    shutil.copyfileobj(source, device)


def write_text(name: str | Path, text: str) -> None:
    with open_output(name) as stream:
        stream.write(text.encode(errors="surrogateescape"))
