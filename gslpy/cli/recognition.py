"""Commands for GMM-HMMs, forced alignment and landmark detectors."""

from typing import Any

import click

import gslpy
from gslpy.acoustic.options import ExampleOptions
from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.cli.smoothing import decoded_option
from gslpy.io.options import LABEL_FORMS, FoldingOptions
from gslpy.recognition.options import GmmOptions, LandmarkOptions


@command("train-gmm")
@common.training_inputs
@options_from(GmmOptions, ExampleOptions, FoldingOptions)
def train_gmm(**given: Any) -> None:
    """Train a GMM-HMM phone recogniser by mixture splitting."""
    gslpy.train_gmm(**given)


@command("decode-gmm")
@common.model_inputs
@common.band_option
@decoded_option
@click.option(
    "--adapt", type=bool, default=None, help="Adapt the means to each speaker. By default, if trained by MAP."
)
@options_from(ExampleOptions, only=("phones", "frame_shift"))
def decode_gmm(**given: Any) -> None:
    """Recognise phones with a GMM-HMM."""
    gslpy.decode_gmm(**given)


@command()
@click.argument("features")
@click.argument("transcripts")
@click.argument("out")
@common.utt2spk_option
@common.source_option("--utterances", "FILE", "Train on these utterances only. All are aligned.")
@common.choice_option("--output-type", LABEL_FORMS, "ctm", "As for decode.")
@options_from(ExampleOptions, without=("tier",))
def align(**given: Any) -> None:
    """Find times for phone transcripts. It trains a GMM-HMM from a flat start."""
    gslpy.align_phones(**given)


@command("train-landmarks")
@common.training_inputs
@options_from(LandmarkOptions, ExampleOptions)
def train_landmarks(**given: Any) -> None:
    """Train SVM detectors of landmarks or of manner onsets."""
    gslpy.train_landmarks(**given)


@command()
@common.model_inputs
@common.band_option
def landmarks(**given: Any) -> None:
    """Write each detector's real output at each frame."""
    gslpy.detect_landmarks(**given)
