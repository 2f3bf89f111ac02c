"""Kaldi data directories."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gslpy.errors import InputError, Problems, first_few, located, require_keys
from gslpy.io.archive import split_location
from gslpy.io.folders import Look, write_files
from gslpy.io.streams import is_pipe, write_text
from gslpy.io.text import Line, read_table
from gslpy.io.wav_pipes import entry_for_kaldi, source_of

LABEL_SOURCES = ("phones.ctm", "ali.ark", "textgrids", "phones.text")  # of which the first counts
OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi


class Segment(NamedTuple):
    recording: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None


class Utterance(NamedTuple):
    id: str
    speaker: str
    recording: str
    audio: str | None  # a path or a pipe; None where the directory has only features
    start: float = 0.0
    end: float | None = None  # None is the end of the recording
    features: str | None = None  # an scp entry, used where there is no audio
    channel: int | None = None  # of a recording that has several, from 0
    text: str | None = None  # the words that are said, where they are known

    def duration_within(self, recording: float) -> float:
        end = recording if self.end is None else self.end
        if (self.start and self.start >= recording) or end > recording + OVERSHOOT:
            raise InputError(f"the segment {self.start:g}-{end:g} s lies outside its recording of {recording:.2f} s")
        return min(end, recording) - self.start


def by_bytes(key: str) -> bytes:
    """The sort key that gives the order of `LC_ALL=C sort`."""
    return key.encode(errors="surrogateescape")


def group_by_speaker(keys: Iterable[str], utt2spk: Mapping[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key in keys:
        groups[utt2spk[key]].append(key)
    return dict(groups)


def anchor(entry: str, directory: Path) -> str:
    """Make an entry independent of the working directory, which is tried first, then the corpus root."""
    roots = [Path.cwd(), directory.absolute().parent, directory.absolute()]
    if is_pipe(entry):
        names = [word.strip("'\"") for word in entry[:-1].split() if not os.path.isabs(word.strip("'\""))]
        root = next((root for root in roots if any(os.path.isfile(root / name) for name in names)), None)
        return entry if root is None or entry.startswith("cd ") else f"cd {shlex.quote(str(root))} && {entry}"
    for name in (entry, split_location(entry)[0], entry.strip("'\""), os.fsdecode(entry.encode("cp1252", "replace"))):
        for root in roots:
            if os.path.isfile(root / os.path.expanduser(name)):
                return f"{root / os.path.expanduser(name)}{entry[len(name) :] if entry.startswith(name) else ''}"
    raise InputError(f"{entry}: no such file, from the working directory or from {roots[1]}")


def read_segments(path: Path, problems: Problems | None = None) -> dict[str, Segment]:
    found = Problems() if problems is None else problems
    segments = {}
    for key, value in read_table(path, None, found).items():
        with found.noting():
            line = Line(f"{path}: utterance {key}", value)
            recording, first, last, *channel = line.fields("recording start end [channel]", 3, 4)
            start, end = line.number(first), line.number(last)
            if start < 0 or (end <= start and end != -1):
                raise InputError(f"{line.place}: a segment cannot run from {start:g} to {end:g}")
            segments[key] = Segment(recording, start, None if end == -1 else end, *map(line.index_in, channel))
    if problems is None:
        found.raise_first()
    return segments


def read_data_dir(directory: Path, problems: Problems | None = None) -> list[Utterance]:
    """The utterances in Kaldi's order. With `problems`, faults are appended and sound utterances returned."""
    found = Problems() if problems is None else problems
    has_audio = (directory / "wav.scp").is_file()
    if not has_audio and not (directory / "feats.scp").is_file():
        raise InputError(f"{directory}: not a data directory: it has neither wav.scp nor feats.scp")
    entries = read_table(directory / ("wav.scp" if has_audio else "feats.scp"), None, found)
    sources = {}
    for key, entry in entries.items():
        with found.noting(), located(entries.name, key):
            source, channel = source_of(entry)
            sources[key] = anchor(source, directory), channel
    segments = {key: Segment(key) for key in entries}
    if has_audio and (directory / "segments").is_file():
        segments = read_segments(directory / "segments", found)
        if lost := sorted({segment.recording for segment in segments.values()} - entries.keys()):
            found.append(f"{entries.name}: {len(lost)} recording(s) of `segments` missing: {first_few(lost)}")
    speakers: dict[str, str] = {}
    with found.noting():
        speakers = read_table(directory / "utt2spk", 1, found)
        require_keys(segments, speakers, str(directory / "utt2spk"))
    with found.noting():
        require_keys(speakers, segments, f"{directory} (listed in utt2spk, but without audio or features)")
    channels = {}
    if (directory / "utt2channel").is_file():
        table = read_table(directory / "utt2channel", 1, found)
        channels = {key: Line(table.name, value).index_in(value) for key, value in table.items()}
    text = read_table(directory / "text", None, found, empty=True) if (directory / "text").is_file() else {}
    if not segments and not found:
        found.append(f"{directory}: no utterances")
    if problems is None:
        found.raise_first()

    def utterance(key: str) -> Utterance:
        recording, start, end, stated = segments[key]
        source, piped = sources[recording]
        if not has_audio:
            return Utterance(key, speakers[key], key, None, features=source, text=text.get(key))
        channel = channels.get(key, stated) if piped is None else piped
        return Utterance(key, speakers[key], recording, source, start, end, None, channel, text.get(key))

    usable = (key for key, segment in segments.items() if key in speakers and segment.recording in sources)
    return [utterance(key) for key in sorted(usable, key=by_bytes)]


