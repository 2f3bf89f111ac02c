"""An archive that is worked on while it comes through a pipe, a speaker at a time."""

import io
import os
import re
import shutil
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any

from gslpy.errors import InputError
from gslpy.io.archive import Archive, keyed_records
from gslpy.io.datadir import by_bytes, group_by_speaker
from gslpy.io.records import Record
from gslpy.io.specifiers import parse_specifier
from gslpy.io.streams import PIPE_BYTES, Inflow, is_flowing, spool

_BINARY_MATRIX = re.compile(rb"[^\x00-\x20]+ \0B[FDC]M")
_HEAD = 1024
_PIECE = 2**24  # bytes from which the next record goes into a new temporary file


class _Piece(io.RawIOBase):
    """A temporary file that is filled from a pipe as far as it is read or sought."""

    def __init__(self, inflow: Inflow, first: bytes):
        self.file = spool()
        self.name = self.file.name
        self._inflow = inflow
        self._size = os.write(self.fileno(), first)
        self._position = 0

    def fileno(self) -> int:
        return self.file.fileno()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _fill(self, size: int) -> None:
        while self._size < size and (data := self._inflow.read(min(max(size - self._size, _HEAD), PIPE_BYTES))):
            self._size += self.file.write(data)
        self.file.flush()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + self._position * (whence == os.SEEK_CUR)
        self._fill(self._position)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._fill(self._position + 1)
        count = os.preadv(self.fileno(), [buffer], self._position)
        self._position += count
        return count

    def after(self, position: int) -> bytes:
        return os.pread(self.fileno(), self._size - position, position)


class Arrivals(Archive):
    """The records so far, which are those of whole speakers. They stay on disk until they are released.

    A speaker is whole when all its utterances in `utt2spk` have come, so the order of the input changes no result.
    Under Kaldi's `s` option, which promises sorted keys, those that have been passed are not waited for.
    """

    def __init__(self, name: str, inflow: Inflow, head: bytes, utt2spk: Mapping[str, str] | None, is_sorted: bool):
        self._begin(name, integers=False)
        self._inflow = inflow
        self._pieces: dict[str, IO[bytes]] = {}
        self._users: Counter[str] = Counter()  # of each piece: its records, and the reader while it is there
        self._lock = threading.Lock()
        self._batches = self._whole_speakers(self._records(head), utt2spk or {}, is_sorted)
        while not self.columns and self.more():
            pass

    def _records(self, first: bytes) -> Iterator[tuple[str, Record]]:
        last = None
        while True:
            piece = _Piece(self._inflow, first)
            self._pieces[piece.name] = piece.file
            self._users[piece.name] = 1
            for last, record in keyed_records(io.BufferedReader(piece), self.name, False, last):  # noqa: B020
                yield last, record
                if record.end >= _PIECE:
                    first = piece.after(record.end)
                    self._leave(piece.name)
                    break
            else:
                return

    def _whole_speakers(
        self, records: Iterator[tuple[str, Record]], utt2spk: Mapping[str, str], is_sorted: bool
    ) -> Iterator[list[str]]:
        unheard = group_by_speaker(utt2spk, utt2spk)
        awaited: set[str] = set()
        batch: list[str] = []
        for key, record in records:
            with self._lock:
                self._users[record.path] += 1
            if is_sorted and batch and all(by_bytes(missing) < by_bytes(key) for missing in awaited):
                yield batch
                awaited, batch = set(), []
            if key in self.records:
                raise InputError(f"{self.name}: duplicate key {key}")
            if key in utt2spk and key not in awaited and utt2spk[key] not in unheard:
                raise InputError(f"{self.name}: utterance {key} is out of order, but `s` says that the keys are sorted")
            self.records[key] = record
            self.columns = max(self.columns, record.columns)
            awaited.update(unheard.pop(utt2spk.get(key, ""), ()))
            awaited.discard(key)
            batch.append(key)
            if not awaited:
                yield batch
                batch = []
        yield batch

    def more(self) -> list[str]:
        """Wait for the next speakers, and return their keys: none at the end."""
        return next(self._batches, [])

    def _leave(self, path: str) -> None:
        with self._lock:
            self._users[path] -= 1
            if not self._users[path]:
                self._pieces.pop(path).close()

    def release(self, keys: Collection[str]) -> None:
        for key in keys:
            self._leave(self.records[key].path)

    def close(self) -> None:
        for piece in list(self._pieces.values()):
            piece.close()


def open_arriving(source: str | Path, utt2spk: Mapping[str, str] | None, stack: ExitStack) -> Archive:
    """Only binary matrices can be judged before their end has come. `stack` stops the pipe."""
    specifier = parse_specifier(source)
    if specifier.ark is None or specifier.permissive or not is_flowing(specifier.ark):
        return Archive(source)
    inflow = stack.enter_context(Inflow(specifier.ark))
    head = b""
    while len(head) < _HEAD and not _BINARY_MATRIX.match(head) and (data := inflow.read(_HEAD)):
        head += data
    if _BINARY_MATRIX.match(head):
        return stack.enter_context(closing(Arrivals(str(source), inflow, head, utt2spk, specifier.sorted)))
    copy = stack.enter_context(spool())
    copy.write(head)
    shutil.copyfileobj(inflow, copy)
    copy.flush()
    return Archive(copy.name, name=str(source))
