"""Commands on posterior archives: smooth, tune and decode."""

from typing import Any

import click

import gslpy
from gslpy.cli import common
from gslpy.cli.common import choice_option, command, options_from, source_option
from gslpy.io.options import FoldingOptions, ReadingOptions
from gslpy.recognition.options import DECODED_FORMS
from gslpy.smoothing.options import METHODS, OUTPUT_TYPES, DecodingOptions

_graph_inputs = common.stacked(
    source_option("--features", "RSPEC", "Features or embeddings, one row a frame, as stored."),
    common.utt2spk_option,
    common.priors_option,
    common.device_option,
)
decoded_option = choice_option(
    "--output-type",
    DECODED_FORMS,
    "phones",
    "A column a segment; a column or a phone id a frame; a CTM file; or a folder of TextGrids.",
)


@command()
@click.argument("posteriors")
@click.argument("out")
@source_option("--model", "FILE", "Settings from `gslpy tune`. Flags override them.")
@choice_option(
    "--output-type",
    OUTPUT_TYPES,
    "probs",
    "loglikes are for Kaldi's decoders; post is a Posterior archive; ali and ids hold each frame's best "
    "column or phone id; ctm is a file and textgrid a folder.",
)
@source_option("--seed-labels", "LABELS", "Labels for some of the utterances. Their frames become seeds.")
@_graph_inputs
@options_from(ReadingOptions, *METHODS.values())
@common.shard_option
def smooth(**given: Any) -> None:
    """Smooth an archive of posteriors. It needs no labels and no tuning."""
    gslpy.smooth_posteriors(**given)


@command()
@click.argument("posteriors")
@click.argument("labels")
@common.model_out
@choice_option("--objective", ("frames", "per"), "frames", "Frame accuracy, or phone error rate.")
@source_option("--train-labels", "LABELS", "Count the HMM and the priors from these, not from dev.")
@source_option("--train-posteriors", "RSPEC", "Posteriors for --train-labels, to estimate α from.")
@_graph_inputs
@options_from(ReadingOptions, FoldingOptions, *METHODS.values(), DecodingOptions)
def tune(**given: Any) -> None:
    """Choose settings on labelled dev data. Options that are given stay fixed."""
    gslpy.tune_smoothing(**given)


@command()
@click.argument("posteriors")
@click.argument("out")
@source_option("--model", "FILE", "From `gslpy tune`, best with --objective per.", required=True)
@decoded_option
@source_option("--transcripts", "FILE", "Lines of 'utterance phone phone...': align to these instead.")
@_graph_inputs
@options_from(ReadingOptions, DecodingOptions, without=("tier", "pdf_map"))
@common.shard_option
def decode(**given: Any) -> None:
    """Smooth as the model says, then find the best phone sequence."""
    gslpy.decode_phones(**given)
