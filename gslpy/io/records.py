"""One record of a Kaldi archive: finding its extent safely, and decoding it.

Kaldi's own reader trusts a header's size and only warns of a cut file. So each record is measured here
first, against the limits and the file's length, and only whole records are decoded.
"""

import os
import re
import struct
from typing import IO, NamedTuple

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError
from gslpy.limits import check_shape

INTEGER = np.dtype([("size", "u1"), ("value", "<i4")])
PAIR = np.dtype([("index_size", "u1"), ("index", "<i4"), ("weight_size", "u1"), ("weight", "<f4")])
SPARSE = ("posterior", "text-posterior")
_ONE_FRAME = re.compile(rb"\[( \d+ (1|1\.0|0\.\d+|[\d.]+e-\d+))+ ] ?")  # of a Posterior in text
_FM_HEADER = 15  # bytes
_CUT = "the archive ends inside this record: it was cut short"
_NOT_POSTERIOR = "neither a matrix nor a Posterior: the archive is damaged, or it holds alignments"


class Record(NamedTuple):
    path: str
    start: int
    end: int
    kind: str
    rows: int
    columns: int


def _take(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise InputError(_CUT)
    return data


def _integer(stream: IO[bytes], otherwise: str = "the record's header is damaged") -> int:
    size, value = struct.unpack("<Bi", _take(stream, 5))
    if size != 4:
        raise InputError(otherwise)
    return int(value)


def measure(stream: IO[bytes], integers: bool) -> Record:
    """Describe the record at the stream's position and move past it."""
    start = stream.tell()
    head = stream.read(3)
    if head == b"PKL" or head[:1] == b"\x80":
        raise InputError("the record holds a pickle, which is never loaded; save plain matrices instead")
    if len(head) < 3 and head[:1] in b"\0":
        raise InputError(_CUT)
    stream.seek(start + 2 if head[:2] == b"\0B" else start)
    if head[:2] != b"\0B":
        kind, rows, columns = _measure_text(stream, integers)
    elif head[2] != 4:
        kind, rows, columns = _measure_dense(stream)
    else:
        rows = _integer(stream)
        check_shape(rows, 1)
        kind, columns = ("integers", 1) if integers else ("posterior", _read_pairs(stream, rows)[1])
        stream.seek(rows * INTEGER.itemsize if integers else 0, os.SEEK_CUR)
    check_shape(rows, columns)
    if stream.tell() > os.fstat(stream.fileno()).st_size:
        raise InputError(_CUT)
    if integers and not kind.endswith("integers"):
        raise InputError("expected a vector of integers, found floating-point values")
    return Record(stream.name, start, stream.tell(), kind, rows, columns)


def _measure_dense(stream: IO[bytes]) -> tuple[str, int, int]:
    token = _take(stream, 3)
    token += _take(stream, 1) if token in (b"CM2", b"CM3") else b""
    if token in (b"FV ", b"DV ", b"FM ", b"DM "):
        rows, columns = _integer(stream), _integer(stream) if token[1:] == b"M " else 1
        size = rows * columns * (4 if token[:1] == b"F" else 8)
    elif token in (b"CM ", b"CM2 ", b"CM3 "):
        rows, columns = struct.unpack("<8xii", _take(stream, 16))
        size = rows * columns * (2 if token == b"CM2 " else 1) + (8 * columns if token == b"CM " else 0)
        if not columns and stream.read(4) != bytes(4):  # Kaldi pads an empty compressed matrix
            raise InputError("the record's header is damaged")
    else:
        raise InputError(f"unknown record type {token!r}: the archive is damaged, or is not Kaldi's")
    check_shape(rows, columns)
    if (rows == 0) != (columns == 0) and token[1:] != b"V " and rows:
        raise InputError("the record's header is damaged")
    stream.seek(size, os.SEEK_CUR)
    return token.decode().strip(), rows, columns


def _measure_text(stream: IO[bytes], integers: bool) -> tuple[str, int, int]:
    line = stream.readline()
    if b"[" not in line or (integers and b"]" in line):
        words = line.translate(None, b"[]").split()
        if not integers and words:
            raise InputError(_NOT_POSTERIOR)
        # Without a final newline, the last label is trusted only if something shows that it is whole.
        whole = line.endswith((b"\n", b"]"))
        if not whole and (b"[" in line or not (words and (line[-1:].isspace() or words[-1:] == words[-2:-1]))):
            raise InputError(_CUT + " (if it is whole, end it with a newline)")
        return ("text-integers" if whole else "open-integers", len(words), 1) if integers else ("text", 0, 0)
    if not line.endswith(b"\n") and (line.count(b"[") > 1 or _ONE_FRAME.fullmatch(line)):
        raise InputError(_CUT + " (if it is whole, end it with a newline)")
    if line.count(b"[") > 1:
        return "text-posterior", line.count(b"["), _parse_pairs(line)[1]
    kind = "text-line" if b"]" in line else "text"
    rows = columns = 0
    while True:
        if content := line.translate(None, b"[]").strip():
            rows, columns = rows + 1, columns or len(content.split())
        if b"]" in line:
            return kind, rows, columns
        if not (line := stream.readline()):
            raise InputError(_CUT)


Pairs = tuple[tuple[Array, Array, Array], int]  # (frame, column, weight) triples, and the columns spanned


def _pairs(counts: list[int], indices: Array, weights: Array) -> Pairs:
    if not (indices >= 0).all() or not (indices < 2**31).all() or (indices % 1).any():
        raise InputError(_NOT_POSTERIOR)
    frames = np.repeat(np.arange(len(counts)), counts)
    return (frames, indices.astype(np.int64), weights), int(indices.max(initial=-1)) + 1


def _read_pairs(stream: IO[bytes], rows: int) -> Pairs:
    counts, chunks = [], []
    for _ in range(rows):
        counts.append(_integer(stream, _NOT_POSTERIOR))
        check_shape(1, counts[-1])
        chunks.append(_take(stream, counts[-1] * PAIR.itemsize))
        if chunks[-1][:1] not in b"\4":
            raise InputError(_NOT_POSTERIOR)
    pairs = np.frombuffer(b"".join(chunks), PAIR)
    if (pairs["index_size"] != 4).any() or (pairs["weight_size"] != 4).any():
        raise InputError(_NOT_POSTERIOR)
    return _pairs(counts, pairs["index"], pairs["weight"])


def _parse_pairs(line: bytes) -> Pairs:
    frames = [frame.split() for frame in line.replace(b"[", b" ").split(b"]")]
    if frames.pop() or line.count(b"[") != len(frames) or any(len(frame) % 2 for frame in frames):
        raise InputError(_NOT_POSTERIOR)
    values = _numbers([word for frame in frames for word in frame], np.float64)
    return _pairs([len(frame) // 2 for frame in frames], values[::2], values[1::2])


def _numbers(words: list[bytes] | list[list[bytes]], dtype: type) -> Array:
    try:
        with np.errstate(over="ignore"):
            return np.array(words, dtype=dtype)
    except ValueError, OverflowError:
        raise InputError("the text holds something other than numbers") from None


def decode_pairs(record: Record) -> Pairs:
    """Of a Posterior."""
    with open(record.path, "rb") as stream:
        if record.kind == "posterior":
            stream.seek(record.start + 7)
            return _read_pairs(stream, record.rows)
        stream.seek(record.start)
        return _parse_pairs(_take(stream, record.end - record.start))


def decode(record: Record, columns: int = 0) -> Array:
    """The record's values. A Posterior becomes a dense matrix `columns` wide."""
    if record.kind in ("FM", "DM", "CM", "CM2", "CM3"):
        if not record.rows:
            return np.zeros((0, record.columns), np.float32)
        if record.kind == "FM":  # Kaldi's reader would copy it twice, and hold the GIL
            values = np.fromfile(record.path, "<f4", record.rows * record.columns, offset=record.start + _FM_HEADER)
            if values.size < record.rows * record.columns:
                raise InputError(_CUT)
            return values.reshape(record.rows, record.columns)
        import kaldi_native_io

        return np.asarray(kaldi_native_io.FloatMatrix.read(f"{record.path}:{record.start}").numpy())
    if record.kind in SPARSE:
        return _densify(decode_pairs(record), record.rows, columns)
    with open(record.path, "rb") as stream:
        stream.seek(record.start)
        data = _take(stream, record.end - record.start)
    if record.kind in ("FV", "DV"):
        return np.frombuffer(data, "<f4" if record.kind == "FV" else "<f8", offset=10).copy()
    if record.kind == "integers":
        items = np.frombuffer(data, INTEGER, offset=7)
        if (items["size"] != 4).any():
            raise InputError("not a vector of integers: the archive is damaged, or it holds Posteriors")
        return items["value"].astype(np.int32)
    if data.partition(b"]")[2].strip() or data.count(b"[") > 1:
        raise InputError("text follows the closing bracket, or a bracket is missing")
    data = data.translate(None, b"[]")
    if record.kind.endswith("integers"):
        return _numbers(data.split(), np.int32)
    rows = [words for line in data.split(b"\n") if (words := line.split())]
    for number, row in enumerate(rows, 1):
        if len(row) != record.columns:
            raise InputError(f"row {number} has {len(row)} values, but the first has {record.columns}")
    return _numbers(rows, np.float32).reshape(record.rows, record.columns)


def _densify(pairs: Pairs, rows: int, columns: int) -> Array:
    frames, indices, weights = pairs[0]
    check_shape(rows, columns)
    dense = np.zeros((rows, columns), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(dense, (frames, indices), weights)
    return dense
