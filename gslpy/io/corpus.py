"""Labelled utterances, as they are found in a data directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gslpy.errors import Problems, located, require_keys
from gslpy.io.archive import Archive, read_entries
from gslpy.io.audio import SAMPLE_RATE, Sounds
from gslpy.io.datadir import Utterance, labels_of, read_data_dir
from gslpy.io.framing import Repairs, count_frames, fill_intervals, frames_duration, frames_to_intervals
from gslpy.io.intervals import Interval, find_label_files, read_ctm, read_intervals
from gslpy.io.labels import fit_alignments
from gslpy.io.options import FramingOptions
from gslpy.io.phones import PhoneSet
from gslpy.io.text import read_table


class Entry(NamedTuple):
    """An utterance with its length and labels. Times in `phones` count from the utterance's start."""

    utterance: Utterance
    duration: float
    sound: tuple[int, int, int] = (SAMPLE_RATE, 0, 1)  # the recording's rate, samples and channels
    phones: list[Interval] | None = None
    transcript: list[str] | None = None  # phones without times


def measure(utterances: Sequence[Utterance], problems: Problems) -> list[Entry]:
    """Open each recording, or each stored feature matrix, for its length."""
    entries = []
    sounds = Sounds()
    if stored := {u.id: u.features for u in utterances if u.features}:
        with problems.noting():
            features = read_entries(stored, "feats.scp")
            entries = [Entry(u, frames_duration(features.shape(u.id)[0])) for u in utterances]
        return entries
    for utterance in utterances:
        with problems.noting(), located(f"utterance {utterance.id}"):
            sound = sounds.open(str(utterance.audio))
            shape = sound.rate, sound.samples, sound.channels
            entries.append(Entry(utterance, utterance.duration_within(sound.duration), shape))
    return entries


def within(intervals: Sequence[Interval], start: float, duration: float) -> list[Interval]:
    """The part of a recording's labels that one segment covers, in the segment's own time."""
    inside = (i for i in intervals if i.end > start and i.start < start + duration)
    return [Interval(max(i.start - start, 0), min(i.end - start, duration), i.label) for i in inside]


def add_labels(
    entries: Sequence[Entry], timed: dict[str, list[Interval]], name: str, problems: Problems
) -> list[Entry]:
    """Attach labels given by utterance, or by recording, and check them against the lengths."""
    labelled = []
    repairs = Repairs()
    with problems.noting():
        require_keys((e.utterance.id for e in entries if e.utterance.recording not in timed), timed, name)
    for entry in entries:
        key, recording = entry.utterance.id, entry.utterance.recording
        if key in timed or recording in timed:
            with problems.noting(), located(name, key):
                own = timed[key] if key in timed else within(timed[recording], entry.utterance.start, entry.duration)
                labelled.append(entry._replace(phones=fill_intervals(own, entry.duration, repairs)))
    repairs.report()
    return labelled


def _read_timed(
    source: Path, entries: Sequence[Entry], phones: PhoneSet | None, tier: str | None, problems: Problems
) -> dict[str, list[Interval]]:
    if source.name == "phones.ctm":
        return read_ctm(source)
    if source.name == "ali.ark":
        rows = {entry.utterance.id: count_frames(entry.duration) for entry in entries}
        known = phones is not None
        frames = fit_alignments(
            Archive(source, True), rows, len(phones) if phones else None, FramingOptions(), int(known)
        )
        names = phones.names if phones else range(1 + max(int(labels.max(initial=0)) for labels in frames.values()))
        return {key: frames_to_intervals(labels, names) for key, labels in frames.items()}
    files = find_label_files(source)
    timed = {}
    for utterance, _, (rate, _, _), _, _ in entries:
        key = utterance.id if utterance.id in files else utterance.recording
        if key in files and key not in timed:
            with problems.noting():
                timed[key] = read_intervals(files[key], tier, rate)
    return timed


def read_labelled(
    directory: Path, phones: PhoneSet | None, tier: str | None, problems: Problems, labels: bool = True
) -> list[Entry]:
    """A data directory with the first of `LABEL_SOURCES` that it has, or without `labels` none."""
    entries = measure(read_data_dir(directory, problems), problems)
    if not labels or not entries:
        return entries
    with problems.noting():
        source = labels_of(directory)
        if source.name != "phones.text":
            return add_labels(entries, _read_timed(source, entries, phones, tier, problems), str(source), problems)
        table = read_table(source)
        require_keys((entry.utterance.id for entry in entries), table, table.name)
        return [entry._replace(transcript=table[entry.utterance.id].split()) for entry in entries]
    return []


def spoken(entry: Entry) -> list[str]:
    return entry.transcript or [interval.label for interval in entry.phones or ()]


def spell_with(entries: Sequence[Entry], phones: PhoneSet, name: str, problems: Problems) -> list[Entry]:
    """Respell every label as the phone set has it."""
    names = (*phones.names, "<unscored>")
    respelled = []
    for entry in entries:
        with problems.noting(), located(name, entry.utterance.id):
            labels = [names[column] for column in phones.columns(spoken(entry))]
            if entry.phones:
                entry = entry._replace(phones=[i._replace(label=label) for i, label in zip(entry.phones, labels)])
            respelled.append(entry._replace(transcript=labels) if entry.transcript else entry)
    return respelled
