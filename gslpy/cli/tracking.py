"""Commands for trackers and pitch accents."""

from pathlib import Path
from typing import Any

import click

from gslpy.cli import common
from gslpy.cli.common import command, options_from
from gslpy.errors import InputError, require_keys
from gslpy.experiment.options import LabelOptions
from gslpy.io.options import FramingOptions
from gslpy.options import take_options
from gslpy.tracking.options import TrackerOptions


@command("train-tracker")
@click.argument("features")
@click.argument("targets")
@click.argument("model")
@click.option(
    "--dev", nargs=2, metavar="FEATURES TARGETS", help="Held-out data, to choose the Kalman smoother's noise."
)
@click.option(
    "--start", metavar="MODEL", help="A trained rnn or hmm-regression tracker for the Kalman version to reuse."
)
@common.utterances_option
@options_from(TrackerOptions, FramingOptions)
@common.device_option
def train_tracker(
    features: str,
    targets: str,
    model: str,
    dev: tuple[str, str] | None,
    start: str | None,
    utterances: str | None,
    device: str,
    **options: Any,
) -> None:
    """Learn to predict continuous targets: a matrix archive, or a folder of .ema files."""
    from gslpy.acoustic.frames import Examples, Frames
    from gslpy.io.archive import Archive
    from gslpy.io.tracks import read_targets
    from gslpy.tracking.trackers import Tracker

    framing = take_options(FramingOptions(), options)

    def examples(inputs: str, outputs: str, keys: str | None = None) -> Examples:
        frames = Frames(Archive(inputs), normalize=False)
        return Examples(frames, read_targets(outputs, common.chosen_rows(frames.rows, keys, inputs), framing))

    data = examples(features, targets, utterances), examples(*dev) if dev else None
    Tracker.train(
        *data, take_options(TrackerOptions(), options), Tracker.load(start, device) if start else None, device
    ).save(model)


@command()
@common.model_inputs
@common.device_option
def track(model: str, features: str, out: str, utt2spk: str | None, device: str, shard: str | None) -> None:
    """Predict tracks from features."""
    from gslpy.acoustic.frames import Frames
    from gslpy.io.writer import write_archive
    from gslpy.tracking.trackers import Tracker

    frames = Frames(common.open_shard(features, shard, common.read_speakers(utt2spk), out), normalize=False)
    write_archive(out, Tracker.load(model, device).predict(frames))


@command("accent-labels")
@click.argument("features")
@click.argument("tones", type=common.PATH)
@click.argument("out")
@options_from(LabelOptions, only=("tier",))
def accent_labels(features: str, tones: Path, out: str, tier: str | None) -> None:
    """Frame labels (1 is accented) from a folder of ESPS .tone files or TextGrids."""
    from gslpy.arrays import matrix_sizes
    from gslpy.errors import located
    from gslpy.io.archive import Archive
    from gslpy.io.intervals import TONE_SUFFIXES, find_label_files, read_tones
    from gslpy.io.writer import write_archive
    from gslpy.tracking.accents import accent_frames, accent_times

    (rows, _), files, labels = (matrix_sizes(Archive(features), "features"), find_label_files(tones, TONE_SUFFIXES), {})
    require_keys(rows, files, str(tones))
    for key, count in rows.items():
        times = accent_times(read_tones(files[key], tier))
        with located(files[key]):
            labels[key] = accent_frames(times, count)
    if not any(values.any() for values in labels.values()):
        raise InputError(f"{tones}: no pitch accents, which are tones with a star, such as H*")
    write_archive(out, labels)


@command("accent-rule")
@click.argument("features")
@click.argument("out")
@click.option(
    "--rule", type=click.Choice(("f0-peak", "majority")), default="f0-peak", show_default=True, help="The baseline."
)
@click.option("--labels", metavar="LABELS", help="Training labels, whose commoner class is the majority.")
@common.utterances_option
def accent_rule(features: str, out: str, rule: str, labels: str | None, utterances: str | None) -> None:
    """A baseline's decisions on pitch features, as two-column posteriors."""
    import numpy as np

    from gslpy.acoustic.frames import Frames
    from gslpy.io.archive import Archive
    from gslpy.io.labels import read_labels
    from gslpy.io.writer import write_archive
    from gslpy.tracking.accents import peak_rule

    frames, majority = Frames(Archive(features), normalize=False), 0
    if rule == "majority":
        if labels is None:
            raise InputError("--rule majority needs --labels")
        known = read_labels(labels, None, 2, None, FramingOptions())
        keys = common.chosen_rows(dict.fromkeys(known, 0), utterances, labels)
        majority = int(np.concatenate([known[key] for key in keys]).mean() > 0.5)
    decisions = (
        (key, peak_rule(f0[:, 0]) if rule == "f0-peak" else np.full(len(f0), majority)) for key, f0 in frames.items()
    )
    write_archive(out, ((key, np.eye(2)[classes]) for key, classes in decisions))
