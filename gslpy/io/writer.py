"""Writing Kaldi tables: a file whole or not at all, and a pipe record by record.

Records are laid out here rather than by Kaldi's writer, so that a full disk is an exception and the
script file can point at the archive's final name.
"""

import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from gslpy.arrays import Array, as_array
from gslpy.errors import InputError, Problems, require_keys
from gslpy.io.archive import Archive, split_location
from gslpy.io.protection import refuse_input, unnoted
from gslpy.io.records import INTEGER, PAIR
from gslpy.io.specifiers import Specifier, parse_specifier
from gslpy.io.streams import check_output, is_pipe, is_plain_output, open_output, spool
from gslpy.io.text import read_table

SMALLEST_POSTERIOR = 1e-4  # smaller entries are left out of Posterior archives


def _count(value: int) -> bytes:
    return struct.pack("<Bi", 4, value)


def _words(values: Array) -> str:
    return " ".join(map(str, values))  # NumPy prints the shortest text that reads back the same


def _write_posterior(stream: IO[bytes], matrix: Array, text: bool) -> None:
    stream.write(b"" if text else b"\0B" + _count(len(matrix)))
    for row in matrix:
        kept = np.flatnonzero(row >= min(SMALLEST_POSTERIOR, row.max()))
        pairs = np.full(len(kept), 4, PAIR)
        pairs["index"], pairs["weight"] = kept, row[kept] / row[kept].sum()
        if text:
            stream.write(f"[ {' '.join(f'{i} {w!s}' for i, w in zip(kept, pairs['weight']))} ] ".encode())
        else:
            stream.write(_count(len(kept)) + pairs.tobytes())
    stream.write(b"\n" if text else b"")


def _write_value(stream: IO[bytes], values: Array, text: bool, sparse: bool) -> None:
    if sparse:
        _write_posterior(stream, values, text)
    elif values.ndim == 1 and values.dtype.kind in "iub":
        items = np.full(len(values), 4, INTEGER)
        items["value"] = values
        binary = b"\0B" + _count(len(items)) + items.tobytes()
        stream.write(f"{_words(items['value'])} \n".encode() if text else binary)
    elif values.ndim in (1, 2):
        values = np.ascontiguousarray(values if values.size else np.zeros((0,) * values.ndim), "<f4")
        if not text:
            stream.write((b"\0BFM " if values.ndim == 2 else b"\0BFV ") + b"".join(map(_count, values.shape)))
            stream.write(values.ravel().data)
        elif values.ndim == 1:
            stream.write(f" [ {_words(values)} ]\n".encode())
        else:
            stream.writelines([b" [", *(f"\n  {_words(row)}".encode() for row in values), b" ]\n"])
    else:
        raise InputError(f"an archive holds vectors and matrices, not shape {values.shape}")


@unnoted
def is_own_pair(script: str, archive: str) -> bool:
    """Whether the two are a pair as `write_archive` leaves them, even one that has been moved or damaged since."""
    try:
        entries = {key: split_location(value) for key, value in read_table(script).items()}
    except InputError:
        return False
    if any(not os.path.isabs(path) or Path(path).name != Path(archive).name for path, _, _ in entries.values()):
        return False
    offsets = {key: offset for key, (_, offset, _) in entries.items()}
    for integers in (False, True):
        problems = Problems()
        starts = {key: record.start for key, record in Archive(Path(archive), integers, problems).records.items()}
        if not problems:
            return starts == offsets
    return all(os.path.realpath(path) == os.path.realpath(archive) for path, _, _ in entries.values()) and (
        bool(entries) or not os.path.getsize(archive)
    )


