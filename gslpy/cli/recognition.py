"""Commands for GMM-HMMs, forced alignment and landmark detectors."""

from typing import Any

import click

from gslpy.cli import common
from gslpy.cli.acoustic import read_examples
from gslpy.cli.common import command, options_from
from gslpy.cli.smoothing import decoded_option
from gslpy.errors import InputError
from gslpy.experiment.options import LabelOptions
from gslpy.options import take_options
from gslpy.recognition.options import GmmOptions, LandmarkOptions


def _named_classes(options: dict[str, Any]) -> Any:
    from gslpy.experiment.evaluation import Classes

    if not options["phones"]:
        raise InputError("this command needs --phones")
    return Classes.take(options)


@command("train-gmm")
@common.training_inputs
@options_from(GmmOptions, LabelOptions, without=("pdf_map",))
def train_gmm(
    features: str,
    labels: str,
    model: str,
    dev: tuple[str, str] | None,
    utt2spk: str | None,
    utterances: str | None,
    **options: Any,
) -> None:
    """Train a GMM-HMM phone recogniser by mixture splitting."""
    from gslpy.experiment.gmm_selection import train_recognizer

    classes, speakers = _named_classes(options), common.read_speakers(utt2spk)
    if not dev:
        raise InputError("train-gmm needs --dev, to choose the acoustic scale and the insertion penalty")
    data = (*read_examples(features, labels, speakers, classes, utterances), *read_examples(*dev, speakers, classes))
    train_recognizer(*data, classes.folding(classes.columns), take_options(GmmOptions(), options)).save(model)  # type: ignore[arg-type]


@command("decode-gmm")
@common.model_inputs
@decoded_option
@click.option(
    "--adapt", type=bool, default=None, help="Adapt the means to each speaker. By default, if trained by MAP."
)
@options_from(LabelOptions, only=("phones",))
def decode_gmm(
    model: str,
    features: str,
    out: str,
    utt2spk: str | None,
    output_type: str,
    adapt: bool | None,
    phones: str | None,
    shard: str | None,
) -> None:
    """Recognise phones with a GMM-HMM."""
    from dataclasses import replace

    from gslpy.acoustic.frames import Frames
    from gslpy.io.outputs import write_segments
    from gslpy.io.phones import PhoneSet
    from gslpy.recognition.gmm_hmm import Recognizer

    speakers, recognizer = common.read_speakers(utt2spk), Recognizer.load(model)
    frames = Frames(common.open_shard(features, shard, speakers, out), speakers)
    names = PhoneSet.read(phones).names if phones else range(len(recognizer.model.stay))
    if len(names) != len(recognizer.model.stay):
        raise InputError(f"--phones has {len(names)} phones, but the model is for {len(recognizer.model.stay)}")
    recognizer = recognizer if adapt is None else replace(recognizer, adapt=adapt)
    write_segments(out, recognizer.recognize(frames), list(frames), output_type, names)


@command()
@click.argument("features")
@click.argument("transcripts")
@click.argument("out")
@common.utt2spk_option
@click.option("--utterances", metavar="FILE", help="Train on these utterances only. All are aligned.")
@click.option(
    "--output-type",
    type=click.Choice(("ctm", "textgrid", "ali", "ids")),
    default="ctm",
    show_default=True,
    help="As for decode.",
)
@options_from(LabelOptions, only=("phones",))
def align(
    features: str,
    transcripts: str,
    out: str,
    utt2spk: str | None,
    utterances: str | None,
    output_type: str,
    **options: Any,
) -> None:
    """Find times for phone transcripts, with a GMM-HMM trained from a flat start."""
    from gslpy.acoustic.frames import Frames
    from gslpy.io.archive import Archive
    from gslpy.io.labels import read_transcripts
    from gslpy.io.outputs import write_segments
    from gslpy.recognition.gmm_hmm import align_from_scratch

    phones, frames = _named_classes(options).phones, Frames(Archive(features), common.read_speakers(utt2spk))
    said, train = (
        read_transcripts(transcripts, list(frames), phones),
        sorted(common.chosen_rows(frames.rows, utterances, features)),
    )
    aligned = align_from_scratch(frames, said, train, len(phones), phones.silence)
    write_segments(out, aligned.items(), list(frames), output_type, phones.names)


@command("train-landmarks")
@common.training_inputs
@options_from(LandmarkOptions, LabelOptions, without=("pdf_map", "phone_map", "fold"))
def train_landmarks(
    features: str,
    labels: str,
    model: str,
    dev: tuple[str, str] | None,
    utt2spk: str | None,
    utterances: str | None,
    **options: Any,
) -> None:
    """Train SVM detectors of landmarks or of manner onsets."""
    from gslpy.compute.threads import serial_blas
    from gslpy.recognition.landmarks import Detectors

    classes, speakers = _named_classes(options), common.read_speakers(utt2spk)
    examples = read_examples(features, labels, speakers, classes, utterances)
    held_out = read_examples(*dev, speakers, classes) if dev else None
    with serial_blas():
        Detectors.train(examples, held_out, classes.phones.names, take_options(LandmarkOptions(), options)).save(model)


@command()
@common.model_inputs
def landmarks(model: str, features: str, out: str, utt2spk: str | None, shard: str | None) -> None:
    """Write each detector's real output at each frame."""
    from gslpy.acoustic.frames import Frames
    from gslpy.io.writer import write_archive
    from gslpy.recognition.landmarks import Detectors

    speakers = common.read_speakers(utt2spk)
    write_archive(
        out, Detectors.load(model).forward(Frames(common.open_shard(features, shard, speakers, out), speakers))
    )
