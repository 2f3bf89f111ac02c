"""From a corpus to Lhotse manifests, and from those to the data directories of each fold."""

from pathlib import Path

from gslpy.corpora.corpus import Corpus, Description, check_folds
from gslpy.corpora.kaldi_data import read_kaldi_data
from gslpy.corpora.options import CorpusOptions
from gslpy.corpora.timit import read_sample, read_timit
from gslpy.corpora.tones import read_tone_corpus
from gslpy.errors import InputError
from gslpy.io.manifests import write_manifests
from gslpy.io.sources import find_manifests, read_entries_of, write_entries


def _generated(options: CorpusOptions, folder: Path) -> Corpus:
    from gslpy.corpora.synthetic import generate_contours, generate_phones

    if options.corpus:
        raise InputError("the synthetic recipe generates its corpus; drop --corpus, or choose another --recipe")
    (generate_phones if options.layout == "synthetic" else generate_contours)(folder)
    corpus = read_kaldi_data(folder) if options.layout == "synthetic" else read_tone_corpus(folder)
    return corpus._replace(description=corpus.description._replace(title="SYNTHETIC audio, not speech", synthetic=True))


def _read(options: CorpusOptions, labels: bool) -> Corpus:
    if options.corpus is None:
        raise InputError(f"the {options.layout} recipe needs --corpus")
    root = Path(options.corpus)
    if not root.is_dir():
        raise InputError(f"--corpus {root}: no such folder")
    if options.layout == "kaldi-data":
        return read_kaldi_data(root, options.tier, labels)
    if options.layout == "timit":
        return read_timit(root, options.split)
    return read_sample(root) if options.layout == "timit-sample" else read_tone_corpus(root)


def prepare_corpus(options: CorpusOptions, out: Path, labels: bool = True) -> None:
    """Write `recordings.jsonl.gz`, `supervisions.jsonl.gz`, `phones.txt` and `corpus.json`, after every check."""
    corpus = _generated(options, out / options.layout) if "synthetic" in options.layout else _read(options, labels)
    check_folds(corpus, disjoint_speakers="tones" not in options.layout)
    write_manifests(out, corpus.entries)
    if corpus.phones:
        corpus.phones.write(out / "phones.txt")
    corpus.description.write(out / "corpus.json")


def make_data_dirs(manifests: list[Path], out: Path) -> None:
    """One data directory; or, for a prepared corpus, `all` and one for each part of each fold."""
    folder = manifests[0] if len(manifests) == 1 and manifests[0].is_dir() else None
    paths = find_manifests(folder) if folder else manifests
    if not paths:
        raise InputError(f"{folder}: no Lhotse cuts, recordings or supervisions")
    entries = read_entries_of(paths)
    if folder is None or not (folder / "corpus.json").is_file():
        write_entries(out, entries)
        return
    write_entries(out / "all", entries)
    for fold, parts in Description.read(folder / "corpus.json").folds.items():
        for part, keys in parts.items():
            wanted = set(keys)
            write_entries(out / fold / part, [entry for entry in entries if entry.utterance.id in wanted])
