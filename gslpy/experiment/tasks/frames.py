"""Frame classification: the paper's experiment, the improved smoothing, and what each part of it adds."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.experiment import plots
from gslpy.experiment.apply import keep_final
from gslpy.experiment.evaluation import score_frames
from gslpy.experiment.first_passes import ABLATIONS, DISTANCES, FIRST_PASSES, FirstPassJobs
from gslpy.experiment.plan import Condition, Plan
from gslpy.experiment.report import Section
from gslpy.experiment.tasks.base import Task, change_cell
from gslpy.io.archive import Archive
from gslpy.io.datadir import group_by_speaker, read_data_dir
from gslpy.io.options import FramingOptions
from gslpy.scoring.frames import FrameScores
from gslpy.scoring.significance import Tally, pooled, proportions_p_value
from gslpy.smoothing.options import PAPER_METHODS
from gslpy.smoothing.posteriors import Posteriors

# Kirchhoff and Alexandrescu (2011), Table 1: the full TIMIT corpus, core test set.
_PAPER = {10: (59.39, 59.16, 60.21), 30: (62.65, 61.69, 63.38), 50: (63.00, 62.24, 63.69), 100: (65.95, 64.39, 64.76)}
_PAPER_SYSTEMS = ("mlp", "lp", "mad")


def _parts(system: str) -> tuple[str, str]:
    """The first pass and the smoothing of a name such as `tdnn+tuned`. The paper's methods smooth the MLP."""
    first, _, smoothing = system.partition("+")
    return ("mlp", system) if system in PAPER_METHODS else (first, smoothing)


