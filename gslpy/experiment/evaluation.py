"""Scores of whole tables against their references."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gslpy.arrays import Array, Table, as_array, matrix_of, name_of
from gslpy.errors import InputError, located, require_keys
from gslpy.experiment.options import LabelOptions
from gslpy.io.labels import Labels, check_alignment, read_labels
from gslpy.io.options import FramingOptions
from gslpy.io.phones import PhoneSet, read_pdf_map
from gslpy.options import take_options
from gslpy.scoring.frames import Folding, FrameScores
from gslpy.scoring.significance import Tally, bootstrap_interval, pooled, proportions_p_value
from gslpy.scoring.tracks import TrackScores
from gslpy.smoothing.posteriors import Posteriors


class Classes:
    """What the columns are, how labels name them, and which classes are scored."""

    def __init__(self, options: LabelOptions):
        self.options, self.pdfs = options, None
        self.phones = self._label_phones = PhoneSet.read(options.phones) if options.phones else None
        if options.pdf_map:
            self.pdfs, self.phones = read_pdf_map(options.pdf_map, self.phones)
        if options.phone_map and self.phones is None:
            raise InputError("--phone-map needs --phones")
        # The number of columns, or 0 if only the posteriors can tell.
        self.columns = len(self.pdfs) if self.pdfs is not None else len(self.phones or ())

    @classmethod
    def take(cls, options: dict[str, Any]) -> "Classes":
        return cls(take_options(LabelOptions(), options))

    def folding(self, columns: int) -> Folding:
        if self.phones is None:
            return Folding.identity(columns)
        mapping = self.phones.read_map(self.options.phone_map) if self.options.phone_map else None
        classes, names = self.phones.folding(mapping)
        return Folding(classes if self.pdfs is None else np.append(classes, -1)[self.pdfs], names, self.options.fold)

    def read(
        self, source: str, rows: Mapping[str, int] | None, columns: int, framing: FramingOptions, partial: bool = False
    ) -> Labels:
        """Labels as columns. With tied states, a phone's label is its first pdf, which is scored as that phone."""
        phones = self._label_phones
        labels = read_labels(
            source, rows, len(phones) if phones else columns or None, phones, framing, self.options.tier, partial
        )
        if phones and self.pdfs is not None:
            first = np.full(len(phones) + 1, -2, np.int32)
            first[self.pdfs[::-1]], first[-1] = np.arange(len(self.pdfs))[::-1], -1
            for table in (labels, labels.transcripts):
                for key, values in table.items():
                    table[key] = first[values]
                    if (table[key] == -2).any():
                        raise InputError(
                            f"{self.options.pdf_map}: no pdf for {phones.names[values[table[key].argmin()]]}"
                        )
        return labels

    def read_for(self, source: str, posteriors: Posteriors, framing: FramingOptions) -> Labels:
        """Labels for `posteriors`. A sparse archive of unstated width is widened to hold them."""
        open_ended = posteriors.sparse and not self.columns and not posteriors.stated
        labels = self.read(source, posteriors.rows, 0 if open_ended else posteriors.columns, framing)
        if open_ended:
            posteriors.widen(1 + max(int(values.max(initial=0)) for values in labels.values()))
        return labels


def score_frames(posteriors: Mapping[str, Array], labels: Mapping[str, Array], folding: Folding) -> FrameScores:
    scores = FrameScores(folding)
    for key in labels:
        scores.add(key, posteriors[key], folding.labels(labels[key]))
    return scores


def compare(tally: Tally, baseline: Tally, utt2spk: Mapping[str, str] | None) -> dict[str, Any]:
    """The gain in accuracy over `baseline`, with a paired bootstrap interval and the paper's test."""
    frames = sum(total for _, total in tally.values())
    return {
        "gain": pooled(tally) - pooled(baseline),
        "gain_interval": bootstrap_interval(tally, utt2spk, baseline),
        "p_value": proportions_p_value(pooled(tally) / 100, pooled(baseline) / 100, frames),
    }


def score_phones(decoded: Table, transcripts: Mapping[str, Array], folding: Folding) -> dict[str, Array]:
    """Substitutions, deletions, insertions and reference phones, by utterance."""
    from gslpy.scoring.edits import count_edits

    require_keys(decoded, transcripts, "the reference")
    counts = {}
    for key in decoded:
        hypothesis, reference = as_array(decoded[key]), folding.labels(transcripts[key])
        with located(name_of(decoded, "decoded"), key):
            hypothesis = folding.labels(check_alignment(hypothesis, len(folding.classes)))
        counts[key] = np.array([*count_edits(reference, hypothesis), (reference >= 0).sum()])
    return counts


def summarize_phones(counts: Mapping[str, Array]) -> dict[str, Any]:
    totals = np.sum(list(counts.values()), axis=0).tolist()
    if not totals[3]:
        raise InputError("the reference holds no phones")
    names = "substitutions", "deletions", "insertions", "phones"
    return {"phone_error_rate": 100 * sum(totals[:3]) / totals[3], **dict(zip(names, totals))}


def score_tracks(predicted: Table, truth: Mapping[str, Array], scores: TrackScores | None = None) -> TrackScores:
    scores = scores or TrackScores()
    for key in predicted:
        values, measured = matrix_of(predicted, key, "predictions"), truth[key]
        if len(values) and values.shape != measured.shape:
            raise InputError(
                f"utterance {key}: {values.shape[1]} channels predicted, but the targets have {measured.shape[1]}"
            )
        scores.add(key, values, measured)
    return scores
