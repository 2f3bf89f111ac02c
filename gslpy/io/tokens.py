"""What CTC tokens spell: from a path of columns to words, and from a transcript to the paths that write it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.io.words import plain_text, words_of
from gslpy.sequence.topology import Spelling

BLANK, UNKNOWN, UNUSED = "<blk>", "<unk>", "<pad>"
_CONTROL = re.compile(r"[<\[](blk|blank|ctc_blank|b|pad|eps|/?s|sos/eos|[bse]os|cls|sep|mask)[>\]]", re.IGNORECASE)
_SEPARATORS = ("|", "<space>", "[space]", " ")
_WORD_STARTS = "▁Ġ"  # SentencePiece's mark, and byte-level BPE's


def is_control(name: str) -> bool:
    """Whether a token is a blank, or another that writes nothing."""
    return bool(_CONTROL.fullmatch(name))


def is_continued(names: Sequence[str]) -> bool:
    """Whether pieces that go on with a word are marked, as in `##ing`."""
    return sum(bool(re.fullmatch(r"##[^#].*", name)) for name in names) > 1


def _written(names: Sequence[str], blank: int) -> list[str]:
    """Each token's text, with a space where it begins or parts words."""
    texts = ["" if column == blank or is_control(name) else name for column, name in enumerate(names)]
    if is_continued(texts):
        return [text[2:] if text.startswith("##") else text and " " + text.strip("▁") for text in texts]
    for mark in _WORD_STARTS:
        if any(text.startswith(mark) for text in texts) and (mark == "▁" or "|" not in texts or len(texts) > 256):
            return [text.replace(mark, " ") for text in texts]
    if any(text.lower() in _SEPARATORS for text in texts):
        return [" " if text.lower() in _SEPARATORS else text for text in texts]
    letters = all(len(plain_text(text).strip()) <= 1 for text in texts)
    return texts if letters else [text and " " + text for text in texts]  # else each is a word, or a phone


class Word(NamedTuple):
    text: str
    start: int  # frames
    end: int


class Tokens:
    def __init__(self, names: Sequence[str], blank: int):
        self.blank = blank
        self.written = _written(names, blank)
        self.spaced = any(" " in text for text in self.written)  # else the script has no spaces, as in Chinese
        self.spells_words = self.spaced and any(text[:1].strip() for text in self.written)
        letters = ["".join(plain_text(text).split()) for text in self.written]
        self.sizes = np.array([len(own) for own in letters])
        self._columns: dict[str, list[int]] = defaultdict(list)
        for column, (text, own) in enumerate(zip(self.written, letters)):
            if piece := " " * (text.startswith(" ") or text == "-") + own:
                self._columns[piece].append(column)
        self._alphabet = set("".join(self._columns))
        self._longest = max(map(len, self._columns), default=0)
        # Punctuation is not scored, so it may stand wherever a blank may.
        self.silent = np.flatnonzero([not own and text != " " for text, own in zip(self.written, letters)])

    def text(self, path: Array) -> str:
        """`path` has one column a frame."""
        return " ".join("".join(map(self.written.__getitem__, runs(path)[0].tolist())).split())

    def words(self, path: Array, frames: Array | None = None) -> list[Word]:
        """From each one's first token to its last. `frames` are those of `path`, if it skips some of the blanks."""
        columns, bounds = runs(path)
        frames = np.arange(len(path)) if frames is None else frames
        words: list[Word] = []
        open_word = False
        for column, start, last in zip(columns.tolist(), frames[bounds[:-1]].tolist(), frames[bounds[1:] - 1].tolist()):
            for number, part in enumerate(self.written[column].split(" ")):
                open_word = open_word and not number
                if part and open_word:
                    words[-1] = Word(words[-1].text + part, words[-1].start, last + 1)
                elif part:
                    words.append(Word(part, start, last + 1))
                    open_word = self.spaced
        return words

    def scored(self, text: str) -> list[str]:
        """What errors are counted in: words, or the characters of a script without spaces."""
        return words_of(text) if self.spaced else list("".join(words_of(text)))

    def heard(self, path: Array) -> list[str]:
        """What `path` spells, as it is scored."""
        return self.scored(self.text(path))

    def _to_spell(self, words: Sequence[str]) -> str:
        text = " ".join(["", *words, ""]) if self.spaced else "".join(words)
        return text if "'" in self._alphabet else text.replace("'", "")

    def lacking(self, words: Sequence[str]) -> set[str]:
        """The characters that no token has."""
        return set(self._to_spell(words)) - self._alphabet

    def spelling(self, words: Sequence[str]) -> Spelling:
        """`words` are as `scored` gives them. The space at either end may be left out."""
        text = self._to_spell(words)
        arcs = [
            (start, end, column)
            for start in range(len(text))
            for end in range(start + 1, min(start + self._longest, len(text)) + 1)
            for column in self._columns.get(text[start:end], ())
        ]
        nodes = np.arange(len(text) + 1)
        starts, ends, columns = np.array(arcs, np.int64).reshape(-1, 3).T.copy()
        return Spelling(starts, ends, columns, nodes <= (self.spaced and bool(words)), nodes >= len(text) - self.spaced)
