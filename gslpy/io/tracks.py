"""Continuous targets: matrix archives, and articulograph files in the Edinburgh Speech Tools' track format."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gslpy.arrays import Array, LazyTable, TableSource, as_array, matrix_sizes, name_of
from gslpy.errors import InputError, located, require_keys
from gslpy.io.framing import LONGEST_EXTENSION, Repairs, frames_duration, match_rows
from gslpy.io.intervals import find_label_files
from gslpy.io.options import FRAME_LENGTH, FRAME_SHIFT, FramingOptions
from gslpy.io.streams import open_input
from gslpy.io.tables import open_table
from gslpy.io.text import read_lines

_END = b"EST_Header_End\n"


def read_track(path: Path) -> tuple[Array, Array]:
    """Times in seconds, and (samples, channels) values with NaN where the presence flag is 0."""
    with open_input(path) as stream:
        data = stream.read()
    head, marker, body = data.partition(_END)
    header = dict(re.findall(r"(?m)^(\w+)[ \t]+(\S+)", head.decode("latin-1"))) if marker else {}
    if header.get("DataType") == "binary":
        try:
            values = np.frombuffer(body, ">f4" if header.get("ByteOrder") == "10" else "<f4")
            rows = values.reshape(int(header["NumFrames"]), -1)
        except KeyError, ValueError:
            raise InputError(f"{path}: the data do not match the header: the file is cut short or damaged") from None
    else:
        lines = list(read_lines(path))
        lines = lines[next((n + 1 for n, line in enumerate(lines) if line.text == "EST_Header_End"), 0) :]
        width = len(lines[0].text.split()) if lines else 0
        cells = (line.fields(f"time, presence and {width - 2} channels", width) for line in lines)
        rows = np.array(
            [[np.nan if c.lower().endswith("nan") else line.number(c) for c in row] for line, row in zip(lines, cells)]
        )
        if str(len(rows)) != header.get("NumFrames", str(len(rows))):
            raise InputError(f"{path}: {len(rows)} rows, but the header announces {header['NumFrames']}")
    with np.errstate(invalid="ignore"):
        rows = rows.astype(np.float64)
    # BreaksPresent is optional, so the count of channels shows whether there is a presence flag.
    flagged = header.get("BreaksPresent", "true").lower() != "false"
    if "NumChannels" in header and rows.ndim == 2:
        counts = {
            str(rows.shape[1] - 1 - flag): bool(flag) for flag in ((flagged,) if "BreaksPresent" in header else (0, 1))
        }
        if header["NumChannels"] not in counts:
            raise InputError(f"{path}: the data do not match the header: the file is cut short or damaged")
        flagged = counts[header["NumChannels"]]
    if len(rows) < 2 or rows.shape[1] < 2 + flagged or not (np.diff(rows[:, 0]) > 0).all() or np.isinf(rows).any():
        raise InputError(f"{path}: expected rows of time, presence flag and channels, with rising times")
    if flagged and not np.isin(rows[:, 1], (0, 1)).all():
        raise InputError(f"{path}: the second column must be the presence flag, 0 or 1")
    return rows[:, 0], np.where(rows[:, 1:2] > 0, rows[:, 2:], np.nan) if flagged else rows[:, 1:]


def to_frame_rate(times: Array, values: Array, frames: int, shift: float = FRAME_SHIFT) -> Array:
    """The mean over each frame's shift, which also keeps faster motion from aliasing. NaN where any is missing."""
    centres = np.arange(frames) * shift + FRAME_LENGTH / 2
    step = float(np.median(np.diff(times)))
    if abs(times[-1] - frames_duration(frames, shift)) > LONGEST_EXTENSION:
        raise InputError(
            f"the track ends at {times[-1]:.2f} s, but the audio at {frames_duration(frames, shift):.2f} s"
        )
    taps = max(1, round(shift / step))
    moments = centres[:, None] + (np.arange(taps) - (taps - 1) / 2) * shift / taps
    channels = [np.interp(moments, times, channel, np.nan, np.nan).mean(axis=1) for channel in values.T]
    after = np.clip(np.searchsorted(times, centres), 1, len(times) - 1)
    dropped = times[after] - times[after - 1] > max(2.5 * step, shift)
    return np.where(dropped[:, None], np.nan, np.column_stack(channels)).astype(np.float32)


def read_targets(source: TableSource, rows: Mapping[str, int], options: FramingOptions) -> Mapping[str, Array]:
    """One row a frame, with NaN for what is missing, from an archive or a folder of `.ema` files."""
    if not isinstance(source, Mapping) and Path(source).is_dir():
        files = find_label_files(Path(source), (".ema",))
        require_keys(rows, files, str(source))
        tracks = {}
        for key, count in rows.items():
            times, values = read_track(files[key])
            with located(files[key]):
                tracks[key] = to_frame_rate(times, values, count, options.shift)
        matrix_sizes(tracks, str(source))
        return tracks
    archive = open_table(source)
    name = name_of(archive, "targets")
    repairs = Repairs()
    require_keys(rows, archive, name)
    stored, columns = matrix_sizes(archive, "targets")
    for key, count in rows.items():
        with located(name, key):
            match_rows(stored[key], count, options, repairs)
    repairs.report()

    def fitted(key: str) -> Array:
        values = np.vstack([as_array(archive[key]).reshape(stored[key], columns), np.full(columns, np.nan, np.float32)])
        if np.isinf(values).any():
            raise InputError(f"{name}: utterance {key}: infinity; mark a missing sample with NaN")
        return values[np.minimum(match_rows(stored[key], rows[key], options, Repairs()), stored[key])]

    return LazyTable(rows, fitted)
