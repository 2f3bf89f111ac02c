"""Transcripts as words: the one rule by which they are compared with a lexicon, or with each other."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gslpy.io.specifiers import parse_specifier
from gslpy.io.streams import open_input
from gslpy.io.text import decode, read_table

Transcripts = Mapping[str, str | Iterable[str]] | str | Path  # by utterance, or Kaldi's `text`

_MARK = re.compile(r"<[^<>\s]*>|\[[^\[\]\s]*\]|(?<!\S)!sil(?!\S)")
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_SPOKEN_SIGNS = "%&#@"  # Unicode's punctuation, but they stand for words


def plain_text(text: str) -> str:
    """In lower case, with spaces for marks such as <unk> and [noise], and for all punctuation but the apostrophe."""
    text = _MARK.sub(" ", unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold())
    punctuation = {c for c in set(text) if unicodedata.category(c)[0] == "P" and c not in f"'{_SPOKEN_SIGNS}"}
    return text.translate(dict.fromkeys(map(ord, punctuation), " "))


def words_of(text: str) -> list[str]:
    """Those of the plain text. An apostrophe stays only within a word."""
    words = (word.strip("'") for word in plain_text(text).split())
    return [word for word in words if word]


def read_texts(source: Transcripts) -> Mapping[str, str]:
    """Each utterance's text as it was written. A file may be named as Kaldi's programs name it: `ark:text`."""
    if isinstance(source, str | Path):
        specifier = parse_specifier(source)
        return read_table(str(specifier.scp or specifier.ark), empty=True)
    return {key: text if isinstance(text, str) else " ".join(text) for key, text in source.items()}


def holds_words(source: Any) -> bool:
    """Whether labels are transcripts, and not an alignment."""
    if not isinstance(source, str | Path):
        return all(isinstance(value, str) for value in source.values())
    specifier = parse_specifier(source)
    if specifier.scp or not os.path.isfile(str(specifier.ark)):
        return False
    with open_input(str(specifier.ark)) as stream:
        head = decode(stream.read(2**16))
    return "\0" not in head and bool(re.search(r"(?m)^\s*\S+?[ \t,;].*[^\W\d]", head))
