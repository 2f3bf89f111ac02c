"""A folder of sound files with ToBI tones, for the prosody task."""

from pathlib import Path

from gslpy.corpora.corpus import Corpus, Description
from gslpy.errors import InputError, Problems, require_keys
from gslpy.io.corpus import measure
from gslpy.io.datadir import Utterance
from gslpy.io.intervals import TONE_SUFFIXES, find_label_files
from gslpy.io.sound_folder import name_of_file, read_sound_folder

_MOST_LEFT_OUT = 12  # utterances; a larger corpus is cut into `_FOLDS` folds instead
_FOLDS = 5


def read_tone_corpus(root: Path) -> Corpus:
    """Leave one utterance out: each is tested once, with the next as dev and the rest for training."""
    files, utterances = find_label_files(root, TONE_SUFFIXES), []
    if not files:
        raise InputError(f"{root}: no .tone files or TextGrids; without --corpus, the task runs on generated contours")
    for found in read_sound_folder(root):
        key = name_of_file(Path(str(found.audio)).stem)
        utterances.append(Utterance(key, found.speaker, key, found.audio))
    keys, problems = sorted(u.id for u in utterances), Problems()
    require_keys(keys, files, f"{root} (.tone or .TextGrid files)")
    if len(keys) < 3:
        raise InputError(f"{root}: {len(keys)} utterance(s), but training, dev and test need one each")
    entries = measure(utterances, problems)
    problems.raise_first()
    count, folds = len(keys) if len(keys) <= _MOST_LEFT_OUT else _FOLDS, {}
    for fold in range(count):
        test, dev = keys[fold::count], keys[(fold + 1) % count :: count]
        folds[f"fold{fold}"] = {"train": sorted(set(keys) - {*test, *dev}), "dev": dev, "test": test}
    return Corpus(entries, None, Description(root.resolve().name, False, folds, "none", targets=str(root.absolute())))
