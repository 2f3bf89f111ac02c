"""Tracking continuous targets: articulators, or else the spectrum above the telephone band."""

from collections.abc import Iterator, Mapping
from functools import cache

from gslpy.arrays import Array, matrix_sizes
from gslpy.evaluation.tallies import tally_tracks
from gslpy.io.archive import Archive
from gslpy.io.options import FramingOptions
from gslpy.io.tracks import read_targets
from gslpy.report import plots
from gslpy.report.experiment import Condition, Experiment
from gslpy.report.page import Section
from gslpy.report.results import Results, Row, change_cell
from gslpy.scoring.significance import Tally
from gslpy.scoring.tracks import TrackScores

_BUILT_ON = {"switching-kalman": "hmm-regression", "rnn-kalman": "rnn"}


class Tracking(Results):
    """A system is the folder track-NAME, with a dev.scp and a test.scp of predictions."""

    metric = "RMSE"
    quantity = "root mean square error"
    digits = 4
    lower_is_better = root = True

    def __init__(self, experiment: Experiment, systems: list[str], ablations: list[str]):
        super().__init__(experiment, systems, ablations)
        self._truth = cache(self._read_truth)

    def _predicted(self, system: str, condition: Condition, part: str) -> Archive:
        return Archive(self.experiment.file(self.experiment.folder(condition), f"track-{system}", f"{part}.scp"))

    def _read_truth(self, condition: Condition, part: str) -> Mapping[str, Array]:
        rows, _ = matrix_sizes(self._predicted(self.systems[0], condition, part), "predictions")
        targets = self.experiment.options.targets or self.experiment.file("features/high-band.scp")
        return read_targets(targets, rows, FramingOptions())

    def _score(self, system: str, condition: Condition, part: str, scores: TrackScores | None = None) -> TrackScores:
        return tally_tracks(self._predicted(system, condition, part), self._truth(condition, part), scores)

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return self._score(system, condition, part).utterances

    def sections(self, rows: list[Row]) -> Iterator[Section]:
        yield self._differences()
        yield self._channels(self.fractions[-1])
        condition = next(self.experiment.conditions(self.fractions[-1]))
        truth = self._truth(condition, "test")
        key = next(key for key in truth if len(truth[key]))
        shown = {name: self._predicted(name, condition, "test")[key] for name in (self.systems[0], rows[-1]["chosen"])}
        text = f"The start of {key}, the first of the test set."
        yield Section("True and predicted tracks", text, figure=plots.tracks(truth[key], shown), caption=True)

    def _differences(self) -> Section:
        pairs = [(system, _BUILT_ON.get(system, "linear")) for system in self.systems]
        self.details["changes"] = [
            self.difference(system, baseline, fraction)
            for fraction in self.fractions
            for system, baseline in pairs
            if baseline != system and baseline in self.systems
        ]
        table = [["Training share", "System", "Over", "Change in RMSE [95% interval]"]]
        table += [
            [f"{c['fraction']}%", c["system"], c["baseline"], change_cell(c, self.digits)]
            for c in self.details["changes"]
        ]
        what = "the log mel energies above 4 kHz, predicted from the telephone band"
        what = "the given tracks" if self.experiment.options.targets else what
        return Section("Paired differences", f"On test. The targets are {what}.", table, brief=True)

    def _channels(self, fraction: float) -> Section:
        self.details["channels"] = {}
        for system in self.systems:
            scores = TrackScores()
            for condition in self.experiment.conditions(fraction):
                self._score(system, condition, "test", scores)
            self.details["channels"][system] = scores.summary()
        cells = [zip(s["channel_rmse"], s["channel_correlation"]) for s in self.details["channels"].values()]
        table = [[str(n), *(f"{rmse:.3f} / {r:.3f}" for rmse, r in row)] for n, row in enumerate(zip(*cells))]
        text = f"RMSE / correlation on test, with {fraction}% of the training data."
        return Section("Channels", text, [["Channel", *self.systems], *table])
