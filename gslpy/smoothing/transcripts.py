"""Labels for CTC spikes from a transcript, and the checks that keep a wrong one from giving any."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from gslpy.arrays import Array, normalize_rows, raised, runs, safe_log
from gslpy.errors import InputError, first_few
from gslpy.io.labels import Labels
from gslpy.io.tokens import Tokens
from gslpy.io.units import Units
from gslpy.sequence.ctc import align, log_probability
from gslpy.smoothing.spikes import token_sharpness

UNSPELLABLE = "have digits, or letters that the model has no token for"
TOO_LONG = "have a transcript that is longer than their audio allows"
MISFIT = "do not seem to say what their transcript says"

_WHOLE, _PIECE, _LONGEST_PIECE = 2000, 500, 6000  # frames
# A transcript's cost is how far it scores below the model's own words. Against its cost on the frames in reverse, that
# of a right one is under 0.5 even at 50% word errors, and that of another utterance's is about 1.
_MOST_COST, _FREE_COST = 0.6, 0.2  # the second is a share of what it would cost to drop one token
_LEFT_OUT = 4  # letters in a row that are heard but not in the transcript, which probably lacks a word
_NAMED = 50

log = logging.getLogger(__name__)


class Piece(NamedTuple):
    start: int  # frames
    end: int
    words: Sequence[str]


def pieces_of(posteriors: Array, words: Sequence[str], tokens: Tokens) -> Iterator[Piece]:
    """A long recording is cut between two words that the first pass has heard as the transcript has them."""
    start = first = 0
    if len(posteriors) > _WHOLE:
        found = tokens.words(posteriors.argmax(axis=1))
        heard = [(part, word.start) for word in found for part in tokens.scored(word.text)]
        for block in Levenshtein.opcodes([part for part, _ in heard], list(words)).as_matching_blocks():
            for step in range(1, block.size):
                if (cut := heard[block.a + step][1]) >= start + _PIECE:
                    yield Piece(start, cut, words[first : block.b + step])
                    start, first = cut, block.b + step
    yield Piece(start, len(posteriors), words[first:])


def _unsaid(posteriors: Array, labels: Array, tokens: Tokens) -> Array:
    """The frames between two labelled letters, where the first pass hears many."""
    gaps = np.cumsum(letters := tokens.sizes[labels.argmax(axis=1)] > 0)
    columns, bounds = runs(posteriors.argmax(axis=1))
    starts = bounds[:-1]
    heard = np.bincount(gaps[starts], tokens.sizes[columns] * ~letters[starts], gaps[-1] + 1)
    return np.asarray((heard >= _LEFT_OUT)[gaps] & ~letters)


def spike_labels(posteriors: Array, words: Sequence[str], tokens: Tokens) -> Array | str:
    """(frames, columns) posteriors given the transcript, with rows of 0 where it is in doubt; or why there are none."""
    if tokens.lacking(words):
        return UNSPELLABLE
    if sum(map(len, words)) > len(posteriors) * tokens.sizes.max():
        return TOO_LONG
    if len(posteriors) > _LONGEST_PIECE:  # no two words in a row were recognised for minutes
        return MISFIT
    silent = posteriors[:, tokens.silent]
    scores = safe_log(posteriors)
    scores[:, tokens.blank] = safe_log(silent.sum(axis=1))
    spelling = tokens.spelling(words)
    labels, found = align(spelling, scores, tokens.blank)
    if found == -np.inf:
        return TOO_LONG
    if (heard := tokens.heard(posteriors.argmax(axis=1))) != list(words):
        best = scores.max(axis=1)
        own = log_probability(tokens.spelling(heard), scores, tokens.blank)
        own = own if own > -np.inf else float(best.sum())
        reversed_cost = max(own - log_probability(spelling, scores[::-1], tokens.blank), 0)
        if own - found > _MOST_COST * reversed_cost + _FREE_COST * (best - scores[:, tokens.blank]).max():
            return MISFIT
    blanks = labels[:, [tokens.blank]]
    labels[:, tokens.blank] = 0
    labels[:, tokens.silent] += blanks * normalize_rows(silent)
    labels[_unsaid(posteriors, labels, tokens)] = 0
    return labels


class Aligner:
    """Labels one utterance after another, and remembers those that it has to leave out."""

    def __init__(self, units: Units):
        self._units = units
        self._left_out: dict[str, list[str]] = defaultdict(list)
        self._words = 0

    def __call__(self, key: str, posteriors: Array, text: str) -> Iterator[tuple[str, Piece, Array | None]]:
        """The name, the place and the labels of each piece. One that is left out for its score has no labels."""
        tokens = self._units.tokens
        if not len(posteriors):
            self._left_out["have no frames"].append(key)
            return
        posteriors = raised(posteriors, token_sharpness(posteriors, tokens.blank))
        for piece in pieces_of(posteriors, tokens.scored(text), tokens):
            start, end = (frame * self._units.frame_shift for frame in piece[:2])
            name = key if piece.end - piece.start == len(posteriors) else f"{key} ({start:.2f} to {end:.2f} s)"
            if isinstance(labels := spike_labels(posteriors[piece.start : piece.end], piece.words, tokens), str):
                self._left_out[labels].append(name)
            if not isinstance(labels, str) or labels == MISFIT:
                self._words += len(piece.words)
                yield name, piece, None if isinstance(labels, str) else labels

    def report(self) -> None:
        found = [f"{len(keys)} utterance(s) {why}: {first_few(keys, _NAMED)}" for why, keys in self._left_out.items()]
        if not self._words:
            raise InputError("; ".join(["no transcript with any words can be used", *found]))
        for line in found:
            log.warning("left out, %s", line)


def best_labels(posteriors: Mapping[str, Array], texts: Mapping[str, str], units: Units) -> Labels:
    """One column a frame, or -1, for those utterances that have a transcript."""
    aligner = Aligner(units)
    found = Labels()
    for key in filter(texts.__contains__, posteriors):
        rows = posteriors[key]
        found[key] = np.full(len(rows), -1)
        for _, piece, labels in aligner(key, rows, texts[key]):
            if labels is not None:
                found[key][piece.start : piece.end] = np.where(labels.any(axis=1), labels.argmax(axis=1), -1)
    aligner.report()
    return found
