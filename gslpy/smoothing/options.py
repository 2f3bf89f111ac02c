"""Options of smoothing, a class for each method, and of decoding. Importing this module loads no heavy library."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from gslpy.errors import InputError
from gslpy.io.options import INPUT_TYPES, LABEL_FORMS
from gslpy.options import Options, check_choice, flag, given_for, names_of, option

PAPER_METHODS = ("lp", "adsorption", "mad")
OBJECTIVES = ("frames", "per", "wer", "decoder")
OUTPUT_TYPES = (*INPUT_TYPES, "post", *LABEL_FORMS)
_HOW, _PAPERS = "How to smooth", "The paper's methods (--method lp, adsorption or mad)"


@dataclass(frozen=True)
class SmoothingOptions(Options):
    """What every method has, and all that `none` has. None means: set from the data of each span."""

    heading = _HOW

    method: str = option(
        "anchored",
        "anchored is gslpy's own, and measure is that with another solver. lp, adsorption and mad are the paper's. "
        "none only converts.",
        choices=("anchored", "measure", *PAPER_METHODS, "none"),
    )
    strength: float = option(1.0, "From 0, which leaves the input as it is, to 1.", low=0, high=1)
    span: str | None = option(
        None,
        "Which frames may vote on each other. By default a speaker's; an utterance's for the paper's methods, and "
        "all for CTC tokens.",
        choices=("utterance", "speaker", "all"),
    )

    @property
    def uses_features(self) -> bool:
        return False

    def polls_tokens(self, kind: str | None) -> bool:
        """Whether units of that kind get the poll for CTC tokens, and no other stage."""
        return False

    def only_polls(self, kind: str | None, for_decoder: bool) -> bool:
        """Whether units of that kind get no stage but the poll of frames, whatever the posteriors hold."""
        return False

    def without_time(self) -> Self:
        """For a decoder, which models time itself. Doing that twice does harm."""
        return self

    def idle_given(self, features: bool, for_decoder: bool, counts: bool) -> dict[str, str]:
        """As `idle`, for these inputs and this use of the output."""
        return {}


@dataclass(frozen=True)
class GraphOptions(SmoothingOptions):
    heading = _HOW

    neighbors: int | None = option(
        None,
        "Neighbours a frame: 20 in a poll (8 of phones, up to 32 of CTC tokens), 5 in propagation; "
        "for the paper's methods all in --radius.",
        low=1,
        high=1024,
    )
    sweeps: int = option(10, "Sweeps of the solver.", low=1, high=10_000)


@dataclass(frozen=True)
class AcousticOptions(GraphOptions):
    """Anchored and measure propagation, in the order of their stages."""

    heading = "The default method (a weight that is not given is set from the data)"

    sharpness: float | None = option(
        None, "Power to which the first pass is raised while it is smoothed; above 1 if it is flat.", low=0.1, high=100
    )
    # Embed.
    context: int | None = option(None, "Frames spliced on either side of the features.", low=0, high=20)
    dimensions: int = option(48, "Axes kept of the spliced features.", low=1, high=4096)
    posterior_weight: float = option(
        0.6, "Weight of the first pass beside the features, in propagation.", low=0, high=100
    )
    # Search.
    time_gap: int = option(5, "Frames within so many times 10 ms are not acoustic neighbours.", low=0, high=1000)
    # Vote, as a product.
    poll: str | None = option(
        None,
        "Poll every frame, or only those that may hold a CTC token. By default the latter for CTC, unless "
        "propagation or a model of time is asked for.",
        choices=("frames", "tokens"),
    )
    vote_weight: float | None = option(
        None, "Weight of a poll of the neighbours against the first pass. Short spans get less.", low=0, high=100
    )
    seed_vote_weight: float = option(0.0, "The same for the labelled frames that a --model keeps.", low=0, high=100)
    bias_weight: float | None = option(
        None, "For a decoder: how much of the columns' excess on a speaker is taken out.", low=0, high=10
    )
    # Vote, by propagation.
    temperature: float = option(1.0, "Above 1 flattens the first pass before smoothing.", low=0.1, high=10)
    graph_weight: float | None = option(
        None, "Weight of propagation over the acoustic graph. Given alone, 0 turns the poll off too.", low=0, high=1e3
    )
    time_weight: float | None = option(None, "Weight of the edges between adjacent frames.", low=0, high=1e3)
    # Model time.
    hmm_scale: float | None = option(None, "Acoustic scale in the phone HMM; 0 turns the HMM off.", low=0, high=100)
    hmm_counts: str = option(
        "labels",
        "Count the HMM from the model's labels, if it has any, or from the first pass.",
        choices=("labels", "first-pass"),
    )
    prior_weight: float | None = option(None, "Power of the priors that the HMM divides out.", low=0, high=2)
    balance: float = option(
        0.0, "How much of the first pass's bias on a span the HMM removes; needs --model.", low=0, high=4
    )

    @property
    def uses_features(self) -> bool:
        return True

    @property
    def has_graph(self) -> bool:
        """Whether a weight is set that needs features."""
        return bool(self.graph_weight or self.vote_weight or self.bias_weight or self.seed_vote_weight)

    def polls_tokens(self, kind: str | None) -> bool:
        others = self.graph_weight or self.time_weight or self.hmm_scale or self.bias_weight or self.temperature != 1
        if self.poll == "tokens" and (kind != "ctc" or others):
            raise InputError("--poll tokens is for CTC units, without propagation, a bias or a model of time")
        return kind == "ctc" and self.poll != "frames" and not others

    def only_polls(self, kind: str | None, for_decoder: bool) -> bool:
        spreads = self.graph_weight or self.time_weight or self.hmm_scale or self.temperature != 1
        asked = self.graph_weight is None if self.vote_weight is None else self.vote_weight or self.bias_weight
        suits = kind == "states" or (for_decoder and kind != "ctc")
        return bool(suits and asked and not spreads and self.sharpness in (None, 1))

    def without_time(self) -> Self:
        return replace(self, time_weight=0.0, hmm_scale=0.0, temperature=1.0)

    def idle_given(self, features: bool, for_decoder: bool, counts: bool) -> dict[str, str]:
        idle = {} if counts else {"balance": "a tuned --model"}
        if not features or (self.graph_weight == 0 and not self.has_graph):
            names = "context", "dimensions", "time_gap", "neighbors"
            idle |= dict.fromkeys(names, "the acoustic graph, which needs --features and a weight")
        if not features or self.graph_weight == 0:
            idle["posterior_weight"] = "propagation, which needs --features and a --graph-weight"
        if not for_decoder and self.bias_weight:
            idle["bias_weight"] = "output that a decoder reads"
        if for_decoder or self.hmm_scale == 0:
            idle |= dict.fromkeys(("hmm_counts", "prior_weight", "balance"), "the phone HMM")
        if for_decoder:
            names_in_time = [name for name in ("time_weight", "hmm_scale") if getattr(self, name)]
            idle |= dict.fromkeys([*names_in_time, "temperature"], "output that no decoder reads")
        return idle


IDLE_FOR_TOKENS = dict.fromkeys(
    ("sweeps", "context", "dimensions", "posterior_weight", "time_gap", "hmm_counts", "prior_weight", "balance"),
    "other units than CTC tokens, or --poll frames",
)


@dataclass(frozen=True)
class PaperOptions(GraphOptions):
    """The paper's graph, which is all that label propagation needs."""

    heading = _PAPERS

    graph: str = option("posterior", "The paper's frame-to-frame distance.", choices=("posterior", "euclidean"))
    radius: float | None = option(None, "Largest divergence between neighbours; 0.05 without --neighbors.", low=0)
    bandwidth: float | None = option(None, "The kernel's α, before --bandwidth-scale.", low=1e-6)
    bandwidth_rule: str = option("mean", "How α is found if not given.", choices=("mean", "minimum", "entropy"))
    bandwidth_scale: float | None = option(None, "A factor on α: 1/3 for the mean rule, else 1.", low=1e-3)

    @property
    def uses_features(self) -> bool:
        return self.graph == "euclidean"


