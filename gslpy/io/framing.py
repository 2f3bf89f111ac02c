"""The rules that tie labels, features and posteriors to the same frames."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.errors import InputError
from gslpy.io.intervals import Interval
from gslpy.io.options import FRAME_LENGTH, FRAME_SHIFT, FramingOptions
from gslpy.io.phones import UNSCORED, PhoneSet

LONGEST_EXTENSION = 1.0  # seconds by which the last label may fall short of the audio
_ROUNDING = 0.0151  # gaps and overlaps this small come from times printed to two decimals
_OVERRUN = 0.05  # labels may pass the last frame's window by this much: the frames that snip-edges drops

log = logging.getLogger(__name__)


class Repairs(Counter[str]):
    """Small mismatches that were mended, counted for the log."""

    def report(self) -> None:
        for repair, count in sorted(self.items()):
            log.info("%d utterance(s): %s", count, repair)
        self.clear()


def count_frames(duration: float, shift: float = FRAME_SHIFT) -> int:
    return max(0, 1 + int((duration - FRAME_LENGTH) / shift + 1e-6)) if duration >= FRAME_LENGTH else 0


def match_rows(have: int, rows: int, options: FramingOptions, repairs: Repairs) -> Array:
    """For each of `rows` posterior rows, its frame among the `have` of a second table.

    Surplus frames are trimmed. A row past the second table's end gets a number of `have` or more.
    """
    for step in dict.fromkeys((options.frame_subsampling_factor, 1, max(round(options.shift / FRAME_SHIFT), 1))):
        difference = abs(-(-have // step) - rows)
        if difference <= options.length_tolerance and (have or not rows):
            if difference:
                repairs["lengths differed within --length-tolerance and were trimmed"] += 1
            return np.arange(rows) * step
    factor = round(have / max(rows, 1))
    fits = factor > 1 and abs(-(-have // factor) - rows) <= options.length_tolerance
    advice = f"try --frame-subsampling-factor {factor}" if fits else "that is beyond --length-tolerance"
    raise InputError(f"{have} frames where {rows} were expected; {advice}")


def fill_intervals(intervals: Sequence[Interval], duration: float, repairs: Repairs) -> list[Interval]:
    """Intervals that cover 0 to `duration` exactly once. Gaps become empty labels, which mean silence."""
    filled: list[Interval] = []
    reached = 0.0
    for start, end, label in sorted(intervals):
        if end < start or start < reached - _ROUNDING:
            raise InputError(f"the label {label!r} at {start:g} s overlaps another or runs backwards")
        if start > reached + _ROUNDING:
            filled.append(Interval(reached, start, ""))
        if end > start:
            filled.append(Interval(start if filled else 0.0, end, label))
        reached = max(reached, end)
    if not filled:
        raise InputError("no labels")
    if reached > duration + _OVERRUN:
        raise InputError(f"the labels run to {reached:.2f} s, but the audio ends at {duration:.2f} s")
    if reached < duration - LONGEST_EXTENSION:
        raise InputError(f"the labels stop at {reached:.2f} s, but the audio runs to {duration:.2f} s")
    if reached < duration - FRAME_LENGTH:
        repairs["the labels stopped early, so the last was extended"] += 1
    filled = [interval for interval in filled if interval.start < duration] or filled[:1]
    ends = [interval.start for interval in filled[1:]] + [duration]
    return [interval._replace(end=end) for interval, end in zip(filled, ends)]


def label_frames(intervals: Sequence[Interval], frames: int, phones: PhoneSet, shift: float = FRAME_SHIFT) -> Array:
    """The column of the label under each frame's centre. `intervals` come from `fill_intervals`."""
    centres = np.arange(frames) * shift + FRAME_LENGTH / 2
    starts = np.array([interval.start for interval in intervals])
    # A boundary exactly on a centre belongs to the later label, however its time was rounded.
    return phones.columns([i.label for i in intervals])[np.searchsorted(starts, centres + 1e-7, "right") - 1]


def frames_duration(frames: int, shift: float = FRAME_SHIFT) -> float:
    return frames * shift + FRAME_LENGTH - FRAME_SHIFT


def segments_to_intervals(
    columns: Array, bounds: Array, names: Sequence[object], shift: float = FRAME_SHIFT
) -> list[Interval]:
    """Boundaries go midway between frame centres, so that the intervals read back as the same frames."""
    times = np.round((bounds - 0.5) * shift + FRAME_LENGTH / 2, 4)
    times[0] = 0
    times[-1] = round(frames_duration(bounds[-1], shift), 4)
    labels = ["<unscored>" if column == UNSCORED else str(names[column]) for column in columns]
    return [Interval(*entry) for entry in zip(times[:-1].tolist(), times[1:].tolist(), labels)]


def frames_to_intervals(labels: Array, names: Sequence[object], shift: float = FRAME_SHIFT) -> list[Interval]:
    return segments_to_intervals(*runs(labels), names, shift)
