"""Pitch-accent detection from F0."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.experiment import plots
from gslpy.experiment.jobs import Out, flags
from gslpy.experiment.plan import Condition
from gslpy.experiment.report import Section
from gslpy.experiment.tasks.base import Task, change_cell
from gslpy.io.archive import Archive
from gslpy.io.intervals import TONE_SUFFIXES, find_label_files, read_tones
from gslpy.scoring.significance import Tally
from gslpy.tracking.accents import REACH, accent_times, count_events

_NETWORK = {"first_pass": "rnn", "loss": "l2", "width": 16, "layers": 1, "dropout": 0.0, "classes": 2}
_EPOCHS = 60
_FEW_ACCENTS = 200


class Prosody(Task):
    metric = "Frame accuracy, %"
    quick = ("majority", "f0-peak", "rnn")

    def _labels(self) -> Path:
        plan = self.plan
        words = [*flags(tier=plan.options.tier), plan.all_features("pitch"), Path(str(plan.corpus.targets))]
        return plan.add("features", "accent-labels", *words, Out(plan.exp / "features" / "accents.ark"), light=True)

    def output(self, system: str, condition: Condition, part: str) -> Path:
        plan, fold, folder = self.plan, condition.fold, self.plan.folder(condition) / system
        features, labels = plan.features(fold, part, "pitch"), self._labels()
        if system != "rnn":
            words = flags(rule=system, labels=labels, utterances=plan.share(condition))
            return plan.add("forward", "accent-rule", *words, features, Out(folder / f"{part}.scp"), light=True)
        # Without --utt2spk each utterance is normalised by itself, as the one left out has to be.
        words = flags(
            **_NETWORK,
            epochs=plan.options.epochs or _EPOCHS,
            seed=condition.seed,
            device=plan.device,
            utterances=plan.share(condition),
        )
        dev, train = (plan.features(fold, name, "pitch") for name in ("dev", "train"))
        model = plan.add(
            "train", "train", *words, "--dev", dev, labels, train, labels, Out(folder / "model.npz"), threads=2
        )
        return plan.add("forward", "forward", model, features, Out(folder / f"{part}.scp"))

    def _decisions(self, system: str, condition: Condition, part: str) -> Iterator[tuple[str, Array, Array]]:
        labels = Archive(self._labels(), integers=True)
        for key, posteriors in Archive(self.output(system, condition, part)).items():
            yield key, posteriors.reshape(-1, 2).argmax(axis=1), labels[key]

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return {
            key: ((guess == truth).sum(), len(truth)) for key, guess, truth in self._decisions(system, condition, part)
        }

    def sections(self, rows: list[dict[str, Any]]) -> Iterator[Section]:
        table = [
            [
                "Training share",
                "System",
                "Accents found",
                "False alarms",
                "F1",
                f"Frame accuracy over {self.systems[0]} [95% interval]",
            ]
        ]
        self.details["accents"], files = [], find_label_files(Path(str(self.plan.corpus.targets)), TONE_SUFFIXES)
        times = {key: accent_times(read_tones(files[key], self.plan.options.tier)) for key in self.speakers}
        for fraction in self.fractions:
            for system in self.systems:
                decisions = (d for c in self.plan.conditions(fraction) for d in self._decisions(system, c, "test"))
                totals = np.sum([count_events(guess, times[key]) for key, guess, _ in decisions], axis=0)
                hits, detections, accents = (totals / self.plan.options.seeds).tolist()
                change, f1 = (
                    self.difference(system, self.systems[0], fraction),
                    2 * hits / max(detections + accents, 1),
                )
                self.details["accents"].append(
                    change | {"hits": hits, "detections": detections, "accents": accents, "f1": f1}
                )
                table.append(
                    [
                        f"{fraction}%",
                        system,
                        f"{hits:g} of {accents:g}",
                        f"{detections - hits:g}",
                        f"{f1:.2f}",
                        change_cell(change),
                    ]
                )
        text = (
            f"A frame is accented within {1000 * REACH:g} ms of a starred tone. "
            "Each utterance is tested by a model that never saw it."
        )
        if accents < _FEW_ACCENTS:
            text += (
                f" {accents:g} accents can show very little: one accent is {100 / max(accents, 1):.0f} "
                "points of recall, and nothing here tests another speaker. "
                "Read this as a check that the pipeline works, not as a ranking."
            )
        yield Section("Accents", text, table, brief=True)
        condition = next(self.plan.conditions(self.fractions[-1]))
        key, _, truth = next(self._decisions(self.systems[-1], condition, "test"))
        output = Archive(self.output(self.systems[-1], condition, "test"))[key][:, 1]
        figure = plots.accents(Archive(self.plan.all_features("pitch"))[key], truth, output, self.systems[-1])
        yield Section("F0, target and output", f"{key}, the first utterance left out.", figure=figure)
