"""The rules that tie labels, features and posteriors to the same frames."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.errors import InputError
from gslpy.io.intervals import Interval
from gslpy.io.options import FRAME_LENGTH, FRAME_SHIFT, SHORTEST_PHONE, FramingOptions
from gslpy.io.phones import UNSCORED, UNSCORED_NAME, PhoneSet

LONGEST_EXTENSION = 1.0  # seconds by which labels or tracks may fall short of the audio and raise no doubt
_COVERED = 0.6  # labels in another unit reach half of the audio or less
_ON_GRID = 1.1e-4  # seconds: what printing to four decimals can move a time by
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

    Surplus frames are trimmed. A row that the second table lacks gets -1, or `have` or more.
    """
    for step in dict.fromkeys((options.frame_subsampling_factor, 1, max(round(options.shift / FRAME_SHIFT), 1))):
        difference = -(-have // step) - rows
        if abs(difference) <= options.length_tolerance and (have or not rows):
            if difference:
                repairs["lengths differed within --length-tolerance and were trimmed"] += 1
            # Without snip-edges, as in Lhotse, there is one more frame at each end.
            return np.arange(rows) * step + (difference // 2 if step == 1 and abs(difference) == 2 else 0)
    factor = round(have / max(rows, 1))
    fits = factor > 1 and abs(-(-have // factor) - rows) <= options.length_tolerance
    advice = f"try --frame-subsampling-factor {factor}" if fits else "that is beyond --length-tolerance"
    raise InputError(f"{have} frames where {rows} were expected; {advice}")


def check_time_unit(timed: Mapping[str, Sequence[Interval]], durations: Mapping[str, float]) -> None:
    """Labels may stop early, which means silence. But not all by the same factor, nor with phones too brief to say."""
    keys = [key for key, duration in durations.items() if duration and timed.get(key)]
    if not keys:
        return
    ends = np.array([max(interval.end for interval in timed[key]) for key in keys])
    lengths = np.array([durations[key] for key in keys])
    covered = ends / lengths
    typical = float(np.median(covered))
    if typical > _COVERED or (lengths - ends).sum() < LONGEST_EXTENSION:
        return
    alike = len(keys) > 2 and abs(covered - typical).max() <= 0.15 * typical
    brief = np.median([i.end - i.start for key in keys for i in timed[key]]) < SHORTEST_PHONE - 1e-6
    if alike or brief or min(abs(typical * factor - 1) for factor in (2, 3)) < 0.02:
        raise InputError(
            f"utterance {keys[0]}: the labels stop at {ends[0]:.2f} s, but the audio runs to {lengths[0]:.2f} s: their "
            "times look like another unit (for a chain model's, give ali-to-phones --frame-shift=0.03)"
        )


def fill_intervals(
    intervals: Sequence[Interval], duration: float, repairs: Repairs, shift: float = FRAME_SHIFT
) -> list[Interval]:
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
    if reached < duration - frames_duration(1, shift) + 1e-6:  # the last frame starts after them
        repairs["the labels stopped early, and the rest is silence"] += 1
        filled.append(Interval(reached, duration, ""))
    filled = [interval for interval in filled if interval.start < duration] or filled[:1]
    ends = [interval.start for interval in filled[1:]] + [duration]
    return [interval._replace(end=end) for interval, end in zip(filled, ends)]


def counts_frames(timed: Iterable[Sequence[Interval]], shift: float = FRAME_SHIFT) -> bool:
    """Whether all a set's boundaries lie on the frame grid, as an aligner's do. An utterance's end does not count."""
    times = np.array([time for labels in map(sorted, timed) for i in labels for time in i[:2] if time < labels[-1].end])
    return any((abs(times - np.rint(times / grid) * grid) < _ON_GRID).all() for grid in (FRAME_SHIFT, shift))


def label_frames(
    intervals: Sequence[Interval], frames: int, phones: PhoneSet, shift: float = FRAME_SHIFT, counted: bool = False
) -> Array:
    """The column of each frame's label. `intervals` come from `fill_intervals`.

    Where the times are `counted` in frames, a frame takes the label at its start, and otherwise at its centre.
    """
    moments = np.arange(frames) * shift + (_ON_GRID if counted else FRAME_LENGTH / 2)
    starts = np.array([interval.start for interval in intervals])
    # A boundary exactly on a centre belongs to the later label, however its time was rounded.
    return phones.columns([i.label for i in intervals])[np.searchsorted(starts, moments + 1e-7, "right") - 1]


def frames_duration(frames: int, shift: float = FRAME_SHIFT) -> float:
    return frames * shift + FRAME_LENGTH - FRAME_SHIFT


def segments_to_intervals(
    columns: Array, bounds: Array, names: Sequence[object], shift: float = FRAME_SHIFT
) -> list[Interval]:
    """Times count frames, as Kaldi's do."""
    times = np.round(bounds * shift, 6).tolist()
    labels = [UNSCORED_NAME if column == UNSCORED else str(names[column]) for column in columns]
    return [Interval(*entry) for entry in zip(times[:-1], times[1:], labels)]


def frames_to_intervals(labels: Array, names: Sequence[object], shift: float = FRAME_SHIFT) -> list[Interval]:
    return segments_to_intervals(*runs(labels), names, shift)
