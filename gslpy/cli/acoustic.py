"""Commands for features and first passes."""

from typing import Any

import click

import gslpy
from gslpy.acoustic.options import FORWARD_OUTPUTS, ExampleOptions, FeatureOptions, TrainingOptions
from gslpy.cli import common
from gslpy.cli.common import command, options_from


@command()
@click.argument("data")
@click.argument("out")
@options_from(FeatureOptions)
@common.device_option
@common.shard_option
def features(**given: Any) -> None:
    """MFCCs or other features of some audio.

    DATA is a data directory, Lhotse manifests or a folder of sound files.
    """
    gslpy.compute_features(**given)


@command()
@common.training_inputs
@click.option("--classes", type=click.IntRange(2), help="The number of classes, if there is no --phones.")
@common.source_option("--soft-targets", "RSPEC", "Posteriors to learn from where there are no labels.")
@options_from(TrainingOptions, ExampleOptions)
@common.device_option
def train(**given: Any) -> None:
    """Train a network or a classifier on labelled frames."""
    gslpy.train_first_pass(**given)


@command()
@common.model_inputs
@common.band_option
@common.utterances_option
@common.choice_option(
    "--output",
    FORWARD_OUTPUTS,
    "posteriors",
    "Probabilities, logits, or the last hidden layer (an embedding for --features).",
)
@common.device_option
def forward(**given: Any) -> None:
    """Write a trained model's posteriors."""
    gslpy.run_first_pass(**given)
