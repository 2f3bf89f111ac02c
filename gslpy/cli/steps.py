"""The commands behind `steps/`: Kaldi's --nj, --cmd and log/, with data directories in and out."""

from pathlib import Path
from typing import Any

import click

from gslpy.cli import acoustic, common, smoothing
from gslpy.cli.recipe import execute
from gslpy.errors import InputError
from gslpy.experiment.options import LaunchOptions
from gslpy.options import take_options

_FROM_DATA = ("features", "utt2spk", "shard", "dev", "config")  # a step fills these in itself
_FILES = (
    "model",
    "priors",
    "phones",
    "pdf_map",
    "phone_map",
    "transcripts",
    "utterances",
    "seed_labels",
    "soft_targets",
    "train_labels",
    "train_posteriors",
)
_COPIED = ("utt2spk", "wav.scp", "segments", "text", "reco2file_and_channel", "utt2channel", "spk2gender", "stm", "glm")


@click.group()
def step() -> None:
    """What the scripts in steps/ call."""


def _step(inner: click.Command, *arguments: str) -> common.Decorator:
    """A step with the options of the command that it runs."""

    def decorate(function: Any) -> Any:
        for name in reversed(arguments):
            function = click.argument(name, type=str if name in ("posteriors", "labels") else common.PATH)(function)
        made = common.command(function.__name__.strip("_").replace("_", "-"))(
            common.options_from(LaunchOptions)(function)
        )
        made.params += [p for p in inner.params if isinstance(p, click.Option) and p.name not in _FROM_DATA]
        step.add_command(made)
        return made

    return decorate


def _run(name: str, words: list[Any], out: Path, options: dict[str, Any], speakers: Path | None = None) -> None:
    from gslpy.experiment.jobs import Job, Out, files_of, flags
    from gslpy.experiment.runner import Runner

    launch = take_options(LaunchOptions(), options)
    specifiers = [word for word in words if isinstance(word, str)] + [options.get(option) for option in _FILES]
    watched = tuple(path for specifier in specifiers for path in files_of(specifier))
    words = [word.absolute() if isinstance(word, Path) else word for word in words]
    job = Job((name, *flags(**options), *words, Out(out.absolute())), speakers=speakers, reads=watched)
    Runner(launch, execute).run([job])


def _copy(names: tuple[str, ...], data: Path, out: Path) -> None:
    for name in names:
        if (data / name).is_file():
            content = (data / name).read_bytes()
            (out / name).unlink(missing_ok=True)  # it may be a link to the input's own file
            (out / name).write_bytes(content)


def _into_data_dir(name: str, words: list[Any], data: Path, out: Path, options: dict[str, Any]) -> None:
    """Run the command for each share of the speakers. `out` becomes `data` with the results as its feats.scp."""
    from gslpy.io.datadir import group_by_speaker, write_table
    from gslpy.io.text import read_table, read_utt2spk

    if out.resolve() == data.resolve():
        raise InputError(f"{out}: the output would replace the input's feats.scp; choose another directory")
    if options.get("output_type") in ("ctm", "textgrid"):
        raise InputError(f"a step writes archives; for {options['output_type']}, call `gslpy {name}` itself")
    speakers = read_utt2spk(data / "utt2spk")
    _run(name, words, out / f"{name}.scp", options, None if options.get("span") == "all" else data / "utt2spk")
    _copy(_COPIED, data, out)
    write_table(
        out / "spk2utt",
        {speaker: " ".join(sorted(keys)) for speaker, keys in group_by_speaker(speakers, speakers).items()},
    )
    (out / "feats.scp").unlink(missing_ok=True)
    write_table(out / "feats.scp", read_table(out / f"{name}.scp"))


def _graph_words(data: Path, posteriors: str) -> list[Any]:
    features = ["--features", data / "feats.scp"] if (data / "feats.scp").is_file() else []
    return [
        *features,
        "--utt2spk",
        data / "utt2spk",
        Path(posteriors, "feats.scp") if Path(posteriors).is_dir() else posteriors,
    ]


def _labels_of(data: Path) -> Path:
    for name in ("phones.ctm", "ali.ark", "textgrids"):
        if (data / name).exists():
            return data / name
    raise InputError(f"{data}: no phones.ctm, ali.ark or textgrids/")


@_step(acoustic.features, "data", "out")
def make_features(data: Path, out: Path, **options: Any) -> None:
    """Make OUT, a copy of the data directory DATA with a feats.scp."""
    from gslpy.io.datadir import read_data_dir, write_data_dir

    _into_data_dir("features", [data], data, out, options)
    write_data_dir(out, read_data_dir(data))  # sorted, and with paths that work from anywhere
    _copy(("phones.ctm", "ali.ark"), data, out)
    if (data / "textgrids").is_dir() and not (out / "textgrids").exists():
        (out / "textgrids").symlink_to((data / "textgrids").absolute())


@_step(acoustic.train, "train", "dev", "out")
def _train(train: Path, dev: Path, out: Path, **options: Any) -> None:
    """Train a first pass on two data directories with labels, into OUT/model.npz."""
    from gslpy.io.datadir import write_table
    from gslpy.io.text import read_table, read_utt2spk

    speakers = read_utt2spk(train / "utt2spk") | read_utt2spk(dev / "utt2spk")
    if not (out / "utt2spk").is_file() or read_table(out / "utt2spk") != speakers:
        write_table(out / "utt2spk", speakers)
    words = [
        "--utt2spk",
        out / "utt2spk",
        "--dev",
        dev / "feats.scp",
        _labels_of(dev),
        train / "feats.scp",
        _labels_of(train),
    ]
    _run("train", words, out / "model.npz", options)


@_step(acoustic.forward, "data", "model", "out")
def forward(data: Path, model: Path, out: Path, **options: Any) -> None:
    """Make OUT, a data directory whose feats.scp holds MODEL's posteriors for DATA."""
    _into_data_dir("forward", ["--utt2spk", data / "utt2spk", model, data / "feats.scp"], data, out, options)


@_step(smoothing.tune, "data", "posteriors", "labels", "out")
def tune(data: Path, posteriors: str, labels: str, out: Path, **options: Any) -> None:
    """Tune on the dev set DATA, into OUT/model.npz. POSTERIORS is a specifier or a data directory."""
    _run("tune", [*_graph_words(data, posteriors), labels], out / "model.npz", options)


@_step(smoothing.smooth, "data", "posteriors", "out")
def smooth(data: Path, posteriors: str, out: Path, **options: Any) -> None:
    """Make OUT, a data directory whose feats.scp holds POSTERIORS smoothed with DATA's features and speakers."""
    _into_data_dir("smooth", _graph_words(data, posteriors), data, out, options)


@_step(smoothing.decode, "data", "posteriors", "out")
def decode(data: Path, posteriors: str, out: Path, **options: Any) -> None:
    """Smooth and decode POSTERIORS, into OUT/phones.scp."""
    _run("decode", _graph_words(data, posteriors), out / "phones.scp", options, data / "utt2spk")
