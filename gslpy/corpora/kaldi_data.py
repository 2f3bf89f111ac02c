"""Anyone's corpus: train, dev and test, each a Kaldi data directory or Lhotse manifests."""

from pathlib import Path

from gslpy.corpora.corpus import PARTS, Corpus, Description
from gslpy.errors import InputError, Problems
from gslpy.io.corpus import Entry, read_labelled, spell_with, spoken
from gslpy.io.phones import SILENCE, PhoneSet
from gslpy.io.sources import find_manifests, is_data_dir


def _read_part(
    root: Path, part: str, phones: PhoneSet | None, tier: str | None, labels: bool, problems: Problems
) -> list[Entry]:
    if is_data_dir(root / part):
        return read_labelled(root / part, phones, tier, problems, labels)
    if not (manifests := find_manifests(root / part) or find_manifests(root, part)):
        raise InputError(f"{root}: expected {part}/ with wav.scp and utt2spk, or Lhotse manifests named for {part}")
    from gslpy.io.manifests import read_manifests

    entries = read_manifests(manifests, problems)
    if labels and entries and not spoken(entries[0]):
        problems.append(f"{manifests[-1]}: the supervisions have no alignment named phone")
    return entries if labels else [entry._replace(phones=None, transcript=None) for entry in entries]


def read_kaldi_data(root: Path, tier: str | None = None, labels: bool = True) -> Corpus:
    """The classes are those of `phones.txt`, else the training labels, sorted."""
    phones, problems = (PhoneSet.read(root / "phones.txt") if (root / "phones.txt").is_file() else None, Problems())
    parts = {part: _read_part(root, part, phones, tier, labels, problems) for part in PARTS}
    problems.raise_first()
    kinds = {"timed" if e.phones else "untimed" if e.transcript else "none" for part in parts.values() for e in part}
    if len(kinds) > 1:
        raise InputError(f"{root}: some splits have timed labels and others only phones.text; give all the same kind")
    if labels:
        said = {label for entry in parts["train"] for label in spoken(entry)}
        phones = phones or PhoneSet.from_labels(said | ({SILENCE} if kinds == {"untimed"} else set()))
        parts = {part: spell_with(entries, phones, str(root / part), problems) for part, entries in parts.items()}
        problems.raise_first()
    folds = {".": {part: [entry.utterance.id for entry in entries] for part, entries in parts.items()}}
    description = Description(root.resolve().name, False, folds, kinds.pop())
    return Corpus([entry for entries in parts.values() for entry in entries], phones, description)
