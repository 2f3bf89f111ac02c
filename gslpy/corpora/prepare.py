"""From a corpus to Lhotse manifests, and from those to the data directories of each fold."""

from pathlib import Path
from typing import Any

from gslpy.corpora.corpus import Corpus, Description, check_folds
from gslpy.corpora.kaldi_data import read_kaldi_data
from gslpy.corpora.options import CorpusOptions
from gslpy.corpora.timit import read_sample, read_timit
from gslpy.corpora.tones import read_tone_corpus
from gslpy.errors import InputError
from gslpy.io.datadir import find_labels
from gslpy.io.folders import OutputFolder
from gslpy.io.manifests import write_manifests
from gslpy.io.protection import keeps_inputs
from gslpy.io.sources import find_manifests, read_entries_of, write_entries
from gslpy.options import parsed


def _generated(options: CorpusOptions, folder: Path) -> Corpus:
    from gslpy.corpora.synthetic import generate_contours, generate_phones

    if options.corpus:
        raise InputError("the synthetic recipe generates its corpus; drop --corpus, or choose another --recipe")
    (generate_phones if options.layout == "synthetic" else generate_contours)(folder)
    corpus = read_kaldi_data(folder) if options.layout == "synthetic" else read_tone_corpus(folder)
    return corpus._replace(description=corpus.description._replace(title="SYNTHETIC audio, not speech", synthetic=True))


def _read(options: CorpusOptions, labels: bool, require_labels: bool) -> Corpus:
    if options.corpus is None:
        raise InputError(f"the {options.layout} recipe needs --corpus")
    root = Path(options.corpus)
    if not root.is_dir():
        raise InputError(f"--corpus {root}: no such folder")
    if options.layout == "kaldi-data":
        labels = labels and (require_labels or find_labels(root / "train") is not None)
        return read_kaldi_data(root, options.tier, labels)
    if options.layout == "timit":
        return read_timit(root, options.split)
    return read_sample(root) if options.layout == "timit-sample" else read_tone_corpus(root)


@keeps_inputs
def prepare_corpus(out: str | Path, *, labels: bool = True, require_labels: bool = True, **options: Any) -> None:
    """Write `recordings.jsonl.gz`, `supervisions.jsonl.gz`, `phones.txt` and `corpus.json`, after every check.

    `labels` says whether phone labels are read, and `require_labels` whether a corpus without any is an error.
    """
    settings = parsed(CorpusOptions, options)
    out = Path(out)
    if "synthetic" in settings.layout:
        corpus = _generated(settings, out / settings.layout)
    else:
        corpus = _read(settings, labels, require_labels)
    check_folds(corpus, disjoint_speakers="tones" not in settings.layout)
    names = ["recordings.jsonl.gz", "supervisions.jsonl.gz", "corpus.json"] + ["phones.txt"] * bool(corpus.phones)
    # The first release listed no files, but always wrote a description.
    folder = OutputFolder(out, lambda path: bool(Description.read(out / "corpus.json")))
    with folder.writing(names, stale=["phones.txt"]):
        write_manifests(out, corpus.entries)
        if corpus.phones:
            corpus.phones.write(out / "phones.txt")
        corpus.description.write(out / "corpus.json")


@keeps_inputs
def make_data_dirs(manifests: list[str | Path], out: str | Path) -> None:
    """One data directory; or, for a prepared corpus's folder, `all` and one for each part of each fold."""
    paths = [Path(name) for name in manifests]
    folder = paths[0] if len(paths) == 1 and paths[0].is_dir() else None
    if folder and not (paths := find_manifests(folder)):
        raise InputError(f"{folder}: no Lhotse cuts, recordings or supervisions")
    entries = read_entries_of(paths)
    if folder is None or not (folder / "corpus.json").is_file():
        write_entries(Path(out), entries)
        return
    for name, keys in Description.read(folder / "corpus.json").data_dirs().items():
        wanted = set(keys)
        own = [entry for entry in entries if entry.utterance.id in wanted or name == "all"]
        write_entries(Path(out, name), own)
