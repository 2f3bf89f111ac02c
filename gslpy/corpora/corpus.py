"""A corpus as the recipe sees it: labelled utterances, their phones, and folds of train, dev and test."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gslpy.errors import InputError, first_few
from gslpy.io.streams import write_text
from gslpy.io.text import read_text

if TYPE_CHECKING:  # run.sh reads a description without loading NumPy
    from gslpy.io.corpus import Entry
    from gslpy.io.phones import PhoneSet

PARTS = ("train", "dev", "test")
FORMAT_VERSION = 1
Folds = dict[str, dict[str, list[str]]]  # utterances by fold and part; the only fold of a plain split is "."


class Description(NamedTuple):
    """`corpus.json`, which stands beside the manifests."""

    title: str
    synthetic: bool
    folds: Folds
    labels: str  # "timed", "untimed" or "none"
    credit: str = ""
    targets: str | None = None  # a folder of tones or articulograph tracks, or an archive

    def data_dirs(self) -> dict[str, list[str]]:
        """The utterances of each data directory, by its path. `all` stands for every utterance, and lists none."""
        return {"all": []} | {f"{fold}/{part}": parts[part] for fold, parts in self.folds.items() for part in PARTS}

    def write(self, path: Path) -> None:
        write_text(path, json.dumps({"format": FORMAT_VERSION, **self._asdict()}, indent=1) + "\n")

    @classmethod
    def read(cls, path: Path) -> Description:
        try:
            fields = json.loads(read_text(path))
            if fields.pop("format") > FORMAT_VERSION:
                raise InputError("written by a newer gslpy")
            return cls(**fields)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: {error}; run stage 0 first") from None


class Corpus(NamedTuple):
    entries: list[Entry]
    phones: PhoneSet | None
    description: Description


def split_by_speaker(entries: list[Entry], speakers: dict[str, set[str]]) -> dict[str, list[str]]:
    return {part: [e.utterance.id for e in entries if e.utterance.speaker in speakers[part]] for part in PARTS}


def check_folds(corpus: Corpus, disjoint_speakers: bool = True) -> None:
    utterances = [entry.utterance for entry in corpus.entries]
    for parts in corpus.description.folds.values():
        if empty := [part for part in PARTS if not parts[part]]:
            raise InputError(f"{corpus.description.title}: the {empty[0]} set comes out empty")
    if twice := [key for key, count in Counter(u.id for u in utterances).items() if count > 1]:
        raise InputError(f"{len(twice)} utterance(s) are in two splits: {first_few(twice)}")
    audio = {u.recording: u.audio for u in utterances}
    if clashing := sorted({u.recording for u in utterances if audio[u.recording] != u.audio}):
        raise InputError(f"recording id(s) name different audio in different splits: {first_few(clashing)}")
    if len({u.audio is None for u in utterances}) > 1:
        raise InputError("some splits have audio and others only feats.scp; their features would not match")
    utt2spk = {u.id: u.speaker for u in utterances}
    for parts in corpus.description.folds.values() if disjoint_speakers else ():
        seen = Counter(speaker for keys in parts.values() for speaker in sorted({utt2spk[key] for key in keys}))
        if shared := [speaker for speaker, count in seen.items() if count > 1]:
            raise InputError(f"{len(shared)} speaker(s) are in two of train, dev and test: {first_few(shared)}")
