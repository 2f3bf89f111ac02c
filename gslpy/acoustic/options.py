"""Options for features and first passes. Importing this module loads no heavy library."""

from dataclasses import dataclass, replace

from gslpy.io.options import FramingOptions, LabelOptions
from gslpy.options import Options, option, same_as

NETWORKS = ("mlp", "tdnn", "rnn")
CLASSIFIERS = ("gmm", "knn", "cart", "svm")
FORWARD_OUTPUTS = ("posteriors", "scores", "hidden")
FEATURE_KINDS = ("mfcc", "other")


@dataclass(frozen=True)
class FeatureOptions(Options):
    kind: str = option(
        "mfcc",
        "26 MFCCs; the same from the telephone band; log mel energies above 4 kHz; F0; or wav2vec2 states.",
        choices=("mfcc", "telephone", "high-band", "pitch", "wav2vec2"),
    )
    channel: int | None = option(None, "The channel to read from multi-channel audio, from 0.", low=0)
    pretrained: str = option("facebook/wav2vec2-base-960h", "The pretrained model: a hub name or a folder.", file=True)
    layer: int = option(6, "The wav2vec2 transformer layer to take.", low=1)

    def idle(self) -> dict[str, str]:
        return {} if self.kind == "wav2vec2" else dict.fromkeys(("pretrained", "layer"), "--kind wav2vec2")


@dataclass(frozen=True)
class ExampleOptions(LabelOptions):
    """How to read labelled features."""

    frame_shift: float | None = same_as(FramingOptions, "frame_shift")
    feature_kind: str | None = option(
        None, "mfcc is 13 cepstra and their slopes. By default it is decided from the values.", choices=FEATURE_KINDS
    )


@dataclass(frozen=True)
class TrainingOptions(Options):
    first_pass: str = option("mlp", "The kind of model.", choices=NETWORKS + CLASSIFIERS)
    loss: str = option("cross-entropy", "A network's loss.", choices=("cross-entropy", "l1", "l2"))
    width: int | None = option(
        None, "Units in a hidden layer (400 for the MLP, 256 for the TDNN, 128 for the RNN).", low=1, high=8192
    )
    layers: int | None = option(
        None, "Hidden layers: 2 for the RNN; 5 for the TDNN, or 9 if augmented on an hour or more.", low=1, high=64
    )
    context: int = option(4, "Frames on either side that the MLP and the classifiers see.", low=0, high=50)
    epochs: int | None = option(None, "Passes over the data; set from its size if not given.", low=1)
    dropout: float | None = option(None, "Dropout: 0.25, or 0.1 if augmented on an hour or more.", low=0, high=0.9)
    augment: bool = option(False, "Perturb speed, warp and mask the spectrum, and mask time (TDNN and RNN).")
    select: str = option(
        "dev", "Choose a classifier's size by dev error or by structural risk.", choices=("dev", "risk")
    )
    buffer_size: int = option(256, "MiB of training data shuffled in memory at a time.", low=1)
    threads: int | None = option(
        None, "1 for the MLP, else 2. Sums depend on it, so it is not taken from the machine.", low=1
    )
    seed: int = option(0, "The random seed.", low=0, high=2**32 - 1)

    def idle(self) -> dict[str, str]:
        reasons = {"context": "the MLP and the classifiers"} if self.first_pass in ("tdnn", "rnn") else {}
        if self.first_pass not in ("tdnn", "rnn"):
            reasons |= dict.fromkeys(("layers", "dropout", "augment"), "the TDNN and the RNN")
        if self.first_pass in NETWORKS:
            return reasons | {"select": "the classifiers"}
        return reasons | dict.fromkeys(("loss", "width", "epochs", "buffer_size"), "the networks")

    def describe(self) -> str:
        if self.first_pass not in NETWORKS:
            return f"a {self.first_pass}"
        network = f"a {self.layers} x {self.width} {self.first_pass}{' with augmentation' * self.augment}"
        return f"{network}, up to {self.epochs} passes,"

    @property
    def thread_count(self) -> int:
        return self.threads or (1 if self.first_pass == "mlp" else 2)

    def for_frames(self, frames: int) -> TrainingOptions:
        """With whatever was left open set to suit this much training data."""
        plenty = self.augment and frames >= 360_000
        # The MLP stops itself. The others need more passes over less data, and more with augmentation.
        passes = round(min(max(8 * (700_000 / max(frames, 1)) ** 0.5, 2), 40) * (2.5 if self.augment else 1))
        return replace(
            self,
            width=self.width or {"mlp": 400, "rnn": 128}.get(self.first_pass, 256),
            layers=self.layers or {"mlp": 1, "rnn": 2}.get(self.first_pass, 9 if plenty else 5),
            dropout=(0.1 if plenty else 0.25) if self.dropout is None else self.dropout,
            threads=self.thread_count,
            epochs=self.epochs or (200 if self.first_pass == "mlp" else passes),
        )
