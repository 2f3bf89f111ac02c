"""Commands for pretrained CTC models: adapt and transcribe."""

from typing import Any

import click

import gslpy
from gslpy.cli import common
from gslpy.cli.common import command, options_from, source_option
from gslpy.pretrained.options import POLL_OPTIONS, HearingOptions
from gslpy.smoothing.options import AcousticOptions

_settings = common.together(
    options_from(HearingOptions), options_from(AcousticOptions, only=POLL_OPTIONS), common.device_option
)


@command(examples=("adapt facebook/wav2vec2-base-960h data/train model.npz",))
@click.argument("pretrained")
@click.argument("data")
@common.model_out
@common.utterances_option
@_settings
def adapt(**given: Any) -> None:
    """Adapt a Hugging Face model with minutes of transcribed speech.

    PRETRAINED is a name or a folder. DATA is a data directory with a `text`, Lhotse manifests, or a folder of sound
    files with a .txt or .lab beside each. Options that are given stay fixed.
    """
    if rates := gslpy.adapt(**given).dev:
        click.echo(
            f"Word errors to expect on such speech: {rates['before']:.1f}% before, {rates['after']:.1f}% after.",
            err=given["out"] == "-",
        )


@command(examples=("transcribe model.npz data/test out", "transcribe facebook/wav2vec2-base-960h talk.mp3 out"))
@click.argument("model")
@click.argument("audio")
@click.argument("out")
@source_option("--pretrained", "NAME", "Where an adapted model's network is now, if it has moved.")
@_settings
def transcribe(**given: Any) -> None:
    """Write the words of some audio, and their times.

    MODEL is a file from `gslpy adapt`, or a Hugging Face name or folder. AUDIO is a data directory, Lhotse manifests,
    a sound file, or a folder of them with a subfolder for each speaker. OUT gets text, words.ctm and textgrids/.
    --strength 0 gives the network's own words.
    """
    gslpy.transcribe(**given)
