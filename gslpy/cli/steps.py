"""The commands behind `steps/`. Each turns its folders into one job; `gslpy.jobs` does the rest."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gslpy.acoustic.options import TrainingOptions
from gslpy.cli import acoustic, common, data, pretrained, recognition, smoothing, tracking
from gslpy.corpora.corpus import Description
from gslpy.errors import InputError
from gslpy.io.options import FRAME_SHIFT, TIMED_FORMS, ReadingOptions
from gslpy.io.specifiers import Source
from gslpy.jobs.job import Job
from gslpy.jobs.options import LaunchOptions
from gslpy.jobs.patterns import expand
from gslpy.options import names_of, updated

Given = dict[str, Any]  # the options of the command that a step runs, as that command would get them

_FROM_DATA = ("features", "utt2spk", "dev", "dev_utt2spk", "keys", "shard", "config")  # a step fills these in itself
_SPECIFIERS = ("posteriors", "labels", "targets", "network")  # the other arguments are paths
_AUDIO_TABLES = ("wav.scp", "segments", "utt2channel", "utt2spk")
_DATA_TABLES = ("wav.scp", "segments", "utt2spk", "spk2utt", "utt2channel", "text", "phones.ctm", "phones.text")
_STEPS: dict[str, click.Command] = {}

_for_option = common.running_option(
    "--for",
    metavar="NAME=VALUES",
    expose_value=False,
    help="Repeat the step for each value, which stands in for {NAME} in the arguments. May be given many times.",
)
_labels_options = common.together(
    common.source_option("--labels", "LABELS", "In place of TRAIN's own."),
    common.source_option("--dev-labels", "LABELS", "In place of DEV's own."),
)
_by_speaker_option = click.option(
    "--by-speaker", type=bool, default=True, show_default=True, help="Normalise features by speaker, not by utterance."
)


def _step(name: str, inner: click.Command | None, *arguments: str) -> Callable[[Callable[..., Job]], None]:
    """Declare a step with the options of the command `inner`. Its function gets those as `given`."""

    def declare(make_job: Callable[..., Job]) -> None:
        shared = [p for p in inner.params if isinstance(p, click.Option) and p.name not in _FROM_DATA] if inner else []

        def parse(**values: Any) -> tuple[Job, LaunchOptions]:
            given = {param.name: values[str(param.name)] for param in shared}
            own = {key: value for key, value in values.items() if key not in (*given, *names_of(LaunchOptions))}
            return make_job(given=given, **own), updated(LaunchOptions(), values)

        positional = [click.argument(a, type=Source if a in _SPECIFIERS else common.PATH) for a in arguments]
        flags = common.together(*positional, _for_option, common.options_from(LaunchOptions))
        _STEPS[name] = common.command(name)(flags(make_job))
        _STEPS[name].params += shared
        _STEPS[name].callback = parse

    return declare


class _Unparsed(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in _STEPS:
            super().parse_args(ctx, args[:1])  # shows the help, or the error
        ctx.params = {"name": args[0], "words": args[1:]}
        return []


def _run_step(name: str, words: list[str]) -> None:
    """What the scripts in steps/ call. `gslpy step NAME --help` lists a step's arguments."""
    parsed = []
    for arguments in expand(words):
        with _STEPS[name].make_context(name, list(arguments), click.get_current_context()) as context:
            job, launch = _STEPS[name].invoke(context)
        implied = job.output != context.params["out"]
        parsed.append(replace(job, implied=implied, step=name.removeprefix("make-"), words=(name, *arguments)))
    if parsed:
        from gslpy.jobs.runner import run_jobs

        run_jobs(parsed, launch)


@click.command("run-job")
@click.argument("call_file")
def run_job(call_file: str) -> None:
    """Perform a job's log/NAME.json, as a launcher does. With -, serve as a local worker."""
    from gslpy.jobs.calls import end_when_withdrawn, perform_file
    from gslpy.jobs.workers import serve

    if call_file == "-":
        serve()
    else:
        end_when_withdrawn(Path(call_file))
        perform_file(Path(call_file))


