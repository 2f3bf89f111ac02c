"""The jobs that train, run, tune and smooth each first pass."""

from pathlib import Path
from typing import Any

from gslpy.acoustic.options import CLASSIFIERS
from gslpy.experiment.jobs import Out, flags
from gslpy.experiment.plan import Condition, Plan
from gslpy.smoothing.options import PAPER_METHODS

FIRST_PASSES: dict[str, dict[str, Any]] = {
    "mlp": {},
    "mlp-l1": {"loss": "l1"},
    "mlp-l2": {"loss": "l2"},
    **{name: {"first_pass": name} for name in (*CLASSIFIERS, "tdnn", "rnn")},
    "augmented": {"first_pass": "tdnn", "augment": True},
    "self-trained": {"first_pass": "tdnn", "augment": True},
    "wav2vec2": {"context": 0, "width": 512},
}
_STUDENT_EPOCHS = 8
# What `gslpy tune` holds fixed for each way of smoothing. "auto" is not tuned at all.
SMOOTHINGS: dict[str, dict[str, Any]] = {
    **{method: {"method": method} for method in PAPER_METHODS},
    "auto": {},
    "tuned": {},
    "measure": {"method": "measure"},
    "graph": {"objective": "per"},
    "unsmoothed": {"objective": "per", "method": "none"},
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "time-only": {"graph_weight": 0, "hmm_scale": 0},
    "graph-only": {"time_weight": 0, "hmm_scale": 0},
    "hmm-only": {"graph_weight": 0, "time_weight": 0},
    "graph-time": {"hmm_scale": 0},
    "no-graph": {"graph_weight": 0},
}
DISTANCES: dict[str, dict[str, Any]] = {
    f"{graph}-knn": {"method": "mad", "graph": graph, "neighbors": 10} for graph in ("posterior", "euclidean")
}


class FirstPassJobs:
    def __init__(self, plan: Plan, condition: Condition, name: str, generation: int | None = None):
        """A self-trained model is the last of its generations. With no unlabelled speech it is its teacher."""
        self.plan, self.condition, self.fold = plan, condition, condition.fold
        self.generation = plan.options.rounds if generation is None else generation
        if name == "self-trained" and (condition.fraction == 100 or not self.generation):
            name = "augmented"
        self.name, self.kind = name, "wav2vec2" if name == "wav2vec2" else "mfcc"
        self.folder = plan.folder(condition) / (f"{name}{self.generation}" if name == "self-trained" else name)

    def model(self) -> Path:
        plan, fold, settings = self.plan, self.fold, dict(FIRST_PASSES[self.name])
        if self.name == "self-trained":
            teacher = FirstPassJobs(plan, self.condition, self.name, self.generation - 1)
            settings |= {"soft_targets": teacher.smoothed("tuned", "train"), "epochs": _STUDENT_EPOCHS}
        settings |= {"epochs": plan.options.epochs} if plan.options.epochs else {}
        words = flags(
            **settings,
            seed=self.condition.seed,
            device=plan.device,
            phones=plan.phones_file,
            utt2spk=plan.utt2spk,
            utterances=plan.share(self.condition),
        )
        threads = 2 if "first_pass" in settings else 1
        dev = plan.features(fold, "dev", self.kind), plan.labels(fold, "dev")
        train = plan.features(fold, "train", self.kind), plan.labels(fold, "train", self.condition)
        return plan.add(
            "train", "train", *words, "--dev", *dev, *train, Out(self.folder / "model.npz"), threads=threads
        )

    def posteriors(self, part: str) -> Path:
        """`part` may also be "share": the training utterances whose labels were used."""
        source = "train" if part == "share" else part
        words = flags(device=self.plan.device, utterances=self.plan.share(self.condition) if part == "share" else None)
        command = ["forward", *words, self.model(), self.plan.features(self.fold, source, self.kind)]
        return self.plan.apply_model("forward", command, self.fold, source, self.folder / f"{part}.scp")

    def _graph_flags(self, smoothing: str, part: str) -> list[Any]:
        plain = smoothing in (*PAPER_METHODS, "posterior-knn", "unsmoothed")
        return flags(
            features=None if plain else self.plan.features(self.fold, part, self.kind), device=self.plan.device
        )

    def tuned(self, smoothing: str) -> Path:
        plan, fixed = self.plan, (SMOOTHINGS | ABLATIONS | DISTANCES)[smoothing]
        words = flags(
            **fixed,
            utt2spk=plan.data(self.fold, "dev") / "utt2spk",
            train_labels=plan.labels(self.fold, "train", self.condition),
            train_posteriors=self.posteriors("share") if fixed.get("method") in PAPER_METHODS else None,
        )
        # Timed labels keep a phone that is said twice in a row, which counts in an error rate.
        labels = (plan.timed_labels if "objective" in fixed else plan.labels)(self.fold, "dev")
        words += [*plan.scoring_flags(), *self._graph_flags(smoothing, "dev"), self.posteriors("dev"), labels]
        return plan.add("tune", "tune", *words, Out(self.folder / smoothing / "model.npz"))

    def smoothed(self, smoothing: str, part: str, command: str = "smooth") -> Path:
        words = [command, *flags(model=None if smoothing == "auto" else self.tuned(smoothing))]
        if part == "train":
            words += flags(
                seed_labels=self.plan.labels(self.fold, "train", self.condition), phones=self.plan.phones_file
            )
        words += [*self._graph_flags(smoothing, part), self.posteriors(part)]
        return self.plan.apply_model("smooth", words, self.fold, part, self.folder / smoothing / f"{part}.scp")
