"""How alike speech is: to itself, which says what a poll of it is worth, and to a model's seeds.

The bounds were set on AN4's and speechocean762's training and dev speakers, the TIMIT sample and LibriSpeech's dev.
`benchmarks/run.py ctc-dev` prints the word errors that they give.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, one_hot, runs
from gslpy.io.tokens import Tokens
from gslpy.smoothing.spikes import Spikes

_VOCABULARY, _FEWEST_TIMES = 50, 3
_NARROW = 0.5, 0.68  # the share of a text that so many words make up: 0.3 to 0.45 in prose, 0.8 in spelt names
_BORROWED = 100  # characters or spikes, at the whole span's ratio, added to each speaker's
SMALLEST_ALPHABET, _LARGEST_ALPHABET = 20, 128  # fewer columns beside a blank may be kinds of event
_SEPARATOR_SHARE = 0.14, 0.45  # of the tokens. No letter is that common.
_CLOSE = 0.72, 0.84  # of the seeds' own closeness
_AS_HARD = 0.55, 0.75  # of the seeds' own doubt. Speech that a model finds far easier has little to mend.
_LEAST_DRIFT, _DRIFTED = 0.0065, (2.0, 3.5)  # times the seeds' own drift


def _guessed_tokens(spikes: Spikes, paths: Sequence[Array]) -> Tokens | None:
    """Without a symbol table, words can still be told apart where a separator stands between them."""
    blank, columns = spikes.units.blank or 0, spikes.units.columns
    counts = np.bincount(runs(np.concatenate(paths))[0], minlength=columns)
    counts[blank] = 0
    least, most = np.multiply(_SEPARATOR_SHARE, counts.sum())
    if not (SMALLEST_ALPHABET <= columns <= _LARGEST_ALPHABET and least < counts.max() < most):
        return None
    return Tokens(["|" if column == counts.argmax() else chr(0x4E00 + column) for column in range(columns)], blank)


def heard_words(spikes: Spikes) -> list[list[str]]:
    """What the first pass makes of each utterance. Nothing, if its tokens do not spell words."""
    paths = spikes.paths()
    tokens = spikes.units.tokens if spikes.units.names else _guessed_tokens(spikes, paths)
    return [tokens.heard(path) if tokens and tokens.spells_words else [] for path in paths]


def commonest_words(texts: Iterable[Sequence[str]]) -> list[str]:
    counts = Counter(word for words in texts for word in words)
    frequent = [word for word, count in counts.items() if count >= _FEWEST_TIMES]
    return sorted(frequent, key=lambda word: (-counts[word] * (len(word) + 1), word))[:_VOCABULARY]


def _by_speaker(speakers: Array, parts: Sequence[float] | Array, wholes: Sequence[float] | Array) -> Array:
    """The ratio of each speaker's sums. One who says little leans on the others."""
    part, whole = np.bincount(speakers, parts), np.bincount(speakers, wholes)
    return np.asarray((part + _BORROWED * part.sum() / max(whole.sum(), 1)) / (whole + _BORROWED))


def narrowness(texts: Sequence[Sequence[str]], speakers: Array, vocabulary: Collection[str]) -> Array:
    """For each speaker, from 0 to 1: how far they keep to `vocabulary`, as with digits, letters or commands."""
    known = set(vocabulary)
    covered = [sum(len(word) + 1 for word in words if word in known) for words in texts]
    said = [sum(len(word) + 1 for word in words) for words in texts]
    return np.interp(_by_speaker(speakers, covered, said), _NARROW, [0, 1])


def speakers_doubt(spikes: Spikes) -> Array:
    """For each spike, what the first pass gives to other columns than its best, on average over the speaker."""
    speakers = spikes.speakers[spikes.utterances]
    return np.asarray(_by_speaker(speakers, 1 - spikes.posteriors.max(axis=1), np.ones(len(speakers)))[speakers])


class Likeness(NamedTuple):
    """For each stretch of speech."""

    closeness: Array  # the mean cosine to the nearest seed
    # The square of the offset from the seeds that a speaker's stretches share. What is said differs between them, so
    # the accent, the style and the channel remain.
    drift: Array

    @classmethod
    def of(cls, cosines: Array, offsets: Array, stretches: Array, speakers: Array) -> Likeness:
        """For each spike: its nearest seed's cosine, its point less the mean of its seeds, and its two numbers."""
        members = one_hot(stretches, stretches[-1] + 1).T
        sizes = members.sum(axis=1)
        means = members @ offsets / sizes[:, None]
        speaker = np.unique(speakers[runs(stretches)[1][:-1]], return_inverse=True)[1]
        own = one_hot(speaker, int(speaker.max()) + 1).T
        counts = own.sum(axis=1)
        # Everyone else stands in for one more stretch of the speaker's, so that a folder of loose files is judged too.
        others = (own @ means)[speaker] - means + (means.sum(axis=0) - means) / max(len(means) - 1, 1)
        drift = own @ (np.einsum("ij,ij->i", means, others) / counts[speaker]) / counts
        return cls(members @ cosines / sizes, drift[speaker])

    def familiarity(self, closeness: float, drift: float, hardness: Array, same_words: Array) -> Array:
        """From 0 to 1, against what is usual among the seeds. Where the words are theirs, closeness is enough.

        `hardness` is the first pass's doubt, over its doubt on the seeds.
        """
        close = np.interp(self.closeness / max(closeness, 1e-6), _CLOSE, [0, 1])
        steady = np.interp(self.drift / max(drift, _LEAST_DRIFT), _DRIFTED, [1, 0])
        return np.asarray(close * np.maximum(steady * np.interp(hardness, _AS_HARD, [0, 1]), same_words))