def find_labels(directory: Path) -> Path | None:
    return next((directory / name for name in LABEL_SOURCES if (directory / name).exists()), None)


def labels_of(directory: Path) -> Path:
    if (source := find_labels(directory)) is None:
        raise InputError(f"{directory}: no labels; add one of {', '.join(LABEL_SOURCES)}")
    return source


def visible_files(folder: Path) -> list[Path]:
    """Every file below `folder`, less hidden ones such as macOS's `._*` and `.DS_Store`."""
    found = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # links may form a loop
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in sorted(folders) if not name.startswith(".") and name != "__MACOSX"]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def table_text(table: Mapping[str, object]) -> str:
    return "".join(f"{key} {table[key]}\n" for key in sorted(table, key=by_bytes))


def write_table(path: str | Path, table: Mapping[str, object]) -> None:
    write_text(path, table_text(table))


def spk2utt_of(utt2spk: Mapping[str, str]) -> dict[str, str]:
    groups = group_by_speaker(sorted(utt2spk, key=by_bytes), utt2spk)
    return {speaker: " ".join(keys) for speaker, keys in groups.items()}


def _by_channel(utterances: Sequence[Utterance]) -> list[Utterance]:
    """A recording of which several channels are used becomes one recording for each."""
    used = Counter(recording for recording, _ in {(u.recording, u.channel) for u in utterances})
    return [u._replace(recording=f"{u.recording}-{u.channel}") if used[u.recording] > 1 else u for u in utterances]


def tables_of(utterances: Sequence[Utterance]) -> dict[str, Mapping[str, object]]:
    """The files that describe `utterances`, to Kaldi too. An empty table stands for one that would contradict them."""
    utterances = _by_channel(utterances)
    utt2spk = {u.id: u.speaker for u in utterances}
    recordings = {u.recording: (u.audio, u.channel) for u in utterances if u.audio}
    cut = any(u.id != u.recording or u.start or u.end is not None for u in utterances)
    tables: dict[str, Mapping[str, object]] = {
        "utt2spk": utt2spk,
        "spk2utt": spk2utt_of(utt2spk),
        "wav.scp": {recording: entry_for_kaldi(*source) for recording, source in recordings.items()},
        "segments": {u.id: f"{u.recording} {u.start} {-1 if u.end is None else u.end}" for u in utterances if cut},
        "utt2channel": {},
    }
    if stored := {u.id: u.features for u in utterances if u.features}:
        tables["feats.scp"] = stored
    if text := {u.id: u.text for u in utterances if u.text is not None}:
        tables["text"] = text
    return tables


def table_file(table: Mapping[str, object]) -> bytes | None:
    return table_text(table).encode(errors="surrogateescape") or None


def write_data_dir(
    directory: Path,
    utterances: Sequence[Utterance],
    others: Mapping[str, bytes | None] | None = None,
    look: Look | None = None,
) -> None:
    """With `others` files, such as labels. An earlier run's labels and transcripts do not stay."""
    files = {name: table_file(table) for name, table in tables_of(utterances).items()} | dict(others or {})
    write_files(directory, files, look or (lambda path: False), stale=("text", "phones.ctm", "phones.text"))
