"""Timed labels in files: TIMIT `.phn`, CTM, ESPS `.lab` and Praat TextGrids."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gslpy.errors import InputError, first_few
from gslpy.io.datadir import visible_files
from gslpy.io.sound_folder import name_of_file
from gslpy.io.text import read_lines, read_text

LABEL_SUFFIXES = (".textgrid", ".phn", ".lab")
TONE_SUFFIXES = (".tone", ".tones", ".ton", ".textgrid")
_TOKEN = re.compile(
    r'"(?P<string>(?:[^"]|"")*)"|![^\n]*|\[[^]\n]*]|(?<![^\s=])(?P<number>[-+]?\d+\.?\d*(?:[eE][-+]?\d{1,2})?)(?!\S)'
)
_PHONE_TIERS = ("phone", "phones", "phonetic")
_TONE_TIERS = ("tone", "tones")
_HTK_SECOND = 10**7
_HTK_FRAME = 10**5


class Interval(NamedTuple):
    start: float
    end: float
    label: str


def read_phn(path: Path, rate: int = 16_000) -> list[Interval]:
    intervals = []
    for line in read_lines(path):
        start, end, label = line.fields("first-sample last-sample phone", 3)
        intervals.append(Interval(line.integer(start) / rate, line.integer(end) / rate, label))
    return intervals


def read_ctm(source: str | Path) -> dict[str, dict[str, list[Interval]]]:
    """By key and channel."""
    intervals: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    for line in read_lines(source):
        key, channel, start, duration, label, *confidence = line.fields("key channel start duration phone", 5, 6)
        if confidence and confidence != ["NA"]:
            line.number(confidence[0])
        end = round(line.number(start) + line.number(duration), 9)
        intervals[key][channel].append(Interval(line.number(start), end, label))
    return dict(intervals)


def read_lab(path: Path) -> list[Interval]:
    """ESPS labels (`end colour label` after a header that ends in `#`), or `start end label` in seconds or as HTK's."""
    lines = list(read_lines(path))
    header = next((number + 1 for number, line in enumerate(lines) if line.text == "#"), 0)
    intervals: list[Interval] = []
    for line in lines[header:]:
        first, second, *label = line.fields("end colour label" if header else "start end label", 2, 99)
        start = (intervals[-1].end if intervals else 0.0) if header else line.number(first)
        intervals.append(Interval(start, line.number(first if header else second), " ".join(label)))
    if not header and intervals and intervals[-1].end >= _HTK_FRAME and all(i.end.is_integer() for i in intervals):
        # A score, and the word, may follow the phone.
        return [Interval(i.start / _HTK_SECOND, i.end / _HTK_SECOND, i.label.partition(" ")[0]) for i in intervals]
    return intervals


class _Tier(NamedTuple):
    kind: str
    name: str
    entries: list[Any]


def read_tiers(path: Path) -> list[_Tier]:
    """Praat reads only the strings and numbers, which makes the long and the short format one.

    praatio's reader is not used, since it drops minus signs and takes a cut file for a whole one.
    """
    tokens = iter([match for match in _TOKEN.finditer(read_text(path)) if match.lastgroup])

    def string() -> str:
        return next(tokens)["string"].replace('""', '"').strip()

    def number() -> float:
        return float(next(tokens)["number"])

    tiers = []
    try:
        header = string(), string(), number(), number()
        for _ in range(int(number())):
            kind, name, _, _ = string(), string(), number(), number()
            times = range({"IntervalTier": 2, "TextTier": 1}[kind])
            tiers.append(_Tier(kind, name, [(*[number() for _ in times], string()) for _ in range(int(number()))]))
    except StopIteration, AttributeError, TypeError, KeyError, OverflowError:
        header = "", "", 0, 0
    if header[1] != "TextGrid" or next(tokens, None):
        raise InputError(f"{path}: not a TextGrid in Praat's text format, or cut short or damaged")
    return tiers


def _choose_tier(path: Path, kind: str, usual: Sequence[str], name: str | None) -> list[Any]:
    tiers = [tier for tier in read_tiers(path) if tier.kind == kind]
    # The Montreal Forced Aligner writes "speaker - phones".
    named = [tier for tier in tiers if tier.name.lower().rpartition(" - ")[2] in usual]
    chosen = [tier for tier in tiers if tier.name.lower() == name.lower()] if name else named or tiers
    if len(chosen) != 1:
        names = first_few([repr(tier.name) for tier in tiers], 30) or "there are none"
        raise InputError(f"{path}: choose one {kind} with --tier: {names}")
    return list(chosen[0].entries)


def read_intervals(path: Path, tier: str | None = None, rate: int = 16_000) -> list[Interval]:
    """The phones of one utterance, in the format that the suffix names."""
    if path.suffix.lower() == ".textgrid":
        return [Interval(*entry) for entry in _choose_tier(path, "IntervalTier", _PHONE_TIERS, tier)]
    return read_phn(path, rate) if path.suffix.lower() == ".phn" else read_lab(path)


def read_tones(path: Path, tier: str | None = None) -> list[tuple[float, str]]:
    """Timed tones, from a TextGrid's point tier or an ESPS file."""
    if path.suffix.lower() == ".textgrid":
        return _choose_tier(path, "TextTier", _TONE_TIERS, tier)
    return [(interval.end, interval.label) for interval in read_lab(path)]


def find_label_files(folder: Path, suffixes: Sequence[str] = LABEL_SUFFIXES) -> dict[str, Path]:
    """Label files at any depth, by name. Of several formats for one name, the first of `suffixes` wins."""
    found: dict[str, Path] = {}
    files = visible_files(folder)
    for suffix in suffixes:
        for path in (path for path in files if path.suffix.lower() == suffix):
            if found.setdefault(key := name_of_file(path.stem), path) != path and found[key].suffix.lower() == suffix:
                raise InputError(f"{path} and {found[key]} both hold labels for {key}")
    return found
