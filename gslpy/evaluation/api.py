"""Scoring, for Python and for its commands. Each function returns what its command prints with --json."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gslpy.arrays import Array, TableSource, as_array, matrix_sizes, name_of, runs
from gslpy.errors import InputError, first_few, located, require_keys
from gslpy.evaluation.tallies import error_tally, summarize_edits, tally_frames, tally_phones, tally_tracks, tally_words
from gslpy.io.label_reader import LabelReader
from gslpy.io.labels import check_alignment
from gslpy.io.options import SCORING_MODES, VECTOR_FORMS, FoldingOptions, FramingOptions, LabelOptions, ReadingOptions
from gslpy.io.posteriors import Posteriors
from gslpy.io.tables import Speakers, open_priors, open_speakers, open_table
from gslpy.io.tracks import read_targets
from gslpy.io.units import stated_units, with_frame_shift
from gslpy.io.words import Transcripts, read_texts
from gslpy.options import check_choice, parsed, refuse_unknown, updated
from gslpy.scoring.significance import bootstrap_interval, pooled, proportions_p_value, relative_gain

_FRAMES_A_RUN = 2

log = logging.getLogger(__name__)


def score_posteriors(
    posteriors: TableSource,
    labels: TableSource,
    *,
    baseline: TableSource | None = None,
    utt2spk: Speakers = None,
    priors: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Frame accuracy, cross-entropy and calibration error; and the gain over `baseline`, with its significance."""
    refuse_unknown(options, ReadingOptions, FoldingOptions)
    reading = with_frame_shift(updated(ReadingOptions(), options), posteriors, utt2spk=utt2spk)
    units = stated_units(reading, posteriors)
    priors = open_priors(priors)
    table = Posteriors(open_table(posteriors), reading, priors, units.columns, units.sparse_first)
    speakers = open_speakers(utt2spk)
    if speakers is not None:
        require_keys(table, speakers, name_of(speakers, "utt2spk"))
    reader = LabelReader(reading, units, reading, [utt2spk, posteriors])
    truth = reader.read_for(labels, table)
    scores = tally_frames(table, truth, reader.units.folding(updated(FoldingOptions(), options)))
    summary = scores.summary()
    if baseline is None:
        return summary
    other = Posteriors(open_table(baseline), reading, priors, table.columns, units.sparse_first)
    require_keys(table, other, other.name)
    if unlike := [key for key in table if table.rows[key] != other.rows[key]]:
        raise InputError(f"{other.name}: utterance {unlike[0]} has another length than in {table.name}")
    before = tally_frames(other, truth, scores.folding)
    earlier = before.summary()
    return {
        **summary,
        **{f"baseline_{name}": earlier[name] for name in ("accuracy", "cross_entropy", "calibration_error")},
        "gain": pooled(scores.utterances) - pooled(before.utterances),
        "gain_interval": bootstrap_interval(scores.utterances, speakers, before.utterances),
        "p_value": proportions_p_value(summary["accuracy"] / 100, earlier["accuracy"] / 100, summary["frames"]),
    }


def _has_a_label_a_frame(table: Mapping[str, Array]) -> bool:
    """A phone lasts several frames, but is seldom said twice in a row."""
    return sum(map(len, table.values())) >= _FRAMES_A_RUN * sum(len(runs(values)[0]) for values in table.values())


def _sequences(table: Mapping[str, Array], form: str | None, name: str) -> Mapping[str, Array]:
    form = form or ("frames" if _has_a_label_a_frame(table) else "segments")
    log.info("%s: one label a %s", name, form[:-1])
    return table if form == "segments" else {key: runs(values[values >= 0])[0] for key, values in table.items()}


def score_phones(
    decoded: TableSource, labels: TableSource, *, vectors: str | None = None, **options: Any
) -> dict[str, Any]:
    """The phone error rate of decoded columns, with its substitutions, deletions and insertions.

    Vectors of integers may have a label for each of their "frames" or "segments". By default, their runs tell which.
    """
    refuse_unknown(options, LabelOptions, FoldingOptions)
    check_choice("vectors", vectors or "frames", VECTOR_FORMS)
    table = open_table(decoded, integers=True)
    name = name_of(table, "decoded")
    reader = LabelReader(updated(LabelOptions(), options), beside=[decoded])
    reference = reader.read(labels)
    require_keys(table, reference, name_of(labels, "labels"))
    said = reference.transcripts if reference.timed else _sequences(reference, vectors, name_of(labels, "labels"))
    found = {}
    for key in table:
        values = as_array(table[key])
        with located(name, key):
            found[key] = check_alignment(values, reader.units.columns or None)
    used = max([reference.columns_used, *(1 + int(values.max(initial=0)) for values in found.values())])
    folding = replace(reader.units, columns=reader.units.columns or used).folding(updated(FoldingOptions(), options))
    return summarize_edits(list(tally_phones(_sequences(found, vectors, name), said, folding).values()), "phone")


def _hypotheses(source: Transcripts, role: str, references: Mapping[str, str], mode: str) -> Mapping[str, str]:
    name = name_of(source, role)
    hypotheses = read_texts(source)
    require_keys(hypotheses, references, name_of(references, "references"))
    if missing := [key for key in references if key not in hypotheses]:
        found = f"{name}: {len(missing)} utterance(s) missing: {first_few(missing)}"
        if mode == "strict":
            raise InputError(f"{found}; --mode all counts their words as deleted, and --mode present leaves them out")
        log.warning("%s; %s", found, "their words count as deleted" if mode == "all" else "they are left out")

    def all_numbers(texts: Mapping[str, str]) -> bool:
        return "".join("".join(texts.values()).split()).isdecimal()

    if all_numbers(hypotheses) and not all_numbers(references):
        raise InputError(f"{name}: every word is a number; if those are ids, map them through words.txt first")
    return hypotheses


def score_words(
    hypotheses: Transcripts,
    references: Transcripts,
    *,
    baseline: Transcripts | None = None,
    utt2spk: Speakers = None,
    mode: str = "strict",
) -> dict[str, Any]:
    """The word error rate with its three parts; and the gain over `baseline`, in points and as a share of its errors.

    Case, punctuation and marks such as <unk> are not scored. `mode` is as in Kaldi's `compute-wer`.
    """
    check_choice("mode", mode, SCORING_MODES)
    said = read_texts(references)
    found = _hypotheses(hypotheses, "hypotheses", said, mode)
    other = found if baseline is None else _hypotheses(baseline, "baseline", said, mode)
    if mode == "present":
        said = {key: text for key, text in said.items() if key in found and key in other}
    speakers = open_speakers(utt2spk)
    if speakers is not None:
        require_keys(said, speakers, name_of(speakers, "utt2spk"))
    counts = tally_words(found, said)
    after = error_tally(counts)
    summary = summarize_edits(list(counts.values()), "word") | {"interval": bootstrap_interval(after, speakers)}
    if baseline is None:
        return summary
    before = error_tally(tally_words(other, said))
    share, share_interval = relative_gain(after, before, speakers)
    return summary | {
        "baseline_word_error_rate": pooled(before),
        "gain": pooled(before) - pooled(after),
        "gain_interval": bootstrap_interval(before, speakers, after),
        "relative_gain": share,
        "relative_gain_interval": share_interval,
    }


def score_tracks(predictions: TableSource, targets: TableSource, **options: Any) -> dict[str, Any]:
    """RMSE and correlation of each channel."""
    framing = with_frame_shift(parsed(FramingOptions, options), predictions)
    table = open_table(predictions)
    return tally_tracks(table, read_targets(targets, matrix_sizes(table, "predictions")[0], framing)).summary()
