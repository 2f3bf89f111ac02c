"""Word errors of a Kaldi hybrid, with and without smoothing and speaker adaptation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import first_few
from gslpy.evaluation.tallies import EDITS, error_tally, summarize_edits, tally_words
from gslpy.io.text import read_table, read_text
from gslpy.io.words import read_texts
from gslpy.report import plots
from gslpy.report.experiment import Condition, Experiment
from gslpy.report.page import Section
from gslpy.report.results import Results, Row, gain_cell
from gslpy.scoring.significance import Tally, pooled, relative_gain

Edits = dict[str, Array]  # by utterance: substitutions, deletions, insertions and words

_PLAIN = "hybrid"
_POOLED, _AS_BASELINE = "pooled", "pooled, at the baseline's weights"
_NAMED = 20


def edits_by_setting(files: Iterable[Path], references: Mapping[str, str]) -> dict[str, Edits]:
    """`files` are from local/kaldi/best_paths.sh. A setting is a language weight and a word penalty."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for setting, key, *words in (line.split() for file in files for line in read_text(file).splitlines()):
        found[setting][key] = " ".join(words)
    return {setting: tally_words(hypotheses, references) for setting, hypotheses in found.items()}


def best_on_others(by_setting: Mapping[str, Edits], utt2spk: Mapping[str, str]) -> dict[str, str]:
    """For each speaker, the setting with the fewest errors on all the others."""
    errors: dict[str, Array] = defaultdict(lambda: np.zeros(len(by_setting)))
    for number, edits in enumerate(by_setting.values()):
        for key, counts in edits.items():
            errors[utt2spk[key]][number] += counts[:3].sum()
    total = sum(errors.values())
    return {speaker: list(by_setting)[np.argmin(total - own)] for speaker, own in errors.items()}


