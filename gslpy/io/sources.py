"""Speech from wherever it is kept: a data directory, Lhotse manifests, or sound files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gslpy.errors import InputError, Problems, first_few
from gslpy.io.corpus import Entry
from gslpy.io.datadir import Utterance, read_data_dir, table_file, table_text, write_data_dir
from gslpy.io.label_files import ctm_lines, is_written_ctm
from gslpy.io.sound_folder import is_sound, read_sound_file, read_sound_folder, with_transcripts

MANIFEST_ENDINGS = (".jsonl.gz", ".jsonl", ".json.gz", ".json")


def is_data_dir(path: Path) -> bool:
    return (path / "wav.scp").is_file() or (path / "feats.scp").is_file()


def find_manifests(folder: Path, word: str = "") -> list[Path]:
    """The cuts in `folder`, or else its recordings and supervisions, that have `word` in their names."""
    paths = sorted(p for p in folder.glob("[!.]*") if p.name.endswith(MANIFEST_ENDINGS) and word in p.name.lower())
    found = {kind: [p for p in paths if kind in p.name.lower()] for kind in ("cuts", "recordings", "supervisions")}
    for kind in ["cuts"] if found["cuts"] else found:
        if len(found[kind]) > 1:
            raise InputError(f"{folder}: both {found[kind][0].name} and {found[kind][1].name} could be the {kind}")
    return found["cuts"] or found["recordings"] + found["supervisions"]


def read_entries_of(manifests: Sequence[Path]) -> list[Entry]:
    from gslpy.io.manifests import read_manifests

    problems = Problems()
    entries = read_manifests(manifests, problems)
    problems.raise_first()
    return entries


def read_utterances(path: Path) -> list[Utterance]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if is_data_dir(path):
        return read_data_dir(path)
    if path.is_file() and not path.name.endswith(MANIFEST_ENDINGS) and is_sound(path):
        return read_sound_file(path)
    if manifests := [path] if path.is_file() else find_manifests(path):
        return [entry.utterance for entry in read_entries_of(manifests)]
    return read_sound_folder(path)


def read_transcribed(path: Path) -> list[Utterance]:
    """Each must have its text, though that may be empty."""
    utterances = read_utterances(path)
    if path.is_dir() and not is_data_dir(path) and not find_manifests(path):
        utterances = with_transcripts(utterances, path)
    if missing := [utterance.id for utterance in utterances if utterance.text is None]:
        raise InputError(
            f"{path}: {len(missing)} utterance(s) have no transcript: {first_few(missing)}; give a data directory with "
            "a `text`, supervisions with their text, or a folder with a .txt or .lab beside each sound file"
        )
    return utterances


def write_entries(directory: Path, entries: Sequence[Entry]) -> None:
    """A data directory, with `phones.ctm` or `phones.text` if there are labels."""
    utterances = [entry.utterance for entry in entries]
    if any(u.id != u.recording for u in utterances):  # older Kaldi scripts refuse an end of -1 in `segments`
        utterances = [u._replace(end=round(u.start + entry.duration, 8)) for u, entry in zip(utterances, entries)]
    labels = {}
    if entries[0].phones:
        labels["phones.ctm"] = b"".join(ctm_lines((entry.utterance.id, entry.phones or []) for entry in entries))
    elif entries[0].transcript:
        labels["phones.text"] = table_text({e.utterance.id: " ".join(e.transcript or []) for e in entries}).encode()

    def is_format1(path: Path) -> bool:
        """What the first release wrote for the same utterances, where that differs from today's."""
        if path.name == "phones.ctm":
            return is_written_ctm(path)
        tables: dict[str, dict[str, Any]] = {
            "wav.scp": {u.recording: u.audio for u in utterances},
            "segments": {u.id: f"{u.recording} {u.start} {-1 if u.end is None else u.end}" for u in utterances},
            "utt2channel": {u.id: u.channel for u in utterances if u.channel is not None},
        }
        return path.read_bytes() == table_file(tables.get(path.name, {}))

    write_data_dir(directory, utterances, labels, is_format1)
