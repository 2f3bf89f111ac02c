"""Commands for features and first passes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gslpy.acoustic.options import NETWORKS, FeatureOptions, TrainingOptions
from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.errors import InputError, require_keys
from gslpy.experiment.options import LabelOptions
from gslpy.io.options import FramingOptions
from gslpy.options import take_options

if TYPE_CHECKING:
    from gslpy.acoustic.frames import Examples
    from gslpy.experiment.evaluation import Classes


def read_examples(
    features: str, labels: str, speakers: Mapping[str, str] | None, classes: "Classes", utterances: str | None = None
) -> "Examples":
    """All of `features` count for the speakers' means and variances. Only `utterances` need labels."""
    from gslpy.acoustic.frames import Examples, Frames
    from gslpy.io.archive import Archive

    frames = Frames(Archive(features), speakers)
    rows = common.chosen_rows(frames.rows, utterances, features)
    return Examples(frames, classes.read(labels, rows, classes.columns, FramingOptions()))


@command()
@click.argument("data", type=common.PATH)
@click.argument("out")
@options_from(FeatureOptions)
@common.device_option
@common.shard_option
def features(data: Path, out: str, device: str, shard: str | None, **options: Any) -> None:
    """Features for a data directory, Lhotse manifests or a folder of sound files."""
    from gslpy.acoustic.features import extract_features
    from gslpy.io.sources import read_utterances
    from gslpy.io.writer import write_archive

    utterances = read_utterances(data)
    if shard:
        keys = common.own_keys(shard, {u.id: u.speaker for u in utterances})
        utterances = [u for u in utterances if u.id in keys]
    write_archive(out, extract_features(utterances, take_options(FeatureOptions(), options), device))


@command()
@common.training_inputs
@click.option("--classes", type=click.IntRange(2), help="The number of classes, if there is no --phones.")
@click.option("--soft-targets", metavar="RSPEC", help="Posteriors to learn from where there are no labels.")
@options_from(TrainingOptions, LabelOptions, without=("phone_map", "pdf_map", "fold"))
@common.device_option
def train(
    features: str,
    labels: str,
    model: str,
    dev: tuple[str, str] | None,
    utt2spk: str | None,
    utterances: str | None,
    classes: int | None,
    soft_targets: str | None,
    device: str,
    **options: Any,
) -> None:
    """Train a first pass."""
    from gslpy.acoustic.first_pass import FirstPass
    from gslpy.arrays import LazyTable
    from gslpy.experiment.evaluation import Classes
    from gslpy.io.archive import Archive
    from gslpy.limits import check_shape
    from gslpy.smoothing.posteriors import Posteriors

    settings, names, speakers = (
        take_options(TrainingOptions(), options),
        Classes.take(options),
        common.read_speakers(utt2spk),
    )
    names.columns = names.columns or classes or 0
    examples = read_examples(features, labels, speakers, names, utterances)
    names.columns = names.columns or 1 + max(int(values.max(initial=0)) for values in examples.targets.values())
    check_shape(1, names.columns)
    held_out = read_examples(*dev, speakers, names) if dev else None
    if soft_targets:
        hard, soft = examples.targets, Posteriors(Archive(soft_targets), columns=names.columns)
        require_keys(soft, examples.frames, features)
        if settings.first_pass not in NETWORKS or any(
            rows != examples.frames.rows[key] for key, rows in soft.rows.items()
        ):
            raise InputError("--soft-targets are for networks, and need one row for each row of the features")
        examples = examples._replace(
            targets=LazyTable({*hard, *soft}, lambda key: hard[key] if key in hard else soft[key])
        )
    FirstPass.train(examples, held_out, names.columns, settings, device).save(model)


@command()
@common.model_inputs
@common.utterances_option
@click.option(
    "--output",
    type=click.Choice(("posteriors", "scores", "hidden")),
    default="posteriors",
    show_default=True,
    help="Probabilities, logits, or the last hidden layer (an embedding for --features).",
)
@common.device_option
def forward(
    model: str,
    features: str,
    out: str,
    utt2spk: str | None,
    utterances: str | None,
    output: str,
    device: str,
    shard: str | None,
) -> None:
    """Run a first pass over features."""
    from gslpy.acoustic.first_pass import FirstPass
    from gslpy.acoustic.frames import Frames
    from gslpy.io.writer import write_archive

    speakers = common.read_speakers(utt2spk)
    frames = Frames(common.open_shard(features, shard, speakers, out), speakers)
    wanted = set(common.read_keys(utterances)) if utterances else frames.keys()
    require_keys(() if shard else wanted, frames, features)
    write_archive(out, FirstPass.load(model, device).forward(frames, [key for key in frames if key in wanted], output))
