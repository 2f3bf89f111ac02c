"""Landmark detection: the tutorial's ten SVMs, and the manner-onset detectors."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from gslpy.acoustic.frames import Examples, Frames
from gslpy.arrays import Array
from gslpy.recognition.landmarks import Detectors, detector_rules
from gslpy.report.experiment import Condition, Experiment
from gslpy.report.page import Section
from gslpy.report.results import Results, Row
from gslpy.scoring.significance import Tally

# Hasegawa-Johnson (2009), on telephone speech, in the order of `detector_rules`.
_TUTORIAL = dict(zip(detector_rules("landmark"), (92.1, 91.6, 79.7, 81.1, 86.4, 91.1, 88.6, 78.5, 78.1, 73.1)))


class Landmarks(Results):
    """A system is a folder with a model.npz."""

    metric = "Mean detector accuracy, % (chance is 50)"
    quantity = "mean accuracy"

    def __init__(self, experiment: Experiment, systems: list[str], ablations: list[str]):
        super().__init__(experiment, systems, ablations)
        self._tested = cache(self._test)

    def _test(self, system: str, condition: Condition, part: str) -> Mapping[str, Mapping[str, Array]]:
        experiment = self.experiment
        frames = Frames.open(experiment.data(condition.fold, part, "feats.scp"), experiment.speakers)
        labels = experiment.labels.read(experiment.data(condition.fold, part, "ali.ark"), frames.rows)
        detectors = Detectors.load(experiment.file(experiment.folder(condition), system, "model.npz"))
        return detectors.test(Examples(frames, labels), experiment.labels.units.names)

    def _totals(self, system: str, fraction: float, part: str) -> dict[str, Array]:
        """Each detector's right answers and windows, over folds and seeds."""
        tests = [self._tested(system, condition, part) for condition in self.experiment.conditions(fraction)]
        return {name: np.sum([counts for test in tests for counts in test[name].values()], axis=0) for name in tests[0]}

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        """Windows are weighted so that every detector counts the same."""
        tested = self._tested(system, condition, part)
        totals = self._totals(system, condition.fraction, part)
        return {
            key: np.sum([tested[name][key] / max(totals[name][1], 1) for name in tested], axis=0).tolist()
            for key in next(iter(tested.values()))
        }

    def baseline(self, system: str) -> str:
        return system  # they detect different things

    def findings(self, rows: list[Row]) -> Iterator[str]:
        yield "Each detector tells its own kind of phone boundary from as many other moments, so chance is 50%."
        yield from (self.comparison(system, self.fractions[-1]) for system in self.systems)

    def sections(self, rows: list[Row]) -> Iterator[Section]:
        self.details["detectors"] = [
            {
                "fraction": fraction,
                "detector": name,
                "windows": int(total) // self.experiment.options.seeds,
                "test": 100 * right / total if total else None,
            }
            for fraction in self.fractions
            for system in self.systems
            for name, (right, total) in self._totals(system, fraction, "test").items()
        ]
        theirs = "Tutorial's (another corpus: telephone speech)"
        table = [["Training share", "Detector", "Test windows", "Accuracy, %", theirs]]
        for row in self.details["detectors"]:
            accuracy = "-" if row["test"] is None else f"{row['test']:.1f}"
            name = row["detector"]
            table.append([f"{row['fraction']}%", name, f"{row['windows']:,}", accuracy, str(_TUTORIAL.get(name, "-"))])
        text = (
            "Each detector is tested on unseen speakers: windows on its landmarks, and as many others, half of them on "
            "other phone boundaries. The tutorial's figures are Hasegawa-Johnson's, and were not measured here."
        )
        yield Section("Detectors", text, table, brief=True)
