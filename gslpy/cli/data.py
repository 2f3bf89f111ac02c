"""Commands for corpora, manifests, data directories and labels."""

from typing import Any

import click

import gslpy
from gslpy.acoustic.options import FeatureOptions
from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.corpora.options import PUBLISHED, CorpusOptions
from gslpy.io.options import FramingOptions, LabelOptions


@command("fetch-sample")
def fetch_sample() -> None:
    """Fetch the TIMIT sample if need be, and print its folder."""
    click.echo(gslpy.find_sample())


@command()
@click.argument("out")
@options_from(CorpusOptions)
@click.option("--labels", type=bool, default=True, show_default=True, help="Whether to read phone labels.")
@click.option(
    "--require-labels", type=bool, default=True, show_default=True, help="Whether a corpus without them is an error."
)
def prepare(**given: Any) -> None:
    """Check and split a corpus, and write its Lhotse manifests."""
    gslpy.prepare_corpus(**given)


@command("prepare-lang")
@click.argument("lang")
@click.argument("transcripts", metavar="TEXT")
@click.argument("out")
def prepare_lang(**given: Any) -> None:
    """Kaldi's symbol tables and lexicon transducer.

    LANG is a folder with lexicon.txt and an ARPA model.
    """
    gslpy.prepare_lang(**given)


@command("make-data")
@click.argument("manifests", nargs=-1, required=True)
@click.argument("out")
def make_data(**given: Any) -> None:
    """Kaldi data directories from Lhotse manifests."""
    gslpy.make_data_dirs(**given)


@command()
@click.argument("features")
@click.argument("labels")
@click.argument("out")
@click.option("--ids", type=bool, default=False, show_default=True, help="Write Kaldi's phone ids, not columns.")
@click.option(
    "--counts", is_flag=True, help="Write the frames of each class instead, as the vector that --priors takes."
)
@common.utterances_option
@options_from(LabelOptions, FramingOptions)
def labels(**given: Any) -> None:
    """One label a frame, from labels of any form.

    LABELS is a CTM, alignments, or a folder of TextGrid, .phn or .lab files.
    """
    gslpy.frame_labels(**given)


@command()
@click.argument("table")
@click.argument("out")
@common.source_option("--keys", "FILE", "Keep the utterances in this file's first column.")
@click.option("--percent", type=float, default=100, help="Keep a random share, of one at least.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    help="For one random seed, larger shares contain smaller ones.",
)
def subset(**given: Any) -> None:
    """Some lines of a script file or an utt2spk."""
    gslpy.subset_table(**given)


@command()
@click.argument("tables", nargs=-1, required=True)
@click.argument("out")
def combine(**given: Any) -> None:
    """Merge the script files of several jobs, in Kaldi's order."""
    gslpy.combine_tables(**given)


@command()
@click.argument("posteriors")
@click.argument("cuts")
@click.argument("out")
@click.option("--field", default="posteriors", show_default=True, help="Lhotse then has cut.load_FIELD().")
@options_from(FramingOptions)
def attach(**given: Any) -> None:
    """Attach matrices to Lhotse cuts. They are stored beside OUT."""
    gslpy.attach_posteriors(**given)


@command()
@click.argument("source")
@options_from(LabelOptions, FeatureOptions, only=("phones", "tier", "channel"))
def validate(source: str, **given: Any) -> None:
    """List every problem of an input.

    SOURCE is a data directory, Lhotse manifests, a folder of sound files or an archive.
    """
    click.echo(f"{source}: {gslpy.validate(source, **given)} utterance(s), no problems")


@command()
@click.argument("source")
@click.argument("out", default="-")
@options_from(FeatureOptions, only=("channel",))
def wav(**given: Any) -> None:
    """Any sound as the 16-bit WAV that Kaldi reads. By default it goes to standard output."""
    gslpy.convert_to_wav(**given)


@command("split-corpus")
@click.argument("name", type=click.Choice(PUBLISHED))
@click.argument("corpus")
@click.argument("out")
def split_corpus(**given: Any) -> None:
    """Data directories from AN4 or speechocean762, as distributed."""
    gslpy.split_corpus(**given)