def _table_job(function: str, arguments: Given, data: Path, out: Path, name: str, **settings: object) -> Job:
    """A job that writes one record an utterance: to `out` if that is a script file, else as a data directory."""
    from gslpy.jobs.data_dirs import DataDirOutput

    if arguments.get("output_type") in TIMED_FORMS:
        raise InputError(f"a step writes archives; for {arguments['output_type']}, call `gslpy {name}` itself")
    if out.suffix == ".scp":
        return Job(function, arguments, out, speakers=data / "utt2spk")
    directory = DataDirOutput(out, data, settings, tidy=name == "features")
    return Job(function, arguments, out / f"{name}.scp", speakers=data / "utt2spk", data_dir=directory)


def _phones_job(function: str, arguments: Given, data: Path, out: Path, name: str) -> Job:
    return _table_job(function, arguments, data, out if out.suffix == ".scp" else out / "phones.scp", name)


def _frames_of(data: Path) -> Given:
    return {"features": data / "feats.scp", "utt2spk": data / "utt2spk"}


def _graph_of(data: Path, posteriors: Source) -> Given:
    """DATA may lack features. POSTERIORS is a specifier or a data directory."""
    return {
        "posteriors": Path(posteriors, "feats.scp") if Path(posteriors).is_dir() else posteriors,
        "features": data / "feats.scp" if (data / "feats.scp").is_file() else None,
        "utt2spk": data / "utt2spk",
    }


def _training_of(train: Path, dev: Path, labels: Source | None, dev_labels: Source | None) -> Given:
    from gslpy.io.datadir import labels_of

    return _frames_of(train) | {
        "labels": labels or labels_of(train),
        "dev": (dev / "feats.scp", dev_labels or labels_of(dev)),
        "dev_utt2spk": dev / "utt2spk",
    }


@_step("prepare", data.prepare, "out")
def _(out: Path, given: Given) -> Job:
    """Check and split a corpus, into Lhotse manifests in OUT."""
    names = "corpus.json", "recordings.jsonl.gz", "supervisions.jsonl.gz", "phones.txt"
    return Job("prepare_corpus", given, out, writes=tuple(out / name for name in names))


@_step("make-data", data.make_data, "manifests", "out")
def _(manifests: Path, out: Path, given: Given) -> Job:
    """Make the data directories of a prepared corpus in OUT: all, and each fold's train, dev and test."""
    folders = Description.read(manifests / "corpus.json").data_dirs()
    reads = tuple(manifests / name for name in ("corpus.json", "recordings.jsonl.gz", "supervisions.jsonl.gz"))
    writes = tuple(out / folder / name for folder in folders for name in _DATA_TABLES)
    return Job("make_data_dirs", {"manifests": [manifests]}, out, reads=reads, writes=writes)


@_step("prepare-lang", None, "lang", "data", "out")
def _(lang: Path, data: Path, out: Path, given: Given) -> Job:
    """Symbol tables and transducers for Kaldi in OUT, from LANG's lexicon and ARPA model, and DATA's text."""
    from gslpy.corpora.lang import LANG_FILES

    arguments = {"lang": lang, "transcripts": data / "text"}
    return Job("prepare_lang", arguments, out, writes=tuple(out / name for name in LANG_FILES))


@_step("make-features", acoustic.features, "data", "out")
def _(data: Path, out: Path, given: Given) -> Job:
    """Features for DATA. OUT is a script file, or becomes a copy of DATA with them as its feats.scp."""
    from_audio = (data / "wav.scp").is_file()
    tables = _AUDIO_TABLES if from_audio else ("feats.scp", "utt2spk")
    job = _table_job(
        "compute_features", given | {"data": data}, data, out, "features", frame_shift=from_audio and FRAME_SHIFT
    )
    return replace(job, reads=tuple(data / name for name in tables if name == "utt2spk" or (data / name).exists()))


@_step("subset", None, "data", "table", "out")
def _(data: Path, table: Path, out: Path, given: Given) -> Job:
    """The lines of the script file TABLE for DATA's utterances. OUT is a script file or a data directory."""
    job = _table_job("subset_table", {"table": table, "keys": data / "utt2spk"}, data, out, "subset")
    return replace(job, speakers=None, light=True)


@_step("make-share", data.subset, "data", "out")
def _(data: Path, out: Path, given: Given) -> Job:
    """Choose a --percent of DATA's utterances, into OUT/utt2spk."""
    return Job("subset_table", given | {"table": data / "utt2spk"}, out / "utt2spk", light=True)


