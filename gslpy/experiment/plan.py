"""The jobs that all tasks share, and the places of their files inside the experiment folder."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gslpy.corpora.corpus import PARTS, Description
from gslpy.errors import InputError
from gslpy.experiment.jobs import Job, Out, flags
from gslpy.experiment.options import STAGES, RecipeOptions
from gslpy.io.corpus import LABEL_SOURCES
from gslpy.io.phones import PhoneSet

HELD_OUT = ("dev", "test")


class Condition(NamedTuple):
    """One training run's data: a fold, the percentage of its training labels, and a seed."""

    fold: str
    fraction: float
    seed: int


class Plan:
    """Each method adds the jobs that make a file, if they are not there yet, and returns that file's path."""

    def __init__(self, options: RecipeOptions):
        self.options, self.exp = options, Path(options.exp).absolute()
        self.manifests, self.everything = self.exp / "manifests", self.exp / "data" / "all"
        self.utt2spk, self.phones_file = self.everything / "utt2spk", self.manifests / "phones.txt"
        self.device = None if options.device == "cpu" else options.device
        self._jobs: dict[Path, Job] = {}
        self.synthetic = not options.corpus and (options.layout == "synthetic" or options.task == "prosody")
        self._add_preparation()

    def _add_preparation(self) -> None:
        options = self.options
        layout, corpus = options.layout, Path(options.corpus).absolute() if options.corpus else None
        if options.task == "prosody":
            layout = "tones" if corpus else "synthetic-tones"
        if layout == "timit-sample" and corpus is None:
            from gslpy.corpora.sample_download import find_sample

            corpus = find_sample()
        # Tracking needs no labels. It takes those that are there, so that tasks can share the early stages.
        bare = options.task == "tracking" and layout == "kaldi-data"
        labels = not bare or any(Path(str(corpus), "train", name).exists() for name in LABEL_SOURCES)
        words = flags(layout=layout, corpus=corpus, split=options.split, tier=options.tier, labels=labels)
        written = [self.manifests / name for name in ("corpus.json", "recordings.jsonl.gz", "supervisions.jsonl.gz")]
        written += [self.phones_file] if labels and options.task != "prosody" else []
        self.add("manifests", "prepare", *words, Out(self.manifests), writes=tuple(written))

    def check_folder(self) -> None:
        """The recipe replaces what is in its own subfolders, so they must not be anybody else's."""
        own = [self.exp / name for name in ("data", "features", "manifests", "align")]
        if not (self.exp / "log" / "manifests.log").exists() and (taken := [f for f in own if f.exists()]):
            raise InputError(f"{taken[0]} was not made by this recipe; choose an empty folder for --exp")
        corpus = Path(self.options.corpus).resolve() if self.options.corpus else None
        if corpus and (corpus == self.exp.resolve() or any(corpus.is_relative_to(f.resolve()) for f in own)):
            raise InputError(f"--exp {self.exp} would write into the corpus; choose another folder")

    def add(self, stage: str, *words: Any, **details: Any) -> Path:
        job = Job(words, STAGES.index(stage), **details)
        return self._jobs.setdefault(job.output, job).output

    def jobs(self) -> list[Job]:
        """Self-training needs a teacher's smoothed posteriors, so a job moves up to the stage of its first user."""
        jobs = list(self._jobs.values())
        makers = {path: number for number, job in enumerate(jobs) for path in job.outputs}
        for user in range(len(jobs) - 1, -1, -1):
            for maker in (makers[path] for path in jobs[user].inputs if path in makers):
                jobs[maker] = replace(jobs[maker], stage=min(jobs[maker].stage, jobs[user].stage))
        return jobs

    @cached_property
    def corpus(self) -> Description:
        description = Description.read(self.manifests / "corpus.json")
        folders = [self.everything, *(self.exp / "data" / fold / part for fold in description.folds for part in PARTS)]
        labels = {"timed": ["phones.ctm"], "untimed": ["phones.text"], "none": []}[description.labels]
        written = tuple(folder / name for folder in folders for name in ("utt2spk", "spk2utt", *labels))
        self.add("data", "make-data", self.manifests, Out(self.exp / "data"), writes=written)
        return description

    @cached_property
    def phones(self) -> PhoneSet:
        return PhoneSet.read(self.phones_file)

    def conditions(self, fraction: float) -> Iterator[Condition]:
        for fold in self.corpus.folds:
            for seed in range(self.options.seed, self.options.seed + self.options.seeds):
                yield Condition(fold, fraction, seed)

    def data(self, fold: str, part: str) -> Path:
        return self.exp / "data" / fold / part

    def folder(self, condition: Condition) -> Path:
        return self.exp / condition.fold / f"share{condition.fraction}_seed{condition.seed}"

    def feature_options(self, kind: str = "mfcc") -> dict[str, Any]:
        if self.options.telephone and kind == "wav2vec2":
            raise InputError("the wav2vec2 systems take the full band; drop --telephone")
        chosen: dict[str, Any] = {
            "kind": "telephone" if kind == "mfcc" and self.options.telephone else kind,
            "channel": self.options.channel,
        }
        if kind == "wav2vec2":
            name = self.options.pretrained
            chosen["pretrained"] = Path(name).absolute() if Path(name).is_dir() else name
        return chosen

    def all_features(self, kind: str = "mfcc") -> Path:
        words = flags(**self.feature_options(kind), device=self.device if kind == "wav2vec2" else None)
        out = Out(self.exp / "features" / f"{kind}.scp")
        return self.add("features", "features", *words, self.everything, out, speakers=self.utt2spk)

    def features(self, fold: str, part: str, kind: str = "mfcc") -> Path:
        folder = self.data(fold, part)
        out = Out(folder / ("feats.scp" if kind == "mfcc" else f"{kind}.scp"))
        return self.add("features", "subset", "--keys", folder / "utt2spk", self.all_features(kind), out, light=True)

    def share(self, condition: Condition) -> Path:
        """The training utterances whose labels may be used. For one seed, larger shares contain smaller ones."""
        words = flags(percent=condition.fraction, seed=condition.seed)
        source, out = self.data(condition.fold, "train") / "utt2spk", Out(self.folder(condition) / "utt2spk")
        return self.add("features", "subset", *words, source, out, light=True)

    def timed_labels(self, fold: str, part: str) -> Path:
        """A CTM. A corpus without times is aligned by a model trained on its training transcripts."""
        if self.corpus.labels == "timed":
            return self.data(fold, part) / "phones.ctm"
        words = flags(phones=self.phones_file, utt2spk=self.utt2spk, utterances=self.data(fold, "train") / "utt2spk")
        out = Out(self.exp / "align" / "phones.ctm")
        return self.add("features", "align", *words, self.all_features(), self.everything / "phones.text", out)

    def labels(self, fold: str, part: str, share: Condition | None = None) -> Path:
        """Kaldi's per-frame phone ids, with -1 where a frame is not scored."""
        words = flags(phones=self.phones_file, ids=True, utterances=share and self.share(share))
        out = Out((self.folder(share) if share else self.data(fold, part)) / "ali.ark")
        return self.add(
            "features", "labels", *words, self.features(fold, part), self.timed_labels(fold, part), out, light=True
        )

    def scoring_flags(self) -> list[Any]:
        phone_map = Path(self.options.phone_map).absolute() if self.options.phone_map else None
        return flags(phones=self.phones_file, phone_map=phone_map, fold=self.options.fold)

    def apply_model(self, stage: str, command: list[Any], fold: str, part: str, out: Path) -> Path:
        """A job that reads one part's archives and writes another. It can be split by speaker."""
        speakers = self.data(fold, part) / "utt2spk"
        return self.add(stage, command[0], "--utt2spk", speakers, *command[1:], Out(out), speakers=speakers)
