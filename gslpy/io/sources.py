"""Speech from wherever it is kept: a data directory, Lhotse manifests or a folder of sound files."""

from collections.abc import Sequence
from pathlib import Path

from gslpy.errors import InputError, Problems
from gslpy.io.corpus import Entry
from gslpy.io.datadir import Utterance, read_data_dir, read_sound_folder, write_data_dir, write_table
from gslpy.io.intervals import write_ctm

_MANIFEST_ENDINGS = (".jsonl.gz", ".jsonl", ".json.gz", ".json")


def is_data_dir(path: Path) -> bool:
    return (path / "wav.scp").is_file() or (path / "feats.scp").is_file()


def find_manifests(folder: Path, word: str = "") -> list[Path]:
    """The cuts in `folder`, or else its recordings and supervisions, that have `word` in their names."""
    paths = sorted(p for p in folder.glob("[!.]*") if p.name.endswith(_MANIFEST_ENDINGS) and word in p.name.lower())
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
    if manifests := [path] if path.is_file() else find_manifests(path):
        return [entry.utterance for entry in read_entries_of(manifests)]
    return read_sound_folder(path)


def write_entries(directory: Path, entries: Sequence[Entry]) -> None:
    """A data directory, with `phones.ctm` or `phones.text` if there are labels."""
    utterances = [entry.utterance for entry in entries]
    if any(u.id != u.recording for u in utterances):  # older Kaldi scripts refuse an end of -1 in `segments`
        utterances = [u._replace(end=round(u.start + entry.duration, 8)) for u, entry in zip(utterances, entries)]
    write_data_dir(directory, utterances)
    if entries[0].phones:
        write_ctm(directory / "phones.ctm", ((entry.utterance.id, entry.phones or []) for entry in entries))
    elif entries[0].transcript:
        write_table(directory / "phones.text", {e.utterance.id: " ".join(e.transcript or []) for e in entries})
