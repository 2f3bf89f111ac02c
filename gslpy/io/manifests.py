"""Lhotse manifests, in and out. Importing Lhotse loads torch, so only commands that need it do."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lhotse
from lhotse.supervision import AlignmentItem

from gslpy.errors import InputError, Problems, located
from gslpy.io.corpus import Entry, add_labels
from gslpy.io.datadir import Utterance, anchor, by_bytes
from gslpy.io.intervals import Interval
from gslpy.io.protection import note_input
from gslpy.io.streams import is_pipe, open_output
from gslpy.io.timed_labels import within

_PHONE_ALIGNMENTS = ("phone", "phones", "phoneme", "phonemes")
_SLACK = 0.05  # seconds


def load_manifest(path: Path) -> list[Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    note_input(path)
    try:
        items = list(lhotse.load_manifest(path) or ())
    except Exception as error:  # Lhotse reports damage as assertions and as parser errors of all kinds
        raise InputError(f"{path}: not a Lhotse manifest, or damaged ({str(error)[:200]})") from None
    return items


def save_manifest(path: Path, manifest: Any) -> None:
    with tempfile.TemporaryDirectory(prefix="gslpy-") as scratch, open_output(path) as stream:
        # `open_output` does the compressing, without a time stamp.
        plain = Path(scratch, path.name.removesuffix(".gz"))
        if plain.suffix not in (".jsonl", ".json", ".yaml", ".yml"):
            raise InputError(f"{path}: a manifest's name must end in .jsonl.gz, .jsonl or .json")
        manifest.to_file(plain)
        stream.write(plain.read_bytes())


def write_manifests(folder: Path, entries: Sequence[Entry]) -> None:
    recordings = {}
    supervisions = []
    for utterance, duration, (rate, samples, count), phones, transcript in entries:
        if audio := utterance.audio:
            source = lhotse.AudioSource("command" if is_pipe(audio) else "file", list(range(count)), audio.rstrip("| "))
            recordings[utterance.recording] = lhotse.Recording(
                utterance.recording, [source], rate, samples, samples / rate
            )
        items = [
            AlignmentItem(i.label, round(utterance.start + i.start, 8), round(i.end - i.start, 8)) for i in phones or ()
        ]
        custom = {"features": utterance.features, "phones": transcript}
        supervisions.append(
            lhotse.SupervisionSegment(
                utterance.id,
                utterance.recording,
                utterance.start,
                duration,
                utterance.channel if utterance.channel is not None else 0 if count == 1 else list(range(count)),
                text=utterance.text,
                speaker=utterance.speaker,
                alignment={"phone": items} if items else None,
                custom={name: value for name, value in custom.items() if value} or None,
            )
        )
    save_manifest(folder / "recordings.jsonl.gz", lhotse.RecordingSet.from_recordings(recordings.values()))
    save_manifest(folder / "supervisions.jsonl.gz", lhotse.SupervisionSet.from_segments(supervisions))


def _entry(
    key: str, recording: Any, start: float, duration: float, channel: Any, speaker: str | None, folder: Path
) -> Entry:
    channels = channel if isinstance(channel, list) else [channel]
    source = next((source for source in recording.sources if set(channels) <= set(source.channels)), None)
    changes = {t["name"] if isinstance(t, dict) else type(t).__name__ for t in recording.transforms or ()}
    if source is None or source.type not in ("file", "command") or changes - {"Resample"}:
        raise InputError("its audio is not one plain file or command; write it out first with CutSet.save_audios")
    chosen = source.channels.index(channels[0]) if len(channels) == 1 < len(source.channels) else None
    name = recording.id if len(recording.sources) == 1 else f"{recording.id}-{channels[0]}"
    audio = anchor(str(source.source) + " |" * (source.type == "command"), folder)
    whole = not start and abs(duration - recording.duration) < 1e-4
    speaker, name = ("_".join(str(word).split()) for word in (speaker or name, name))
    if key.split() != [key]:
        raise InputError("Kaldi's keys cannot hold spaces; rename it")
    utterance = Utterance(
        key, speaker, name, audio, start, None if whole else round(start + duration, 8), channel=chosen
    )
    return Entry(utterance, duration, (recording.sampling_rate, recording.num_samples, len(source.channels)))


def _aligned(supervision: Any, start: float) -> list[Interval]:
    """Times from the recording's start, as Lhotse defines them. `start` is the supervision's in that time.

    Items that do not lie in their supervision count from elsewhere: from its own start, as some tools write them,
    or from that of the recording that `save_audios` cut it out of.
    """
    items: Any = next((v for name, v in (supervision.alignment or {}).items() if name.lower() in _PHONE_ALIGNMENTS), [])
    intervals = sorted(Interval(item.start, item.start + item.duration, item.symbol) for item in items)
    if not intervals:
        return []
    first, last = intervals[0].start, intervals[-1].end
    if first >= start - _SLACK and last <= start + supervision.duration + _SLACK:
        shift = 0.0
    elif abs(last - first - supervision.duration) <= _SLACK:
        shift = start - first
    elif first < start - _SLACK and last <= supervision.duration + _SLACK:
        shift = start
    elif last - first > supervision.duration and first <= start + _SLACK:
        shift = 0.0  # the supervision was trimmed, and they were not
    else:
        raise InputError(
            f"the phones, from {first:.2f} to {last:.2f} s, do not lie in their supervision, from {start:.2f} to "
            f"{start + supervision.duration:.2f} s; after save_audios, move each alignment by its cut's old start"
        )
    return [Interval(round(i.start + shift, 8), round(i.end + shift, 8), i.label) for i in intervals]


def _own_supervisions(cut: Any) -> list[Any]:
    """The one that the cut is about comes first. Those that only overlap its speaker's are left out."""

    def claim(s: Any) -> tuple[bool, float, float]:
        return s.id == cut.id, round(min(s.end, cut.duration) - max(s.start, 0), 3), -s.duration

    ranked = sorted(cut.supervisions, key=claim, reverse=True)
    own = [s for s in ranked if s.speaker == ranked[0].speaker]
    return own + [
        s for s in ranked if s not in own and all(min(s.end, o.end) - max(s.start, o.start) < 1e-3 for o in own)
    ]


