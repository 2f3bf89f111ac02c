"""Phone recognition: GMM-HMMs on MFCCs or on detector outputs, and hybrids on network posteriors."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.experiment import plots
from gslpy.experiment.evaluation import score_phones, summarize_phones
from gslpy.experiment.first_passes import FIRST_PASSES, FirstPassJobs
from gslpy.experiment.jobs import Out, flags
from gslpy.experiment.plan import Condition, Plan
from gslpy.experiment.report import Section
from gslpy.experiment.tasks.base import Task, change_cell
from gslpy.experiment.tasks.landmarks import train_detectors
from gslpy.io.archive import Archive
from gslpy.io.options import FramingOptions
from gslpy.recognition.gmm_hmm import Recognizer
from gslpy.scoring.significance import Tally

_GMMS = {  # each system's criterion and observations
    "gmm-ml": ("ml", "mfcc"),
    "gmm-map": ("map", "mfcc"),
    "gmm-maxent": ("maxent", "mfcc"),
    "landmark-hmm": ("ml", "landmark"),
    "manner-hmm": ("ml", "manner"),
}


class Recognition(Task):
    metric = "Phone error rate, %"
    lower_is_better = True
    quick = (*_GMMS, "hybrid", "hybrid+graph")
    slow = tuple(f"hybrid-{name}{how}" for name in ("tdnn", "rnn", "augmented") for how in ("", "+graph"))
    others = tuple(f"hybrid-{name}{how}" for name in FIRST_PASSES if name != "mlp" for how in ("", "+graph"))

    def __init__(self, plan: Plan):
        super().__init__(plan)
        self._edits = cache(self._count_edits)
        self._transcripts = cache(lambda path: self.classes.read(str(path), None, 0, FramingOptions()).transcripts)

    def _observations(self, kind: str, condition: Condition, part: str) -> Path:
        features = self.plan.features(condition.fold, part)
        if kind == "mfcc":
            return features
        model = train_detectors(self.plan, condition, kind)
        return self.plan.apply_model(
            "forward", ["landmarks", model, features], condition.fold, part, model.with_name(f"{part}.scp")
        )

    def _gmm(self, system: str, condition: Condition) -> Path:
        plan, fold, (criterion, kind) = self.plan, condition.fold, _GMMS[system]
        words = flags(
            criterion=criterion, mixtures=plan.options.mixtures, utt2spk=plan.utt2spk, utterances=plan.share(condition)
        )
        dev = self._observations(kind, condition, "dev"), plan.timed_labels(fold, "dev")
        train = self._observations(kind, condition, "train"), plan.labels(fold, "train", condition)
        out = Out(plan.folder(condition) / system / "model.npz")
        return plan.add("train", "train-gmm", *words, *plan.scoring_flags(), "--dev", *dev, *train, out)

    def output(self, system: str, condition: Condition, part: str) -> Path:
        if system in _GMMS:
            model, features = (self._gmm(system, condition), self._observations(_GMMS[system][1], condition, part))
            return self.plan.apply_model(
                "smooth", ["decode-gmm", model, features], condition.fold, part, model.with_name(f"{part}.scp")
            )
        name, _, smoothing = system.partition("+")
        jobs = FirstPassJobs(self.plan, condition, name.removeprefix("hybrid").lstrip("-") or "mlp")
        return jobs.smoothed(smoothing or "unsmoothed", part, "decode")

    def _count_edits(self, system: str, condition: Condition, part: str) -> dict[str, Array]:
        decoded = Archive(self.output(system, condition, part), integers=True)
        return score_phones(decoded, self._transcripts(self.plan.timed_labels(condition.fold, part)), self.folding)

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return {key: (counts[:3].sum(), counts[3]) for key, counts in self._edits(system, condition, part).items()}

    def sections(self, rows: list[dict[str, Any]]) -> Iterator[Section]:
        kinds = "substitutions", "deletions", "insertions"
        table = [
            [
                "Training share",
                "System",
                *(f"{kind.capitalize()}, %" for kind in kinds),
                "Change from the graph [95% interval]",
            ]
        ]
        self.details["errors"] = []
        for fraction in self.fractions:
            for system in self.systems:
                edits = [self._edits(system, condition, "test") for condition in self.plan.conditions(fraction)]
                totals = summarize_phones(
                    {f"{n} {key}": counts for n, part in enumerate(edits) for key, counts in part.items()}
                )
                plain = system.removesuffix("+graph")
                change = self.difference(system, plain, fraction) if plain != system and plain in self.systems else {}
                self.details["errors"].append({"fraction": fraction, "system": system} | totals | change)
                shares = (f"{100 * totals[kind] / totals['phones']:.2f}" for kind in kinds)
                table.append([f"{fraction}%", system, *shares, change_cell(change) if change else "-"])
        yield Section("Errors", f"On test, over {len(self.folding.names)} classes. Silence counts.", table, brief=True)
        curves, self.details["mixtures"] = {}, {}
        for system in (system for system in self.systems if system in _GMMS):
            histories = [
                Recognizer.load(self._gmm(system, c)).history for c in self.plan.conditions(self.fractions[-1])
            ]
            rates = defaultdict(list)
            for record in (record for history in histories for record in history):
                rates[record["mixtures"]].append(record["dev"])
            curves[f"{system} ({_GMMS[system][1]} observations)"] = {
                size: 100 - float(np.mean(r)) for size, r in rates.items()
            }
            self.details["mixtures"][system] = histories
        if curves:
            text = f"100 minus dev's phone error rate, with {self.fractions[-1]}% of the labels and no adaptation."
            yield Section("Phone accuracy against mixture size", text, figure=plots.by_mixtures(curves))
