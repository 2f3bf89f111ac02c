"""What `gslpy tune` learns, and the file that holds it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gslpy.errors import InputError
from gslpy.io.model_file import read_model, write_model
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.options import DecodingOptions, SmoothingOptions

_KIND = "smoothing"


@dataclass(frozen=True)
class SmoothingModel:
    options: SmoothingOptions = field(default_factory=SmoothingOptions)
    decoding: DecodingOptions = field(default_factory=DecodingOptions)
    counts: PhoneCounts | None = None  # from labels: they give the phone HMM and the priors
    phones: tuple[str, ...] = ()
    by_speaker: bool = False  # whether it was tuned with graphs that span speakers
    step: int = 1  # the frame subsampling factor that it was tuned at
    dev: dict[str, float] = field(default_factory=dict)  # the objective before and after, for the record

    @property
    def columns(self) -> int:
        return 0 if self.counts is None else len(self.counts.frames)

    def check_inputs(self, features: bool, speakers: bool, step: int) -> None:
        """Settings tuned for one kind of graph could do harm on another."""
        if self.counts is None or self.options.method == "none" or not self.options.strength:
            return
        if self.options.graph_weight and not (features and (speakers or not self.by_speaker)):
            raise InputError(f"the model was tuned with --features{' and --utt2spk' * self.by_speaker}; give them")
        if step != self.step:
            raise InputError(f"the model was tuned with --frame-subsampling-factor {self.step}; give the same")

    def save(self, path: str | Path) -> None:
        settings = {name: value for name, value in asdict(self).items() if name != "counts"}
        write_model(path, _KIND, settings, self.counts._asdict() if self.counts else {})

    @classmethod
    def load(cls, path: str | Path) -> "SmoothingModel":
        with read_model(path, _KIND) as (settings, arrays):
            parts: dict[str, Any] = {
                "options": SmoothingOptions(**settings["options"]),
                "decoding": DecodingOptions(**settings["decoding"]),
                "phones": tuple(settings["phones"]),
            }
            return cls(**settings | parts, counts=PhoneCounts(**arrays) if arrays else None)
