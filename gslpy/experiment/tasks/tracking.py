"""Tracking continuous targets: articulators, or else the spectrum above the telephone band."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from gslpy.arrays import Array, matrix_sizes
from gslpy.errors import InputError
from gslpy.experiment import plots
from gslpy.experiment.evaluation import score_tracks
from gslpy.experiment.jobs import Out, files_of, flags
from gslpy.experiment.plan import Condition, Plan
from gslpy.experiment.report import Section
from gslpy.experiment.tasks.base import Task, change_cell
from gslpy.io.archive import Archive
from gslpy.io.intervals import find_label_files
from gslpy.io.options import FramingOptions
from gslpy.io.tracks import read_targets
from gslpy.scoring.significance import Tally
from gslpy.scoring.tracks import TrackScores
from gslpy.tracking.options import TRACKERS

_BUILT_ON = {"switching-kalman": "hmm-regression", "rnn-kalman": "rnn"}


class Tracking(Task):
    metric = "RMSE"
    lower_is_better = root = True
    quick = TRACKERS

    def __init__(self, plan: Plan):
        super().__init__(plan)
        corpus = plan.options.corpus
        articulatory = corpus and find_label_files(Path(corpus), (".ema",))
        self._given = plan.options.targets or (corpus if articulatory else None)
        if self._given and not files_of(self._given):
            raise InputError(f"--targets {self._given}: no such file or folder; a pipe must be written to one first")
        self._kind = "mfcc" if self._given else "telephone"
        self._truth = cache(self._read_truth)

    def _targets(self) -> str | Path:
        return self._given or self.plan.all_features("high-band")

    def _model(self, system: str, condition: Condition) -> Path:
        plan, start = self.plan, self._model(_BUILT_ON[system], condition) if system in _BUILT_ON else None
        words = flags(
            tracker=system,
            start=start,
            seed=condition.seed,
            epochs=plan.options.epochs,
            device=plan.device,
            utterances=plan.share(condition),
        )
        dev, train = ((plan.features(condition.fold, part, self._kind), self._targets()) for part in ("dev", "train"))
        out = Out(plan.folder(condition) / f"track-{system}" / "model.npz")
        return plan.add(
            "train", "train-tracker", *words, "--dev", *dev, *train, out, reads=files_of(self._given), threads=2
        )

    def output(self, system: str, condition: Condition, part: str) -> Path:
        model, features = self._model(system, condition), self.plan.features(condition.fold, part, self._kind)
        command = ["track", *flags(device=self.plan.device), model, features]
        return self.plan.apply_model("forward", command, condition.fold, part, model.with_name(f"{part}.scp"))

    def _read_truth(self, fold: str, part: str) -> Mapping[str, Array]:
        rows, _ = matrix_sizes(Archive(self.plan.features(fold, part, self._kind)), "features")
        return read_targets(str(self._targets()), rows, FramingOptions())

    def _score(self, system: str, condition: Condition, part: str, scores: TrackScores | None = None) -> TrackScores:
        return score_tracks(Archive(self.output(system, condition, part)), self._truth(condition.fold, part), scores)

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return self._score(system, condition, part).utterances

    def sections(self, rows: list[dict[str, Any]]) -> Iterator[Section]:
        what = (
            "the given tracks" if self._given else "the log mel energies above 4 kHz, predicted from the telephone band"
        )
        table, self.details["changes"] = ([["Training share", "System", "Over", "Change in RMSE [95% interval]"]], [])
        for fraction in self.fractions:
            for system in self.systems:
                if (baseline := _BUILT_ON.get(system, "linear")) != system and baseline in self.systems:
                    self.details["changes"].append(change := self.difference(system, baseline, fraction))
                    table.append([f"{fraction}%", system, baseline, change_cell(change, 4)])
        yield Section("Paired differences", f"On test. The targets are {what}.", table, brief=True)
        fraction, self.details["channels"] = self.fractions[-1], {}
        for system in self.systems:
            scores = TrackScores()
            for condition in self.plan.conditions(fraction):
                self._score(system, condition, "test", scores)
            self.details["channels"][system] = scores.summary()
        cells = [zip(s["channel_rmse"], s["channel_correlation"]) for s in self.details["channels"].values()]
        table = [[str(n), *(f"{rmse:.3f} / {r:.3f}" for rmse, r in row)] for n, row in enumerate(zip(*cells))]
        text = f"RMSE / correlation on test, with {fraction}% of the training data."
        yield Section("Channels", text, [["Channel", *self.systems], *table])
        condition = next(self.plan.conditions(fraction))
        tables = {
            system: Archive(self.output(system, condition, "test")) for system in (self.systems[0], rows[-1]["chosen"])
        }
        truth = self._truth(condition.fold, "test")
        key = next(key for key in truth if len(truth[key]))
        figure = plots.tracks(truth[key], {system: table[key] for system, table in tables.items()})
        yield Section("True and predicted tracks", f"The start of {key}, the first of the test set.", figure=figure)
