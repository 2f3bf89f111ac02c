"""Kaldi's extended file names: files, gzip files, standard streams and pipes."""

import atexit
import errno
import fcntl
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from gslpy.errors import InputError
from gslpy.io.protection import may_be_input, note_input, note_named, refuse_input

PIPE_BYTES = 2**20
_SHELL = ["bash", "-o", "pipefail", "-c"]
_SIGPIPE = 141  # as in `cat big | head |`, where the early stop is meant
_WORDS = re.compile(r"""[^\s'":,=<>|;&()]+""")
_WRITTEN = re.compile(rf"""(?:>|\bark[a-z,]*:)[\s'"]*({_WORDS.pattern})""")  # or read, for all that a command shows

_spools: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()


def is_pipe(name: str | Path) -> bool:
    return isinstance(name, str) and name.rstrip().endswith("|")


def is_flowing(name: str | Path) -> bool:
    """Whether the input is a command, standard input, a named pipe or a device."""
    return name == "-" or is_pipe(name) or (os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)))


def widen(pipe: IO[bytes]) -> None:
    """At the usual 64 KiB, the two ends spend their time waking each other. Only Linux lets it be changed."""
    with suppress(AttributeError, OSError):
        fcntl.fcntl(pipe.fileno(), fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def _check_status(command: str, status: int) -> None:
    if status:
        raise InputError(f"the pipe `{command.strip()}` failed with status {status}")


class Inflow(AbstractContextManager["Inflow"]):
    """An input that `is_flowing`. A command that has failed is an error at the end of its output."""

    def __init__(self, name: str | Path):
        self._command = str(name).rstrip()[:-1]
        self._process = None
        if is_pipe(name):
            import subprocess

            note_named(_WORDS.findall(self._command))
            self._process = subprocess.Popen([*_SHELL, self._command], bufsize=0, stdout=subprocess.PIPE)
        # Unbuffered, since a thread that waits in Python's own stdin keeps the interpreter from ending.
        source = sys.stdin.fileno() if name == "-" else name
        stream: Any = self._process.stdout if self._process else open(source, "rb", 0, closefd=name != "-")  # noqa: SIM115
        self._stream = stream
        widen(stream)

    def read(self, size: int = PIPE_BYTES) -> bytes:
        """What has come, and nothing only at the end."""
        data: bytes = self._stream.read(size)
        if not data and self._process and self._process.wait() != _SIGPIPE:
            _check_status(self._command, self._process.returncode)
        return data

    def __exit__(self, *_: object) -> None:
        self._stream.close()
        if self._process:
            self._process.terminate()
            self._process.wait()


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
    if is_flowing(name):
        stream = spool()
        with Inflow(name) as inflow:
            shutil.copyfileobj(inflow, stream)
        stream.seek(0)
    elif os.path.isfile(name):
        stream = open(os.path.abspath(name), "rb")  # noqa: SIM115
        note_input(name)
    else:
        raise InputError(f"{name}: no such file")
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
def open_output(name: str | Path, at_once: bool = False) -> Iterator[IO[bytes]]:
    """A temporary file whose content reaches `name` only if the block succeeds.

    With `at_once`, a pipe or a device gets what is written as it is written, unless its command may replace an input.
    """
    check_output(name)
    send = _outflow if at_once and not any(map(may_be_input, _WRITTEN.findall(str(name)))) else _held_back
    try:
        with _replacing(Path(name).resolve()) if is_plain_output(name) else send(name) as stream:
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
def _into_command(command: str) -> Iterator[IO[bytes]]:
    import subprocess

    process = subprocess.Popen([*_SHELL, command], stdin=subprocess.PIPE)
    assert process.stdin is not None
    try:
        with suppress(BrokenPipeError):  # as in `| head`. The command's status says whether it was meant.
            yield process.stdin
    finally:
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.wait()
    _check_status(command, process.returncode)


@contextmanager
def _outflow(name: str | Path) -> Iterator[IO[bytes]]:
    opened: AbstractContextManager[IO[bytes]]
    if isinstance(name, str) and name.startswith("|"):
        opened = _into_command(name[1:])
    else:
        opened = nullcontext(sys.stdout.buffer) if name == "-" else open(name, "ab")  # noqa: SIM115
    with opened as stream:
        widen(stream)
        yield stream
        stream.flush()


@contextmanager
def _held_back(name: str | Path) -> Iterator[IO[bytes]]:
    with spool() as stream:
        yield stream
        stream.seek(0)
        with _outflow(name) as outflow:
            shutil.copyfileobj(stream, outflow)


def write_text(name: str | Path, text: str) -> None:
    with open_output(name) as stream:
        stream.write(text.encode(errors="surrogateescape"))
