"""Scoring, for Python and for its commands. Each function returns what its command prints with --json."""

from dataclasses import replace
from typing import Any

from gslpy.arrays import TableSource, as_array, matrix_sizes, name_of
from gslpy.errors import InputError, require_keys
from gslpy.evaluation.tallies import summarize_phones, tally_frames, tally_phones, tally_tracks
from gslpy.io.label_reader import LabelReader
from gslpy.io.options import FoldingOptions, FramingOptions, LabelOptions, ReadingOptions
from gslpy.io.posteriors import Posteriors
from gslpy.io.tables import Speakers, open_priors, open_speakers, open_table
from gslpy.io.tracks import read_targets
from gslpy.io.units import stated_units, with_frame_shift
from gslpy.options import parsed, refuse_unknown, updated
from gslpy.scoring.significance import bootstrap_interval, pooled, proportions_p_value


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
    table = Posteriors(open_table(posteriors), reading, priors, units.columns)
    speakers = open_speakers(utt2spk)
    if speakers is not None:
        require_keys(table, speakers, name_of(speakers, "utt2spk"))
    reader = LabelReader(reading, units, reading)
    truth = reader.read_for(labels, table)
    scores = tally_frames(table, truth, reader.units.folding(updated(FoldingOptions(), options)))
    summary = scores.summary()
    if baseline is None:
        return summary
    other = Posteriors(open_table(baseline), reading, priors, table.columns)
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


def score_phones(decoded: TableSource, labels: TableSource, **options: Any) -> dict[str, Any]:
    """The phone error rate of one column a segment, with its substitutions, deletions and insertions."""
    refuse_unknown(options, LabelOptions, FoldingOptions)
    table = open_table(decoded, integers=True)
    reader = LabelReader(updated(LabelOptions(), options))
    reference = reader.read(labels)
    require_keys(table, reference, name_of(labels, "labels"))
    used = max([reference.columns_used, *(1 + int(as_array(values).max(initial=0)) for values in table.values())])
    folding = replace(reader.units, columns=reader.units.columns or used).folding(updated(FoldingOptions(), options))
    return summarize_phones(list(tally_phones(table, reference.transcripts, folding).values()))


def score_tracks(predictions: TableSource, targets: TableSource, **options: Any) -> dict[str, Any]:
    """RMSE and correlation of each channel."""
    framing = with_frame_shift(parsed(FramingOptions, options), predictions)
    table = open_table(predictions)
    return tally_tracks(table, read_targets(targets, matrix_sizes(table, "predictions")[0], framing)).summary()
