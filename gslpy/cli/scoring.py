"""Commands that score archives against references."""

from typing import Any

import click

import gslpy
from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.io.options import SCORING_MODES, VECTOR_FORMS, FoldingOptions, FramingOptions, LabelOptions, ReadingOptions


@command()
@click.argument("posteriors")
@click.argument("labels")
@common.json_option
@common.source_option("--baseline", "RSPEC", "Other posteriors to compare with, such as the first pass's.")
@common.utt2spk_option
@common.priors_option
@options_from(ReadingOptions, FoldingOptions)
def score(as_json: bool, **given: Any) -> None:
    """Frame accuracy, cross-entropy and calibration error."""
    common.show(gslpy.score_posteriors(**given), as_json)


@command("score-phones")
@click.argument("decoded")
@click.argument("labels")
@common.json_option
@click.option(
    "--vectors",
    type=click.Choice(VECTOR_FORMS),
    help="Whether integer archives have a label a frame or a segment. By default, each one's runs tell.",
)
@options_from(LabelOptions, FoldingOptions, without=("fold",))
def score_phones(as_json: bool, **given: Any) -> None:
    """Phone error rate of decoded phones."""
    common.show(gslpy.score_phones(**given), as_json)


@command("score-words", examples=("score-words --baseline plain/text smoothed/text data/test/text",))
@click.argument("hypotheses")
@click.argument("references")
@common.json_option
@common.source_option("--baseline", "FILE", "Other hypotheses to compare with, such as those without smoothing.")
@common.utt2spk_option
@common.choice_option(
    "--mode",
    SCORING_MODES,
    "strict",
    "A reference without a hypothesis is an error (strict), counts as deleted (all), or is left out (present).",
)
def score_words(as_json: bool, **given: Any) -> None:
    """Word error rate of one Kaldi `text` file against another."""
    common.show(gslpy.score_words(**given), as_json)


@command("score-tracks")
@click.argument("predictions")
@click.argument("targets")
@common.json_option
@options_from(FramingOptions)
def score_tracks(as_json: bool, **given: Any) -> None:
    """RMSE and correlation of predicted tracks."""
    common.show(gslpy.score_tracks(**given), as_json)
