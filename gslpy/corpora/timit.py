"""TIMIT, and the 16-speaker sample of it that NLTK distributes."""

import re
from pathlib import Path

import numpy as np

from gslpy.corpora.corpus import Corpus, Description, split_by_speaker
from gslpy.errors import InputError, Problems, first_few
from gslpy.io.corpus import Entry, add_labels, measure, spell_with
from gslpy.io.datadir import Utterance, visible_files
from gslpy.io.intervals import read_phn
from gslpy.io.phones import TIMIT_48, PhoneSet
from gslpy.io.text import read_text

_CREDIT = "TIMIT: Garofolo et al., © 1993 Trustees of the University of Pennsylvania."
_PHONES = PhoneSet(TIMIT_48)
_SAMPLE_SPEAKERS = 16
_PAPER_DEV_SHARE = 144 / 462
CORE_TEST = frozenset(
    "fdhc0 felc0 fjlm0 fmgd0 fmld0 fnlp0 fpas0 fpkt0 mbpm0 mcmj0 mdab0 mgrt0 mjdh0 mjln0 mjmp0 mklt0 "  # noqa: SIM905
    "mlll0 mlnt0 mnjm0 mpam0 mtas1 mtls0 mwbt0 mwew0".split()
)
KALDI_DEV = frozenset(
    "fadg0 faks0 fcal1 fcmh0 fdac1 fdms0 fdrw0 fedw0 fgjd0 fjem0 fjmg0 fjsj0 fkms0 fmah0 fmml0 fnmr0 frew0 "  # noqa: SIM905
    "fsem0 majc0 mbdg0 mbns0 mbwm0 mcsh0 mdlf0 mdls0 mdvc0 mers0 mgjf0 mglb0 mgwt0 mjar0 mjfc0 mjsw0 mmdb1 "
    "mmdm2 mmjr0 mmwh0 mpdf0 mrcs0 mreb0 mrjm4 mrjr0 mroa0 mrtk0 mrws1 mtaa0 mtdt0 mteb0 mthc0 mwjg0".split()
)


def _scan(root: Path) -> dict[Path, dict[str, dict[str, Path]]]:
    """Each speaker's folder, sentence and ending. SA sentences, which every speaker read, are left out."""
    speakers: dict[Path, dict[str, dict[str, Path]]] = {}
    for path in visible_files(root):
        if match := re.fullmatch(r"(s[ix]\d+)\.(phn|txt|wav|wav\.wav|sph)", path.name.lower()):
            speakers.setdefault(path.parent, {}).setdefault(match[1], {})[match[2]] = path.absolute()
    if not speakers:
        raise InputError(
            f"{root}: no TIMIT files (such as si1027.phn) below it; for data directories use --recipe kaldi-data"
        )
    return speakers


def _speaker(folder: Path) -> str:
    return folder.name.lower().rpartition("-")[2]


def _sentence(path: Path | None) -> str | None:
    """The words of a `.txt` file, which follow its first and last sample."""
    return None if path is None else " ".join(read_text(path).split()[2:])


def _read(speakers: dict[Path, dict[str, dict[str, Path]]], root: Path) -> list[Entry]:
    problems = Problems()
    utterances = []
    timed = {}
    for folder, sentences in speakers.items():
        for sentence, files in sorted(sentences.items()):
            key = f"{_speaker(folder)}_{sentence}"
            audio = next((files[ending] for ending in ("wav.wav", "wav", "sph") if ending in files), None)
            with problems.noting():
                if audio is None or "phn" not in files:
                    raise InputError(f"{folder}: {sentence} has no {'.phn labels' if audio else 'audio'}")
                if key in timed:
                    raise InputError(f"{root}: speaker {_speaker(folder)} occurs twice; point --corpus at one copy")
                timed[key] = read_phn(files["phn"])
                utterances.append(Utterance(key, _speaker(folder), key, str(audio), text=_sentence(files.get("txt"))))
    entries = add_labels(measure(sorted(utterances), problems), timed, str(root), problems)
    entries = spell_with(entries, _PHONES, str(root), problems)
    problems.raise_first()
    return entries


def is_sample(root: Path) -> bool:
    return len(list(root.glob("dr?-*/s[ix]*.phn"))) == len(list(root.glob("dr?-*/s[ix]*.wav"))) == 8 * _SAMPLE_SPEAKERS


def read_sample(root: Path) -> Corpus:
    """Four folds. Each tests on four speakers, tunes on two and trains on ten; every speaker is tested once."""
    found = _scan(root)
    if len(found) != _SAMPLE_SPEAKERS:
        raise InputError(
            f"{root}: {len(found)} speakers, but the sample has 16; for the full corpus use --recipe timit"
        )
    entries = _read(found, root)
    names = [_speaker(folder) for folder in sorted(found, key=lambda f: f.name.lower())]
    folds = {}
    for fold in range(4):
        test, dev = ({names[(2 * fold + n) % 16] for n in offsets} for offsets in ((0, 1, 8, 9), (2, 11)))
        folds[f"fold{fold}"] = split_by_speaker(entries, {"train": set(names) - test - dev, "dev": dev, "test": test})
    return Corpus(
        entries, _PHONES, Description("the TIMIT sample (16 speakers, four folds)", False, folds, "timed", _CREDIT)
    )


def read_timit(root: Path, split: str) -> Corpus:
    """The paper's split holds dev out of TRAIN, by speaker. Kaldi's takes 50 speakers of TEST."""
    found = _scan(root)
    subsets = {folder: folder.parent.parent.name.lower() for folder in found}
    train = sorted({_speaker(folder) for folder in found if subsets[folder] == "train"})
    wanted = CORE_TEST | (KALDI_DEV if split == "kaldi" else set())
    if missing := sorted(wanted - {_speaker(folder) for folder in found if subsets[folder] == "test"}):
        raise InputError(f"{root}: expected TRAIN/ and TEST/ below it, but TEST lacks speakers {first_few(missing)}")
    held_out = np.random.RandomState(0).permutation(train)[: round(len(train) * _PAPER_DEV_SHARE)]
    dev = set(KALDI_DEV if split == "kaldi" else held_out.tolist())
    entries = _read({f: files for f, files in found.items() if subsets[f] == "train" or _speaker(f) in wanted}, root)
    parts = split_by_speaker(entries, {"train": set(train) - dev, "dev": dev, "test": set(CORE_TEST)})
    title = "TIMIT (Kaldi's split)" if split == "kaldi" else "TIMIT (the paper's split)"
    return Corpus(entries, _PHONES, Description(title, False, {".": parts}, "timed", _CREDIT))