@_step("align", recognition.align, "data", "out")
def _(data: Path, out: Path, given: Given) -> Job:
    """Find times for DATA's phones.text from a flat start, into the file OUT."""
    return Job("align_phones", given | _frames_of(data) | {"transcripts": data / "phones.text"}, out)


@_step("make-labels", data.labels, "data", "labels", "out")
def _(data: Path, labels: Source, out: Path, given: Given) -> Job:
    """One label for each frame of DATA's features, into the archive OUT."""
    return Job("frame_labels", given | {"features": data / "feats.scp", "labels": labels}, out, light=True)


@_step("train", acoustic.train, "train", "dev", "out")
@_labels_options
@_by_speaker_option
def _(train: Path, dev: Path, out: Path, by_speaker: bool, given: Given, **labels: Source | None) -> Job:
    """Train a first pass on two data directories with labels, into OUT/model.npz."""
    arguments = (
        given | _training_of(train, dev, **labels) | ({} if by_speaker else {"utt2spk": None, "dev_utt2spk": None})
    )
    return Job("train_first_pass", arguments, out / "model.npz", threads=updated(TrainingOptions(), given).thread_count)


@_step("forward", acoustic.forward, "data", "model", "out")
@_by_speaker_option
def _(data: Path, model: Path, out: Path, by_speaker: bool, given: Given) -> Job:
    """MODEL's posteriors for DATA. OUT is a script file or a data directory."""
    arguments = given | _frames_of(data) | {"model": model} | ({} if by_speaker else {"utt2spk": None})
    job = _table_job("run_first_pass", arguments, data, out, "forward")
    return job if by_speaker else replace(job, speakers=None)


@_step("tune", smoothing.tune, "data", "posteriors", "labels", "out")
def _(data: Path, posteriors: Source, labels: Source, out: Path, given: Given) -> Job:
    """Tune on the dev set DATA, into OUT/model.npz. POSTERIORS is a specifier or a data directory."""
    return Job("tune_smoothing", given | _graph_of(data, posteriors) | {"labels": labels}, out / "model.npz")


@_step("smooth", smoothing.smooth, "data", "posteriors", "out")
def _(data: Path, posteriors: Source, out: Path, given: Given) -> Job:
    """POSTERIORS smoothed with DATA's features and speakers. OUT is a script file or a data directory."""
    from gslpy.smoothing.model import open_model

    graph = _graph_of(data, posteriors)
    settings = {}
    if out.suffix != ".scp":
        _, units = open_model(given["model"]).reading(updated(ReadingOptions(), given), **graph)
        settings = {"frame_shift": units.frame_shift, "units": units.kind}
    return _table_job("smooth_posteriors", given | graph, data, out, "smooth", **settings)


@_step("decode", smoothing.decode, "data", "posteriors", "out")
def _(data: Path, posteriors: Source, out: Path, given: Given) -> Job:
    """Smooth and decode POSTERIORS, into the script file OUT, or OUT/phones.scp. CTC's words go to OUT/text."""
    from gslpy.smoothing.model import open_model

    arguments = given | _graph_of(data, posteriors)
    has_words = given["tokens"] or (given["model"] and open_model(given["model"]).objective == "wer")
    form = given["output_type"] or ("text" if has_words else "phones")
    if form == "text":
        return Job("decode_phones", arguments | {"output_type": form}, out / "text")
    return _phones_job("decode_phones", arguments | {"output_type": form}, data, out, "decode")


def _speech_of(data: Path, model: Source, *others: str) -> tuple[Path, ...]:
    """All that a pretrained model's job reads in folders."""
    tables = [data / name for name in (*_AUDIO_TABLES, *others)] if (data / "wav.scp").is_file() else [data]
    return tuple(path for path in (*tables, Path(model)) if path.exists())


@_step("adapt", pretrained.adapt, "network", "data", "out")
def _(network: Source, data: Path, out: Path, given: Given) -> Job:
    """Adapt NETWORK, a Hugging Face name or folder, to DATA and its `text`, into OUT/model.npz."""
    arguments = given | {"pretrained": network, "data": data}
    return Job("adapt", arguments, out / "model.npz", reads=_speech_of(data, network, "text"))


@_step("transcribe", pretrained.transcribe, "network", "data", "out")
def _(network: Source, data: Path, out: Path, given: Given) -> Job:
    """DATA's words by NETWORK, a model from adapt or a Hugging Face name or folder, into the folder OUT."""
    arguments = given | {"model": network, "audio": data}
    return Job("transcribe", arguments, out, reads=_speech_of(data, network), writes=(out / "text", out / "words.ctm"))


