"""Pitch-accent detection from F0."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from gslpy.arrays import Array
from gslpy.io.archive import Archive
from gslpy.io.intervals import TONE_SUFFIXES, find_label_files, read_tones
from gslpy.report import plots
from gslpy.report.experiment import Condition
from gslpy.report.page import Section
from gslpy.report.results import Results, Row, change_cell
from gslpy.scoring.significance import Tally
from gslpy.tracking.accents import REACH, accent_times, count_events

_FEW_ACCENTS = 200


class Prosody(Results):
    """A system is a folder with a dev.scp and a test.scp, whose second column is the accent's probability."""

    metric = "Frame accuracy, %"
    quantity = "frame accuracy"

    def _posteriors(self, system: str, condition: Condition, part: str) -> Archive:
        return Archive(self.experiment.file(self.experiment.folder(condition), system, f"{part}.scp"))

    def _decisions(self, system: str, condition: Condition, part: str) -> Iterator[tuple[str, Array, Array]]:
        labels = Archive(self.experiment.file("features/accents.ark"), integers=True)
        for key, posteriors in self._posteriors(system, condition, part).items():
            yield key, posteriors.reshape(-1, 2).argmax(axis=1), labels[key]

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return {
            key: ((guess == truth).sum(), len(truth)) for key, guess, truth in self._decisions(system, condition, part)
        }

    def _events(self, system: str, fraction: float, times: Mapping[str, list[float]]) -> Row:
        decisions = (d for c in self.experiment.conditions(fraction) for d in self._decisions(system, c, "test"))
        totals = np.sum([count_events(guess, times[key]) for key, guess, _ in decisions], axis=0)
        hits, detections, accents = (totals / self.experiment.options.seeds).tolist()
        found = {"hits": hits, "detections": detections, "accents": accents}
        return (
            self.difference(system, self.systems[0], fraction) | found | {"f1": 2 * hits / max(detections + accents, 1)}
        )

    def sections(self, rows: list[Row]) -> Iterator[Section]:
        experiment = self.experiment
        files = find_label_files(Path(str(experiment.corpus.targets)), TONE_SUFFIXES)
        times = {key: accent_times(read_tones(files[key], experiment.options.tier)) for key in experiment.speakers}
        events = [self._events(system, fraction, times) for fraction in self.fractions for system in self.systems]
        self.details["accents"] = events
        over = f"Frame accuracy over {self.systems[0]} [95% interval]"
        table = [["Training share", "System", "Accents found", "False alarms", "F1", over]]
        for row in events:
            found = [f"{row['hits']:g} of {row['accents']:g}", f"{row['detections'] - row['hits']:g}"]
            table.append([f"{row['fraction']}%", row["system"], *found, f"{row['f1']:.2f}", change_cell(row)])
        text = (
            f"A frame is accented within {1000 * REACH:g} ms of a starred tone. "
            "Each utterance is tested by a model that never saw it."
        )
        if (accents := events[0]["accents"]) < _FEW_ACCENTS:
            text += (
                f" {accents:g} accents can show very little: one accent is {100 / max(accents, 1):.0f} "
                "points of recall, and nothing here tests another speaker. "
                "Read this as a check that the pipeline works, not as a ranking."
            )
        yield Section("Accents", text, table, brief=True)
        condition = next(experiment.conditions(self.fractions[-1]))
        key, _, truth = next(self._decisions(self.systems[-1], condition, "test"))
        output = self._posteriors(self.systems[-1], condition, "test")[key][:, 1]
        figure = plots.accents(Archive(experiment.file("features/pitch.scp"))[key], truth, output, self.systems[-1])
        yield Section("F0, target and output", f"{key}, the first utterance left out.", figure=figure, caption=True)