def _write_to_places(
    target: Specifier, pairs: Iterable[tuple[str, Any]], order: Sequence[str] | None, sparse: bool
) -> None:
    """As in Kaldi, the script file says which file each record goes to."""
    places = read_table(str(target.scp)) if os.path.exists(str(target.scp)) or is_pipe(str(target.scp)) else {}
    if not places or any(split_location(place)[1] for place in places.values()):
        raise InputError(
            f"scp:{target.scp} as an output must list a file for each utterance; "
            f"for an archive with its index, write ark,scp:NAME.ark,{target.scp}"
        )
    require_keys(() if target.permissive else order or (), places, str(target.scp))
    for key, values in pairs:
        if key in places or not target.permissive:
            require_keys([key], places, str(target.scp))
            with open_output(places[key]) as stream:
                _write_value(stream, as_array(values), target.text, sparse)


def write_archive(
    specifier: str | Path,
    items: Mapping[str, Any] | Iterable[tuple[str, Any]],
    order: Sequence[str] | None = None,
    sparse: bool = False,
) -> None:
    """Write float32 matrices or vectors, integer vectors, or with `sparse` Posteriors.

    `order` gives the keys' order in the file, where the items arrive in another.
    """
    target = parse_specifier(specifier, writing=True)
    pairs = items.items() if isinstance(items, Mapping) else items
    if target.ark is None:
        _write_to_places(target, pairs, order, sparse)
        return
    if target.implied and os.path.lexists(target.ark) and not is_own_pair(str(target.scp), target.ark):
        raise InputError(
            f"{specifier}: its archive would replace {target.ark}, which is not an earlier output's; "
            "remove that, or name the archive too, as in ark,scp:NEW.ark,NEW.scp"
        )
    if target.scp and (not is_plain_output(target.ark) or target.ark.endswith(".gz")):
        raise InputError(f"{specifier}: a script file can only point into a plain, uncompressed archive")
    if not is_plain_output(target.ark):  # a command is not started, and so replaces nothing, until there is a record
        check_output(target.ark)
        pairs = iter(pairs)
        pairs = chain(list(islice(pairs, 1)), pairs)
    with ExitStack() as stack:
        script = stack.enter_context(open_output(target.scp)) if target.scp else None
        archive = stack.enter_context(open_output(target.ark, at_once=True))
        offsets = write_records(archive, pairs, order, target.text, sparse)
        if script:
            path = os.path.abspath(target.ark)
            script.writelines(_encode(f"{key} {path}:{offset}\n") for key, offset in offsets.items())
            script.flush()
            archive.flush()
            if is_plain_output(str(target.scp)):  # an old script must never point into the new archive
                for path in (target.ark, str(target.scp)):
                    refuse_input(path)
                Path(str(target.scp)).resolve().unlink(missing_ok=True)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def write_records(
    stream: IO[bytes],
    pairs: Iterable[tuple[str, Any]],
    order: Sequence[str] | None = None,
    text: bool = False,
    sparse: bool = False,
) -> dict[str, int]:
    """Write the records in `order`, holding those that arrive early on disk. Returns their offsets, in a file."""
    offsets: dict[str, int] = {}
    early: dict[str, tuple[int, int]] = {}
    flowing = not stream.seekable()

    def begin(key: str) -> None:
        stream.write(_encode(f"{key} "))
        offsets[key] = 0 if flowing else stream.tell()

    with ExitStack() as stack:
        waiting = None
        for key, values in pairs:
            if key.split() != [key] or key in offsets or key in early:
                raise InputError(f"{key!r} cannot be a key: keys are unique and hold no spaces")
            if order is not None and key != order[len(offsets)]:
                waiting = waiting or stack.enter_context(spool())
                start = waiting.seek(0, os.SEEK_END)
                _write_value(waiting, as_array(values), text, sparse)
                early[key] = start, waiting.tell() - start
                continue
            begin(key)
            _write_value(stream, as_array(values), text, sparse)
            while waiting and order and len(offsets) < len(order) and order[len(offsets)] in early:
                start, size = early.pop(key := order[len(offsets)])
                begin(key)
                waiting.seek(start)
                stream.write(waiting.read(size))
            if flowing:
                stream.flush()
    require_keys(order or (), offsets, "the output")
    return offsets
