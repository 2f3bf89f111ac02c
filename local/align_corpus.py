#!/usr/bin/env python3
"""Turn English speech with word transcripts into labelled data directories, by forced alignment."""

import logging
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np

from gslpy.compute.threads import thread_count
from gslpy.corpora.corpus import PARTS
from gslpy.errors import InputError, first_few, require_keys
from gslpy.io.audio import Sound
from gslpy.io.datadir import Utterance, read_data_dir, table_text, visible_files, write_data_dir
from gslpy.io.intervals import Interval
from gslpy.io.label_files import ctm_lines
from gslpy.io.phones import SILENCE
from gslpy.io.sound_folder import read_sound_folder
from gslpy.io.sources import is_data_dir
from gslpy.io.text import read_lines, read_table
from gslpy.progress import progress

log = logging.getLogger("gslpy")


def read_corpus(corpus: Path) -> tuple[list[Utterance], dict[str, str]]:
    """A data directory with `text`, or LibriSpeech's folders of audio and `*.trans.txt`."""
    if is_data_dir(corpus):
        return read_data_dir(corpus), read_table(corpus / "text")

    def padded(key: str) -> str:
        """Speakers of equal width, so that sorting by utterance sorts by speaker, as Kaldi demands."""
        return re.sub(r"^\d+", lambda number: number[0].zfill(4), key)

    files = [path for path in visible_files(corpus) if path.name.endswith(".trans.txt")]
    text = {padded(key): words for path in files for key, words in read_table(path).items()}
    keys = {padded(Path(str(u.audio)).stem): u.audio for u in read_sound_folder(corpus)}
    return [Utterance(key, key.split("-")[0], key, audio) for key, audio in sorted(keys.items())], text


@cache
def _decoder() -> Any:
    try:
        import pocketsphinx
    except ImportError:
        raise InputError("alignment needs an extra: local/install.sh align, or pip install pocketsphinx") from None
    return pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL")


def align(utterance: Utterance, transcript: str) -> list[Interval] | str:
    """The phones, or the reason why there are none."""
    decoder, words = _decoder(), re.findall(r"[\w']+", transcript.lower().replace("’", "'"))
    if unknown := [word for word in words if decoder.lookup_word(word) is None]:
        return f"not in the dictionary: {first_few(unknown)}"
    samples = Sound(str(utterance.audio)).read(utterance.start, utterance.end, utterance.channel)
    raw = np.clip(samples, -32768, 32767).astype("<i2").tobytes()
    decoder.reinit_feat()  # forgets the last utterance's noise estimate, so the order of work does not matter
    try:
        for begin_pass in (
            lambda: decoder.set_align_text(" ".join(words)),
            decoder.set_alignment,
        ):  # words, then phones
            begin_pass()
            decoder.start_utt()
            decoder.process_raw(raw, full_utt=True)
            decoder.end_utt()
    except RuntimeError:
        return "the transcript does not fit the audio"
    noises = {"+NSN+": SILENCE, "+SPN+": "spn"}
    return [
        Interval(p.start / 100, (p.start + p.duration) / 100, noises.get(p.name, p.name.lower()))
        for p in decoder.get_alignment().phones()
    ]


@click.command()
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option(
    "--speakers",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with train.spk, dev.spk and test.spk, such as local/librispeech. OUT is then a kaldi-data corpus.",
)
def main(corpus: Path, out: Path, speakers: Path | None) -> None:
    """Align CORPUS with PocketSphinx's US English model. The phones in OUT are model-labelled.

    Utterances that cannot be aligned are left out, and listed with the reason in `skipped`.
    """
    if out.resolve() == corpus.resolve():
        raise InputError(f"{out}: the output would overwrite the corpus; choose another folder")
    utterances, text = read_corpus(corpus)
    parts = {out: utterances}
    if speakers:
        lists = {part: {line.text.zfill(4) for line in read_lines(speakers / f"{part}.spk")} for part in PARTS}
        parts = {out / part: [u for u in utterances if u.speaker.zfill(4) in lists[part]] for part in PARTS}
    require_keys((u.id for part in parts.values() for u in part), text, f"{corpus} (transcripts)")
    if empty := [folder.name for folder, part in parts.items() if not part]:
        raise InputError(f"{corpus} has none of the speakers of {', '.join(empty)}")
    for folder, part in parts.items():
        with ProcessPoolExecutor(thread_count()) as pool:
            results = list(progress(pool.map(align, part, [text[u.id] for u in part]), len(part), folder.name))
        phones = {u.id: result for u, result in zip(part, results) if not isinstance(result, str)}
        if not phones:
            raise InputError(f"{folder}: no utterance could be aligned; the first: {results[0]}")
        skipped = {u.id: result for u, result in zip(part, results) if u.id not in phones}
        others = {"skipped": table_text(skipped).encode(), "phones.ctm": b"".join(ctm_lines(phones.items()))}
        aligned = [u._replace(text=text[u.id]) for u in part if u.id in phones]
        write_data_dir(folder, aligned, others, lambda path: path.with_name("skipped").exists())
        log.info(
            "%s: %d aligned; %d left out, see %s", folder, len(phones), len(part) - len(phones), folder / "skipped"
        )


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"align_corpus.py: error: {error}")
