"""Trackers and pitch accents, for Python and for their commands."""

from pathlib import Path
from typing import Any

import numpy as np

from gslpy.acoustic.frames import Examples, Frames
from gslpy.arrays import TableSource, matrix_sizes, name_of
from gslpy.errors import InputError, located, require_keys
from gslpy.io.intervals import TONE_SUFFIXES, find_label_files, read_tones
from gslpy.io.labels import read_labels
from gslpy.io.options import FramingOptions
from gslpy.io.outputs import deliver
from gslpy.io.protection import keeps_inputs
from gslpy.io.tables import Keys, Out, Speakers, chosen_keys, chosen_rows, open_table
from gslpy.io.tracks import read_targets
from gslpy.io.units import with_frame_shift
from gslpy.options import check_choice, refuse_unknown, updated
from gslpy.tracking.accents import accent_frames, accent_times, peak_rule
from gslpy.tracking.options import ACCENT_RULES, TrackerOptions
from gslpy.tracking.trackers import Tracker


def _open_tracker(model: Tracker | str | Path, device: str) -> Tracker:
    return model if isinstance(model, Tracker) else Tracker.load(model, device)


def _examples(features: TableSource, targets: TableSource, framing: FramingOptions, utterances: Keys) -> Examples:
    frames = Frames.open(features, normalize=False)
    rows = chosen_rows(frames.rows, utterances, frames.name)
    return Examples(frames, read_targets(targets, rows, with_frame_shift(framing, features)))


@keeps_inputs
def train_tracker(
    features: TableSource,
    targets: TableSource,
    *,
    dev: tuple[TableSource, TableSource] | None = None,
    start: Tracker | str | Path | None = None,
    utterances: Keys = None,
    out: Out = None,
    device: str = "cpu",
    **options: Any,
) -> Tracker:
    """A predictor of continuous `targets`: matrices with NaN for what is missing, or a folder of .ema files."""
    refuse_unknown(options, TrackerOptions, FramingOptions)
    framing = updated(FramingOptions(), options)
    train = _examples(features, targets, framing, utterances)
    held_out = _examples(*dev, framing, None) if dev else None
    earlier = None if start is None else _open_tracker(start, device)
    model = Tracker.train(train, held_out, updated(TrackerOptions(), options), earlier, device)
    if out is not None:
        model.save(out)
    return model


@keeps_inputs
def run_tracker(
    model: Tracker | str | Path,
    features: TableSource,
    utt2spk: Speakers = None,
    *,
    out: Out = None,
    shard: str | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """Predicted tracks. Speakers serve only to share the work among jobs."""
    frames = Frames.open(features, utt2spk, shard, normalize=False)
    return deliver(out, _open_tracker(model, device).predict(frames), list(frames))


@keeps_inputs
def accent_labels(
    features: TableSource, tones: str | Path, *, tier: str | None = None, out: Out = None
) -> dict[str, Any]:
    """Frame labels (1 is accented) from a folder of ESPS .tone files or TextGrids."""
    rows, _ = matrix_sizes(open_table(features), "features")
    files = find_label_files(Path(tones), TONE_SUFFIXES)
    require_keys(rows, files, str(tones))
    labels = {}
    for key, count in rows.items():
        times = accent_times(read_tones(files[key], tier))
        with located(files[key]):
            labels[key] = accent_frames(times, count)
    if not any(values.any() for values in labels.values()):
        raise InputError(f"{tones}: no pitch accents, which are tones with a star, such as H*")
    return deliver(out, labels.items(), list(labels))


@keeps_inputs
def accent_rule(
    features: TableSource,
    *,
    rule: str = "f0-peak",
    labels: TableSource | None = None,
    utterances: Keys = None,
    out: Out = None,
) -> dict[str, Any]:
    """A baseline's decisions on pitch features, as two-column posteriors. The majority is that of `labels`."""
    check_choice("rule", rule, ACCENT_RULES)
    frames = Frames.open(features, normalize=False)
    if rule == "f0-peak":
        decisions = ((key, peak_rule(pitch[:, 0])) for key, pitch in frames.items())
    elif labels is None:
        raise InputError("--rule majority needs --labels")
    else:
        known = read_labels(labels, None, 2, None, FramingOptions())
        keys = chosen_keys(known, utterances, name_of(labels, "labels"))
        majority = int(np.concatenate([known[key] for key in keys]).mean() > 0.5)
        decisions = ((key, np.full(rows, majority)) for key, rows in frames.rows.items())
    return deliver(out, ((key, np.eye(2, dtype=np.float32)[classes]) for key, classes in decisions), list(frames))
