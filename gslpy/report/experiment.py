"""Where the recipe's scripts put their files, for reading them back."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gslpy.corpora.corpus import Description
from gslpy.io.label_reader import LabelReader
from gslpy.io.options import LabelOptions
from gslpy.io.text import read_utt2spk
from gslpy.jobs.options import RecipeOptions
from gslpy.jobs.recipe import RecipeRun
from gslpy.jobs.records import Ledger
from gslpy.scoring.frames import Folding


class Condition(NamedTuple):
    """One training run's data: a fold, the percentage of its training labels, and a seed."""

    fold: str
    fraction: float
    seed: int


class Experiment:
    def __init__(self, options: RecipeOptions):
        self.options = options
        self.root = Path(options.exp).absolute()
        self.ledger = Ledger(self.root)
        self._run = RecipeRun.current()
        self.corpus = Description.read(self.file("manifests/corpus.json"))

    def file(self, *names: str | Path) -> Path:
        """A file to read. Within a run of the recipe, it must be up to date."""
        path = self.root.joinpath(*names)
        if self._run:
            self.ledger.require_current([path], self._run)
        return path

    def conditions(self, fraction: float) -> Iterator[Condition]:
        return (Condition(fold, fraction, seed) for fold in self.corpus.folds for seed in self.options.seed_list())

    def folder(self, condition: Condition) -> Path:
        return self.root / condition.fold / f"share{condition.fraction}_seed{condition.seed}"

    def data(self, fold: str, part: str, name: str) -> Path:
        return self.file("data", fold, part, name)

    @cached_property
    def speakers(self) -> dict[str, str]:
        return read_utt2spk(self.file("data/all/utt2spk"))

    @cached_property
    def labels(self) -> LabelReader:
        return LabelReader(LabelOptions(str(self.file("manifests/phones.txt"))))

    @cached_property
    def folding(self) -> Folding:
        return self.labels.units.folding(self.options)