@_step("decode-words", smoothing.decode_words, "graph", "data", "posteriors", "out")
def _(graph: Path, data: Path, posteriors: Source, out: Path, given: Given) -> Job:
    """Smooth POSTERIORS into Kaldi's decoder, in one pass or two. OUT gets lat.JOB.gz, num_jobs and text."""
    from gslpy.jobs.lattice_job import LatticeJob
    from gslpy.recognition.kaldi_decoder import Decoder

    arguments = given | _graph_of(data, posteriors) | {"graph": graph}
    return LatticeJob("decode_words", arguments, out / "text", data / "utt2spk", reads=Decoder.files_of(graph))


@_step("train-gmm", recognition.train_gmm, "train", "dev", "out")
@_labels_options
def _(train: Path, dev: Path, out: Path, given: Given, **labels: Source | None) -> Job:
    """Train a GMM-HMM on two data directories with labels, into OUT/model.npz."""
    return Job("train_gmm", given | _training_of(train, dev, **labels), out / "model.npz")


@_step("decode-gmm", recognition.decode_gmm, "data", "model", "out")
def _(data: Path, model: Path, out: Path, given: Given) -> Job:
    """Recognise DATA with a GMM-HMM, into the script file OUT, or OUT/phones.scp."""
    return _phones_job("decode_gmm", given | _frames_of(data) | {"model": model}, data, out, "decode-gmm")


@_step("train-landmarks", recognition.train_landmarks, "train", "dev", "out")
@_labels_options
def _(train: Path, dev: Path, out: Path, given: Given, **labels: Source | None) -> Job:
    """Train landmark detectors on two data directories with labels, into OUT/model.npz."""
    return Job("train_landmarks", given | _training_of(train, dev, **labels), out / "model.npz")


@_step("landmarks", recognition.landmarks, "data", "model", "out")
def _(data: Path, model: Path, out: Path, given: Given) -> Job:
    """The detectors' outputs for DATA. OUT is a script file or a data directory."""
    return _table_job("detect_landmarks", given | _frames_of(data) | {"model": model}, data, out, "landmarks")


@_step("train-tracker", tracking.train_tracker, "train", "dev", "targets", "out")
def _(train: Path, dev: Path, targets: Source, out: Path, given: Given) -> Job:
    """Train a tracker, into OUT/model.npz. TARGETS covers the utterances of both data directories."""
    arguments = given | {"features": train / "feats.scp", "targets": targets, "dev": (dev / "feats.scp", targets)}
    return Job("train_tracker", arguments, out / "model.npz", threads=2)


@_step("track", tracking.track, "data", "model", "out")
def _(data: Path, model: Path, out: Path, given: Given) -> Job:
    """MODEL's tracks for DATA. OUT is a script file or a data directory."""
    return _table_job("run_tracker", given | _frames_of(data) | {"model": model}, data, out, "track")


@_step("accent-labels", tracking.accent_labels, "data", "tones", "out")
def _(data: Path, tones: Path, out: Path, given: Given) -> Job:
    """One label for each frame of DATA's features, from the folder TONES, into the archive OUT."""
    return Job("accent_labels", given | {"features": data / "feats.scp", "tones": tones}, out, light=True)


@_step("accent-rule", tracking.accent_rule, "data", "out")
def _(data: Path, out: Path, given: Given) -> Job:
    """A baseline's decisions on DATA's pitch features. OUT is a script file or a data directory."""
    job = _table_job("accent_rule", given | {"features": data / "feats.scp"}, data, out, "accent-rule")
    return replace(job, speakers=None, light=True)


@_step("program", None, "out")
@click.argument("command", nargs=-1, required=True)
def _(out: Path, command: tuple[str, ...], given: Given) -> Job:
    """Run your own COMMAND, given after --, which writes OUT. It is redone if a file that it names has changed."""
    from gslpy.jobs.programs import named_inputs

    return Job("run_program", {"command": list(command)}, out, reads=named_inputs(command, out))


step = _Unparsed(
    "step",
    callback=_run_step,
    help=_run_step.__doc__,
    params=[click.Argument(["name"], type=click.Choice(list(_STEPS)))],
)
