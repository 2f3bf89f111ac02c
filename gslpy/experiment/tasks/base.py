"""What a task provides, and the result table that all tasks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gslpy.errors import InputError
from gslpy.experiment.evaluation import Classes
from gslpy.experiment.options import LabelOptions
from gslpy.experiment.plan import HELD_OUT, Condition, Plan
from gslpy.experiment.report import Section
from gslpy.io.text import read_utt2spk
from gslpy.scoring.frames import Folding
from gslpy.scoring.significance import Tally, bootstrap_interval, pooled


class Task(ABC):
    metric: ClassVar[str]
    quick: ClassVar[tuple[str, ...]]
    slow: ClassVar[tuple[str, ...]] = ()  # the rest of `--systems all`
    others: ClassVar[tuple[str, ...]] = ()  # run only when named
    lower_is_better: ClassVar[bool] = False
    root: ClassVar[bool] = False  # whether the figure is the square root of the tally's ratio

    def __init__(self, plan: Plan):
        self.plan, self.fractions = plan, plan.options.percentages()
        asked, systems = (plan.options.systems or "").replace(",", " ").split(), []
        for name in asked or self.quick:
            systems += [*self.quick, *self.slow] if name == "all" else [name]
        self.systems = list(dict.fromkeys(name for name in systems if name != "best")) or list(self.quick)
        known = dict.fromkeys((*self.quick, *self.slow, *self.others))
        if unknown := [name for name in self.systems if name not in known]:
            raise InputError(f"--systems: {', '.join(unknown)} not known in this task; choose from {', '.join(known)}")
        self.details: dict[str, Any] = {}
        self._tallies: dict[tuple[str, float, str], tuple[Tally, list[float]]] = {}

    @abstractmethod
    def output(self, system: str, condition: Condition, part: str) -> Path:
        """Add the jobs of one system, and return the file that is scored."""

    @abstractmethod
    def count(self, system: str, condition: Condition, part: str) -> Tally:
        """The numerator and denominator of the metric, by utterance."""

    @abstractmethod
    def sections(self, rows: list[dict[str, Any]]) -> Iterator[Section]:
        """What the report shows below the main table. Figures that belong in results.json go in `details`."""

    def add_jobs(self) -> None:
        for fraction in self.fractions:
            for condition in self.plan.conditions(fraction):
                for system in self.systems:
                    for part in HELD_OUT:
                        self.output(system, condition, part)

    def finish(self, rows: list[dict[str, Any]]) -> None:  # noqa: B027
        """Anything to keep once the results are known."""

    @cached_property
    def speakers(self) -> dict[str, str]:
        return read_utt2spk(self.plan.utt2spk)

    @cached_property
    def classes(self) -> Classes:
        options = self.plan.options
        return Classes(LabelOptions(str(self.plan.phones_file), phone_map=options.phone_map, fold=options.fold))

    @cached_property
    def folding(self) -> Folding:
        return self.classes.folding(self.classes.columns)

    def tally(self, system: str, fraction: float, part: str = "test") -> Tally:
        """Pooled over folds, and averaged over seeds."""
        if (system, fraction, part) not in self._tallies:
            by_seed: dict[int, dict[str, Any]] = {}
            for condition in self.plan.conditions(fraction):
                sums = by_seed.setdefault(condition.seed, {})
                for key, counts in self.count(system, condition, part).items():
                    sums[key] = sums.get(key, 0) + np.asarray(counts, float)
            seeds = list(by_seed.values())
            mean = {key: np.mean([sums[key] for sums in seeds], axis=0).tolist() for key in seeds[0]}
            self._tallies[system, fraction, part] = mean, [pooled(sums, self.root) for sums in seeds]
        return self._tallies[system, fraction, part][0]

    def difference(self, system: str, baseline: str, fraction: float) -> dict[str, Any]:
        """On test, with a paired bootstrap interval."""
        ours, theirs = self.tally(system, fraction), self.tally(baseline, fraction)
        change = pooled(ours, self.root) - pooled(theirs, self.root)
        interval = bootstrap_interval(ours, self.speakers, theirs, self.root)
        return {"fraction": fraction, "system": system, "baseline": baseline, "change": change, "interval": interval}

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for fraction in self.fractions:
            own: list[dict[str, Any]] = []
            for system in self.systems:
                dev, test = (self.tally(system, fraction, part) for part in HELD_OUT)
                own.append(
                    {
                        "fraction": fraction,
                        "system": system,
                        "dev": pooled(dev, self.root),
                        "test": pooled(test, self.root),
                        "test_interval": bootstrap_interval(test, self.speakers, root=self.root),
                        "test_by_seed": self._tallies[system, fraction, "test"][1],
                    }
                )
            winner = (min if self.lower_is_better else max)(own, key=lambda row: row["dev"])
            rows += [*own, winner | {"system": "best", "chosen": winner["system"]}]
        return rows


def change_cell(difference: dict[str, Any], digits: int = 2) -> str:
    low, high = difference["interval"]
    return f"{difference['change']:+.{digits}f} [{low:+.{digits}f}, {high:+.{digits}f}]"
