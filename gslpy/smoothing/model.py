"""What `gslpy tune` and `gslpy adapt` learn, and the file that holds it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from gslpy.arrays import Array
from gslpy.errors import InputError
from gslpy.io.model_file import read_model, write_model
from gslpy.io.options import FRAME_SHIFT, FramingOptions, ReadingOptions
from gslpy.io.units import Units, stated_units, with_frame_shift
from gslpy.options import flag, given_for, updated
from gslpy.sequence.phone_loop import PhoneCounts
from gslpy.smoothing.options import METHODS, AcousticOptions, DecodingOptions, SmoothingOptions, method_options
from gslpy.smoothing.seeds import Seeds
from gslpy.smoothing.token_seeds import TokenSeeds

_KIND = "smoothing"


class Pretrained(NamedTuple):
    name: str  # on the Hugging Face hub, or a folder
    digest: str  # of its weights


@dataclass(frozen=True)
class SmoothingModel:
    options: SmoothingOptions = field(default_factory=AcousticOptions)
    decoding: DecodingOptions = field(default_factory=DecodingOptions)
    counts: PhoneCounts | None = None  # from labels: they give the phone HMM and the priors
    units: Units = field(default_factory=Units)
    by_speaker: bool = False  # whether it was tuned with graphs that span speakers
    subsampling: int = 1  # the frame subsampling factor that it was tuned with
    dev: dict[str, float] = field(default_factory=dict)  # the held-out objective: before, untuned and after
    objective: str | None = None  # what it was tuned for
    seeds: Seeds | TokenSeeds | None = None
    given_priors: Array | None = None  # the counts with which it was tuned for a decoder, if they are not the labels'
    seconds: float | None = None  # of the transcribed speech that it was tuned on
    pretrained: Pretrained | None = None  # the network that `adapt` ran

    @property
    def smooths(self) -> bool:
        return self.options.method != "none" and self.options.strength > 0

    @property
    def _own_frame_shift(self) -> float | None:
        """A shift that later inputs have too, unless they say otherwise. One from subsampling is given anew."""
        return self.units.frame_shift if self.subsampling == 1 and self.units.frame_shift != FRAME_SHIFT else None

    def priors(self) -> Array | None:
        return self.counts.priors() if self.counts and self.given_priors is None else self.given_priors

    def under(self, keywords: Mapping[str, Any], for_decoder: bool = False) -> SmoothingModel:
        """The model with the smoothing and decoding options that `keywords` set."""
        tuned = self.options
        if keywords.get("seed_vote_weight") and self.seeds is None:
            raise InputError("--seed-vote-weight would do nothing here: it is for a --model that keeps seeds")
        if for_decoder and self.objective == "frames" and isinstance(tuned, AcousticOptions):
            # What suits frames is a poor guide to what suits a decoder.
            tuned = replace(tuned, vote_weight=None, seed_vote_weight=0.0, bias_weight=None, graph_weight=None)
        if self.counts and keywords.get("units") not in (None, self.units.kind, "phones", "classes"):
            tuned = tuned.without_time()
        return replace(self, options=method_options(keywords, tuned), decoding=updated(self.decoding, keywords))

    def flags(self) -> str:
        """Its settings, as far as they are not the defaults."""
        words = [f"--method {self.options.method}"]
        for options in (self.options, self.decoding):
            values = ((spec, getattr(options, spec.name)) for spec in fields(options) if spec.name != "method")
            words += [
                f"{flag(spec.name)} {value if isinstance(value, str) else f'{value:.3g}'}"
                for spec, value in values
                if value != spec.default
            ]
        return " ".join(words)

    def reading(
        self, options: ReadingOptions, posteriors: object, features: object, utt2spk: object
    ) -> tuple[ReadingOptions, Units]:
        """`options` with the frame shift filled in, and all that is stated of the units. No posteriors are read."""
        options = with_frame_shift(options, posteriors, features, utt2spk, self._own_frame_shift)
        return options, stated_units(options, posteriors, self.units)

    def check_inputs(self, features: bool, speakers: bool, framing: FramingOptions) -> None:
        """Settings tuned for one kind of graph, or at one frame rate, could do harm on another."""
        if not (self.dev or self.counts) or not self.smooths:
            return
        if isinstance(self.seeds, TokenSeeds) and not self.options.polls_tokens(self.units.kind):
            raise InputError("the model's seeds vote only in the poll of CTC tokens; drop the options of other stages")
        weighted = isinstance(self.options, AcousticOptions) and self.options.has_graph
        if weighted and not (features and (speakers or not self.by_speaker)):
            raise InputError(f"the model was tuned with --features{' and --utt2spk' * self.by_speaker}; give them")
        if framing.shift != self.units.frame_shift:
            raise InputError(
                f"the model was tuned with --frame-subsampling-factor {self.subsampling}, at a frame shift of "
                f"{self.units.frame_shift:g} s, but these posteriors have {framing.shift:g} s; give the same"
            )

    def save(self, path: str | Path) -> None:
        settings = {
            "options": asdict(self.options),
            "decoding": asdict(self.decoding),
            "units": {name: getattr(self.units, name) for name in ("kind", "names", "blank", "frame_shift")},
            "by_speaker": self.by_speaker,
            "subsampling": self.subsampling,
            "dev": self.dev,
            "objective": self.objective,
            "seconds": self.seconds,
            "pretrained": self.pretrained,
        }
        arrays = (self.counts._asdict() if self.counts else {}) | (self.seeds.arrays() if self.seeds else {})
        if self.units.phone_of is not None:
            arrays["phone_of"] = self.units.phone_of
        if self.given_priors is not None:
            arrays["given_priors"] = self.given_priors
        write_model(path, _KIND, settings, arrays)

    @classmethod
    def load(cls, path: str | Path) -> SmoothingModel:
        with read_model(path, _KIND) as (settings, arrays):
            method = METHODS[settings["options"]["method"]]
            counts = PhoneCounts(arrays["bigrams"], arrays["frames"]) if "frames" in arrays else None
            tokens = len(settings["units"]["names"]) if settings["objective"] == "wer" else 0
            units = Units(
                **settings["units"] | {"names": tuple(settings["units"]["names"])},
                columns=len(counts.frames) if counts else tokens,
                phone_of=arrays.get("phone_of"),
            )
            return cls(
                method(**given_for(settings["options"], method)),
                DecodingOptions(**settings["decoding"]),
                counts,
                units,
                settings["by_speaker"],
                settings["subsampling"],
                settings["dev"],
                settings["objective"],
                Seeds.from_arrays(arrays) or TokenSeeds.from_arrays(arrays, units.columns),
                arrays.get("given_priors"),
                settings["seconds"],
                settings["pretrained"] and Pretrained(*settings["pretrained"]),
            )


def open_model(model: SmoothingModel | str | Path | None) -> SmoothingModel:
    """A tuned model, its file, or the defaults."""
    return SmoothingModel.load(model) if isinstance(model, str | Path) else model or SmoothingModel()
