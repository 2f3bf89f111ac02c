"""Commands behind `run.sh`: its stages, a working copy of it, and applying what it trained."""

import os
from pathlib import Path
from typing import Any

import click

from gslpy.acoustic.options import FeatureOptions
from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.experiment.options import STAGES, RecipeOptions
from gslpy.options import take_options


def execute(argv: list[str]) -> None:
    """Run another gslpy command in this process."""
    group = click.get_current_context().find_root().command
    group.main(argv, "gslpy", standalone_mode=False)


@command()
@click.argument("name", type=click.Choice(STAGES))
@options_from(RecipeOptions)
def stage(name: str, **options: Any) -> None:
    """Run one stage of the recipe. Whatever is done already, and still current, is kept."""
    from gslpy.experiment.stages import run_stage

    # run.sh's defaults come through the environment, so that a recipe file can override them.
    defaults = take_options(RecipeOptions(), {"exp": os.environ.get("GSLPY_EXP"), "cmd": os.environ.get("GSLPY_CMD")})
    click.echo(run_stage(STAGES.index(name), take_options(defaults, options), execute), nl=False)


@command()
@click.argument("directory", type=common.PATH)
def init(directory: Path) -> None:
    """Write a working copy of the recipe."""
    from gslpy.experiment.working_copy import write_working_copy

    write_working_copy(directory)
    click.echo(f"The recipe is in {directory}. Run ./run.sh there.")


@command()
@click.argument("exp", type=common.PATH)
@click.argument("audio", type=common.PATH)
@click.argument("out", type=common.PATH)
@options_from(FeatureOptions, only=("channel",))
@common.device_option
def apply(exp: Path, audio: Path, out: Path, channel: int | None, device: str) -> None:
    """Smoothed posteriors and TextGrids for new audio, from a finished experiment.

    AUDIO is a data directory, Lhotse manifests, or a folder of sound files with a subfolder for each speaker.
    """
    from gslpy.experiment.apply import apply_experiment

    apply_experiment(exp, audio, out, channel, device)
