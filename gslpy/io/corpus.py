"""Labelled utterances, as they are found in a data directory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gslpy.compute.threads import parallel_map
from gslpy.errors import InputError, Problems, located, require_keys
from gslpy.io.archive import Archive, read_entries
from gslpy.io.audio import SAMPLE_RATE, Sound
from gslpy.io.datadir import Segment, Utterance, labels_of, read_data_dir
from gslpy.io.framing import (
    Repairs,
    check_time_unit,
    count_frames,
    fill_intervals,
    frames_duration,
    frames_to_intervals,
)
from gslpy.io.intervals import Interval, find_label_files, read_ctm, read_intervals
from gslpy.io.labels import fit_alignments
from gslpy.io.options import FramingOptions
from gslpy.io.phones import SILENCE, UNSCORED_NAME, PhoneSet
from gslpy.io.text import read_table
from gslpy.io.timed_labels import Layout, by_utterance
from gslpy.progress import progress


class Entry(NamedTuple):
    """An utterance with its length and labels. Times in `phones` count from the utterance's start."""

    utterance: Utterance
    duration: float
    sound: tuple[int, int, int] = (SAMPLE_RATE, 0, 1)  # the recording's rate, samples and channels
    phones: list[Interval] | None = None
    transcript: list[str] | None = None  # phones without times


def measure(utterances: Sequence[Utterance], problems: Problems) -> list[Entry]:
    """Decode each recording, or open each stored feature matrix, for its length."""
    if stored := {u.id: u.features for u in utterances if u.features}:
        with problems.noting():
            features = read_entries(stored, "feats.scp")
            return [Entry(u, frames_duration(features.shape(u.id)[0])) for u in utterances]
        return []

    def shape_of(audio: str) -> tuple[int, int, int] | InputError | OSError:
        try:
            sound = Sound(audio)
        except (InputError, OSError) as error:
            return error
        return sound.rate, sound.samples, sound.channels

    sources = list(dict.fromkeys(str(utterance.audio) for utterance in utterances))
    shapes = dict(zip(sources, progress(parallel_map(shape_of, sources), len(sources), "reading audio")))
    entries = []
    for utterance in utterances:
        with problems.noting(), located(f"utterance {utterance.id}"):
            if isinstance(shape := shapes[str(utterance.audio)], Exception):
                raise shape
            entries.append(Entry(utterance, utterance.duration_within(shape[1] / shape[0]), shape))
    return entries


def add_labels(
    entries: Sequence[Entry], timed: Mapping[str, list[Interval]], name: str, problems: Problems
) -> list[Entry]:
    """Attach each utterance's labels, and check them against its length."""
    labelled = []
    repairs = Repairs()
    with problems.noting():
        require_keys((entry.utterance.id for entry in entries), timed, name)
    with problems.noting(), located(name):
        check_time_unit(timed, {entry.utterance.id: entry.duration for entry in entries})
    for entry in entries:
        if (key := entry.utterance.id) in timed:
            with problems.noting(), located(name, key):
                labelled.append(entry._replace(phones=fill_intervals(timed[key], entry.duration, repairs)))
    repairs.report()
    return labelled


def _read_timed(
    source: Path, entries: Sequence[Entry], phones: PhoneSet | None, tier: str | None, problems: Problems
) -> dict[str, list[Interval]]:
    if source.name == "ali.ark":
        rows = {entry.utterance.id: count_frames(entry.duration) for entry in entries}
        first = phones.first_id if phones else 0
        frames = fit_alignments(Archive(source, True), rows, len(phones) if phones else None, FramingOptions(), first)
        names = phones.names if phones else range(frames.columns_used)
        return {key: frames_to_intervals(labels, names) for key, labels in frames.items()}
    layout = Layout.of([source.parent])
    # Each segment's end and channel are known by now. A corpus without audio has only its `segments` to go by.
    measured = {
        u.id: Segment(u.recording, u.start, u.start + length, u.channel) for u, length, *_ in entries if u.audio
    }
    layout = layout._replace(segments={**layout.segments, **measured})
    keys = [entry.utterance.id for entry in entries]
    if source.name == "phones.ctm":
        by_channel = read_ctm(source)
        with located(source):
            return by_utterance(by_channel, layout, keys)
    files = find_label_files(source)
    timed = {}
    for utterance, _, (rate, _, _), _, _ in entries:
        name = next((name for name in layout.names(utterance.id) if name in files), None)
        if name is not None and name not in timed:
            with problems.noting():
                timed[name] = {"": read_intervals(files[name], tier, rate)}
    return by_utterance(timed, layout, keys)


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
        table = read_table(source, empty=True)
        require_keys((entry.utterance.id for entry in entries), table, table.name)
        return [entry._replace(transcript=table[entry.utterance.id].split() or [SILENCE]) for entry in entries]
    return []


def spoken(entry: Entry) -> list[str]:
    return entry.transcript or [interval.label for interval in entry.phones or ()]


def spell_with(entries: Sequence[Entry], phones: PhoneSet, name: str, problems: Problems) -> list[Entry]:
    """Respell every label as the phone set has it."""
    names = (*phones.names, UNSCORED_NAME)
    respelled = []
    for entry in entries:
        with problems.noting(), located(name, entry.utterance.id):
            labels = [names[column] for column in phones.columns(spoken(entry))]
            if entry.phones:
                entry = entry._replace(phones=[i._replace(label=label) for i, label in zip(entry.phones, labels)])
            respelled.append(entry._replace(transcript=labels) if entry.transcript else entry)
    return respelled
