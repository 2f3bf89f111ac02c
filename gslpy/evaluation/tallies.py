"""Errors by utterance, for the scoring commands and for the recipe's report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gslpy.arrays import Array, Table, as_array, matrix_of, name_of
from gslpy.errors import InputError, located, require_keys
from gslpy.io.labels import check_alignment
from gslpy.io.words import words_of
from gslpy.scoring.edits import count_edits, edits_between
from gslpy.scoring.frames import Folding, FrameScores
from gslpy.scoring.significance import Tally
from gslpy.scoring.tracks import TrackScores

EDITS = "substitutions", "deletions", "insertions"


def tally_frames(posteriors: Mapping[str, Array], labels: Mapping[str, Array], folding: Folding) -> FrameScores:
    scores = FrameScores(folding)
    for key in labels:
        scores.add(key, posteriors[key], folding.labels(labels[key]))
    return scores


def tally_phones(decoded: Table, transcripts: Mapping[str, Array], folding: Folding) -> dict[str, Array]:
    """Substitutions, deletions, insertions and reference phones."""
    require_keys(decoded, transcripts, "the reference")
    counts = {}
    for key in decoded:
        reference = folding.labels(transcripts[key])
        hypothesis = as_array(decoded[key])
        with located(name_of(decoded, "decoded"), key):
            hypothesis = folding.labels(check_alignment(hypothesis, len(folding.classes)))
        counts[key] = np.array([*count_edits(reference, hypothesis), (reference >= 0).sum()])
    return counts


def tally_words(hypotheses: Mapping[str, str], references: Mapping[str, str]) -> dict[str, Array]:
    """The same for words, for each of the references. One that has no hypothesis counts as deleted."""
    said = {key: words_of(text) for key, text in references.items()}
    return {
        key: np.array([*edits_between(words, words_of(hypotheses.get(key, ""))), len(words)])
        for key, words in said.items()
    }


def error_tally(counts: Mapping[str, Array]) -> Tally:
    return {key: (values[:3].sum(), values[3]) for key, values in counts.items()}


def summarize_edits(counts: list[Array], unit: str) -> dict[str, Any]:
    """`unit` is "phone" or "word"."""
    totals = np.sum([np.zeros(4, int), *counts], axis=0).tolist()
    if not totals[3]:
        raise InputError(f"the reference holds no {unit}s")
    return {f"{unit}_error_rate": 100 * sum(totals[:3]) / totals[3], **dict(zip((*EDITS, f"{unit}s"), totals))}


def tally_tracks(predicted: Table, truth: Mapping[str, Array], scores: TrackScores | None = None) -> TrackScores:
    scores = scores or TrackScores()
    for key in predicted:
        values = matrix_of(predicted, key, "predictions")
        measured = truth[key]
        if len(values) and values.shape != measured.shape:
            raise InputError(
                f"utterance {key}: {values.shape[1]} channels predicted, but the targets have {measured.shape[1]}"
            )
        scores.add(key, values, measured)
    return scores
