"""Reading Kaldi tables. An archive is indexed and checked when opened; values load on demand."""

import codecs
import logging
import os
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import IO

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError, Problems, located
from gslpy.io import records, text
from gslpy.io.records import Record
from gslpy.io.specifiers import parse_specifier
from gslpy.io.streams import is_pipe, open_input, spool

_KEY = re.compile(rb"\s*([^\x00-\x20\x7f]+)([ \t]|(?=\r?\n))")
_LOCATION = re.compile(r"(.+?)(?::(\d+))?(?:\[([\d:,]*)\])?", re.DOTALL)
_USUAL_KEY, _LONGEST_KEY = 64, 1024  # bytes. To look further ahead in a pipe is to wait for the next record.

log = logging.getLogger(__name__)


def split_location(location: str) -> tuple[str, int, str]:
    """The file, byte offset and range of an scp entry such as `feats.ark:17[0:99]`."""
    match = _LOCATION.fullmatch(location)
    assert match is not None
    return match[1], int(match[2] or 0), match[3] or ""


def keyed_records(
    stream: IO[bytes], name: str, integers: bool, last: str | None = None
) -> Iterator[tuple[str, Record]]:
    """Those of an archive, which may go on from the utterance `last`."""
    position = 3 if stream.read(3) == codecs.BOM_UTF8 else 0
    while stream.seek(position) >= 0 and (head := stream.read(_USUAL_KEY)):
        if head.isspace():
            position += len(head)
            continue
        match = _KEY.match(head) or _KEY.match(head + stream.read(_LONGEST_KEY))
        if match is None:
            place = "at its start" if last is None else f"after utterance {last}"
            raise InputError(f"{name}: cut short or damaged {place}, where a key should be")
        last = match[1].decode(errors="surrogateescape")
        stream.seek(position + match.end())
        with located(name, last):
            record = records.measure(stream, integers)
        yield last, record
        position = record.end


