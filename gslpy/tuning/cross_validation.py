"""Choosing a setting from each utterance's errors, and saying honestly what that choice is worth."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array

_FEWEST_SPEAKERS = 3  # for folds of speakers
_MOST_FOLDS = 10
_UTTERANCE_FOLDS = 4
_FEWEST_UTTERANCES = 4  # to show anything clearly
# Standard errors by which a setting must beat the untuned one. Utterances of one speaker say less about other
# speakers, so they must show more.
_CLEAR, _CLEAR_ON_ONE_SPEAKER = 1.0, 3.0


class Folds(NamedTuple):
    keys: list[str]
    fold_of: Mapping[str, int]
    name: str
    speakers: int
    caution: float = 1.0  # a factor on what counts as clearly better than the untuned setting; 0 takes the best anyway

    @classmethod
    def of(cls, keys: list[str], utt2spk: Mapping[str, str] | None, fewest: int = _FEWEST_SPEAKERS) -> Folds:
        """Of speakers, or of utterances where those are few or unknown."""
        names = sorted({utt2spk[key] for key in keys}) if utt2spk else []
        speakers = {name: number for number, name in enumerate(names)}
        if utt2spk and len(speakers) >= fewest:
            return cls(keys, {key: speakers[utt2spk[key]] % _MOST_FOLDS for key in keys}, "speaker", len(speakers))
        return cls(keys, {key: n % _UTTERANCE_FOLDS for n, key in enumerate(keys)}, "utterance", len(speakers))

    def members(self, fold: int) -> list[str]:
        return [key for key in self.keys if self.fold_of[key] == fold]

    def numbers(self) -> Array:
        return np.array([self.fold_of[key] for key in self.keys])


def _best(errors: Array) -> tuple[int, int]:
    row, column = np.unravel_index(errors.sum(axis=0).argmin(), errors.shape[1:])
    return int(row), int(column)


def _choose(errors: Array, numbers: Array, folds: Folds) -> tuple[int, int]:
    if not folds.caution:
        return _best(errors)
    untuned = errors.shape[1] - 1, _best(errors[:, -1:])[1]
    if len(errors) < _FEWEST_UTTERANCES or len(set(numbers)) < 2:
        return untuned
    # Each fold is judged under what is best on the others, so picking the best of many is not mistaken for a gain.
    saved = np.zeros(len(errors))
    for fold in set(numbers):
        own = numbers == fold
        row, column = _best(errors[~own])
        saved[own] = errors[own, -1, _best(errors[~own, -1:])[1]] - errors[own, row, column]
    margin = _CLEAR if folds.speakers > 1 else _CLEAR_ON_ONE_SPEAKER
    is_clear = saved.mean() > folds.caution * margin * saved.std(ddof=1) / np.sqrt(len(saved))
    return _best(errors) if is_clear else untuned


def choose(errors: Array, folds: Folds) -> tuple[int, int]:
    """A setting and a decoder, from (utterances, settings, decoders) errors. The last setting is the untuned one."""
    return _choose(errors, folds.numbers(), folds)


def held_out_errors(errors: Array, folds: Folds) -> int:
    """The errors of `choose` itself, when each fold has had no part in the choice that it is judged under."""
    numbers = folds.numbers()
    total = 0
    for fold in set(numbers):
        own = numbers == fold
        row, column = _choose(errors[~own], numbers[~own], folds)
        total += int(errors[own, row, column].sum())
    return total
