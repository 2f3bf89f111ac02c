"""Landmark detection: the tutorial's ten SVMs, and the manner-onset detectors."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.acoustic.frames import Examples, Frames
from gslpy.arrays import Array
from gslpy.errors import located
from gslpy.experiment.jobs import Out, flags
from gslpy.experiment.plan import Condition, Plan
from gslpy.experiment.report import Section
from gslpy.experiment.tasks.base import Task
from gslpy.io.archive import Archive
from gslpy.io.options import FramingOptions
from gslpy.recognition.landmarks import Detectors, detector_rules, manner_classes
from gslpy.scoring.significance import Tally

# Hasegawa-Johnson (2009), on telephone speech, in the order of `detector_rules`.
_TUTORIAL = dict(zip(detector_rules("landmark"), (92.1, 91.6, 79.7, 81.1, 86.4, 91.1, 88.6, 78.5, 78.1, 73.1)))


def train_detectors(plan: Plan, condition: Condition, kind: str) -> Path:
    with located("the landmark and manner systems (--systems can leave them out)"):
        manner_classes(plan.phones.names)  # refuses an unknown phone before any model is trained
    fold, out = condition.fold, Out(plan.folder(condition) / kind / "model.npz")
    words = flags(
        detectors=kind,
        seed=condition.seed,
        phones=plan.phones_file,
        utt2spk=plan.utt2spk,
        utterances=plan.share(condition),
    )
    dev = plan.features(fold, "dev"), plan.labels(fold, "dev")
    return plan.add(
        "train",
        "train-landmarks",
        *words,
        "--dev",
        *dev,
        plan.features(fold, "train"),
        plan.labels(fold, "train", condition),
        out,
    )


class Landmarks(Task):
    metric = "Mean detector accuracy, % (chance is 50)"
    quick = ("landmark", "manner")

    def __init__(self, plan: Plan):
        super().__init__(plan)
        self._tested = cache(self._test)

    def output(self, system: str, condition: Condition, part: str) -> Path:
        self.plan.labels(condition.fold, part)
        return train_detectors(self.plan, condition, system)

    def _test(self, system: str, condition: Condition, part: str) -> Mapping[str, Mapping[str, Array]]:
        frames = Frames(Archive(self.plan.features(condition.fold, part)), self.speakers)
        labels = self.classes.read(str(self.plan.labels(condition.fold, part)), frames.rows, 0, FramingOptions())
        return Detectors.load(self.output(system, condition, part)).test(
            Examples(frames, labels), self.plan.phones.names
        )

    def _totals(self, system: str, fraction: float, part: str) -> dict[str, Array]:
        """Each detector's right answers and windows, over folds and seeds."""
        tests = [self._tested(system, condition, part) for condition in self.plan.conditions(fraction)]
        return {name: np.sum([counts for test in tests for counts in test[name].values()], axis=0) for name in tests[0]}

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        """Windows are weighted so that every detector counts the same."""
        tested, totals = self._tested(system, condition, part), self._totals(system, condition.fraction, part)
        keys = next(iter(tested.values()))
        return {
            key: np.sum([tested[name][key] / max(totals[name][1], 1) for name in tested], axis=0).tolist()
            for key in keys
        }

    def sections(self, rows: list[dict[str, Any]]) -> Iterator[Section]:
        table = [
            [
                "Training share",
                "Detector",
                "Test windows",
                "Accuracy, %",
                "Tutorial's (another corpus: telephone speech)",
            ]
        ]
        self.details["detectors"] = []
        for fraction in self.fractions:
            for system in self.systems:
                for name, (right, total) in self._totals(system, fraction, "test").items():
                    windows, accuracy = (int(total) // self.plan.options.seeds, 100 * right / total if total else None)
                    self.details["detectors"].append(
                        {"fraction": fraction, "detector": name, "windows": windows, "test": accuracy}
                    )
                    table.append(
                        [
                            f"{fraction}%",
                            name,
                            f"{windows:,}",
                            f"{accuracy:.1f}" if total else "-",
                            str(_TUTORIAL.get(name, "-")),
                        ]
                    )
        text = (
            "Each detector is tested on unseen speakers: windows on its landmarks, and as many others, half of them on "
            "other phone boundaries. The tutorial's figures are Hasegawa-Johnson's, and were not measured here."
        )
        yield Section("Detectors", text, table, brief=True)
