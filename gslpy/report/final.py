"""Keeping the best system for `gslpy apply`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gslpy.recognition.system import FINAL, System
from gslpy.report.experiment import Experiment

log = logging.getLogger(__name__)


def _feature_options(experiment: Experiment, first_pass: Path) -> dict[str, Any] | None:
    """What the steps' records say its features were made with. None if gslpy's steps did not make both."""
    record = experiment.ledger.maker(first_pass)
    if record is None or record.function != "train_first_pass" or "utt2spk" not in record.arguments:
        return None
    record = experiment.ledger.maker(record.arguments["features"])
    while record and record.function == "subset_table":
        record = experiment.ledger.maker(record.arguments["table"])
    if record is None or record.function != "compute_features":
        return None
    return {name: record.arguments[name] for name in ("kind", "pretrained", "layer") if name in record.arguments}


def keep_final(experiment: Experiment, candidates: Iterable[tuple[str, Path, Path | None]]) -> None:
    """The first of some systems, each with its two models, that gslpy can run on new audio by itself."""
    for name, first_pass, smoothing in candidates:
        features = _feature_options(experiment, first_pass)
        if features is not None and (smoothing is None or smoothing.is_file()):
            from_audio = (experiment.root / "data/all/wav.scp").exists()
            system = System(name, experiment.corpus.title, experiment.labels.units.names, features, from_audio)
            models = {"first_pass": first_pass} | ({"smoothing": smoothing} if smoothing else {})
            system.save(experiment.root / FINAL, models)
            return
        log.info("%s cannot go in %s, since gslpy's steps did not make its features and both its models", name, FINAL)
