"""Frame labels from any source, fitted to the rows of a posterior or feature table."""

import logging
import math
import os
import re
import weakref
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gslpy.arrays import Array, Table, TableSource, as_array, name_of, runs
from gslpy.errors import InputError, located, require_keys
from gslpy.io.archive import Archive
from gslpy.io.framing import (
    Repairs,
    check_time_unit,
    count_frames,
    counts_frames,
    fill_intervals,
    frames_duration,
    label_frames,
    match_rows,
)
from gslpy.io.intervals import Interval, find_label_files, read_ctm, read_intervals
from gslpy.io.options import FRAME_SHIFT, FramingOptions
from gslpy.io.phones import SILENCE, UNSCORED, PhoneSet
from gslpy.io.specifiers import parse_specifier
from gslpy.io.streams import open_input
from gslpy.io.text import decode, read_table
from gslpy.io.timed_labels import ByChannel, Layout, by_utterance

# Decimal times, a phone's name or a spreadsheet's separators tell a CTM from an archive in text.
_TIMED = re.compile(r"(?m)^\S+[ \t].*\d[.,]\d|^\S+([ \t]+\S+){3}[ \t]+[^\W\d]|^\S+[,;]\S+[,;]")
_TRANSITION_IDS = "if these are Kaldi's transition ids, convert them with `ali-to-pdf` or `ali-to-phones --per-frame`"

log = logging.getLogger(__name__)


class Labels(dict[str, Array]):
    """One column index a frame, by utterance. `transcripts` keep a phone that is said twice in a row."""

    def __init__(self) -> None:
        super().__init__()
        self.transcripts: dict[str, Array] = {}
        self.timed = False  # whether they were given with times
        self.by_phone = False  # whether each label, a tied state, stands for all the states of its phone

    @property
    def columns_used(self) -> int:
        return 1 + max((int(values.max(initial=0)) for values in self.values()), default=0)


def check_alignment(values: Array, classes: int | None, first: int = 0) -> Array:
    """Zero-based columns from an alignment whose classes are numbered from `first`."""
    if values.ndim != 1 or (values.dtype.kind not in "iu" and values.size):
        raise InputError("labels must be a vector of integers")
    ids, bounds = runs(values.astype(np.int64))
    # Kaldi spends one frame on a state's forward transition, then loops on the id just below it.
    loops = (np.diff(bounds)[:-1] == 1) & (np.diff(ids) == -1) & (np.diff(bounds)[1:] > 1)
    if len(ids) > 40 and loops.mean() > 0.15 and len(np.unique(ids)) > 30:
        raise InputError(f"the labels do not look like classes; {_TRANSITION_IDS}")
    wrong = ids[(ids != UNSCORED) & ((ids < first) | (ids >= (classes or 2**31) + first))]
    if len(wrong):
        kind = "phone ids" if first else "columns (Kaldi phone ids need --phones)"
        span = f"{first}..{classes + first - 1} of " if classes else ""
        raise InputError(f"label {wrong[0]} is outside the range {span}the {kind}; {_TRANSITION_IDS}")
    return np.where(values == UNSCORED, UNSCORED, values.astype(np.int64) - first).astype(np.int32)


