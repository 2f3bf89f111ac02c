"""Phone recognition: GMM-HMMs on MFCCs or on detector outputs, and hybrids on network posteriors."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from gslpy.arrays import Array
from gslpy.evaluation.tallies import EDITS, error_tally, summarize_edits, tally_phones
from gslpy.io.archive import Archive
from gslpy.recognition.gmm_hmm import Recognizer
from gslpy.report import plots
from gslpy.report.experiment import Condition, Experiment
from gslpy.report.page import Section
from gslpy.report.results import Results, Row, change_cell
from gslpy.scoring.significance import Tally


class Recognition(Results):
    """A system is a folder with a dev.scp and a test.scp of decoded phones.

    That of `hybrid-NET` is NET/unsmoothed, and that of `hybrid-NET+HOW` is NET/HOW. `hybrid` is `hybrid-mlp`.
    """

    metric = "Phone error rate, %"
    quantity = "phone error rate"
    lower_is_better = True

    def __init__(self, experiment: Experiment, systems: list[str], ablations: list[str]):
        super().__init__(experiment, systems, ablations)
        self._edits = cache(self._count_edits)
        self._reference = cache(experiment.labels.read)

    def _folder(self, system: str, condition: Condition) -> Path:
        name, _, how = system.partition("+")
        if not name.startswith("hybrid"):
            return self.experiment.folder(condition) / system
        return self.experiment.folder(condition) / (name.partition("-")[2] or "mlp") / (how or "unsmoothed")

    def _count_edits(self, system: str, condition: Condition, part: str) -> dict[str, Array]:
        experiment = self.experiment
        decoded = Archive(experiment.file(self._folder(system, condition), f"{part}.scp"), integers=True)
        timed = experiment.corpus.labels == "timed"
        ctm = experiment.data(condition.fold, part, "phones.ctm") if timed else experiment.file("align/phones.ctm")
        return tally_phones(decoded, self._reference(ctm).transcripts, experiment.folding)

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return error_tally(self._edits(system, condition, part))

    def sections(self, rows: list[Row]) -> Iterator[Section]:
        yield self._errors()
        yield from self._by_mixtures()

    def _errors(self) -> Section:
        headings = [f"{kind.capitalize()}, %" for kind in EDITS]
        table = [["Training share", "System", *headings, "Change from the graph [95% interval]"]]
        self.details["errors"] = []
        for fraction in self.fractions:
            for system in self.systems:
                edits = [self._edits(system, condition, "test") for condition in self.experiment.conditions(fraction)]
                totals = summarize_edits([counts for part in edits for counts in part.values()], "phone")
                plain = self.baseline(system)
                change = self.difference(system, plain, fraction) if system.startswith(f"{plain}+") else {}
                self.details["errors"].append({"fraction": fraction, "system": system} | totals | change)
                shares = (f"{100 * totals[kind] / totals['phones']:.2f}" for kind in EDITS)
                table.append([f"{fraction}%", system, *shares, change_cell(change) if change else "-"])
        text = f"On test, over {len(self.experiment.folding.names)} classes. Silence counts."
        return Section("Errors", text, table, brief=True)

    def _by_mixtures(self) -> Iterator[Section]:
        curves = {}
        self.details["mixtures"] = {}
        for system in (system for system in self.systems if system.startswith("gmm-") or system.endswith("-hmm")):
            models = (self._folder(system, c) / "model.npz" for c in self.experiment.conditions(self.fractions[-1]))
            histories = [Recognizer.load(model).history for model in models]
            rates = defaultdict(list)
            for record in (record for history in histories for record in history):
                rates[record["mixtures"]].append(record["dev"])
            observations = "mfcc" if system.startswith("gmm-") else system.removesuffix("-hmm")
            curves[f"{system} ({observations} observations)"] = {n: 100 - float(np.mean(r)) for n, r in rates.items()}
            self.details["mixtures"][system] = histories
        if curves:
            text = f"100 minus dev's phone error rate, with {self.fractions[-1]}% of the labels and no adaptation."
            yield Section("Phone accuracy against mixture size", text, figure=plots.by_mixtures(curves), caption=True)