class Frames(Task):
    metric = "Frame accuracy, %"
    quick = (*_PAPER_SYSTEMS, "mlp+auto", "mlp+tuned")
    slow = (
        "adsorption",
        "mlp+measure",
        *(name + how for name in FIRST_PASSES if name not in ("mlp", "wav2vec2") for how in ("", "+tuned")),
    )
    others = tuple(name + how for name in FIRST_PASSES for how in ("", "+auto", "+tuned", "+measure"))

    def __init__(self, plan: Plan):
        super().__init__(plan)
        self._scores = cache(self._score)
        self._ablated = [first for first, how in map(_parts, self.systems) if how == "tuned"]
        self._distances = list(DISTANCES) if "mad" in self.systems and self._ablated else []

    def output(self, system: str, condition: Condition, part: str) -> Path:
        first, smoothing = _parts(system)
        jobs = FirstPassJobs(self.plan, condition, first)
        self.plan.labels(condition.fold, part)
        return jobs.smoothed(smoothing, part) if smoothing else jobs.posteriors(part)

    def add_jobs(self) -> None:
        super().add_jobs()
        extras = [f"{first}+{name}" for first in self._ablated for name in ABLATIONS]
        extras += [f"mlp+{name}" for name in self._distances]
        for condition in (c for fraction in self.fractions for c in self.plan.conditions(fraction)):
            for system in extras:
                self.output(system, condition, "test")

    def _labels(self, table: Posteriors, fold: str, part: str) -> Any:
        return self.classes.read_for(str(self.plan.labels(fold, part)), table, FramingOptions())

    def _score(self, system: str, condition: Condition, part: str) -> FrameScores:
        table = Posteriors(Archive(self.output(system, condition, part)))
        return score_frames(table, self._labels(table, condition.fold, part), self.folding)

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return self._scores(system, condition, part).utterances

    def _all_scores(self, system: str, fraction: float, part: str = "test") -> list[FrameScores]:
        return [self._scores(system, condition, part) for condition in self.plan.conditions(fraction)]

    def sections(self, rows: list[dict[str, Any]]) -> Iterator[Section]:
        for part in ("dev", "test"):
            summaries = [s.summary() for s in self._all_scores(self.systems[0], self.fractions[0], part)]
            self.details[f"{part}_frames"] = {
                name: sum(s[name] for s in summaries) // self.plan.options.seeds
                for name in ("frames", "unscored_frames")
            }
        dev, test = self.details["dev_frames"], self.details["test_frames"]
        yield Section(
            "Frames",
            f"{len(self.folding.names)} classes are scored, on {test['frames']:,} test frames "
            f"and {dev['frames']:,} dev frames. "
            f"Frames without a class, such as TIMIT's q, are left out: "
            f"{test['unscored_frames']:,} in test and {dev['unscored_frames']:,} in dev.",
            figure=plots.by_fraction(rows, self.metric),
            brief=True,
        )
        yield from self._gains()
        yield from self._beside_the_paper()
        yield from self._ablation()
        if smoothed := [row for row in rows if _parts(row["system"])[1] and row["fraction"] == self.fractions[0]]:
            yield from self._close_up(max(smoothed, key=lambda row: row["dev"])["system"], self.fractions[0])

    def _beside_the_paper(self) -> Iterator[Section]:
        if set(_PAPER_SYSTEMS) <= set(self.systems):
            names = [name.upper() for name in _PAPER_SYSTEMS]
            table = [["Training share", *names, *(f"Paper's {name} (full TIMIT)" for name in names)]]
            for fraction in self.fractions:
                ours = [f"{pooled(self.tally(system, fraction)):.2f}" for system in _PAPER_SYSTEMS]
                theirs = [f"{figure:.2f}" for figure in _PAPER[int(fraction)]] if fraction in _PAPER else ["-"] * 3
                table.append([f"{fraction}%", *ours, *theirs])
            text = (
                f"Test accuracy on {self.plan.corpus.title}. The paper's columns are Kirchhoff and Alexandrescu's own "
                "figures for the full TIMIT corpus; they were not measured here."
            )
            yield Section("The paper's Table 1", text, table, brief=True)

    def _gains(self) -> Iterator[Section]:
        table = [
            [
                "Training share",
                "System",
                "Over",
                "Gain [95% interval]",
                "p (frames)",
                "Cross-entropy",
                "Calibration error, %",
            ]
        ]
        self.details["gains"] = []
        for fraction in self.fractions:
            for system in self.systems:
                summaries = [scores.summary() for scores in self._all_scores(system, fraction)]
                quality = {
                    name: float(np.average([s[name] for s in summaries], weights=[s["frames"] for s in summaries]))
                    for name in ("cross_entropy", "calibration_error")
                }
                gain = self.difference(system, _parts(system)[0], fraction) | quality
                shares = (pooled(self.tally(name, fraction)) / 100 for name in (system, _parts(system)[0]))
                gain["p_value"] = proportions_p_value(*shares, self.details["test_frames"]["frames"])  # type: ignore[call-arg]
                self.details["gains"].append(gain)
                compared = (
                    [gain["baseline"], change_cell(gain), f"{gain['p_value']:.3f}"] if _parts(system)[1] else ["-"] * 3
                )
                table.append([f"{fraction}%", system, *compared, *(f"{value:.2f}" for value in quality.values())])
        text = (
            "Points of test accuracy over the first pass. The interval is a paired bootstrap. The p value is the "
            "paper's test of two proportions, which takes frames to be independent and so is too hopeful."
        )
        yield Section("Gains and significance", text, table, brief=True)

    def _ablation(self) -> Iterator[Section]:
        columns = {
            "Time only": ("time-only", ""),
            "Graph only": ("graph-only", ""),
            "HMM only": ("hmm-only", ""),
            "Together": ("tuned", ""),
            "Graph's addition to time edges": ("graph-time", "time-only"),
            "Graph's addition to time edges and HMM": ("tuned", "no-graph"),
        }
        table, self.details["ablation"] = [["Training share", "First pass", *columns]], []
        for fraction in self.fractions:
            for first in self._ablated:
                changes = [
                    self.difference(f"{first}+{a}", f"{first}+{b}" if b else first, fraction)
                    for a, b in columns.values()
                ]
                self.details["ablation"] += changes
                table.append([f"{fraction}%", first, *map(change_cell, changes)])
        if self._ablated:
            yield Section(
                "Ablation", "Points of test accuracy, with 95% intervals. Each column is tuned on dev by itself.", table
            )
        if self._distances:
            posterior, euclidean = (f"mlp+{name}" for name in self._distances)
            table = [
                [
                    "Training share",
                    "Posterior graph over the MLP",
                    "Euclidean MFCC graph over the MLP",
                    "Posterior over Euclidean",
                ]
            ]
            for fraction in self.fractions:
                changes = [
                    self.difference(a, b, fraction)
                    for a, b in ((posterior, "mlp"), (euclidean, "mlp"), (posterior, euclidean))
                ]
                self.details["ablation"] += changes
                table.append([f"{fraction}%", *map(change_cell, changes)])
            text = (
                "The paper says that a graph on posteriors beats one on MFCCs. "
                "Both have ten neighbours a frame, the same seeds and tuned MAD."
            )
            yield Section("Posterior or Euclidean graph", text, table)

    def _close_up(self, system: str, fraction: float) -> Iterator[Section]:
        first, names, what = (
            _parts(system)[0],
            self.folding.names,
            f"{system} with {fraction}% of the labels, on test.",
        )
        before, after = (sum(s.confusion for s in self._all_scores(name, fraction)) for name in (first, system))
        assert isinstance(before, np.ndarray) and isinstance(after, np.ndarray)
        if after.size:
            gains = 100 * (after - before).diagonal() / np.maximum(after.sum(axis=1), 1)
            yield Section("Gains by phone", what, figure=plots.gains(dict(zip(names, gains)), "Phone"))
            yield Section("Confusion matrix", what, figure=plots.confusion(after, names))
        tallies = self.tally(first, fraction), self.tally(system, fraction)
        by_speaker = {
            speaker: float(np.diff([pooled({key: tally[key] for key in keys}) for tally in tallies])[0])
            for speaker, keys in group_by_speaker(tallies[0], self.speakers).items()
        }
        yield Section("Gains by speaker", what, figure=plots.gains(by_speaker, "Speaker"))
        condition = next(self.plan.conditions(fraction))
        tables = [Posteriors(Archive(self.output(name, condition, "test"))) for name in (first, system)]
        utterance = next(u for u in read_data_dir(self.plan.data(condition.fold, "test")) if tables[0].rows[u.id])
        truth = self.folding.labels(self._labels(tables[0], condition.fold, "test")[utterance.id])
        panels = {name: self.folding.posteriors(table[utterance.id]) for name, table in zip((first, system), tables)}
        figure = plots.utterance(utterance, self.plan.options.channel, panels, truth, names)
        yield Section(
            "One utterance",
            f"The start of {utterance.id}, the first of the test set. The line is the label.",
            figure=figure,
        )

    def finish(self, rows: list[dict[str, Any]]) -> None:
        """Keep the system that won on dev with the most labels, for `gslpy apply`."""
        first, smoothing = _parts(rows[-1]["chosen"])
        jobs = FirstPassJobs(self.plan, next(self.plan.conditions(self.fractions[-1])), first)
        tuned = jobs.tuned(smoothing) if smoothing not in ("", "auto") else None
        keep_final(self.plan, rows[-1]["chosen"], jobs.model(), tuned, self.plan.feature_options(jobs.kind))