def fit_alignments(
    table: Table, rows: Mapping[str, int], classes: int | None, options: FramingOptions, first: int = 0
) -> Labels:
    """Check per-frame labels and bring each to its utterance's number of rows."""
    name = name_of(table, "labels")
    labels = Labels()
    repairs = Repairs()
    require_keys(rows, table, name)
    for key, count in rows.items():
        values = as_array(table[key])
        with located(name, key):
            values = check_alignment(values, classes, first)
            if isinstance(table, Archive) and table.records[key].kind == "open-integers":
                short = -(-len(values) // options.frame_subsampling_factor) < count and len(values) != count
                if short:
                    raise InputError("the last line is short and has no newline: the archive was cut short")
            frames = np.minimum(match_rows(len(values), count, options, repairs), len(values))
        labels[key] = np.append(values, np.int32(UNSCORED))[frames]
        labels.transcripts[key] = runs(values[values != UNSCORED])[0]
    repairs.report()
    return labels


def fit_intervals(
    table: Mapping[str, list[Interval]],
    name: str,
    rows: Mapping[str, int],
    phones: PhoneSet,
    shift: float,
    counted: bool,
) -> Labels:
    labels = Labels()
    labels.timed = True
    repairs = Repairs()
    require_keys((key for key, count in rows.items() if count), table, name)
    with located(name):
        check_time_unit(table, {key: frames_duration(count, shift) for key, count in rows.items() if count})
    for key, count in rows.items():
        labels[key] = labels.transcripts[key] = np.zeros(0, np.int32)
        if count:
            with located(name, key):
                duration = frames_duration(count, shift)
                factor = round(max(interval.end for interval in table[key] or [Interval(0, 0, "")]) / duration)
                if shift == FRAME_SHIFT and 1 < factor < 5:
                    raise InputError(
                        f"the labels last {factor} times as long as the {count} frames; "
                        f"for a chain model, try --frame-subsampling-factor {factor}, or else --frame-shift"
                    )
                intervals = fill_intervals(table[key], duration, repairs, shift)
                labels[key] = label_frames(intervals, count, phones, shift, counted)
                spoken = phones.columns([interval.label for interval in intervals])
            spoken = spoken[spoken != UNSCORED]
            labels.transcripts[key] = spoken[(np.diff(spoken, prepend=-1) != 0) | (spoken != phones.silence)]
    repairs.report()
    log.info("%s: the times %s", name, "lie on the frame grid, and count frames" if counted else "are true times")
    return labels


def _open_labels(source: str, tier: str | None, names: Container[str] | None) -> Archive | ByChannel:
    if Path(source).is_dir():
        files = find_label_files(Path(source))
        return {key: {"": read_intervals(path, tier)} for key, path in files.items() if names is None or key in names}
    if parse_specifier(source).ark != source:
        return Archive(source, integers=True)
    with ExitStack() as stack:
        stream = stack.enter_context(open_input(source))  # once, since it may be a pipe
        head = stream.read(4096)
        readable = source if Path(source).is_file() else stream.name
        if b" \0B" not in head and _TIMED.search(decode(head)):
            return read_ctm(readable)
        archive = Archive(readable, integers=True)
        archive.name = source
        weakref.finalize(archive, stack.pop_all().close)  # a pipe's copy lasts as long as it is open
        return archive


def _timed_rows(timed: Mapping[str, list[Interval]], shift: float, counted: bool) -> dict[str, int]:
    ends = {key: max((interval.end for interval in intervals), default=0) for key, intervals in timed.items()}
    return {key: math.ceil(end / shift - 0.01) if counted else count_frames(end, shift) for key, end in ends.items()}


def read_labels(
    source: TableSource,
    rows: Mapping[str, int] | None,
    classes: int | None,
    phones: PhoneSet | None,
    options: FramingOptions,
    tier: str | None = None,
    partial: bool = False,
    data_dirs: Sequence[Path | None] = (),
) -> Labels:
    """Labels from integer vectors, a CTM, or a folder of TextGrid, `.phn` or `.lab` files.

    Without `rows`, all of them, at their own lengths. With `partial`, some utterances may have none. Labels by
    recording are cut by the `segments` beside them, or else in `data_dirs`.
    """
    name = name_of(source, "labels")
    table: Table
    timed: dict[str, list[Interval]] = {}
    counted = None  # for timed labels, whether they count frames
    if isinstance(source, Mapping):
        table = source
    else:
        layout = Layout.of([Path(source).parent if os.path.exists(source) else None, *data_dirs])
        table = _open_labels(str(source), tier, rows and {name for key in rows for name in layout.names(key)})
        if not isinstance(table, Archive):
            with located(name):
                timed = by_utterance(table, layout, None)
                timed |= by_utterance(table, layout, [key for key in rows or () if key not in timed])
            table = timed
            counted = counts_frames(timed.values(), options.shift)
    if partial and rows is not None:
        rows = {key: count for key, count in rows.items() if key in table}
        if not rows:
            log.warning("%s has labels for none of these utterances", name)
    if counted is None:
        if rows is None:
            rows = {key: -(-len(table[key]) // options.frame_subsampling_factor) for key in table}
        return fit_alignments(table, rows, classes, options, first=phones.first_id if phones else 0)
    if phones is None:
        raise InputError(f"{name}: labels with phone names need --phones")
    rows = _timed_rows(timed, options.shift, counted) if rows is None else rows
    return fit_intervals(timed, name, rows, phones, options.shift, counted)


def read_transcripts(source: str | Path | Mapping[str, str], keys: list[str], phones: PhoneSet) -> dict[str, Array]:
    """Lines of `utterance phone phone...`, as columns. Phones that are not scored are left out, and none is silence."""
    table = source if isinstance(source, Mapping) else read_table(source, empty=True)
    name = name_of(table, "transcripts")
    require_keys(keys, table, name)
    transcripts = {}
    for key in keys:
        with located(name, key):
            columns = phones.columns(table[key].split() or [SILENCE])
            scored = columns[columns != UNSCORED]
            transcripts[key] = scored if len(scored) else np.array([phones.silence])
            if transcripts[key][0] == UNSCORED:
                raise InputError("no phones, and the phone set has no silence")
    return transcripts
