"""Commands that score archives against references."""

from typing import Any

import click

from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.cli.smoothing import read_priors
from gslpy.errors import InputError, require_keys
from gslpy.experiment.options import LabelOptions
from gslpy.io.options import FramingOptions
from gslpy.options import take_options
from gslpy.smoothing.options import InputOptions


@command()
@click.argument("posteriors")
@click.argument("labels")
@common.json_option
@click.option("--baseline", metavar="RSPEC", help="Other posteriors to compare with, such as the first pass's.")
@common.utt2spk_option
@common.priors_option
@options_from(LabelOptions, InputOptions, FramingOptions)
def score(
    posteriors: str,
    labels: str,
    as_json: bool,
    baseline: str | None,
    utt2spk: str | None,
    priors: str | None,
    **options: Any,
) -> None:
    """Frame accuracy, cross-entropy and calibration error."""
    from gslpy.experiment.evaluation import Classes, compare, score_frames
    from gslpy.io.archive import Archive
    from gslpy.smoothing.posteriors import Posteriors

    classes, speakers = Classes.take(options), common.read_speakers(utt2spk)
    given, framing, counts = (
        take_options(InputOptions(), options),
        take_options(FramingOptions(), options),
        read_priors(priors),
    )
    table = Posteriors(Archive(posteriors), given, counts, classes.columns)
    require_keys(table, table if speakers is None else speakers, str(utt2spk))
    truth = classes.read_for(labels, table, framing)
    scores = score_frames(table, truth, classes.folding(table.columns))
    summary = scores.summary()
    if baseline:
        other = Posteriors(Archive(baseline), given, counts, table.columns)
        require_keys(table, other, baseline)
        if unlike := [key for key in table if table.rows[key] != other.rows[key]]:
            raise InputError(f"{baseline}: utterance {unlike[0]} has another length than in {posteriors}")
        before = score_frames(other, truth, scores.folding)
        summary |= {
            f"baseline_{name}": before.summary()[name] for name in ("accuracy", "cross_entropy", "calibration_error")
        }
        summary |= compare(scores.utterances, before.utterances, speakers)
    common.show(summary, as_json)


@command("score-phones")
@click.argument("decoded")
@click.argument("labels")
@common.json_option
@options_from(LabelOptions, without=("pdf_map", "fold"))
def score_phones(decoded: str, labels: str, as_json: bool, **options: Any) -> None:
    """Phone error rate of decoded phones, with substitutions, deletions and insertions."""
    from gslpy.experiment import evaluation
    from gslpy.io.archive import Archive

    classes, table = evaluation.Classes.take(options), Archive(decoded, integers=True)
    reference = classes.read(labels, None, 0, FramingOptions()).transcripts
    require_keys(table, reference, labels)
    columns = classes.columns or 1 + max(int(v.max(initial=0)) for v in (*table.values(), *reference.values()))
    common.show(
        evaluation.summarize_phones(evaluation.score_phones(table, reference, classes.folding(columns))), as_json
    )


@command("score-tracks")
@click.argument("predictions")
@click.argument("targets")
@common.json_option
@options_from(FramingOptions)
def score_tracks(predictions: str, targets: str, as_json: bool, **options: Any) -> None:
    """RMSE and correlation of each channel."""
    from gslpy.arrays import matrix_sizes
    from gslpy.experiment import evaluation
    from gslpy.io.archive import Archive
    from gslpy.io.tracks import read_targets

    table = Archive(predictions)
    truth = read_targets(targets, matrix_sizes(table, "predictions")[0], take_options(FramingOptions(), options))
    common.show(evaluation.score_tracks(table, truth).summary(), as_json)
