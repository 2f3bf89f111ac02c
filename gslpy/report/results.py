"""What each task's results provide, and the table that they all share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar

import numpy as np

from gslpy.report.experiment import Condition, Experiment
from gslpy.report.page import Section
from gslpy.scoring.significance import Tally, bootstrap_interval, pooled

Row = dict[str, Any]  # as in results.json


class Results(ABC):
    metric: ClassVar[str]
    quantity: ClassVar[str]  # the same in a sentence
    digits: ClassVar[int] = 2
    lower_is_better: ClassVar[bool] = False
    root: ClassVar[bool] = False  # whether the figure is the square root of the tally's ratio

    def __init__(self, experiment: Experiment, systems: list[str], ablations: list[str]):
        self.experiment = experiment
        self.systems = systems
        self.ablations = ablations
        self.fractions = experiment.options.percentages()
        self.details: dict[str, Any] = {}
        self._by_seed = cache(self._count_by_seed)

    @abstractmethod
    def count(self, system: str, condition: Condition, part: str) -> Tally:
        """The numerator and denominator of the metric, by utterance."""

    @abstractmethod
    def sections(self, rows: list[Row]) -> Iterator[Section]:
        """What the report shows below the main table. Figures that belong in results.json go in `details`."""

    def baseline(self, system: str) -> str:
        """What a system is set against: itself without smoothing, or else the first."""
        plain = system.partition("+")[0]
        return plain if plain != system and plain in self.systems else self.systems[0]

    def findings(self, rows: list[Row]) -> Iterator[str]:
        """The sentences with which the report opens. `sections` has been run."""
        for row in rows:
            if "chosen" in row and row["fraction"] in (self.fractions[0], self.fractions[-1]):
                yield f"With {self.training(row['fraction'])}, {row['chosen']} does best on dev."
                yield self.comparison(row["chosen"], row["fraction"])

    def training(self, fraction: float) -> str:
        return f"{fraction}% of the training labels" if fraction < 100 else "all the training labels"

    def comparison(self, system: str, fraction: float) -> str:
        baseline = self.baseline(system)
        ours, theirs = (
            f"{pooled(self.tally(name, fraction), self.root):.{self.digits}f}{'' if self.root else '%'}"
            for name in (system, baseline)
        )
        text = f"On test, the {self.quantity} of {system} is {ours}"
        if baseline == system:
            return f"{text}."
        low, high = self.difference(system, baseline, fraction)["interval"]
        verdict = "a clear gain" if (high < 0) == self.lower_is_better else "a clear loss"
        return f"{text}, against {theirs} for {baseline}: {'no clear difference' if low <= 0 <= high else verdict}."

    def summary(self, rows: list[Row], sections: list[Section]) -> list[Section]:
        """What the recipe prints."""
        return [section for section in sections if section.brief]

    def finish(self, rows: list[Row]) -> None:  # noqa: B027
        """Anything to keep once the results are known."""

    def _count_by_seed(self, system: str, fraction: float, part: str) -> list[Tally]:
        by_seed: dict[int, dict[str, Any]] = {}
        for condition in self.experiment.conditions(fraction):
            sums = by_seed.setdefault(condition.seed, {})
            for key, counts in self.count(system, condition, part).items():
                sums[key] = sums.get(key, 0) + np.asarray(counts, float)
        return list(by_seed.values())

    def tally(self, system: str, fraction: float, part: str = "test") -> Tally:
        """Pooled over folds, and averaged over seeds."""
        seeds = self._by_seed(system, fraction, part)
        return {key: np.mean([sums[key] for sums in seeds], axis=0).tolist() for key in seeds[0]}

    def difference(self, system: str, baseline: str, fraction: float) -> Row:
        """On test, with a paired bootstrap interval."""
        ours = self.tally(system, fraction)
        theirs = self.tally(baseline, fraction)
        change = pooled(ours, self.root) - pooled(theirs, self.root)
        interval = bootstrap_interval(ours, self.experiment.speakers, theirs, self.root)
        return {"fraction": fraction, "system": system, "baseline": baseline, "change": change, "interval": interval}

    def _row(self, system: str, fraction: float) -> Row:
        test = self.tally(system, fraction)
        return {
            "fraction": fraction,
            "system": system,
            "dev": pooled(self.tally(system, fraction, "dev"), self.root),
            "test": pooled(test, self.root),
            "test_interval": bootstrap_interval(test, self.experiment.speakers, root=self.root),
            "test_by_seed": [pooled(sums, self.root) for sums in self._by_seed(system, fraction, "test")],
        }

    def rows(self) -> list[Row]:
        rows = []
        for fraction in self.fractions:
            own = [self._row(system, fraction) for system in self.systems]
            winner = (min if self.lower_is_better else max)(own, key=lambda row: row["dev"])
            rows += [*own, winner | {"system": "best", "chosen": winner["system"]}]
        return rows


def change_cell(difference: Row, digits: int = 2) -> str:
    low, high = difference["interval"]
    return f"{difference['change']:+.{digits}f} [{low:+.{digits}f}, {high:+.{digits}f}]"


def gain_cell(gain: float, interval: list[float]) -> str:
    return f"{gain:.1f} [{interval[0]:.1f}, {interval[1]:.1f}]"
