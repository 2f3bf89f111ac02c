"""Frame classification: the paper's experiment, the improved smoothing, and what each part of it adds."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from gslpy.errors import require_keys
from gslpy.evaluation.tallies import tally_frames
from gslpy.io.archive import Archive
from gslpy.io.datadir import group_by_speaker, read_data_dir
from gslpy.io.labels import Labels
from gslpy.io.posteriors import Posteriors
from gslpy.report import plots
from gslpy.report.experiment import Condition, Experiment
from gslpy.report.final import keep_final
from gslpy.report.page import Section
from gslpy.report.results import Results, Row, change_cell
from gslpy.scoring.frames import FrameScores
from gslpy.scoring.significance import Tally, pooled, proportions_p_value
from gslpy.smoothing.options import PAPER_METHODS

# Kirchhoff and Alexandrescu (2011), Table 1: the full TIMIT corpus, core test set.
_PAPER = {10: (59.39, 59.16, 60.21), 30: (62.65, 61.69, 63.38), 50: (63.00, 62.24, 63.69), 100: (65.95, 64.39, 64.76)}
_PAPER_SYSTEMS = ("mlp", "lp", "mad")
# Each column compares two smoothings of one first pass. An empty name is the first pass itself.
_ABLATIONS = {
    "Time only": ("time-only", ""),
    "Graph only": ("graph-only", ""),
    "HMM only": ("hmm-only", ""),
    "Together": ("tuned", ""),
    "Graph's addition to time edges": ("graph-time", "time-only"),
    "Graph's addition to time edges and HMM": ("tuned", "no-graph"),
}
_DISTANCES = {
    "Posterior graph over the MLP": ("posterior-knn", ""),
    "Euclidean MFCC graph over the MLP": ("euclidean-knn", ""),
    "Posterior over Euclidean": ("posterior-knn", "euclidean-knn"),
}


def _parts(system: str) -> tuple[str, str]:
    """The first pass and the smoothing of a name such as `tdnn+tuned`. The paper's methods smooth the MLP."""
    first, _, smoothing = system.partition("+")
    return ("mlp", system) if system in PAPER_METHODS else (first, smoothing)


def _joined(first: str, smoothing: str) -> str:
    return f"{first}+{smoothing}" if smoothing else first


