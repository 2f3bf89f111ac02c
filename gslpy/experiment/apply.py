"""Applying a finished experiment to new, unlabelled audio."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.acoustic.options import FeatureOptions
from gslpy.errors import InputError
from gslpy.experiment.plan import Plan
from gslpy.io.model_file import read_model, write_model

_KIND = "system"
FINAL = "final.npz"

log = logging.getLogger(__name__)


def keep_final(plan: Plan, system: str, first_pass: Path, smoothing: Path | None, features: Mapping[str, Any]) -> None:
    """One file with all that `apply_experiment` needs, so it is never half from one run and half from another."""
    settings = {
        "system": system,
        "corpus": plan.corpus.title,
        "phones": plan.phones.names,
        "features": {name: str(value) for name, value in features.items() if name != "channel"},
        "from_audio": (plan.everything / "wav.scp").exists(),
    }
    files = {"first_pass": first_pass, "smoothing": smoothing}
    write_model(
        plan.exp / FINAL, _KIND, settings, {name: np.fromfile(path, np.uint8) for name, path in files.items() if path}
    )


def apply_experiment(exp: Path, audio: Path, out: Path, channel: int | None = None, device: str = "cpu") -> None:
    """Write `posteriors.ark` and `.scp`, `phones.txt`, `phones.ctm` and `textgrids/` in `out`."""
    from gslpy.acoustic.features import extract_features
    from gslpy.acoustic.first_pass import FirstPass
    from gslpy.acoustic.frames import Frames
    from gslpy.io.archive import Archive
    from gslpy.io.outputs import write_labels
    from gslpy.io.phones import PhoneSet
    from gslpy.io.sources import read_utterances
    from gslpy.io.writer import write_archive
    from gslpy.smoothing.model import SmoothingModel
    from gslpy.smoothing.pipeline import smooth_table
    from gslpy.smoothing.posteriors import Posteriors
    from gslpy.smoothing.spans import Inputs

    final = exp / FINAL if exp.is_dir() else exp
    if not final.is_file():
        raise InputError(f"{final}: no such file; run the recipe's frames task to its last stage first")
    if out.resolve() == audio.resolve():
        raise InputError(f"{out}: the output would overwrite the input's labels; choose another folder")
    utterances = read_utterances(audio)
    utt2spk, keys = {u.id: u.speaker for u in utterances}, [u.id for u in utterances]
    with tempfile.TemporaryDirectory(prefix="gslpy-") as name:
        scratch = Path(name)
        with read_model(final, _KIND) as (settings, files):
            options, phones = FeatureOptions(**settings["features"]), PhoneSet(settings["phones"])
            for role in files.keys() & {"first_pass", "smoothing"}:
                files[role].tofile(scratch / role)
            first_pass = FirstPass.load(scratch / "first_pass", device)
            smoothing = SmoothingModel.load(scratch / "smoothing") if "smoothing" in files else SmoothingModel()
        if settings["from_audio"] != bool(utterances[0].audio):
            needed = (
                "audio" if settings["from_audio"] else "a data directory with the same kind of feats.scp and no wav.scp"
            )
            raise InputError(f"{audio}: to match its training, this experiment needs {needed}")
        log.info("applying %s, trained on %s", settings["system"], settings["corpus"])
        write_archive(scratch / "features", extract_features(utterances, replace(options, channel=channel), device))
        features = Archive(scratch / "features")
        write_archive(scratch / "posteriors", first_pass.forward(Frames(features, utt2spk), keys))
        inputs = Inputs(Posteriors(Archive(scratch / "posteriors")), features, utt2spk)
        write_archive(out / "posteriors.scp", smooth_table(inputs, smoothing, device=device), keys)
    phones.write(out / "phones.txt")
    best = {
        key: matrix.argmax(axis=1) if matrix.size else np.zeros(0, int)
        for key, matrix in Archive(out / "posteriors.scp").items()
    }
    write_labels(str(out / "phones.ctm"), best.items(), keys, "ctm", phones.names)
    write_labels(str(out / "textgrids"), best.items(), keys, "textgrid", phones.names)
