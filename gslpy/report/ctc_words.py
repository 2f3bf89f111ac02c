"""Word errors of a pretrained CTC model, against the minutes of speech that were transcribed for it."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from gslpy.evaluation.tallies import error_tally, tally_words
from gslpy.io.words import read_texts
from gslpy.report import plots
from gslpy.report.experiment import Condition, Experiment
from gslpy.report.page import Section
from gslpy.report.results import Results, Row, gain_cell
from gslpy.scoring.significance import Tally, pooled, relative_gain
from gslpy.smoothing.model import SmoothingModel

PLAIN = "ctc"
_UNTRANSCRIBED = {PLAIN: "unsmoothed", "ctc+auto": "auto"}


class CtcWords(Results):
    """The system ctc+HOW is the folder ctc/HOW. Those that need no transcripts lie in the fold, not in each share."""

    metric = "Word error rate, %"
    quantity = "word error rate"
    lower_is_better = True

    def __init__(self, experiment: Experiment, systems: list[str], ablations: list[str]):
        super().__init__(experiment, systems, ablations)
        self._adapted = [system for system in systems if system not in _UNTRANSCRIBED]
        self._tuning = cache(self._read_tuning)

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        experiment = self.experiment
        folder = experiment.root / condition.fold if system in _UNTRANSCRIBED else experiment.folder(condition)
        found = experiment.file(folder, PLAIN, _UNTRANSCRIBED.get(system, system.partition("+")[2]), part, "text")
        return error_tally(tally_words(read_texts(found), read_texts(experiment.data(condition.fold, part, "text"))))

    def _read_tuning(self, fraction: float) -> Row:
        """Means over the folds and seeds."""
        folders = map(self.experiment.folder, self.experiment.conditions(fraction))
        models = (SmoothingModel.load(self.experiment.file(folder, PLAIN, "model.npz")) for folder in folders)
        means = np.mean([[(model.seconds or 0) / 60, model.dev["before"], model.dev["after"]] for model in models], 0)
        return {"fraction": fraction} | dict(zip(("minutes", "expected_before", "expected_after"), means.tolist()))

    def baseline(self, system: str) -> str:
        return PLAIN

    def training(self, fraction: float) -> str:
        return f"{self._tuning(fraction)['minutes']:.1f} minutes transcribed" if self._adapted else "no transcripts"

    def findings(self, rows: list[Row]) -> Iterator[str]:
        yield from super().findings(rows)
        if "ctc+auto" in self.systems and rows[-1]["chosen"] != "ctc+auto":
            yield f"ctc+auto needs no transcripts. {self.comparison('ctc+auto', self.fractions[-1])}"

    def sections(self, rows: list[Row]) -> Iterator[Section]:
        shown = [row for row in rows if row["system"] in _UNTRANSCRIBED and row["fraction"] == self.fractions[-1]]
        shown = [row | {"minutes": 0.0} for row in shown]
        shown += [row | self._tuning(row["fraction"]) for row in rows if row["system"] in self._adapted]
        yield self._removed(shown)
        text = "A system that needs no transcripts is a level line."
        yield Section(
            "Word errors against minutes transcribed", text, figure=plots.by_minutes(shown, self.metric), caption=True
        )
        if self._adapted:
            yield self._expected()

    def _removed(self, shown: list[Row]) -> Section:
        table = [["System", "Minutes transcribed", "Word error rate", "Errors removed, %"]]
        self.details["removed"] = []
        for row in shown:
            after, before = (self.tally(system, row["fraction"]) for system in (row["system"], PLAIN))
            removed, interval = relative_gain(after, before, self.experiment.speakers)
            kept = {name: row[name] for name in ("fraction", "system", "minutes")}
            self.details["removed"].append(kept | {"removed": removed, "removed_interval": interval})
            cell = "-" if row["system"] == PLAIN else gain_cell(removed, interval)
            table.append([row["system"], f"{row['minutes']:.1f}", f"{row['test']:.2f}", cell])
        text = f"On test, against {self.experiment.options.pretrained} as it is, with 95% intervals."
        return Section("Word errors removed", text, table, brief=True)

    def _expected(self) -> Section:
        self.details["adapted"] = [self._tuning(fraction) for fraction in self.fractions]
        table = [["Minutes transcribed", "Expected before", "Expected after", "On test before", "On test after"]]
        for row in self.details["adapted"]:
            found = [pooled(self.tally(system, row["fraction"])) for system in (PLAIN, self._adapted[0])]
            rates = row["expected_before"], row["expected_after"], *found
            table.append([f"{row['minutes']:.1f}", *(f"{rate:.2f}" for rate in rates)])
        text = "The word error rates that adapting printed, from cross-validation on the transcribed speakers alone."
        return Section("What was expected", text, table)
