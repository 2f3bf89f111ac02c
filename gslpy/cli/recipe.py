"""Commands around `run.sh`: a working copy of it, what it asks of Python, its report, and applying what it trained."""

from pathlib import Path
from typing import Any

import click

import gslpy
from gslpy.acoustic.options import FeatureOptions
from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.jobs.options import RecipeOptions


@command()
@click.argument("directory")
def init(directory: str) -> None:
    """Write a copy of run.sh and its scripts, to run and edit."""
    gslpy.write_working_copy(directory)
    click.echo(f"The recipe is in {directory}. Run ./run.sh there.")


@command()
@click.argument("exp")
@click.argument("audio")
@click.argument("out")
@options_from(FeatureOptions, only=("channel",))
@common.band_option
@common.device_option
def apply(**given: Any) -> None:
    """Label the phones of new audio, with a finished experiment.

    AUDIO is a data directory, Lhotse manifests, or a folder of sound files with a subfolder for each speaker.
    """
    gslpy.apply_experiment(**given)


@command()
@options_from(RecipeOptions)
@click.option("--ablations", default="", help="Systems that were run on test alone, to show what each part adds.")
def report(**given: Any) -> None:
    """Score an experiment's --systems. It writes RESULTS.md, report.html and results.json."""
    click.echo(gslpy.write_report(**given), nl=False)


@click.group()
def recipe() -> None:
    """What local/start.sh asks before a recipe's stages."""


@recipe.add_command
@command()
@options_from(RecipeOptions)
@click.option("--default", "defaults", multiple=True, hidden=True)
def options(defaults: tuple[str, ...], **given: Any) -> None:
    """Check the recipe's options, and print them all as name=value lines."""
    from gslpy.jobs.recipe import shell_variables

    for name, value in shell_variables(dict(default.split("=", 1) for default in defaults), given).items():
        click.echo(f"{name}={value}")


@recipe.command()
@click.argument("exp", type=common.PATH)
@click.argument("descriptor", type=int)
def lock(exp: Path, descriptor: int) -> None:
    """Keep other runs out of EXP for as long as the calling shell has its lock file open."""
    from gslpy.jobs.recipe import claim_folder

    claim_folder(exp, descriptor)


@recipe.command()
@click.argument("manifests", type=common.PATH)
def folds(manifests: Path) -> None:
    """Print a prepared corpus's folds. A plain split has one, called `.`"""
    from gslpy.corpora.corpus import Description

    click.echo(" ".join(Description.read(manifests / "corpus.json").folds))
