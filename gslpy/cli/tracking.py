"""Commands for trackers and pitch accents."""

from typing import Any

import click

import gslpy
from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.io.options import FramingOptions, LabelOptions
from gslpy.tracking.options import ACCENT_RULES, TrackerOptions


@command("train-tracker")
@click.argument("features")
@click.argument("targets")
@common.model_out
@click.option(
    "--dev", nargs=2, metavar="FEATURES TARGETS", help="Held-out data, to choose the Kalman smoother's noise."
)
@common.source_option("--start", "MODEL", "A trained rnn or hmm-regression tracker for the Kalman version to reuse.")
@common.utterances_option
@options_from(TrackerOptions, FramingOptions)
@common.device_option
def train_tracker(**given: Any) -> None:
    """Learn to predict continuous targets. TARGETS is a matrix archive, or a folder of .ema files."""
    gslpy.train_tracker(**given)


@command()
@common.model_inputs
@common.device_option
def track(**given: Any) -> None:
    """Predict tracks from features."""
    gslpy.run_tracker(**given)


@command("accent-labels")
@click.argument("features")
@click.argument("tones")
@click.argument("out")
@options_from(LabelOptions, only=("tier",))
def accent_labels(**given: Any) -> None:
    """Label the frames near a pitch accent with 1. TONES is a folder of ESPS .tone files or TextGrids."""
    gslpy.accent_labels(**given)


@command("accent-rule")
@click.argument("features")
@click.argument("out")
@common.choice_option("--rule", ACCENT_RULES, "f0-peak", "The baseline.")
@common.source_option("--labels", "LABELS", "Training labels, whose commoner class is the majority.")
@common.utterances_option
def accent_rule(**given: Any) -> None:
    """Find pitch accents by a simple rule. It writes posteriors of two columns."""
    gslpy.accent_rule(**given)