@dataclass(frozen=True)
class AdsorptionOptions(PaperOptions):
    heading = _PAPERS

    seed_weight: float = option(1.0, "μ1, the weight of a seed's own label.", low=0, high=1e6)
    abandon_weight: float = option(0.01, "μ3, the weight of the dummy label.", low=0, high=1e6)
    entropy_rule: str = option("junto", "Junto's or the paper's walk probabilities.", choices=("junto", "paper"))


@dataclass(frozen=True)
class MadOptions(AdsorptionOptions):
    heading = _PAPERS

    neighbor_weight: float = option(0.01, "μ2, the weight of the neighbours.", low=0, high=1e6)


METHODS: dict[str, type[SmoothingOptions]] = {
    "anchored": AcousticOptions,
    "measure": AcousticOptions,
    "lp": PaperOptions,
    "adsorption": AdsorptionOptions,
    "mad": MadOptions,
    "none": SmoothingOptions,
}


def method_options(keywords: Mapping[str, Any], base: SmoothingOptions | None = None) -> SmoothingOptions:
    """The options of the method that `keywords` name, or else of `base`'s. They keep what fits of `base`."""
    given = given_for(keywords, *METHODS.values())
    if base is None or (base.method == "none" and given.keys() - names_of(SmoothingOptions)):
        base = AcousticOptions()  # where tuning chose to do nothing, flags still override it
    method = given.get("method", base.method)
    check_choice("method", method, tuple(METHODS))
    for name in given.keys() - names_of(METHODS[method]):
        owners = [other for other, options in METHODS.items() if name in names_of(options)]
        raise InputError(f"{flag(name)} is an option of --method {', '.join(owners)}, but the method is {method}")
    return METHODS[method](**given_for(asdict(base) | given, METHODS[method]))


@dataclass(frozen=True)
class DecodingOptions(Options):
    heading = "Decoding phones"

    acoustic_scale: float = option(0.5, "Weight of the frames' scores against the bigram.", low=1e-3, high=100)
    prior_power: float = option(0.5, "Power of the priors that is divided out before decoding.", low=0, high=2)
    insertion_penalty: float = option(0.0, "Cost of each decoded phone, in nats.", low=-100, high=100)
