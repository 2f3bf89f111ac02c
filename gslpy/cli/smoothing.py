"""Commands on posterior archives: smooth, tune and decode."""

from typing import Any

import click

import gslpy
from gslpy.cli import common
from gslpy.cli.common import choice_option, command, options_from, source_option
from gslpy.io.options import FoldingOptions, ReadingOptions
from gslpy.recognition.options import DECODED_FORMS, DECODED_OR_TEXT, LatticeOptions
from gslpy.smoothing.options import METHODS, OBJECTIVES, OUTPUT_TYPES, AcousticOptions, DecodingOptions

_IN_TIME = "temperature", "time_weight", "hmm_scale", "hmm_counts", "prior_weight", "balance"

_graph_inputs = common.together(
    source_option("--features", "RSPEC", "What frames are compared by: features or embeddings, one row a frame."),
    common.utt2spk_option,
    common.priors_option,
    common.device_option,
)
_votes_option = source_option(
    "--votes", "RSPEC", "A decoder's opinion of each frame: lattice posteriors over the columns, or an alignment."
)
decoded_option = choice_option(
    "--output-type",
    DECODED_FORMS,
    "phones",
    "A column a segment; a column or a phone id a frame; a CTM file; or a folder of TextGrids.",
)


@command(
    examples=(
        "smooth --features feats.scp --utt2spk utt2spk post.ark smoothed.ark",
        "smooth --features feats.scp --utt2spk utt2spk --priors counts --output-type loglikes post.ark ark:-",
    )
)
@click.argument("posteriors")
@click.argument("out")
@_graph_inputs
@source_option("--model", "FILE", "Settings from `gslpy tune`. Flags override them.")
@choice_option(
    "--output-type",
    OUTPUT_TYPES,
    "probs",
    "loglikes are for Kaldi's decoders; post is a Posterior archive; ali and ids hold each frame's best "
    "column or phone id; ctm is a file and textgrid a folder.",
)
@_votes_option
@source_option("--seed-labels", "LABELS", "Labels for some of the utterances. Their frames vote with those labels.")
@options_from(ReadingOptions, *METHODS.values())
@common.shard_option
def smooth(**given: Any) -> None:
    """Correct each frame's posteriors by those of similar frames.

    It needs no labels and no tuning. Give --features and --utt2spk if you can, so that all the frames of a
    speaker are compared. OUT has the keys, order and shapes of POSTERIORS.
    """
    gslpy.smooth_posteriors(**given)


@command(examples=("tune --features feats.scp --utt2spk utt2spk post.ark labels.ark model.npz",))
@click.argument("posteriors")
@click.argument("labels")
@common.model_out
@_graph_inputs
@click.option(
    "--objective",
    type=click.Choice(OBJECTIVES),
    help="Frame accuracy; the error rate of phones, or of CTC's words; or Kaldi's decoder on loglikes.  "
    "[default: frames, or wer with --tokens]",
)
@_votes_option
@source_option("--train-labels", "LABELS", "Count the HMM and the priors from these, not from dev.")
@source_option("--train-posteriors", "RSPEC", "Posteriors for --train-labels, to estimate α from.")
@source_option("--train-features", "RSPEC", "Features for --train-labels, to take seeds from in place of dev's.")
@source_option("--train-utt2spk", "FILE", "Their speakers, if they are not in --utt2spk.")
@options_from(ReadingOptions, FoldingOptions, *METHODS.values(), DecodingOptions)
def tune(**given: Any) -> None:
    """Choose the settings of smoothing on labelled data, for --model.

    Options that are given stay fixed. For a CTC model's word errors, LABELS is a Kaldi `text` file.
    """
    gslpy.tune_smoothing(**given)


@command(examples=("decode --tokens tokens.txt --features states.scp --utt2spk utt2spk logprobs.ark text",))
@click.argument("posteriors")
@click.argument("out")
@_graph_inputs
@source_option("--model", "FILE", "From `gslpy tune`, best with --objective per or wer. Phones need one.")
@click.option(
    "--output-type",
    type=click.Choice(DECODED_OR_TEXT),
    help="Words; a column a segment; a column or a phone id a frame; a CTM file; or a folder of TextGrids.  "
    "[default: phones, or text for CTC tokens that have names]",
)
@source_option("--transcripts", "FILE", "Lines of 'utterance phone phone...': align to these instead.")
@options_from(ReadingOptions, DecodingOptions, without=("tier", "pdf_map"))
@common.shard_option
def decode(**given: Any) -> None:
    """Smooth, then find the best phones, or the words that CTC tokens spell."""
    gslpy.decode_phones(**given)


@command(
    "decode-words",
    examples=("decode-words --features feats.scp --utt2spk utt2spk --priors counts exp/tri/graph post.ark decode",),
)
@click.argument("graph")
@click.argument("posteriors")
@click.argument("out")
@_graph_inputs
@source_option("--model", "FILE", "From `gslpy tune`, best with --objective decoder. Flags override it.")
@options_from(LatticeOptions)
@options_from(ReadingOptions, AcousticOptions, without=("tier", "phones", "tokens", "poll", *_IN_TIME))
@common.shard_option
def decode_words(**given: Any) -> None:
    """Smooth, then decode with Kaldi's latgen-faster-mapped.

    GRAPH holds HCLG.fst and words.txt, with final.mdl there or in its parent. OUT gets lat.1.gz, num_jobs and text.
    """
    gslpy.decode_words(**given)