class Words(Results):
    """The system NET+HOW is the folder NET/HOW, and NET is NET/unsmoothed. Each has scoring_PART/paths."""

    metric = "Word error rate, %"
    quantity = "word error rate"
    lower_is_better = True

    def __init__(self, experiment: Experiment, systems: list[str], ablations: list[str]):
        super().__init__(experiment, systems, ablations)
        self._by_setting = cache(self._count_by_setting)
        self._references = cache(lambda fold, part: read_texts(experiment.data(fold, part, "text")))

    def _count_by_setting(self, system: str, condition: Condition) -> dict[str, Edits]:
        """Dev and test together."""
        net, _, how = system.partition("+")
        folder = self.experiment.folder(condition) / net / (how or "unsmoothed")
        parts = "dev", "test"
        references = {key: text for part in parts for key, text in self._references(condition.fold, part).items()}
        return edits_by_setting([self.experiment.file(folder, f"scoring_{part}/paths") for part in parts], references)

    def _edits(self, system: str, condition: Condition, part: str) -> Edits:
        speakers = self.experiment.speakers
        chooser = self.baseline(system) if part == _AS_BASELINE else system
        settings = best_on_others(self._by_setting(chooser, condition), speakers)
        parts = ("dev", "test") if part in (_POOLED, _AS_BASELINE) else (part,)
        keys = [key for name in parts for key in self._references(condition.fold, name)]
        return {key: self._by_setting(system, condition)[settings[speakers[key]]][key] for key in keys}

    def count(self, system: str, condition: Condition, part: str) -> Tally:
        return error_tally(self._edits(system, condition, part))

    def baseline(self, system: str) -> str:
        return system.partition("+")[0] if "+" in system else _PLAIN

    def findings(self, rows: list[Row]) -> Iterator[str]:
        yield from super().findings(rows)
        for system in ("hybrid+2pass", "fmllr"):
            if system in self.systems and system != rows[-1]["chosen"]:
                yield self.comparison(system, self.fractions[-1])

    def sections(self, rows: list[Row]) -> Iterator[Section]:
        yield self._removed()
        yield self._errors()
        yield from self._by_speaker()
        yield self._left_out()

    def _gain(self, system: str, baseline: str, fraction: float, part: str) -> tuple[float, list[float]]:
        before = self.tally(baseline, fraction, _POOLED if part == _AS_BASELINE else part)
        return relative_gain(self.tally(system, fraction, part), before, self.experiment.speakers)

    def _removed(self) -> Section:
        table = [["Training share", "System", "Rate", "Against", "Errors removed, %", "At its weights", "On test"]]
        self.details["pooled"] = []
        for fraction, system in ((fraction, system) for fraction in self.fractions for system in self.systems):
            baseline = self.baseline(system)
            row: Row = {"fraction": fraction, "system": system}
            cells = ["-"] * 5
            if not system.endswith("+tuned"):  # which has seen dev's labels
                row["word_error_rate"] = pooled(self.tally(system, fraction, _POOLED))
                cells[0] = f"{row['word_error_rate']:.2f}"
            names = {2: ("removed", _POOLED), 3: ("removed_at_baselines_weights", _AS_BASELINE)}
            names = (names if "word_error_rate" in row else {}) | {4: ("removed_on_test", "test")}
            for place, (name, part) in names.items() if system != _PLAIN else ():
                row["baseline"] = cells[1] = baseline
                row[name], row[f"{name}_interval"] = gain = self._gain(system, baseline, fraction, part)
                cells[place] = gain_cell(*gain)
            self.details["pooled"].append(row)
            table.append([f"{fraction}%", system, *cells])
        text = (
            "On dev and test together, with 95% intervals. Each speaker is scored at the language weight (4 to 10) and "
            "word penalty (1 to 4) that are best on the other speakers: for the system itself, and then for the one "
            "that it is set against. A tuned system has seen dev, so only its figure on test is given."
        )
        return Section("Word errors removed", text, table, brief=True)

    def _errors(self) -> Section:
        table = [["Training share", "System", *(f"{kind.capitalize()}, %" for kind in EDITS)]]
        self.details["errors"] = []
        for fraction, system in ((fraction, system) for fraction in self.fractions for system in self.systems):
            edits = [self._edits(system, condition, "test") for condition in self.experiment.conditions(fraction)]
            totals = summarize_edits([counts for part in edits for counts in part.values()], "word")
            self.details["errors"].append({"fraction": fraction, "system": system} | totals)
            table.append([f"{fraction}%", system, *(f"{100 * totals[kind] / totals['words']:.2f}" for kind in EDITS)])
        return Section("Errors", "On test. Case and punctuation are not scored.", table)

    def _by_speaker(self) -> Iterator[Section]:
        for system in [system for system in ("hybrid+2pass", "hybrid+1pass") if system in self.systems][:1]:
            before, after = (self.tally(name, self.fractions[-1], _POOLED) for name in (_PLAIN, system))
            saved: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
            for key, (errors, words) in before.items():
                saved[self.experiment.speakers[key]][key] = errors - after[key][0], words
            gains = {speaker: pooled(tally) for speaker, tally in saved.items()}
            figure = plots.gains(gains, "Speaker", "Fall in word error rate, points")
            yield Section("Gain by speaker", f"Of {system}, on dev and test.", figure=figure, caption=True)

    def _left_out(self) -> Section:
        experiment = self.experiment
        missing = {word: int(count) for word, count in read_table(experiment.file("lang/missing_words.txt")).items()}
        folders = [experiment.folder(condition) for condition in experiment.conditions(self.fractions[-1])]
        unaligned = sorted(
            {key for f in folders for path in f.glob("align/*/unaligned") for key in read_text(path).split()}
        )
        self.details |= {"missing_words": missing, "unaligned": unaligned}
        text = "The lexicon has every word of the transcripts."
        if missing:
            text = (
                f"The lexicon lacks {len(missing)} word(s), said {sum(missing.values())} time(s) in all: "
                f"{first_few(missing, _NAMED)}. They are trained as noise, and count as errors. "
                "lang/missing_words.txt has them all."
            )
        if unaligned:
            text += (
                f" {len(unaligned)} utterance(s) did not fit their text, and gave no labels: {first_few(unaligned)}."
            )
        return Section("Words and utterances left out", text, brief=bool(missing or unaligned))