class Archive(Mapping[str, Array]):
    """A Kaldi table by utterance, in the file's order. Memory does not grow with the size of its values.

    With `problems`, faults are appended to it and the records that can be reached are kept. `entries`
    stand for the lines of a script file. Messages call it `name`, if that is given.
    """

    def __init__(
        self,
        specifier: str | Path,
        integers: bool = False,
        problems: Problems | None = None,
        entries: Mapping[str, str] | None = None,
        name: str | None = None,
    ):
        self._begin(name or str(specifier), integers)
        source = parse_specifier(specifier)
        found = Problems() if problems is None else problems
        with found.noting():
            if entries or source.scp:
                self._index_script(entries or text.read_table(str(source.scp), None, found), found)
            else:
                self._index_archive(str(source.ark), found)
        if not self.records and not found:
            found.append(f"{self.name}: the archive is empty")
        if problems is None and source.permissive and self.records and found:
            log.warning("%s: %d fault(s) passed over, as `p` asks; the first: %s", self.name, len(found), found[0])
        elif problems is None:
            found.raise_first()
        self.sparse = any(record.kind in records.SPARSE for record in self.records.values())
        if self.sparse:
            self._remeasure_single_frames()
        self.columns = max((record.columns for record in self.records.values()), default=0)

    def _begin(self, name: str, integers: bool) -> None:
        self.name = name
        self.records: dict[str, Record] = {}
        self.sparse = False
        self.columns = 0  # A Posterior archive does not state its width. Callers that know it may raise this.
        self._integers = integers
        self._ranges: dict[str, tuple[slice, slice]] = {}
        self._spools: list[IO[bytes]] = []  # kept open, since closing one deletes it

    def _open(self, name: str) -> IO[bytes]:
        stream = open_input(name)
        head = stream.read(2**16)
        old_mac = b"\r" in head and b"\n" not in head and b"\0" not in head
        if old_mac or head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            with stream, located(name):
                content = text.read_text(stream.name).encode()
            stream = spool()
            stream.write(content)
        stream.seek(0)
        if stream.name != os.path.abspath(name):
            self._spools.append(stream)
        return open(stream.name, "rb") if stream in self._spools else stream

    def _index_archive(self, name: str, problems: Problems) -> None:
        with self._open(name) as stream:
            for key, record in keyed_records(stream, self.name, self._integers):
                if key in self.records:
                    problems.append(f"{self.name}: duplicate key {key}")
                self.records[key] = record

    def _open_entry(self, path: str, key: str) -> IO[bytes]:
        with located(self.name, key):
            return open_input(path)

    def _index_script(self, script: Mapping[str, str], problems: Problems) -> None:
        entries = ((key, *split_location(value)) for key, value in script.items())
        gathered = spool()  # one file for all piped entries: there may be more than can be held open
        self._spools.append(gathered)
        for path, group in groupby(entries, lambda entry: entry[1]):
            members = list(group)
            with problems.noting(), self._open_entry(path, members[0][0]) as stream:
                for key, _, offset, ranges in members:
                    with problems.noting(), located(self.name, key), located(f"{path} at byte {offset}"):
                        stream.seek(min(offset, 2**62))
                        record = records.measure(stream, self._integers)
                        if is_pipe(path) or stream.name != os.path.abspath(path):
                            stream.seek(record.start)
                            start = gathered.tell()
                            gathered.write(stream.read(record.end - record.start))
                            record = record._replace(path=gathered.name, start=start, end=gathered.tell())
                        if ranges:
                            self._ranges[key] = _parse_ranges(ranges, record)
                        self.records[key] = record
        gathered.flush()

    def _remeasure_single_frames(self) -> None:
        """In text, a Posterior of one frame looks like a matrix of one row."""
        for key, record in self.records.items():
            if record.kind == "text-line":
                with located(self.name, key):
                    columns = int(np.nan_to_num(records.decode(record).ravel()[::2]).max(initial=-1)) + 1
                self.records[key] = record._replace(kind="text-posterior", rows=1, columns=columns)

    def shape(self, key: str) -> tuple[int, ...]:
        record = self.records[key]
        if self._integers or record.kind in ("FV", "DV"):
            return (record.rows,)
        rows, columns = self._ranges.get(key, (slice(None), slice(None)))
        width = self.columns if self.sparse else record.columns
        return len(range(record.rows)[rows]), len(range(width)[columns])

    def __getitem__(self, key: str) -> Array:
        record = self.records[key]
        with located(self.name, key):
            values = records.decode(record, self.columns)
        return values[self._ranges[key][: values.ndim]] if key in self._ranges else values

    def entries(self, key: str) -> tuple[Array, Array, Array] | None:
        """A whole Posterior's frames, columns and weights, which are far fewer than its matrix has."""
        if self.records[key].kind not in records.SPARSE or key in self._ranges:
            return None
        with located(self.name, key):
            return records.decode_pairs(self.records[key])[0]

    def __contains__(self, key: object) -> bool:
        return key in self.records

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)


def _parse_ranges(ranges: str, record: Record) -> tuple[slice, slice]:
    """Kaldi's ranges include both ends, and may overshoot the last row by up to three."""
    slices = []
    rows, _, columns = ranges.partition(",")
    for part, size in ((rows, record.rows + 3), (columns, record.columns)):
        match = re.fullmatch(r"(\d+):(\d+)", part)
        if part not in ("", ":") and not (match and int(match[1]) <= int(match[2]) < size):
            raise InputError(f"the range [{ranges}] does not fit a {record.rows} x {record.columns} matrix")
        slices.append(slice(int(match[1]), int(match[2]) + 1) if match else slice(None))
    return slices[0], slices[1]


def read_archive(specifier: str | Path, integers: bool = False) -> Archive:
    """Open a table of matrices, vectors or Posteriors, or with `integers` of integer vectors."""
    return Archive(specifier, integers)


def read_entries(entries: Mapping[str, str], name: str) -> Archive:
    return Archive(name, entries=entries)


def read_vector(name: str | Path) -> Array:
    """One Kaldi vector, binary or text, such as the class counts that `analyze-counts` writes."""
    with open_input(name) as stream:
        if stream.read(2) == b"\0B":
            stream.seek(0)
            with located(name):
                return records.decode(records.measure(stream, False)).ravel().astype(np.float64)
        words = [(line, line.text.replace("[", " ").replace("]", " ")) for line in text.read_lines(stream.name)]
    if not any(part.split() for _, part in words):
        raise InputError(f"{name}: the file is empty, where a vector of counts should be")
    return np.array([line._replace(place=str(name)).number(w) for line, part in words for w in part.split()])
