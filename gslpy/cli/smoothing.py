"""Commands on posterior archives: smooth, tune and decode."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.errors import InputError
from gslpy.experiment.options import LabelOptions
from gslpy.io.options import FramingOptions
from gslpy.smoothing.options import INPUT_TYPES, DecodingOptions, InputOptions, SmoothingOptions

if TYPE_CHECKING:
    from gslpy.smoothing.model import SmoothingModel
    from gslpy.smoothing.spans import Inputs

_TIMED = ("ctm", "textgrid")
_inputs_options = common.stacked(
    common.features_option,
    common.utt2spk_option,
    common.priors_option,
    options_from(InputOptions, FramingOptions),
    common.device_option,
)


def read_priors(priors: str | None) -> Any:
    from gslpy.io.archive import read_vector

    return priors if priors in (None, "uniform") else read_vector(str(priors))


def _gather(posteriors: str, out: str, model: "SmoothingModel", columns: int, options: dict[str, Any]) -> "Inputs":
    from gslpy.io.archive import Archive
    from gslpy.smoothing.api import gather_inputs, priors_of

    speakers, features = common.read_speakers(options.pop("utt2spk")), options.pop("features")
    table: Archive = common.open_shard(posteriors, options.pop("shard", None), speakers, out)
    priors = priors_of(model, read_priors(options.pop("priors")), options)
    return gather_inputs(
        table, Archive(features) if features else None, speakers, options, priors, columns or model.columns
    )


@command()
@click.argument("posteriors")
@click.argument("out")
@click.option("--model", metavar="FILE", help="Settings from `gslpy tune`. Flags override them.")
@click.option(
    "--output-type",
    type=click.Choice((*INPUT_TYPES, "post", "ali", "ids", *_TIMED)),
    default="probs",
    show_default=True,
    help="loglikes are for Kaldi's decoders; post is a Posterior archive; ali and ids hold each frame's best "
    "column or phone id; ctm is a file and textgrid a folder.",
)
@click.option("--seed-labels", metavar="LABELS", help="Labels for some of the utterances. Their frames become seeds.")
@_inputs_options
@options_from(SmoothingOptions, LabelOptions, without=("phone_map", "fold"))
@common.shard_option
def smooth(
    posteriors: str, out: str, model: str | None, output_type: str, seed_labels: str | None, device: str, **options: Any
) -> None:
    """Smooth an archive of posteriors. It needs no labels and no tuning."""
    import numpy as np

    from gslpy.experiment.evaluation import Classes
    from gslpy.io.outputs import write_labels
    from gslpy.io.writer import write_archive
    from gslpy.scoring.frames import Folding
    from gslpy.smoothing.api import configure
    from gslpy.smoothing.pipeline import smooth_table

    settings, classes = configure(model, options), Classes.take(options)
    inputs = _gather(posteriors, out, settings, classes.columns, options)
    table = inputs.posteriors
    if seed_labels:
        inputs.seeds = classes.read(seed_labels, table.rows, table.columns, inputs.framing, partial=True)
    smoothed = smooth_table(inputs, settings, output_type if output_type in INPUT_TYPES else "probs", device)
    if output_type in (*INPUT_TYPES, "post"):
        write_archive(out, smoothed, list(table), sparse=output_type == "post")
        return
    names = classes.phones.names if classes.phones else settings.phones or tuple(map(str, range(table.columns)))
    by_phone = (
        Folding(classes.pdfs, names)
        if classes.pdfs is not None and output_type != "ali"
        else Folding.identity(table.columns)
    )
    best = ((key, by_phone.best(matrix) if matrix.size else np.zeros(0, int)) for key, matrix in smoothed)
    write_labels(out, best, list(table), output_type, names, inputs.framing.frame_subsampling_factor)


@command()
@click.argument("posteriors")
@click.argument("labels")
@click.argument("model")
@click.option(
    "--objective",
    type=click.Choice(("frames", "per")),
    default="frames",
    show_default=True,
    help="Frame accuracy, or phone error rate.",
)
@click.option("--train-labels", metavar="LABELS", help="Count the HMM and the priors from these, not from dev.")
@click.option("--train-posteriors", metavar="RSPEC", help="Posteriors for --train-labels, to estimate α from.")
@_inputs_options
@options_from(LabelOptions, SmoothingOptions, DecodingOptions)
def tune(
    posteriors: str,
    labels: str,
    model: str,
    objective: str,
    train_labels: str | None,
    train_posteriors: str | None,
    device: str,
    **options: Any,
) -> None:
    """Choose settings on labelled dev data. Options that are given stay fixed."""
    from gslpy.experiment import tuning
    from gslpy.experiment.api import take_fixed
    from gslpy.experiment.evaluation import Classes
    from gslpy.io.archive import Archive
    from gslpy.smoothing.model import SmoothingModel
    from gslpy.smoothing.posteriors import Posteriors

    if train_posteriors and not train_labels:
        raise InputError("--train-posteriors needs --train-labels")
    classes, fixed, priors = Classes.take(options), take_fixed(options), options["priors"]
    given = InputOptions(options["input_type"])
    inputs = _gather(posteriors, model, SmoothingModel(), classes.columns, options)
    dev, training = classes.read_for(labels, inputs.posteriors, inputs.framing), None
    columns = inputs.posteriors.columns
    if train_labels:
        table = Posteriors(Archive(train_posteriors), given, read_priors(priors), columns) if train_posteriors else None
        training = tuning.Training(
            classes.read(train_labels, table.rows if table else None, columns, inputs.framing), table
        )
    tuned = tuning.tune(inputs, dev, classes.folding(columns), objective, fixed, training, device)
    replace(tuned, phones=classes.phones.names if classes.phones and classes.pdfs is None else ()).save(model)


decoded_option = click.option(
    "--output-type",
    type=click.Choice(("phones", "ali", "ids", *_TIMED)),
    default="phones",
    show_default=True,
    help="A column a segment; a column or a phone id a frame; a CTM file; or a folder of TextGrids.",
)


@command()
@click.argument("posteriors")
@click.argument("out")
@click.option("--model", metavar="FILE", required=True, help="From `gslpy tune`, best with --objective per.")
@decoded_option
@click.option("--transcripts", metavar="FILE", help="Lines of 'utterance phone phone...': align to these instead.")
@_inputs_options
@options_from(DecodingOptions, LabelOptions, only=("acoustic_scale", "prior_power", "insertion_penalty", "phones"))
@common.shard_option
def decode(
    posteriors: str, out: str, model: str, output_type: str, transcripts: str | None, device: str, **options: Any
) -> None:
    """Smooth as the model says, then find the best phone sequence."""
    from gslpy.experiment.evaluation import Classes
    from gslpy.io.labels import read_transcripts
    from gslpy.io.outputs import write_segments
    from gslpy.io.phones import PhoneSet
    from gslpy.recognition.decoding import decode_table
    from gslpy.smoothing.api import configure

    settings, classes = configure(model, options), Classes.take(options)
    if classes.columns not in (0, settings.columns):
        raise InputError(f"--phones has {classes.columns} phones, but the model is for {settings.columns}")
    inputs = _gather(posteriors, out, settings, 0, options)
    phones, keys = (
        classes.phones or PhoneSet(settings.phones or list(map(str, range(settings.columns)))),
        list(inputs.posteriors),
    )
    decoded = decode_table(
        inputs, settings, read_transcripts(transcripts, keys, phones) if transcripts else None, device
    )
    write_segments(out, decoded, keys, output_type, phones.names, inputs.framing.frame_subsampling_factor)