class Frames(Results):
    """`NET` is the folder NET, and `NET+HOW` the folder NET/HOW, each with a dev.scp and a test.scp."""

    metric = "Frame accuracy, %"
    quantity = "frame accuracy"

    def __init__(self, experiment: Experiment, systems: list[str], ablations: list[str]):
        super().__init__(experiment, systems, ablations)
        self._scores = cache(self._score)

    def _posteriors(self, system: str, condition: Condition, part: str) -> Posteriors:
        path = self.experiment.file(self.experiment.folder(condition), *_parts(system), f"{part}.scp")
        return Posteriors(Archive(path), columns=self.experiment.labels.units.columns)

    def _labels(self, table: Posteriors, fold: str, part: str) -> Labels:
        """Every system is scored on all of the part's utterances, and on no others."""
        path = self.experiment.data(fold, part, "ali.ark")
        require_keys(self.experiment.corpus.folds[fold][part], table, table.name)
        return self.experiment.labels.read(
            path, {key: table.rows[key] for key in self.experiment.corpus.folds[fold][part]}
        )

    def _score(self, system: str, condition: Condition, part: str) -> FrameScores:
        table = self._posteriors(system, condition, part)
        return tally_frames(table, self._labels(table, condition.fold, part), self.experiment.folding)

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return self._scores(system, condition, part).utterances

    def _all_scores(self, system: str, fraction: float, part: str = "test") -> list[FrameScores]:
        return [self._scores(system, condition, part) for condition in self.experiment.conditions(fraction)]

    def sections(self, rows: list[Row]) -> Iterator[Section]:
        yield self._sizes(rows)
        yield self._gains()
        yield from self._beside_the_paper()
        text = (
            "Points of test accuracy, with 95% intervals. Time averages adjacent frames, the graph lets similar frames "
            "vote, and the HMM knows how long phones last and in what order they come. "
            "Each column is tuned on dev by itself."
        )
        self.details["ablation"] = []
        yield from self._comparisons("What each part adds", text, _ABLATIONS)
        text = (
            "The paper says that a graph on posteriors beats one on MFCCs. "
            "Both have ten neighbours a frame, and use tuned MAD."
        )
        yield from self._comparisons("Posterior or Euclidean graph", text, _DISTANCES)
        if smoothed := [row for row in rows if _parts(row["system"])[1] and row["fraction"] == self.fractions[0]]:
            system = max(smoothed, key=lambda row: row["dev"])["system"]
            yield from self._close_up(system, self.fractions[0])
            yield self._one_utterance(system, self.fractions[0])

    def baseline(self, system: str) -> str:
        return _parts(system)[0]

    def findings(self, rows: list[Row]) -> Iterator[str]:
        yield from super().findings(rows)
        fraction, winner = rows[-1]["fraction"], rows[-1]["chosen"]
        first = _parts(winner)[0]
        alone = {c["system"]: c["change"] for c in self.details["ablation"] if c["fraction"] == fraction}
        if _parts(winner)[1] == "tuned" and {f"{first}+graph-only", f"{first}+hmm-only"} <= alone.keys():
            yield (
                f"There, similar frames voting give {alone[f'{first}+graph-only']:+.2f} points by themselves, "
                f"and a phone HMM by itself {alone[f'{first}+hmm-only']:+.2f}."
            )
        if "mad" in self.systems and winner != "mad":
            yield f"The paper's own method is mad. {self.comparison('mad', fraction)}"

    def summary(self, rows: list[Row], sections: list[Section]) -> list[Section]:
        """The paper's table, and one of gains."""
        gains = {(gain["fraction"], gain["system"]): gain for gain in self.details["gains"]}
        smoothed = {first for first, how in map(_parts, self.systems) if how}
        table = [["Training share", "System", "Dev", "Test", "First pass", "Gain [95% interval]"]]
        for row in rows:
            if row["system"] in self.systems and row["system"] not in smoothed:
                gain = gains[row["fraction"], row["system"]]
                before = f"{gain['baseline']} {row['test'] - gain['change']:.2f}"
                compared = [before, change_cell(gain)] if _parts(row["system"])[1] else ["-", "-"]
                table.append(
                    [f"{row['fraction']}%", row["system"], f"{row['dev']:.2f}", f"{row['test']:.2f}", *compared]
                )
        text = "Frame accuracy in percent, and the points that smoothing adds on test. Options are chosen on dev."
        return [*(section for section in sections[1:] if section.brief), Section("Gains", text, table)]

    def _sizes(self, rows: list[Row]) -> Section:
        for part in ("dev", "test"):
            summaries = [scores.summary() for scores in self._all_scores(self.systems[0], self.fractions[0], part)]
            self.details[f"{part}_frames"] = {
                name: sum(summary[name] for summary in summaries) // self.experiment.options.seeds
                for name in ("frames", "unscored_frames")
            }
        dev, test = self.details["dev_frames"], self.details["test_frames"]
        text = (
            f"{len(self.experiment.folding.names)} classes are scored, on {test['frames']:,} test frames "
            f"and {dev['frames']:,} dev frames. Frames without a class, such as TIMIT's q, are left out: "
            f"{test['unscored_frames']:,} in test and {dev['unscored_frames']:,} in dev."
        )
        return Section("Frames", text, figure=plots.by_fraction(rows, self.metric))

    def _beside_the_paper(self) -> Iterator[Section]:
        if set(_PAPER_SYSTEMS) <= set(self.systems):
            names = [name.upper() for name in _PAPER_SYSTEMS]
            table = [["Training share", *names, *(f"Paper's {name} (full TIMIT)" for name in names)]]
            for fraction in self.fractions:
                ours = [f"{pooled(self.tally(system, fraction)):.2f}" for system in _PAPER_SYSTEMS]
                theirs = [f"{figure:.2f}" for figure in _PAPER[int(fraction)]] if fraction in _PAPER else ["-"] * 3
                table.append([f"{fraction}%", *ours, *theirs])
            text = (
                f"Test accuracy on {self.experiment.corpus.title}. The paper's columns are Kirchhoff and "
                "Alexandrescu's own figures for the full TIMIT corpus; they were not measured here."
            )
            yield Section("The paper's Table 1", text, table, brief=True)

    def _gain(self, system: str, fraction: float) -> Row:
        first = _parts(system)[0]
        gain = self.difference(system, first, fraction)
        summaries = [scores.summary() for scores in self._all_scores(system, fraction)]
        for name in ("cross_entropy", "calibration_error"):
            gain[name] = float(np.average([s[name] for s in summaries], weights=[s["frames"] for s in summaries]))
        ours, theirs = (pooled(self.tally(name, fraction)) / 100 for name in (system, first))
        return gain | {"p_value": proportions_p_value(ours, theirs, self.details["test_frames"]["frames"])}

    def _gains(self) -> Section:
        self.details["gains"] = [self._gain(system, fraction) for fraction in self.fractions for system in self.systems]
        compared = ["Over", "Gain [95% interval]", "p (frames)"]
        table = [["Training share", "System", *compared, "Cross-entropy", "Calibration error, %"]]
        for gain in self.details["gains"]:
            cells = [
                gain["baseline"],
                change_cell(gain),
                "< 0.001" if gain["p_value"] < 0.001 else f"{gain['p_value']:.3f}",
            ]
            cells = cells if _parts(gain["system"])[1] else ["-"] * 3
            cells += [f"{gain['cross_entropy']:.2f}", f"{gain['calibration_error']:.2f}"]
            table.append([f"{gain['fraction']}%", gain["system"], *cells])
        text = (
            "Points of test accuracy over the unsmoothed system. The interval is a paired bootstrap. The p value is "
            "the paper's test of two proportions, which takes frames to be independent and so is too hopeful."
        )
        return Section("Gains and significance", text, table)

    def _comparisons(self, title: str, text: str, columns: dict[str, tuple[str, str]]) -> Iterator[Section]:
        """A row for each first pass whose ablations were run."""
        own = {name for pair in columns.values() for name in pair} - {"", "tuned"}
        firsts = dict.fromkeys(first for first, how in map(_parts, self.ablations) if how in own)
        ran = {*self.systems, *self.ablations, *firsts}
        table = [["Training share", "Unsmoothed system", *columns]]
        for fraction in self.fractions:
            for first in firsts:
                cells = []
                for system, baseline in ((_joined(first, a), _joined(first, b)) for a, b in columns.values()):
                    changes = [self.difference(system, baseline, fraction)] if {system, baseline} <= ran else []
                    self.details["ablation"] += changes
                    cells.append(change_cell(changes[0]) if changes else "-")
                table.append([f"{fraction}%", first, *cells])
        if firsts:
            yield Section(title, text, table)

    def _close_up(self, system: str, fraction: float) -> Iterator[Section]:
        first = _parts(system)[0]
        names = self.experiment.folding.names
        what = f"{system} with {fraction}% of the labels, on test."
        before, after = (np.sum([s.confusion for s in self._all_scores(n, fraction)], axis=0) for n in (first, system))
        if after.size:
            gains = 100 * (after - before).diagonal() / np.maximum(after.sum(axis=1), 1)
            yield Section("Gains by phone", what, figure=plots.gains(dict(zip(names, gains)), "Phone"), caption=True)
            yield Section("Confusion matrix", what, figure=plots.confusion(after, names), caption=True)
        tallies = self.tally(first, fraction), self.tally(system, fraction)
        by_speaker = {
            speaker: float(np.diff([pooled({key: tally[key] for key in keys}) for tally in tallies])[0])
            for speaker, keys in group_by_speaker(tallies[0], self.experiment.speakers).items()
        }
        yield Section("Gains by speaker", what, figure=plots.gains(by_speaker, "Speaker"), caption=True)

    def _one_utterance(self, system: str, fraction: float) -> Section:
        folding = self.experiment.folding
        condition = next(self.experiment.conditions(fraction))
        tables = {name: self._posteriors(name, condition, "test") for name in (_parts(system)[0], system)}
        utterances = read_data_dir(self.experiment.data(condition.fold, "test", "utt2spk").parent)
        utterance = next(u for u in utterances if tables[system].rows[u.id])
        truth = folding.labels(self._labels(tables[system], condition.fold, "test")[utterance.id])
        panels = {name: folding.posteriors(table[utterance.id]) for name, table in tables.items()}
        figure = plots.utterance(utterance, self.experiment.options.channel, panels, truth, folding.names)
        text = f"The start of {utterance.id}, the first of the test set. The line is the label."
        return Section("One utterance", text, figure=figure, caption=True)

    def finish(self, rows: list[Row]) -> None:
        """Keep the system that won on dev with the most labels."""
        folder = self.experiment.folder(next(self.experiment.conditions(self.fractions[-1])))

        def models(system: str) -> tuple[str, Path, Path | None]:
            first, how = _parts(system)
            return (
                system,
                folder / first / "model.npz",
                None if how in ("", "auto") else folder / first / how / "model.npz",
            )

        ranked = sorted(rows[-1 - len(self.systems) : -1], key=lambda row: -row["dev"])
        keep_final(self.experiment, (models(row["system"]) for row in ranked))
