"""AN4 and speechocean762 as they are distributed, split by speaker as for the figures in the manual."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gslpy.corpora.corpus import PARTS
from gslpy.corpora.options import PUBLISHED
from gslpy.errors import InputError, require_keys
from gslpy.io.datadir import Utterance, write_data_dir
from gslpy.io.protection import keeps_inputs
from gslpy.io.text import read_lines, read_table
from gslpy.options import check_choice

Parts = Mapping[str, Sequence[Utterance]]


def _every(utterances: Sequence[Utterance], step: int, first: int) -> list[Utterance]:
    """Those of every `step`-th speaker, in sorted order."""
    speakers = set(sorted({utterance.speaker for utterance in utterances})[first::step])
    return [utterance for utterance in utterances if utterance.speaker in speakers]


def _utterance(speaker: str, name: str, audio: Sequence[Path], text: str) -> Utterance:
    """The first of `audio` that exists is taken."""
    if (found := next(filter(Path.is_file, audio), None)) is None:
        raise InputError(f"{audio[0]}: no such file")
    return Utterance(f"{speaker}-{name}", speaker, f"{speaker}-{name}", str(found.absolute()), text=text)


def _read_an4(root: Path, part: str) -> list[Utterance]:
    source = root / "etc" / f"an4_{part}.transcription"
    texts = {}
    for line in read_lines(source):
        if not (match := re.fullmatch(r"(?:<s>)?(.*?)(?:</s>)?\s*\((\S+)\)", line.text)):
            raise InputError(f"{line.place}: expected 'WORDS (utterance)', found {line.text[:80]!r}")
        texts[match[2]] = " ".join(match[1].split())
    files = [root / "wav" / line.text for line in read_lines(source.with_suffix(".fileids"))]
    require_keys((file.name for file in files), texts, str(source))
    return [
        _utterance(
            file.parent.name, file.name.split("-")[0], [file.with_suffix(e) for e in (".wav", ".sph")], texts[file.name]
        )
        for file in files
    ]


def _an4(root: Path) -> Parts:
    everyone = _read_an4(root, "train")
    train = _every(everyone, 2, 0)
    return {
        "train": train,
        "train-3min": _every(train, 8, 2),
        "dev": _every(everyone, 6, 1),
        "test": _read_an4(root, "test"),
    }


def _read_speechocean(root: Path, part: str) -> list[Utterance]:
    audio, speakers, texts = (read_table(root / part / name) for name in ("wav.scp", "utt2spk", "text"))
    for table in (speakers, texts):
        require_keys(audio, table, table.name)
    return [_utterance(speakers[key], key, [root / path], texts[key]) for key, path in audio.items()]


def _speechocean(root: Path) -> Parts:
    everyone = _read_speechocean(root, "train")
    test = _read_speechocean(root, "test")
    return {"train": _every(everyone, 3, 0), "dev": _every(everyone, 9, 1), "test": _every(test, 4, 0)}


@keeps_inputs
def split_corpus(name: str, corpus: str | Path, out: str | Path) -> None:
    """Write data directories with a `text` in `out`, for the corpus of that `name`: "an4" or "speechocean"."""
    check_choice("name", name, PUBLISHED)
    corpus, out = Path(corpus), Path(out)
    if out.resolve() == corpus.resolve():
        raise InputError(f"{out}: the output would overwrite the corpus; choose another folder")
    parts = _an4(corpus) if name == "an4" else _speechocean(corpus)
    if empty := [part for part in PARTS if not parts[part]]:
        raise InputError(f"{corpus} has too few speakers: the {empty[0]} set comes out empty")
    for part in filter(parts.__getitem__, parts):
        write_data_dir(out / part, parts[part])