def _text_of(supervisions: Sequence[Any]) -> str | None:
    """On one line, in order of time. With a part that is unknown, the whole is."""
    if not supervisions or any(supervision.text is None for supervision in supervisions):
        return None
    return " ".join(word for s in sorted(supervisions, key=lambda s: s.start) for word in s.text.split())


def read_manifests(paths: Sequence[Path], problems: Problems) -> list[Entry]:
    """One utterance for each cut; or, given recordings, for each supervision or else each recording."""
    name = str(paths[-1])
    folder = Path(os.path.abspath(paths[0])).parent
    kinds: dict[str, list[Any]] = {}
    for item in (item for path in paths for item in load_manifest(path)):
        kinds.setdefault(type(item).__name__ if not isinstance(item, lhotse.cut.Cut) else "Cut", []).append(item)
    recordings = {recording.id: recording for recording in kinds.get("Recording", ())}
    entries = []
    timed = {}
    for item in kinds.get("Cut") or kinds.get("SupervisionSegment") or kinds.get("Recording") or ():
        with problems.noting(), located(name, item.id):
            if isinstance(item, lhotse.Recording):
                entries.append(_entry(item.id, item, 0, item.duration, item.channel_ids, None, folder))
                continue
            is_cut = isinstance(item, lhotse.cut.Cut)
            supervisions = _own_supervisions(item) if is_cut else [item]
            custom = {} if is_cut else item.custom or {}
            recording = getattr(item, "recording", None) if is_cut else recordings.get(item.recording_id)
            speaker = supervisions[0].speaker if supervisions else None
            if recording is not None:
                entry = _entry(item.id, recording, item.start, item.duration, item.channel, speaker, folder)
            elif "features" in custom:
                entry = Entry(
                    Utterance(item.id, str(speaker), item.id, None, features=custom["features"]), item.duration
                )
            else:
                raise InputError("it has no recording of its own; give the recordings too, or unmixed cuts")
            utterance = entry.utterance._replace(text=_text_of(supervisions))
            entries.append(entry._replace(utterance=utterance, transcript=custom.get("phones")))
            offset = item.start if is_cut else 0
            if intervals := [i for s in supervisions for i in _aligned(s, offset + s.start)]:
                # A cut may take part of its labels. A supervision's labels must fit it, so they are not clipped.
                timed[item.id] = within(intervals, item.start, item.duration if is_cut else float("inf"))
    if len({entry.utterance.id for entry in entries}) < len(entries) or not (entries or problems):
        problems.append(f"{name}: some ids occur twice" if entries else f"{name}: no cuts or recordings")
    entries.sort(key=lambda entry: by_bytes(entry.utterance.id))
    return add_labels(entries, timed, name, problems) if timed else entries
