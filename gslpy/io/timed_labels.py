"""Timed labels for utterances, from a CTM or a folder that may have them by recording."""

import string
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gslpy.errors import InputError, first_few
from gslpy.io.datadir import Segment, read_segments
from gslpy.io.intervals import Interval
from gslpy.io.text import read_table

ByChannel = Mapping[str, Mapping[str, list[Interval]]]  # by a CTM's first column, then its second


def within(intervals: Sequence[Interval], start: float, duration: float) -> list[Interval]:
    """The part of a recording's labels that one segment covers, in the segment's own time."""
    inside = (i for i in intervals if i.end > start + 1e-6 and i.start < start + duration - 1e-6)
    return [
        Interval(max(round(i.start - start, 8), 0), round(min(i.end - start, duration), 8), i.label) for i in inside
    ]


class Layout(NamedTuple):
    """Where a data directory's utterances lie in their recordings, and those in their files."""

    segments: Mapping[str, Segment]
    files: Mapping[str, str]  # Kaldi's reco2file_and_channel

    @classmethod
    def of(cls, directories: Iterable[Path | None]) -> Layout:
        """From the first of `directories` that says anything of it."""
        for directory in filter(None, directories):
            segments, files = directory / "segments", directory / "reco2file_and_channel"
            if segments.is_file() or files.is_file():
                return cls(
                    read_segments(segments) if segments.is_file() else {},
                    read_table(files, 2) if files.is_file() else {},
                )
        return cls({}, {})

    def segment(self, key: str) -> Segment:
        return self.segments.get(key) or Segment(key)

    def source(self, key: str) -> tuple[str, str | None]:
        """The name under which an utterance's recording is labelled, and its channel if that is stated."""
        recording = self.segment(key).recording
        file, _, channel = self.files.get(recording, recording).replace("\t", " ").partition(" ")
        return file, channel.strip() or None

    def names(self, key: str) -> tuple[str, ...]:
        return key, self.segment(key).recording, self.source(key)[0]


def _channel_number(name: str) -> str:
    """CTMs call the first channel A or 1."""
    return str(ord(name.upper()) - ord("A") + 1) if len(name) == 1 and name in string.ascii_letters else name


def _one_side(name: str, channels: Mapping[str, list[Interval]], side: str | None, index: int | None) -> list[Interval]:
    numbered = {_channel_number(channel): intervals for channel, intervals in channels.items()}
    if side is not None and "" not in channels:
        return numbered.get(_channel_number(side), [])
    if len(channels) == 1:
        return next(iter(channels.values()))
    if index is None or index >= len(numbered):
        raise InputError(
            f"{name} has labels for channels {first_few(sorted(channels))}; "
            "say which is whose in the data directory's reco2file_and_channel"
        )
    return numbered[sorted(numbered)[index]]


def by_utterance(timed: ByChannel, layout: Layout, keys: Iterable[str] | None) -> dict[str, list[Interval]]:
    """Those of `keys` that have labels, in their own time. Without `keys`, all that do."""
    if keys is None:
        known = [*layout.segments] or [*layout.files]
        covered = {name for key in known for name in layout.names(key)}
        keys = known + [name for name in timed if name not in covered]
    found = {}

    @cache
    def in_order(name: str, side: str | None, channel: int | None) -> list[Interval]:
        return sorted(_one_side(name, timed[name], side, channel))

    for key in keys:
        segment = layout.segment(key)
        file, side = layout.source(key)
        name = next((name for name in layout.names(key) if name in timed), None)
        if name is None:
            continue
        intervals = in_order(name, side if name == file else None, segment.channel)
        if name != key:
            length = float("inf") if segment.end is None else segment.end - segment.start
            first, last = (bisect(intervals, (time,)) for time in (segment.start, segment.start + length))
            intervals = within(intervals[max(first - 1, 0) : last], segment.start, length) or [
                Interval(0, min(length, 1), "")
            ]
        if intervals:
            found[key] = intervals
    return found
